"""One detection for each object, from the boxes of overlapping windows.

A box that its window's edge cuts off is a piece. If another part of the panorama shows that place
and what lies past the cut, the piece is dropped. The other boxes are compared in the part that
both their windows show, so a piece matches the whole object, or the rest of it. Boxes of one
window are never merged: that is the detector's own job.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import cast

import numpy as np
import shapely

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
    iou,
    trimmed,
    turned,
)
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.camera_window import CameraWindow
from fddb360_datasets.lenses.covering import CoveringWindow
from fddb360_datasets.lenses.panorama import Panorama, mercator_places

SAME_OBJECT = 0.2  # intersection over union, in the part that both windows show
EDGE = 0.01  # of a window's shorter side: a box that ends this near its edge is cut by it
JITTER = 0.25  # of a box's side: how far two windows' boxes of one object may differ
GUESS = 0.5  # of an object's best score: a box with less does not give the object its shape
_BOTTOM_AND_TOP = [8, 24]  # among the points of an outline
_OUTWARD = np.array([[0, -1], [1, 0], [0, 1], [-1, 0]])  # from the top, right, bottom and left

Matches = tuple[np.ndarray, np.ndarray, np.ndarray]  # two boxes' numbers, and their overlap


def merged(windows: Sequence[CoveringWindow], found: Sequence[Detections]) -> Detections:
    """Each window's detections as those of the frame, highest score first."""
    _check_boxes(windows, found)
    strips = [window for window in windows if isinstance(window, Panorama)]
    views, first = [], 0
    for window, each in zip(windows, found, strict=True):
        views.append(_View(window, each, strips, first))
        first += len(views[-1].found)
    joined = Detections.joined([view.found for view in views])
    window_of = np.repeat(range(len(views)), [len(view.found) for view in views])
    cut = np.concatenate([view.cut for view in views])
    in_strip = window_of < len(strips)
    sources = 2 * window_of + np.concatenate([view.far_end for view in views])
    # One object may come into a strip in several pieces, as it does around a pole.
    piece_sources = np.where(cut & in_strip, -1 - np.arange(len(cut)), sources)
    objects = _objects(joined, piece_sources, list(_matches(views)))

    aslant = np.concatenate([view.aslant for view in views])
    outlines = np.concatenate([view.outlines for view in views])
    # If an object's best box reaches past the panorama, a box there holds only a part of it.
    too_deep = np.zeros(len(cut), bool)
    shown = _in_a_strip(strips, outlines[~in_strip].reshape(-1, 1, 3))
    too_deep[~in_strip] = ~shown.reshape(-1, outlines.shape[1]).all(axis=1)
    whole = ~cut & ~aslant & ~(in_strip & too_deep[objects])
    used = _boxes_to_use(objects, joined.scores, sources, whole, in_strip)
    for box in used[aslant[used]]:
        pieces = used[in_strip[used] & (objects[used] == objects[box])]
        if len(pieces):
            pole = cast(CameraWindow, windows[window_of[box]])
            outlines[pieces] = _within(pole, joined.boxes[box], outlines[pieces])
            outlines[box] = _upright_ellipse(pole, joined.boxes[box], outlines[pieces])

    best, owners = np.unique(objects[used], return_inverse=True)
    result = _in_frame(windows[0].camera, joined.only(best), outlines[used], owners)
    return result.only(np.argsort(-result.scores, kind="stable"))


class _View:
    """One window's detections, less those out of view and the pieces that a strip shows better.

    Attributes:
        numbers: The boxes' places among those of all the windows, counted from `first`.
        cut: Whether each box ends at an edge of the window past which the camera sees.
        far_end: Whether each box is in the second half of a whole strip. An object may show in
            both halves, so they count as two sources.
        outlines: N × 32 × 3 rays around each object.
        aslant: In a pole's window, whether each box lies beside the pole with its middle in the
            panorama. Its object then stands upright there, and takes its width from there.
    """

    def __init__(
        self, window: CoveringWindow, found: Detections, strips: Sequence[Panorama], first: int
    ) -> None:
        camera, margin = window.camera, max(EDGE * min(window.size), 1.0)
        boxes = trimmed(found.boxes, window.size)
        past_sides = box_points(boxes)[:, 1::2] + margin * _OUTWARD
        outside = ((past_sides < 0) | (past_sides > window.size)).any(axis=2)
        cut_sides = outside & camera.sees(window.rays(past_sides + margin * _OUTWARD))
        cut = cut_sides.any(axis=1)
        middles = window.rays(boxes[:, :2] + boxes[:, 2:] / 2)
        keep = (boxes[:, 2:] > 0).all(axis=1) & camera.sees(middles)

        # The other window must have room around the piece, wherever the camera sees. With too
        # little, its own box of the object may be cut as well, and both would be dropped.
        room = np.where(outside & ~cut_sides, -2 * margin, margin)
        room += JITTER * boxes[:, [3, 2, 3, 2]] * (cut_sides | np.roll(cut_sides, 2, axis=1))
        reach = past_sides + room[..., None] * _OUTWARD
        keep[cut] &= ~_in_a_strip(strips, window.rays(reach[cut]))
        self.window, self.found = window, found.with_boxes(boxes).only(keep)
        self.numbers = first + np.arange(len(self.found))
        self.cut, boxes = cut[keep], boxes[keep]
        wraps = isinstance(window, Panorama) and window.box[2] > math.tau
        self.far_end = wraps & (2 * boxes[:, 0] + boxes[:, 2] > window.size[0])
        if isinstance(window, Panorama):
            self.outlines, self.aslant = window.outlines(boxes), np.zeros(len(boxes), bool)
        else:
            self.outlines = window.rays(ellipses_in(boxes))
            from_pole = boxes[:, :2] - np.divide(window.size, 2)
            holds_pole = ((from_pole < 0) & (from_pole + boxes[:, 2:] > 0)).all(axis=1)
            self.aslant = _in_a_strip(strips, middles[keep, None]) & ~holds_pole


