"""Where photos go in a camera's field.

A frame fills from front to back, so a new photo never hides an object that is already placed. It
is aimed so that its own objects fall on free directions, while its background may slip behind its
neighbours or past the rim. Only boxes and sizes are read, never pixels.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fddb360_datasets.kernels import inlined, kernel
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.camera_window import CameraWindow

PHOTO_FOV = 50, 80  # degrees across a photo's longer side
NARROW_FIELD = 100  # in a field of fewer degrees, photos are narrower in proportion
MAP_SIDE = 96  # cells across the equal-area map of the field's directions
MOST_OBJECTS = 32  # of a crowded photo, this many at random stand for all
AIMS, NUDGES = 48, 48  # directions tried anywhere, and then near the best
MISFITS = 6  # photos in a row that find no place, after which a frame is full
MOST_LOST = 0.1  # of a photo's objects
LEAST_SHOWN = 0.3  # of a photo's area
# A direction scores the share of the photo that shows, and these for each share of:
SNUG = 0.6  # the band around it that is taken, since a gap there would stay black
HIDDEN = -1.0  # its objects' area that is hidden
LOST = -2.0  # its objects that lose much, or their head
INVERTED = -1.0  # its objects that lie past the point straight down or up, and so hang head down


def _lattice(steps: Sequence[float]) -> np.ndarray:
    """The points of a square grid, row by row."""
    return np.array([(x, y) for y in steps for x in steps])


# Points that are looked up in the map: of a box, from its corner; of a photo, from its centre.
_IN_BOX = _lattice([0.1, 0.5, 0.9])
_HEAD, _MIDDLE = 1, 4  # places among those
_IN_PHOTO = _lattice([-0.44, -0.27, -0.09, 0.09, 0.27, 0.44])
_AROUND = _lattice([-0.54, -0.27, 0, 0.27, 0.54])
_AROUND = _AROUND[abs(_AROUND).max(axis=1) > 0.5]


def layouts(
    camera: Camera,
    sizes: Sequence[tuple[int, int]],
    boxes: Sequence[np.ndarray],
    random: np.random.Generator,
) -> Iterator[dict[int, CameraWindow]]:
    """Deal each photo to one frame. A frame is its photos' places in `sizes`, and their windows.

    Args:
        camera: Whose field is filled.
        sizes: Each photo's width and height.
        boxes: Each photo's N × 4 xywh boxes that should show.
        random: Decides the order, the fields of view and the directions tried.
    """
    probes = [_probes(each, size, random) for each, size in zip(boxes, sizes, strict=True)]
    waiting = deque(random.permutation(len(sizes)).tolist())
    while waiting:
        room, misfits = _Room(camera), []
        layout: dict[int, CameraWindow] = {}
        in_a_row = 0
        while waiting and in_a_row < MISFITS and not (layout and room.full):
            photo = waiting.popleft()
            window, fits = room.aim(sizes[photo], probes[photo], random, first=not layout)
            if fits or not layout:
                room.take(window)
                layout[photo], in_a_row = window, 0
            else:
                misfits.append(photo)
                in_a_row += 1
        waiting.extendleft(reversed(misfits))
        yield layout


def photo_fovs(camera: Camera) -> tuple[float, float]:
    """The least and greatest degrees across a photo's longer side."""
    scale = min(camera.fov / NARROW_FIELD, 1)
    return PHOTO_FOV[0] * scale, PHOTO_FOV[1] * scale


