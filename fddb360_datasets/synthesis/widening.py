"""Widen a photo with inpainted margins, so that patches can put its faces anywhere."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.synthesis.checks import checked_ellipses, checked_image
from fddb360_datasets.synthesis.ellipses import ellipse_boxes
from fddb360_datasets.synthesis.inpainting.filling import fill_gap


@dataclass(frozen=True, eq=False)
class Widened:
    """A widened photo. A narrow photo stands in it twice, and the copy's faces come second."""

    image: np.ndarray  # H × E × 3
    boxes: np.ndarray  # N × 4: x, y, w, h, clipped to the photo
    ellipses: np.ndarray  # N × 5, moved with the photo
    photo_lefts: tuple[int, ...]  # the column at which each copy of the photo starts


def widen(photo: ArrayLike, ellipses: ArrayLike = (), seed: int = 0) -> Widened:
    """Add margins of a fifth of its width to an RGB uint8 photo, copying nothing from its faces.

    `ellipses` are FDDB rows: major, minor, angle, x, y. A photo narrower than 3:4 becomes
    `photo | gap | photo`, any other `margin | photo | margin`. The seed changes the margins only.
    """
    photo, ellipses = checked_image(photo, "photo"), checked_ellipses(ellipses)
    if not isinstance(seed, Integral):
        raise Fddb360Error(f"seed must be a whole number, not {seed!r}.")
    height, width = photo.shape[:2]
    margin = round(width / 5)
    boxes = ellipse_boxes(ellipses, width, height)
    gap = fill_gap(photo, boxes, 2 * margin, int(seed))
    lefts: tuple[int, ...]
    if 4 * width < 3 * height:
        parts, lefts = [photo, gap, photo], (0, width + 2 * margin)
    else:
        parts, lefts = [gap[:, margin:], photo, gap[:, :margin]], (margin,)
    return Widened(
        image=np.concatenate(parts, axis=1),
        boxes=np.concatenate([boxes + np.array([left, 0, 0, 0]) for left in lefts]),
        ellipses=np.concatenate([ellipses + np.array([0, 0, 0, left, 0]) for left in lefts]),
        photo_lefts=lefts,
    )
