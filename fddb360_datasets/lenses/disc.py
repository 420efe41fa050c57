"""Finding a fisheye's image circle from the dark border around it."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL.Image import Image

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.frames import Paths, find_files, read_frames, sample_frames
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.projections import rising_part

Disc = tuple[float, float, float]  # the centre's x and y and the radius, in pixels

_SIDE = 512  # the frame is searched at this size
_LEVELS = (6, 12, 24, 48, 96)  # of brightness above the darkest part: where the disc may end
_NEAR = 1.5  # pixels between a circle and the edge points that lie on it
_TRIALS = 400
_SECTORS = 90
_SECTOR_ANGLES = np.linspace(0, 2 * np.pi, _SECTORS, endpoint=False)
_LEAST_ARC = 0.15  # of the circle that must lie on the edge
_MOST_OUTSIDE = 0.02  # of the bright part
_SHARP = 0.35  # of the picture's brightness: the least fall at a lens's edge, over 6% of the radius
_TOLERANCE = 0.05  # of the radius: how far one camera's discs may differ, and a disc's two axes
_LEAST_OVAL_ARC = 0.3  # of an oval that must lie on the edge; ordinary photos stay below it
_OVAL_LEAD = 1.5  # times as much of an oval as of any circle must lie on the edge


class _Look(NamedTuple):
    """What one frame shows of the disc."""

    place: str
    brightness: np.ndarray  # at most _SIDE pixels a side, and above the frame's darkest part
    scale: np.ndarray  # the frame's pixels in one of those, across and down
    circle: Any  # the x, y and radius there of the bright part's round edge, or None
    arc: float  # the share of the best circle that lies on the edge


def find_disc(frame: np.ndarray | Image | Paths) -> Disc | None:
    """The image circle of a fisheye camera, for `Camera.ideal`. The frame may cut it.

    Args:
        frame: H × W × 3 uint8, with a border that is darker than the picture. Or images, videos or
            folders, as `detect_frames` takes. The disc then comes from frames spread over them
            all, so dark ones do no harm.

    Returns:
        The centre's x and y and the radius, in the first frame's pixels; None if no round edge
        shows.

    Raises:
        Fddb360Error: The frames show different discs or an oval, or none has a sharp edge.

    Example:
        >>> frame = cv2.circle(np.zeros((300, 480, 3), np.uint8), (250, 150), 200, (90, 90, 90), -1)
        >>> [round(number / 10) * 10 for number in find_disc(frame)]
        [250, 150, 200]
    """
    return _find_disc(frame, square_pixels=True)


def _find_disc(frame: np.ndarray | Image | Paths, square_pixels: bool) -> Disc | None:
    """An ideal lens needs square pixels. A calibration holds their shape, so it takes an oval."""
    looks = _looks(frame)
    if square_pixels and looks:
        _refuse_oval(looks)
    if isinstance(frame, np.ndarray | Image):
        return None if looks[0].circle is None else _in_pixels(looks[0].circle, looks[0])
    round_ones = [look for look in looks if look.circle is not None]
    if not round_ones:
        return None
    remedy = f"give the camera's {argument('disc')}, or for a calibration its {argument('fov')}."
    # The light of an infrared lamp is round too, but it fades softly, and inside the disc.
    sharp = [look for look in round_ones if _is_sharp(look, look.circle)]
    if not sharp:
        x, y, radius = _in_pixels(round_ones[0].circle, round_ones[0])
        raise Fddb360Error(
            f"{round_ones[0].place} fades to black in a soft circle ({x:g},{y:g},{radius:g}), "
            "which may be the lens's edge or a lamp's light",
            f"Add a frame that is lit to its rim, or {remedy}",
        )
    circles = np.array([look.circle for look in sharp])
    median = np.median(circles, axis=0)
    typical = sharp[abs(circles - median).sum(axis=1).argmin()]
    for look in looks:
        if _contradicts(look, typical.circle):
            raise Fddb360Error(
                f"{typical.place} and {look.place} show different image circles",
                f"Run each camera's frames apart. If they are one camera's, {remedy}",
            )
    return _in_pixels(median, typical)


def with_lit_field(camera: Camera, frames: np.ndarray | Paths) -> Camera:
    """The camera with its field settled: as stated, or else as wide as its frames' disc.

    A default field is never narrowed. Frames with no dark border are lit to their corners. No
    frames settle nothing, and nor does one array that is dark outside the field, as at night.
    """
    telling = _is_lit_past_field(camera, frames) if isinstance(frames, np.ndarray) else frames
    if camera.fov_stated or not telling:
        return camera
    one = frames if isinstance(frames, np.ndarray) else next(read_frames(find_files(frames))).pixels
    disc = _find_disc(frames, square_pixels=False) or disc_through_corners(one.shape[1::-1])
    ring = _ring(disc) * camera.size[0] / one.shape[1]
    angles, radii = rising_part(camera.model, camera.coefficients)
    radius = np.median(camera.radius(ring)) * camera.curve.radii[-1]
    fov = math.floor(math.degrees(2 * np.interp(radius, radii, angles)) * 10) / 10
    return replace(camera, fov=fov if fov > camera.fov + 1 else camera.fov, fov_stated=True)


def disc_through_corners(size: tuple[int, ...]) -> Disc:
    return size[0] / 2, size[1] / 2, math.hypot(*size) / 2


def _is_lit_past_field(camera: Camera, frame: np.ndarray) -> bool:
    """Whether a quarter of the frame's ring just outside the field is bright. It is quick."""
    (a, b, x), (c, d, y) = camera.matrix
    on_plane = _ring((0, 0, 1.01 * camera.curve.radii[-1]))
    ring = (on_plane @ [[a, c], [b, d]] + (x, y)) * frame.shape[1] / camera.size[0]
    columns, rows = ring[((ring >= 0) & (ring < frame.shape[1::-1])).all(axis=1)].astype(int).T
    return bool((frame[rows, columns].max(axis=1) > _LEVELS[2]).sum() > len(rows) / 4)


