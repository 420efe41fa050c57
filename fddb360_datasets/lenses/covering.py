"""Overlapping upright windows that cover a camera's frame."""

import math

import numpy as np

from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.camera_window import CameraWindow


def covering_windows(camera: Camera, fov: float = 90, side: int = 640) -> list[CameraWindow]:
    """Square windows of `fov` degrees and `side` pixels: one on the axis, and rings around it."""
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
