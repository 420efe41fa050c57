"""A source's labels as compact columns, from which each `Sample` is made when it is asked for."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from fddb360_datasets.formats.images import PhotoFile, Readable, upright_mask, upright_points
from fddb360_datasets.formats.labels.tally import IGNORED, OBJECTS, PHOTOS, USED, Tally
from fddb360_datasets.geometry import masks
from fddb360_datasets.geometry.boxes import box_corners
from fddb360_datasets.geometry.ellipses import ellipse_outlines
from fddb360_datasets.geometry.labels import Classes, Labels, ranges
from fddb360_datasets.geometry.objects import Objects, Sample

# A row for each photo. `extent` is its width and height in the labels' own units, `turn` the EXIF
# orientation that its labels still need, and `scale` takes the turned labels to `size`.
PHOTO = np.dtype(
    [
        ("id", "i8"),
        ("split", "i4"),
        ("size", "i4", 2),
        ("extent", "f8", 2),
        ("scale", "f8", 2),
        ("turn", "i1"),
        ("reduction", "i2"),
        ("bytes", "i8"),
        ("count", "i8"),
    ]
)
_ALONG_EDGE = np.arange(8)[:, None] / 8


class PhotoFolder(Protocol):
    def joinpath(self, name: str, /) -> Readable: ...


class Ragged(NamedTuple):
    """For each object, any number of arrays of any length."""

    values: np.ndarray
    spans: np.ndarray  # each array's start and stop in `values`
    first: np.ndarray  # each object's first span, and the count of all

    def of(self, rows: slice) -> list[list[np.ndarray]]:
        first = self.first[rows.start : rows.stop + 1]
        arrays = [self.values[a:b] for a, b in self.spans[first[0] : first[-1]].tolist()]
        ends = (first - first[0]).tolist()
        return [arrays[ends[row] : ends[row + 1]] for row in range(len(ends) - 1)]

    def taken(self, rows: np.ndarray) -> "Ragged":
        """Those of some objects. It shares `values`."""
        counts = self.first[rows + 1] - self.first[rows]
        spans = self.spans[ranges(self.first[rows], counts)]
        return Ragged(self.values, spans, np.r_[0, counts.cumsum()])

    def compacted(self) -> "Ragged":
        lengths = self.spans[:, 1] - self.spans[:, 0]
        values, ends = self.values[ranges(self.spans[:, 0], lengths)], lengths.cumsum()
        return Ragged(values, np.column_stack([ends - lengths, ends]), self.first)


@dataclass(eq=False, repr=False)
class Source(Sequence[Sample]):
    """A checked source: a sequence of samples, and what the source says of them all.

    Attributes:
        format: The name of the source's format.
        classes: Its classes and keypoints.
        split_names: Its splits. A source with none has `train`, and `has_splits` is False.
        credit: Any of description, creator, url, version, year and licence, as it states them.
        oddities: How often each thing occurs that the format allows, but that may surprise.
        faults: Why photos or labels were left out, each with its file and place.
        keys: Each photo's name without its extension; unique.
        names: Each photo's name as the labels give it.
        source_ids: Each photo's id in the source, or its key if the format has no ids.
    """

    format: str
    classes: Classes
    split_names: list[str]
    has_splits: bool
    credit: dict[str, str]
    oddities: dict[str, int]
    faults: list[str]
    keys: list[str]
    names: list[str]
    source_ids: list[int | str]
    folders: list[PhotoFolder]
    files: list[str]  # each photo's path in its folder
    photos: np.ndarray  # of PHOTO
    columns: dict[str, np.ndarray]  # a row for each object, in the order of the photos
    shapes: dict[str, Ragged]  # any of segments, masks, keypoints, corners and ellipses
    keypoint_places: dict[int, list[int]]  # class -> where its keypoints go in `classes.keypoints`

    def __post_init__(self) -> None:
        self._starts = np.r_[0, self.counts.cumsum()]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, position: int) -> Sample:  # type: ignore[override]
        return self.sample(position)

    @property
    def labels(self) -> Labels:
        """The table of all objects. It lacks segments, masks and keypoints."""
        each = [self.sample(image, shapes=False).objects for image in range(len(self))]

        def joined(name: str) -> Any:
            columns = [getattr(objects, name) for objects in each]
            return None if columns[0] is None else np.concatenate(columns)

        names = "boxes", "classes", "ignored", "visible", "index", "polygons", "outlines"
        attributes = {
            name: np.concatenate([objects.attributes[name] for objects in each])
            for name in each[0].attributes
        }
        objects = Objects(**{name: joined(name) for name in names}, attributes=attributes)
        owners = np.arange(len(self)).repeat(self.counts)
        return Labels(self.keys, self.source_ids, self.sizes, objects, owners, self.classes)

    @cached_property
    def tally(self) -> Tally:
        tally = Tally(notes=Counter(self.oddities))
        ignored = self.columns["ignored"]
        tally.find(PHOTOS, len(self))
        tally.decide(PHOTOS, USED, len(self))
        tally.find(OBJECTS, len(ignored))
        tally.decide(OBJECTS, USED, (~ignored).sum())
        tally.decide(OBJECTS, IGNORED, ignored.sum())
        return tally

    @property
    def sizes(self) -> np.ndarray:
        """N × 2: each sample's width and height."""
        return self.photos["size"]

    @property
    def counts(self) -> np.ndarray:
        """N: each sample's number of objects."""
        return self.photos["count"]

    @property
    def splits(self) -> dict[str, np.ndarray]:
        """The positions of each split's samples."""
        found = (np.flatnonzero(self.photos["split"] == n) for n in range(len(self.split_names)))
        return {name: rows for name, rows in zip(self.split_names, found, strict=True) if len(rows)}

    @property
    def originals(self) -> list[str]:
        """A name for each photo, which its repeats and Roboflow's augmented copies of it share."""
        return [re.sub(r"(\.rf\.[0-9a-f]{32})?(~\d+)?$", "", key, count=1) for key in self.keys]

    @property
    def has_masks(self) -> bool:
        return "segments" in self.shapes or "masks" in self.shapes

    @property
    def has_rotated_boxes(self) -> bool:
        return "corners" in self.shapes

    def sample(self, position: int, shapes: bool = True) -> Sample:
        """One sample. Without `shapes` it has no segments, masks or keypoints, and is quick."""
        position = range(len(self))[position]
        photo, rows = self.photos[position], slice(*self._starts[position : position + 2])
        size, path = tuple(photo["size"].tolist()), self.folders[position].joinpath
        file = path(self.files[position])
        return Sample(
            self.keys[position],
            self.split_names[photo["split"]],
            PhotoFile(file, str(file), size, int(photo["reduction"])),
            self._objects(photo, rows, shapes),
            size,
            int(photo["id"]),
        )

    def subset(self, positions: Sequence[int] | np.ndarray) -> "Source":
        """These samples alone, small enough to send to a worker. They keep their ids."""
        chosen = np.asarray(positions, np.int64)
        rows = ranges(self._starts[chosen], self.counts[chosen])
        lists: dict[str, Any] = {
            name: [getattr(self, name)[position] for position in chosen.tolist()]
            for name in ("keys", "names", "source_ids", "folders", "files")
        }
        return replace(
            self,
            **lists,
            faults=[],
            photos=self.photos[chosen],
            columns={name: column[rows] for name, column in self.columns.items()},
            shapes={name: each.taken(rows).compacted() for name, each in self.shapes.items()},
        )

    def digest(self) -> str:
        """A hash of the labels, and of the photos' names and lengths, wherever they lie."""
        head = [asdict(self.classes), self.split_names, self.keys, self.keypoint_places]
        digest = hashlib.sha256(json.dumps(head).encode())
        for array in [self.photos, *self.columns.values(), *sum(self.shapes.values(), ())]:
            digest.update(np.ascontiguousarray(array).view(np.uint8).data)
        return digest.hexdigest()

    def _objects(self, photo: np.void, rows: slice, shapes: bool) -> Objects:
        def moved(values: np.ndarray) -> np.ndarray:
            points = values.reshape(-1, 2).astype(np.float64)
            return upright_points(points, photo["turn"], photo["extent"]) * photo["scale"]

        column = {name: values[rows].copy() for name, values in self.columns.items()}
        boxes, classes = column["box"], column["class"].astype(np.int64)
        if photo["turn"] > 1:
            boxes[:, 2:] += boxes[:, :2]
            ends = moved(boxes).reshape(-1, 2, 2)
            boxes = np.hstack([ends.min(axis=1), np.ptp(ends, axis=1)])
        else:
            boxes *= np.tile(photo["scale"], 2)
        area = column["area"] * photo["scale"].prod()
        area = np.where(np.isnan(area), boxes[:, 2] * boxes[:, 3], area)
        attributes, more = {"crowd": column["crowd"], "area": area}, dict[str, Any]()
        for kind, ragged in self.shapes.items():
            if not shapes and kind not in ("corners", "ellipses"):
                continue
            arrays = ragged.of(rows)
            if kind == "segments":
                more[kind] = [[moved(polygon) for polygon in parts] for parts in arrays]
            elif kind == "masks":
                more[kind] = [_mask(parts[0], photo) if parts else None for parts in arrays]
            elif kind == "keypoints":
                points = more[kind] = np.zeros((len(boxes), len(self.classes.keypoints), 3))
                for row, parts in enumerate(arrays):
                    if parts:
                        points[row, self.keypoint_places[classes[row]]] = parts[0].reshape(-1, 3)
                points[..., :2] = moved(points[..., :2]).reshape(points[..., :2].shape)
                points[points[..., 2] <= 0] = 0
            elif kind == "corners":
                corners = more["polygons"] = box_corners(boxes)
                for row, parts in enumerate(arrays):
                    if parts:
                        corners[row] = moved(parts[0])
                edges = np.roll(corners, -1, axis=1) - corners
                along = corners[:, :, None] + edges[:, :, None] * _ALONG_EDGE
                more["outlines"] = along.reshape(-1, 32, 2)
            else:
                ellipses = np.array(arrays).reshape(-1, 5)
                ellipses[:, [0, 1, 3, 4]] /= photo["reduction"]
                attributes["ellipse"], more["outlines"] = ellipses, ellipse_outlines(ellipses)
        index = column["index"].astype(np.int64)
        return Objects(
            boxes, classes, column["ignored"], index=index, attributes=attributes, **more
        )


def _mask(packed: np.ndarray, photo: np.void) -> np.ndarray:
    width, height = photo["extent"].astype(int).tolist()
    mask = masks.decoded({"size": [height, width], "counts": packed.tobytes()})
    step = photo["reduction"]
    return np.ascontiguousarray(upright_mask(mask, photo["turn"])[::step, ::step], bool)
