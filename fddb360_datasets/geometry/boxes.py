"""Upright and rotated boxes.

An upright box is x, y, width and height. A rotated box is its centre's x and y, its width and
height, and degrees clockwise. Corners run clockwise on the screen, from the box's own top left.
"""

import numpy as np

_UNIT_CORNERS = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
_LAYOUTS = ("xywh", "xyxy", "yxyx", "cxcywh")


def to_xywh(numbers: np.ndarray, box_format: str, sizes: np.ndarray) -> np.ndarray:
    """N × 4 boxes in pixels, from a format such as `xyxy_norm` and their images' N × 2 sizes."""
    layout, _, normalised = box_format.partition("_")
    boxes = numbers[:, [1, 0, 3, 2]] if layout == "yxyx" else numbers.copy()
    with np.errstate(over="ignore", invalid="ignore"):
        if normalised:
            boxes *= np.tile(sizes, 2)
        if layout in ("xyxy", "yxyx"):
            boxes[:, 2:] -= boxes[:, :2]
        elif layout == "cxcywh":
            boxes[:, :2] -= boxes[:, 2:] / 2
    return boxes


def readings(numbers: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
    """Each format that N × 4 numbers may be written in, and the boxes that they then stand for.

    Numbers that nearly all lie within 1.5 of zero are shares of the image, and others are pixels.
    """
    normalised = (abs(numbers) <= 1.5).all(axis=1).mean() > 0.9
    names = [f"{layout}_norm" if normalised else layout for layout in _LAYOUTS]
    return {name: to_xywh(numbers, name, sizes) for name in names}


def box_corners(boxes: np.ndarray) -> np.ndarray:
    """The N × 4 × 2 corners of N × 4 upright boxes."""
    return boxes[:, None, :2] + boxes[:, None, 2:] * _UNIT_CORNERS


def rotated_corners(rotated: np.ndarray) -> np.ndarray:
    """The N × 4 × 2 corners of N × 5 rotated boxes."""
    offsets = rotated[:, None, 2:4] * (_UNIT_CORNERS - 0.5)
    return rotated[:, None, :2] + turned(offsets, np.radians(rotated[:, 4:]))


def turned(points: np.ndarray, radians: np.ndarray) -> np.ndarray:
    """Points (..., 2), turned clockwise on the screen about the origin by angles (...)."""
    x, y = points[..., 0], points[..., 1]
    cos, sin = np.cos(radians), np.sin(radians)
    return np.stack([x * cos - y * sin, x * sin + y * cos], axis=-1)


def bounding_boxes(points: np.ndarray) -> np.ndarray:
    """The upright box around each of N × P × 2 sets of points."""
    return np.hstack([points.min(axis=1), np.ptp(points, axis=1)])


def areas(boxes: np.ndarray) -> np.ndarray:
    """The areas of boxes (..., 4). None is zero, so they can divide."""
    return np.maximum(boxes[..., 2] * boxes[..., 3], 1e-12)


def intersections(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The area that boxes (..., 4) share with their counterparts. The two broadcast."""
    (ax, ay, aw, ah), (bx, by, bw, bh) = (np.moveaxis(each[..., :4], -1, 0) for each in (a, b))
    width = np.minimum(ax + aw, bx + bw) - np.maximum(ax, bx)
    height = np.minimum(ay + ah, by + bh) - np.maximum(ay, by)
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union of boxes (..., 4) and their counterparts. The two broadcast."""
    shared = intersections(a, b)
    return shared / (areas(a) + areas(b) - shared)


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union, N × M, of two sets of rows that start with a box."""
    return iou(first[:, None], second[None])
