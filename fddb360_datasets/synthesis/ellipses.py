"""The old place of `formats.ellipses`."""

from fddb360_datasets.formats.ellipses import (  # noqa: F401
    OUTLINE_POINTS,
    ellipse_boxes,
    ellipse_objects,
    ellipse_outlines,
)
