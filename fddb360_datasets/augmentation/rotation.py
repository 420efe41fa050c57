"""Rotation by any angle."""

import math

from numpy.typing import ArrayLike

from fddb360_datasets.augmentation.affine import Affine
from fddb360_datasets.augmentation.labels import objects_of, warped_frame
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.geometry.objects import Frame
from fddb360_datasets.recipes.checks import checked_image


def rotate(
    image: ArrayLike, boxes: ArrayLike, degrees: float, outlines: ArrayLike | None = None
) -> Frame:
    """Turn an image anticlockwise about its centre, keeping its boxes tight.

    The result has the size that the nearest quarter turn gives, so a fisheye disc loses nothing.
    In other images, an object that turns half out of the image is dropped.

    Args:
        image: H × W × 3 RGB uint8.
        boxes: N × 4, as x, y, width and height in pixels.
        degrees: The angle.
        outlines: N × P × 2, such as the dataset's `outline` column. Without them, each object is
            taken to be the ellipse that fills its box.

    Returns:
        The new `image`, `boxes` and `outlines`, and in `kept` each object's row in the input.

    Example:
        >>> import numpy as np
        >>> rotate(np.zeros((80, 100, 3), np.uint8), [[10, 20, 30, 24]], 90).boxes.tolist()
        [[20.0, 60.0, 24.0, 30.0]]
    """
    if not math.isfinite(degrees):
        raise Fddb360Error(f"degrees must be a finite number, not {degrees}")
    pixels = checked_image(image, "image")
    return warped_frame(pixels, objects_of(pixels, boxes, outlines), Affine.of(pixels, degrees))
