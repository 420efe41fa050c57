"""Overlaps and shapes of boxes. A row starts with x, y, width and height."""

from collections.abc import Sequence

import numpy as np

from fddb360_datasets.geometry.boxes import overlaps

LEAST_OVERLAP = 0.3  # intersection over union of a face and a detection on it


def reshaped(rows: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Put `shape`, an xywh box in shares of a box, in place of each row's box."""
    sizes = rows[:, 2:4]
    return np.hstack([rows[:, :2] + sizes * shape[:2], sizes * shape[2:], rows[:, 4:]])


def matched_shapes(found: Sequence[np.ndarray], faces: Sequence[np.ndarray]) -> np.ndarray:
    """M × 4: for each face that was found, the `shape` that takes its detection onto it.

    `found` has each image's N × 5 detections, and `faces` its xywh boxes. A face's detection is
    the surest that overlaps it, which is the one that the scorer meets first.
    """
    shapes = [np.empty((0, 4))]
    for rows, truth in zip(found, faces, strict=True):
        if len(rows) and len(truth):
            near = overlaps(truth, rows) > LEAST_OVERLAP
            hit = near.any(axis=1)
            face, box = truth[hit], rows[np.where(near, rows[:, 4], -np.inf).argmax(axis=1)[hit]]
            pixels = np.hstack([face[:, :2] - box[:, :2], face[:, 2:]])
            shapes.append(pixels / np.tile(box[:, 2:4], 2))
    return np.vstack(shapes)
