"""A source of labelled photos that has been read and checked."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import compress, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.images import PhotoFile, upright_mask, upright_points
from fddb360_datasets.formats.labels.draft import Draft
from fddb360_datasets.formats.labels.finder import inner_path, shared_depth, without_suffix
from fddb360_datasets.formats.labels.shapes import Spool
from fddb360_datasets.formats.labels.tally import Tally
from fddb360_datasets.geometry.boxes import bounding_boxes, box_corners
from fddb360_datasets.geometry.ellipses import ellipse_outlines
from fddb360_datasets.geometry.labels import Classes, Labels
from fddb360_datasets.geometry.masks import decoded
from fddb360_datasets.geometry.objects import Objects, Sample

_UPLOAD = re.compile(r"(?<![^/])[0-9a-f]{8}-(?=[^/]+$)")  # before a file's own name


@dataclass(eq=False, repr=False)
class Source(Sequence[Sample]):
    """A table of labels with its photos' places. As a sequence, it has a `Sample` for each photo.

    Attributes:
        format: The name of the source's format.
        labels: The boxes, in the pixels of the photos as they are read. Its objects have the
            attributes `crowd` and `area`; `ellipse` if they are FDDB's; `shapes`, a place in
            `shapes`; and `source_class`, a place in `keypoint_places`.
        shapes: Polygons, masks and keypoints as the labels state them. Samples have them in pixels.
        keypoint_places: For each class, where its keypoints stand in the list of all.
        folders: The folder that holds each photo.
        files: Each photo's path in its folder.
        photos: A record for each photo, as `check_photos` gives them.
        split_names: The splits. A source with none has `train`, and `has_splits` is False.
        credit: Any of description, creator, url, version, year and licence, as it states them.
        tally: What became of each label file, photo and object.
        faults: Why some were left out, each with its file and place.
        inputs: The folders whose names or files it was read from; none for a `datasets` object.
    """

    format: str
    labels: Labels
    shapes: Spool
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
        """A name for each photo, which its repeats and Roboflow's augmented copies of it share.

        Label Studio's prefix is dropped too, if every photo has a different one.
        """
        names = [re.sub(r"(\.rf\.[0-9A-Za-z]+)?(~\d+)?$", "", key, count=1) for key in self.keys]
        prefixes = {found[0] for found in takewhile(bool, map(_UPLOAD.search, names)) if found}
        if len(prefixes) == len(names) and not all(each[:8].isdecimal() for each in prefixes):
            return [_UPLOAD.sub("", name, count=1) for name in names]
        return names

    def subset(self, positions: Sequence[int] | np.ndarray) -> "Source":
        """These samples alone, with an empty tally. Unlike the whole, they can be pickled."""
        chosen = np.asarray(positions, np.int64)
        labels = self.labels.subset(chosen)
        numbers = labels.objects.attributes["shapes"]
        own, numbers[:] = np.unique(numbers, return_inverse=True)
        return replace(
            self,
            labels=labels,
            shapes=self.shapes.part(own),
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
        digest.update(self.shapes.digest().encode())
        photos = (self.photos[name] for name in ("size", "bytes", "turn", "split"))
        for column in (*photos, self.labels.owners, *columns.values()):
            if isinstance(column, np.ndarray):
                for block in np.array_split(column, len(column) // 2**13 + 1):
                    digest.update(block.tobytes())
        return digest.hexdigest()

    def _with_shapes(self, objects: Objects, photo: Any) -> Objects:
        """One photo's objects with their shapes, turned and scaled as its pixels are."""
        attributes, step = dict(objects.attributes), photo["reduction"]
        segments, masks = [], []
        keypoints = np.zeros((len(objects), len(self.classes.keypoints), 3))
        classes = attributes.pop("source_class")
        for row, number in enumerate(attributes.pop("shapes").tolist()):
            polygons, mask, pose = self.shapes[number]
            parts = (np.frombuffer(polygon, np.float32).reshape(-1, 2) for polygon in polygons)
            segments.append([_in_pixels(part, photo) for part in parts])
            masks.append(mask and upright_mask(decoded(mask), photo["turn"])[::step, ::step] > 0)
            if pose:
                points = np.frombuffer(pose, np.float32).reshape(-1, 3).astype(float)
                points[:, :2] = _in_pixels(points[:, :2], photo)
                places = self.keypoint_places[classes[row]]
                keypoints[row, places] = np.where(points[:, 2:] > 0, points, 0)
        objects = replace(objects, segments=segments, masks=masks, attributes=attributes)
        return replace(objects, keypoints=keypoints) if self.classes.keypoints else objects


def _in_pixels(points: np.ndarray, photos: np.ndarray) -> np.ndarray:
    """Where points (..., 2) of the labels lie in the pixels. `photos` broadcasts against them."""
    return upright_points(points, photos["turn"], photos["extent"]) * photos["scale"]


