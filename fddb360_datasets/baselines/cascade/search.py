"""Search a grey image, at every scale, for windows that pass the cascade.

Each gives N × 5 rows: a window's xywh box, and its score's margin over the last level's floor.
"""

from collections.abc import Sequence

import numpy as np

from fddb360_datasets.baselines.cascade import lens, pyramid
from fddb360_datasets.baselines.cascade.features import grey_and_gradients, integrate
from fddb360_datasets.baselines.cascade.model import Cascade
from fddb360_datasets.baselines.cascade.resampling import without_black
from fddb360_datasets.baselines.cascade.scanning import score_windows


def flat_windows(
    poses: Sequence[tuple[Cascade, np.ndarray]], grey: np.ndarray, zoom: float = 1.0
) -> list[np.ndarray]:
    """The windows that pass, in pixels, for each cascade with its layout."""
    found = [[np.empty((0, 5))] for _ in poses]
    for scale in pyramid.scales(grey, zoom):
        integral = integrate(*grey_and_gradients(scale.grey))
        windows = pyramid.grid(scale.width, scale.height)
        for rows, (cascade, layout) in zip(found, poses, strict=True):
            passed, margins = _passing(cascade, integral, windows, layout[None])
            rows.append(np.column_stack([pyramid.window_boxes(passed, scale, grey.shape), margins]))
    return [np.vstack(rows) for rows in found]


def lens_windows(cascade: Cascade, grey: np.ndarray, zoom: float = 1.0) -> np.ndarray:
    """The windows that pass in a fisheye view, in shares of the side of its patch."""
    rows = [np.empty((0, 5))]
    for scale in pyramid.scales(without_black(grey), zoom):
        plan = lens.plan(cascade, scale.height)
        inner, dx, dy = grey_and_gradients(scale.grey)
        integral = integrate(inner, *plan.patch_gradients(dx, dy))
        passed, margins = _passing(cascade, integral, plan.windows, plan.layouts)
        margins = margins * lens.trust(passed, scale.height)
        rows.append(np.column_stack([lens.patch_windows(passed, scale.height), margins]))
    return np.vstack(rows)


def _passing(
    cascade: Cascade, integral: np.ndarray, windows: np.ndarray, layouts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    margins = score_windows(cascade, integral, windows, layouts) - np.float32(cascade.floors[-1])
    return windows[margins >= 0], margins[margins >= 0]
