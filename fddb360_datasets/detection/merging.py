"""One detection for each object, from the boxes of overlapping windows.

A box that its window's edge cuts off is a piece. Boxes are compared in the part that both their
windows show, so a piece matches the whole object, or the rest of it. Boxes of one window are never
merged: that is the detector's own job.
"""

import math
from collections.abc import Sequence
from itertools import product, starmap
from typing import NamedTuple

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.detection.detector import UnusableOutputError
from fddb360_datasets.formats.detections.arrays import Detections
from fddb360_datasets.geometry.boxes import (
    areas,
    bounding_boxes,
    bounds_of,
    box_points,
    ellipses_in,
    fitted_rotated,
    intersections,
    trimmed,
    turned,
)
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.camera_window import CameraWindow
from fddb360_datasets.lenses.panorama import (
    CoveringWindow,
    Panorama,
    mercator_places,
    mercator_rays,
    outlines_in,
)

SAME_OBJECT = 0.2  # intersection over union, in the part that both windows show
PIECE = 1 / 3  # of a piece: if another window's box holds more, the two may be one object
EDGE = 0.01  # of a window's shorter side: a box that ends this near its edge is cut by it
GUESS = 0.5  # of an object's best score: a box with less does not give the object its shape
_OUTWARD = np.array([[0, -1], [1, 0], [0, 1], [-1, 0]])  # from the top, right, bottom and left
_PAIRS_AT_ONCE = 2**20  # of boxes, so that NumPy's arrays stay small

Matches = tuple[np.ndarray, np.ndarray, np.ndarray]  # two boxes' numbers, and their overlap


class _Boxes(NamedTuple):
    """The windows' boxes, as columns. A strip is any part of the panorama, such as a tile."""

    window: np.ndarray  # the number of its window
    source: np.ndarray  # its window, or its half of a whole strip; a shape takes one box from each
    box: np.ndarray  # on the panorama's plane, or in the pixels of a pole's window
    in_strip: np.ndarray
    in_view: np.ndarray  # whether the camera sees its middle
    cut: np.ndarray  # whether it ends at an edge of its window, past which the camera sees
    spare: np.ndarray  # whether it is a piece, and a strip shows it with what lies past the cut
    deep: np.ndarray  # whether it reaches nearer to a pole than the strips do
    aslant: np.ndarray  # whether it lies beside a pole in that window, with its middle in a strip


def merged(windows: Sequence[CoveringWindow], found: Sequence[Detections]) -> Detections:
    """Each window's detections as those of the frame, highest score first."""
    _check_boxes(windows, found)
    strips = np.reshape([each.box for each in windows if isinstance(each, Panorama)], (-1, 4))
    parts = [_placed(n, window, found[n].boxes, strips) for n, window in enumerate(windows)]
    boxes = _Boxes(*map(np.concatenate, zip(*parts, strict=True)))
    joined = Detections.joined(found).only(boxes.in_view)
    boxes = _Boxes(*(column[boxes.in_view] for column in boxes))

    matches = [_matches_in_strips(boxes, strips)]
    for number, window in enumerate(windows):
        if isinstance(window, CameraWindow):
            matches.append(_matches_at_pole(boxes, window, np.flatnonzero(boxes.window == number)))
    objects = _objects(joined, boxes, matches)
    used = _boxes_to_use(boxes, objects, joined.scores)
    best, owners = np.unique(objects[used], return_inverse=True)
    outlines = _outlines(windows, _Boxes(*(column[used] for column in boxes)), owners)
    result = _in_frame(windows[0].camera, joined.only(best), outlines, owners)
    return result.only(np.argsort(-result.scores, kind="stable"))


def _placed(number: int, window: CoveringWindow, boxes: np.ndarray, strips: np.ndarray) -> _Boxes:
    """One window's N × 4 boxes. `strips` has each strip's box on the plane."""
    camera, margin = window.camera, max(EDGE * min(window.size), 1.0)
    boxes = trimmed(boxes, window.size)
    low, high = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
    middles = window.rays((low + high) / 2)
    in_view = (boxes[:, 2:] > 0).all(axis=1) & camera.sees(middles)

    cut, spare, deep, aslant = np.zeros((4, len(boxes)), bool)
    edge = np.flatnonzero(((low < margin) | (high + margin > window.size)).any(axis=1))
    sides, step = box_points(boxes[edge])[:, 1::2], margin * _OUTWARD
    at_edge = ((sides + step < 0) | (sides + step > window.size)).any(axis=2)
    cut_sides = at_edge & camera.sees(window.rays(sides + 2 * step))
    reach = window.rays(np.where(cut_sides[..., None], sides + 2 * step, sides - step))
    reach = mercator_places(camera, reach)
    cut[edge] = cut_sides.any(axis=1)
    spare[edge] = cut[edge] & _in_a_strip(strips, reach)

    numbers, sources = np.full(len(boxes), number), np.full(len(boxes), 2 * number)
    if in_strip := isinstance(window, Panorama):
        sources += (window.box[2] > math.tau) & (low + high > window.size)[:, 0]
        deep[edge] = _past_strips(strips, reach).any(axis=1)
        boxes = boxes / window.focal + (*window.corner, 0, 0)
    else:
        around = mercator_places(camera, window.rays(ellipses_in(boxes)))
        deep[:] = _past_strips(strips, around).any(axis=1)
        holds_pole = ((2 * low < window.size) & (2 * high > window.size)).all(axis=1)
        aslant = ~holds_pole & ~_past_strips(strips, mercator_places(camera, middles))
    flags = np.full(len(boxes), in_strip)
    return _Boxes(numbers, sources, boxes, flags, in_view, cut, spare, deep, aslant)


