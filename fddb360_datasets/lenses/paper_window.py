"""The paper's lens as a window: a square patch that fills the disc."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from fddb360_datasets.lenses.paper import DISC_RADIUS, to_disc, to_square, view_side

_DARK_RIM = 1.5  # pixels at the disc's edge that are mixed with the black corners


@dataclass(frozen=True)
class PaperWindow:
    """The one window of the paper's lens. Points past its edge count as on the edge."""

    side: int  # of the patch
    frame_side: int

    @classmethod
    def of_patch(cls, side: int) -> "PaperWindow":
        return cls(side, view_side(side))

    @classmethod
    def of_frame(cls, frame_side: int) -> "PaperWindow":
        """The patch has the scale of the frame's centre."""
        return cls(round(frame_side / DISC_RADIUS), frame_side)

    @property
    def size(self) -> tuple[int, int]:
        return self.side, self.side

    @property
    def frame_size(self) -> tuple[int, int]:
        return self.frame_side, self.frame_side

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        square = (points * (2 / self.side) - 1).clip(-1, 1)
        return (to_disc(square) + 1) * (self.frame_side / 2)

    def to_flat(self, points: np.ndarray) -> np.ndarray:
        return (to_square(points * (2 / self.frame_side) - 1) + 1) * (self.side / 2)

    def paste(self, picture: np.ndarray) -> np.ndarray:
        return self.paste_each(picture, [0])[0]

    def paste_each(self, strip: np.ndarray, lefts: list[int]) -> np.ndarray:
        """A frame for each patch of a strip, K × S × S × 3. They share the work of the lens."""
        from fddb360_datasets.lenses.paper_warp import warp  # cutting never loads Numba

        if (len(strip), view_side(self.side)) != (self.side, self.frame_side):
            raise ValueError(f"{self} cannot paste a picture {len(strip)} pixels high")
        return warp(strip, lefts)

    def cut(self, frame: np.ndarray) -> np.ndarray:
        return cv2.remap(frame, _cutting_map(self), None, cv2.INTER_LINEAR)  # type: ignore[call-overload]


@lru_cache(maxsize=8)
def _cutting_map(window: PaperWindow) -> np.ndarray:
    centres = np.arange(window.side) + 0.5
    middle = window.frame_side / 2
    offsets = window.to_frame(np.stack(np.meshgrid(centres, centres), axis=-1)) - middle
    radius = np.hypot(offsets[..., :1], offsets[..., 1:])
    offsets /= np.maximum(radius / max(middle - _DARK_RIM, 0.5), 1)
    return (offsets + middle - 0.5).astype(np.float32)  # OpenCV counts from a pixel's centre
