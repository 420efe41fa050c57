"""Shapes and their overlaps.

Rectangles and ellipses are as FDDB's evaluator sees them: sets of pixels, clipped to the image.
It has no rotated boxes. Those are exact polygons.
"""

from collections.abc import Iterator
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from fddb360_datasets.formats.detections.run import Run
from fddb360_datasets.geometry.boxes import bounding_boxes, box_corners
from fddb360_datasets.geometry.ellipses import ellipse_bounds
from fddb360_datasets.geometry.labels import ranges

HIT = 0.5  # a match is a discrete true positive when its overlap is above this
# OpenCV draws in 32-bit fixed point with 16 bits of fraction, and walks every row of an ellipse.
ELLIPSE_REACH = 16_000
_BATCH = 2**16  # small enough to stay in the processor's cache


class Shapes(NamedTuple):
    """Boxes, ellipses or rotated boxes in many images. The rows' width tells which."""

    image: np.ndarray  # the index of each one's image, ascending
    rows: np.ndarray  # N × 4 `x y w h`, N × 5 `major minor angle x y`, or N × 8 `x1 y1 … x4 y4`
    classes: np.ndarray | None = None  # if both sides have them, only those of one class overlap

    @staticmethod
    def of(run: Run) -> "Shapes":
        return Shapes(run.image, run.shapes, run.classes)

    def take(self, chosen: np.ndarray | slice) -> "Shapes":
        return Shapes(*(None if column is None else column[chosen] for column in self))  # type: ignore[arg-type]


NO_SHAPES = Shapes(np.empty(0, np.int64), np.empty((0, 4)))


class Pairs(NamedTuple):
    """Targets and detections that share pixels, ordered by target and then by detection."""

    target: np.ndarray
    detection: np.ndarray
    overlap: np.ndarray


def bounds(shapes: np.ndarray) -> np.ndarray:
    """The upright `x y w h` box around each shape."""
    if shapes.shape[1] == 4:
        return shapes
    if shapes.shape[1] == 8:
        return bounding_boxes(shapes.reshape(-1, 4, 2))
    low, high = ellipse_bounds(shapes)
    return np.hstack([low, high - low])


def centres(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, :2] + boxes[:, 2:] / 2


def side_lengths(shapes: np.ndarray) -> np.ndarray:
    """N × 2: the sides of each shape's own box, which for an ellipse lies along its axes."""
    if shapes.shape[1] == 8:
        return np.linalg.norm(np.diff(shapes.reshape(-1, 4, 2)[:, :3], axis=1), axis=2)
    return shapes[:, 2:] if shapes.shape[1] == 4 else 2 * shapes[:, :2]


def first_bad_shape(shapes: np.ndarray) -> tuple[int, str] | None:
    """The first box or ellipse that cannot be drawn, and why."""
    if shapes.shape[1] == 4:
        faults = {
            "the box's width or height is negative": shapes[:, 2:] < 0,
            "the box has a number that is not finite": ~np.isfinite(shapes),
        }
    else:
        faults = {
            "the ellipse has a negative radius": shapes[:, :2] < 0,
            f"the ellipse has a number past the limit of {ELLIPSE_REACH:,}": (
                ~(np.abs(shapes) <= ELLIPSE_REACH)
            ),
        }
    for fault, bad in faults.items():
        if bad.any():
            return int(bad.any(axis=1).argmax()), fault
    return None


def overlapping_pairs(
    targets: Shapes, detections: Shapes, sizes: np.ndarray, *, of_detection: bool = False
) -> Pairs:
    """Overlap is intersection over union or, with `of_detection`, over the detection's area."""
    rotated = 8 in (targets.rows.shape[1], detections.rows.shape[1])
    regions = [
        _polygons(shapes.rows) if rotated else _regions(shapes.rows, sizes[shapes.image])
        for shapes in (targets, detections)
    ]
    in_image = np.bincount(detections.image, minlength=len(sizes))
    first, counts = (in_image.cumsum() - in_image)[targets.image], in_image[targets.image]
    found = []
    for batch in batches(counts):
        target = np.repeat(np.arange(batch.start, batch.stop), counts[batch])
        detection = ranges(first[batch], counts[batch])
        if targets.classes is not None and detections.classes is not None:
            same = targets.classes[target] == detections.classes[detection]
            target, detection = target[same], detection[same]
        places, both, target_area, area = _areas(regions[0], target, regions[1], detection)
        overlap = both / (area if of_detection else target_area + area - both)
        found.append((target[places], detection[places], overlap))
    return Pairs(*map(np.concatenate, zip(*found, strict=True)))


def best_overlaps(
    targets: Shapes, detections: Shapes, sizes: np.ndarray, *, of_detection: bool = False
) -> np.ndarray:
    """Each detection's greatest overlap with a target."""
    pairs = overlapping_pairs(targets, detections, sizes, of_detection=of_detection)
    best = np.zeros(len(detections.image))
    np.maximum.at(best, pairs.detection, pairs.overlap)
    return best