def _in_a_strip(strips: Sequence[Panorama], rays: np.ndarray) -> np.ndarray:
    """For N × P × 3 rays, whether one part of the panorama shows all P in one stretch."""
    if not strips:
        return np.zeros(len(rays), bool)
    places = mercator_places(strips[0].camera, rays)
    places[..., 0] = np.unwrap(places[..., 0])
    x, y, width, height = bounding_boxes(places).T[..., None]
    left, top, across, down = np.transpose([strip.box for strip in strips])
    holds = ((x - left) % math.tau + width <= across) & (top <= y) & (y + height <= top + down)
    return holds.any(axis=1)


def _matches(views: Sequence[_View]) -> Iterator[Matches]:
    """The boxes of two windows that overlap. A strip's two ends count as two windows."""
    views = [view for view in views if len(view.found)]
    for (a, one), (b, other) in product(enumerate(views), repeat=2):
        if not isinstance(one.window, Panorama):
            continue
        if isinstance(other.window, CameraWindow):
            yield _matches_at_pole(one, other)
            continue
        for turn in (0, math.tau) if a < b else (math.tau,):
            shift = np.array([turn, 0, 0, 0])
            if intersections(one.window.box, other.window.box + shift) > 0:
                mine = _on_plane(one.window, one.found.boxes, other.window.box + shift)
                theirs = _on_plane(other.window, other.found.boxes, one.window.box - shift) + shift
                i, j = _meeting(mine, theirs)
                yield one.numbers[i], other.numbers[j], iou(mine[i], theirs[j])


def _on_plane(window: Panorama, boxes: np.ndarray, part: np.ndarray) -> np.ndarray:
    """A window's boxes on the panorama's plane, trimmed to a part of it."""
    from_part = boxes / window.focal + (*(window.corner - part[:2]), 0, 0)
    return trimmed(from_part, tuple(part[2:])) + part * (1, 1, 0, 0)


def _matches_at_pole(strip: _View, pole: _View) -> Matches:
    """Compared in the pole's window, where a box bounds its object however that is turned."""
    window = cast(CameraWindow, pole.window)
    # Most boxes are far from the pole: their top and bottom lie past the window's corners.
    ends = window.project(strip.outlines[:, _BOTTOM_AND_TOP]) - np.divide(window.size, 2)
    near = np.flatnonzero((np.hypot(*ends.T) < math.hypot(*window.size) / 2).any(axis=0))
    points = window.project(strip.outlines[near])
    points[((points < 0) | (points > window.size)).any(axis=2)] = np.nan
    low, high = np.fmin.reduce(points, axis=1), np.fmax.reduce(points, axis=1)
    carried = np.hstack([low, high - low])
    i, j = _meeting(carried, pole.found.boxes)
    mine, theirs, i = carried[i], pole.found.boxes[j], near[i]
    # A piece need only lie in the other box. A third of it counts as much as SAME_OBJECT does.
    per_pixel = np.maximum(strip.cut[i] / areas(mine), pole.cut[j] / areas(theirs))
    held = 3 * SAME_OBJECT * intersections(mine, theirs) * per_pixel
    return strip.numbers[i], pole.numbers[j], np.maximum(iou(mine, theirs), held)


