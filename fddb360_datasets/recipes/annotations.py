"""Moved to `geometry.boxes`."""

from fddb360_datasets.geometry.boxes import bounding_boxes as bounding_boxes
