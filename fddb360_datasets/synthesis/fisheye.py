"""The fisheye view of one square image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.lenses.paper_warp import warp
from fddb360_datasets.synthesis import annotations
from fddb360_datasets.synthesis.checks import checked_boxes, checked_image, refuse_rows


@dataclass(frozen=True, eq=False)
class Fisheye:
    """A view and its annotations: one row for each box given, in the same order."""

    image: np.ndarray  # S × S × 3, black outside the disc
    boxes: np.ndarray  # N × 4: x, y, w, h
    polygons: np.ndarray  # N × 8 × 2: each box's corners and edge midpoints
    visible: np.ndarray  # N: the share of each box that lay in the square


def fisheye(square_image: ArrayLike, boxes: ArrayLike = ()) -> Fisheye:
    """Warp a square RGB uint8 image to a disc, and its N × 4 xywh boxes with it.

    A box that reaches past the square is trimmed. FDDB-360 keeps those with `visible` above 0.5.
    """
    image, boxes = checked_image(square_image, "square_image"), checked_boxes(boxes)
    height, width = image.shape[:2]
    if height != width:
        raise Fddb360Error(f"square_image is {width} × {height} pixels; crop it to a square first.")
    trimmed = annotations.trim(boxes, height)
    visible = annotations.visible_shares(boxes, trimmed)
    refuse_rows(visible == 0, boxes, "boxes", f"lies outside the {width} × {height} image")
    polygons = annotations.to_view(annotations.box_points(trimmed), height)
    return Fisheye(warp(image, [0])[0], annotations.bounding_boxes(polygons), polygons, visible)
