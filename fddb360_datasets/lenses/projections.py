"""Fisheye projections: how far from the centre a ray lands, by its angle off the axis."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.geometry.arrays import finite_numbers


def _unified(angle: np.ndarray, xi: float, k1: float, k2: float) -> np.ndarray:
    """Mei and Rives: a pinhole `xi` behind the centre of a unit sphere, with radial distortion."""
    radius = np.sin(angle) / (np.cos(angle) + xi)
    return radius * (1 + k1 * radius**2 + k2 * radius**4)


def _extended_unified(angle: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    """Khomutenko, Garcia and Martinet: an ellipsoid in place of the sphere."""
    across, z = np.sin(angle), np.cos(angle)
    return across / (alpha * np.sqrt(beta * across**2 + z**2) + (1 - alpha) * z)


def _double_sphere(angle: np.ndarray, xi: float, alpha: float) -> np.ndarray:
    """Usenko, Demmel and Cremers: the ray passes to a second sphere, `xi` behind the first."""
    return _extended_unified(np.arctan2(np.sin(angle), np.cos(angle) + xi), alpha, 1)


# Each model's radius as a function of the angle and its coefficients, then their names.
RADII: dict[str, tuple[Callable[..., np.ndarray], str]] = {
    "equidistant": (lambda angle: angle, ""),
    "equisolid": (lambda angle: 2 * np.sin(angle / 2), ""),
    "stereographic": (lambda angle: 2 * np.tan(angle / 2), ""),
    "orthographic": (np.sin, ""),
    "kannala-brandt": (lambda angle, *k: angle * polyval(angle**2, (1, *k)), "k1 k2 k3 k4"),
    "woodscape": (lambda angle, *k: angle * polyval(angle, k), "k1 k2 k3 k4"),
    "unified": (_unified, "xi k1 k2"),
    "extended-unified": (_extended_unified, "alpha beta"),
    "double-sphere": (_double_sphere, "xi alpha"),
}
IDEAL = [model for model, (_, names) in RADII.items() if not names]
# OCamCalib's polynomial has any length, and gives the angle as a function of the radius.
TERMS = {**{model: names.split() for model, (_, names) in RADII.items()}, "ocamcalib": []}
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


def checked_coefficients(model: str, values: Any) -> tuple[float, ...]:
    """A model's coefficients, from a file."""
    if not isinstance(model, str) or model not in TERMS:
        raise Fddb360Error(f"the model {model!r:.80} is not one of {', '.join(TERMS)}")
    names = TERMS[model]
    numbers = finite_numbers(values, "the distortion", len(names) if model in RADII else None)
    if model == "ocamcalib" and not (numbers and numbers[0] < 0):
        raise Fddb360Error("the polynomial must start below 0, or above for py-OCamCalib")
    if "alpha" in names and not 0 <= (alpha := numbers[names.index("alpha")]) <= 1:
        raise Fddb360Error(
            f"alpha must be from 0 to 1, not {alpha:g}",
            f"In a list, Kalibr's order is {', '.join(names)}, fx, fy, cx, cy.",
        )
    return numbers


def rising_part(model: str, coefficients: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Angles and their radii, from the axis to where the model turns back."""
    angles = np.linspace(0, _LAST_ANGLE, 4 * _STEPS)
    if model == "orthographic":
        angles = np.linspace(0, math.pi / 2, 4 * _STEPS)
    with np.errstate(all="ignore"):
        if model == "ocamcalib":  # its polynomial gives the backward depth of each radius
            radii = 2 * abs(coefficients[0]) * np.tan(angles * 0.48)
            angles = np.arctan2(radii, -polyval(radii, coefficients))
        else:
            radii = RADII[model][0](angles, *coefficients)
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
