"""Choose a source patch for each place in the gap, after Criminisi, Pérez and Toyama (2004).

Places lie on a lattice, STRIDE cells apart. They are filled in order of confidence and edge
strength. The search is randomised: it continues the neighbours' sources, tries others from all
over the photo, then closes in on the best.
"""

import math

import cv2
import numpy as np

from fddb360_datasets.kernels import kernel, step
from fddb360_datasets.recipes.inpainting.cells import (
    AROUND,
    FULL,
    STRIDE,
    WINDOW,
    Cells,
    window_sums,
)
from fddb360_datasets.recipes.inpainting.guide import Guide

# A candidate costs its weighted squared differences from the canvas, plus these.
SKIN_COST = 45000
HEAD_COST = 20000
CONTRAST_COST = 45
REUSE_COST = 3
FORBIDDEN = -1

PHOTO_WEIGHT, FILLED_WEIGHT, GUIDE_WEIGHT, GRAIN_WEIGHT = 12, 6, 2, 10
CONTINUING = 15  # sixteenths of its cost, for a source that continues a neighbour's
RANDOM_TRIES, CLOSING_TRIES = 120, 32
DONE, STALE = -1, -2  # in place of a priority
SURE = 4096  # the confidence of the photo's own cells
AREA = WINDOW * WINDOW
VALUES = 4 * AREA


