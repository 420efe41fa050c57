"""A user's labels, in the forms that datasets have them, as `Objects`; and what moves them."""

from collections.abc import Mapping, Sized
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from fddb360_datasets.errors import Fddb360Error, counted
from fddb360_datasets.geometry.arrays import checked_boxes
from fddb360_datasets.geometry.boxes import ellipses_in
from fddb360_datasets.geometry.masks import decoded, encoded
from fddb360_datasets.geometry.objects import Frame, Objects, in_view

Column = TypeVar("Column", bound=Sized)
KeypointFormat = Literal["xy", "xyv"] | None  # of a flat list: with no flags, or with COCO's


class Warp(Protocol):
    """One drawn change of an image's geometry."""

    @property
    def size(self) -> tuple[int, int]:
        """The new image's width and height."""

    def points(self, points: np.ndarray) -> np.ndarray:
        """Move M × 2 points."""

    def image(self, pixels: np.ndarray) -> np.ndarray: ...

    def mask(self, mask: np.ndarray) -> np.ndarray:
        """Move an H × W or H × W × C array of labels, without blending any."""

    def objects(self, objects: Objects) -> Objects:
        """Move every object, whether or not it stays in view."""


def warped_frame(pixels: np.ndarray, objects: Objects, warp: Warp) -> Frame:
    """The warped image, with the objects that stay more than half in view."""
    moved = warp.objects(objects)
    kept = in_view(moved.visible)
    return Frame(warp.image(pixels), moved if kept.all() else moved[kept])


def objects_of(
    pixels: np.ndarray,
    boxes: Any,
    outlines: Any = None,
    keypoints: Any = None,
    masks: Any = None,
    keypoint_format: KeypointFormat = None,
) -> Objects:
    """Check the labels of one image. An object with no outline gets the ellipse in its box."""
    boxes = checked_boxes(boxes)
    segments = rasters = None
    if masks is not None:
        forms = [_mask(mask, pixels) for mask in one_each(masks, boxes, "masks")]
        segments = [form if isinstance(form, list) else [] for form in forms]
        rasters = [None if isinstance(form, list) else form for form in forms]
        if polygons := [polygon for shape in segments for polygon in shape]:
            _in_pixels(np.concatenate(polygons), "polygons")
    if keypoints is not None:
        keypoints = _keypoints(one_each(keypoints, boxes, "keypoints"), keypoint_format)
    if outlines is None:
        outlines = ellipses_in(boxes)
    else:
        outlines = _in_pixels(point_sets(outlines, boxes), "outlines")
    return Objects(boxes, outlines=outlines, segments=segments, masks=rasters, keypoints=keypoints)


def _in_pixels(points: np.ndarray, name: str) -> np.ndarray:
    """Refuse points that are shares of the image: fractions, of which none is above 1."""
    largest = np.fmax.reduce(points[..., :2], None, initial=0)
    if 0 < largest <= 1 and (points % 1 > 0).any():
        raise Fddb360Error(
            f"{name} must be in pixels, not from 0 to 1", "Multiply them by the image's size."
        )
    return points


def one_each(values: Column, objects: Sized, name: str) -> Column:
    """Refuse what is not a list with a value for each object."""
    is_list = isinstance(values, Sized) and not isinstance(values, str | Mapping)
    if not is_list or len(values) != len(objects):
        got = len(values) if is_list else f"{values!r:.80}"
        raise Fddb360Error(
            f"expected {name} for {counted(len(objects), 'box', 'boxes')}; got {got}"
        )
    return values


def point_sets(values: Any, boxes: np.ndarray) -> np.ndarray:
    """Check each object's points, given as N × P × 2 or N × 2P. Return them as N × P × 2."""
    if not len(boxes):
        return ellipses_in(boxes)
    points = _numbers(one_each(values, boxes, "an outline"), "outlines")
    if points.ndim < 2 or points[0].size % 2 or not points.size or not np.isfinite(points).all():
        raise Fddb360Error(f"an outline is finite x, y points, but these have shape {points.shape}")
    return points.reshape(len(boxes), -1, 2)


