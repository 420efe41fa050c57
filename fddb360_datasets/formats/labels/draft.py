"""What a format's reader has found so far, in compact columns."""

import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import nan
from pathlib import Path
from typing import Any

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument, some_of
from fddb360_datasets.formats.labels.folders import Folders, inner_path, split_in
from fddb360_datasets.formats.labels.source import PhotoFolder, Ragged


@dataclass(slots=True)
class Photo:
    """One photo, as its labels describe it."""

    name: str
    split: str | None
    where: str  # the file that has its labels
    place: int | None = None  # of its own entry in that file
    size: tuple[int, int] | None = None
    id: int | str | None = None
    folder: PhotoFolder | None = None
    file: str | None = None  # its path in that folder; None if it is missing

    def __str__(self) -> str:
        """Its name, without the folders of its author's machine: faults may be published."""
        return re.sub(r"^(\w+:)?[/\\](.*[/\\])?", "", self.name)


def class_name(text: str) -> str:
    """One spelling for names that look the same."""
    return " ".join(unicodedata.normalize("NFC", text).split())


class Shapes:
    """Gathers a `Ragged`. Each array belongs to the object that was added last."""

    def __init__(self, typecode: str) -> None:
        self.values: array[Any] = array(typecode)
        self.ends, self.rows = array("q", [0]), array("q")

    def ragged(self, objects: int) -> Ragged:
        ends, first = np.asarray(self.ends), np.searchsorted(self.rows, np.arange(objects + 1))
        return Ragged(np.asarray(self.values), np.column_stack([ends[:-1], ends[1:]]), first)