def source_costs(cells: Cells) -> np.ndarray:
    """What copying each patch costs, by its top-left cell; FORBIDDEN if it is next to a face."""
    skin = cv2.dilate(cells.skin, AROUND)  # takes in the eyes and mouths that skin surrounds
    share = (SKIN_COST * window_sums(skin) + HEAD_COST * window_sums(cells.head)) // FULL
    # Flat skin colour is mostly wall or wood. With detail it is an eye, an ear or a hand.
    costs = share * (32 + window_sums(cells.looks[..., 3]) // AREA) // 64
    # A stark patch is worth it only to continue an edge; on its own it is a stray object.
    window = np.ones((WINDOW, WINDOW), np.uint8)
    spread = cv2.morphologyEx(cells.looks[..., 1].copy(), cv2.MORPH_GRADIENT, window, anchor=(0, 0))
    costs += CONTRAST_COST * spread[: len(costs), : costs.shape[1]].astype(np.int64) ** 2
    near_face = window_sums(cv2.dilate(cells.face, AROUND)) > 0
    return np.where(near_face, FORBIDDEN, costs)


def choose_sources(cells: Cells, costs: np.ndarray, guide: Guide, seed: int) -> np.ndarray:
    """The top-left cell (row, column) of each place's source. Some source must be allowed.

    Each use of a source adds to its entry in `costs`.
    """
    # A strip is WINDOW cells wide and as high as the photo, so a patch is one run of bytes.
    packed = cells.looks.view(np.uint32)[..., 0]
    windows = np.lib.stride_tricks.sliding_window_view(packed, WINDOW, axis=1)
    strips = windows.transpose(1, 0, 2).copy().view(np.uint8).reshape(costs.shape[1], -1)
    wear = REUSE_COST * window_sums(cells.looks[..., 3]) ** 2 // AREA
    allowed = np.flatnonzero(costs != FORBIDDEN)
    lattice = tuple(side // STRIDE - 1 for side in guide.known.shape)
    sources = np.full((*lattice, 2), -1, np.int64)
    confidence = guide.known * np.int64(SURE)
    canvas, state = guide.looks.copy(), np.array([seed % 2**32], np.int64)
    scratch = np.full(math.prod(lattice), STALE), *np.empty((2, VALUES), np.int32)
    _fill(strips, allowed, costs, wear, guide.looks, canvas, confidence, state, sources, scratch)
    return sources


@kernel
def _fill(
    strips: np.ndarray,
    allowed: np.ndarray,
    costs: np.ndarray,
    wear: np.ndarray,
    guide: np.ndarray,
    canvas: np.ndarray,
    confidence: np.ndarray,
    state: np.ndarray,
    sources: np.ndarray,
    scratch: tuple[np.ndarray, ...],
) -> None:
    rows, columns = sources.shape[:2]
    priorities, target, weights = scratch
    for _ in range(rows * columns):
        first = highest = -1
        for place in range(rows * columns):
            if priorities[place] == STALE:
                priorities[place] = _priority(canvas, confidence, place // columns, place % columns)
            if priorities[place] > highest:
                first, highest = place, priorities[place]
        row, column = divmod(first, columns)
        _describe(canvas, confidence, row, column, target, weights)
        top, left = _search(strips, allowed, costs, sources, row, column, target, weights, state)
        sources[row, column, 0], sources[row, column, 1] = top, left
        _stamp(strips[left, top * 4 * WINDOW :], guide, canvas, confidence, row, column)
        # Each use makes a source dearer, the more so the more a repeat would show.
        for y in range(max(top - STRIDE + 1, 0), min(top + STRIDE, costs.shape[0])):
            for x in range(max(left - STRIDE + 1, 0), min(left + STRIDE, costs.shape[1])):
                if costs[y, x] != FORBIDDEN:
                    costs[y, x] += wear[y, x]
        for y in range(max(row - 1, 0), min(row + 2, rows)):
            for x in range(max(column - 1, 0), min(column + 2, columns)):
                priorities[y * columns + x] = DONE if sources[y, x, 0] >= 0 else STALE


@step
def _priority(canvas: np.ndarray, confidence: np.ndarray, row: int, column: int) -> int:
    """How much is known around a place, times the strongest edge that runs into it."""
    total = edge = 0
    for y in range(row * STRIDE, row * STRIDE + WINDOW):
        for x in range(column * STRIDE, column * STRIDE + WINDOW):
            total += confidence[y, x]
            if confidence[y, x]:
                edge = max(edge, abs(np.int64(canvas[y, x, 1]) - canvas[max(y - 1, 0), x, 1]))
    return total * (32 + edge)


@step
def _describe(
    canvas: np.ndarray,
    confidence: np.ndarray,
    row: int,
    column: int,
    target: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Write down what a place should look like, and how much each value matters."""
    for cell in range(AREA):
        y, x = row * STRIDE + cell // WINDOW, column * STRIDE + cell % WINDOW
        sure = confidence[y, x]
        weight = PHOTO_WEIGHT if sure == SURE else FILLED_WEIGHT if sure else GUIDE_WEIGHT
        for k in range(4):
            target[4 * cell + k] = canvas[y, x, k]
            weights[4 * cell + k] = weight if k < 3 else GRAIN_WEIGHT


@step
def _search(
    strips: np.ndarray,
    allowed: np.ndarray,
    costs: np.ndarray,
    sources: np.ndarray,
    row: int,
    column: int,
    target: np.ndarray,
    weights: np.ndarray,
    state: np.ndarray,
) -> tuple[int, int]:
    best, best_y, best_x = 1 << 62, -1, -1
    for attempt in range(-9, RANDOM_TRIES + CLOSING_TRIES):
        if attempt < 0:
            down, across = (attempt + 9) // 3 - 1, (attempt + 9) % 3 - 1
            y, x = row + down, column + across
            if not (0 <= y < len(sources) and 0 <= x < sources.shape[1]) or sources[y, x, 0] < 0:
                continue
            y, x = sources[y, x, 0] - down * STRIDE, sources[y, x, 1] - across * STRIDE
        elif attempt < RANDOM_TRIES:
            y, x = divmod(allowed[_draw(state, len(allowed))], costs.shape[1])
            if attempt % 2:  # what lies at the same height often belongs there
                y = row * STRIDE
        else:
            reach = max(WINDOW >> (attempt - RANDOM_TRIES) // 4, 1)
            y = best_y - reach + _draw(state, 2 * reach + 1)
            x = best_x - reach + _draw(state, 2 * reach + 1)
        if not (0 <= y < len(costs) and 0 <= x < costs.shape[1]) or costs[y, x] == FORBIDDEN:
            continue
        patch = strips[x, y * 4 * WINDOW :]
        distance = np.int32(0)
        for k in range(len(target)):  # the casts keep it in 32 bits, which doubles its speed
            error = np.int32(patch[k] - target[k])
            distance = np.int32(distance + np.int32(weights[k] * np.int32(error * error)))
        cost = (distance + costs[y, x]) * (CONTINUING if attempt < 0 else 16)
        if cost < best:
            best, best_y, best_x = cost, y, x
    return best_y, best_x


@step
def _stamp(
    patch: np.ndarray,
    guide: np.ndarray,
    canvas: np.ndarray,
    confidence: np.ndarray,
    row: int,
    column: int,
) -> None:
    """Put a patch on the canvas, its mean colour moved most of the way to where blending will."""
    top, left = row * STRIDE, column * STRIDE
    sure = 0
    for cell in range(AREA):
        sure += confidence[top + cell // WINDOW, left + cell % WINDOW]
    for k in range(3):
        lack = 0
        for cell in range(AREA):
            y, x = top + cell // WINDOW, left + cell % WINDOW
            lack += np.int64(guide[y, x, k]) + canvas[y, x, k] - 2 * patch[4 * cell + k]
        shift = (3 * lack + 4 * AREA) // (8 * AREA)
        for cell in range(AREA):
            y, x = divmod(cell, WINDOW)
            central = max(abs(2 * y + 1 - WINDOW), abs(2 * x + 1 - WINDOW)) < STRIDE
            if confidence[top + y, left + x] < (SURE if central else 1):
                canvas[top + y, left + x, k] = min(max(patch[4 * cell + k] + shift, 0), 255)
    for cell in range(AREA):
        y, x = top + cell // WINDOW, left + cell % WINDOW
        confidence[y, x] = confidence[y, x] or max(sure // AREA, 1)


@step
def _draw(state: np.ndarray, count: int) -> int:
    """A random number below `count`, from a 32-bit linear congruential generator."""
    state[0] = (state[0] * 1664525 + 1013904223) & 0xFFFFFFFF
    return state[0] * count >> 32
