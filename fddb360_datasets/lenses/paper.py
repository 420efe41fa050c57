"""The fisheye lens: the map between a square patch and the disc (equations 1 and 2 of the paper).

Square coordinates span [-1, 1]². Disc coordinates are scaled so that the rim has radius 1.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

DISC_RADIUS = math.exp(-1 / 4)  # of the paper's disc, in halves of the patch's side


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
