"""Fill the gap between a photo's right edge and the left edge of its copy."""

import math

import numpy as np

from fddb360_datasets.recipes.inpainting.blending import blend, enlarge, heal
from fddb360_datasets.recipes.inpainting.cells import STRIDE, Cells, read_cells
from fddb360_datasets.recipes.inpainting.guide import make_guide
from fddb360_datasets.recipes.inpainting.matching import FORBIDDEN, choose_sources, source_costs

CELLS_A_SIDE = 130  # for a square photo of any size, so a large one costs the search no more
SMALLEST_CELL = 2
ENOUGH_SOURCES = 300


def fill_gap(photo: np.ndarray, boxes: np.ndarray, gap_width: int, seed: int) -> np.ndarray:
    """The H × gap_width × 3 pixels of the gap. They do not depend on any pixel in xywh `boxes`."""
    height, width = photo.shape[:2]
    if gap_width == 0:
        return photo[:, :0]
    cells, costs = survey(photo, boxes)
    padding = -width % cells.size
    guide = make_guide(cells, max((gap_width - padding + cells.size // 2) // cells.size, 1))
    if (costs != FORBIDDEN).any():
        canvas = blend(cells, guide, choose_sources(cells, costs, guide, seed))
    else:
        canvas = enlarge(guide.looks[..., :3].copy(), cells.size)
    start = STRIDE * cells.size - padding
    gap = canvas[:height, start : start + gap_width]
    heal(gap, cells.pixels[:height, -1], cells.hidden[:height, -1])
    heal(gap[:, ::-1], cells.pixels[:height, 0], cells.hidden[:height, 0])
    return gap


def survey(photo: np.ndarray, boxes: np.ndarray) -> tuple[Cells, np.ndarray]:
    """The photo's cells and each source's cost, at half the size if faces leave little room."""
    size = (math.isqrt(photo.shape[0] * photo.shape[1]) + CELLS_A_SIDE // 2) // CELLS_A_SIDE
    for attempt in (size, size // 2):
        cells = read_cells(photo, boxes, max(attempt, SMALLEST_CELL))
        costs = source_costs(cells)
        if np.count_nonzero(costs != FORBIDDEN) >= ENOUGH_SOURCES:
            break
    return cells, costs
