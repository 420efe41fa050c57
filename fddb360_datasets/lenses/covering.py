"""Overlapping upright windows that cover a camera's frame."""

import math
from dataclasses import replace
from numbers import Integral, Real

import cv2
import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.camera_window import CameraWindow

FOV = 90  # degrees
LARGEST_SIDE = 4096
_FINEST = 1.6  # pixels of a frame to one of a window, on the axis, past which it is halved
_MARGIN = 0.08  # of a window's half side: each point lies this far inside some window


class PinholeWindows:
    """The `covering_windows` of a camera, ready to cut from frame after frame.

    A frame that is much finer than the windows is halved first. They share that work, which costs
    a quarter of antialiasing each on its own.
    """

    def __init__(self, camera: Camera, fov: float | None, side: int | None) -> None:
        self.windows, self._halvings = covering_windows(camera, fov, side), 0
        while camera.focal > _FINEST * self.windows[0].focal and min(camera.size) > 1:
            width, height = (length // 2 for length in camera.size)
            camera = camera.cropped((0, 0, 2 * width, 2 * height), (width, height))
            self._halvings += 1
        self._cutting = [replace(window, camera=camera) for window in self.windows]

    def cut(self, frame: np.ndarray) -> list[np.ndarray]:
        for _ in range(self._halvings):
            height, width = (length // 2 for length in frame.shape[:2])
            even = frame[: 2 * height, : 2 * width]
            frame = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
        return [window.cut(frame) for window in self._cutting]


def covering_windows(
    camera: Camera, fov: float | None = None, side: int | None = None
) -> list[CameraWindow]:
    """Square windows of `fov` degrees and `side` pixels: one on the axis, and rings around it."""
    fov = FOV if fov is None else fov
    if not isinstance(fov, Real) or not 30 <= fov <= 140:
        raise Fddb360Error(f"{argument('window_fov')} takes 30 to 140 degrees, not {fov!r:.80}")
    side = _matching_side(camera, fov) if side is None else side
    if not isinstance(side, Integral) or not 32 <= side <= LARGEST_SIDE:
        raise Fddb360Error(
            f"{argument('window_side')} takes 32 to {LARGEST_SIDE:,} pixels, not {side!r:.80}"
        )
    seen, reach = _seen_rays(camera), math.radians(fov / 2)
    edge = math.acos(seen[:, 2].min(initial=1))
    # The outer ring moves out only until it covers the rim, which leaves the most overlap inside.
    for outermost in edge - reach * np.linspace(1, 0.5, 16):
        directions = _directions(outermost, reach)
        # Where the frame cuts the field, a window may be the nearest to none of its pixels.
        needed = np.unique((seen @ directions.T).argmax(axis=1))
        windows = [camera.window(directions[index], fov, (side, side)) for index in needed]
        right, down, forward = np.array([window.axes @ seen.T for window in windows]).swapaxes(0, 1)
        inside = np.maximum(abs(right), abs(down)) < forward * math.tan(reach) * (1 - _MARGIN)
        if inside.any(axis=0).all():
            break
    if len(windows) * side**2 > limits.WINDOW_PIXELS:
        raise Fddb360Error(
            f"{len(windows)} windows of {side} × {side} pass the limit of "
            f"{limits.WINDOW_PIXELS:,} pixels",
            f"Give a smaller {argument('window_side')}.",
        )
    return windows


def _seen_rays(camera: Camera) -> np.ndarray:
    """Unit rays on a grid over the frame, and along the field's edge."""
    grid = np.meshgrid(*(np.linspace(0, length, 65) for length in camera.size))
    inner = camera.unproject(np.stack(grid, axis=-1).reshape(-1, 2))
    rim = _ring(math.radians(camera.fov / 2) - 1e-6, 360)
    return np.vstack([inner[~np.isnan(inner[:, 0])], rim[camera.sees(rim)]])


def _directions(outermost: float, reach: float) -> np.ndarray:
    """The axis, and rings out to this angle, for windows that reach so far from their centres."""
    rings = max(math.ceil(outermost / (1.35 * reach) - 0.1), 1) if outermost > 0 else 0
    directions = [_ring(0, 1)]
    for angle in np.linspace(0, outermost, rings + 1)[1:]:
        widest = math.sin(np.clip(math.pi / 2, angle - 0.7 * reach, angle + 0.7 * reach))
        directions.append(_ring(angle, max(2 * math.ceil(math.pi * widest / (1.3 * reach)), 4)))
    return np.vstack(directions)


def _ring(angle: float, count: int) -> np.ndarray:
    turns, across = np.linspace(0, 2 * math.pi, count, endpoint=False), math.sin(angle)
    x, y = across * np.cos(turns), across * np.sin(turns)
    return np.column_stack([x, y, np.full(count, math.cos(angle))])


def _matching_side(camera: Camera, fov: float) -> int:
    """The least multiple of 32, up to 1,024, at which a window keeps the detail on the axis."""
    side = 2 * camera.focal * math.tan(math.radians(fov / 2))
    return int(np.clip(math.ceil(side / 32 - 0.01) * 32, 64, 1024))
