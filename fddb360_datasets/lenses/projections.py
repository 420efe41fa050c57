"""Fisheye projections: how far from the centre a ray lands, by its angle off the axis."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial.polynomial import polyval

IDEAL: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "equidistant": lambda angle: angle,
    "equisolid": lambda angle: 2 * np.sin(angle / 2),
    "stereographic": lambda angle: 2 * np.tan(angle / 2),
    "orthographic": np.sin,
}
MODELS = (*IDEAL, "kannala-brandt", "ocamcalib")
_STEPS = 4096  # interpolating such a table errs by under 0.001 px in an 8K frame
_LAST_ANGLE = math.pi - 1e-3  # the ray straight back has no one place


@dataclass(frozen=True, eq=False)
class Curve:
    """One lens's tables, 80 KB in all. Angles are in radians, and radii in the model's unit.

    Attributes:
        angles: Rising from 0 to the edge of the field.
        radii: Where each angle lands.
        depths: For squared radii at even steps, the z that makes (x, y, z) the ray of (x, y).
    """

    angles: np.ndarray
    radii: np.ndarray
    depths: np.ndarray


def rising_part(model: str, coefficients: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Angles and their radii, from the axis to where the model turns back."""
    angles = np.linspace(0, _LAST_ANGLE, 4 * _STEPS)
    if model == "orthographic":
        angles = np.linspace(0, math.pi / 2, 4 * _STEPS)
    with np.errstate(all="ignore"):
        if model == "ocamcalib":  # its polynomial gives the backward depth of each radius
            radii = 2 * abs(coefficients[0]) * np.tan(angles * 0.48)
            angles = np.arctan2(radii, -polyval(radii, coefficients))
        elif model == "kannala-brandt":
            radii = angles * polyval(angles**2, (1, *coefficients))
        else:
            radii = IDEAL[model](angles)
        rises = (np.diff(angles) > 0) & (np.diff(radii) > 0)
    count = len(angles) if rises.all() else int(rises.argmin()) + 1
    return angles[:count], radii[:count]


@lru_cache(maxsize=64)
def curve(model: str, coefficients: tuple[float, ...], fov: float) -> Curve:
    """The tables of a field of `fov` degrees, or of as much of it as the model covers."""
    known_angles, known_radii = rising_part(model, coefficients)
    angles = np.linspace(0, min(math.radians(fov / 2), known_angles[-1]), _STEPS)
    radii = np.interp(angles, known_angles, known_radii)
    even = radii[-1] * np.sqrt(np.linspace(1e-12, 1, _STEPS))
    depths = even / np.tan(np.interp(even, known_radii, known_angles))
    return Curve(angles, radii, depths.astype(np.float32))
