"""Antialiased resampling through any smooth map.

A new pixel is the mean of the bilinearly interpolated source over the pixel's footprint. A
footprint up to two source pixels long is taken as the upright box with the same spread, which
4 × 4 separable weights cover. A longer one is split into such parts.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fddb360_datasets.kernels import inlined, kernel

F = np.float32
PHASE_BITS = 6
PHASES = 2**PHASE_BITS  # positions in the source are multiples of 1 / 64 pixel
SPREADS = 8  # squared widths are multiples of 1 / 8
WIDEST = 4 * SPREADS
LONGEST = 2.2  # source pixels, past which a footprint is split
MOST_PARTS = 64  # along each side of a footprint
ONE = 128  # a level of brightness, in the sums that `_weighed` gives
OUTSIDE, IN_PARTS = -1, -2  # in place of a footprint's offset


def _weight_tables() -> tuple[np.ndarray, np.ndarray]:
    """For each width and phase: the weights of 16 bytes across, and of 4 rows down."""
    widths = np.sqrt(np.arange(WIDEST + 1) / SPREADS).clip(1e-3)[:, None, None]
    gaps = np.arange(-1, 3) - np.arange(PHASES)[:, None] / PHASES

    def tent_area(x: np.ndarray) -> np.ndarray:
        x = x.clip(-1, 1)
        return x - x * abs(x) / 2

    weights = (tent_area(gaps + widths / 2) - tent_area(gaps - widths / 2)) / widths
    totals = weights.reshape(-1, 4).cumsum(axis=1)  # rounding these keeps each sum exact
    across, down = (np.diff(np.rint(totals * whole), prepend=0) for whole in (256 * ONE, 256))
    across = np.pad(across.repeat(3, axis=1), ((0, 0), (0, 4)))
    return across.astype(np.uint16), down.astype(np.uint16)


_ACROSS, _DOWN = _weight_tables()


class Footprints:
    """Where each pixel of a new image lies in a source, ready to draw from any such source.

    Args:
        corners: 3 × (H + 1) × (W + 1) float32. For each pixel corner: its x and y in the source,
            and any smooth measure that is positive only inside the lens's field.
        source_size: The source's width and height.

    Attributes:
        covered: H × W, whether each pixel's centre is in the source and the field.
    """

    def __init__(self, corners: np.ndarray, source_size: tuple[int, int]) -> None:
        shape = corners.shape[1] - 1, corners.shape[2] - 1
        self._corners, self._source_size = corners, source_size
        self._offsets, self._weights = np.empty(shape, np.int32), np.empty(shape, np.int32)
        self.covered = np.empty(shape, bool)
        _plan(corners, *source_size, self._offsets, self._weights, self.covered)

    def draw(self, source: np.ndarray, image: np.ndarray, left: int = 0, top: int = 0) -> None:
        """Draw on `image`, from this pixel on. Both are contiguous H × W × 3 uint8."""
        rows, columns = self.covered.shape
        fits = min(left, top) >= 0 and image[top:, left:][:rows, :columns].shape == (
            rows,
            columns,
            3,
        )
        if not fits or source.shape != (*self._source_size[::-1], 3):
            raise ValueError("the images do not fit these footprints")  # no kernel checks bounds
        channels = source.reshape(-1)
        channels.flags.writeable = False  # one compiled signature serves all sources
        plan = self._corners, self._offsets, self._weights, _ACROSS, _DOWN
        _draw(channels, *self._source_size, *plan, image.reshape(len(image), -1), left, top)


@intrinsic
def _weighed(
    _: Any, source: Any, offset: Any, stride: Any, across: Any, down: Any, weights: Any
) -> Any:
    """The weighted sum of 4 × 4 RGB pixels, as three 16-bit lanes. It reads 16 bytes a row.

    Numba does not vectorise so short a loop, so this states it in LLVM's portable vectors.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        i8, i16, i32, i64 = map(ir.IntType, (8, 16, 32, 64))
        bytes_, words, longs = (ir.VectorType(kind, 16) for kind in (i8, i16, i32))

        def load(argument: int, index: Any, kind: Any) -> Any:
            data = context.make_array(signature.args[argument])(context, builder, args[argument])
            place = builder.bitcast(builder.gep(data.data, [index]), kind.as_pointer())
            return builder.load(place, align=1)

        def lanes(vector: Any, chosen: list[int]) -> Any:
            return builder.shuffle_vector(vector, vector, ir.VectorType(i32, len(chosen))(chosen))

        first_down = builder.mul(builder.lshr(args[5], i64(16)), i64(4))
        columns = words([0] * 16)
        for row in range(4):
            pixels = load(0, builder.add(args[1], builder.mul(args[2], i64(row))), bytes_)
            weight = load(4, builder.add(first_down, i64(row)), ir.VectorType(i16, 1))
            product = builder.mul(builder.zext(pixels, words), lanes(weight, [0] * 16))
            columns = builder.add(columns, product)
        weight = load(3, builder.mul(builder.and_(args[5], i64(0xFFFF)), i64(16)), words)
        product = builder.mul(builder.zext(columns, longs), builder.zext(weight, longs))
        terms = builder.trunc(builder.lshr(product, longs([16] * 16)), words)
        pairs = builder.add(lanes(terms, [*range(8)]), lanes(terms, [*range(6, 14)]))
        total = builder.add(pairs, lanes(pairs, [3, 4, 5, 6, 7, 7, 7, 7]))
        return builder.bitcast(lanes(total, [0, 1, 2, 3]), i64)

    return types.int64(source, types.int64, types.int64, across, down, types.int64), generate


