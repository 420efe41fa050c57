"""Turning a user's images, boxes and numbers into plain arrays, or saying what is wrong."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, counted
from fddb360_datasets.geometry.ellipses import ellipse_fault

_LARGEST_COORDINATE = 1e9


def checked_image(image: ArrayLike, name: str, largest: int = limits.IMAGE_SIDE) -> np.ndarray:
    """A contiguous, writable H × W × 3 uint8 array: the one kind the kernels are compiled for."""
    pixels = _as_array(image, name)
    if pixels.ndim != 3 or pixels.shape[2] != 3:
        raise Fddb360Error(
            f"{name} must be an RGB array of shape H × W × 3, not {type(image).__name__} of shape "
            f"{pixels.shape}",
            "Convert a grey or RGBA image to RGB first, and put channels last.",
        )
    if pixels.dtype != np.uint8:
        raise Fddb360Error(
            f"{name} must have dtype uint8, not {pixels.dtype}", "Scale it to 0–255 and convert it."
        )
    height, width = pixels.shape[:2]
    if not (1 <= width <= largest and 1 <= height <= largest):
        raise Fddb360Error(
            f"{name} is {width} × {height} pixels", f"Each side must be from 1 to {largest}."
        )
    return np.require(pixels, requirements=["C", "W"])


def checked_ellipses(ellipses: ArrayLike) -> np.ndarray:
    """N × 5 floats. The sixth column of FDDB's lists, always 1, may be there too."""
    rows = _checked_rows(ellipses, "ellipses", (5, 6), "major, minor, angle, x, y")
    refuse_rows(rows[:, :2].min(axis=1) <= 0, rows, "ellipses", "has an axis of 0 or less")
    if fault := ellipse_fault(rows):
        raise Fddb360Error(f"ellipses[{fault[0]}] is {rows[fault[0]].tolist()}: {fault[1]}")
    return rows[:, :5]


def checked_boxes(boxes: ArrayLike) -> np.ndarray:
    """N × 4 floats."""
    rows = _checked_rows(boxes, "boxes", (4,), "x, y, width, height")
    refuse_rows(rows[:, 2:].min(axis=1) <= 0, rows, "boxes", "has a width or height of 0 or less")
    if len(rows) and rows.max() <= 1:
        raise Fddb360Error("boxes must be in pixels, not from 0 to 1", "In TFDS, use bbox_xywh.")
    return rows


def refuse_rows(bad: np.ndarray, rows: np.ndarray, name: str, fault: str) -> None:
    """Raise an error that shows the first row marked in `bad`, if there is one."""
    if bad.any():
        index = int(bad.argmax())
        raise Fddb360Error(
            f"{name}[{index}] {fault}: {rows[index].tolist()}", "Mend it, or leave it out."
        )


def finite_numbers(values: Any, name: str, count: int | None = None) -> tuple[float, ...]:
    """The numbers of an array of any shape, of which there must be `count` if that is given."""
    try:
        numbers = tuple(np.asarray(values, np.float64).ravel().tolist())
    except (TypeError, ValueError, OverflowError):
        raise Fddb360Error(f"{name} must be numbers, not {values!r:.80}") from None
    if count is not None and len(numbers) != count:
        raise Fddb360Error(f"{name} must be {counted(count, 'number')}, not {len(numbers)}")
    if not all(map(math.isfinite, numbers)):
        raise Fddb360Error(f"{name} must be finite numbers, not {list(numbers)!r:.200}")
    return numbers


def checked_size(size: Any) -> tuple[int, int]:
    """A frame's or a window's width and height."""
    width, height = sides = finite_numbers(size, "the size (width, height)", 2)
    if not all(1 <= side <= limits.FRAME_SIDE and side.is_integer() for side in sides):
        raise Fddb360Error(
            f"{width:g} × {height:g} is no size",
            f"Give a whole width and height from 1 to {limits.FRAME_SIDE:,} pixels.",
        )
    return int(width), int(height)


def _checked_rows(
    values: ArrayLike, name: str, widths: tuple[int, ...], columns: str
) -> np.ndarray:
    rows = _as_array(values, name)
    if rows.ndim > 0 and len(rows) == 0:
        return np.empty((0, widths[0]))
    if rows.ndim != 2 or rows.shape[1] not in widths or rows.dtype.kind not in "iuf":
        raise Fddb360Error(
            f"{name} has shape {rows.shape} and dtype {rows.dtype}",
            f"Give N × {widths[0]} numbers ({columns}), or [] for none.",
        )
    rows = rows.astype(np.float64)
    usable = np.abs(rows) <= _LARGEST_COORDINATE
    refuse_rows(~usable.all(axis=1), rows, name, "holds NaN or a number beyond a billion")
    return rows


def _as_array(values: ArrayLike, name: str) -> np.ndarray:
    try:
        return np.asarray(values)
    except (ValueError, TypeError) as error:
        raise Fddb360Error(f"{name} cannot be read as an array: {error}") from error
