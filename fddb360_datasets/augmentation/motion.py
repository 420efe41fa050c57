"""One flip, zoom, turn and crop, applied alike to pixels, points and boxes."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.synthesis.checks import checked_boxes

_SIDES = np.array([[-1, 0], [0, -1], [1, 0], [0, 1]])  # outwards: left, top, right, bottom
_AROUND = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_CIRCLE = np.stack([np.cos(_AROUND), np.sin(_AROUND)], axis=1)


@dataclass(frozen=True)
class Augmented:
    """A changed image and the faces that are still more than half in view."""

    image: np.ndarray  # H × W × 3
    boxes: np.ndarray  # N × 4: x, y, w, h in pixels
    outlines: np.ndarray  # N × points × 2
    kept: np.ndarray  # N: each face's row in the input


@dataclass(frozen=True)
class Motion:
    """Where each point goes: it is stretched, turned, then shifted into a frame."""

    stretch: np.ndarray  # x and y factors; they differ only by rounding to whole pixels
    turn: np.ndarray  # 2 × 2: a rotation, perhaps with a mirror
    shift: np.ndarray
    frame: np.ndarray  # width, height

    @staticmethod
    def of(pixels: np.ndarray, degrees: float, mirror: bool = False, zoom: float = 1) -> "Motion":
        """A motion about the image's centre, into the frame of the nearest quarter turn."""
        original = np.array(pixels.shape[1::-1])
        zoomed = np.maximum(1, np.round(original * zoom)).astype(int)
        angle = math.radians(degrees % 360)
        cos, sin = round(math.cos(angle), 14), round(math.sin(angle), 14)  # exact at quarter turns
        turn = np.array([[cos, sin], [-sin, cos]]) * [-1 if mirror else 1, 1]
        frame = zoomed[::-1] if abs(sin) > abs(cos) else zoomed
        return Motion(zoomed / original, turn, (frame - turn @ zoomed) / 2, frame)

    def cropped(self, size: int, place: np.ndarray, keep: np.ndarray | None) -> "Motion":
        """Crop or pad to a square that holds the moved box `keep`.

        `place` is two numbers from 0 to 1 that choose among the squares that do.
        """
        ends = np.sort([(0, 0), size - self.frame], axis=0)
        if keep is not None:
            ends = np.clip([-keep[:2], size - keep[:2] - keep[2:]], *ends)
        offset = np.round(ends[0] + place * (ends[1] - ends[0]))
        return replace(self, shift=self.shift + offset, frame=np.array([size, size]))

    def image(self, pixels: np.ndarray) -> np.ndarray:
        zoomed = np.round(self.stretch * pixels.shape[1::-1]).astype(int)
        # Under half size, linear interpolation would skip pixels.
        method = cv2.INTER_AREA if self.stretch[0] < 0.5 else cv2.INTER_LINEAR
        pixels = cv2.resize(pixels, zoomed.tolist(), interpolation=method)
        # OpenCV counts from the first pixel's centre, and we from its corner.
        shift = self.shift + self.turn @ [0.5, 0.5] - 0.5
        return cv2.warpAffine(pixels, np.column_stack([self.turn, shift]), self.frame.tolist())

    def points(self, points: np.ndarray) -> np.ndarray:
        return (points * self.stretch) @ self.turn.T + self.shift

    def boxes(self, boxes: np.ndarray, outlines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The moved boxes, trimmed to the frame, and the share of each that was inside it.

        A stored box is a little wider than its outline. So each new side is the moved outline's,
        plus the margins of the old sides that now face that way, weighted by how squarely.
        """
        old_reach = np.hstack([-boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
        margins = (old_reach - _reach(outlines)) * self.stretch[[0, 1, 0, 1]]
        facing = np.maximum(_SIDES @ self.turn.T @ _SIDES.T, 0) ** 2
        reach = _reach(self.points(outlines)) + margins @ facing
        low, high = -reach[:, :2], reach[:, 2:]
        area = (high - low).prod(axis=1)
        low, high = low.clip(0, self.frame), high.clip(0, self.frame)
        return np.hstack([low, high - low]), (high - low).prod(axis=1) / np.maximum(area, 1e-12)

    def apply(self, pixels: np.ndarray, boxes: np.ndarray, outlines: np.ndarray) -> Augmented:
        moved, inside = self.boxes(boxes, outlines)
        kept = np.flatnonzero(inside > 0.5)
        outlines = self.points(outlines[kept]).clip(0, self.frame)
        return Augmented(self.image(pixels), moved[kept], outlines, kept)


def _reach(points: np.ndarray) -> np.ndarray:
    """How far each of N point sets reaches towards each of the four sides."""
    return (points @ _SIDES.T).max(axis=1)


def ellipses_in(boxes: np.ndarray) -> np.ndarray:
    """The outline of the ellipse that fills each box."""
    return boxes[:, None, :2] + boxes[:, None, 2:] * (1 + _CIRCLE) / 2


def checked_faces(boxes: ArrayLike, outlines: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Boxes, N × 4, and outlines, N × points × 2: by default, each box's ellipse."""
    boxes = checked_boxes(boxes)
    if len(boxes) and boxes.max() <= 1:
        raise Fddb360Error("boxes must be in pixels, not from 0 to 1. In TFDS, use bbox_xywh.")
    if outlines is None or not len(boxes):
        return boxes, ellipses_in(boxes)
    outlines = np.asarray(outlines, dtype=float)
    shaped = outlines.ndim > 1 and len(outlines) == len(boxes) and outlines[0].size % 2 == 0
    if not (shaped and outlines.size and np.isfinite(outlines).all()):
        raise Fddb360Error(
            f"expected an outline of finite x, y points for each of {len(boxes)} boxes; "
            f"got shape {outlines.shape}"
        )
    return boxes, outlines.reshape(len(boxes), -1, 2)
