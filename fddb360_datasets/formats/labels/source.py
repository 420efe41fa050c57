"""A source of labelled photos that has been read and checked."""

import hashlib
import json
import marshal
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.images import PhotoFile, reduction_for, upright_mask, upright_points
from fddb360_datasets.formats.labels.draft import Draft, Photo
from fddb360_datasets.formats.labels.finder import inner_path, shared_depth, without_suffix
from fddb360_datasets.formats.labels.shapes import Spool
from fddb360_datasets.formats.labels.tally import USED, Tally
from fddb360_datasets.geometry.boxes import bounding_boxes, box_corners
from fddb360_datasets.geometry.ellipses import ellipse_outlines
from fddb360_datasets.geometry.labels import Classes, Labels
from fddb360_datasets.geometry.masks import decoded
from fddb360_datasets.geometry.objects import Objects, Sample

_PHOTO = [
    ("id", "<i8"),  # as a sample
    ("split", "<i8"),  # a place in `split_names`
    ("bytes", "<i8"),
    ("reduction", "<i4"),  # by which its sides are divided on reading
    ("turn", "<i4"),  # the EXIF orientation by which its labels are turned
    ("extent", "<f8", 2),  # its width and height in its labels' units, before that turn
    ("scale", "<f8", 2),  # from those units to the pixels that are read
]


