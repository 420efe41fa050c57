"""The polygons that exports give objects, whichever shapes those have."""

import numpy as np

from fddb360_datasets.geometry.boxes import box_corners
from fddb360_datasets.geometry.objects import Objects


def polygons_of(objects: Objects) -> list[list[np.ndarray]]:
    """Each object's mask or outline. One with neither gets its rotated box.

    So every object has a polygon, and every polygon has three points or more.
    """
    if objects.segments is None and objects.outlines is not None:
        return [[outline] for outline in objects.outlines]
    segments = objects.segments or [[] for _ in range(len(objects))]
    shapes = [[polygon for polygon in parts if len(polygon) > 2] for parts in segments]
    if bare := [row for row, parts in enumerate(shapes) if not parts]:
        corners = box_corners(objects.boxes) if objects.polygons is None else objects.polygons
        for row, polygon in zip(bare, corners[bare], strict=True):
            shapes[row] = [polygon]
    return shapes


def rotated_boxes(objects: Objects) -> np.ndarray:
    """N × 4 × 2: the objects' own, or else the smallest rectangles around their polygons."""
    if objects.polygons is not None and objects.polygons.shape[1] == 4:
        return objects.polygons
    import cv2

    points = (np.concatenate(parts, dtype=np.float32) for parts in polygons_of(objects))
    return np.reshape([cv2.boxPoints(cv2.minAreaRect(each)) for each in points], (-1, 4, 2))


def bridged(whole: np.ndarray, *parts: np.ndarray) -> np.ndarray:
    """One polygon that leaves `whole` for each part, goes around it and comes back the same way.

    A part that runs the other way round is a hole, as in OpenCV's and Shapely's results.
    """
    for part in parts:
        start = _nearest(part, whole[_nearest(whole, part[0])])
        at = _nearest(whole, part[start])
        whole = np.concatenate([whole[: at + 1], part[start:], part[: start + 1], whole[at:]])
    return whole


def _nearest(points: np.ndarray, point: np.ndarray) -> np.intp:
    return abs(points - point).sum(axis=1).argmin()