@inlined
def _footprint(corners: np.ndarray, part: int, row: int, column: int) -> tuple[Any, Any, Any]:
    """One part of the map at a pixel's centre, and its change across and down the pixel."""
    a, b = corners[part, row, column], corners[part, row, column + 1]
    c, d = corners[part, row + 1, column], corners[part, row + 1, column + 1]
    return (a + b + c + d) * F(0.25), (d - a + (b - c)) * F(0.5), (d - a - (b - c)) * F(0.5)


@inlined
def _spread(across: Any, down: Any) -> Any:
    """The first row of the weight tables for a footprint with these sides along one axis."""
    return np.int32(min(F(WIDEST), (across * across + down * down) * F(SPREADS) + F(0.5))) * PHASES


@inlined
def _position(x: Any) -> Any:
    """In phases from the centre of the second pixel, so that it gives the first of four taps."""
    return np.int32(min(F(1e8), max(F(0), x * F(PHASES) + F(2.5 * PHASES + 0.5)))) - 4 * PHASES


@kernel
def _plan(
    corners: np.ndarray,
    width: int,
    height: int,
    offsets: np.ndarray,
    weights: np.ndarray,
    covered: np.ndarray,
) -> None:
    """Give each pixel the offset of its first tap and its two rows of the weight tables."""
    for row in range(offsets.shape[0]):
        for column in range(offsets.shape[1]):
            x, x_across, x_down = _footprint(corners, 0, row, column)
            y, y_across, y_down = _footprint(corners, 1, row, column)
            room, room_across, room_down = _footprint(corners, 2, row, column)
            inset = min(min(x, F(width) - x), min(y, F(height) - y))
            reach = max(abs(x_across) + abs(x_down), abs(y_across) + abs(y_down)) * F(0.5)
            rim = (abs(room_across) + abs(room_down)) * F(0.5)
            length = max(x_across**2 + y_across**2, x_down**2 + y_down**2)
            whole = (inset > F(3.6)) & (room > rim) & (length <= F(LONGEST**2))
            touches = (inset > -reach) & (room > -rim)
            at_x, at_y = _position(x), _position(y)
            offset = np.int32(3 * ((at_y >> PHASE_BITS) * width + (at_x >> PHASE_BITS)))
            offsets[row, column] = offset if whole else IN_PARTS if touches else OUTSIDE
            across = _spread(x_across, x_down) + (at_x & PHASES - 1)
            weights[row, column] = across | _spread(y_across, y_down) + (at_y & PHASES - 1) << 16
            covered[row, column] = (inset > 0) & (room > 0)


@inlined
def _share(inset: Any, across: Any, down: Any) -> Any:
    """How much of a pixel is inside an edge."""
    return min(F(1), max(F(0), F(0.5) + inset / math.sqrt(across**2 + down**2 + F(1e-20))))


@inlined
def _parts(x: Any, y: Any) -> int:
    return int(min(F(MOST_PARTS - 1), math.sqrt(x * x + y * y) * F(1 / LONGEST))) + 1


