"""A fisheye view without its black corners, or taken back to its square patch."""

from functools import lru_cache

import cv2
import numpy as np

from fddb360_datasets.lenses.paper import DISC_RADIUS, to_disc


def without_black(grey: np.ndarray) -> np.ndarray:
    """Continue the disc outwards, so that its rim is no edge."""
    return _resampled(grey, _outward_map(len(grey)))


def unwarped(grey: np.ndarray) -> np.ndarray:
    """The patch that a view was made from, as far as the view still shows it."""
    return _resampled(grey, _patch_map(len(grey)))


def _resampled(grey: np.ndarray, disc: np.ndarray) -> np.ndarray:
    return cv2.remap(grey, disc[0], disc[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(maxsize=8)
def _outward_map(side: int) -> np.ndarray:
    return _sampling_map(pixel_centres(side), side)


@lru_cache(maxsize=8)
def _patch_map(side: int) -> np.ndarray:
    return _sampling_map(to_disc(pixel_centres(round(side / DISC_RADIUS))), side)


def pixel_centres(side: int, margin: int = 0) -> np.ndarray:
    """Each pixel's x and y, where the image without its margin spans [-1, 1]²."""
    line = (np.arange(-margin, side + margin) + 0.5) * 2 / side - 1
    return np.stack(np.meshgrid(line, line), axis=-1)


def _sampling_map(disc: np.ndarray, side: int) -> np.ndarray:
    """Where to sample for these points of the disc, keeping clear of the rim's darkened pixels."""
    pixels = (within(disc, 1 - 3 / side) + 1) * side / 2 - 0.5
    return np.ascontiguousarray(np.moveaxis(pixels, -1, 0), np.float32)


def within(disc: np.ndarray, radius: float) -> np.ndarray:
    """Pull the points that lie beyond this radius onto it."""
    return disc / np.maximum(np.hypot(disc[..., :1], disc[..., 1:]) / radius, 1)
