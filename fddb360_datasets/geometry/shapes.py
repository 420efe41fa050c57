"""Moved to `geometry.polygons`."""

from fddb360_datasets.geometry.polygons import Rings as Rings
