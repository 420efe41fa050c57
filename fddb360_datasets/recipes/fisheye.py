"""The fisheye view of one square image."""

from numpy.typing import ArrayLike

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.geometry.objects import Frame, Objects
from fddb360_datasets.lenses.paper_window import PaperWindow
from fddb360_datasets.recipes import annotations
from fddb360_datasets.recipes.checks import checked_boxes, checked_image, refuse_rows


def fisheye(square_image: ArrayLike, boxes: ArrayLike = ()) -> Frame:
    """Warp a square image onto a disc through the paper's lens, and its boxes with it.

    Args:
        square_image: S × S × 3 RGB uint8.
        boxes: N × 4, as x, y, width and height in pixels. One that reaches past the image is
            trimmed, and one wholly outside is an error.

    Returns:
        The `image`, black outside the disc, and for each box in order its new `boxes`, the eight
        points in `polygons` that those bound, and the share that was `visible`. FDDB-360 keeps
        the boxes with a share above 0.5.

    Example:
        >>> import numpy as np
        >>> fisheye(np.zeros((300, 300, 3), np.uint8), [[100, 100, 60, 80]]).image.shape
        (234, 234, 3)
    """
    image, boxes = checked_image(square_image, "square_image"), checked_boxes(boxes)
    height, width = image.shape[:2]
    if height != width:
        raise Fddb360Error(f"square_image is {width} × {height} pixels; crop it to a square first.")
    window = PaperWindow.of_patch(height)
    trimmed = annotations.trim(boxes, height)
    visible = annotations.visible_shares(boxes, trimmed)
    refuse_rows(visible == 0, boxes, "boxes", f"lies outside the {width} × {height} image")
    polygons = annotations.to_frame(annotations.box_points(trimmed), window)
    objects = Objects(annotations.bounding_boxes(polygons), visible=visible, polygons=polygons)
    return Frame(window.paste(image), objects)
