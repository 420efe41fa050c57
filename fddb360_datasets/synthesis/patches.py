"""Where the square patches lie in a widened photo."""

from fddb360_datasets.errors import Fddb360Error

PATCHES = 6  # images made from each photo


def patch_lefts(widened_width: int, height: int) -> list[int]:
    """The left edges of the six square patches, evenly spaced."""
    if widened_width < height:
        raise Fddb360Error(
            f"The photo is too narrow: widened to {widened_width} × {height} pixels, it holds no "
            "square patch. Crop it to a height of at most 2.4 times its width."
        )
    return [round(k * (widened_width - height) / (PATCHES - 1)) for k in range(PATCHES)]
