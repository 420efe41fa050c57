"""A smooth estimate of the gap's colour and grain, which keeps the patches on course."""

from dataclasses import dataclass

import cv2
import numpy as np

from fddb360_datasets.synthesis.inpainting.cells import FULL, STRIDE, Cells
from fddb360_datasets.synthesis.kernels import kernel

GRAIN_PERCENT = 160  # matching favours calm patches and blending calms them more: ask for extra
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
    _estimate(cv2.integral(terms, sdepth=cv2.CV_64F).astype(np.int64), gap_cells, known, looks)
    return Guide(looks, known)


@kernel
def _estimate(totals: np.ndarray, gap_cells: int, known: np.ndarray, looks: np.ndarray) -> None:
    """Fill the unknown cells. `totals` is the summed-area table of weighted looks, and weights."""
    rows, width = totals.shape[0] - 1, totals.shape[1] - 1
    sums, mix = np.zeros(5, np.int64), np.zeros(4, np.int64)
    for row in range(rows):
        for column in range(looks.shape[1]):
            if known[row, column]:
                continue
            place = max(min(column - STRIDE, gap_cells - 1), 0)
            whole = 0
            for side in range(2):
                distance = gap_cells - 1 - place if side else place
                share = (2 * (gap_cells - distance) - 1) ** 2
                # The further from an edge, the larger the stretch of it that is averaged.
                reach, depth = min(distance, rows // 5), 1 + distance // 4
                while True:
                    for k in range(5):
                        sums[k] = 0
                    for shrink, weight in ((1, 1), (3, 6)):
                        top, end = (
                            max(row - reach // shrink, 0),
                            min(row + reach // shrink + 1, rows),
                        )
                        deep = min(1 + (depth - 1) // shrink, width)
                        left, right = (0, deep) if side else (width - deep, width)
                        for k in range(5):
                            below = totals[end, right, k] - totals[end, left, k]
                            sums[k] += weight * (
                                below - totals[top, right, k] + totals[top, left, k]
                            )
                    if sums[4] > 0 or (reach > rows and depth > width):
                        break
                    reach, depth = 2 * reach + 1, 2 * depth
                for k in range(4):
                    mean = (sums[k] + sums[4] // 2) // sums[4] if sums[4] else GREY
                    mix[k] = mix[k] * side + share * mean
                whole += share
            mix[3] = mix[3] * GRAIN_PERCENT // 100
            for k in range(4):
                looks[row, column, k] = min((mix[k] + whole // 2) // whole, 255)
