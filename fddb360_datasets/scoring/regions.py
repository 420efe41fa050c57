"""Rectangles and ellipses as FDDB's evaluator sees them: sets of pixels, clipped to the image."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class Regions(NamedTuple):
    """N regions. A rectangle is its window; an ellipse is drawn inside its window."""

    windows: np.ndarray  # 4 × N: left, top, right, bottom; the last two are just outside
    ellipses: np.ndarray | None = None  # N × 5: centre in the window, radii, degrees


def regions_of(shapes: np.ndarray, sizes: np.ndarray) -> Regions:
    """From N × 4 `x y w h` or N × 5 `major minor angle x y`, and each one's image size, N × 2."""
    if shapes.shape[1] == 4:
        x, y, width, height = shapes.T
        with np.errstate(over="ignore"):
            corners = _pixel(np.array([x, y, x + width, y + height]))
        return Regions(_clipped(corners, sizes))

    radii, centres = np.trunc(shapes[:, :2].T), _pixel(shapes[:, 3:].T)
    # The official arithmetic, step for step: OpenCV then rounds to a whole degree.
    degrees = np.rint(180 - (np.pi - shapes[:, 2]) * 180 / np.pi)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    reach = np.ceil(np.hypot(radii[0] * [cos, sin], radii[1] * [sin, cos])) + 1
    windows = _clipped(np.concatenate([centres - reach, centres + reach]), sizes)
    return Regions(windows, np.vstack([centres - windows[:2], radii, degrees]).T.astype(np.int64))


def _pixel(coordinates: np.ndarray) -> np.ndarray:
    return np.rint(coordinates.astype(np.float32))


def _clipped(corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    corners[2:] += 1
    return np.clip(corners, 0, np.tile(sizes.T, (2, 1))).astype(np.int64)


def overlaps(
    a: Regions, in_a: np.ndarray, b: Regions, in_b: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of the pairs `in_a[i], in_b[i]`, the places i that share pixels, and their overlap."""
    shared = np.array(
        [
            (np.maximum if side < 2 else np.minimum)(a.windows[side][in_a], b.windows[side][in_b])
            for side in range(4)
        ]
    )
    touching = np.flatnonzero((shared[0] < shared[2]) & (shared[1] < shared[3]))
    in_a, in_b, shared = in_a[touching], in_b[touching], shared[:, touching]
    if a.ellipses is None and b.ellipses is None:
        both, area_a, area_b = _area(shared), _area(a.windows)[in_a], _area(b.windows)[in_b]
    elif b.ellipses is None:
        both, area_a = _ellipses_with_rectangles(a, in_a, shared)
        area_b = _area(b.windows)[in_b]
    elif a.ellipses is None:
        both, area_b = _ellipses_with_rectangles(b, in_b, shared)
        area_a = _area(a.windows)[in_a]
    else:
        both, area_a, area_b = _ellipses_with_ellipses(a, in_a, b, in_b, shared)
    kept = both > 0
    return touching[kept], both[kept] / (area_a + area_b - both)[kept]


def _area(windows: np.ndarray) -> np.ndarray:
    return (windows[2] - windows[0]) * (windows[3] - windows[1])


def _ellipses_with_rectangles(a: Regions, in_a: np.ndarray, shared: np.ndarray) -> np.ndarray:
    from cv2 import countNonZero

    counts = [(countNonZero(part), area) for part, area in _drawn(a, in_a, shared)]
    return np.array(counts, np.int64).reshape(-1, 2).T


def _ellipses_with_ellipses(
    a: Regions, in_a: np.ndarray, b: Regions, in_b: np.ndarray, shared: np.ndarray
) -> np.ndarray:
    pairs = zip(_drawn(a, in_a, shared), _drawn(b, in_b, shared), strict=True)
    counts = [(np.count_nonzero(one[0] & other[0]), one[1], other[1]) for one, other in pairs]
    return np.array(counts, np.int64).reshape(-1, 3).T


def _drawn(
    regions: Regions, chosen: np.ndarray, shared: np.ndarray
) -> Iterator[tuple[np.ndarray, int]]:
    """For each chosen ellipse, its mask inside the shared window, and its whole area."""
    import cv2  # scoring rectangles alone never pays for this import

    assert regions.ellipses is not None
    windows = regions.windows[:, chosen]
    columns = [chosen[None], windows[2:] - windows[:2], regions.ellipses[chosen].T]
    columns += [shared[:2] - windows[:2], shared[2:] - windows[:2]]
    drawn = None
    for index, width, height, x, y, major, minor, degrees, left, top, right, bottom in zip(
        *np.concatenate(columns).tolist(), strict=True
    ):
        if index != drawn:
            drawn, mask = index, np.zeros((height, width), np.uint8)
            cv2.ellipse(mask, (x, y), (major, minor), degrees, 0, 360, 1, -1)
            area = cv2.countNonZero(mask)
        yield mask[top:bottom, left:right], area
