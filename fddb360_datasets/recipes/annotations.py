"""The paper's boxes: eight points of each, carried from a square patch onto the disc."""

import numpy as np

from fddb360_datasets.geometry.objects import LEAST_VISIBLE, in_view
from fddb360_datasets.lenses.window import Window

# Stored numbers are multiples of these steps: exact in float32, and the same on every CPU.
PIXEL_STEP = 1 / 16
SHARE_STEP = 1 / 4096

# A box's corners and edge midpoints, clockwise from the top left, in shares of its size.
_EIGHT_POINTS = np.array([[0, 0], [1, 0], [2, 0], [2, 1], [2, 2], [1, 2], [0, 2], [0, 1]]) / 2


def trim(boxes: np.ndarray, patch_side: int) -> np.ndarray:
    """The parts of xywh boxes (..., 4) that lie in the patch."""
    low = boxes[..., :2].clip(0, patch_side)
    high = (boxes[..., :2] + boxes[..., 2:]).clip(0, patch_side)
    return np.concatenate([low, high - low], axis=-1)


def visible_shares(boxes: np.ndarray, trimmed: np.ndarray) -> np.ndarray:
    """The share of each box that trimming kept."""
    area = np.maximum(boxes[..., 2] * boxes[..., 3], np.finfo(float).tiny)
    return stored_shares(trimmed[..., 2] * trimmed[..., 3] / area)


def stored_shares(share: np.ndarray) -> np.ndarray:
    """Shares to the nearest stored step. Rounding moves none across 0 or 0.5."""
    # Nine decimals first, so that an exact half is one whatever the last bit of a cosine was.
    share = np.round(share, 9)
    least = np.where(in_view(share), LEAST_VISIBLE + SHARE_STEP, np.where(share > 0, SHARE_STEP, 0))
    return np.maximum(snapped(share, SHARE_STEP), least)


def box_points(boxes: np.ndarray) -> np.ndarray:
    """The eight points (..., 8, 2) that stand for each box."""
    return boxes[..., None, :2] + boxes[..., None, 2:] * _EIGHT_POINTS


def clip_to_boxes(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Move each group of points (..., K, 2) into its box (..., 4)."""
    low = boxes[..., None, :2]
    return points.clip(low, low + boxes[..., None, 2:])


def to_frame(points: np.ndarray, window: Window) -> np.ndarray:
    """Map points (..., 2) of a patch into its frame, to the nearest stored step."""
    return snapped(window.to_frame(points))


def bounding_boxes(polygons: np.ndarray) -> np.ndarray:
    """The xywh box around each polygon (..., K, 2)."""
    low, high = polygons.min(axis=-2), polygons.max(axis=-2)
    return np.concatenate([low, high - low], axis=-1)


def radii(boxes: np.ndarray, side: int) -> np.ndarray:
    """How far each box's centre is from the centre of a frame; 1 is the rim."""
    offset = 2 * boxes[..., :2] + boxes[..., 2:] - side
    return snapped(np.sqrt((offset * offset).sum(axis=-1)) / side, SHARE_STEP)


def snapped(values: np.ndarray, step: float = PIXEL_STEP) -> np.ndarray:
    """The nearest multiples of a stored step."""
    return np.rint(values / step) * step + 0.0  # adding zero turns -0.0 into 0.0
