"""Moving every geometric column of a dataset's row with its image."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fddb360_datasets.augmentation import labels
from fddb360_datasets.augmentation.labels import Warp, objects_of
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.geometry.objects import Objects, in_view
from fddb360_datasets.geometry.polygons import bridged, polygon_area

Row = dict[str, Any]
KEYPOINT_COLUMNS = ("keypoints", "landmarks")
MASK_COLUMNS = ("mask", "masks", "segmentation")


def rows_of(batch: Mapping[str, Sequence[Any]], transform: str) -> list[Row]:
    if {"image", "objects"} <= batch.keys() and all(
        isinstance(objects, Mapping) and "bbox" in objects for objects in batch["objects"]
    ):
        return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
    raise Fddb360Error(
        f"{transform} takes a batch of whole rows, with `image`, and `objects` that has a list "
        "`bbox`",
        "Use with_transform(transform) or map(transform, batched=True). For anything else, call "
        "transform.apply(image, boxes) with boxes in pixels.",
    )


def objects_in(columns: Mapping[str, Any], pixels: np.ndarray) -> Objects:
    """A row's `objects` or `ignored`. Boxes follow the first mask column, else the outlines."""
    masks, keypoints = _first(columns, MASK_COLUMNS), _first(columns, KEYPOINT_COLUMNS)
    objects = objects_of(pixels, columns["bbox"], columns.get("outline"), keypoints, masks)
    if "polygon" in columns:
        objects = replace(objects, polygons=labels.point_sets(columns["polygon"], objects.boxes))
    if "visible" in columns:
        objects = replace(objects, visible=np.asarray(columns["visible"], np.float64))
    return objects


def has_keypoints(row: Row) -> bool:
    return any(name in row or name in row["objects"] for name in KEYPOINT_COLUMNS)


class _Moved:
    """A row's `objects` or `ignored`, through a warp."""

    def __init__(
        self, members: Mapping[str, Any], pixels: np.ndarray, objects: Objects, warp: Warp
    ) -> None:
        self._members, self._pixels, self._boxes, self._warp = members, pixels, objects.boxes, warp
        self.objects = warp.objects(objects)

    def members(self, chosen: np.ndarray) -> dict[str, list[Any]]:
        """Every member, for the objects whose flags are set."""
        return {name: self.column(name, values, chosen) for name, values in self._members.items()}

    def column(self, name: str, values: Any, chosen: np.ndarray) -> Any:
        """A member, or a column beside `objects`, with an entry for each chosen object."""
        if values is None:
            return None
        moved, rows = self._holding(name, values), np.flatnonzero(chosen).tolist()
        values = labels.one_each(values, moved, name)
        if name in _NEW_VALUE:
            return [_NEW_VALUE[name](values[row], moved, row) for row in rows]
        return values[rows].tolist() if hasattr(values, "tolist") else [values[row] for row in rows]

    def _holding(self, name: str, values: Any) -> Objects:
        """The moved objects that hold this column. They hold the first of each kind already."""
        for kind, names in (("masks", MASK_COLUMNS), ("keypoints", KEYPOINT_COLUMNS)):
            if name in names and values is not _first(self._members, names):
                return self._warp.objects(objects_of(self._pixels, self._boxes, **{kind: values}))
        return self.objects


def warped_row(row: Row, pixels: np.ndarray, objects: Objects, warp: Warp) -> Row:
    """The columns that change. Objects left half or less in view go to `cut_faces` or `ignored`."""
    moved = _Moved(row["objects"], pixels, objects, warp)
    kept = in_view(moved.objects.visible)
    changed = {
        "image": warp.image(pixels),
        "width": warp.size[0],
        "height": warp.size[1],
        "objects": moved.members(kept),
    }
    if "cut_faces" in row:
        changed["cut_faces"] = _cut_faces(row["cut_faces"], moved.objects, warp)
    if isinstance(ignored := row.get("ignored"), Mapping) and "bbox" in ignored:
        earlier = _Moved(ignored, pixels, objects_in(ignored, pixels), warp)
        changed["ignored"] = _appended(
            earlier.members(earlier.objects.visible > 0),
            moved.members(~kept & (moved.objects.visible > 0)),
        )
    for name in (*MASK_COLUMNS, *KEYPOINT_COLUMNS):
        if (value := row.get(name)) is None:
            continue
        if name in MASK_COLUMNS and labels.is_raster(value, pixels):
            changed[name] = warp.mask(labels.checked_mask(value, pixels))
        elif name in KEYPOINT_COLUMNS and _is_one_set(value):
            whole = objects_of(pixels, [[0, 0, *pixels.shape[1::-1]]], keypoints=[value])
            changed[name] = _points_like(value, _entry(warp.objects(whole).keypoints, 0))
        else:
            changed[name] = moved.column(name, value, kept)
    return changed


def _appended(members: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    """Each member's list, followed by that of more objects, or by None for each if they lack it."""
    lacking = [None] * len(more["bbox"])
    return {
        name: None if values is None else values + (more.get(name) or lacking)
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


def _area(_: Any, objects: Objects, row: int) -> float:
    """As in COCO, the mask's if there is one, else the box's."""
    if (mask := _entry(objects.masks, row)) is not None:
        return float(np.count_nonzero(mask))
    if polygons := _entry(objects.segments, row):
        return sum(map(polygon_area, polygons))
    return float(objects.boxes[row, 2] * objects.boxes[row, 3])


def _points_in(field: str) -> Callable[[Any, Objects, int], Any]:
    return lambda given, moved, row: _points_like(given, getattr(moved, field)[row])


# A column's name says what it holds. Each function takes an object's old value, the moved objects
# and its row, and gives its new value. A column with any other name does not change.
_NEW_VALUE: dict[str, Callable[[Any, Objects, int], Any]] = {
    "bbox": lambda _, moved, row: moved.boxes[row].tolist(),
    "visible": lambda _, moved, row: float(moved.visible[row]),
    "area": _area,
    "outline": _points_in("outlines"),
    "polygon": _points_in("polygons"),
    **dict.fromkeys(KEYPOINT_COLUMNS, _points_in("keypoints")),
    **dict.fromkeys(MASK_COLUMNS, _mask_like),
}


def _cut_faces(cut: Mapping[str, Any], moved: Objects, warp: Warp) -> dict[str, list[Any]]:
    """A row's earlier cut faces, moved, and then the faces that the warp has cut."""
    hidden = ~in_view(moved.visible)
    boxes, visible = moved.boxes[hidden], moved.visible[hidden]
    if len(cut["bbox"]):
        earlier = Objects(np.array(cut["bbox"], np.float64), visible=np.array(cut["visible"]))
        earlier = warp.objects(earlier)
        boxes, visible = np.vstack([earlier.boxes, boxes]), np.hstack([earlier.visible, visible])
    return {"bbox": boxes[visible > 0].tolist(), "visible": visible[visible > 0].tolist()}
