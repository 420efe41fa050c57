"""Overlapping upright windows that cover a camera's frame."""

import math
from numbers import Integral, Real

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.camera_window import CameraWindow

FOV = 90  # degrees
LARGEST_SIDE = 4096


def covering_windows(
    camera: Camera, fov: float | None = None, side: int | None = None
) -> list[CameraWindow]:
    """Square windows of `fov` degrees and `side` pixels: one on the axis, and rings around it."""
    fov = FOV if fov is None else fov
    if not isinstance(fov, Real) or not 30 <= fov <= 140:
        raise Fddb360Error(f"{argument('window_fov')} takes 30 to 140 degrees, not {fov!r:.80}.")
    side = _matching_side(camera, fov) if side is None else side
    if not isinstance(side, Integral) or not 32 <= side <= LARGEST_SIDE:
        raise Fddb360Error(
            f"{argument('window_side')} takes 32 to {LARGEST_SIDE:,} pixels, not {side!r:.80}."
        )
    grid = np.meshgrid(*(np.linspace(0, length, 65) for length in camera.size))
    seen = camera.unproject(np.stack(grid, axis=-1).reshape(-1, 2))
    seen = seen[~np.isnan(seen[:, 0])]
    reach = math.radians(fov / 2)
    outermost = math.acos(seen[:, 2].min(initial=1)) - 0.7 * reach
    rings = max(math.ceil(outermost / (1.35 * reach) - 0.2), 0) if outermost > 0.3 * reach else 0
    directions = [(0.0, 0.0, 1.0)]
    for ring in range(1, rings + 1):
        angle = outermost * ring / rings
        across, forward = math.sin(angle), math.cos(angle)
        widest = math.sin(np.clip(math.pi / 2, angle - 0.7 * reach, angle + 0.7 * reach))
        count = max(2 * math.ceil(math.pi * widest / (1.3 * reach)), 4)
        for turn in np.linspace(0, 2 * math.pi, count, endpoint=False):
            directions.append((across * math.cos(turn), across * math.sin(turn), forward))
    # Where the frame cuts the field, a window may be the nearest to none of its pixels.
    needed = np.unique((seen @ np.transpose(directions)).argmax(axis=1)).tolist()
    return [camera.window(directions[index], fov, (side, side)) for index in needed]


def _matching_side(camera: Camera, fov: float) -> int:
    """A multiple of 32, at which a window's middle has the scale of the frame's."""
    (x0, _), (x1, _) = camera.project([[0, 0, 1], [1e-3, 0, 1]])
    side = 2 * (x1 - x0) / 1e-3 * math.tan(math.radians(fov / 2))
    return int(np.clip(round(side / 32) * 32, 64, 1024))
