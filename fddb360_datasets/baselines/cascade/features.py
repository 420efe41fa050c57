"""Each pixel's features, and the integral images of their sums and products."""

import numpy as np

from fddb360_datasets.baselines.cascade.compiling import vectorised

WINDOW = 24  # pixels a side

FEATURES = ("x", "y", "I", "Ix", "Iy", "|Ix|", "|Iy|", "|Ix+Iy|", "|Ix-Iy|")
COUNT = len(FEATURES)
X, Y, GREY, DX, DY, ABS_DX, ABS_DY = range(7)
MEANS = COUNT - GREY  # every feature but the position has a mean that tells something

# In a mirror, feature f reads as MIRROR_SIGN[f] times feature MIRROR_FEATURE[f].
MIRROR_FEATURE = np.array([0, 1, 2, 3, 4, 5, 6, 8, 7])
MIRROR_SIGN = np.array([-1, 1, 1, -1, 1, 1, 1, 1, 1], np.float32)

# Channel f sums feature f, and channel PRODUCT[f, g] sums f times g.
CHANNELS = COUNT + COUNT * (COUNT + 1) // 2
PRODUCT = np.zeros((COUNT, COUNT), np.int64)
PRODUCT[np.triu_indices(COUNT)] = np.arange(COUNT, CHANNELS)
PRODUCT = np.maximum(PRODUCT, PRODUCT.T)


def grey_and_gradients(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """I, Ix and Iy of a grey image, without its outermost pixels."""
    wide = grey.astype(np.int16)
    inner = np.ascontiguousarray(wide[1:-1, 1:-1])
    return inner, wide[1:-1, 2:] - wide[1:-1, :-2], wide[2:, 1:-1] - wide[:-2, 1:-1]


@vectorised
def integrate(grey: np.ndarray, dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """The integral images, as (H + 1) × CHANNELS × (W + 1).

    Totals wrap around in 32 bits. A subwindow's own sum fits, so it comes out exact.
    """
    height, width = grey.shape
    integral = np.empty((height + 1, CHANNELS, width + 1), np.int32)
    integral[0].fill(0)
    values = np.empty((COUNT, width), np.int32)
    ones = np.ones(width, np.int32)
    for y in range(height):
        for x in range(width):
            i, u, v = np.int64(grey[y, x]), np.int64(dx[y, x]), np.int64(dy[y, x])
            pixel = (x, y, i, u, v, abs(u), abs(v), abs(u + v), abs(u - v))
            for f in range(COUNT):
                values[f, x] = pixel[f]
        for f in range(COUNT):
            _add_row(values[f], ones, integral[y, f], integral[y + 1, f])
            for g in range(f, COUNT):
                channel = PRODUCT[f, g]
                _add_row(values[f], values[g], integral[y, channel], integral[y + 1, channel])
    return integral


@vectorised
def _add_row(first: np.ndarray, second: np.ndarray, above: np.ndarray, row: np.ndarray) -> None:
    total = row[0] = 0
    for x in range(len(first)):
        total += first[x] * second[x]
        row[x + 1] = above[x + 1] + total
