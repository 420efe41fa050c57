"""The paper's recipe: widen a photo, cut six square patches, and warp each onto a disc.

Its boxes come from eight points of each, and not from `geometry.moving`, as FDDB-360 is pinned.
"""

import numpy as np
from numpy.typing import ArrayLike

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.geometry.arrays import checked_boxes, checked_image, refuse_rows
from fddb360_datasets.geometry.boxes import bounding_boxes, box_points, trimmed
from fddb360_datasets.geometry.objects import Frame, Objects, in_view
from fddb360_datasets.lenses.paper import PaperWindow
from fddb360_datasets.recipes.patches import patch_lefts
from fddb360_datasets.recipes.recipe import SHARE_STEP, snapped, stored_shares
from fddb360_datasets.recipes.widening import widened


def paper_frames(photo: np.ndarray, objects: Objects, seed: int) -> list[Frame]:
    """The six frames of an RGB photo, whose objects have outlines.

    Objects get the attribute `radius`. One with half or less of its box in the patch is ignored.
    Every number is exact in float32.
    """
    wide = widened(photo, objects, seed)
    height, width = wide.image.shape[:2]
    window, lefts = PaperWindow.of_patch(height), patch_lefts(width, height)
    images = window.paste_each(wide.image, lefts)

    # Every object in every patch at once: the first two axes are the patch and the object.
    origins = np.array([[[left, 0, 0, 0]] for left in lefts])
    inside, visible, polygons = _eight_points(wide.boxes - origins, window)
    low, sides = inside[..., None, :2], inside[..., None, 2:]
    outlines = (wide.outlines - origins[..., None, :2]).clip(low, low + sides)
    outlines = snapped(window.to_frame(outlines))
    boxes = bounding_boxes(polygons)
    radius = disc_radii(boxes, window.frame_size[0])
    ignored = ~in_view(visible) | wide.objects.ignored
    return [
        Frame(
            images[patch],
            Objects(
                boxes[patch, rows],
                classes=wide.objects.classes[rows],
                ignored=ignored[patch, rows],
                visible=visible[patch, rows],
                index=wide.objects.index[rows],
                polygons=polygons[patch, rows],
                outlines=outlines[patch, rows],
                attributes={"radius": radius[patch, rows]},
            ),
        )
        for patch, rows in enumerate(visible > 0)
    ]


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
        raise Fddb360Error(f"square_image is {width} × {height} pixels", "Crop it to a square.")
    window = PaperWindow.of_patch(height)
    _, visible, polygons = _eight_points(boxes, window)
    refuse_rows(visible == 0, boxes, "boxes", f"lies outside the {width} × {height} image")
    objects = Objects(bounding_boxes(polygons), visible=visible, polygons=polygons)
    return Frame(window.paste(image), objects)


def disc_radii(boxes: np.ndarray, side: int) -> np.ndarray:
    """How far each box's centre is from the centre of a square frame; 1 is the rim."""
    offset = 2 * boxes[..., :2] + boxes[..., 2:] - side
    return snapped(np.sqrt((offset * offset).sum(axis=-1)) / side, SHARE_STEP)


def _eight_points(boxes: np.ndarray, window: PaperWindow) -> tuple[np.ndarray, ...]:
    """For boxes (..., 4): their parts in the patch, those parts' shares, and their eight points."""
    inside = trimmed(boxes, window.size)
    whole = np.maximum(boxes[..., 2] * boxes[..., 3], np.finfo(float).tiny)
    visible = stored_shares(inside[..., 2] * inside[..., 3] / whole)
    return inside, visible, snapped(window.to_frame(box_points(inside)))
