"""Stored rows of either format as `Labels`, and as `Sample`s."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from fddb360_datasets.geometry.boxes import bounding_boxes
from fddb360_datasets.geometry.labels import Classes, Labels
from fddb360_datasets.geometry.objects import Objects, Sample
from fddb360_datasets.store.naming import file_stem
from fddb360_datasets.store.schema import IDS_PER_IMAGE
from fddb360_datasets.store.splits import PATCHES

FIRST_CUT_FACE = 10**12  # its id; the faces' own are lower
_LARGE = ("segmentation", "keypoints", "source")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StoredLabels(Labels):
    """The labels of M stored images. The keys are the rows' names.

    Each image's ignored regions follow its ground truth.

    Attributes:
        folds: M: each image's fold, or 0 in a converted dataset.
        groups: M numbers, equal in images that may share a photo. Resample whole groups.
        photos: For each image, the names of the photos that it shows.
        cut_faces: The faces that a patch of FDDB-360 cuts. A converted dataset has none. Under
            the `tight` protocol they are also the ignored regions among `objects`.
    """

    folds: np.ndarray
    groups: np.ndarray
    photos: Sequence[Sequence[str]]
    cut_faces: Labels


@dataclass(frozen=True, slots=True)
class StoredImage:
    """An image of a dataset, as the JPEG that is stored."""

    name: str
    jpeg: bytes = field(repr=False)

    def __str__(self) -> str:
        return self.name

    def pixels(self) -> np.ndarray:
        return decoded(self.jpeg)


def decoded(jpeg: bytes) -> np.ndarray:
    """A stored image as H × W × 3 RGB."""
    return np.array(Image.open(BytesIO(jpeg)).convert("RGB"))


def without_masks(flat: pa.Table) -> pa.Table:
    """A flattened table less the objects' largest members, which may not fit in memory."""
    large = {f"{kind}.{member}" for kind in ("objects", "ignored") for member in _LARGE}
    return flat.select([name for name in flat.column_names if name not in large])


def labels_in(flat: pa.Table, classes: Classes, tight: bool = False) -> StoredLabels:
    """The labels of a flattened table, whose columns have names such as `objects.bbox`."""
    columns = {name: flat[name].combine_chunks() for name in flat.column_names}
    ids = _numbers(columns["image_id"])
    sizes = np.column_stack([_numbers(columns["width"]), _numbers(columns["height"])]).astype(int)
    images = columns["name"].to_pylist(), ids.tolist(), sizes
    if "fold" in columns:
        labels = Labels(*images, *_objects(columns, ["objects"]), classes)
        cut_faces = Labels(*images, *_objects(columns, ["cut_faces"]), classes)
        labels = _tight(labels, cut_faces) if tight else labels
        folds, groups = _numbers(columns["fold"]).astype(int), ids // PATCHES
        photos = [[name] for name in columns["source"].to_pylist()]
    else:
        labels = Labels(*images, *_objects(columns, ["objects", "ignored"]), classes)
        cut_faces = Labels(*images, Objects(np.empty((0, 4))), np.empty(0, int), classes)
        folds, groups = np.zeros(len(ids), int), _numbers(columns["group"])
        photos = columns["sources"].to_pylist()
    return StoredLabels(
        *images,
        labels.objects,
        labels.owners,
        classes,
        folds=folds,
        groups=groups,
        photos=photos,
        cut_faces=cut_faces,
    )


def samples_of(labels: Labels, jpegs: list[bytes], split: str) -> Iterator[Sample]:
    for image, (start, stop) in enumerate(_spans(labels.counts)):
        name, (width, height) = labels.keys[image], labels.sizes[image].tolist()
        stored, objects = StoredImage(name, jpegs[image]), labels.objects[start:stop]
        yield Sample(
            file_stem(name), split, stored, objects, (width, height), int(labels.ids[image])
        )


def _objects(columns: dict[str, pa.Array], kinds: list[str]) -> tuple[Objects, np.ndarray]:
    """Read the objects of some struct columns, image by image. Also return each one's image."""
    counts = [_lengths(columns[f"{kind}.bbox"]) for kind in kinds]
    owners = np.concatenate([np.arange(len(count)).repeat(count) for count in counts])
    ignored = np.repeat([kind != "objects" for kind in kinds], [count.sum() for count in counts])
    order = np.argsort(owners, kind="stable")
    owners = owners[order]

    def member(name: str) -> pa.Array:
        return pa.concat_arrays([columns[f"{kind}.{name}"].flatten() for kind in kinds])

    members = {name.partition(".")[2] for name in columns if name.startswith(f"{kinds[0]}.")}
    values = {name: _numbers(member(name))[order] for name in members - {"segmentation", "source"}}
    segments = None
    if "segmentation" in members:
        stored = _segments(member("segmentation"))
        segments = [stored[row] for row in order.tolist()]
    objects = Objects(
        values["bbox"],
        values.get("category", np.zeros(len(owners), np.int64)),
        ignored[order],
        values["visible"],
        values.get("source_index", np.arange(len(owners)) - owners.searchsorted(owners)),
        polygons=_points(values.get("polygon"), 2),
        outlines=_points(values.get("outline"), 2),
        segments=segments,
        keypoints=_points(values.get("keypoints"), 3),
        attributes={name: values[name] for name in ("id", "area", "radius") if name in values},
    )
    return objects, owners


def _tight(labels: Labels, cut_faces: Labels) -> Labels:
    """Apply the `tight` protocol: boxes bound the outlines, and cut faces are ignored regions."""
    faces, cut = labels.objects, cut_faces.objects
    assert faces.outlines is not None
    boxes = np.concatenate([bounding_boxes(faces.outlines), cut.boxes])
    cut_ids = FIRST_CUT_FACE + IDS_PER_IMAGE * np.array(labels.ids, np.int64)[cut_faces.owners]
    objects = Objects(
        boxes,
        ignored=np.r_[faces.ignored, cut.ignored],
        visible=np.r_[faces.visible, cut.visible],
        index=np.r_[faces.index, labels.counts[cut_faces.owners] + cut.index],
        segments=[[outline] for outline in faces.outlines] + [[] for _ in range(len(cut))],
        attributes={
            "id": np.r_[faces.attributes["id"], cut_ids + cut.index],
            "radius": np.r_[faces.attributes["radius"], np.full(len(cut), np.nan)],
        },
    )
    owners = np.r_[labels.owners, cut_faces.owners]
    order = np.argsort(owners, kind="stable")
    return replace(labels, objects=objects[order], owners=owners[order])


def _segments(objects: pa.ListArray) -> list[list[np.ndarray]]:
    rings = objects.flatten()
    points = _numbers(rings.flatten()).reshape(-1, 2)
    polygons = [points[start:stop] for start, stop in _spans(_lengths(rings) // 2)]
    return [polygons[start:stop] for start, stop in _spans(_lengths(objects))]


def _spans(counts: np.ndarray) -> Iterator[tuple[int, int]]:
    """The start and stop of each run, for runs of these lengths laid end to end."""
    return pairwise([0, *counts.cumsum().tolist()])


def _points(flat: np.ndarray | None, numbers: int) -> np.ndarray | None:
    return None if flat is None else flat.reshape(len(flat), flat.shape[1] // numbers, numbers)


def _lengths(lists: pa.ListArray) -> np.ndarray:
    return _numbers(lists.value_lengths())


def _numbers(column: Any) -> np.ndarray:
    if pa.types.is_fixed_size_list(column.type):
        return _numbers(column.flatten()).reshape(-1, column.type.list_size)
    return np.from_dlpack(column)  # `to_numpy` would import pandas, which takes 0.3 s
