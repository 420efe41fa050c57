"""Run a cascade on many windows of one integral image."""

import numpy as np
from numpy.typing import ArrayLike

from fddb360_datasets.baselines.cascade.descriptor import (
    HEIGHT,
    LEFT,
    LIGHTING_CHANNELS,
    SIZE,
    SUMS,
    TOP,
    WIDTH,
    WORK,
    describe,
    measure_lighting,
    to_tangent,
)
from fddb360_datasets.baselines.cascade.features import CHANNELS, WINDOW, inlined, vectorised
from fddb360_datasets.baselines.cascade.model import Cascade

BATCH = 256  # windows that go through a learner together; their sums stay in the CPU's cache
LANES = 8  # windows in one vector instruction; a batch is rounded up to whole vectors
LIGHTING_SUMS = len(LIGHTING_CHANNELS)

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
    cascade: Cascade, integral: np.ndarray, cell: int, windows: np.ndarray, layouts: np.ndarray
) -> np.ndarray:
    """Each window's score, or -inf where a level rejects it.

    `windows` is N × 3: x, y, and the index of its layout. A layout's rectangles count from (x, y).
    They must be two pixels wide and high or more, lie in the image, and have their corners on
    those of the integral image's cells.
    """
    windows = np.ascontiguousarray(windows, np.int32)
    scores = np.zeros(len(windows), np.float32)
    buffers = (
        np.arange(len(windows)),
        np.full((SUMS, BATCH), 2, np.int32),
        np.ones((3, BATCH), np.float32),
        np.empty((SIZE, BATCH), np.float32),
        np.empty((WORK, BATCH), np.float32),
        np.empty(BATCH, np.float32),
    )
    flat, width = integral.reshape(-1), integral.shape[2]
    _score((flat, width, cell // 2, windows, layouts), cascade.compiled, buffers, scores)
    return scores


@vectorised
def _score(scene: tuple, cascade: tuple, buffers: tuple, scores: np.ndarray) -> None:
    """Level by level, so that the few windows that get far go through a learner together."""
    subsets, channels, whitens, weights, floors = cascade
    alive, sums, lighting, rows, work, votes = buffers
    first, remaining = 0, len(scores)
    while first < len(floors) and remaining:
        last = first
        while floors[last] == -np.inf and last < len(floors) - 1:
            last += 1
        kept = 0
        for start in range(0, remaining, BATCH):
            size = BATCH if start + BATCH < remaining else remaining - start
            count = -(-size // LANES) * LANES  # the spare columns hold stale sums
            for i in range(count):
                votes[i] = 0
            # The first pass measures the lighting. A second call of `_add_up` would compile again.
            for k in range(first - 1, last + 1):
                rectangle = 0 if k < first else k + 1
                _add_up(scene, alive, start, size, rectangle, channels, sums)
                if rectangle == 0:
                    measure_lighting(sums, count, lighting)
                else:
                    describe(sums, lighting, subsets[k], count, work, rows)
                    to_tangent(rows, whitens[k], count, work)
                    _regress(rows, weights[k], count, votes)
            for i in range(size):
                window = alive[start + i]
                score = scores[window] + votes[i]
                passes = score >= floors[last]
                scores[window] = score if passes else -np.inf
                alive[kept] = window
                kept += passes
        first, remaining = last + 1, kept


@inlined
def _add_up(
    scene: tuple,
    alive: np.ndarray,
    start: int,
    size: int,
    rectangle: int,
    channels: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Sum a rectangle's channels in each window of the batch `alive[start : start + size]`."""
    flat, width, shift, windows, layouts = scene
    for i in range(size):
        window = np.uint64(alive[start + i])  # unsigned: Numba need not test for negatives
        x, y, layout = windows[window, 0], windows[window, 1], np.uint64(windows[window, 2])
        left, top = x + layouts[layout, rectangle, 0], y + layouts[layout, rectangle, 1]
        right, bottom = x + layouts[layout, rectangle, 2], y + layouts[layout, rectangle, 3]
        sums[LEFT, i], sums[TOP, i] = left, top
        sums[WIDTH, i], sums[HEIGHT, i] = right - left, bottom - top
        upper, lower = (top >> shift) * CHANNELS * width, (bottom >> shift) * CHANNELS * width
        a, b = np.uint64(upper + (left >> shift)), np.uint64(upper + (right >> shift))
        c, d = np.uint64(lower + (left >> shift)), np.uint64(lower + (right >> shift))
        for row in range(SIZE):  # a fixed bound, so that the loop is unrolled
            if row == LIGHTING_SUMS and rectangle == 0:
                break
            at = np.uint64(channels[rectangle, row] * width)
            sums[row, i] = flat[at + d] - flat[at + c] - flat[at + b] + flat[at + a]


@inlined
def _regress(rows: np.ndarray, weights: np.ndarray, count: int, votes: np.ndarray) -> None:
    for i in range(count):
        output = weights[SIZE]
        for row in range(SIZE):
            output += weights[row] * rows[row, i]
        output = -LARGEST_VOTE if output < -LARGEST_VOTE else output
        votes[i] += LARGEST_VOTE if output > LARGEST_VOTE else output