def _in_a_strip(strips: np.ndarray, places: np.ndarray) -> np.ndarray:
    """For N × P × 2 places on the plane, whether one strip shows all P in one stretch."""
    unwrapped = np.dstack([np.unwrap(places[..., 0]), places[..., 1]])
    x, y, width, height = bounding_boxes(unwrapped).T[..., None]
    left, top, across, down = strips.T
    holds = ((x - left) % math.tau + width <= across) & (top <= y) & (y + height <= top + down)
    return holds.any(axis=1)


def _past_strips(strips: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Whether places (..., 2) on the plane lie above or below all the strips."""
    y = places[..., 1, None]
    return np.asarray(((y < strips[:, 1]) | (y > strips[:, 1] + strips[:, 3])).all(axis=-1))


def _matches_in_strips(boxes: _Boxes, strips: np.ndarray) -> Matches:
    """The strips' boxes that overlap on the plane, where they are or one turn apart."""
    rows = np.flatnonzero(boxes.in_strip)
    box, strip = boxes.box[rows], strips[boxes.window[rows]]
    again = np.flatnonzero(box[:, 0] + math.tau < (box[:, 0] + box[:, 2]).max(initial=-math.inf))
    windows = np.concatenate([boxes.window[rows], boxes.window[rows[again]] + len(strips)])
    box, strip = (np.vstack([each, each[again] + (math.tau, 0, 0, 0)]) for each in (box, strip))
    rows = np.concatenate([rows, rows[again]])
    i, j = _meeting(box)
    apart = (windows[i] < windows[j]) & (windows[i] < len(strips))
    i, j = i[apart], j[apart]
    shown = intersections(box[i], strip[j]), intersections(box[j], strip[i])
    return _matches(boxes, rows[i], rows[j], intersections(box[i], box[j]), *shown)


def _matches_at_pole(boxes: _Boxes, pole: CameraWindow, in_pole: np.ndarray) -> Matches:
    """Compared in the pole's window, where a box bounds its object however that is turned."""
    corner = mercator_places(pole.camera, pole.rays([0, 0]))[1]
    _, y, _, height = boxes.box.T
    near = np.flatnonzero(boxes.in_strip & (y + height > corner if corner > 0 else y < corner))
    points = pole.project(mercator_rays(pole.camera, ellipses_in(boxes.box[near])))
    points[((points < 0) | (points > pole.size)).any(axis=2)] = np.nan
    low, high = np.fmin.reduce(points, axis=1), np.fmax.reduce(points, axis=1)
    carried = np.nan_to_num(np.hstack([low, high - low]), nan=-1)
    # A pixel here is several in a strip, whose sliver of an object may lie just outside its box.
    grown = boxes.box[in_pole] + (-1, -1, 2, 2)
    i, j = _meeting(np.vstack([carried, grown]))
    across = (i < len(near)) & (j >= len(near))
    i, j = i[across], j[across] - len(near)
    shared = intersections(carried[i], grown[j])
    return _matches(boxes, near[i], in_pole[j], shared, areas(carried[i]), areas(grown[j]))


def _meeting(boxes: np.ndarray) -> np.ndarray:
    """2 × M: the places of the pairs of boxes that overlap, the lower place first.

    Each box is tried with those that start between its left and right edges. For a few thousand
    boxes, that takes a fifth of the time of Shapely's tree.
    """
    order = boxes[:, 0].argsort()
    (x, y, width, height), pairs = boxes[order].T, []
    counts = np.maximum(x.searchsorted(x + width) - np.arange(len(x)) - 1, 0)
    for part in np.array_split(np.arange(len(x)), counts.sum() // _PAIRS_AT_ONCE + 1):
        i = part.repeat(counts[part])
        j = i + 1 + np.arange(len(i)) - i.searchsorted(part).repeat(counts[part])
        pairs.append(np.stack([i, j])[:, (y[i] < (y + height)[j]) & (y[j] < (y + height)[i])])
    return np.sort(order[np.hstack(pairs)], axis=0)


def _matches(
    boxes: _Boxes, i: np.ndarray, j: np.ndarray, shared: np.ndarray, *shown: np.ndarray
) -> Matches:
    """The pairs that may be one object, from the area that they share and the two that compare."""
    mine, theirs = np.maximum(shown, 1e-12)
    overlap = shared / (mine + theirs - shared)
    held = shared * np.maximum(boxes.cut[i] / mine, boxes.cut[j] / theirs)
    same = (overlap > SAME_OBJECT) | (held > PIECE)
    return i[same], j[same], overlap[same]


def _objects(found: Detections, boxes: _Boxes, matches: Sequence[Matches]) -> np.ndarray:
    """For each box, the number of its object's best box: the highest-scoring, spare pieces last.

    An object takes one box from a window, so pairs are joined by their lower score, highest first:
    a weak box that fits better must not leave a strong one as a second object. Among scores within
    a tenth, overlap decides, as neighbours in a crowd overlap too. A guess does not tie two
    likelier objects together.
    """
    first, second, overlap = map(np.concatenate, zip(*matches, strict=True))
    scores = found.scores - found.scores.min(initial=0)
    order = np.lexsort([-overlap, -np.minimum(scores[first], scores[second]) * (1 + overlap / 10)])
    if found.classes is not None:
        order = order[(found.classes[first] == found.classes[second])[order]]
    # A deep object may come into a strip in pieces, whose middles lie within `reach` of each other.
    x, _, width, _ = boxes.box.T * boxes.in_strip
    reach, at_pole = width / 2, ~boxes.in_strip & ~boxes.aslant
    reach[first[at_pole[second]]] = math.pi
    reach[~boxes.deep] = 0
    score, window, middle = scores.tolist(), boxes.window.tolist(), (x + width / 2).tolist()

    def are_two(a: int, b: int) -> bool:
        """A window's boxes are two objects, unless they are pieces or at a strip's two ends."""
        apart = abs(middle[a] - middle[b])
        return window[a] == window[b] and max(reach[a], reach[b]) <= apart < math.pi

    rank = np.lexsort([-scores, boxes.spare]).argsort().tolist()
    groups: dict[int, list[int]] = {}  # each joined box's object, best first
    for a, b in zip(first[order].tolist(), second[order].tolist(), strict=True):
        mine, theirs = groups.get(a, [a]), groups.get(b, [b])
        is_guess = min(score[a], score[b]) < GUESS * min(score[mine[0]], score[theirs[0]])
        if mine is not theirs and not is_guess and not any(starmap(are_two, product(mine, theirs))):
            both = sorted(mine + theirs, key=rank.__getitem__)
            for box in both:
                groups[box] = both
    objects = np.arange(len(found))
    objects[list(groups)] = [group[0] for group in groups.values()]
    return objects


def _boxes_to_use(boxes: _Boxes, objects: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The boxes that give the objects their shapes, object by object.

    That is an object's best whole box, from a strip if possible, or else its best from each source.
    A spare piece that matches nothing is left out: a strip that shows more found nothing there.
    """
    best = scores[objects]
    sure = best - scores <= (1 - GUESS) * abs(best)
    alone = np.bincount(objects)[objects] == 1
    order = np.lexsort([-scores, boxes.source, objects])
    leads = np.diff([objects[order], boxes.source[order]], prepend=-1).any(axis=0)
    order = order[leads & (sure & ~(alone & boxes.spare))[order]]
    # If an object's best box reaches past the strips, a box there holds only a part of it.
    whole = ~boxes.cut & ~boxes.aslant & ~(boxes.in_strip & boxes.deep[objects])
    order = order[np.lexsort([key[order] for key in (-scores, ~boxes.in_strip, ~whole, objects)])]
    _, starts, counts = np.unique(objects[order], return_index=True, return_counts=True)
    used = ~whole[order[starts]].repeat(counts)
    used[starts] = True
    return order[used]


def _outlines(windows: Sequence[CoveringWindow], boxes: _Boxes, owners: np.ndarray) -> np.ndarray:
    """N × 16 × 3 rays around what N boxes show of their objects."""
    outlines, in_strip = np.empty((len(owners), 16, 3)), boxes.in_strip
    outlines[in_strip] = outlines_in(windows[0].camera, boxes.box[in_strip])
    for row in np.flatnonzero(~in_strip):
        pole, box = windows[boxes.window[row]], boxes.box[row]
        assert isinstance(pole, CameraWindow)
        pieces = np.flatnonzero(in_strip & (owners == owners[row]))
        low, high, points = box[:2], box[:2] + box[2:], pole.project(outlines[pieces])
        # A strip fans a piece out, so the pole's box bounds it wherever that window shows it.
        shown = ((points >= 0) & (points <= pole.size)).all(axis=-1, keepdims=True)
        outlines[pieces] = np.where(shown, pole.rays(points.clip(low, high)), outlines[pieces])
        if boxes.aslant[row] and len(pieces):
            outlines[row] = _upright_ellipse(pole, box, pole.project(outlines[pieces]))
        else:
            outlines[row] = pole.rays(ellipses_in(box[None])[0, ::2])
    return outlines


def _upright_ellipse(pole: CameraWindow, box: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """16 × 3 rays around the near half of an object that points at the pole, aslant in its box.

    Its pieces from the strips hold the far half, and their points give its width. That gives its
    length, since an ellipse's box has the same diagonal however the ellipse is turned.
    """
    half = box[2:] / 2
    middle = box[:2] + half
    x, y = middle - np.divide(pole.size, 2)
    radians = np.arctan2(-x, y)
    offsets = pieces.reshape(-1, 2) - middle
    sideways = turned(offsets[(abs(offsets) <= half + 0.01).all(axis=1)], -radians)[:, 0]
    left, width = (sideways.min(), np.ptp(sideways)) if len(sideways) else (0, 0)
    length = math.sqrt(max(box[2:] @ box[2:] - width**2, 0))
    ellipse = ellipses_in(np.array([[left, -length / 2, width, length]]))[0, ::2]
    return pole.rays(middle + turned(np.minimum(ellipse, (np.inf, 0)), radians).clip(-half, half))


def _in_frame(
    camera: Camera, objects: Detections, outlines: np.ndarray, owners: np.ndarray
) -> Detections:
    """The objects' boxes and directions, from M × 16 × 3 rays of outlines, and whose each is."""
    points = camera.project(outlines, clamp=True)
    np.clip(points, 0, camera.size, out=points)
    low, high = np.hsplit(bounds_of(points.reshape(-1, 2), owners.repeat(16), len(objects)), 2)
    rotated = (low + high) / 2
    for each in (points[:, ::2], points):  # a rough fit finds the middle, where a box is upright
        radians = _upright_angles(camera, _rays_at(camera, rotated[:, :2]))
        rotated = fitted_rotated(each.reshape(-1, 2), owners.repeat(each.shape[1]), radians)
    azimuth, y = mercator_places(camera, _rays_at(camera, rotated[:, :2])).T
    directions = np.degrees(np.column_stack([azimuth, -np.arctan(np.sinh(y))]))
    rows = np.column_stack([low.round(1), (high - low).round(1), objects.scores])
    return Detections(rows, objects.classes, rotated.round(1), directions.round(2))


def _rays_at(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """Unit rays. The middle of a box at the rim may lie just outside the field, and moves in."""
    centre = camera.project([0, 0, 1])
    return camera.unproject(centre + (pixels - centre) / camera.radius(pixels).clip(1)[:, None])


def _upright_angles(camera: Camera, rays: np.ndarray) -> np.ndarray:
    """By how many radians an upright thing is turned clockwise in the frame, at N unit rays."""
    step = 1e-3 * camera.down
    x, y = (camera.project(rays + step, clamp=True) - camera.project(rays - step, clamp=True)).T
    return np.arctan2(-x, y)


def _check_boxes(windows: Sequence[CoveringWindow], found: Sequence[Detections]) -> None:
    """Refuse boxes that are plainly in another format, which merging would hide from `evaluate`."""
    boxes = np.concatenate([each.boxes for each in found])
    if len(boxes) > limits.DETECTIONS_PER_IMAGE:
        raise UnusableOutputError(
            f"found {len(boxes):,} detections in a frame's windows; the limit is "
            f"{limits.DETECTIONS_PER_IMAGE:,}",
            "Keep each window's best few hundred.",
        )
    sizes = np.repeat([window.size for window in windows], list(map(len, found)), axis=0)
    low, sides = boxes[:, :2] / sizes, boxes[:, 2:] / sizes
    mistake = None
    if sides.any() and boxes.max() < 1.5:
        mistake = "from 0 to 1"
    elif ((low < sides) & (sides < 1.1)).all():
        spilling = ((low + sides) > 1.1).any(axis=1).sum()
        if (low + sides / 2 > 1).any() or spilling >= max(len(boxes) / 4, 6):
            mistake = "corners (x1, y1, x2, y2)"
    if mistake:
        raise UnusableOutputError(
            f"its boxes seem to be {mistake}",
            "Return x, y, width and height in the pixels of the image that the function is given.",
        )
