"""A camera's panorama: a Mercator picture about the direction of gravity.

Its plane has x = azimuth and y = asinh(tan(angle below the horizon)), both in radians. Every
column is upright, and a small object has the shape that it would have in a window aimed at it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.camera_window import CameraWindow
from fddb360_datasets.lenses.window import Window

Tables = tuple[np.ndarray, np.ndarray]  # for `cv2.remap`
_FINEST = 1.4  # pixels of a frame to one of the panorama, past which the frame is halved
_ROWS = 16  # mapped at a time, so that NumPy's arrays stay small
_AROUND = np.linspace(0, math.tau, 16, endpoint=False)  # within 2% of an ellipse's bounds
_WIDEST = math.radians(65)  # of an outline, to each side; a flat window holds little more


def level_axes(camera: Camera) -> np.ndarray:
    """3 × 3. Its rows are right, down along gravity, and level ahead, as the camera's rays."""
    _, y, z = camera.down
    return np.array([[1, 0, 0], [0, y, z], [0, -z, y]])


def mercator_rays(camera: Camera, places: np.ndarray) -> np.ndarray:
    """The camera's rays (..., 3) through places (..., 2) of the plane. Lengths vary."""
    x, y = places[..., 0], places[..., 1]
    return np.stack([np.sin(x), np.sinh(y), np.cos(x)], axis=-1) @ level_axes(camera)


def mercator_places(camera: Camera, rays: np.ndarray) -> np.ndarray:
    """The places (..., 2) of rays (..., 3) on the plane, with x from −π to π."""
    right, down, ahead = np.moveaxis(rays @ level_axes(camera).T, -1, 0)
    slope = down / np.maximum(np.hypot(right, ahead), 1e-12)
    return np.stack([np.arctan2(right, ahead), np.arcsinh(slope)], axis=-1)


def outlines_in(camera: Camera, boxes: np.ndarray) -> np.ndarray:
    """N × 16 × 3 rays around the objects that fill N boxes on the plane.

    Each is an ellipse in a flat window aimed at it. An ellipse in the box itself would be too
    wide, as the panorama fans out towards a pole.
    """
    x, y, width, height = boxes.T[..., None]
    top, bottom = np.arctan(np.sinh([y, y + height]))
    middle, half = (top + bottom) / 2, (bottom - top) / 2
    spread = np.sqrt(np.cos(top) * np.cos(bottom)) / np.cos(half)
    right = np.cos(_AROUND) * np.tan(np.minimum(width / 2, _WIDEST)) * spread
    down = np.sin(_AROUND) * np.tan(half)
    ahead = np.cos(middle) - down * np.sin(middle)
    down = np.sin(middle) + down * np.cos(middle)
    cos, sin = np.cos(x + width / 2), np.sin(x + width / 2)
    rays = np.stack([right * cos + ahead * sin, down, ahead * cos - right * sin], axis=-1)
    return rays @ level_axes(camera)


def _tables(to_source: Callable, size: tuple[int, int], halvings: int = 0) -> Tables:
    """Fixed-point tables, from a map of a new picture's points to its source before halving."""
    width, height = size
    places = np.empty((height, width, 2), np.float32)
    for top in range(0, height, _ROWS):
        centres = np.dstack(np.meshgrid(np.arange(width), np.arange(height)[top : top + _ROWS]))
        places[top : top + _ROWS] = to_source(centres + 0.5) / 2**halvings - 0.5
    places[~(abs(places) < 2**15)] = -2  # NaN too; any place outside the source gives black
    return cv2.convertMaps(places, None, cv2.CV_16SC2)  # type: ignore[call-overload]


@dataclass(frozen=True, eq=False)
class Panorama:
    """A rectangle of the plane as a `Window`. It may be wider than one turn.

    Attributes:
        camera: Whose frame it lies in.
        corner: The place of its top left on the plane.
        focal: Pixels for each unit of the plane, which is a radian along the horizon.
        size: The picture's width and height.
    """

    camera: Camera
    corner: tuple[float, float]
    focal: float
    size: tuple[int, int]

    @property
    def frame_size(self) -> tuple[int, int]:
        return self.camera.size

    @property
    def box(self) -> np.ndarray:
        """Its x, y, width and height on the plane."""
        return np.array([*self.corner, *np.divide(self.size, self.focal)])

    def rays(self, points: ArrayLike) -> np.ndarray:
        """The camera's rays (..., 3) through points (..., 2) of the picture. Lengths vary."""
        return mercator_rays(self.camera, np.divide(points, self.focal) + self.corner)

    def to_frame(self, points: ArrayLike) -> np.ndarray:
        """Where points (..., 2) of the picture lie in the frame; NaN outside the field."""
        return self.camera.project(self.rays(points))

    def to_flat(self, points: ArrayLike) -> np.ndarray:
        """Where points (..., 2) of the frame lie, within half a turn of the picture's middle."""
        places = mercator_places(self.camera, self.camera.unproject(points)) - self.corner
        places[..., 0] -= math.tau * np.round((places[..., 0] - self.box[2] / 2) / math.tau)
        return places * self.focal

    def cut(self, frame: np.ndarray) -> np.ndarray:
        """The picture that a frame shows, as `cut_all` gives it; black where it has none."""
        return cut_all([self], frame)[0]

    def paste(self, picture: np.ndarray) -> np.ndarray:
        """A black frame with this picture in its place, by bilinear sampling."""
        return cv2.remap(picture, *_tables(self.to_flat, self.frame_size), cv2.INTER_LINEAR)

    paste_mask = Window.paste_mask


CoveringWindow = Panorama | CameraWindow


def cut_all(windows: Sequence[CoveringWindow], frame: np.ndarray) -> list[np.ndarray]:
    """The pictures that a frame shows in some windows. Their tables are kept for the next frame.

    Sampling is bilinear, so a frame that is much finer than the first window is halved first.
    """
    halvings, fineness = 0, windows[0].camera.focal / windows[0].focal
    while fineness > _FINEST * 2**halvings and min(frame.shape[:2]) > 1:
        height, width = (length // 2 for length in frame.shape[:2])
        even, halvings = frame[: 2 * height, : 2 * width], halvings + 1
        frame = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
    return [cv2.remap(frame, *each, cv2.INTER_LINEAR) for each in _kept(tuple(windows), halvings)]


@lru_cache(maxsize=4)
def _kept(windows: tuple[CoveringWindow, ...], halvings: int) -> list[Tables]:
    return [_tables(window.to_frame, window.size, halvings) for window in windows]
