"""Lens adaptation: move the subwindows through the lens, at each window's place in the disc.

A window is a square of the patch that the fisheye view was made from. At each scale, it is the
square whose image has the area of WINDOW × WINDOW pixels.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from fddb360_datasets.baselines.cascade import pyramid
from fddb360_datasets.baselines.cascade.features import WINDOW
from fddb360_datasets.baselines.cascade.model import Cascade
from fddb360_datasets.baselines.cascade.pyramid import MARGIN, STRIDE
from fddb360_datasets.baselines.cascade.scanning import as_layout, corners, upright_layout
from fddb360_datasets.lenses.paper import DISC_RADIUS, to_disc, to_square

PLACES = 32  # across the disc; the windows of one place share a layout
OUTERMOST = 0.985  # radius of the last window's centre; the lens has no inverse on the rim itself


@dataclass(frozen=True)
class Plan:
    """All that scanning one scale needs and that no image changes."""

    grid: np.ndarray  # as from `pyramid.grid`; a window outside the disc has layout -1
    layouts: np.ndarray
    axes: np.ndarray  # 2 × 2 × H × W: at each pixel, the image of the patch's x axis and y axis

    def patch_gradients(self, dx: np.ndarray, dy: np.ndarray) -> list[np.ndarray]:
        """The gradients along the patch's axes, which are those that the cascade has learnt."""
        return [np.rint(x * dx + y * dy).clip(-255, 255).astype(np.int16) for x, y in self.axes]


@lru_cache(maxsize=64)
def plan(cascade: Cascade, side: int) -> Plan:
    grid = pyramid.grid(side, side)
    inside = np.linalg.norm(_centres(grid[..., :2], side), axis=-1) < OUTERMOST
    windows = grid[inside]
    # Group the windows by place, and let the mean of each group stand for it.
    cells = windows[:, :2] // (STRIDE * math.ceil(side / STRIDE / PLACES))
    _, windows[:, 2] = np.unique(cells @ [1, 2 * side], return_inverse=True)
    grid[..., 2] = -1
    grid[inside] = windows
    order = np.argsort(windows[:, 2], kind="stable")
    groups = np.split(windows[order, :2], np.cumsum(np.bincount(windows[:, 2]))[:-1])
    mean = np.array([group.mean(axis=0) for group in groups])
    first = np.array([group.min(axis=0) for group in groups])
    last = np.array([group.max(axis=0) for group in groups])

    rectangles, index = np.unique(upright_layout(cascade), axis=0, return_inverse=True)
    low, high = moved_rectangles(rectangles, _centres(mean, side), side)
    # No subwindow may leave the image, from whichever window of its group.
    least = np.maximum(-first, -WINDOW // 2)[:, None]
    most = np.minimum(side + 2 * MARGIN - last, WINDOW * 3 // 2)[:, None]
    layouts = np.ascontiguousarray(as_layout(low, high, least, most)[:, index.ravel()])

    axes, zoom = _local_map(_pixel_centres(side, MARGIN))
    axes = np.moveaxis(axes / zoom[..., None, None], (2, 3), (0, 1))
    return Plan(grid, layouts, np.ascontiguousarray(axes, np.float32))


def moved_rectangles(
    rectangles: np.ndarray, centres: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """Low and high corners (P × K × 2) of K rectangles, in windows at P centres in the disc.

    Each is the bounding rectangle of the moved corners, shrunk to the area that they enclose: off
    the axes the lens shears, and the bounding rectangle alone would be mostly something else.
    """
    points, index = np.unique(corners(rectangles).reshape(-1, 2), axis=0, return_inverse=True)
    squares = _squares(centres, side)[:, None]
    in_patch = squares[..., :2] + squares[..., 2:] * points / WINDOW
    moved = (to_disc(in_patch.clip(-1, 1)) - centres[:, None]) * side / 2 + WINDOW / 2
    a, b, c, d = (moved.astype(np.float32)[:, corner] for corner in index.reshape(-1, 4).T)

    size = np.maximum.reduce([a, b, c, d]) - np.minimum.reduce([a, b, c, d])
    area = np.abs(_cross(c - a, d - b)) / 2
    size *= np.sqrt(area / (size[..., 0] * size[..., 1] + 1e-6))[..., None]
    middle = (a + b + c + d) / 4
    return middle - size / 2, middle + size / 2


def patch_windows(windows: np.ndarray, side: int) -> np.ndarray:
    """A scale's windows as xywh squares of the patch, in shares of its side."""
    return (_squares(_centres(windows[:, :2], side), side) + np.array([1, 1, 0, 0])) / 2


def trust(windows: np.ndarray, side: int) -> np.ndarray:
    """Each window's weight: 1 at the centre, and 0.4 at the rim, where rectangles fit worst."""
    return _local_map(_centres(windows[:, :2], side))[1] * DISC_RADIUS


def without_black(grey: np.ndarray) -> np.ndarray:
    """Continue a view's disc outwards, so that its rim is no edge."""
    xs, ys = _outward_maps(len(grey))
    return cv2.remap(grey, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(maxsize=8)
def _outward_maps(side: int) -> np.ndarray:
    """Where each pixel is sampled: at itself, or inside the rim's darkened pixels."""
    pixels = (_within(_pixel_centres(side), 1 - 3 / side) + 1) * side / 2 - 0.5
    return np.ascontiguousarray(np.moveaxis(pixels, -1, 0), np.float32)


def _pixel_centres(side: int, margin: int = 0) -> np.ndarray:
    """Each pixel's x and y, where the image without its margin spans [-1, 1]²."""
    line = (np.arange(-margin, side + margin) + 0.5) * 2 / side - 1
    return np.stack(np.meshgrid(line, line), axis=-1)


def _within(disc: np.ndarray, radius: float) -> np.ndarray:
    """Pull the points that lie beyond this radius onto it."""
    return disc / np.maximum(np.hypot(disc[..., :1], disc[..., 1:]) / radius, 1)


def _centres(window_corners: np.ndarray, side: int) -> np.ndarray:
    return (window_corners - MARGIN + WINDOW / 2) * 2 / side - 1


def _squares(centres: np.ndarray, side: int) -> np.ndarray:
    """The xywh squares of [-1, 1]² that the windows at these centres in the disc stand for."""
    half = WINDOW / side / _local_map(centres)[1][:, None]
    return np.hstack([to_square(centres) - half, 2 * half, 2 * half])


def _local_map(disc: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lens's derivatives (..., 2, 2) along the patch's two axes, and its mean magnification."""
    points, steps = to_square(_within(disc, OUTERMOST))[..., None, :], 1e-4 * np.eye(2)
    axes = (to_disc(points + steps) - to_disc(points - steps)) / 2e-4
    return axes, np.sqrt(_cross(axes[..., 0, :], axes[..., 1, :]))


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
