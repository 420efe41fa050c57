"""Moved to `geometry.arrays` and `geometry.ellipses`."""

from fddb360_datasets.geometry.arrays import checked_image as checked_image
from fddb360_datasets.geometry.ellipses import ellipse_slip as ellipse_slip
