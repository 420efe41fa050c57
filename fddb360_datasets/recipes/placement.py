"""Where photos go in a camera's field.

A photo takes the first direction, in its frame's order, at which its middle and its objects would
show. A frame fills from front to back, so the rest of a photo may slip behind its neighbours or
past the rim. Only boxes and sizes are read, never pixels.

A camera that looks down sees large objects below it and small ones toward the horizon. So there
the photos with the largest objects are laid outward from the point straight down, and then those
with the smallest along the horizon. Other cameras' frames fill outward from a random direction.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fddb360_datasets.kernels import kernel
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.camera_window import CameraWindow

FIRST_FOV = 60, 80  # degrees across a photo's longer side, at its first try
LEAST_FOV = 40  # at its third and last; less in proportion in a field under 150°
NARROW_FIELD = 100  # in a field of fewer degrees, the first try is narrower in proportion
LOOKS_DOWN = -30  # degrees of pitch, or fewer
NEAR_SHARE = 0.3  # of such a camera's field, which the photos with large objects fill
FAR_DEPRESSION = 15  # degrees below the horizon, at which the other photos are aimed first
OF_PHOTO, OF_BOX = 0.4, 0.8  # the middle parts that must show, as shares of the sides
MISFITS = 12  # photos that find no place, after which a frame is full
MAP_SIDE = 96  # cells across the equal-area map of the field's directions
_GRID = np.array([(x, y) for x in (-0.5, 0.5, 0) for y in (-0.5, 0.5, 0)])  # on a unit square

Layout = dict[int, CameraWindow]  # a frame's photos, by their places, from front to back


def layouts(
    camera: Camera,
    sizes: Sequence[tuple[int, int]],
    boxes: Sequence[np.ndarray],
    random: np.random.Generator,
) -> Iterator[Layout]:
    """Deal each photo to one frame.

    Args:
        camera: Whose field is filled.
        sizes: Each photo's width and height.
        boxes: Each photo's N × 4 xywh boxes that should show.
        random: Decides the order of the photos, their fields of view, and each frame's start.
    """
    looks_down, least = camera.pitch <= LOOKS_DOWN, least_fov(camera)
    ranks = random.normal(0, 0.3, len(sizes))  # so that each pass has another order
    if looks_down:
        ranks += [_log_size(each, size) for each, size in zip(boxes, sizes, strict=True)]
    probes = [_probes(each, size) for each, size in zip(boxes, sizes, strict=True)]
    waiting = deque(ranks.argsort().tolist())
    while waiting:
        start = camera.down + random.normal(0, 0.03, 3) if looks_down else random.normal(size=3)
        room = _Room(camera, start)
        layout: Layout = {}
        misfits: list[int] = []
        while waiting and len(misfits) < MISFITS:
            far = looks_down and room.taken >= NEAR_SHARE
            photo = waiting.popleft() if far else waiting.pop()
            widest = random.uniform(*FIRST_FOV) * min(camera.fov / NARROW_FIELD, 1)
            fovs = widest, (widest + least) / 2, least
            window = room.first_free(sizes[photo], probes[photo], fovs, far)
            if window is None and layout:
                misfits.append(photo)
            else:  # a photo that even an empty frame cannot hold goes on the axis
                layout[photo] = window or camera.window((0, 0, 1), least, sizes[photo])
                room.take(layout[photo])
        waiting = deque(sorted([*waiting, *misfits], key=lambda photo: ranks[photo]))
        yield layout


def least_fov(camera: Camera) -> float:
    """The fewest degrees across a photo's longer side."""
    return LEAST_FOV * min(camera.fov / 150, 1)


def _log_size(boxes: np.ndarray, size: tuple[int, int]) -> float:
    """The mean logarithm of the objects' sides, in lengths of the photo's longer side."""
    if not len(boxes):
        return math.log(0.2)  # a usual size, so that a photo with no object may go anywhere
    return float(np.log(boxes[:, 2:] / max(size)).mean())


class _Probes(NamedTuple):
    """What must show of a photo, in lengths of its longer side, from its centre."""

    points: np.ndarray  # M × 2, on its middle and boxes; the outermost first, which fail soonest
    outwards: np.ndarray  # M × 2: from its box's centre toward each point, or zero
    top: float  # the least y of the boxes' centres and of the photo's
    bottom: float


def _probes(boxes: np.ndarray, size: tuple[int, int]) -> _Probes:
    centres = (boxes[:, :2] + boxes[:, 2:] / 2 - np.divide(size, 2)) / max(size)
    on_boxes = centres[:, None] + OF_BOX / max(size) * boxes[:, None, 2:] * _GRID
    points = np.concatenate([_GRID * size * OF_PHOTO / max(size), on_boxes.reshape(-1, 2)])
    outwards = np.concatenate([0 * _GRID, *[_GRID] * len(boxes)])
    order, heights = np.argsort(-np.hypot(*points.T)), [0.0, *centres[:, 1].tolist()]
    return _Probes(points[order], outwards[order], min(heights), max(heights))


