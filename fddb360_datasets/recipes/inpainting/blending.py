"""Join the chosen patches without seams.

Patches give the gap their detail and their colour *differences*, not their colours. The colours
are then solved for, so that they meet the photo on both sides and stay near the guide.
"""

import cv2
import numpy as np

from fddb360_datasets.kernels import kernel
from fddb360_datasets.recipes.inpainting.cells import STRIDE, Cells
from fddb360_datasets.recipes.inpainting.guide import Guide

FADE = 16  # overlapping patches are weighed in sixteenths each way
ONE = FADE * FADE  # so pasted values are fixed-point numbers with this unit
GUIDE_PULL = 32  # a cell's four neighbours each pull this many times harder than the guide
SWEEPS = 24
HEALED_COLUMNS = 8


def blend(cells: Cells, guide: Guide, sources: np.ndarray) -> np.ndarray:
    """The canvas's pixels, given the source of each place on it."""
    colours = cv2.cvtColor(cells.looks, cv2.COLOR_RGBA2RGB)
    solved = guide.looks[..., :3].astype(np.int32) * ONE
    _solve(GUIDE_PULL * _rises(colours, sources) + solved, guide.known, solved)
    base = enlarge(((solved + ONE // 2) // ONE).clip(0, 255).astype(np.uint8), cells.size)
    detail = cv2.subtract(cells.pixels, enlarge(colours, cells.size), dtype=cv2.CV_16S)
    _add(_mosaic(detail, sources, cells.size).reshape(-1), base.reshape(-1))
    return base


def enlarge(colours: np.ndarray, size: int) -> np.ndarray:
    """Interpolate cells to pixels, with the same result on every CPU."""
    return cv2.resize(colours, None, fx=size, fy=size, interpolation=cv2.INTER_LINEAR_EXACT)


def heal(gap: np.ndarray, edge: np.ndarray, hidden: np.ndarray) -> None:
    """Spread what is left of the step from the photo's `edge` over the gap's first columns."""
    step = np.where(hidden[:, None], 0, edge.astype(np.int32) - gap[:, 0]) * ONE
    rows, width = np.arange(len(gap)), min(HEALED_COLUMNS, gap.shape[1] // 2)
    changes = np.empty((width, *step.shape), np.int32)
    for x in range(width):
        reach = 1 + x // 3
        above, below = (step.take(rows + shift, axis=0, mode="clip") for shift in (-reach, reach))
        step = (above + 2 * step + below) >> 2
        changes[x] = step * (width - x) ** 2
    columns = gap[:, :width].swapaxes(0, 1)
    columns[:] = ((changes // width**2 + ONE // 2) // ONE + columns).clip(0, 255)


def _mosaic(layer: np.ndarray, sources: np.ndarray, size: int) -> np.ndarray:
    """Paste each source's part of an int16 `layer`, fading over the middle third of overlaps."""
    stride, channels = STRIDE * size, layer.shape[2]
    rise = (3 * (2 * np.arange(stride) + 1) * FADE // (2 * stride) - FADE).clip(0, FADE)
    # Weights across a patch with a neighbour on both sides, on one side, or on neither.
    flat = np.full(stride, FADE)
    fades = np.array([[a, b] for a in (rise, flat) for b in (FADE - rise, flat)], np.int32)
    down = fades.reshape(4, -1)
    rows, columns = (stride * (count + 1) for count in sources.shape[:2])
    out = np.zeros((rows, columns * channels), np.int32)
    corners = sources * np.array([size, size * channels])
    _paste(layer.reshape(len(layer), -1), corners, down, down.repeat(channels, axis=1), out)
    return out.reshape(rows, columns, channels)


def _rises(colours: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """By how much each cell of the canvas should exceed its neighbours, summed over them."""
    slopes = np.zeros((2, *colours.shape), np.int16)
    np.subtract(colours[:, 1:], colours[:, :-1], out=slopes[0, :, :-1], dtype=np.int16)
    np.subtract(colours[1:], colours[:-1], out=slopes[1, :-1], dtype=np.int16)
    across, down = (_mosaic(each, sources, 1) for each in slopes)
    rises = np.zeros_like(across)
    across, down = across[:, :-1], down[:-1]
    rises[:, 1:] += across
    rises[:, :-1] -= across
    rises[1:] += down
    rises[:-1] -= down
    return rises


@kernel
def _paste(
    layer: np.ndarray, corners: np.ndarray, down: np.ndarray, across: np.ndarray, out: np.ndarray
) -> None:
    rows, columns = corners.shape[:2]
    height, width = down.shape[1], across.shape[1]
    for row in range(rows):
        for column in range(columns):
            fade = across[2 * (column == 0) + (column == columns - 1)]
            for y in range(height):
                weight = down[2 * (row == 0) + (row == rows - 1), y]
                if weight:
                    source = layer[corners[row, column, 0] + y, corners[row, column, 1] :]
                    line = out[row * height // 2 + y, column * width // 2 :]
                    for x in range(width):
                        line[x] += weight * fade[x] * source[x]


@kernel
def _solve(push: np.ndarray, known: np.ndarray, colours: np.ndarray) -> None:
    """The screened Poisson equation, by successive over-relaxation."""
    rows, columns = known.shape
    for _ in range(SWEEPS):
        for y in range(rows):
            above, below = max(y - 1, 0), min(y + 1, rows - 1)
            for x in range(columns):
                if known[y, x]:
                    continue
                before, after = max(x - 1, 0), min(x + 1, columns - 1)
                for k in range(3):
                    around = colours[above, x, k] + colours[below, x, k] + colours[y, after, k]
                    pull = GUIDE_PULL * (around + colours[y, before, k]) + push[y, x, k]
                    error = pull - (4 * GUIDE_PULL + 1) * colours[y, x, k]
                    colours[y, x, k] += (error * 7 + 8 * GUIDE_PULL) // (16 * GUIDE_PULL)


@kernel
def _add(detail: np.ndarray, pixels: np.ndarray) -> None:
    for i in range(len(pixels)):
        pixels[i] = min(max(pixels[i] + (detail[i] + ONE // 2) // ONE, 0), 255)
