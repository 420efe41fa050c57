"""Where the square patches lie in a widened photo."""

import math

from fddb360_datasets.errors import Fddb360Error

PATCHES = 6  # images made from each photo


def patch_lefts(widened_width: int, height: int) -> list[int]:
    """The left edges of the six square patches, evenly spaced."""
    if widened_width < height:
        raise Fddb360Error(
            f"the photo is too narrow: widened to {widened_width} × {height} pixels, it holds no "
            "square patch",
            "Crop it to a height of at most 2.4 times its width.",
        )
    return _evenly(widened_width - height, PATCHES)


def patch_starts(length: int, side: int) -> list[int]:
    """Where patches start along a strip: six, or more if six would overlap by less than half."""
    spare = length - side
    return _evenly(spare, max(PATCHES, math.ceil(2 * spare / side) + 1))


def _evenly(spare: int, count: int) -> list[int]:
    return [round(k * spare / (count - 1)) for k in range(count)]