def _probes(boxes: np.ndarray, size: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    """N × 9 × 2 points of the objects, from the photo's centre, in lengths of its longer side."""
    if len(boxes) > MOST_OBJECTS:
        boxes = boxes[random.permutation(len(boxes))[:MOST_OBJECTS]]
    return (boxes[:, None, :2] + boxes[:, None, 2:] * _IN_BOX - np.divide(size, 2)) / max(size)


class _Room:
    """The directions of one frame that no photo covers yet."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._scale, self._cells, self._rays = _field(camera)
        self._free = np.zeros(MAP_SIDE * MAP_SIDE, np.uint8)
        self._free[self._cells] = 1

    @property
    def full(self) -> bool:
        return not len(self._cells)

    def aim(
        self, size: tuple[int, int], probes: np.ndarray, random: np.random.Generator, first: bool
    ) -> tuple[CameraWindow, bool]:
        """The best window found for a photo, and whether enough of it and its objects shows."""
        camera = self._camera
        fov = random.uniform(*photo_fovs(camera))
        span = 2 * math.tan(math.radians(fov / 2))
        sides = np.multiply(size, span / max(size))
        points = probes * span, _IN_PHOTO * sides, _AROUND * sides
        # The first photo would always be snug against the rim, and the middle be filled last.
        snug = SNUG * random.uniform(-1, 1) if first else SNUG
        draws = random.random((AIMS + NUDGES, 3))
        direction, lost, shown = _search(
            self._free, self._scale, self._rays, camera.down, *points, snug, draws
        )
        return camera.window(direction, fov, size), lost <= MOST_LOST and shown >= LEAST_SHOWN

    def take(self, window: CameraWindow) -> None:
        """Mark the directions that a window covers as no longer free."""
        x, y, z = window.axes @ self._rays
        width, height = np.divide(window.size, 2 * window.focal)
        outside = (abs(x) > width * z) | (abs(y) > height * z)
        self._free[self._cells] = outside
        self._cells, self._rays = self._cells[outside], self._rays.compress(outside, axis=1)


@lru_cache(maxsize=8)
def _field(camera: Camera) -> tuple[float, np.ndarray, np.ndarray]:
    """The map's scale, the cells that the camera sees, and their unit rays, 3 × N.

    The map is Lambert's: a ray θ off the axis lies `scale` × sin(θ / 2) cells from its centre.
    """
    pixels = _lattice(np.linspace(0, 1, 33).tolist()) * camera.size
    depths = camera.unproject(pixels)[:, 2]
    rim_shows = np.isnan(depths).any()
    edge = math.radians(camera.fov / 2) if rim_shows else math.acos(depths.min())
    scale = MAP_SIDE / 2 / math.sin(edge / 2)
    x, y = (_lattice(range(MAP_SIDE)).T + (1 - MAP_SIDE) / 2) / scale
    squared = x * x + y * y
    stretch = 2 * np.sqrt(np.maximum(1 - squared, 0))
    rays = np.array([x * stretch, y * stretch, 1 - 2 * squared])
    seen = camera.sees(rays.T) & (squared < 1)
    seen[squared.argmin()] = True  # so that even a frame of one pixel has a place
    return scale, np.flatnonzero(seen), rays.compress(seen, axis=1)


@inlined
def _upright(x: float, y: float, z: float, gravity: np.ndarray) -> Any:
    """The right, down and forward rays of a window with this direction, as in `Camera.window`."""
    length = math.sqrt(x * x + y * y + z * z)
    x, y, z = x / length, y / length, z / length
    a, b, c = gravity[1] * z - gravity[2] * y, gravity[2] * x, -gravity[1] * x
    length = math.sqrt(a * a + b * b + c * c) + 1e-30
    a, b, c = a / length, b / length, c / length
    return (a, b, c), (y * c - z * b, z * a - x * c, x * b - y * a), (x, y, z)


@inlined
def _ray(axes: Any, x: float, y: float) -> tuple[float, float, float]:
    """The ray through a point of the plane of a window with these `_upright` axes."""
    (a, b, c), (d, e, f), (g, h, i) = axes
    return a * x + d * y + g, b * x + e * y + h, c * x + f * y + i


@kernel
def _free_share(free: np.ndarray, scale: float, axes: Any, points: np.ndarray) -> float:
    """The share of a window's N × 2 points whose directions are free."""
    count = 0
    for k in range(len(points)):
        x, y, z = _ray(axes, points[k, 0], points[k, 1])
        length = math.sqrt(x * x + y * y + z * z)
        stretch = scale / math.sqrt(2 * length * (length + z))
        column, row = x * stretch + MAP_SIDE / 2, y * stretch + MAP_SIDE / 2
        if 0 <= column < MAP_SIDE and 0 <= row < MAP_SIDE:
            count += free[int(row) * MAP_SIDE + int(column)]
    return count / len(points)


@kernel
def _search(
    free: np.ndarray,
    scale: float,
    rays: np.ndarray,
    gravity: np.ndarray,
    objects: np.ndarray,
    inside: np.ndarray,
    around: np.ndarray,
    snug: float,
    draws: np.ndarray,
) -> tuple[tuple[float, float, float], float, float]:
    """The best direction, with the share of the objects lost and of the photo shown there.

    `objects`, `inside` and `around` are points on the photo's plane, one unit from the camera: of
    its objects, of itself, and of the band around it. `draws` has three random numbers an attempt.
    """
    count = max(len(objects), 1)
    centre_x, centre_y = objects[..., 0].sum() / (9 * count), objects[..., 1].sum() / (9 * count)
    best, best_axes, best_lost, best_shown = -np.inf, _upright(0.0, 0.0, 1.0, gravity), 1.0, 0.0
    for attempt in range(len(draws)):
        if attempt < AIMS:  # put the objects' centre on a free cell
            cell = int(draws[attempt, 0] * rays.shape[1])
            axes = _upright(rays[0, cell], rays[1, cell], rays[2, cell], gravity)
            x, y, z = _ray(axes, -centre_x, -centre_y)
        else:  # nudge the best direction, by less each time
            step = 2 * max(around[-1, 0], around[-1, 1]) * 0.95 ** (attempt - AIMS)
            across, down = draws[attempt, 1] - 0.5, draws[attempt, 2] - 0.5
            x, y, z = _ray(best_axes, step * across, step * down)
        axes = _upright(x, y, z, gravity)
        shown = _free_share(free, scale, axes, inside)
        score = shown + snug * (1 - _free_share(free, scale, axes, around))
        lost = 0.0
        # How far gravity runs down the photo, and along its axis.
        fall = gravity[1] * axes[1][1] + gravity[2] * axes[1][2]
        ahead = gravity[1] * axes[2][1] + gravity[2] * axes[2][2]
        for k in range(len(objects)):
            if score <= best:
                break
            hidden = 1 - _free_share(free, scale, axes, objects[k])
            head = objects[k, _HEAD : _HEAD + 1]
            spoilt = hidden > 0.4 or (hidden > 0 and _free_share(free, scale, axes, head) == 0)
            inverted = fall * (1 + objects[k, _MIDDLE, 0] ** 2) < ahead * objects[k, _MIDDLE, 1]
            score += (HIDDEN * hidden + LOST * spoilt + INVERTED * inverted) / count
            lost += spoilt / count
        if score > best:
            best, best_axes, best_lost, best_shown = score, axes, lost, shown
    return best_axes[2], best_lost, best_shown
