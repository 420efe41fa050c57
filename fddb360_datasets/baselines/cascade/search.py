"""Search a grey image, at every scale, for windows that pass the cascade, and merge them.

A search gives N × 5 rows: a window's xywh box, and its score's margin over the last level's floor.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from fddb360_datasets.baselines.cascade import lens, pyramid
from fddb360_datasets.baselines.cascade.features import GRID, grey_and_gradients, integrate
from fddb360_datasets.baselines.cascade.model import Cascade
from fddb360_datasets.baselines.cascade.scanning import score_windows
from fddb360_datasets.geometry.boxes import areas, intersections, overlaps

SAME_FACE = 0.3  # intersection over union above which two boxes are of one face
NESTED = 0.6  # share of the smaller of two boxes above which it lies inside the other
MOST_WINDOWS = 20_000  # only a cascade of few levels passes more, and merging is quadratic


def flat_windows(
    cascade: Cascade, layouts: Sequence[np.ndarray], grey: np.ndarray, zoom: float
) -> list[np.ndarray]:
    """The windows that pass, in pixels, for each layout."""
    # Corners on training's grid need only a quarter of the integral image.
    cell = 1 if any((layout % GRID).any() for layout in layouts) else GRID
    found = [[np.empty((0, 5))] for _ in layouts]
    for scale in pyramid.scales(grey, zoom):
        integral = integrate(*grey_and_gradients(scale.grey), cell)
        grid = pyramid.grid(scale.width, scale.height)
        for rows, layout in zip(found, layouts, strict=True):
            passed, margins = _passing(cascade, integral, cell, grid, layout[None])
            rows.append(np.column_stack([pyramid.window_boxes(passed, scale, grey.shape), margins]))
    return [np.vstack(rows) for rows in found]


def lens_windows(cascade: Cascade, grey: np.ndarray, zoom: float) -> np.ndarray:
    """The windows that pass in a fisheye view, in shares of the side of its patch."""
    rows = [np.empty((0, 5))]
    for scale in pyramid.scales(lens.without_black(grey), zoom):
        plan = lens.plan(cascade, scale.height)
        inner, dx, dy = grey_and_gradients(scale.grey)
        dx, dy = plan.patch_gradients(dx, dy)
        integral = integrate(inner, dx, dy)
        passed, margins = _passing(cascade, integral, 1, plan.grid, plan.layouts)
        margins = margins * lens.trust(passed, scale.height)
        rows.append(np.column_stack([lens.patch_windows(passed, scale.height), margins]))
    return np.vstack(rows)


def _passing(
    cascade: Cascade, integral: np.ndarray, cell: int, grid: np.ndarray, layouts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Screen every second window of every second row, then score all around those that pass."""

    def score(part: Cascade, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        indices = np.flatnonzero(chosen & (grid[..., 2] >= 0))
        windows = grid.reshape(-1, 3).take(indices, axis=0)
        return indices, score_windows(part, integral, cell, windows, layouts)

    chosen = np.zeros(grid.shape[:2], np.uint8)
    chosen[::2, ::2] = 1
    indices, scores = score(cascade.screen, chosen)
    chosen[:] = 0
    chosen.flat[indices[np.isfinite(scores)]] = 1
    indices, scores = score(cascade, cv2.dilate(chosen, np.ones((3, 3), np.uint8)))
    margins = scores - np.float32(cascade.floors[-1])
    return grid.reshape(-1, 3)[indices[margins >= 0]], margins[margins >= 0]


def detections(windows: np.ndarray) -> np.ndarray:
    """Merge N × 5 windows whose scores are margins. A detection scores their root sum of squares.

    Squares let a face's few high margins outweigh the many low ones of a texture.
    """
    found = merged(np.column_stack([windows[:, :4], windows[:, 4] ** 2]))
    found[:, 4] **= 0.5
    return found


def merged(windows: np.ndarray) -> np.ndarray:
    """One row for each cluster of N × 5 windows: their weighted mean box, and their total score.

    A cluster inside or around a stronger one is an eye or the head of that face, and is dropped.
    """
    rest, clusters = _best_first(windows)[:MOST_WINDOWS], []
    while len(rest):
        same = overlaps(rest[:1], rest)[0] > SAME_FACE
        same[0] = True
        boxes, weights = rest[same, :4], rest[same, 4] + 1e-6
        clusters.append([*(weights @ boxes / weights.sum()), weights.sum()])
        rest = rest[~same]
    found = _best_first(np.array(clusters).reshape(-1, 5))
    smaller = np.minimum.outer(areas(found), areas(found))
    nested = intersections(found[:, None], found[None]) > NESTED * smaller
    return found[~np.tril(nested, -1).any(axis=1)]


def _best_first(boxes: np.ndarray) -> np.ndarray:
    return boxes[np.argsort(-boxes[:, 4], kind="stable")]
