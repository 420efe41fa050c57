"""Resample square patches through the lens, antialiased, in integers.

A view's pixel is the mean of the bilinearly interpolated patch over the pixel's footprint. The
lens has the symmetries of a square, so one footprint serves eight pixels of every view.
"""

from collections.abc import Sequence

import numpy as np

from fddb360_datasets.kernels import kernel, step

SUBPIXELS = 256  # positions in a patch are multiples of 1 / 256 pixel
WEIGHT_BITS = 12  # the weights of a footprint sum to 2¹²
LANE = 21  # a pixel's three channels share a 64-bit word, so one product weighs them all
ONES = 1 + (1 << LANE) + (1 << 2 * LANE)
LANES = 255 * ONES
HALF = ONES << WEIGHT_BITS - 1  # rounds every lane


def warp(image: np.ndarray, lefts: Sequence[int], side: int, corners: np.ndarray) -> np.ndarray:
    """The K × side × side × 3 views of the K full-height squares of `image` that start at `lefts`.

    `corners` holds, for each pixel corner in a view's top-left quarter, its x in the patch, in
    subpixels. Its transpose holds y.
    """
    height, width = image.shape[:2]
    if not all(0 <= left <= width - height for left in lefts):
        raise ValueError(f"squares at {lefts} do not fit an image of {width} × {height}")
    views = np.zeros((len(lefts), side, side, 3), np.uint8)
    words = np.empty(height * width, np.uint32)
    _pack(image.reshape(-1), words)
    span = height // 4 + 8  # no footprint is wider: the rim's worst grows as the root of the side
    sums, taps = np.zeros((span, span), np.int64), np.empty((span * span, 3), np.int64)
    offsets = np.empty(span * span, np.int64)
    _resample(words, width, height, np.array(lefts, np.int64), corners, views, sums, taps, offsets)
    return views


@kernel
def _pack(channels: np.ndarray, words: np.ndarray) -> None:
    """Store pixels in 32 bits, such that `(word | word << 32) & LANES` spreads them to lanes."""
    for i in range(len(words)):
        red, green, blue = channels[3 * i], channels[3 * i + 1], channels[3 * i + 2]
        words[i] = np.int64(red) | np.int64(green) << LANE | np.int64(blue) << 2 * LANE - 32


@step
def _footprint(
    corners: np.ndarray, row: int, column: int, last: int, sums: np.ndarray, taps: np.ndarray
) -> int:
    """List in `taps` the (x, y, weight) of the patch pixels under one view pixel; count them.

    `last` is the patch's last pixel. `sums` is scratch space, zero before and after.
    """
    x00, x01 = corners[row, column], corners[row, column + 1]
    x10, x11 = corners[row + 1, column], corners[row + 1, column + 1]
    y00, y01 = corners[column, row], corners[column + 1, row]
    y10, y11 = corners[column, row + 1], corners[column + 1, row + 1]
    # Two samples or more each way, about a pixel of the patch apart or closer.
    across = 2 + (abs(x01 - x00) + abs(y01 - y00)) // (2 * SUBPIXELS) * 2
    down = 2 + (abs(x10 - x00) + abs(y10 - y00)) // (2 * SUBPIXELS) * 2
    left = max(min(min(x00, x01), min(x10, x11)) // SUBPIXELS - 1, 0)
    top = max(min(min(y00, y01), min(y10, y11)) // SUBPIXELS - 1, 0)
    columns = rows = 0
    for i in range(1, 2 * down, 2):
        for j in range(1, 2 * across, 2):
            a, b, whole = 2 * down - i, 2 * across - j, 4 * across * down
            x = (a * (b * x00 + j * x01) + i * (b * x10 + j * x11) + whole // 2) // whole
            y = (a * (b * y00 + j * y01) + i * (b * y10 + j * y11) + whole // 2) // whole
            x = min(max(x - SUBPIXELS // 2, 0), last * SUBPIXELS) - left * SUBPIXELS
            y = min(max(y - SUBPIXELS // 2, 0), last * SUBPIXELS) - top * SUBPIXELS
            x, right, y, below = x // SUBPIXELS, x % SUBPIXELS, y // SUBPIXELS, y % SUBPIXELS
            sums[y, x] += (SUBPIXELS - right) * (SUBPIXELS - below)
            sums[y, x + 1] += right * (SUBPIXELS - below)
            sums[y + 1, x] += (SUBPIXELS - right) * below
            sums[y + 1, x + 1] += right * below
            columns, rows = max(columns, x + 2), max(rows, y + 2)
    # Round the running total, not each weight, so that the weights sum exactly.
    unit = across * down * SUBPIXELS * SUBPIXELS >> WEIGHT_BITS
    count = given = 0
    total = unit // 2
    for y in range(rows):
        for x in range(columns):
            total += sums[y, x]
            sums[y, x] = 0
            weight = total // unit - given
            taps[count, 0], taps[count, 1], taps[count, 2] = left + x, top + y, weight
            given += weight
            count += weight > 0
    return count


@kernel
def _resample(
    words: np.ndarray,
    width: int,
    height: int,
    lefts: np.ndarray,
    corners: np.ndarray,
    views: np.ndarray,
    sums: np.ndarray,
    taps: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Go through one eighth of the disc, and apply each footprint eight ways to every view."""
    side = views.shape[1]
    for row in range((side + 1) // 2):
        for column in range(row, (side + 1) // 2):
            if (side - 2 * row - 1) ** 2 + (side - 2 * column - 1) ** 2 > side * side:
                continue
            count = _footprint(corners, row, column, height - 1, sums, taps)
            for symmetry in range(8):
                swap, flip_x, flip_y = symmetry & 1, symmetry & 2, symmetry & 4
                for t in range(count):
                    x, y = taps[t, swap], taps[t, 1 - swap]
                    x, y = height - 1 - x if flip_x else x, height - 1 - y if flip_y else y
                    offsets[t] = y * width + x
                x, y = (row, column) if swap else (column, row)
                x, y = side - 1 - x if flip_x else x, side - 1 - y if flip_y else y
                for k in range(len(lefts)):
                    mean = HALF
                    for t in range(count):
                        word = np.int64(words[np.uint64(offsets[t] + lefts[k])])
                        mean += taps[t, 2] * ((word | word << 32) & LANES)
                    for channel in range(3):
                        views[k, y, x, channel] = mean >> channel * LANE + WEIGHT_BITS & 255
