"""The windows that cover a camera's frame: parts of its panorama, and a flat one at each pole."""

import math
from numbers import Integral, Real

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.camera_window import CameraWindow
from fddb360_datasets.lenses.panorama import CoveringWindow, Panorama, mercator_rays

TILE_FOV, WHOLE = 80, 360  # degrees across a tile by default, and what asks for whole strips
LARGEST_SIDE = 4096
ZOOM = 1.3  # the panorama's pixels a radian on the horizon, over the lens's on its axis
LEVEL_ZOOM = 1.65  # for a level camera's strips: its frame is upright, so only enlarging gains
ASPECT = 4 / 3  # a tile's longer side over its shorter, at most
OVERLAP = 1 / 4  # of a tile's width: a smaller object is whole in some tile
# Degrees from the horizon, where the panorama enlarges twice. A detector of a fixed input size
# shrinks a deeper tile, and so misses the small objects, which are those near the horizon.
TILED_TO = 60
POLE_FOV = 100  # at most, since a wider flat window stretches what lies at its edge
# Whole strips: from and to which angle below the horizon, and the scale. The panorama enlarges
# towards a pole, so smaller scales take over there. The last strip shows large objects whole.
STRIPS = [(-34, 34, 1.0), (30, 57, 0.72), (-57, -30, 0.72), (-78, 78, 0.34)]
STRIP_OVERLAP = 8  # degrees at full scale, of a strip's two ends
STRIP_POLE_FOV = 64  # degrees across the window at a pole, which has half the full scale


def covering_windows(
    camera: Camera, fov: float | None = None, side: int | None = None
) -> list[CoveringWindow]:
    """Tiles that are `fov` degrees and `side` pixels wide, then a window at each pole in view.

    A `fov` of 360 gives whole strips in place of tiles, with `side` pixels for 90°.
    """
    fov = TILE_FOV if fov is None else fov
    if not isinstance(fov, Real) or not (30 <= fov <= 140 or fov == WHOLE):
        raise Fddb360Error(
            f"{argument('window_fov')} takes 30 to 140 degrees, or 360 for whole strips, "
            f"not {fov!r:.80}"
        )
    width = math.radians(90 if fov == WHOLE else fov)
    if side is None:
        level = 1 - abs(camera.down[2]) if fov == WHOLE else 0
        focal = camera.focal * (ZOOM + level * (LEVEL_ZOOM - ZOOM))
        side = int(np.clip(round(focal * width / 16) * 16, 64, 1024))
    if not isinstance(side, Integral) or not 32 <= side <= LARGEST_SIDE:
        raise Fddb360Error(
            f"{argument('window_side')} takes 32 to {LARGEST_SIDE:,} pixels, not {side!r:.80}"
        )
    windows = _strips(camera, side / width) if fov == WHOLE else _tiles(camera, width, int(side))
    if (pixels := sum(math.prod(window.size) for window in windows)) > limits.WINDOW_PIXELS:
        raise Fddb360Error(
            f"the windows' {pixels:,} pixels pass the limit of {limits.WINDOW_PIXELS:,}",
            f"Give a smaller {argument('window_side')}.",
        )
    return windows


def _tiles(camera: Camera, width: float, side: int) -> list[CoveringWindow]:
    """Tiles `width` radians wide, and the poles. All have one size, so a batch can be stacked."""
    # The band is low enough for one row of the default tiles, even where both poles are in view.
    tallest = ASPECT * max(width, math.radians(TILE_FOV))
    for depth in range(TILED_TO, 0, -1):
        seen = _seen(camera, -depth, depth)
        if not len(seen) or np.ptp(seen[:, 1]) <= tallest:
            break
    height = np.clip(np.ptp(seen[:, 1]) if len(seen) else width, width / ASPECT, width * ASPECT)
    focal, overlap = side / width, width * OVERLAP
    size = side, round(height * focal)
    windows: list[CoveringWindow] = []
    if len(seen):
        (left, top), (right, bottom) = seen.min(axis=0), seen.max(axis=0)
        if right - left >= math.tau:
            count = math.ceil(math.tau / (width - overlap) - 1e-6)
            lefts = np.arange(count) * math.tau / count - width / 2
        else:
            lefts = _starts(left, right, width, overlap)
        for y in _starts(top, bottom, height, overlap):
            azimuths = seen[(y <= seen[:, 1]) & (seen[:, 1] <= y + height), 0]
            in_view = [x for x in lefts if ((azimuths - x) % math.tau < width).any()]
            windows += [Panorama(camera, (x, y), focal, size) for x in in_view]
    reach = min(math.radians(90 - depth) + overlap, math.radians(POLE_FOV / 2))
    return windows + _poles(camera, depth, min(size) / 2 / math.tan(reach), size)


def _starts(low: float, high: float, length: float, overlap: float) -> np.ndarray:
    """Where the fewest tiles of a length begin, if they cover a range and overlap so much."""
    count = math.ceil((high - low - overlap) / (length - overlap) - 1e-6)
    if count <= 1:
        return np.array([(low + high - length) / 2])
    return np.linspace(low, high - length, count)


def _strips(camera: Camera, focal: float) -> list[CoveringWindow]:
    """The parts of the `STRIPS` that are in view, and the poles."""
    windows: list[CoveringWindow] = []
    overlap = math.radians(STRIP_OVERLAP)
    for top, bottom, scale in STRIPS:
        if len(seen := _seen(camera, top, bottom)):
            span = np.ptp(seen, axis=0)
            span[0] += overlap / scale if span[0] >= math.tau else 0
            width, height = np.ceil(span * focal * scale).astype(int).tolist()
            left, upper = seen.min(axis=0)
            windows.append(Panorama(camera, (left, upper), focal * scale, (width, height)))
    depth = max(bottom for _, bottom, _ in STRIPS)
    side = math.ceil(focal * math.tan(math.radians(STRIP_POLE_FOV / 2)))
    return windows + _poles(camera, depth, focal / 2, (side, side))


def _poles(camera: Camera, depth: float, focal: float, size: tuple[int, int]) -> list[CameraWindow]:
    """A flat window at each pole near which the camera sees past `depth` degrees."""
    fov = 2 * math.degrees(math.atan(max(size) / 2 / focal))
    return [
        camera.window(sign * camera.down, fov, size)
        for sign in (1, -1)
        if len(_seen(camera, sign * depth, sign * 89))
    ]


def _seen(camera: Camera, start: float, end: float) -> np.ndarray:
    """N × 2 places on the panorama's plane, in view between two angles below the horizon.

    They are the corners of each cell of a grid that the camera sees, and of the cells
    to its left and right.
    """
    angles = np.radians(np.linspace(start, end, 2 * round(abs(end - start)) + 1))
    turns = np.linspace(-math.pi, math.pi, 181)
    corners = np.dstack(np.meshgrid(turns, np.arcsinh(np.tan(angles))))
    first, opposite = corners[:-1, :-1], corners[1:, 1:]
    diagonal = np.array([first + share * (opposite - first) for share in (0.01, 0.99)])
    seen = camera.sees(mercator_rays(camera, diagonal)).any(axis=0)
    seen |= np.roll(seen, 1, axis=1) | np.roll(seen, -1, axis=1)
    return np.vstack([first[seen], opposite[seen]])
