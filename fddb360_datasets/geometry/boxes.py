"""Upright and rotated boxes.

An upright box is x, y, width and height. A rotated box is its centre's x and y, its width and
height, and degrees clockwise. Corners run clockwise on the screen, from the box's own top left.
"""

import numpy as np

_UNIT_CORNERS = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
_EIGHT_POINTS = np.array([[0, 0], [1, 0], [2, 0], [2, 1], [2, 2], [1, 2], [0, 2], [0, 1]]) / 2
_AROUND = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_UNIT_ELLIPSE = (1 + np.stack([np.cos(_AROUND), np.sin(_AROUND)], axis=1)) / 2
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

    If most rows lie within 2 of zero, the numbers are shares of the image, and otherwise pixels.
    """
    normalised = np.count_nonzero(abs(numbers).max(axis=1) < 2) > len(numbers) / 2
    names = [f"{layout}_norm" if normalised else layout for layout in _LAYOUTS]
    return {name: to_xywh(numbers, name, sizes) for name in names}


def box_corners(boxes: np.ndarray) -> np.ndarray:
    """The N × 4 × 2 corners of N × 4 upright boxes."""
    return boxes[:, None, :2] + boxes[:, None, 2:] * _UNIT_CORNERS


def box_points(boxes: np.ndarray) -> np.ndarray:
    """The corners and edge midpoints (..., 8, 2) of boxes (..., 4), clockwise from the top left."""
    return boxes[..., None, :2] + boxes[..., None, 2:] * _EIGHT_POINTS


def ellipses_in(boxes: np.ndarray) -> np.ndarray:
    """N × 32 × 2 points of the ellipse that fills each box, clockwise from its right edge."""
    return boxes[:, None, :2] + boxes[:, None, 2:] * _UNIT_ELLIPSE


def trimmed(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The parts of boxes (..., 4) that lie in an image of this width and height."""
    low = np.minimum(np.maximum(boxes[..., :2], 0), size)
    high = np.minimum(np.maximum(boxes[..., :2] + boxes[..., 2:], low), size)
    return np.concatenate([low, high - low], axis=-1)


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
    """The upright box (..., 4) around each set of points (..., P, 2)."""
    low, high = points.min(axis=-2), points.max(axis=-2)
    return np.concatenate([low, high - low], axis=-1)


def bounds_of(points: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    """The left, top, right and bottom of each of `count` objects; NaN for one with no point.

    `owners` gives the object of each of the M × 2 points, and an object's points are adjacent.
    Points that are NaN do not count.
    """
    bounds = np.full((count, 4), np.nan)
    if len(points):
        starts = np.flatnonzero(np.concatenate([[True], owners[1:] != owners[:-1]]))
        bounds[owners[starts], :2] = np.fmin.reduceat(points, starts)
        bounds[owners[starts], 2:] = np.fmax.reduceat(points, starts)
    return bounds


def fitted_rotated(points: np.ndarray, owners: np.ndarray, radians: np.ndarray) -> np.ndarray:
    """The N × 5 tight rotated boxes, at N given angles, around each object's points.

    `points` and `owners` are as in `bounds_of`.
    """
    (x, y), cos, sin = points.T, np.cos(radians)[owners], np.sin(radians)[owners]
    turned_back = np.column_stack([x * cos + y * sin, y * cos - x * sin])
    upright = bounds_of(turned_back, owners, len(radians))
    low, high = upright[:, :2], upright[:, 2:]
    return np.column_stack([turned((low + high) / 2, radians), high - low, np.degrees(radians)])


def box_angles(across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """The angles, in radians, of boxes whose top and left edges a lens has made these N × 2 steps.

    A lens shears, so the two edges are no longer at right angles. Each suggests an angle, and
    counts by the square of its length, so that a box follows its longer side.
    """
    down_as_across = down[:, ::-1] * (1, -1)
    x, y = across.T * np.hypot(*across.T) + down_as_across.T * np.hypot(*down.T)
    return np.arctan2(y, x)


def areas(boxes: np.ndarray) -> np.ndarray:
    """The areas of boxes (..., 4). None is zero, so they can divide."""
    return np.maximum(boxes[..., 2] * boxes[..., 3], 1e-12)


def intersections(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The area that boxes (..., 4) share with their counterparts. The two broadcast."""
    ax, ay, aw, ah, bx, by, bw, bh = (each[..., column] for each in (a, b) for column in range(4))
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
