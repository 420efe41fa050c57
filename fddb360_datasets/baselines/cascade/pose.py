"""Pose adaptation (Bouges, Chateau, Blanc and Loosli): turn the subwindows on an ellipsoid."""

from dataclasses import dataclass

import numpy as np

from fddb360_datasets.baselines.cascade.features import WINDOW
from fddb360_datasets.baselines.cascade.model import Cascade
from fddb360_datasets.baselines.cascade.scanning import as_layout, corners, upright_layout

FACE_DEPTH = 0.35  # windows, from the middle of the face to the axis that its box turns about


@dataclass(frozen=True)
class Ellipsoid:
    """The head, in a w × w frame with the window at its centre. Radii are in units of w / 2."""

    w: float = 48
    a: float = 0.85
    b: float = 1.0
    c: float = 1.0

    def turn(self, points: np.ndarray, yaw: float, pitch: float) -> tuple[np.ndarray, np.ndarray]:
        """Where points (..., 2) of the window go, and whether each is still in sight.

        Angles are in degrees. Positive yaw faces the image's right, and positive pitch its bottom.
        The window's centre stays where it is.
        """
        radii = np.array([self.a, self.b, self.c]) * self.w / 2
        flat = points - WINDOW / 2
        inside = 1 - ((flat / radii[:2]) ** 2).sum(axis=-1, keepdims=True)
        surface = np.concatenate([flat, radii[2] * np.sqrt(inside.clip(0))], axis=-1)

        angles = np.radians([yaw, pitch])
        (cos_y, cos_x), (sin_y, sin_x) = np.cos(angles), np.sin(angles)
        about_y = np.array([[cos_y, 0, sin_y], [0, 1, 0], [-sin_y, 0, cos_y]])
        about_x = np.array([[1, 0, 0], [0, cos_x, sin_x], [0, -sin_x, cos_x]])
        rotation = about_y @ about_x
        moved = (surface - [0, 0, radii[2]]) @ rotation[:2].T
        normals = surface / radii**2
        return moved + WINDOW / 2, normals @ rotation[2] >= 0


PAPER = Ellipsoid()


def turned(
    cascade: Cascade, yaw: float, pitch: float = 0, *, head: Ellipsoid = PAPER
) -> tuple[np.ndarray, np.ndarray]:
    """The cascade's layout for faces in this pose, and the x and y of the head in that layout.

    The place is in shares of a window, and counts from where an upright head is.

    The rectangle that measures the lighting turns with the subwindows, or it would take in the
    background beside the far cheek. The layout is then centred, so that none of it is clipped.
    """
    moved, _ = head.turn(corners(upright_layout(cascade)), yaw, pitch)
    low, high = moved.min(axis=1), moved.max(axis=1)
    shift = np.rint((WINDOW - low.min(axis=0) - high.max(axis=0)) / 2)
    place = shift / WINDOW - FACE_DEPTH * np.sin(np.radians([yaw, pitch]))
    return as_layout(low + shift, high + shift, 0, WINDOW), place