@kernel
def _draw(
    source: np.ndarray,
    width: int,
    height: int,
    corners: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
    image: np.ndarray,
    left: int,
    top: int,
) -> None:
    border = np.zeros(64, np.uint8)
    for row in range(offsets.shape[0]):
        line = image[top + row, 3 * left :]
        for column in range(offsets.shape[1]):
            offset = offsets[row, column]
            if offset >= 0:
                sums = _weighed(source, offset, 3 * width, across, down, weights[row, column])
                sums = sums + (ONE // 2 + 1) * 0x1_0001_0001 >> 7
                for channel in range(3):
                    line[np.uint64(3 * column + channel)] = sums >> 16 * channel
        for column in range(offsets.shape[1]):
            if offsets[row, column] != IN_PARTS:
                continue
            x, x_across, x_down = _footprint(corners, 0, row, column)
            y, y_across, y_down = _footprint(corners, 1, row, column)
            room, room_across, room_down = _footprint(corners, 2, row, column)
            share = _share(room, room_across, room_down)
            share *= _share(min(x, F(width) - x), x_across, x_down)
            share *= _share(min(y, F(height) - y), y_across, y_down)
            if not share > 0:
                continue
            columns, rows = _parts(x_across, y_across), _parts(x_down, y_down)
            x_across, y_across = x_across / F(columns), y_across / F(columns)
            x_down, y_down = x_down / F(rows), y_down / F(rows)
            spreads = _spread(x_across, x_down) | _spread(y_across, y_down) << 16
            red = green = blue = 0
            for i in range(rows):
                for j in range(columns):
                    a, b = F(2 * j + 1 - columns) * F(0.5), F(2 * i + 1 - rows) * F(0.5)
                    at_x = _position(x + a * x_across + b * x_down)
                    at_y = _position(y + a * y_across + b * y_down)
                    chosen = spreads + (at_x & PHASES - 1) + ((at_y & PHASES - 1) << 16)
                    at_x, at_y = at_x >> PHASE_BITS, at_y >> PHASE_BITS
                    if 0 <= at_x <= width - 6 and 0 <= at_y <= height - 4:
                        first = 3 * (at_y * width + at_x)
                        sums = _weighed(source, first, 3 * width, across, down, chosen)
                    else:
                        _copy_taps(source, width, height, at_x, at_y, border)
                        sums = _weighed(border, 0, 16, across, down, chosen)
                    red += sums & 0xFFFF
                    green += sums >> 16 & 0xFFFF
                    blue += sums >> 32 & 0xFFFF
            scale = share / F(ONE * rows * columns)
            for channel, total in enumerate((red, green, blue)):
                at = np.uint64(3 * column + channel)
                line[at] = np.int32(F(total) * scale + F(line[at]) * (F(1) - share) + F(0.51))


@inlined
def _copy_taps(
    source: np.ndarray, width: int, height: int, x: int, y: int, border: np.ndarray
) -> None:
    """Copy 4 × 4 pixels into rows of 16 bytes. The source's edge goes on outside it."""
    for row in range(4):
        start = min(max(y + row, 0), height - 1) * width
        for column in range(4):
            at = 3 * (start + min(max(x + column, 0), width - 1))
            for channel in range(3):
                border[16 * row + 3 * column + channel] = source[np.uint64(at + channel)]


@kernel
def pinhole_corners(
    to_plane: np.ndarray,
    depths: np.ndarray,
    to_picture: np.ndarray,
    left: float,
    top: float,
    corners: np.ndarray,
) -> None:
    """Fill `corners` for a fisheye frame whose source is a pinhole picture.

    `to_plane` (2 × 3) takes pixels to the lens's plane, with the field as the unit disc. `depths`
    is the `Curve`'s. `to_picture` (3 × 3) takes x, y and depth to homogeneous pixels.
    """
    count, last = corners.shape[2], F(len(depths) - 1)
    steps, z = np.empty(count, np.int32), np.empty(count, F)
    (a, b, c), (d, e, f), (g, h, i) = to_picture[0], to_picture[1], to_picture[2]
    x_step, y_step = F(to_plane[0, 0]), F(to_plane[1, 0])
    for row in range(corners.shape[1]):
        x0 = F(to_plane[0, 0] * left + to_plane[0, 1] * (top + row) + to_plane[0, 2])
        y0 = F(to_plane[1, 0] * left + to_plane[1, 1] * (top + row) + to_plane[1, 2])
        xs, ys, rooms = corners[0, row], corners[1, row], corners[2, row]
        for column in range(count):
            x, y = x0 + x_step * F(np.int32(column)), y0 + y_step * F(np.int32(column))
            rooms[column] = F(1) - x * x - y * y
            place = min(last - F(0.001), (x * x + y * y) * last)
            steps[column] = np.int32(place)
            z[column] = place - F(np.int32(place))
        for column in range(count):
            step = np.uint32(steps[column])
            z[column] = depths[step] + z[column] * (depths[step + np.uint32(1)] - depths[step])
        for column in range(count):
            x, y = x0 + x_step * F(np.int32(column)), y0 + y_step * F(np.int32(column))
            forward = g * x + h * y + i * z[column]
            scale = F(1) / forward if forward > F(1e-6) else F(np.nan)
            xs[column] = (a * x + b * y + c * z[column]) * scale
            ys[column] = (d * x + e * y + f * z[column]) * scale
