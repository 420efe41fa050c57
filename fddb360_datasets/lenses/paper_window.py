"""The paper's lens as a window: a square patch that fills the disc."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from fddb360_datasets.lenses.paper import DISC_RADIUS, to_disc, to_square, view_side

_DARK_RIM = 1.5  # pixels at the disc's edge that are mixed with the black corners
_GRID_STEP = 6  # pixels between the points of a cutting map that are worked out exactly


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
        # OpenCV 5 remaps four channels in less than half the time of three.
        padded = cv2.cvtColor(frame, cv2.COLOR_RGB2RGBA)
        flat = cv2.remap(padded, *_cutting_maps(self), cv2.INTER_LINEAR)
        return cv2.cvtColor(flat, cv2.COLOR_RGBA2RGB)


@lru_cache(maxsize=16)
def _cutting_maps(window: PaperWindow) -> tuple[np.ndarray, np.ndarray]:
    """The x and y maps for `cv2.remap`. The lens is worked out on a grid, and interpolated."""
    side, middle = window.side, window.frame_side / 2
    nodes = np.linspace(0.5, side - 0.5, side // _GRID_STEP + 2)
    # With x and y in planes of their own, NumPy's loops run along whole rows.
    x = window.to_frame(np.moveaxis(np.array(np.meshgrid(nodes, nodes)), 0, -1))[..., 0] - middle
    # The lens is symmetric: the map of y is that of x, transposed.
    x /= np.maximum(np.sqrt(x**2 + x.T**2) / max(middle - _DARK_RIM, 0.5), 1)
    x += middle - 0.5  # OpenCV counts from a pixel's centre
    zoom = np.eye(2, 3) * max(side - 1, 1) / (len(nodes) - 1)
    xs = cv2.warpAffine(x.astype(np.float32), zoom, window.size, borderMode=cv2.BORDER_REPLICATE)
    return xs, cv2.transpose(xs)
