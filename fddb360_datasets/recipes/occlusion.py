"""What the rim and other photos leave of a photo in a camera's frame.

Each of those is a convex cone of directions. On the photo's plane such a cone is a convex area, so
the hull of some of its rays stands for it.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import shapely

from fddb360_datasets.lenses.camera_window import CameraWindow

_LEAST_DEPTH = 0.1  # unit rays nearer to the photo's plane, 84° off its axis, are left out
_RIM_INSET = 2e-4  # radians; more than the chords between the rim's points cut off
_TURN = np.linspace(0, 2 * np.pi, 256, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_TURN), np.sin(_TURN)])


def shown_area(window: CameraWindow, in_front: Sequence[CameraWindow]) -> shapely.Geometry:
    """The part of a window's photo, in its own pixels, inside the rim and behind no other photo."""
    area, reach = shapely.box(0, 0, *window.size), _half_diagonal(window)
    for front in in_front:
        if front.axes[2] @ window.axes[2] > math.cos(reach + _half_diagonal(front)):
            rays = _border_rays(front)
            corners = rays[::8]  # they are enough if none is left out
            area -= _hull(window, corners if min(corners @ window.axes[2]) > _LEAST_DEPTH else rays)
    edge = math.radians(window.camera.fov / 2) - _RIM_INSET
    if window.axes[2, 2] > math.cos(edge - reach) and edge > reach:
        return area
    # The cone may run off the plane, so those of the photo's farthest rays that it holds close it.
    far = _cone(math.acos(2 * _LEAST_DEPTH))[::8] @ window.axes
    in_field = far[:, 2] > math.cos(edge)
    if edge <= math.pi / 2:
        return area & _hull(window, np.vstack([_cone(edge), far[in_field]]))
    return area - _hull(window, np.vstack([_cone(edge), far[~in_field]]))


def _half_diagonal(window: CameraWindow) -> float:
    return math.atan(math.hypot(*window.size) / 2 / window.focal)


def _border_rays(window: CameraWindow) -> np.ndarray:
    """Unit rays around a photo, eight to a side."""
    rays = window.rays(window.border()[::4])
    return rays / np.sqrt((rays * rays).sum(axis=1, keepdims=True))


@lru_cache(maxsize=8)
def _cone(angle: float) -> np.ndarray:
    """Unit rays at this angle around the z axis."""
    return np.column_stack([_CIRCLE * math.sin(angle), np.full(len(_CIRCLE), math.cos(angle))])


def _hull(window: CameraWindow, rays: np.ndarray) -> shapely.Geometry:
    """The convex polygon, in the photo's pixels, around the camera's unit rays."""
    rays = rays @ window.axes.T
    rays = rays[rays[:, 2] > _LEAST_DEPTH]
    if len(rays) < 3:
        return shapely.Polygon()
    points = window.focal * rays[:, :2] / rays[:, 2:] + np.divide(window.size, 2)
    return shapely.convex_hull(shapely.linestrings(points))
