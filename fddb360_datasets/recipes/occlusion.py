"""What the rim and other photos leave of a photo in a camera's frame.

Each of those is a convex cone of directions. On the photo's plane such a cone is a convex area, so
the hull of some of its rays stands for it.
"""

import math
from collections.abc import Sequence

import numpy as np
import shapely

from fddb360_datasets.lenses.camera_window import CameraWindow
from fddb360_datasets.lenses.window import border_points

_LEAST_DEPTH = 0.1  # unit rays nearer to the photo's plane, 84° off its axis, are left out
_RIM_INSET = 2e-4  # radians; more than the chords between the rim's points cut off
_TURN = np.linspace(0, 2 * np.pi, 256, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_TURN), np.sin(_TURN)])
_BORDER = border_points(-0.5, -0.5, 0.5, 0.5)[::4]  # eight to a side


def shown_areas(windows: Sequence[CameraWindow], frames: np.ndarray) -> np.ndarray:
    """The part of each window's photo, in its own pixels, inside the rim and behind no other.

    `frames` has the number of each window's frame. Those of one frame come from front to back.
    """
    axes = np.array([window.axes for window in windows])
    sizes = np.array([window.size for window in windows], float)
    focals = np.array([[window.focal] for window in windows])
    reach = np.arctan(np.hypot(*sizes.T) / 2 / focals[:, 0])  # from the centre to a corner
    areas = shapely.box(0, 0, *sizes.T)

    def hulls(photos: np.ndarray, rays: np.ndarray, used: np.ndarray) -> np.ndarray:
        """On each photo, the convex polygon around the used ones of its own M × 3 unit rays."""
        used = used & (rays[..., 2] > _LEAST_DEPTH)
        used &= used.sum(axis=1, keepdims=True) > 2
        rows, rays = used.nonzero()[0], rays[used]
        points = focals[photos[rows]] * rays[:, :2] / rays[:, 2:] + sizes[photos[rows]] / 2
        lines = np.full(len(photos), shapely.Polygon())
        return shapely.convex_hull(shapely.linestrings(points, indices=rows, out=lines))

    to_own = axes.transpose(0, 2, 1)
    near = axes[:, 2] @ axes[:, 2].T > np.cos(reach[:, None] + reach)
    behind, in_front = np.tril(near & (frames[:, None] == frames), -1).nonzero()
    borders = (_BORDER * (sizes / focals)[:, None]) @ axes[:, :2] + axes[:, 2:]
    borders /= np.linalg.norm(borders, axis=2, keepdims=True)
    rays = borders[in_front] @ to_own[behind]
    # The corners are enough if none is left out.
    is_corner = np.arange(len(_BORDER)) % 8 == 0
    used = is_corner | (rays[:, is_corner, 2] <= _LEAST_DEPTH).any(axis=1, keepdims=True)
    for photo, hull in zip(behind.tolist(), hulls(behind, rays, used), strict=True):
        areas[photo] -= hull

    edge = math.radians(windows[0].camera.fov / 2) - _RIM_INSET
    cut = np.flatnonzero((axes[:, 2, 2] <= np.cos(edge - reach)) | (edge <= reach))
    # The cone may run off the plane, so those of the photo's farthest rays that it holds close it.
    far, is_convex = _cone(math.acos(2 * _LEAST_DEPTH))[::8], edge <= math.pi / 2
    in_cone = (axes[cut, :, 2] @ far.T > math.cos(edge)) == is_convex
    rays = np.hstack([_cone(edge) @ to_own[cut], np.broadcast_to(far, (len(cut), *far.shape))])
    cones = hulls(cut, rays, np.hstack([np.ones((len(cut), len(_CIRCLE)), bool), in_cone]))
    areas[cut] = (shapely.intersection if is_convex else shapely.difference)(areas[cut], cones)
    return areas


def _cone(angle: float) -> np.ndarray:
    """Unit rays at this angle around the z axis."""
    return np.column_stack([_CIRCLE * math.sin(angle), np.full(len(_CIRCLE), math.cos(angle))])
