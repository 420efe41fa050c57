"""The paper's lens: the map between a square patch and the disc, by its equations 1 and 2.

Square coordinates span [-1, 1]². Disc coordinates are scaled so that the rim has radius 1.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

from fddb360_datasets.lenses.window import Window

DISC_RADIUS = math.exp(-1 / 4)  # of the paper's disc, in halves of the patch's side
_DARK_RIM = 1.5  # pixels at the disc's edge that are mixed with the black corners
_LARGEST_KEPT_SIDE = 512  # the corner tables of all sides up to this hold 28 MB
_GRID_STEP = 6  # pixels between the points of a cutting map that are worked out exactly


def view_side(patch_side: int) -> int:
    """The side of a patch's fisheye view, in pixels. The centre keeps its scale."""
    return round(patch_side * DISC_RADIUS)


def to_disc(points: ArrayLike) -> np.ndarray:
    """Map points (..., 2) of the square to the unit disc."""
    square = np.asarray(points, dtype=np.float64)
    circle = square * np.sqrt(1 - square[..., ::-1] ** 2 / 2)
    radius_squared = circle[..., :1] ** 2 + circle[..., 1:] ** 2
    return circle * np.exp((1 - radius_squared) / 4)


def to_square(points: ArrayLike) -> np.ndarray:
    """Map points (..., 2) of the unit disc to the square. Those past the rim count as on it."""
    disc = np.asarray(points, dtype=np.float64)
    u, v = disc[..., 0], disc[..., 1]
    radius_squared = u * u + v * v
    scale = _unsqueeze(np.minimum(radius_squared, 1)) / np.sqrt(np.maximum(radius_squared, 1))
    u, v = u * scale, v * scale
    return np.stack([_unbend(u, v), _unbend(v, u)], axis=-1)


def _unsqueeze(radius_squared: np.ndarray) -> np.ndarray:
    """The factor that undoes equation 2, by Newton's method on k = exp((k² r² - 1) / 4)."""
    factor = DISC_RADIUS + (1 - DISC_RADIUS) * radius_squared
    for _ in range(4):
        guess = np.exp((factor * factor * radius_squared - 1) / 4)
        factor = factor - (factor - guess) / (1 - guess * factor * radius_squared / 2)
    return factor


def _unbend(along: np.ndarray, across: np.ndarray) -> np.ndarray:
    """One coordinate of the inverse of equation 1."""
    middle, swing = 2 + along * along - across * across, math.sqrt(8) * along
    high, low = np.maximum(middle + swing, 0), np.maximum(middle - swing, 0)
    return np.clip((np.sqrt(high) - np.sqrt(low)) / 2, -1, 1)


@dataclass(frozen=True)
class PaperWindow(Window):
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
        from fddb360_datasets.lenses.paper_warp import SUBPIXELS, warp  # this loads Numba

        if (len(strip), view_side(self.side)) != (self.side, self.frame_side):
            raise ValueError(f"{self} cannot paste a picture {len(strip)} pixels high")
        table = _kept_corners if self.side <= _LARGEST_KEPT_SIDE else _corners
        return warp(strip, lefts, self.frame_side, table(self.side, SUBPIXELS))

    def cut(self, frame: np.ndarray) -> np.ndarray:
        # OpenCV 5 remaps four channels in less than half the time of three.
        padded = cv2.cvtColor(frame, cv2.COLOR_RGB2RGBA)
        flat = cv2.remap(padded, *_cutting_maps(self), cv2.INTER_LINEAR)
        return cv2.cvtColor(flat, cv2.COLOR_RGBA2RGB)


def _corners(patch_side: int, subpixels: int) -> np.ndarray:
    """The table of pixel corners that `warp` takes."""
    side = view_side(patch_side)
    steps = np.arange((side + 1) // 2 + 1) * (2 / side) - 1
    x = to_square(np.stack(np.meshgrid(steps, steps), axis=-1))[..., 0]
    return np.rint((x + 1) * (patch_side * subpixels / 2)).astype(np.int32)


_kept_corners = cache(_corners)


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
