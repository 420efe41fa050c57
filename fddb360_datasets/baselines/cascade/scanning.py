"""Run a cascade on many windows of one integral image."""

import numpy as np
from numpy.typing import ArrayLike

from fddb360_datasets.baselines.cascade.compiling import vectorised
from fddb360_datasets.baselines.cascade.descriptor import (
    LIGHTING_CHANNELS,
    SIZE,
    SUMS,
    describe,
    measure_lighting,
    to_tangent,
)
from fddb360_datasets.baselines.cascade.features import CHANNELS, WINDOW
from fddb360_datasets.baselines.cascade.model import Cascade

BATCH = 1000  # windows that go through the cascade together; their sums stay in the CPU's cache

# A regression extrapolates without bound on a window unlike any that it was fitted on.
LARGEST_VOTE = np.float32(1.5)


def upright_layout(cascade: Cascade) -> np.ndarray:
    """A layout is (K + 1) × 4: the window's rectangle, then where each learner's subwindow lies."""
    return np.vstack([[0, 0, WINDOW, WINDOW], cascade.subwindows]).astype(np.int8)


def corners(rectangles: np.ndarray) -> np.ndarray:
    """The corners (..., 4, 2), clockwise, of left-top-right-bottom rectangles."""
    return rectangles[..., [[0, 1], [2, 1], [2, 3], [0, 3]]]


def as_layout(low: np.ndarray, high: np.ndarray, least: ArrayLike, most: ArrayLike) -> np.ndarray:
    """Round moved rectangles' corners (..., 2) to pixels, within bounds and two pixels apart."""
    centres, sizes = (low + high) / 2, np.maximum(high - low, 2)
    low = np.clip(np.floor(centres - sizes / 2 + 0.5), least, np.subtract(most, 2))
    high = np.clip(np.floor(centres + sizes / 2 + 0.5), low + 2, most)
    return np.concatenate([low, high], axis=-1).astype(np.int8)


def score_windows(
    cascade: Cascade, integral: np.ndarray, windows: np.ndarray, layouts: np.ndarray
) -> np.ndarray:
    """Each window's score, or -inf where a level rejects it.

    `windows` is N × 3: x, y, and the index of its layout. A layout's rectangles count from (x, y);
    they must be two pixels wide and high or more, and lie in the image.
    """
    return _score(integral, np.ascontiguousarray(windows, np.int32), layouts, *cascade.compiled)


@vectorised
def _score(
    integral: np.ndarray,
    windows: np.ndarray,
    layouts: np.ndarray,
    subsets: np.ndarray,
    channels: np.ndarray,
    whitens: np.ndarray,
    weights: np.ndarray,
    floors: np.ndarray,
) -> np.ndarray:
    result = np.full(len(windows), -np.inf, np.float32)
    sums = np.empty((SUMS, BATCH), np.int32)
    sizes = np.empty((2, BATCH), np.float32)
    lighting = np.empty((3, BATCH), np.float32)
    rows = np.empty((SIZE, BATCH), np.float32)
    for start in range(0, len(windows), BATCH):
        alive = np.arange(start, min(start + BATCH, len(windows)))
        count = len(alive)
        scores = np.zeros(count, np.float32)
        _add_up(integral, windows, alive[:count], layouts, 0, LIGHTING_CHANNELS, sums, sizes)
        measure_lighting(sums, sizes, count, lighting)
        for k in range(len(floors)):
            _add_up(integral, windows, alive[:count], layouts, k + 1, channels[k], sums, sizes)
            describe(sums, sizes, lighting, subsets[k], count, rows)
            to_tangent(rows, whitens[k], count)
            _regress(rows, weights[k], scores[:count])
            if floors[k] > -np.inf:
                count = _keep(floors[k], count, scores, alive, lighting)
                if count == 0:
                    break
        for i in range(count):
            result[alive[i]] = scores[i]
    return result


@vectorised
def _add_up(
    integral: np.ndarray,
    windows: np.ndarray,
    alive: np.ndarray,
    layouts: np.ndarray,
    rectangle: int,
    channels: np.ndarray,
    sums: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Sum these channels over one rectangle of each live window."""
    flat, width = integral.reshape(-1), integral.shape[2]
    offsets = (channels * width).astype(np.uint64)  # unsigned: Numba need not test for negatives
    for i in range(len(alive)):
        window = np.uint64(alive[i])
        x, y, layout = windows[window, 0], windows[window, 1], np.uint64(windows[window, 2])
        left, top = layouts[layout, rectangle, 0], layouts[layout, rectangle, 1]
        right, bottom = layouts[layout, rectangle, 2], layouts[layout, rectangle, 3]
        sizes[0, i], sizes[1, i] = right - left, bottom - top
        upper, lower = (y + top) * CHANNELS * width + x, (y + bottom) * CHANNELS * width + x
        a, b = np.uint64(upper + left), np.uint64(upper + right)
        c, d = np.uint64(lower + left), np.uint64(lower + right)
        for row in range(SUMS):  # a fixed bound, so that the loop is unrolled
            if row == len(offsets):
                break
            at = offsets[row]
            sums[row, i] = flat[at + d] - flat[at + c] - flat[at + b] + flat[at + a]


@vectorised
def _regress(rows: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> None:
    for i in range(len(scores)):
        output = weights[SIZE]
        for row in range(SIZE):
            output += weights[row] * rows[row, i]
        scores[i] += min(max(output, -LARGEST_VOTE), LARGEST_VOTE)


@vectorised
def _keep(
    floor: float, count: int, scores: np.ndarray, alive: np.ndarray, lighting: np.ndarray
) -> int:
    """Move the windows that reach `floor` to the front, and count them."""
    kept = 0
    for i in range(count):
        passes = scores[i] >= floor
        scores[kept], alive[kept] = scores[i], alive[i]
        for row in range(3):
            lighting[row, kept] = lighting[row, i]
        kept += passes
    return kept