def source_of(draft: Draft, records: np.ndarray, used: np.ndarray, kept: np.ndarray) -> Source:
    """The photos of a checked draft that are `used`, with the objects that are `kept`.

    The result takes over the draft's memory, so call this once.
    """
    photos = list(compress(draft.photos, used))
    splits, own_ids = [photo.split for photo in photos], [photo.id for photo in photos]
    split_names = list(dict.fromkeys(splits))
    if len(split_names) > 1 and None in split_names:
        raise Fddb360Error(
            f"{photos[splits.index(None)].where} belongs to no split, while other labels do",
            "Name the folder or file to read.",
        )
    folders = [photo.folder or draft.top for photo in photos]
    files = [photo.file or inner_path(photo.name) for photo in photos]
    names = [
        file if hasattr(folder, "parts") else inner_path(photo.name)  # a row's file is a number
        for photo, folder, file in zip(photos, folders, files, strict=True)
    ]
    del photos, draft.photos
    keys, (classes, keypoint_places) = _keys(names, folders, splits), _classes(draft)
    ids = [key if own is None else own for own, key in zip(own_ids, keys, strict=True)]

    records[: len(keys)] = records[used]
    records = records[: len(keys)]
    records["id"], records["split"] = np.arange(len(keys)), [*map(split_names.index, splits)]
    sizes = -(-records["size"].astype(np.int64) // records["reduction"][:, None])

    objects, owners = _objects(draft, kept, records, used.cumsum() - 1)
    return Source(
        draft.format,
        Labels(keys, ids, sizes, objects, owners, classes),
        draft.shapes,
        keypoint_places,
        folders,
        files,
        records,
        [name or "train" for name in split_names],
        None not in split_names,
        draft.credit,
        draft.tally,
        list(draft.faults),
        draft.inputs,
    )


def _objects(
    draft: Draft, kept: np.ndarray, photos: np.ndarray, positions: np.ndarray
) -> tuple[Objects, np.ndarray]:
    """The kept objects in pixels, photo by photo, and the place of each one's photo in `photos`.

    They stay in the draft's table, which is most of the memory in use.
    """
    table, more = draft.objects, dict[str, Any]()
    rows = np.argsort(table["photo"], kind="stable")
    first_rows = np.bincount(table["photo"] + 1).cumsum()  # of each photo, in that order
    table["place"][rows] = np.arange(len(rows))
    table["place"] -= first_rows[table["photo"]]  # now among the objects that its photo had
    rows = rows[kept[rows]]
    if draft.corners:
        corners = np.full((len(table), 4, 2), np.nan)
        corners[table["rotated"]] = np.reshape(draft.corners, (-1, 4, 2))
        more["polygons"] = _in_pixels(corners[rows], photos[positions[table["photo"][rows]], None])
    ellipses = np.reshape(draft.ellipses, (-1, 5))[rows] if draft.ellipses else None
    names = "photo", "place", "area", "class_id", "ignored", "crowd", "shapes"
    for column in (*table["box"].T, *(table[name] for name in names)):
        column[: len(rows)] = column[rows]
    table = table[: len(rows)]
    del rows

    classes = table["class_id"]
    classes[:] = np.searchsorted(sorted(draft.classes), classes)
    owners = positions[table["photo"]]
    boxes, areas, turned = table["box"], table["area"], (photos["turn"] > 1)[owners]
    corners = _in_pixels(box_corners(boxes[turned]), photos[owners[turned], None])
    for side, column in enumerate(boxes.T):
        column *= photos["scale"][owners, side % 2]
    boxes[turned] = bounding_boxes(corners)
    areas *= photos["scale"].prod(axis=1)[owners]
    np.multiply(boxes[:, 2], boxes[:, 3], out=areas, where=np.isnan(areas))
    attributes = {name: table[name] for name in ("crowd", "area", "shapes")}
    attributes["source_class"] = classes
    if ellipses is not None:
        attributes["ellipse"] = ellipses
        ellipses[:, [0, 1, 3, 4]] /= photos["reduction"][owners, None]
        more["outlines"] = ellipse_outlines(ellipses)
    columns = boxes, classes, table["ignored"], np.broadcast_to(1.0, len(table)), table["place"]
    return Objects(*columns, attributes=attributes, **more), owners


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


def _keys(names: list[str], folders: list[Any], splits: list[str | None]) -> list[str]:
    """Each photo's path in its folder, with no extension.

    Keys that clash get their split, or within one split their folder, and then a number. Keys are
    published, so they lack the folders that a label file names on its author's machine.
    """
    keys = [_as_utf8(without_suffix(name)) for name in names]
    paths: dict[str | None, list[tuple[str, ...]]] = {}
    for split, folder in set(zip(splits, folders, strict=True)):
        paths.setdefault(split, []).append(getattr(folder, "parts", ()))
    shared = {split: shared_depth(each) for split, each in paths.items()}
    counts, copies = Counter(keys), Counter[str]()
    for position, (key, folder, split) in enumerate(zip(keys, folders, splits, strict=True)):
        if counts[key] > 1:
            own = getattr(folder, "parts", ())[shared[split] :]
            key = stem = _as_utf8("/".join(filter(None, [split, *own, key])))
            while key in counts:
                copies[stem] += 1
                key = f"{stem}~{copies[stem]}"
            keys[position], counts[key] = key, 1
    return keys


def _as_utf8(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()
