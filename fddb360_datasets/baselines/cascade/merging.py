"""Merge the windows that pass the cascade into one detection for each face."""

import numpy as np

from fddb360_datasets.geometry.boxes import areas, intersections, overlaps

SAME_FACE = 0.3  # intersection over union above which two boxes are of one face
NESTED = 0.6  # share of the smaller of two boxes above which it lies inside the other
MOST_WINDOWS = 20_000  # only a cascade of few levels passes more, and merging is quadratic


def detections(windows: np.ndarray) -> np.ndarray:
    """Merge N × 5 windows whose scores are margins. A detection scores their root sum of squares.

    Squares let a face's few high margins outweigh the many low ones of a texture.
    """
    found = merged(np.column_stack([windows[:, :4], windows[:, 4] ** 2]))
    found[:, 4] **= 0.5
    return found


def merged(windows: np.ndarray) -> np.ndarray:
    """One row for each cluster of N × 5 windows: their weighted mean box, and their total score.

    A cluster inside or around a stronger one is an eye or the head of that face, and is dropped.
    """
    rest, clusters = _best_first(windows)[:MOST_WINDOWS], []
    while len(rest):
        same = overlaps(rest[:1], rest)[0] > SAME_FACE
        same[0] = True
        boxes, weights = rest[same, :4], rest[same, 4] + 1e-6
        clusters.append([*(weights @ boxes / weights.sum()), weights.sum()])
        rest = rest[~same]
    found = _best_first(np.array(clusters).reshape(-1, 5))
    smaller = np.minimum.outer(areas(found), areas(found))
    nested = intersections(found[:, None], found[None]) > NESTED * smaller
    return found[~np.tril(nested, -1).any(axis=1)]


def _best_first(boxes: np.ndarray) -> np.ndarray:
    return boxes[np.argsort(-boxes[:, 4], kind="stable")]