def _looks(frames: np.ndarray | Image | Paths) -> list[_Look]:
    """Search one array, or a sample of the frames that have the first one's shape."""
    if isinstance(frames, np.ndarray | Image):
        return [_look("the frame", np.asarray(frames))]
    files = find_files(frames)
    size = next(read_frames(files)).size
    return [
        _look(each.place, each.pixels, size)
        for each in sample_frames(files)
        if math.isclose(each.size[0] / each.size[1], size[0] / size[1], rel_tol=0.01)
    ]


def _look(place: str, pixels: np.ndarray, size: tuple[int, int] | None = None) -> _Look:
    """Search one frame, as if it had this width and height."""
    full = np.array(size or pixels.shape[1::-1])
    small = np.maximum(full * min(_SIDE / full.max(), 1), 1).round().astype(int)
    pixels = cv2.resize(pixels, small.tolist(), interpolation=cv2.INTER_AREA)
    brightness = pixels.max(axis=2).astype(np.float32)
    brightness -= np.percentile(brightness, 2)
    fits = [_circle_around(brightness > level) for level in _LEVELS]
    arc, circle = max(fits, key=lambda fit: fit[0])
    return _Look(place, brightness, full / small, circle if arc >= _LEAST_ARC else None, arc)


def _refuse_oval(looks: list[_Look]) -> None:
    """Refuse frames if an oval fits the brightest one's edge far better than any circle does."""
    look = max(looks, key=lambda each: float(each.brightness.mean()))
    least = max(_LEAST_OVAL_ARC, _OVAL_LEAD * max(each.arc for each in looks))
    arc, stretch = max(_oval_around(look.brightness > level) for level in _LEVELS)
    if arc > least and abs(stretch - 1) > _TOLERANCE:
        raise Fddb360Error(
            f"{look.place} is stretched: its image circle is an oval, about {stretch:.1f} times as "
            "wide as high, and an ideal lens needs a round one",
            "Resize the frames until it is round, or use a calibration. "
            f"If it is round, give the camera's {argument('disc')}.",
        )


def _in_pixels(circle: np.ndarray, look: _Look) -> Disc:
    x, y, radius = (circle * [*look.scale, look.scale.mean()]).round(1).tolist()
    return x, y, radius


def _contradicts(look: _Look, circle: np.ndarray) -> bool:
    """Whether a frame lacks this circle's edge, and has another or is bright outside it."""
    if _is_sharp(look, circle):
        return False
    if _is_sharp(look, look.circle):
        return bool(abs(look.circle - circle).max() > _TOLERANCE * circle[2])
    outside = _along(look, circle, 1.1)
    return bool(np.isfinite(outside).any() and np.nanmedian(outside) > _LEVELS[3])


def _is_sharp(look: _Look, circle: np.ndarray | None) -> bool:
    """Whether brightness falls steeply across a quarter of the circle's arc in the frame."""
    if circle is None:
        return False
    falls = _along(look, circle, 0.96) - _along(look, circle, 1.02)
    inside = np.nanmedian([_along(look, circle, share) for share in (0.3, 0.5, 0.7)])
    return bool(np.isfinite(falls).any() and np.nanpercentile(falls, 75) > _SHARP * max(inside, 6))


