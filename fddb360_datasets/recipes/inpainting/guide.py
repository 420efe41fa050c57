"""A smooth estimate of the gap's colour and grain, which keeps the patches on course."""

from dataclasses import dataclass

import cv2
import numpy as np

from fddb360_datasets.kernels import kernel, step
from fddb360_datasets.recipes.inpainting.cells import FULL, STRIDE, Cells

GRAIN_PERCENT = 165  # matching favours calm patches and blending calms them more: ask for extra
GREY = 128  # for a photo that is all face


@dataclass(frozen=True, eq=False)
class Guide:
    """The canvas, in cells: the photo's last STRIDE columns, the gap, then its first columns."""

    looks: np.ndarray  # rows × columns × 4, as Cells.looks
    known: np.ndarray  # rows × columns: True for the photo's own cells, faces aside


def make_guide(cells: Cells, gap_cells: int) -> Guide:
    """Estimate each cell of a gap from the parts of the photo that are near it on both sides."""
    width = cells.face.shape[1]
    after = STRIDE + -gap_cells % STRIDE
    columns = np.r_[width - STRIDE : width, [0] * gap_cells, :after].astype(int).clip(0, width - 1)
    looks, known = cells.looks.take(columns, axis=1), cells.face.take(columns, axis=1) == 0
    known[:, STRIDE:-after] = False
    # Faces have no say in the estimate; skin and heads have little.
    say = (1 - cells.face) * (FULL - cells.skin * 3 // 4) * (4 - cells.head // 8)
    terms = np.dstack([cells.looks * say[..., None].astype(np.uint16), say])
    totals = cv2.integral(terms, sdepth=cv2.CV_64F).astype(np.int64)
    _estimate(totals, gap_cells, known, looks, np.empty((2, 5), np.int64))
    return Guide(looks, known)


@kernel
def _estimate(
    totals: np.ndarray, gap_cells: int, known: np.ndarray, looks: np.ndarray, scratch: np.ndarray
) -> None:
    """Fill the unknown cells. `totals` is the summed-area table of weighted looks, and weights."""
    start, end = scratch[0], scratch[1]
    for row in range(looks.shape[0]):
        for column in range(looks.shape[1]):
            if known[row, column]:
                continue
            to_start = max(min(column - STRIDE, gap_cells - 1), 0)
            to_end = gap_cells - 1 - to_start
            _near_edge(totals, row, to_start, totals.shape[1] - 1, start)
            _near_edge(totals, row, to_end, np.int64(0), end)
            start_share, end_share = (2 * to_end + 1) ** 2, (2 * to_start + 1) ** 2
            whole = start_share + end_share
            for k in range(4):
                mix = start_share * start[k] + end_share * end[k]
                mix = mix * GRAIN_PERCENT // 100 if k == 3 else mix
                looks[row, column, k] = min((mix + whole // 2) // whole, 255)


@step
def _near_edge(totals: np.ndarray, row: int, distance: int, edge: int, mean: np.ndarray) -> None:
    """Put in `mean` the looks near the photo's edge: of a larger part, the greater the distance."""
    rows, width = totals.shape[0] - 1, totals.shape[1] - 1
    reach, depth = min(distance, rows // 5), distance // 4
    for k in range(5):
        mean[k] = 0
    while True:
        for shrink, weight in ((1, 1), (3, 6)):  # a large box, and a small one that counts more
            top, end = max(row - reach // shrink, 0), min(row + reach // shrink + 1, rows)
            left, right = max(edge - depth // shrink - 1, 0), min(edge + depth // shrink + 1, width)
            for k in range(5):
                above = totals[top, right, k] - totals[top, left, k]
                mean[k] += weight * (totals[end, right, k] - totals[end, left, k] - above)
        if mean[4] > 0 or (reach > rows and depth > width):
            break
        reach, depth = 2 * reach + 1, 2 * depth + 1  # it was all face
    for k in range(4):
        mean[k] = (mean[k] + mean[4] // 2) // mean[4] if mean[4] else GREY
