"""Moving every geometric column of a dataset's row with its image."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fddb360_datasets.augmentation import labels
from fddb360_datasets.augmentation.labels import KeypointFormat, Warp, objects_of
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.geometry.boxes import ellipses_in
from fddb360_datasets.geometry.objects import Objects, in_view
from fddb360_datasets.geometry.polygons import bridged, polygon_area

KEYPOINT_COLUMNS = ("keypoints", "landmarks")
MASK_COLUMNS = ("mask", "masks", "segmentation")
# Column -> the field of `Objects` that holds its points.
_POINTS = {"outline": "outlines", "polygon": "polygons"} | dict.fromkeys(
    KEYPOINT_COLUMNS, "keypoints"
)


def warped_row(
    row: Mapping[str, Any],
    pixels: np.ndarray,
    draw: Callable[[np.ndarray, Objects, bool], Warp],
    keypoint_format: KeypointFormat,
) -> dict[str, Any]:
    """Warp one row. Objects that are left half or less in view go to `cut_faces` or `ignored`."""
    members = row["objects"]
    read = partial(_objects_in, pixels=pixels, keypoint_format=keypoint_format)
    objects = read(members)
    warp = draw(pixels, objects, any(name in row or name in members for name in KEYPOINT_COLUMNS))
    moved = warp.objects(objects)
    kept = in_view(moved.visible)
    cut = ~kept & (moved.visible > 0)

    def columns(given: Mapping[str, Any], moved: Objects, chosen: np.ndarray) -> dict[str, Any]:
        """New values for the chosen objects. `moved` holds the first column of each kind."""
        new = {}
        for name, values in given.items():
            kind = MASK_COLUMNS if name in MASK_COLUMNS else KEYPOINT_COLUMNS
            holder = moved
            if name in kind and values is not None and values is not _first(given, kind):
                holder = warp.objects(read({"bbox": given["bbox"], name: values}))
            new[name] = _column(name, values, holder, chosen)
        return new

    new = {**row, "image": warp.image(pixels), "objects": columns(members, moved, kept)}
    new["width"], new["height"] = warp.size
    for name in ("cut_faces", "ignored"):
        if isinstance(held := row.get(name), Mapping) and "bbox" in held:
            if len(held["bbox"]):
                earlier = warp.objects(read(held))
                new[name] = columns(held, earlier, earlier.visible > 0)
            if cut.any():
                more = columns({**members, "visible": moved.visible}, moved, cut)
                new[name] = _appended(new[name], more)
    for name in (*MASK_COLUMNS, *KEYPOINT_COLUMNS):
        if (value := row.get(name)) is None:
            continue
        if name in MASK_COLUMNS and labels.is_raster(value, pixels):
            new[name] = warp.mask(labels.checked_mask(value, pixels))
        elif name in KEYPOINT_COLUMNS and _is_one_set(value):
            whole = read({"bbox": [[0, 0, *pixels.shape[1::-1]]], name: [value]})
            new[name] = _new_value(name, value, warp.objects(whole), 0)
        else:
            beside = read({"bbox": members["bbox"], name: value})
            new[name] = _column(name, value, warp.objects(beside), kept)
    return new


def _objects_in(
    members: Mapping[str, Any], pixels: np.ndarray, keypoint_format: KeypointFormat
) -> Objects:
    """Read a row's `objects` or `ignored`. Boxes follow the first mask column, else outlines."""
    masks, keypoints = _first(members, MASK_COLUMNS), _first(members, KEYPOINT_COLUMNS)
    is_converted = "source_index" in members
    if is_converted and members.get("keypoints") is not None:
        keypoint_format = "xyv"
    objects = objects_of(
        pixels, members["bbox"], members.get("outline"), keypoints, masks, keypoint_format
    )
    if "polygon" in members:
        polygons, outlines = labels.point_sets(members["polygon"], objects.boxes), objects.outlines
        if polygons.shape[1] == 4 and members.get("outline") is None:  # rotated boxes
            outlines = _ellipses_in(polygons) if is_converted else None
        objects = replace(objects, polygons=polygons, outlines=outlines)
    if "visible" in members:
        objects = replace(objects, visible=np.asarray(members["visible"], np.float64))
    return objects


def _ellipses_in(corners: np.ndarray) -> np.ndarray:
    """The ellipse that fills each rotated box. `convert` took each bare box to hold one."""
    circle = ellipses_in(np.array([[0, 0, 1, 1]]))
    return corners[:, :1] + circle @ (corners[:, [1, 3]] - corners[:, :1])


def _column(name: str, values: Any, moved: Objects, chosen: np.ndarray) -> list[Any] | None:
    """A column's new values, for the objects whose flags are set."""
    if values is None:
        return None
    labels.one_each(values, moved, name)
    return [_new_value(name, values[row], moved, row) for row in np.flatnonzero(chosen).tolist()]


def _new_value(name: str, value: Any, moved: Objects, row: int) -> Any:
    """One object's new value in a column. Columns that hold no geometry do not change."""
    if name == "bbox":
        return moved.boxes[row].tolist()
    if name == "visible":
        return float(moved.visible[row])
    if name == "area":
        return _area(moved, row)
    if name in _POINTS:
        return _points_like(value, getattr(moved, _POINTS[name])[row])
    if name in MASK_COLUMNS:
        return _mask_like(value, moved, row)
    return value.tolist() if hasattr(value, "tolist") else value


def _appended(members: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    """Each member's list, followed by that of more objects, or by None for each if they lack it."""
    lacking = [None] * len(more["bbox"])
    return {
        name: None if values is None else [*values, *(more.get(name) or lacking)]
        for name, values in members.items()
    }


def _first(columns: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    return next((columns[name] for name in names if columns.get(name) is not None), None)


def _entry(values: Any, row: int) -> Any:
    return None if values is None else values[row]


def _is_one_set(keypoints: Any) -> bool:
    """Whether these are the points of the whole image, and not a list with those of each object."""
    if isinstance(keypoints, Mapping):
        raise Fddb360Error("keypoints are a list of x, y or x, y, flag, not a dict")
    return len(keypoints) > 0 and np.shape(keypoints[0]) in ((), (2,), (3,))


def _points_like(given: Any, points: np.ndarray) -> Any:
    """Moved points as a list, flat if the given ones are."""
    if given is None or not len(given):
        return given
    return (points.ravel() if np.ndim(given[0]) == 0 else points).tolist()


def _mask_like(given: Any, moved: Objects, row: int) -> Any:
    """An object's moved mask, in the form that it was given in."""
    if (mask := _entry(moved.masks, row)) is not None:
        return labels.rle_like(given, mask) if isinstance(given, Mapping) else mask
    if given is None or not len(given):
        return given
    polygons = _entry(moved.segments, row)
    if np.shape(given[0]) in ((), (2,)):  # one polygon, not in a list
        return _points_like(given, bridged(*polygons)) if polygons else []
    return [_points_like(given[0], polygon) for polygon in polygons]


def _area(objects: Objects, row: int) -> float:
    """An object's area as COCO has it: its mask's if it has one, and else its box's."""
    if (mask := _entry(objects.masks, row)) is not None:
        return float(np.count_nonzero(mask))
    if polygons := _entry(objects.segments, row):
        return sum(map(polygon_area, polygons))
    return float(objects.boxes[row, 2] * objects.boxes[row, 3])