def _meeting(boxes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places in each list of the pairs of boxes that share any area."""
    places, shapes = [], []
    for each in (boxes, others):
        places.append(np.flatnonzero((each[:, 2:] > 0).all(axis=1)))
        x, y, width, height = each[places[-1]].T
        shapes.append(shapely.box(x, y, x + width, y + height))
    i, j = shapely.STRtree(shapes[1]).query(shapes[0])
    return places[0][i], places[1][j]


def _objects(found: Detections, sources: np.ndarray, matches: Sequence[Matches]) -> np.ndarray:
    """For each box, the number of its object's highest-scoring box.

    An object takes one box from a source. So pairs are joined by their lower score, highest first,
    and then by overlap: a weak box that fits better must not take the place of a strong one, which
    would be left as a second object. A guess does not tie two likelier objects together.
    """
    if not matches:
        return np.arange(len(found))
    first, second, overlap = map(np.concatenate, zip(*matches, strict=True))
    same = overlap > SAME_OBJECT
    if found.classes is not None:
        same &= found.classes[first] == found.classes[second]
    scores = found.scores - found.scores.min(initial=0)
    order = np.lexsort([-overlap, -np.minimum(scores[first], scores[second])])
    order = order[same[order]]
    score, source = scores.tolist(), sources.tolist()
    groups: dict[int, list[int]] = {}  # each joined box's object, highest score first
    for a, b in zip(first[order].tolist(), second[order].tolist(), strict=True):
        mine, theirs = groups.get(a, [a]), groups.get(b, [b])
        is_guess = min(score[a], score[b]) < GUESS * min(score[mine[0]], score[theirs[0]])
        both = sorted(mine + theirs, key=score.__getitem__, reverse=True)
        if not is_guess and len({source[box] for box in both}) == len(both):
            for box in both:
                groups[box] = both
    objects = np.arange(len(found))
    objects[list(groups)] = [group[0] for group in groups.values()]
    return objects


def _boxes_to_use(
    objects: np.ndarray,
    scores: np.ndarray,
    sources: np.ndarray,
    whole: np.ndarray,
    in_strip: np.ndarray,
) -> np.ndarray:
    """The boxes that give the objects their shapes, object by object.

    That is an object's best whole box, from the panorama if possible, or else all its boxes.
    Only its best box from each source counts: a lesser one may be whole, but around a part of it.
    """
    order = np.lexsort([-scores, sources, objects])
    order = order[np.unique(np.column_stack([objects, sources])[order], True, axis=0)[1]]
    best = scores[objects]
    order = order[(best - scores <= (1 - GUESS) * abs(best))[order]]
    order = order[np.lexsort([key[order] for key in (-scores, ~in_strip, ~whole, objects)])]
    _, starts, counts = np.unique(objects[order], return_index=True, return_counts=True)
    used = ~whole[order[starts]].repeat(counts)
    used[starts] = True
    return order[used]


def _within(pole: CameraWindow, box: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Rays around an object, moved into its box wherever the pole's window shows them."""
    points = pole.project(rays)
    shown = ((points >= 0) & (points <= pole.size)).all(axis=-1, keepdims=True)
    return np.where(shown, pole.rays(points.clip(box[:2], box[:2] + box[2:])), rays)


def _upright_ellipse(pole: CameraWindow, box: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """32 × 3 rays around an object that points at the pole, and so lies aslant in its box there.

    The rays around its pieces in the panorama give its width. That gives its length, since an
    ellipse's box has the same diagonal however the ellipse is turned.
    """
    half = box[2:] / 2
    middle = box[:2] + half
    x, y = middle - np.divide(pole.size, 2)
    radians = np.arctan2(-x, y)
    offsets = pole.project(pieces).reshape(-1, 2) - middle
    sideways = turned(offsets[(abs(offsets) <= half + 0.01).all(axis=1)], -radians)[:, 0]
    left, width = (sideways.min(), np.ptp(sideways)) if len(sideways) else (0, 0)
    length = math.sqrt(max(box[2:] @ box[2:] - width**2, 0))
    (ellipse,) = ellipses_in(np.array([[left, -length / 2, width, length]]))
    return pole.rays(middle + turned(ellipse, radians))


def _in_frame(
    camera: Camera, objects: Detections, outlines: np.ndarray, owners: np.ndarray
) -> Detections:
    """The objects' boxes and directions, from M × P × 3 rays of outlines, and whose each is."""
    points = camera.project(outlines, clamp=True).reshape(-1, 2).clip(0, camera.size)
    owners = owners.repeat(outlines.shape[1])
    low, high = np.hsplit(bounds_of(points, owners, len(objects)), 2)
    rotated = (low + high) / 2
    for _ in range(2):  # the first fit finds the middle, at which the second one stands upright
        radians = _upright_angles(camera, _rays_at(camera, rotated[:, :2]))
        rotated = fitted_rotated(points, owners, radians)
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
