"""Photos' labels in a frame that shows only a part of each photo."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from fddb360_datasets.geometry import polygons
from fddb360_datasets.geometry.boxes import (
    box_angles,
    fitted_rotated,
    rotated_corners,
    trimmed,
)
from fddb360_datasets.geometry.moving import Moved, RowMap, in_view, moved_objects
from fddb360_datasets.geometry.objects import Objects
from fddb360_datasets.geometry.polygons import Rings
from fddb360_datasets.recipes.recipe import SHARE_STEP, snapped, stored_shares


def traced(objects: Objects, size: tuple[int, int]) -> Objects:
    """A photo's objects as the recipes take them, without those that have no area in it.

    Masks, outlines and rotated boxes become segments. Segments and boxes are cut to the photo, each
    box holds its segments, and keypoints have flags. Of the attributes only flags stay, as a lens
    changes none.
    """
    shapes = polygons.mask_shapes(objects)
    rotated = polygons.has_rotated_box(objects)
    edged = rotated | polygons.has_points(objects.outlines, len(objects))
    if edged.any():
        edges = polygons.polygons_of(replace(objects, segments=None))
        for row in np.flatnonzero(edged).tolist():
            shapes[row] = shapes[row] or edges[row]
    low, high = objects.boxes[:, :2], objects.boxes[:, :2] + objects.boxes[:, 2:]
    if any(shapes):
        shapes, _ = polygons.cut_to_image(Rings.of(shapes), size)
        bounds = Rings.of(shapes).bounds()
        low, high = np.fmin(low, bounds[:, :2]), np.fmax(high, bounds[:, 2:])
    boxes = trimmed(np.hstack([low, high - low], dtype=float), size)
    keypoints = objects.keypoints
    if keypoints is not None and keypoints.shape[-1] == 2:
        keypoints = np.dstack([keypoints, 2 * np.isfinite(keypoints).all(axis=2)])
    objects = replace(
        objects,
        boxes=boxes,
        polygons=objects.polygons if rotated.any() else None,
        outlines=None,
        masks=None,
        segments=shapes,
        keypoints=keypoints,
        attributes={name: each for name, each in objects.attributes.items() if each.dtype == bool},
    )
    has_area = boxes[:, 2:].min(axis=1) > 0
    return objects if has_area.all() else objects[has_area]


def shown_objects(
    photos: Sequence[Objects],
    areas: Sequence[shapely.Geometry],
    to_frame: RowMap,
    size: tuple[int, int],
    radii: Callable[[np.ndarray], np.ndarray],
) -> Objects:
    """What a frame shows of several photos' objects, rounded to the stored steps.

    Each object gets a rotated box, and the attribute `photo`, which is its place in `photos`.

    Args:
        photos: Each photo's objects, from `traced`.
        areas: What shows of each photo, in its own pixels. The frame's border may hide more.
        to_frame: Maps M × 2 points, given the M places of the photos that they lie in.
        size: The frame's width and height.
        radii: Gives the attribute `radius` from N × 4 boxes of the frame.
    """
    objects = _joined(photos)
    photo = objects.attributes["photo"]
    corners = np.concatenate([polygons.corners_of(each) for each in photos])

    def move(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return to_frame(points, photo[rows])

    moved = moved_objects(objects, move, size, np.array(areas)[photo])
    shown = moved.objects
    low, high = snapped(shown.boxes[:, :2]), snapped(shown.boxes[:, :2] + shown.boxes[:, 2:])
    boxes, visible = np.hstack([low, high - low]), stored_shares(shown.visible)
    shown = replace(
        shown,
        boxes=boxes,
        ignored=shown.ignored | ~in_view(visible),
        visible=visible,
        polygons=snapped(_rotated_boxes(moved, corners, move)),
        segments=[[snapped(polygon) for polygon in shape] for shape in shown.segments or ()],
        keypoints=None if shown.keypoints is None else snapped(shown.keypoints),
        attributes={**shown.attributes, "radius": snapped(radii(boxes), SHARE_STEP)},
    )
    return shown[(visible > 0) & (high > low).all(axis=1)]


def _rotated_boxes(moved: Moved, corners: np.ndarray, move: RowMap) -> np.ndarray:
    """The N × 4 × 2 corners of the tight rectangles around the moved shapes.

    Each has the angle to which the lens turns the photo's box, whose `corners` are given.
    """
    rows, middles = np.arange(len(corners)), corners.mean(axis=1)
    shapes = [[outline] for outline in moved.outlines]
    for row, part in moved.parts.items():
        shapes[row] = part.shown
    sources = np.nan_to_num(Rings.of([part.source for part in moved.parts.values()]).bounds())
    middles[list(moved.parts)] = (sources[:, :2] + sources[:, 2:]) / 2
    # A short step along the box's top edge, and one along its left, show how the lens turns them.
    steps = (corners[:, [0, 1, 3]] - corners[:, :1]) / 1000
    points = move((middles[:, None] + steps).reshape(-1, 2), rows.repeat(3)).reshape(-1, 3, 2)
    radians = box_angles(points[:, 1] - points[:, 0], points[:, 2] - points[:, 0])
    shown = Rings.of(shapes)
    fitted = fitted_rotated(shown.points, shown.point_owners, np.nan_to_num(radians))
    return rotated_corners(fitted)


def _joined(photos: Sequence[Objects]) -> Objects:
    """Results of `traced` as one, without their rotated boxes, and with the attribute `photo`."""
    photo = np.arange(len(photos)).repeat([len(each) for each in photos])
    parts = [each for each in photos if len(each)] or photos[:1]
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("boxes", "classes", "ignored", "visible", "index")
    }
    attributes = {
        name: np.concatenate([part.attributes[name] for part in parts])
        for name in parts[0].attributes
        if all(name in part.attributes for part in parts)
    }
    return Objects(
        **columns,
        segments=[shape for part in parts for shape in part.segments or ()],
        keypoints=_joined_keypoints(parts),
        attributes=attributes | {"photo": photo},
    )


def _joined_keypoints(parts: Sequence[Objects]) -> np.ndarray | None:
    """N × K × 3. Objects with fewer than K keypoints get unlabelled ones."""
    counts = [part.keypoints.shape[1] for part in parts if part.keypoints is not None]
    if not counts:
        return None
    padded = [np.zeros((len(part), max(counts), 3)) for part in parts]
    for points, part in zip(padded, parts, strict=True):
        if part.keypoints is not None:
            points[:, : part.keypoints.shape[1]] = part.keypoints
    return np.concatenate(padded)