class Draft:
    """A reader adds photos and objects to this, and `checking.checked` makes `Source` of it.

    Attributes:
        top: The source's folder.
        images: The folder of photos that the user named.
        split: The one split to read.
        for_pixels: Whether photos, masks and keypoints will be used, and not boxes alone.
    """

    def __init__(self, top: Path, images: Path | None, split: str | None, for_pixels: bool) -> None:
        self.top, self.images, self.split, self.for_pixels = top, images, split, for_pixels
        self.folders = Folders(top)
        self.photos: list[Photo] = []
        self.splits_seen: dict[str, None] = {}
        self.classes: dict[int, str] = {}
        self.keypoints: dict[int, list[str]] = {}  # by class id
        self.skeleton: list[tuple[str, str]] = []
        self.credit: dict[str, str] = {}
        self.oddities: Counter[str] = Counter()
        self.faults: list[str] = []
        self.bad_photos: set[int] = set()
        # How a place is written: that of a photo's entry, and that of an object's.
        self.photo_place = self.object_place = "{}:{}"
        self.relative = False  # whether coordinates run from 0 to 1
        self.box_formats: Sequence[str] = ()  # those that its files may have, if it leaves doubt

        self.owners, self.places, self.class_ids = array("i"), array("i"), array("q")
        self.boxes, self.areas = array("d"), array("d")
        self.ignored, self.crowds = array("b"), array("b")
        typecodes = {
            "segments": "f",
            "masks": "B",
            "keypoints": "f",
            "corners": "d",
            "ellipses": "d",
        }
        self.shapes = {kind: Shapes(typecode) for kind, typecode in typecodes.items()}

    def wants(self, split: str | None) -> bool:
        self.splits_seen[split or "train"] = None
        return self.split in (None, split or "train")

    def split_of(self, path: Path) -> str | None:
        """The split that a path's name speaks of, or else a folder's, within the source.

        The source's own folder counts only if that is all its name: `val`, but not `my_test_set`.
        """
        own = self.top.name.lower()
        inner = split_in(*reversed(path.parts[len(self.top.parts) :]))
        return inner or (own if split_in(own) == own else None)

    def by_split(self, files: Sequence[Path]) -> list[tuple[str | None, Path]]:
        """The wanted label files, where each is a split."""
        splits = [self.split_of(file) for file in files]
        if len(files) > 1 and len({*splits} - {None}) < len(files):
            raise Fddb360Error(
                f"{self.top} has several label files, and their names do not give each a split of "
                f"its own. Name the one to read:\n{some_of([*map(str, files)])}"
            )
        for file in files:
            if (length := file.stat().st_size) > limits.LABEL_BYTES:
                raise Fddb360Error(
                    f"{file} has {length:,} bytes; the limit is {limits.LABEL_BYTES:,}."
                )
        pairs = zip(splits, files, strict=True)
        return [(split, file) for split, file in pairs if self.wants(split)]

    def add_photo(
        self,
        name: str,
        split: str | None,
        where: str,
        place: int | None = None,
        size: tuple[int, int] | None = None,
        id: int | str | None = None,
    ) -> int:
        """Add a `Photo`, and return its position."""
        if len(self.photos) >= limits.PHOTOS:
            raise Fddb360Error(f"{where}: more photos than the limit of {limits.PHOTOS:,}")
        self.photos.append(Photo(name, split, where, place, size, id))
        return len(self.photos) - 1

    def add_object(
        self,
        photo: int,
        place: int,
        box: list[float],
        class_id: int,
        ignored: bool = False,
        crowd: bool = False,
        area: float = nan,
    ) -> None:
        """`place` is its line or entry in the photo's label file. Boxes are xywh."""
        if len(self.owners) >= limits.OBJECTS:
            raise Fddb360Error(f"{self.top}: more objects than the limit of {limits.OBJECTS:,}")
        self.class_ids.append(class_id)  # first, as it alone may overflow
        self.owners.append(photo)
        self.places.append(place)
        self.boxes.fromlist(box)
        self.areas.append(area)
        self.ignored.append(ignored or crowd)
        self.crowds.append(crowd)

    def add_shape(self, kind: str, values: list[float] | bytes) -> None:
        """Give the last object a polygon, a packed mask, keypoints, corners or an ellipse."""
        shapes = self.shapes[kind]
        if isinstance(values, bytes):
            shapes.values.frombytes(values)
        else:
            shapes.values.fromlist([*map(float, values)])
        shapes.ends.append(len(shapes.values))
        shapes.rows.append(len(self.owners) - 1)

    def name_classes(self, names: Iterable[str]) -> None:
        """For a format with no ids: `names` are by the ids given so far. Renumber them in order."""
        names = list(names)
        self.classes = dict(enumerate(sorted(names)))
        ids = np.asarray(self.class_ids)
        ids[:] = np.argsort(sorted(range(len(names)), key=names.__getitem__))[ids]

    def find_photos(self, first: int, near: Sequence[Path]) -> None:
        """Look for the photos from `first` on, which are of one split, in or under `near`."""
        photos = self.photos[first:]
        if not photos:
            return
        tops = self.folders.photo_folders([self.images] if self.images else near, photos[0].split)
        paths = [inner_path(photo.name) for photo in photos]
        start = self.folders.start(paths, tops)
        for photo, path in zip(photos, paths, strict=True):
            photo.folder = start.folder
            photo.file = self.folders.find(start.folder, start.relative(path))

    def fault(self, text: str, photo: int | None = None) -> None:
        """Note a fault. The whole photo goes, or its object would become unlabelled background."""
        self.faults.append(text)
        if photo is not None:
            self.bad_photos.add(photo)

    def photo_fault(self, position: int, cause: str) -> None:
        photo = self.photos[position]
        place = (
            photo.where
            if photo.place is None
            else self.photo_place.format(photo.where, photo.place)
        )
        self.fault(f"{place}: {cause}", position)

    def object_fault(self, row: int, cause: str) -> None:
        photo = self.owners[row]
        place = self.object_place.format(self.photos[photo].where, self.places[row])
        self.fault(f"{place}: {cause}", photo)

    def refuse_faults(self, remedy: str) -> None:
        if self.faults:
            advice = ""
            if any(photo.folder and not photo.file for photo in self.photos):
                advice = f" If the photos are in another folder, name it with {argument('images')}."
            count = f"{len(self.faults):,} fault{'s' * (len(self.faults) > 1)}"
            raise Fddb360Error(
                f"the source has {count}:\n{some_of(self.faults, 20)}\n{remedy}{advice}"
            )