@dataclass(eq=False, repr=False)
class Source(Sequence[Sample]):
    """A table of labels with its photos' places. As a sequence, it has a `Sample` for each photo.

    Attributes:
        format: The name of the source's format.
        labels: The boxes, in the pixels of the photos as they are read. Its objects have the
            attributes `crowd` and `area`; `ellipse` if they are FDDB's; and `shapes`, which
            is a place in `shapes` and one in `keypoint_places`.
        shapes: Polygons, masks and keypoints as the labels state them. Samples have them in pixels.
        shape_kinds: Which of `segments`, `masks` and `keypoints` any object has.
        keypoint_places: For each class, where its keypoints stand in the list of all.
        folders: The folder that holds each photo.
        files: Each photo's path in its folder.
        photos: A record for each photo.
        split_names: The splits. A source with none has `train`, and `has_splits` is False.
        credit: Any of description, creator, url, version, year and licence, as it states them.
        tally: What became of each label file, photo and object.
        faults: Why some were left out, each with its file and place.
        inputs: The folders whose names or files it was read from; none for a `datasets` object.
    """

    format: str
    labels: Labels
    shapes: Spool | dict[int, bytes]
    shape_kinds: list[str]
    keypoint_places: list[list[int]]
    folders: list[Any]
    files: list[str]
    photos: np.ndarray
    split_names: list[str]
    has_splits: bool
    credit: dict[str, str]
    tally: Tally
    faults: list[str]
    inputs: list[Path]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, position: int) -> Sample:  # type: ignore[override]
        position = range(len(self))[position]
        photo, size = self.photos[position], tuple(self.sizes[position].tolist())
        file = self.folders[position].joinpath(self.files[position])
        start, stop = self.labels.owners.searchsorted([position, position + 1])
        return Sample(
            self.keys[position],
            self.split_names[photo["split"]],
            PhotoFile(file, str(file), size, int(photo["reduction"])),
            self._with_shapes(self.labels.objects[start:stop], photo),
            size,
            int(photo["id"]),
        )

    def __getstate__(self) -> dict[str, Any]:
        """A worker cannot read our temporary file, so a pickle holds its own objects' shapes."""
        numbers = self.labels.objects.attributes["shapes"][:, 0].tolist()
        return vars(self) | {"shapes": {number: self.shapes[number] for number in {*numbers}}}

    @property
    def keys(self) -> Sequence[str]:
        """Each photo's name without its extension; unique."""
        return self.labels.keys

    @property
    def classes(self) -> Classes:
        return self.labels.classes

    @property
    def sizes(self) -> np.ndarray:
        return self.labels.sizes

    @property
    def counts(self) -> np.ndarray:
        return self.labels.counts

    @property
    def splits(self) -> dict[str, np.ndarray]:
        """The positions of each split's samples."""
        found = (np.flatnonzero(self.photos["split"] == n) for n in range(len(self.split_names)))
        return {name: rows for name, rows in zip(self.split_names, found, strict=True) if len(rows)}

    @property
    def originals(self) -> list[str]:
        """A name for each photo, which its repeats and Roboflow's augmented copies of it share."""
        return [re.sub(r"(\.rf\.[0-9A-Za-z]+)?(~\d+)?$", "", key, count=1) for key in self.keys]

    def subset(self, positions: Sequence[int] | np.ndarray) -> "Source":
        """These samples alone, small enough to send to a worker, with an empty tally."""
        chosen = np.asarray(positions, np.int64)
        return replace(
            self,
            labels=self.labels.subset(chosen),
            folders=[self.folders[position] for position in chosen.tolist()],
            files=[self.files[position] for position in chosen.tolist()],
            photos=self.photos[chosen],
            tally=Tally(),
            faults=[],
            inputs=[],
        )

    def digest(self) -> str:
        """A hash of the labels, and of the photos' names and lengths, wherever they lie."""
        names = [asdict(self.classes), self.keypoint_places, self.split_names, self.keys]
        digest = hashlib.sha256(json.dumps(names).encode())
        columns = vars(self.labels.objects) | dict(self.labels.objects.attributes)
        for number in columns.pop("shapes")[:, 0] if self.shape_kinds else ():
            digest.update(self.shapes[number])
        for column in (self.photos, self.sizes, self.labels.owners, *columns.values()):
            if isinstance(column, np.ndarray):
                for block in np.array_split(column, len(column) // 2**16 + 1):
                    digest.update(block.tobytes())
        return digest.hexdigest()

    def _with_shapes(self, objects: Objects, photo: Any) -> Objects:
        """One photo's objects with their shapes, turned and scaled as its pixels are."""
        attributes, step = dict(objects.attributes), photo["reduction"]
        segments, masks = [], []
        keypoints = np.zeros((len(objects), len(self.classes.keypoints), 3))
        for row, (number, class_number) in enumerate(attributes.pop("shapes").tolist()):
            polygons, mask, pose = marshal.loads(self.shapes[number])
            parts = (np.frombuffer(polygon, np.float32).reshape(-1, 2) for polygon in polygons)
            segments.append([_in_pixels(part, photo) for part in parts])
            masks.append(mask and upright_mask(decoded(mask), photo["turn"])[::step, ::step] > 0)
            if pose:
                points = np.frombuffer(pose, np.float32).reshape(-1, 3).astype(float)
                points[:, :2] = _in_pixels(points[:, :2], photo)
                places = self.keypoint_places[class_number]
                keypoints[row, places] = np.where(points[:, 2:] > 0, points, 0)
        shapes: dict[str, Any] = {"segments": segments, "masks": masks, "keypoints": keypoints}
        return replace(objects, attributes=attributes, **{k: shapes[k] for k in self.shape_kinds})


def _in_pixels(points: np.ndarray, photos: np.ndarray) -> np.ndarray:
    """Where points (..., 2) of the labels lie in the pixels. `photos` broadcasts against them."""
    return upright_points(points, photos["turn"], photos["extent"]) * photos["scale"]


def source_of(draft: Draft, extents: np.ndarray, used: np.ndarray, kept: np.ndarray) -> Source:
    """The photos of a checked draft that are `used`, with the objects that are `kept`."""
    photos = [photo for photo in draft.photos if photo.fate == USED]
    splits = list(dict.fromkeys(photo.split for photo in photos))
    if len(splits) > 1 and None in splits:
        stray = next(photo.where for photo in photos if not photo.split)
        raise Fddb360Error(
            f"{stray} belongs to no split, while other labels do",
            "Name the folder or file to read.",
        )
    headers = np.array([photo.header for photo in photos])
    upright, records = headers[:, :2], np.zeros(len(photos), _PHOTO)
    reduction = reduction_for(upright)[:, None] if draft.for_pixels else np.ones((1, 1), int)
    records["id"], records["split"] = range(len(photos)), [splits.index(p.split) for p in photos]
    records["bytes"], records["reduction"] = headers[:, 3], reduction[:, 0]
    records["turn"], records["extent"] = [photo.turn for photo in photos], extents[used]
    records["scale"] = (upright if draft.relative else 1) / reduction

    keys, (classes, keypoint_places) = _keys(photos), _classes(draft)
    ids = [key if photo.id is None else photo.id for photo, key in zip(photos, keys, strict=True)]
    objects, owners = _objects(draft, kept, records, used.cumsum() - 1)
    kinds = {
        "segments": ~np.isnan(draft.objects["start"]),
        "masks": draft.objects["mask"] > 0,
        "keypoints": draft.objects["keypoints"] > 0,
    }
    return Source(
        draft.format,
        Labels(keys, ids, -(-upright // reduction), objects, owners, classes),
        draft.shapes,
        [kind for kind, has in kinds.items() if has.any()],
        keypoint_places,
        [photo.folder or draft.top for photo in photos],
        [photo.file or inner_path(photo.name) for photo in photos],
        records,
        [name or "train" for name in splits],
        None not in splits,
        draft.credit,
        draft.tally,
        list(draft.faults),
        draft.folders.listed,
    )


def _objects(
    draft: Draft, kept: np.ndarray, photos: np.ndarray, positions: np.ndarray
) -> tuple[Objects, np.ndarray]:
    """The kept objects in pixels, photo by photo, and the place of each one's photo in `photos`.

    The draft's table is changed in place, as a copy takes a tenth more memory. Call this once.
    """
    table, more = draft.objects, dict[str, Any]()
    rows = np.argsort(table["photo"], kind="stable")
    first_rows = np.bincount(table["photo"] + 1).cumsum()  # of each photo, in that order
    rows, places = rows[kept[rows]], np.flatnonzero(kept[rows])
    places -= first_rows[table["photo"][rows]]  # among the objects that its photo had
    owners = positions[table["photo"][rows]]
    if draft.corners:
        corners = np.full((len(table), 4, 2), np.nan)
        corners[table["rotated"]] = np.reshape(draft.corners, (-1, 4, 2))
        more["polygons"] = _in_pixels(corners[rows], photos[owners, None])
    names = "area", "class_id", "ignored", "crowd", "shapes"
    for column in (*table["box"].T, *(table[name] for name in names)):
        column[: len(rows)] = column[rows]
    table = table[: len(rows)]

    boxes, areas, turned = table["box"], table["area"], (photos["turn"] > 1)[owners]
    corners = _in_pixels(box_corners(boxes[turned]), photos[owners[turned], None])
    for side, column in enumerate(boxes.T):
        column *= photos["scale"][owners, side % 2]
    boxes[turned] = bounding_boxes(corners)
    areas *= photos["scale"].prod(axis=1)[owners]
    np.multiply(boxes[:, 2], boxes[:, 3], out=areas, where=np.isnan(areas))
    classes = table["class_id"]
    classes[:] = np.searchsorted(sorted(draft.classes), classes)
    shapes = np.stack([table["shapes"], classes], axis=1, dtype=np.int32)
    attributes = {"crowd": table["crowd"], "area": areas, "shapes": shapes}
    if draft.ellipses:
        ellipses = attributes["ellipse"] = np.reshape(draft.ellipses, (-1, 5))[rows]
        ellipses[:, [0, 1, 3, 4]] /= photos["reduction"][owners, None]
        more["outlines"] = ellipse_outlines(ellipses)
    objects = Objects(boxes, classes, table["ignored"], index=places, attributes=attributes, **more)
    return objects, owners


def _classes(draft: Draft) -> tuple[Classes, list[list[int]]]:
    """The classes by rising id with one list of keypoints, and where each class's own are in it."""
    ids, own_places = sorted(draft.classes), []
    places: dict[tuple[str, int], int] = {}  # a name may occur twice in a class, so it is counted
    for own in (draft.keypoints.get(class_id, []) for class_id in ids):
        keys = [(name, own[:place].count(name)) for place, name in enumerate(own)]
        own_places.append([places.setdefault(key, len(places)) for key in keys])
    pairs = ((places.get((start, 0)), places.get((end, 0))) for start, end in draft.skeleton)
    joints = dict.fromkeys((a, b) for a, b in pairs if a is not None and b is not None)
    names, keypoints = (draft.classes[i] for i in ids), (name for name, _ in places)
    return Classes(tuple(names), tuple(ids), tuple(keypoints), tuple(joints)), own_places


def _keys(photos: list[Photo]) -> list[str]:
    """Each photo's path in its folder, with no extension.

    Keys that clash get their split, or within one split their folder, and then a number. Keys are
    published, so they lack the folders that a label file names on its author's machine.
    """
    keys = []
    folders: dict[str | None, set[tuple[str, ...]]] = {}
    for photo in photos:
        parts = getattr(photo.folder, "parts", ())
        keys.append(without_suffix(photo.file if photo.file and parts else inner_path(photo.name)))
        folders.setdefault(photo.split, set()).add(parts)
    shared = {split: shared_depth(paths) for split, paths in folders.items()}
    counts, copies = Counter(keys), Counter[str]()
    for position, (photo, key) in enumerate(zip(photos, keys, strict=True)):
        if counts[key] > 1:
            own = getattr(photo.folder, "parts", ())[shared[photo.split] :]
            key = stem = "/".join(filter(None, [photo.split, *own, key]))
            while key in counts:
                copies[stem] += 1
                key = f"{stem}~{copies[stem]}"
            keys[position], counts[key] = key, 1
    return [key.encode(errors="backslashreplace").decode() for key in keys]
