"""One detection for each object, from the boxes of overlapping windows.

Two boxes are compared by their overlap in the part that both windows see. So a piece that one
window's edge cuts off still matches the whole object in the next window, and two pieces match
each other. Boxes of one window are never merged: that is the detector's own job.
"""

from collections.abc import Sequence

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.detection.detector import UnusableOutputError
from fddb360_datasets.formats.detections.arrays import Detections
from fddb360_datasets.geometry.boxes import (
    bounds_of,
    box_angles,
    ellipses_in,
    fitted_rotated,
)
from fddb360_datasets.kernels import kernel
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.camera_window import CameraWindow

SAME_OBJECT = 0.3  # intersection over union, in the part that both windows see
PIECE = 0.5  # of a cut box: if a higher-scoring box holds more of it, it is a piece of that object
DOUBT = 10  # in choosing an object's box, a score 1% lower weighs as 0.1 radians of slant
EDGE = 0.01  # of a window's side: a box that ends this near its edge is cut by it
_GRID = 6  # an overlap is measured on this many points along each side of a box
# In shares of a box: the ellipse that fills it, from its right edge clockwise. The bounds of a
# turned box's corners would be up to twice as large as the object's.
_ELLIPSE = ellipses_in(np.array([[0.0, 0, 1, 1]]))[0]
_RIGHT, _BOTTOM, _LEFT, _TOP = 0, 8, 16, 24


def merged(windows: Sequence[CameraWindow], found: Sequence[Detections]) -> Detections:
    """Each window's detections as those of the frame, highest score first.

    An object has its best score. Of the windows that see it whole, the one in which it scores
    highest and stands most upright gives its box. If none does, its box holds all its pieces.
    """
    camera, window = windows[0].camera, np.repeat(range(len(found)), list(map(len, found)))
    joined, to_ray = Detections.joined(found), np.array([_to_ray(each) for each in windows])
    # From here on, a box is its left, top, right and bottom in shares of its window.
    low, sizes = joined.boxes[:, :2], np.array([each.size * 2 for each in windows])[window]
    corners = (np.hstack([low, low + joined.boxes[:, 2:]]) / sizes).clip(0, 1)
    _check_boxes(joined.boxes / sizes, sizes)
    cut = ((corners < EDGE) | (corners > 1 - EDGE)).any(axis=1)
    centres, reach = _caps(to_ray[window], corners)

    shown = (corners[:, 2:] > corners[:, :2]).all(axis=1) & camera.sees(centres)
    order = np.lexsort([-reach, cut, -joined.scores])
    order = order[shown[order]]
    joined = joined.only(order)
    window, corners, cut, centres, reach = (
        x[order] for x in (window, corners, cut, centres, reach)
    )

    classes = np.zeros(len(order)) if joined.classes is None else joined.classes
    kind = np.unique(classes, return_inverse=True)[1]
    between = np.linalg.inv(to_ray)[None] @ to_ray[:, None]
    first = _first_of_object(window, corners, kind, cut, between, centres, reach)

    axes = np.array([each.axes for each in windows])[window]
    used = _boxes_to_use(first, joined.scores, cut, _slant(axes, centres, camera.down))
    rays = _rays(to_ray[window[used]], corners[used], _ELLIPSE)
    objects, starts = np.unique(first[used], return_index=True)
    return _in_frame(camera, joined.only(objects), camera.project(rays, clamp=True), starts)


def _check_boxes(boxes: np.ndarray, sizes: np.ndarray) -> None:
    """Refuse boxes, in shares of their windows, that are plainly in another format.

    `evaluate` would, but cannot once they have been carried into the frame.
    """
    if len(boxes) > limits.DETECTIONS_PER_IMAGE:
        raise UnusableOutputError(
            f"found {len(boxes):,} detections in a frame's windows; the limit is "
            f"{limits.DETECTIONS_PER_IMAGE:,}. Keep each window's best few hundred."
        )
    low, sides = boxes[:, :2], boxes[:, 2:]
    mistake = None
    if sides.any() and (boxes * sizes).max() < 1.5:
        mistake = "from 0 to 1"
    elif ((low < sides) & (sides < 1.1)).all():
        spilling = ((low + sides) > 1.1).any(axis=1).sum()
        if (low + sides / 2 > 1).any() or spilling >= max(len(boxes) / 4, 6):
            mistake = "corners (x1, y1, x2, y2)"
    if mistake:
        raise UnusableOutputError(
            f"its boxes seem to be {mistake}. Return x, y, width and height in the pixels of the "
            "image that the function is given."
        )


def _to_ray(window: CameraWindow) -> np.ndarray:
    """3 × 3, from homogeneous shares of a window's width and height to the camera's rays."""
    (width, height), (right, down, _) = window.size, window.axes / window.focal
    return np.column_stack([right * width, down * height, window.rays([0, 0])])


def _rays(to_ray: np.ndarray, corners: np.ndarray, points: np.ndarray) -> np.ndarray:
    """N × P × 3 rays through P points, given in shares of each of N boxes."""
    low, sides = corners[:, :2, None], (corners[:, 2:] - corners[:, :2])[:, None]
    across = to_ray[..., :2]
    start = across @ low + to_ray[..., 2:]
    return ((across * sides) @ points.T + start).transpose(0, 2, 1)


