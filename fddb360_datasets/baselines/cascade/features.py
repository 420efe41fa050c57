"""Each pixel's features, and the integral images of their sums and products."""

from functools import partial

import numpy as np

from fddb360_datasets.kernels import kernel

# Sums may be reordered, so that a loop runs on many windows at once. Infinities keep their meaning.
# These kernels make no arrays and count no references to them, which is slow to compile.
vectorised = partial(kernel, fastmath={"reassoc", "contract", "arcp", "nsz"}, _nrt=False)
# A kernel that Numba pastes into its callers. LLVM would optimise a linked one twice.
inlined = partial(vectorised, inline="always")

WINDOW = 24  # pixels a side
GRID = 2  # pixels; training puts the corners of subwindows on this grid

FEATURES = ("x", "y", "I", "Ix", "Iy", "|Ix|", "|Iy|", "|Ix+Iy|", "|Ix-Iy|")
COUNT = len(FEATURES)
X, Y, GREY, DX, DY, ABS_DX, ABS_DY, ABS_SUM, ABS_DIFFERENCE = range(COUNT)
MEANS = COUNT - GREY  # every feature but the position has a mean that tells something

# In a mirror, feature f reads as MIRROR_SIGN[f] times feature MIRROR_FEATURE[f].
MIRROR_FEATURE = np.array([0, 1, 2, 3, 4, 5, 6, 8, 7])
MIRROR_SIGN = np.array([-1, 1, 1, -1, 1, 1, 1, 1, 1], np.float32)

# Channel f sums feature f, and channel PRODUCT[f, g] sums f times g.
CHANNELS = COUNT + COUNT * (COUNT + 1) // 2
PRODUCT = np.zeros((COUNT, COUNT), np.int64)
PRODUCT[np.triu_indices(COUNT)] = np.arange(COUNT, CHANNELS)
PRODUCT = np.maximum(PRODUCT, PRODUCT.T)
# The two features that each channel multiplies. COUNT stands for the number 1.
FACTORS = np.array([(f, COUNT) for f in range(COUNT)] + list(np.argwhere(np.triu(PRODUCT))))


def grey_and_gradients(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """I, Ix and Iy of a grey image, without its outermost pixels."""
    wide = grey.astype(np.int16)
    inner = np.ascontiguousarray(wide[1:-1, 1:-1])
    return inner, wide[1:-1, 2:] - wide[1:-1, :-2], wide[2:, 1:-1] - wide[:-2, 1:-1]


def integrate(grey: np.ndarray, dx: np.ndarray, dy: np.ndarray, cell: int = 1) -> np.ndarray:
    """The integral images at the corners of cells that are 1 or 2 pixels a side.

    The shape is (H // cell + 1) × CHANNELS × (W // cell + 1). Totals wrap around in 32 bits. A
    subwindow's own sum fits, so it comes out exact.
    """
    height, width = grey.shape[0] // cell, grey.shape[1] // cell
    integral = np.empty((height + 1, CHANNELS, width + 1), np.int32)
    integral[0] = 0
    # Each feature, then ones, at each pixel of a row of cells. A cell's sums are exact in float32.
    values = np.ones((COUNT + 1, cell * cell, width), np.float32)
    columns = np.zeros((CHANNELS, width), np.int32)  # each column of cells, summed down to a row
    _integrate(grey, dx, dy, cell, values, columns, integral)
    return integral


@vectorised
def _integrate(
    grey: np.ndarray,
    dx: np.ndarray,
    dy: np.ndarray,
    cell: int,
    values: np.ndarray,
    columns: np.ndarray,
    integral: np.ndarray,
) -> None:
    width = columns.shape[1]
    for row in range(len(integral) - 1):
        for part in range(cell * cell):
            y, first = row * cell + part // cell, part % cell
            for i in range(width):
                x = np.uint64(first + i * cell)  # unsigned: Numba need not test for negatives
                values[X, part, i], values[Y, part, i] = x, y
                values[GREY, part, i] = grey[y, x]
                values[DX, part, i], values[DY, part, i] = dx[y, x], dy[y, x]
            for i in range(width):
                u, v = values[DX, part, i], values[DY, part, i]
                values[ABS_DX, part, i], values[ABS_DY, part, i] = abs(u), abs(v)
                values[ABS_SUM, part, i], values[ABS_DIFFERENCE, part, i] = abs(u + v), abs(u - v)
        for channel in range(CHANNELS):
            f, g = FACTORS[channel, 0], FACTORS[channel, 1]
            if cell == 1:
                for i in range(width):
                    columns[channel, i] += np.int32(values[f, 0, i] * values[g, 0, i])
            else:
                for i in range(width):
                    products = np.float32(0)
                    for part in range(4):
                        products += values[f, part, i] * values[g, part, i]
                    columns[channel, i] += np.int32(products)
        for channel in range(CHANNELS):
            total = integral[row + 1, channel, 0] = 0
            for i in range(width):
                total += columns[channel, i]
                integral[row + 1, channel, i + 1] = total