class _Room:
    """The directions of one frame that no photo covers yet, in order from the ray `start`."""

    def __init__(self, camera: Camera, start: np.ndarray) -> None:
        self._camera = camera
        self._scale, self._cells, self._axes = _field(camera)
        self._free = np.zeros(MAP_SIDE * MAP_SIDE, bool)
        self._free[self._cells] = True
        self._rays = np.ascontiguousarray(self._axes[:, 2].T)
        # Windows are aimed at every other cell, which is fine enough and takes half the time.
        aims = np.flatnonzero((self._cells + self._cells // MAP_SIDE) % 2 == 0)
        nearness = (start @ self._rays)[aims]
        off_horizon = abs(nearness - math.sin(math.radians(FAR_DEPRESSION)))
        self._orders = [aims[np.argsort(-nearness)], aims[np.argsort(off_horizon)]]  # near, far
        # On the plane of each direction's window, 1 / the y of the point straight down or up.
        self._poles = (camera.down @ self._rays) / (self._axes[:, 1] @ camera.down)

    @property
    def taken(self) -> float:
        """The share of the field that photos cover."""
        return 1 - int(np.count_nonzero(self._free)) / len(self._cells)

    def first_free(
        self, size: tuple[int, int], probes: _Probes, fovs: Sequence[float], far: bool
    ) -> CameraWindow | None:
        """The first window, at the first of these fields of view, that shows a photo's objects."""
        order = self._orders[far]
        order = self._orders[far] = order[self._free.take(self._cells.take(order))]
        poles = self._poles.take(order)
        towards_pole = np.maximum(poles * probes.top, poles * probes.bottom)
        padding = probes.outwards * (2 / self._scale)  # a cell, as the map is no finer
        for fov in fovs:
            span = 2 * math.tan(math.radians(fov / 2))
            upright = order[towards_pole < 1 / span]  # an object past a pole would hang head down
            points = probes.points * span + padding
            place = _first_showing(self._free, self._scale, self._axes, upright, points)
            if place >= 0:
                return self._camera.window(self._axes[place, 2], fov, size)
        return None

    def take(self, window: CameraWindow) -> None:
        """Mark the directions that a window covers as no longer free."""
        x, y, z = window.axes @ self._rays
        width, height = np.divide(window.size, 2 * window.focal)
        self._free[self._cells[(abs(x) <= width * z) & (abs(y) <= height * z)]] = False


@lru_cache(maxsize=8)
def _field(camera: Camera) -> tuple[float, np.ndarray, np.ndarray]:
    """The map's scale, the cells that the camera sees, and the axes of upright windows at them.

    The map is Lambert's: a ray θ off the axis lies `scale` × sin(θ / 2) cells from its centre.
    """
    pixels = np.dstack(np.meshgrid(*np.linspace(0, camera.size, 33).T))
    depths = camera.unproject(pixels)[..., 2]
    rim_shows = np.isnan(depths).any()
    edge = math.radians(camera.fov / 2) if rim_shows else math.acos(depths.min())
    scale = MAP_SIDE / 2 / math.sin(edge / 2)
    y, x = (np.indices((MAP_SIDE, MAP_SIDE)).reshape(2, -1) + (1 - MAP_SIDE) / 2) / scale
    squared = x * x + y * y
    stretch = 2 * np.sqrt(np.maximum(1 - squared, 0))
    rays = np.column_stack([x * stretch, y * stretch, 1 - 2 * squared])
    seen = camera.sees(rays) & (squared < 1)
    seen[squared.argmin()] = True  # so that even a frame of one pixel has a place
    forward = rays[seen]
    right = np.cross(camera.down, forward)
    right /= np.linalg.norm(right, axis=1, keepdims=True)
    return scale, np.flatnonzero(seen), np.stack([right, np.cross(forward, right), forward], axis=1)


@kernel
def _first_showing(
    free: np.ndarray, scale: float, axes: np.ndarray, places: np.ndarray, points: np.ndarray
) -> int:
    """The first of these places in `axes` at which all points of the plane are free, or −1."""
    for place in places:
        for k in range(len(points)):
            across, down = points[k, 0], points[k, 1]
            x = axes[place, 0, 0] * across + axes[place, 1, 0] * down + axes[place, 2, 0]
            y = axes[place, 0, 1] * across + axes[place, 1, 1] * down + axes[place, 2, 1]
            z = axes[place, 0, 2] * across + axes[place, 1, 2] * down + axes[place, 2, 2]
            length = math.sqrt(x * x + y * y + z * z)
            stretch = scale / math.sqrt(2 * length * (length + z))
            column, row = x * stretch + MAP_SIDE / 2, y * stretch + MAP_SIDE / 2
            on_map = 0 <= column < MAP_SIDE and 0 <= row < MAP_SIDE
            if not (on_map and free[int(row) * MAP_SIDE + int(column)]):
                break
        else:
            return place
    return -1