def _caps(to_ray: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each box's centre as a unit ray, and the distance on the unit sphere that holds the box."""
    rays = _rays(to_ray, corners, np.array([[0.5, 0.5], [0, 0], [0, 1], [1, 0], [1, 1]]))
    rays = rays / np.linalg.norm(rays, axis=2, keepdims=True)
    return rays[:, 0].copy(), np.linalg.norm(rays - rays[:, :1], axis=2).max(axis=1)


@kernel
def _first_of_object(
    window: np.ndarray,
    corners: np.ndarray,
    kind: np.ndarray,
    cut: np.ndarray,
    between: np.ndarray,
    centres: np.ndarray,
    reach: np.ndarray,
) -> np.ndarray:
    """For each box, its object's first box. `between[a, b]` maps window a's points to b's."""
    first = np.arange(len(window))
    has_window = np.zeros((len(window), len(between)), np.bool_)
    for new in range(len(window)):
        best = SAME_OBJECT
        for old in range(new):
            if kind[old] != kind[new] or window[old] == window[new]:
                continue
            distance = 0.0
            for axis in range(3):
                distance += (centres[old, axis] - centres[new, axis]) ** 2
            if distance > (reach[old] + reach[new]) ** 2:
                continue
            a = _share(corners[new], between[window[new], window[old]], corners[old], cut[old])
            if a <= best:
                continue
            overlap = 0.0
            if not has_window[first[old], window[new]]:
                b = _share(corners[old], between[window[old], window[new]], corners[new], cut[new])
                overlap = a * b / (a + b - a * b)
            if cut[new] and a > PIECE:
                overlap = max(overlap, SAME_OBJECT + a / 100)  # any true match is preferred
            if overlap > best:
                best, first[new] = overlap, first[old]
        has_window[first[new], window[new]] = True
    return first


@kernel
def _share(box: np.ndarray, to_other: np.ndarray, other: np.ndarray, other_is_cut: bool) -> float:
    """How much of a box lies in another. If that is cut, only what its window sees counts."""
    inside = counted = 0
    for row in range(_GRID):
        for column in range(_GRID):
            x = box[0] + (box[2] - box[0]) * (column + 0.5) / _GRID
            y = box[1] + (box[3] - box[1]) * (row + 0.5) / _GRID
            depth = max(to_other[2, 0] * x + to_other[2, 1] * y + to_other[2, 2], 1e-9)
            u = (to_other[0, 0] * x + to_other[0, 1] * y + to_other[0, 2]) / depth
            v = (to_other[1, 0] * x + to_other[1, 1] * y + to_other[1, 2]) / depth
            inside += (other[0] <= u) & (u <= other[2]) & (other[1] <= v) & (v <= other[3])
            counted += not other_is_cut or max(abs(u - 0.5), abs(v - 0.5)) <= 0.5
    return inside / max(counted, 1)


def _slant(axes: np.ndarray, centres: np.ndarray, down: np.ndarray) -> np.ndarray:
    """In radians, how much upright things lean at each box, plus a little for being off centre."""
    right, _, forward = axes.transpose(1, 0, 2)
    level = np.cross(down, centres)
    across = right - centres * (right * centres).sum(axis=1, keepdims=True)
    lean = np.arctan2(np.linalg.norm(np.cross(level, across), axis=1), (level * across).sum(axis=1))
    return lean + np.arccos((forward * centres).sum(axis=1).clip(-1, 1)) / 4


def _boxes_to_use(
    first: np.ndarray, scores: np.ndarray, cut: np.ndarray, slant: np.ndarray
) -> np.ndarray:
    """The boxes that give the objects their shapes: object by object, the best first."""
    best = scores[first]
    doubt = (best - scores) / np.maximum(abs(best), 1e-12)
    order = np.lexsort([slant + DOUBT * doubt, cut, first])
    # A box with under half its object's score is a guess that happens to lie there.
    order = order[doubt[order] <= 0.5]
    _, starts, counts = np.unique(first[order], return_index=True, return_counts=True)
    used = cut[order[starts]].repeat(counts)
    used[starts] = True
    return order[used]


def _in_frame(
    camera: Camera, objects: Detections, outlines: np.ndarray, starts: np.ndarray
) -> Detections:
    """Boxes around M × P × 2 outlines in the frame. An object's run of them begins at its start."""
    owners = np.arange(len(starts)).repeat(np.diff(starts, append=len(outlines)) * len(_ELLIPSE))
    points, best = outlines.reshape(-1, 2).clip(0, camera.size), outlines[starts]
    radians = box_angles(best[:, _RIGHT] - best[:, _LEFT], best[:, _BOTTOM] - best[:, _TOP])
    rotated = fitted_rotated(points, owners, radians)
    low, high = np.hsplit(bounds_of(points, owners, len(starts)), 2)
    rows = np.column_stack([low.round(1), (high - low).round(1), objects.scores])
    return Detections(rows, objects.classes, rotated.round(1), _directions(camera, rotated[:, :2]))


def _directions(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """Azimuth and elevation in degrees, N × 2."""
    # The middle of a rectangle at the rim may lie just outside the field.
    centre = np.array(camera.matrix)[:, 2]
    rays = camera.unproject(centre + (pixels - centre) / camera.radius(pixels).clip(1)[:, None])
    _, down_y, down_z = down = camera.down
    right, ahead, up = rays[:, 0], rays @ [0, -down_z, down_y], -rays @ down
    angles = np.arctan2(right, ahead), np.arctan2(up, np.hypot(right, ahead))
    return np.degrees(np.column_stack(angles)).round(2)
