"""Search a grey image, at every scale, for windows that pass the cascade.

A search gives N × 5 rows: a window's xywh box, and its score's margin over the last level's floor.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from fddb360_datasets.baselines.cascade import lens, pyramid
from fddb360_datasets.baselines.cascade.features import GRID, grey_and_gradients, integrate
from fddb360_datasets.baselines.cascade.model import Cascade
from fddb360_datasets.baselines.cascade.scanning import score_windows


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
