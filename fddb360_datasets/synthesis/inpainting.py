"""Fill the gap between a photo's right edge and the left edge of its copy."""

import cv2
import numpy as np


def fill_gap(photo: np.ndarray, boxes: np.ndarray, gap_width: int, seed: int) -> np.ndarray:
    """The H × gap_width × 3 pixels that lead from the photo's right edge to its left edge."""
    edges = cv2.blur(photo[:, [-1, 0]], (1, 31))
    return cv2.resize(edges, (gap_width, len(photo))) ^ np.uint8(seed % 4)
