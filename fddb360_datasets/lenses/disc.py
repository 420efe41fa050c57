"""Finding a fisheye's image circle from the dark border around it."""

import cv2
import numpy as np

_SIDE = 512  # the frame is searched at this size
_LEVELS = (6, 12, 24, 48, 96)  # of brightness above the darkest part: where the disc may end
_NEAR = 1.5  # pixels between a circle and the edge points that lie on it
_TRIALS = 400
_SECTORS = 90
_SECTOR_ANGLES = np.linspace(0, 2 * np.pi, _SECTORS, endpoint=False)
_LEAST_ARC = 0.15  # of the circle that must lie on the edge
_MOST_OUTSIDE = 0.02  # of the bright part


def find_disc(frame: np.ndarray) -> tuple[float, float, float] | None:
    """The image circle of a fisheye frame, for `Camera.ideal`. The frame may cut it.

    Args:
        frame: H × W × 3 uint8, with a border that is darker than the picture.

    Returns:
        The centre's x and y and the radius, in pixels; None if no round edge shows.

    Example:
        >>> frame = cv2.circle(np.zeros((300, 480, 3), np.uint8), (250, 150), 200, (90, 90, 90), -1)
        >>> [round(number / 10) * 10 for number in find_disc(frame)]
        [250, 150, 200]
    """
    frame = np.asarray(frame)
    size = np.array(frame.shape[1::-1])
    small = np.maximum(size * min(_SIDE / size.max(), 1), 1).round().astype(int)
    brightness = cv2.resize(frame, small.tolist(), interpolation=cv2.INTER_AREA).max(axis=2)
    darkest = np.percentile(brightness, 2)
    fits = [_circle_around(brightness > darkest + level) for level in _LEVELS]
    arc, circle = max(fits, key=lambda fit: fit[0])
    if arc < _LEAST_ARC:
        return None
    scale = size / small
    x, y, radius = (circle * [*scale, scale.mean()]).round(1).tolist()
    return x, y, radius


def _circle_around(bright: np.ndarray) -> tuple[float, np.ndarray]:
    """The circle that holds the bright part and follows most of its edge; and the share on it."""
    # Opening removes a time stamp's letters.
    bright = cv2.morphologyEx(bright.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    contours, _ = cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    size = np.array(bright.shape[::-1])
    points = np.vstack([np.empty((0, 1, 2)), *contours])[:, 0] + 0.5
    edge = points[((points > 1) & (points < size - 1)).all(axis=1)]
    if len(edge) < 20:
        return 0.0, np.zeros(3)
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
    x, y, radius = circles.T[..., None]
    return np.hypot(points[:, 0] - x, points[:, 1] - y) - radius
