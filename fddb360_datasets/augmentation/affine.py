"""One flip, zoom, turn and crop, applied alike to pixels and labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike

from fddb360_datasets.augmentation.labels import objects_of, warped_frame
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.geometry.arrays import checked_image
from fddb360_datasets.geometry.objects import Frame, Objects, in_view


@dataclass(frozen=True)
class Affine:
    """A `Warp` in which each point is stretched, turned, then shifted."""

    stretch: np.ndarray  # x and y factors; they differ only by rounding to whole pixels
    turn: np.ndarray  # 2 × 2: a rotation, perhaps with a mirror
    shift: np.ndarray
    size: tuple[int, int]
    crops: bool = False
    keypoint_order: Sequence[int] | None = None  # which old keypoint each new one is

    @staticmethod
    def of(pixels: np.ndarray, degrees: float, mirror: bool = False, zoom: float = 1) -> "Affine":
        """Mirror, zoom and turn about the image's centre. The size is a quarter turn's."""
        original = np.array(pixels.shape[1::-1])
        zoomed = np.maximum(1, np.round(original * zoom)).astype(int)
        angle = math.radians(degrees % 360)
        cos, sin = round(math.cos(angle), 14), round(math.sin(angle), 14)  # exact at quarter turns
        turn = np.array([[cos, sin], [-sin, cos]]) * [-1 if mirror else 1, 1]
        size = zoomed[::-1] if abs(sin) > abs(cos) else zoomed
        return Affine(zoomed / original, turn, (size - turn @ zoomed) / 2, tuple(size.tolist()))

    def cropped(self, side: int, place: np.ndarray, objects: Objects, row: int) -> "Affine":
        """Crop or pad to a square that holds the object in this row, if there are any.

        `place` is two numbers from 0 to 1 that choose among the squares that do.
        """
        ends = np.sort([(0, 0), np.subtract(side, self.size)], axis=0)
        if len(objects):
            if self._is_quarter_turn:
                corners = self.points(objects.boxes[row].reshape(2, 2).cumsum(axis=0))
                low, high = np.sort(corners, axis=0).clip(0, self.size)
            else:
                moved = objects[[row]].carried(self.points, self.size)
                low, high = moved.boxes.reshape(2, 2).cumsum(axis=0)
            ends = np.clip([-low, side - high], *ends)
        offset = np.round(ends[0] + place * (ends[1] - ends[0]))
        return replace(self, shift=self.shift + offset, size=(side, side), crops=True)

    @property
    def _is_quarter_turn(self) -> bool:
        return self.turn[0, 0] * self.turn[0, 1] == 0

    def points(self, points: np.ndarray) -> np.ndarray:
        return points @ (self.turn * self.stretch).T + self.shift

    def image(self, pixels: np.ndarray) -> np.ndarray:
        zoomed = np.round(self.stretch * pixels.shape[1::-1]).astype(int)
        # Under half size, linear interpolation would skip pixels.
        method = cv2.INTER_AREA if self.stretch[0] < 0.5 else cv2.INTER_LINEAR
        pixels = cv2.resize(pixels, zoomed.tolist(), interpolation=method)
        # A quarter turn moves whole pixels, so the quicker method gives the same ones.
        method = cv2.INTER_NEAREST if self._is_quarter_turn else cv2.INTER_LINEAR
        return cv2.warpAffine(pixels, self._for_opencv(self.turn), self.size, flags=method)

    def mask(self, mask: np.ndarray) -> np.ndarray:
        matrix = self._for_opencv(self.turn * self.stretch)
        # OpenCV resamples few types, and every label fits a double.
        labels = mask if mask.dtype == np.uint8 else mask.astype(np.float64)
        moved = cv2.warpAffine(labels, matrix, self.size, flags=cv2.INTER_NEAREST)
        return moved.astype(mask.dtype, copy=False)

    def _for_opencv(self, linear: np.ndarray) -> np.ndarray:
        """OpenCV counts from the first pixel's centre, and we from its corner."""
        return np.column_stack([linear, self.shift + linear @ [0.5, 0.5] - 0.5])

    def objects(self, objects: Objects) -> Objects:
        moved = objects.carried(self.points, self.size, self.mask)
        order, keypoints = self.keypoint_order, moved.keypoints
        if order is not None and keypoints is not None and keypoints.size:
            if keypoints.shape[1] != len(order):
                raise Fddb360Error(
                    f"flip_keypoints has {len(order)} entries, but an object has "
                    f"{keypoints.shape[1]} keypoints"
                )
            moved = replace(moved, keypoints=keypoints[:, order])
        if self.crops:
            return moved
        # With no crop, the border trims only the margin of a box that has turned.
        stays = in_view(moved.visible / objects.visible.clip(1e-12))
        return replace(moved, visible=np.where(stays, objects.visible, moved.visible))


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
