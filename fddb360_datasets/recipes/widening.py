"""Widen a photo with inpainted margins, so that patches can put its faces anywhere."""

from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from fddb360_datasets.checks import checked_seed
from fddb360_datasets.geometry.arrays import checked_ellipses, checked_image
from fddb360_datasets.geometry.ellipses import ellipse_objects
from fddb360_datasets.geometry.objects import Frame, Objects
from fddb360_datasets.recipes.inpainting.filling import fill_gap


@dataclass(frozen=True, eq=False)
class Widened(Frame):
    """A widened photo. A narrow photo stands in it twice, and the copy's objects come second.

    Attributes:
        photo_lefts: The column at which each copy of the photo starts.
    """

    photo_lefts: tuple[int, ...]

    @property
    def ellipses(self) -> np.ndarray:
        """N × 5: the ellipses given to `widen`, moved with the photo."""
        ellipses = self.objects.attributes["ellipse"].copy()
        ellipses[:, 3] += np.repeat(self.photo_lefts, len(ellipses) // len(self.photo_lefts))
        return ellipses


def widen(photo: ArrayLike, ellipses: ArrayLike = (), seed: int = 0) -> Widened:
    """Add margins of a fifth of its width to a photo, copying nothing from its faces.

    A photo narrower than 3:4 becomes `photo | gap | photo`, any other `margin | photo | margin`.

    Args:
        photo: H × W × 3 RGB uint8.
        ellipses: N × 5 FDDB rows: two radii in pixels, the first's angle in radians, x and y.
        seed: Changes the margins only.

    Returns:
        The `image`, with the faces' `ellipses` and their `boxes`, clipped to the photo.

    Example:
        >>> widen(np.zeros((300, 400, 3), np.uint8), [[60, 40, 1.57, 200, 120]]).image.shape
        (300, 560, 3)
    """
    photo = checked_image(photo, "photo")
    faces = ellipse_objects(checked_ellipses(ellipses), photo.shape[1], photo.shape[0])
    seed = int(seed) % 2**32 if isinstance(seed, Integral) else seed  # so that a hash will do
    return widened(photo, faces, checked_seed(seed))


def widened(photo: np.ndarray, objects: Objects, seed: int) -> Widened:
    """As `widen`, for any objects with outlines."""
    image, lefts = with_margins(photo, objects.boxes, seed)
    copies = objects[np.tile(np.arange(len(objects)), len(lefts))]
    shifts = np.outer(np.repeat(lefts, len(objects)), [1, 0, 0, 0])
    assert copies.outlines is not None
    moved = replace(
        copies, boxes=copies.boxes + shifts, outlines=copies.outlines + shifts[:, None, :2]
    )
    return Widened(image, moved, lefts)


def with_margins(
    photo: np.ndarray, boxes: np.ndarray, seed: int
) -> tuple[np.ndarray, tuple[int, ...]]:
    """The widened pixels, and where each copy of the photo starts. No xywh box is copied from."""
    height, width = photo.shape[:2]
    margin = round(width / 5)
    gap = fill_gap(photo, boxes, 2 * margin, seed)
    if 4 * width < 3 * height:
        return np.concatenate([photo, gap, photo], axis=1), (0, width + 2 * margin)
    return np.concatenate([gap[:, margin:], photo, gap[:, :margin]], axis=1), (margin,)
