"""From windows to face boxes: merging duplicates, and fitting the box's shape."""

import numpy as np

SAME_FACE = 0.3  # intersection over union above which two boxes are of one face
NESTED = 0.6  # share of the smaller of two boxes above which it lies inside the other
MOST_WINDOWS = 5000  # only a cascade of few levels passes more, and merging is quadratic


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union, N × M, of two sets of xywh boxes."""
    shared = _intersections(first, second)
    return shared / (np.add.outer(_areas(first), _areas(second)) - shared)


def _intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    a, b = first[:, None, :4], second[None, :, :4]
    low = np.maximum(a[..., :2], b[..., :2])
    sides = (np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - low).clip(0)
    return sides[..., 0] * sides[..., 1]


def _areas(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[:, 2] * boxes[:, 3], 1e-12)


def reshaped(boxes: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """The box `shape`, an xywh box in shares of a window, placed in each of the windows."""
    sizes = boxes[:, 2:4]
    return np.hstack([boxes[:, :2] + sizes * shape[:2], sizes * shape[2:], boxes[:, 4:]])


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
    nested = _intersections(found, found) > NESTED * np.minimum.outer(*[_areas(found)] * 2)
    return found[~np.tril(nested, -1).any(axis=1)]


def _best_first(boxes: np.ndarray) -> np.ndarray:
    return boxes[np.argsort(-boxes[:, 4], kind="stable")]


def fit_shape(found: list[np.ndarray], faces: list[np.ndarray]) -> np.ndarray:
    """The `shape` for `reshaped` that takes each image's detections onto its faces' boxes."""
    shapes = [np.empty((0, 4))]
    for boxes, truth in zip(found, faces, strict=True):
        if len(boxes) and len(truth):
            overlap = overlaps(truth, boxes)
            hit = overlap.max(axis=1) > SAME_FACE
            face, box = truth[hit], boxes[overlap.argmax(axis=1)[hit]]
            pixels = np.hstack([face[:, :2] - box[:, :2], face[:, 2:]])
            shapes.append(pixels / np.tile(box[:, 2:4], 2))
    return np.median(np.vstack(shapes), axis=0)
