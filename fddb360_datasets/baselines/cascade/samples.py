"""Training patches: jittered faces, and other windows mined from the same photos."""

from dataclasses import dataclass

import cv2
import numpy as np

from fddb360_datasets.baselines.cascade import pyramid
from fddb360_datasets.baselines.cascade.features import GRID, WINDOW, grey_and_gradients, integrate
from fddb360_datasets.baselines.cascade.model import Cascade
from fddb360_datasets.baselines.cascade.scanning import score_windows, upright_layout
from fddb360_datasets.geometry.boxes import overlaps

PATCH = WINDOW + 2  # a window, and the pixels around it that its gradients need
FINE = 4  # faces are turned and shifted at this many times the window's resolution, then shrunk

WINDOW_SIDE = 1.55  # in units of the geometric mean of a face's half-axes
WINDOW_DROP = 0.15  # the window's centre lies this far below the face's, in the same units
# The most jitter: x and y in pixels, log of zoom, log of stretch, roll in radians, log of gamma.
JITTER = (1.0, 1.0, 0.09, 0.05, 0.2, 0.4)
NEAR_A_FACE = 0.3  # a window that overlaps a face's window by more is no negative
PER_PHOTO = 200  # negatives from one search of one photo
MINING_ZOOM = 0.7  # finer scales cost most, and show faces too small to have been annotated


@dataclass(frozen=True)
class Example:
    """A grey photo, all its faces' ellipses (N × 5), and the yaw of each; NaN where unknown."""

    grey: np.ndarray
    ellipses: np.ndarray
    yaws: np.ndarray


def face_windows(ellipses: np.ndarray) -> np.ndarray:
    """The square xywh window that frames each face."""
    unit = np.sqrt(ellipses[:, :1] * ellipses[:, 1:2])
    centres = ellipses[:, 3:5] + unit * [0, WINDOW_DROP]
    return np.hstack([centres - unit * WINDOW_SIDE / 2, unit * [WINDOW_SIDE, WINDOW_SIDE]])


def face_crop(grey: np.ndarray, window: np.ndarray) -> np.ndarray:
    """The square of 1.5 times the window's side around its centre, which leaves room for jitter."""
    size, side = round(window[2] * 1.5), FINE * WINDOW * 3 // 2
    centre = window[:2] + window[2:] / 2 - 0.5
    square = cv2.getRectSubPix(grey, (size, size), (centre[0], centre[1]))
    method = cv2.INTER_AREA if size > side else cv2.INTER_LINEAR
    return cv2.resize(square, (side, side), interpolation=method)


def jittered(crop: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """A patch of a `face_crop`, off by as much as a scanned window may be, in other light."""
    x, y, zoom, stretch, roll, gamma = random.uniform(-1, 1, 6) * JITTER
    cos, sin = np.cos(roll), np.sin(roll)
    linear = np.array([[cos, -sin], [sin, cos]]) * np.exp([zoom + stretch, zoom - stretch])
    side = FINE * PATCH
    shift = (side - 1) / 2 + FINE * np.array([x, y]) - linear.sum(axis=1) * (len(crop) - 1) / 2
    matrix = np.column_stack([linear, shift])
    fine = cv2.warpAffine(crop, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE)
    patch = cv2.resize(fine, (PATCH, PATCH), interpolation=cv2.INTER_AREA)
    return np.rint(255 * (patch / 255) ** np.exp(gamma)).astype(np.uint8)


def score_patches(cascade: Cascade | None, patches: np.ndarray) -> np.ndarray:
    """Each patch's score, or -inf where it is rejected. With no cascade yet, every patch passes."""
    scores = np.zeros(len(patches), np.float32)
    if cascade is not None:
        layouts = upright_layout(cascade)[None]
        for start in range(0, len(patches), step := pyramid.LARGEST // PATCH):
            strip = patches[start : start + step]
            windows = np.outer(np.arange(len(strip)), [PATCH, 0, 0])
            integral = integrate(*grey_and_gradients(np.hstack(list(strip))), GRID)
            scores[start : start + step] = score_windows(cascade, integral, GRID, windows, layouts)
    return scores


def mine(cascade: Cascade | None, example: Example, seed: int) -> np.ndarray:
    """Up to PER_PHOTO patches that pass the cascade and frame no face.

    The seed flips and stretches the photo, so that each search of it offers new windows.
    """
    random = np.random.RandomState(seed)
    grey, faces = example.grey, face_windows(example.ellipses)
    for axis in (0, 1):
        if random.uniform() < (0.25, 0.5)[axis]:
            grey = np.flip(grey, axis)
            faces[:, 1 - axis] = grey.shape[axis] - faces[:, 1 - axis] - faces[:, 3 - axis]
    stretch = random.uniform(0.8, 1.0, 2)
    size = np.maximum(np.rint(stretch * grey.shape[::-1]), 1).astype(int)
    grey = cv2.resize(grey, tuple(size), interpolation=cv2.INTER_AREA)
    faces *= np.tile(stretch, 2)

    patches = []
    for scale in pyramid.scales(grey, MINING_ZOOM):
        windows = pyramid.grid(scale.width, scale.height).reshape(-1, 3)
        if cascade is not None:
            integral = integrate(*grey_and_gradients(scale.grey), GRID)
            scores = score_windows(cascade, integral, GRID, windows, upright_layout(cascade)[None])
            windows = windows[np.isfinite(scores)]
        windows = windows[random.permutation(len(windows))[: PER_PHOTO // 4]]
        boxes = pyramid.window_boxes(windows, scale, grey.shape)
        for x, y, _ in windows[overlaps(boxes, faces).max(axis=1, initial=0) <= NEAR_A_FACE]:
            patches.append(scale.grey[y : y + PATCH, x : x + PATCH])
    chosen = [patches[i] for i in random.permutation(len(patches))[:PER_PHOTO]]
    return np.array(chosen, np.uint8).reshape(-1, PATCH, PATCH)
