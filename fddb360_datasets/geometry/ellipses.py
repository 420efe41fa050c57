"""FDDB's ellipses as boxes and outlines.

A row is `major minor angle x y`: the two half-axes, the major axis's angle in radians from the x
axis towards the (downward) y axis, and the centre.
"""

import numpy as np

from fddb360_datasets.geometry.objects import Objects

OUTLINE_POINTS = 32
_LARGEST_ANGLE = 6.3  # a whole turn, however it was rounded

_TURN = np.arange(OUTLINE_POINTS) * (2 * np.pi / OUTLINE_POINTS)
_COS, _SIN = np.cos(_TURN), np.sin(_TURN)


def ellipse_objects(ellipses: np.ndarray, width: int, height: int) -> Objects:
    """A photo's faces. The attribute `ellipse` keeps the N × 5 rows."""
    return Objects(
        ellipse_boxes(ellipses, width, height),
        outlines=ellipse_outlines(ellipses),
        attributes={"ellipse": ellipses},
    )


def ellipse_boxes(ellipses: np.ndarray, width: int, height: int) -> np.ndarray:
    """The tight boxes (N × 4: x, y, w, h) of N × 5 ellipses, clipped to the photo."""
    low, high = np.clip(ellipse_bounds(ellipses), 0, (width, height))
    return np.hstack([low, high - low])


def ellipse_bounds(ellipses: np.ndarray) -> np.ndarray:
    """2 × N × 2: the top-left and the bottom-right corner of each one's tight box."""
    major, minor, angle = ellipses[:, :1], ellipses[:, 1:2], ellipses[:, 2]
    direction = np.column_stack([np.cos(angle), np.sin(angle)])
    reach = np.hypot(major * direction, minor * direction[:, ::-1])
    return np.stack([ellipses[:, 3:5] - reach, ellipses[:, 3:5] + reach])


def ellipse_outlines(ellipses: np.ndarray) -> np.ndarray:
    """N × 32 × 2 points, clockwise on the screen from the end of the major axis."""
    major, minor, angle, x, y = ellipses.T[:, :, None]
    along, across = major * _COS, minor * _SIN
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([x + along * cos - across * sin, y + along * sin + across * cos], axis=-1)


def ellipse_fault(rows: np.ndarray) -> tuple[int, str] | None:
    """The first of N × 5 or N × 6 rows that is plainly no FDDB ellipse, and what it seems to be."""
    no_angle = np.abs(rows[:, 2]) > _LARGEST_ANGLE
    causes = {
        "its numbers seem to run from 0 to 1; give the radii and the centre in pixels": (
            (rows[:, :2] < 1).all(axis=1) & (np.abs(rows[:, 3:5]) <= 1).all(axis=1)
        ),
        "it seems to be a box (x y w h), and not an ellipse (major minor angle x y)": (
            no_angle & (rows[:, 4] >= 0) & (rows[:, 4] <= 1)
        ),
        "its angle, the third number, seems to be in degrees; give it in radians": no_angle,
        "an ellipse has five numbers and may end in 1, but this row's sixth is not 1": (
            (rows[:, 5:] != 1).any(axis=1)
        ),
    }
    return next(((int(bad.argmax()), cause) for cause, bad in causes.items() if bad.any()), None)