def batches(costs: np.ndarray) -> Iterator[slice]:
    """Cut a sequence into runs of about equal cost; an empty one gives one empty run."""
    cuts = np.flatnonzero(np.diff(np.cumsum(costs) // _BATCH)) + 1
    return (slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(costs)]))


class _Regions(NamedTuple):
    """N regions. A rectangle is its window; an ellipse or a polygon lies inside its window."""

    windows: np.ndarray  # 4 × N: left, top, right, bottom; the last two are just outside
    ellipses: np.ndarray | None = None  # N × 5: centre in the window, radii, degrees
    polygons: np.ndarray | None = None  # N of Shapely's


def _polygons(shapes: np.ndarray) -> _Regions:
    import shapely

    points = shapes if shapes.shape[1] == 8 else box_corners(bounds(shapes))
    # The hull of a box with no area is a valid line, where a polygon would be invalid.
    polygons = shapely.convex_hull(shapely.linestrings(points.reshape(-1, 4, 2)))
    return _Regions(shapely.bounds(polygons).T, polygons=polygons)


def _regions(shapes: np.ndarray, sizes: np.ndarray) -> _Regions:
    """Turn boxes or ellipses into FDDB's regions of pixels. `sizes` has each one's image size."""
    if shapes.shape[1] == 4:
        x, y, width, height = shapes.T
        with np.errstate(over="ignore"):
            corners = _pixel(np.array([x, y, x + width, y + height]))
        return _Regions(_clipped(corners, sizes))

    radii, centres = np.trunc(shapes[:, :2].T), _pixel(shapes[:, 3:].T)
    # The official arithmetic, step for step: OpenCV then rounds to a whole degree.
    degrees = np.rint(180 - (np.pi - shapes[:, 2]) * 180 / np.pi)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    reach = np.ceil(np.hypot(radii[0] * [cos, sin], radii[1] * [sin, cos])) + 1
    windows = _clipped(np.concatenate([centres - reach, centres + reach]), sizes)
    return _Regions(windows, np.vstack([centres - windows[:2], radii, degrees]).T.astype(np.int64))


def _pixel(coordinates: np.ndarray) -> np.ndarray:
    return np.rint(coordinates.astype(np.float32))


def _clipped(corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    corners[2:] += 1
    return np.clip(corners, 0, np.tile(sizes.T, (2, 1))).astype(np.int64)


def _areas(a: _Regions, in_a: np.ndarray, b: _Regions, in_b: np.ndarray) -> tuple[np.ndarray, ...]:
    """For the pairs `in_a[i], in_b[i]` that overlap: i, the shared area, and both own areas."""
    shared = np.array(
        [
            (np.maximum if side < 2 else np.minimum)(a.windows[side][in_a], b.windows[side][in_b])
            for side in range(4)
        ]
    )
    touching = np.flatnonzero((shared[0] < shared[2]) & (shared[1] < shared[3]))
    in_a, in_b, shared = in_a[touching], in_b[touching], shared[:, touching]
    if a.polygons is not None and b.polygons is not None:
        from shapely import area, intersection

        of_a, of_b = a.polygons[in_a], b.polygons[in_b]
        both, area_a, area_b = area(intersection(of_a, of_b)), area(of_a), area(of_b)
    elif a.ellipses is None and b.ellipses is None:
        both, area_a, area_b = _area(shared), _area(a.windows)[in_a], _area(b.windows)[in_b]
    else:
        drawn = zip(_drawn(a, in_a, shared), _drawn(b, in_b, shared), strict=True)
        counts = [(_shared_pixels(one[0], other[0]), one[1], other[1]) for one, other in drawn]
        both, area_a, area_b = np.array(counts, np.int64).reshape(-1, 3).T
    kept = both > 0
    return touching[kept], both[kept], area_a[kept], area_b[kept]


def _shared_pixels(one: Any, other: Any) -> int:
    if one is None or other is None:
        return int(np.count_nonzero(other if one is None else one))
    return int(np.count_nonzero(one & other))


def _area(windows: np.ndarray) -> np.ndarray:
    return (windows[2] - windows[0]) * (windows[3] - windows[1])


def _drawn(regions: _Regions, chosen: np.ndarray, shared: np.ndarray) -> Iterator[tuple[Any, Any]]:
    """For each chosen region, its mask inside the shared window, and its whole area."""
    import cv2  # scoring rectangles alone never pays for this import

    windows = regions.windows[:, chosen]
    if regions.ellipses is None:  # a rectangle fills the shared window, and needs no mask
        yield from zip(repeat(None), _area(windows).tolist())
        return
    columns = [chosen[None], windows[2:] - windows[:2], regions.ellipses[chosen].T]
    columns += [shared[:2] - windows[:2], shared[2:] - windows[:2]]
    drawn = None
    for index, width, height, x, y, major, minor, degrees, left, top, right, bottom in zip(
        *np.concatenate(columns).tolist(), strict=True
    ):
        if index != drawn:
            drawn, mask = index, np.zeros((height, width), np.uint8)
            cv2.ellipse(mask, (x, y), (major, minor), degrees, 0, 360, 1, -1)
            area = np.count_nonzero(mask)
        yield mask[top:bottom, left:right], area
