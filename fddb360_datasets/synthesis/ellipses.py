"""FDDB's ellipses as boxes and outlines.

A row is `major minor angle x y`: the two half-axes, the major axis's angle in radians from the x
axis towards the (downward) y axis, and the centre.
"""

import numpy as np

from fddb360_datasets.objects import Objects

OUTLINE_POINTS = 32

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
    major, minor, angle = ellipses[:, :1], ellipses[:, 1:2], ellipses[:, 2]
    direction = np.column_stack([np.cos(angle), np.sin(angle)])
    reach = np.hypot(major * direction, minor * direction[:, ::-1])
    low = np.clip(ellipses[:, 3:5] - reach, 0, (width, height))
    high = np.clip(ellipses[:, 3:5] + reach, 0, (width, height))
    return np.hstack([low, high - low])


def ellipse_outlines(ellipses: np.ndarray) -> np.ndarray:
    """N × 32 × 2 points, clockwise on the screen from the end of the major axis."""
    major, minor, angle, x, y = ellipses.T[:, :, None]
    along, across = major * _COS, minor * _SIN
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([x + along * cos - across * sin, y + along * sin + across * cos], axis=-1)