def _keypoints(values: Any, keypoint_format: KeypointFormat) -> np.ndarray:
    """Check keypoints, as N × K × 2 or N × K × 3. None or [] stands for unlabelled ones."""
    given = [row for row, each in enumerate(values) if each is not None and len(each)]
    if not given:
        return np.empty((len(values), 0, 2))
    points = _numbers([values[row] for row in given], "keypoints")
    if points.ndim == 2:
        points = _nested(points, keypoint_format)
    if points.ndim != 3 or points.shape[2] not in (2, 3):
        raise Fddb360Error(
            f"keypoints are x, y or x, y, flag for each point, but these have shape {points.shape}"
        )
    keypoints = np.full((len(values), *points.shape[1:]), np.nan if points.shape[2] == 2 else 0.0)
    keypoints[given] = _in_pixels(points, "keypoints")
    return keypoints


def _nested(flat: np.ndarray, keypoint_format: KeypointFormat) -> np.ndarray:
    """Split flat rows of keypoints as declared, or in the one way that their length allows."""
    length = flat.shape[1]
    widths = [len(keypoint_format)] if keypoint_format else [2, 3]
    fitting = [width for width in widths if length % width == 0]
    if not fitting:
        wanted = keypoint_format or "x, y or x, y, flag"
        raise Fddb360Error(
            f"keypoints are {wanted} for each point, but a list has {length} numbers"
        )
    if len(fitting) > 1:
        raise Fddb360Error(
            f"a flat list of {length} numbers may be {length // 2} keypoints as x, y, or "
            f"{length // 3} as x, y, flag",
            'Give the transform keypoint_format="xy" or keypoint_format="xyv".',
        )
    return flat.reshape(len(flat), -1, fitting[0])


def _mask(mask: Any, pixels: np.ndarray) -> np.ndarray | list[np.ndarray]:
    """One object's H × W mask, or its polygons."""
    if isinstance(mask, Mapping):
        if not {"size", "counts"} <= mask.keys():
            raise Fddb360Error(f"COCO's RLE has size and counts, but this mask has {list(mask)}")
        return checked_mask(decoded(mask), pixels)
    if mask is None or (isinstance(mask, Sized) and not len(mask)):
        return []
    if is_raster(mask, pixels):
        return checked_mask(mask, pixels)
    polygons = [_numbers(part, "a polygon") for part in (mask if np.ndim(mask[0]) else [mask])]
    if all(polygon.shape == (2,) for polygon in polygons):  # one polygon, as a list of points
        polygons = [np.array(polygons)]
    if any(polygon.size % 2 or not np.isfinite(polygon).all() for polygon in polygons):
        raise Fddb360Error("a polygon is finite numbers in pairs: x1, y1, x2, y2, …")
    return [polygon.reshape(-1, 2) for polygon in polygons if polygon.size]


def is_raster(mask: Any, pixels: np.ndarray) -> bool:
    """Whether this is a picture of labels, and not a list of coordinates."""
    if not hasattr(mask, "__len__"):  # a Pillow image
        return True
    if isinstance(mask, np.ndarray) and mask.ndim == 2 and mask.shape[1] > 2:
        return True
    return len(mask) == len(pixels) and np.shape(mask[0])[:1] == pixels.shape[1:2]


def checked_mask(mask: Any, pixels: np.ndarray) -> np.ndarray:
    mask = np.asarray(mask)
    if mask.shape[:2] != pixels.shape[:2]:
        raise Fddb360Error(
            f"a mask has shape {mask.shape}, but its image has {pixels.shape[:2]}",
            "Give it the image's height and width.",
        )
    return mask


def rle_like(given: Mapping[str, Any], mask: np.ndarray) -> dict[str, Any]:
    """A mask as COCO's RLE, packed into text if `given` is."""
    counts: Any
    if isinstance(given["counts"], str | bytes):
        counts = encoded(mask)["counts"]
        counts = counts.decode() if isinstance(given["counts"], str) else counts
    else:
        changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=0))
        counts = np.diff(changes, prepend=0, append=mask.size).tolist()
    return {"size": list(mask.shape), "counts": counts}


def _numbers(values: Any, name: str) -> np.ndarray:
    try:
        return np.array(values, np.float64)
    except (ValueError, TypeError) as error:
        raise Fddb360Error(f"{name} must be numbers, as many for each object: {error}") from None