def _along(look: _Look, circle: np.ndarray, share: float) -> np.ndarray:
    """The brightness around a circle at this share of its radius; NaN outside the frame."""
    points = _ring(circle * [1, 1, share]).astype(np.float32)[None] - 0.5
    return cv2.remap(look.brightness, points, None, cv2.INTER_NEAREST, borderValue=math.nan)[0]


def _ring(circle: Any) -> np.ndarray:
    x, y, radius = circle
    return np.column_stack(
        [x + radius * np.cos(_SECTOR_ANGLES), y + radius * np.sin(_SECTOR_ANGLES)]
    )


def _circle_around(bright: np.ndarray) -> tuple[float, np.ndarray]:
    """The circle that holds the bright part and follows most of its edge; and the share on it."""
    bright, edge = _part_and_edge(bright)
    if len(edge) < 20:
        return 0.0, np.zeros(3)
    size = np.array(bright.shape[::-1])
    edge = edge[:: len(edge) // 2000 + 1]
    inner = np.argwhere(bright[::8, ::8])[:, ::-1] * 8 + 0.5

    def scores(circles: np.ndarray) -> np.ndarray:
        central = (abs(circles[:, :2] / size - 0.5) < 0.25).all(axis=1)
        spilled = (_outside(circles, inner) > 2 * _NEAR).sum(axis=1) > _MOST_OUTSIDE * len(inner)
        return _arcs(circles, edge) * (central & ~spilled & (circles[:, 2] > size.min() / 4))

    circles = _fitted(edge[np.random.default_rng(0).integers(len(edge), size=(_TRIALS, 3))])
    circle = circles[scores(circles).argmax()]
    for _ in range(3):
        circle = _fitted(edge[None, abs(_outside(circle[None], edge)[0]) < _NEAR])[0]
    # A contour runs through the centres of the last bright pixels.
    return scores(circle[None])[0], circle + np.array([0, 0, 0.5])


def _oval_around(bright: np.ndarray) -> tuple[float, float]:
    """The share of an oval that lies on the bright part's edge; and its width over its height."""
    _, edge = _part_and_edge(bright)
    if len(edge) < 20:
        return 0.0, 1.0
    # An oval is x² + (stretch · y)² = ax + by + c. The hull leaves out dark things at the rim.
    x, y = cv2.convexHull(edge.astype(np.float32))[:, 0].T.astype(float)
    terms = np.column_stack([-y * y, x, y, np.ones_like(x)])
    stretch = math.sqrt(np.clip(np.linalg.lstsq(terms, x * x, rcond=None)[0][0], 1 / 9, 9))
    across, down = min(1 / stretch, 1), min(stretch, 1)
    rounded = cv2.resize(bright.view(np.uint8), None, fx=across, fy=down)
    return _circle_around(rounded > 0)[0], stretch


def _part_and_edge(bright: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bright part without a time stamp's letters, and its edge's points inside the frame."""
    bright = cv2.morphologyEx(bright.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    contours, _ = cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    size = np.array(bright.shape[::-1])
    points = np.vstack([np.empty((0, 1, 2)), *contours])[:, 0] + 0.5
    return bright, points[((points > 1) & (points < size - 1)).all(axis=1)]


def _arcs(circles: np.ndarray, edge: np.ndarray) -> np.ndarray:
    """The share of each circle that lies on the edge. An arc on one side alone counts for less."""
    circle, point = np.nonzero(abs(_outside(circles, edge)) < _NEAR)
    x, y = (edge[point] - circles[circle, :2]).T
    hit = np.zeros((len(circles), _SECTORS))
    hit[circle, np.floor(np.arctan2(y, x) / (2 * np.pi) * _SECTORS).astype(int)] = 1
    # The directions of sectors that lie all around cancel out, and those on one side add up.
    one_sided = np.hypot(hit @ np.cos(_SECTOR_ANGLES), hit @ np.sin(_SECTOR_ANGLES))
    return (hit.sum(axis=1) - one_sided) / _SECTORS


def _fitted(points: np.ndarray) -> np.ndarray:
    """K × 3 least-squares circles through K sets of points."""
    terms = np.dstack([2 * points, np.ones(points.shape[:2])])
    x, y, rest = (np.linalg.pinv(terms) @ (points**2).sum(axis=2, keepdims=True))[..., 0].T
    return np.column_stack([x, y, np.sqrt(abs(rest + x * x + y * y))])


def _outside(circles: np.ndarray, points: np.ndarray) -> np.ndarray:
    """K × N: how far each point lies outside each circle."""
    x, y, radius = circles.T.astype(np.float32)[..., None]
    across, down = points.T.astype(np.float32)
    return np.sqrt((across - x) ** 2 + (down - y) ** 2) - radius
