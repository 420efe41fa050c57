"""A source of labelled photos that has been read and checked."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Protocol

import numpy as np

from fddb360_datasets.formats.images import PhotoFile, Readable
from fddb360_datasets.formats.labels.packed import Packed
from fddb360_datasets.formats.labels.tally import Tally
from fddb360_datasets.geometry.labels import Classes, Labels
from fddb360_datasets.geometry.objects import Objects, Sample


class PhotoFolder(Protocol):
    """A path, or whatever else holds photos by name."""

    def joinpath(self, name: str, /) -> Readable: ...


@dataclass(eq=False, repr=False)
class Source(Sequence[Sample]):
    """A table of labels with its photos' places. As a sequence, it has a `Sample` for each photo.

    Attributes:
        format: The name of the source's format.
        labels: All labels, in the pixels of the photos as they are read. Its segments, masks and
            keypoints are `Packed`. Its objects have the attributes `crowd` and `area`, and
            `ellipse` if they are FDDB's.
        folders: The folder that holds each photo.
        files: Each photo's path in its folder.
        photos: A record for each photo: its `id` as a sample, its `split` as a place in
            `split_names`, the `reduction` of its sides on reading, and its length in `bytes`.
        split_names: The splits. A source with none has `train`, and `has_splits` is False.
        credit: Any of description, creator, url, version, year and licence, as it states them.
        tally: What became of each label file, photo and object.
        faults: Why some were left out, each with its file and place.
    """

    format: str
    labels: Labels
    folders: list[PhotoFolder]
    files: list[str]
    photos: np.ndarray
    split_names: list[str]
    has_splits: bool
    credit: dict[str, str]
    tally: Tally
    faults: list[str]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, position: int) -> Sample:  # type: ignore[override]
        return self.sample(position)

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

    @property
    def has_rotated_boxes(self) -> bool:
        return self.labels.objects.polygons is not None

    def sample(self, position: int) -> Sample:
        """One photo, with its shapes unpacked."""
        position = range(len(self))[position]
        photo, size = self.photos[position], tuple(self.sizes[position].tolist())
        file = self.folders[position].joinpath(self.files[position])
        start, stop = self.labels.owners.searchsorted([position, position + 1])
        objects = self.labels.objects[start:stop]
        shapes: dict[str, Any] = {name: list(each) for name, each in _packed(objects).items()}
        if "keypoints" in shapes:
            shape = len(objects), len(self.classes.keypoints), 3
            shapes["keypoints"] = np.reshape(shapes["keypoints"], shape)
        return Sample(
            self.keys[position],
            self.split_names[photo["split"]],
            PhotoFile(file, str(file), size, int(photo["reduction"])),
            replace(objects, **shapes),
            size,
            int(photo["id"]),
        )

    def subset(self, positions: Sequence[int] | np.ndarray) -> "Source":
        """These samples alone, small enough to send to a worker, with an empty tally."""
        chosen = np.asarray(positions, np.int64)
        labels = self.labels.subset(chosen)
        shapes: dict[str, Any] = {
            name: each.compacted() for name, each in _packed(labels.objects).items()
        }
        return replace(
            self,
            labels=replace(labels, objects=replace(labels.objects, **shapes)),
            folders=[self.folders[position] for position in chosen.tolist()],
            files=[self.files[position] for position in chosen.tolist()],
            photos=self.photos[chosen],
            tally=Tally(),
            faults=[],
        )

    def digest(self) -> str:
        """A hash of the labels, and of the photos' names and lengths, wherever they lie."""
        objects = self.labels.objects
        arrays = [self.photos, self.sizes, self.labels.owners, *objects.attributes.values()]
        for column in (getattr(objects, each.name) for each in fields(objects)):
            if isinstance(column, Packed):
                arrays += [column.values, column.spans, column.first]
            elif isinstance(column, np.ndarray):
                arrays.append(column)
        names = [asdict(self.classes), self.split_names, self.keys]
        digest = hashlib.sha256(json.dumps(names).encode())
        for array in arrays:
            digest.update(array.ravel().view(np.uint8).data)
        return digest.hexdigest()


def _packed(objects: Objects) -> dict[str, Packed]:
    return {name: each for name, each in vars(objects).items() if isinstance(each, Packed)}
