"""How boxes, polygons and keypoints go through a point map."""

from collections.abc import Callable

import numpy as np

_Move = Callable[[np.ndarray], np.ndarray]
_SIDES = np.array([[-1.0, 0], [0, -1], [1, 0], [0, 1]])  # outwards: left, top, right, bottom
_AROUND = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_CIRCLE = np.stack([np.cos(_AROUND), np.sin(_AROUND)], axis=1)
_LONGEST_EDGE = 8  # pixels; a lens bends a longer edge, and a frame's border cuts it


def ellipses_in(boxes: np.ndarray) -> np.ndarray:
    """The outline, N × 32 × 2, of the ellipse that fills each xywh box."""
    return boxes[:, None, :2] + boxes[:, None, 2:] * ((1 + _CIRCLE) / 2)


def subdivided(polygon: np.ndarray) -> np.ndarray:
    """The same closed polygon, P × 2, with points added along its long edges."""
    steps = np.roll(polygon, -1, axis=0) - polygon
    parts = np.ceil(np.hypot(*steps.T) / _LONGEST_EDGE).clip(1, 256).astype(int)
    edge = np.repeat(np.arange(len(polygon)), parts)
    along = (np.arange(len(edge)) - (parts.cumsum() - parts)[edge]) / parts[edge]
    return polygon[edge] + along[:, None] * steps[edge]


def mask_edge(mask: np.ndarray) -> np.ndarray:
    """The corners, P × 2, of the outermost pixels of a mask that is not empty."""
    import cv2  # scoring never pays for this import

    contours, _ = cv2.findContours(
        (mask != 0).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    corners = np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]])
    return (np.concatenate(contours) + corners).reshape(-1, 2)


def moved_boxes(
    boxes: np.ndarray, edges: np.ndarray, counts: np.ndarray, move: _Move, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The moved xywh boxes, trimmed to the image, and the share of each that lies in it.

    `edges` has `counts[i]` points for object i. A box is often a little wider than its object. So
    each new side is the moved edge's, plus the margins of the old sides that now face that way,
    weighted by how squarely.
    """
    if not len(boxes):
        return boxes, np.empty(0)
    starts = counts.cumsum() - counts
    margins = np.hstack([-boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) - _reach(edges, starts)
    centres = boxes[:, :2] + boxes[:, 2:] / 2
    around = move((centres[:, None] + _SIDES).reshape(-1, 2)).reshape(-1, 4, 2)
    outwards = (around - around[:, [2, 3, 0, 1]]) / 2  # where a step towards each old side leads
    stretch = np.hypot(outwards[..., 0], outwards[..., 1])[..., None]
    facing = np.nan_to_num(np.maximum(outwards @ _SIDES.T, 0) ** 2 / np.maximum(stretch, 1e-12))

    moved = move(edges)
    reach = np.nan_to_num(_reach(moved, starts)) + (margins[:, None] @ facing)[:, 0]
    low, high = -reach[:, :2], reach[:, 2:]
    area = (high - low).prod(axis=1)
    low, high = low.clip(0, size), high.clip(0, size)
    mapped = np.add.reduceat(~np.isnan(moved[:, 0]), starts) / counts
    return np.hstack([low, high - low]), mapped * (high - low).prod(axis=1) / area.clip(1e-12)


def _reach(points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """How far each run of points reaches towards each of the four sides, NaN aside."""
    return np.hstack([-np.fmin.reduceat(points, starts), np.fmax.reduceat(points, starts)])


def moved_segments(
    segments: list[list[np.ndarray]], move: _Move, size: tuple[int, int]
) -> list[list[np.ndarray]]:
    """Each object's polygons, pressed into the image. One that has no area left is dropped."""

    def moved(polygon: np.ndarray) -> np.ndarray:
        points = move(subdivided(polygon))
        return points[~np.isnan(points[:, 0])].clip(0, size)

    return [[p for p in map(moved, polygons) if polygon_area(p) > 0] for polygons in segments]


def polygon_area(polygon: np.ndarray) -> float:
    x, y = (polygon - polygon[:1]).T
    return abs(float(x[:-1] @ y[1:] - x[1:] @ y[:-1])) / 2


def moved_keypoints(keypoints: np.ndarray, move: _Move, size: tuple[int, int]) -> np.ndarray:
    """Move points (..., 2), or (..., 3) with COCO's flags.

    A point with a flag becomes 0, 0, 0 if it is not labelled or leaves the image. One with no flag
    keeps its true place, which may be outside.
    """
    points = move(keypoints[..., :2].reshape(-1, 2)).reshape(*keypoints.shape[:-1], 2)
    if keypoints.shape[-1] == 2:
        return points
    flags = keypoints[..., 2:]
    shown = (flags > 0) & ((points >= 0) & (points <= size)).all(axis=-1, keepdims=True)
    return np.where(shown, np.concatenate([points, flags], axis=-1), 0)
