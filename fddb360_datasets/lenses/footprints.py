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

from fddb360_datasets.kernels import kernel, step

F, I32 = np.float32, np.int32  # Numba widens to 64 bits unless told, which halves a vector
PHASE_BITS = 6
PHASES = 2**PHASE_BITS  # positions in the source are multiples of 1 / 64 pixel
SPREADS = 8  # squared widths are multiples of 1 / 8
WIDEST = 4 * SPREADS
LONGEST = 2.2  # source pixels, past which a footprint is split
MOST_PARTS = 64  # along each side of a footprint
ONE_BITS = 7
ONE = 2**ONE_BITS  # a level of brightness, in the sums that `_weighed` gives
ROUNDING = (ONE // 2 + 1) * 0x1_0001_0001  # for each lane; its four terms were rounded down
FINE_BITS = 10  # of a phase, while stepping from part to part
FIRST_TAP = 1.5 - 0.5 / PHASES  # pixels before a point; rounding down then finds the nearest phase
MARGIN = 1.6  # pixels from the source's edge, within which taps would pass it
OUTSIDE, IN_PARTS = -1, -2  # in place of a footprint's offset
BAND = 2**15  # pixels mapped at a time, so that their maps stay in the processor's cache

# From a frame to a pinhole picture: 2 × 3 from pixels to the lens's plane, where the field is the
# unit disc; the `Curve`'s depths; and 3 × 3 from x, y and depth to homogeneous pixels.
Lens = tuple[np.ndarray, np.ndarray, np.ndarray]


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
    """

    def __init__(self, corners: np.ndarray, source_size: tuple[int, int]) -> None:
        shape = corners.shape[1] - 1, corners.shape[2] - 1
        self._corners, self._source_size = corners, source_size
        self._plan = np.empty((shape[0], 2 * shape[1]), np.int32)
        _plan(corners, *source_size, self._plan, np.empty(shape, bool), 0)

    def drawn(self, source: np.ndarray) -> np.ndarray:
        """The new image. Nothing checks that `source` is H × W × 3 uint8 of the stated size."""
        image = np.zeros((len(self._plan), self._plan.shape[1] // 2, 3), np.uint8)
        _draw(_bytes(source), *self._source_size, self._corners, self._plan, image, 0)
        return image


def draw_pinhole(
    picture: np.ndarray, lens: Lens, frame: np.ndarray, outline: np.ndarray
) -> np.ndarray:
    """Draw a picture inside its outline in a fisheye frame. Flag the pixel centres it covers."""
    covered = np.zeros(frame.shape[:2], bool)
    source, (width, height) = _bytes(picture), picture.shape[1::-1]
    top, bottom = _extent(outline, 1, len(frame), 0, frame.shape[1])
    left, right = _extent(outline, 0, frame.shape[1], top, bottom)
    band = BAND // (abs(right - left) + 1) + 1
    for start in range(top, bottom, band):
        rows = min(band, bottom - start)
        left, right = _extent(outline, 0, frame.shape[1], start, start + rows)
        if left < right:
            corners = pinhole_map(lens, float(left), float(start), right - left + 1, rows + 1)
            plan = np.empty((rows, 2 * (right - left)), np.int32)
            _plan(corners, width, height, plan, covered[start:], left)
            _draw(source, width, height, corners, plan, frame[start:], left)
    return covered


def pinhole_map(lens: Lens, left: float, top: float, count: int, rows: int) -> np.ndarray:
    """For points of the frame a pixel apart: x and y in the picture, and room in the field."""
    corners = np.empty((3, rows, count), F)
    _map(*lens, left, top, corners, np.empty(count, np.int32), np.empty(count, F))
    return corners


@kernel
def _extent(outline: np.ndarray, axis: int, side: int, start: int, stop: int) -> tuple[int, int]:
    """The pixels up to `side` on an axis that a closed curve spans, in a band of the other axis."""
    low, high = float(side), 0.0
    for k in range(1, len(outline)):
        along, across = outline[k, axis], outline[k, 1 - axis]
        step = along - outline[k - 1, axis], across - outline[k - 1, 1 - axis]
        reach = 2 + math.sqrt(step[0] ** 2 + step[1] ** 2) / 2  # of the curve, from their middle
        if start - reach < across - step[1] / 2 < stop + reach:
            middle = along - step[0] / 2
            low, high = min(low, middle - reach), max(high, middle + reach)
    return int(max(low, 0)), int(min(high, side))


def _bytes(image: np.ndarray) -> np.ndarray:
    channels = image.reshape(-1)
    channels.flags.writeable = False  # one compiled signature serves all sources
    return channels


def _weighed_in_llvm(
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
        # Each two pixels are three 32-bit lanes, which move in one instruction.
        moved = lanes(builder.bitcast(terms, ir.VectorType(i32, 8)), [3, 4, 5, 6])
        pairs = builder.add(
            lanes(terms, [*range(8)]), builder.bitcast(moved, ir.VectorType(i16, 8))
        )
        total = builder.add(pairs, lanes(pairs, [3, 4, 5, 6, 7, 7, 7, 7]))
        return builder.bitcast(lanes(total, [0, 1, 2, 3]), i64)

    return types.int64(source, types.int64, types.int64, across, down, types.int64), generate


_weighed: Any = intrinsic(_weighed_in_llvm)


@step
def _footprint(corners: np.ndarray, part: int, row: int, column: int) -> tuple[Any, Any, Any]:
    """One part of the map at a pixel's centre, and its change across and down the pixel."""
    a, b = corners[part, row, column], corners[part, row, column + 1]
    c, d = corners[part, row + 1, column], corners[part, row + 1, column + 1]
    return (a + b + c + d) * F(0.25), (d - a + (b - c)) * F(0.5), (d - a - (b - c)) * F(0.5)


@step
def _spread(across: Any, down: Any) -> Any:
    """The first row of the weight tables for a footprint with these sides along one axis."""
    return I32(min(F(WIDEST), (across * across + down * down) * F(SPREADS) + F(0.5))) * PHASES


@step
def _position(x: Any) -> Any:
    """A coordinate counted in phases, so that its whole pixels give the first of four taps."""
    return I32(min(F(1e8), max(F(0), (x - F(FIRST_TAP)) * F(PHASES))))


@step
def _phases(at_x: Any, at_y: Any) -> Any:
    return I32(at_x & PHASES - 1 | (at_y & PHASES - 1) << 16)


@kernel
def _plan(
    corners: np.ndarray, width: int, height: int, plan: np.ndarray, covered: np.ndarray, left: int
) -> None:
    """Give each pixel the offset of its first tap and its two rows of the weight tables."""
    for row in range(len(plan)):
        steps, flags = plan[row], covered[row, left:]
        for column in range(len(steps) // 2):
            x, x_across, x_down = _footprint(corners, 0, row, column)
            y, y_across, y_down = _footprint(corners, 1, row, column)
            room, room_across, room_down = _footprint(corners, 2, row, column)
            inset = min(min(x, F(width) - x), min(y, F(height) - y))
            rim = (abs(room_across) + abs(room_down)) * F(0.5)
            length = max(x_across**2 + y_across**2, x_down**2 + y_down**2)
            # Reading 16 bytes of the last row could pass the source's end.
            inner = min(inset, F(height - 1) - y) > F(MARGIN)
            whole = inner & (room > rim) & (length <= F(LONGEST**2))
            # Near a pinhole picture's horizon, footprints are endless but far away.
            near = (inset * inset < length) & (inset > F(-max(width, height) / 2))
            touches = ((inset > 0) | near) & (room > -rim)
            at_x, at_y = _position(x), _position(y)
            offset = I32(
                3 * I32(I32(at_y >> PHASE_BITS) * I32(width)) + 3 * I32(at_x >> PHASE_BITS)
            )
            steps[2 * column] = offset if whole else I32(IN_PARTS if touches else OUTSIDE)
            spreads = _spread(x_across, x_down) | _spread(y_across, y_down) << 16
            steps[2 * column + 1] = spreads + _phases(at_x, at_y)
            flags[column] = (inset > 0) & (room > 0)


def _draw(
    source: np.ndarray,
    width: int,
    height: int,
    corners: np.ndarray,
    plan: np.ndarray,
    image: np.ndarray,
    left: int,
) -> None:
    """Follow a plan, from the image's first row and its column `left`."""
    lines = image.reshape(len(image), -1)
    rest, border = np.empty((plan.size // 2, 2), np.uint32), np.zeros(64, np.uint8)
    count = _draw_whole(source, 3 * width, plan, _ACROSS, _DOWN, lines, left, rest)
    _draw_parts(source, width, height, corners, rest[:count], _ACROSS, _DOWN, lines, left, border)


@kernel
def _draw_whole(
    source: np.ndarray,
    stride: int,
    plan: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
    lines: np.ndarray,
    left: int,
    rest: np.ndarray,
) -> int:
    """Draw the pixels that one set of taps covers. List the others' rows and columns in `rest`."""
    count = 0
    for row in range(len(plan)):
        steps, line = plan[row], lines[row, 3 * left :]
        for column in range(len(steps) // 2):
            offset = steps[np.uint64(2 * column)]
            if offset >= 0:
                weights = np.uint32(steps[np.uint64(2 * column + 1)])
                sums = _weighed(source, offset, stride, across, down, weights) + ROUNDING
                for channel in range(3):
                    line[np.uint64(3 * column + channel)] = sums >> 16 * channel + ONE_BITS
            elif offset == IN_PARTS:
                rest[count, 0], rest[count, 1] = row, column
                count += 1
    return count


@kernel
def _draw_parts(
    source: np.ndarray,
    width: int,
    height: int,
    corners: np.ndarray,
    pixels: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
    lines: np.ndarray,
    left: int,
    border: np.ndarray,
) -> None:
    """Draw pixels whose footprints are long or near an edge. An edge blends with what is there."""
    for pixel in range(len(pixels)):
        row, column = np.int64(pixels[pixel, 0]), np.int64(pixels[pixel, 1])
        x, x_across, x_down = _footprint(corners, 0, row, column)
        y, y_across, y_down = _footprint(corners, 1, row, column)
        room, room_across, room_down = _footprint(corners, 2, row, column)
        inset_x, inset_y = min(x, F(width) - x), min(y, F(height) - y)
        inner = (inset_x > abs(x_across) + abs(x_down) + F(MARGIN)) & (
            inset_y > abs(y_across) + abs(y_down) + F(MARGIN + 1)
        )
        share = F(1)
        if not (inner and room > abs(room_across) + abs(room_down)):
            share = _share(inset_x, x_across, x_down) * _share(inset_y, y_across, y_down)
            share *= _share(room, room_across, room_down)
            if not share > 0:
                continue
        wide, high = _parts(x_across, y_across), _parts(x_down, y_down)
        x_across, y_across = x_across / wide, y_across / wide
        x_down, y_down = x_down / high, y_down / high
        spreads = _spread(x_across, x_down) | _spread(y_across, y_down) << 16
        x -= (x_across * (wide - F(1)) + x_down * (high - F(1))) * F(0.5)
        y -= (y_across * (wide - F(1)) + y_down * (high - F(1))) * F(0.5)
        step_x, step_y = _fine(x_across), _fine(y_across)
        red_blue = green = 0
        for _ in range(int(high)):
            fine_x, fine_y = _fine(x - F(FIRST_TAP)), _fine(y - F(FIRST_TAP))
            for _ in range(int(wide)):
                at_x, at_y = fine_x >> FINE_BITS, fine_y >> FINE_BITS
                weights = spreads + _phases(at_x, at_y)
                at_x, at_y = at_x >> PHASE_BITS, at_y >> PHASE_BITS
                if inner or (0 <= at_x <= width - 6 and 0 <= at_y <= height - 4):
                    offset = 3 * (at_y * width + at_x)
                    sums = _weighed(source, offset, 3 * width, across, down, weights)
                else:
                    _copy_taps(source, width, height, at_x, at_y, border)
                    sums = _weighed(border, 0, 16, across, down, weights)
                red_blue += sums & 0xFFFF_0000_FFFF
                green += sums >> 16 & 0xFFFF
                fine_x, fine_y = fine_x + step_x, fine_y + step_y
            x, y = x + x_down, y + y_down
        scale = share / (F(ONE) * wide * high)
        for channel, total in enumerate((red_blue & 0xFFFF_FFFF, green, red_blue >> 32)):
            at = np.uint64(row), np.uint64(3 * (left + column) + channel)
            lines[at] = I32(F(total) * scale + F(lines[at]) * (F(1) - share) + F(0.51))


@step
def _share(inset: Any, across: Any, down: Any) -> Any:
    """How much of a pixel is inside an edge."""
    return min(F(1), max(F(0), F(0.5) + inset / math.sqrt(across**2 + down**2 + F(1e-20))))


@step
def _parts(x: Any, y: Any) -> Any:
    """Into how many parts a footprint's side is split."""
    return np.floor(min(F(MOST_PARTS - 1), math.sqrt(x * x + y * y) * F(1 / LONGEST))) + F(1)


@step
def _fine(x: Any) -> Any:
    return np.int64(x * F(PHASES << FINE_BITS))


@step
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
def _map(
    to_plane: np.ndarray,
    depths: np.ndarray,
    to_picture: np.ndarray,
    left: float,
    top: float,
    corners: np.ndarray,
    steps: np.ndarray,
    z: np.ndarray,
) -> None:
    """Fill the `corners` of `pinhole_map`. `steps` and `z` are scratch space for one row."""
    rows, count, last = corners.shape[1], corners.shape[2], F(len(depths) - 1)
    a, b, c = to_picture[0, 0], to_picture[0, 1], to_picture[0, 2]
    d, e, f = to_picture[1, 0], to_picture[1, 1], to_picture[1, 2]
    g, h, i = to_picture[2, 0], to_picture[2, 1], to_picture[2, 2]
    x_step, y_step = F(to_plane[0, 0]), F(to_plane[1, 0])
    for row in range(rows):
        x0 = F(to_plane[0, 0] * left + to_plane[0, 1] * (top + row) + to_plane[0, 2])
        y0 = F(to_plane[1, 0] * left + to_plane[1, 1] * (top + row) + to_plane[1, 2])
        xs, ys, rooms = corners[0, row], corners[1, row], corners[2, row]
        for column in range(count):
            x, y = x0 + x_step * F(I32(column)), y0 + y_step * F(I32(column))
            rooms[column] = F(1) - x * x - y * y
            place = min(last - F(0.001), (x * x + y * y) * last)
            steps[column] = I32(place)
            z[column] = place - F(I32(place))
        for column in range(count):
            at = np.uint32(steps[column])
            z[column] = depths[at] + z[column] * (depths[at + np.uint32(1)] - depths[at])
        for column in range(count):
            x, y = x0 + x_step * F(I32(column)), y0 + y_step * F(I32(column))
            forward = g * x + h * y + i * z[column]
            scale = F(1) / forward if forward > F(1e-6) else F(np.nan)
            xs[column] = (a * x + b * y + c * z[column]) * scale
            ys[column] = (d * x + e * y + f * z[column]) * scale
