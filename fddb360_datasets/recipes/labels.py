"""Photos' labels in a frame that shows only a part of each photo."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from fddb360_datasets.geometry import polygons
from fddb360_datasets.geometry.boxes import (
    box_angles,
    box_corners,
    ellipses_in,
    fitted_rotated,
    rotated_corners,
    trimmed,
)
from fddb360_datasets.geometry.moving import RowMap, in_view, moved_objects
from fddb360_datasets.geometry.objects import Objects
from fddb360_datasets.geometry.polygons import Rings
from fddb360_datasets.recipes.recipe import SHARE_STEP, snapped, stored_shares


def traced(objects: Objects, size: tuple[int, int]) -> Objects:
    """A photo's objects as the recipes take them, without those that have no area in it.

    Masks, outlines and rotated boxes become segments. Segments and boxes are cut to the photo, each
    box holds its segments, and keypoints have flags.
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
        bounds = Rings.of(shapes).bounds()
        if polygons.pass_border(bounds, size).any():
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
    )
    has_area = boxes[:, 2:].min(axis=1) > 0
    return objects if has_area.all() else objects[has_area]


def shown_objects(
    photos: Sequence[Objects],
    areas: Sequence[shapely.Geometry] | np.ndarray,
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
    corners = np.concatenate([polygons.corners_of(each) for each in photos])
    # A bare box goes through twice: as its rectangle, in its own row, and then as its ellipse.
    count, segments = len(objects), list(objects.segments or ())
    bare = np.flatnonzero([not shape for shape in segments])
    rectangles = box_corners(objects.boxes)
    shapes = [shape or [rectangle] for shape, rectangle in zip(segments, rectangles, strict=True)]
    shapes += [[ellipse] for ellipse in ellipses_in(objects.boxes[bare])]
    twice = replace(objects[np.r_[:count, bare]], segments=shapes)
    photo = twice.attributes["photo"]

    def move(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return to_frame(points, photo[rows])

    cut = _within(twice, np.array(areas)[photo])
    moved = moved_objects(cut, move, size)
    visible = stored_shares(moved.visible[:count])
    ignored = objects.ignored | ~in_view(visible)
    # An ignored one keeps its rectangle, so that nothing of its object is left as background.
    rows = np.arange(count)
    rows[bare] = np.where(ignored[bare], bare, count + np.arange(len(bare)))
    moved = moved[rows]

    rings = Rings.of(moved.segments or ())
    rings = rings._replace(points=snapped(rings.points))
    low, high = np.hsplit(np.nan_to_num(rings.bounds()), 2)
    boxes = np.hstack([low, high - low])
    radians = _moved_angles(Rings.of(cut[rows].segments or ()), corners, move)
    rotated = fitted_rotated(rings.points, rings.point_owners, radians)
    shown = replace(
        moved,
        boxes=boxes,
        ignored=ignored,
        visible=visible,
        polygons=snapped(rotated_corners(rotated)),
        segments=[new if old else [] for old, new in zip(segments, rings.shapes(), strict=True)],
        keypoints=None if moved.keypoints is None else snapped(moved.keypoints),
        attributes={**moved.attributes, "radius": snapped(radii(boxes), SHARE_STEP)},
    )
    return shown[(visible > 0) & (high > low).all(axis=1)]


def _within(objects: Objects, areas: np.ndarray) -> Objects:
    """The objects, with only what lies in each one's Shapely area of its segments and keypoints."""
    segments, shares = polygons.cut_to(areas, objects.segments or ())
    keypoints = objects.keypoints
    if keypoints is not None:
        inside = shapely.intersects_xy(areas[:, None], keypoints[..., 0], keypoints[..., 1])
        keypoints = np.where(inside[..., None], keypoints, 0.0)
    visible = objects.visible * shares
    return replace(objects, segments=segments, visible=visible, keypoints=keypoints)


def _moved_angles(shapes: Rings, corners: np.ndarray, move: RowMap) -> np.ndarray:
    """The angles, in radians, to which a map turns boxes where these parts of their objects are."""
    across, down = corners[:, 1] - corners[:, 0], corners[:, 3] - corners[:, 0]
    parts = fitted_rotated(shapes.points, shapes.point_owners, box_angles(across, down))
    corners = rotated_corners(np.nan_to_num(parts))
    # Each part's centre, and short steps from it along its top edge and along its left.
    points = corners.mean(axis=1, keepdims=True) + (corners[:, [0, 1, 3]] - corners[:, :1]) / 1000
    points = move(points.reshape(-1, 2), np.arange(len(corners)).repeat(3)).reshape(-1, 3, 2)
    return np.nan_to_num(box_angles(points[:, 1] - points[:, 0], points[:, 2] - points[:, 0]))


def _joined(photos: Sequence[Objects]) -> Objects:
    """Results of `traced` as one, without their rotated boxes, and with the attribute `photo`."""
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(each, name) for each in photos])
        for name in ("boxes", "classes", "ignored", "visible", "index")
    }
    photo = np.arange(len(photos)).repeat([len(each) for each in photos])
    given = {at: each.keypoints for at, each in enumerate(photos) if each.keypoints is not None}
    if given:  # objects with none get unlabelled ones
        most = max(points.shape[1] for points in given.values())
        keypoints = columns["keypoints"] = np.zeros((len(photo), most, 3))
        for place, points in given.items():
            keypoints[photo == place, : points.shape[1]] = points
    segments = [shape for each in photos for shape in each.segments or ()]
    return Objects(**columns, segments=segments, attributes={"photo": photo})
