"""Rotation by any angle."""

import math

from numpy.typing import ArrayLike

from fddb360_datasets.augmentation.motion import Augmented, Motion, checked_faces
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.synthesis.checks import checked_image


def rotate(
    image: ArrayLike, boxes: ArrayLike, degrees: float, outlines: ArrayLike | None = None
) -> Augmented:
    """Turn an RGB image anticlockwise about its centre, keeping its xywh boxes tight.

    `outlines` is the dataset's `outline` column; without it each face is taken to be the ellipse
    that fills its box. The result has the size that the nearest quarter turn gives, so a fisheye
    disc loses nothing. In other images, a face that turns half out of the frame is dropped.
    """
    if not math.isfinite(degrees):
        raise Fddb360Error(f"degrees must be a finite number, not {degrees}")
    pixels = checked_image(image, "image")
    return Motion.of(pixels, degrees).apply(pixels, *checked_faces(boxes, outlines))
