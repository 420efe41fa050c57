"""What a format's reader has found so far.

A format is a module with a `NAME` and two functions. `find(tree)` returns its label files, and
`read(files, draft)` adds their photos and objects to a `Draft`, as the files state them.
"""

import re
import unicodedata
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import nan
from pathlib import Path
from typing import Any

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, some_of
from fddb360_datasets.formats.labels.finder import Finder
from fddb360_datasets.formats.labels.folders import Folders, split_in
from fddb360_datasets.formats.labels.packed import Packed
from fddb360_datasets.formats.labels.source import PhotoFolder
from fddb360_datasets.formats.labels.tally import PHOTOS, USED, Tally
from fddb360_datasets.geometry.boxes import bounding_boxes, rotated_corners

FAULTY, OTHER_SPLIT, UNLISTED = "a fault", "in another split", "in no split's list"
_SHAPES = {"segments": "f", "masks": "B", "keypoints": "f", "corners": "d", "ellipses": "d"}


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
    fate: str = USED

    def __str__(self) -> str:
        """Its name, without the folders of its author's machine: faults may be published."""
        return re.sub(r"^(\w+:)?[/\\](.*[/\\])?", "", self.name)


@dataclass(frozen=True)
class Request:
    """The arguments of `read_labels` that readers and checks obey."""

    images: Path | None
    split: str | None
    only: Callable[[str], bool] | None
    box_format: str | None
    for_pixels: bool
    skip_bad: bool
    images_argument: str
    box_format_argument: str


class Draft:
    """A reader adds photos and objects to this, and `checking.checked` makes a `Source` of it.

    The reader counts the objects that it meets with `tally.find`, before it parses them. It then
    adds or drops each, or the tally does not balance.

    Attributes:
        top: The source's folder.
        every_split: Whether to read the splits that were not asked for too.
        walked: All its folders, unless the source is one file.
        label_files: The fate of each label file, or None for a file that only gives the layout.
            One that `find` returned and that is not here is a fault.
        relative: Whether coordinates run from 0 to 1.
        box_formats: The ways in which the format may write boxes, if that is open.
        photo_place, object_place: How a message writes a file and a place in it.
    """

    def __init__(self, top: Path, request: Request, every_split: bool) -> None:
        self.top, self.request, self.every_split = top, request, every_split
        self.folders = Folders(top)
        self.finder = Finder(self.folders)
        self.format = ""
        self.relative = False
        self.box_formats: Sequence[str] = ()
        self.photo_place = self.object_place = "{}:{}"

        self.tally = Tally()
        self.walked: list[Path] = []
        self.label_files: dict[Path, str | None] = {}
        self.faults: dict[str, None] = {}  # in order, and each once
        self.splits_seen: dict[str, None] = {}
        self.credit: dict[str, str] = {}
        self.classes: dict[int, str] = {}
        self.keypoints: dict[int, list[str]] = {}  # by class id
        self.skeleton: list[tuple[str, str]] = []
        self.photos: list[Photo] = []

        self.owners, self.places, self.class_ids = array("i"), array("i"), array("q")
        self._boxes, self.areas = array("d"), array("d")
        self.ignored, self.crowds, self.derived = array("b"), array("b"), array("b")
        # For each kind of shape: the values of all parts, where each part stops, and its object.
        self.shapes: dict[str, tuple[array[Any], array[int], array[int]]] = {}

    @property
    def boxes(self) -> np.ndarray:
        """N × 4, which can be changed in place."""
        return np.asarray(self._boxes).reshape(-1, 4)

    def asked_for(self, split: str | None) -> bool:
        return self.request.split in (None, split or "train")

    def wants(self, split: str | None) -> bool:
        """Whether to read a split that the source has."""
        self.splits_seen[split or "train"] = None
        return self.every_split or self.asked_for(split)

    def split_of(self, path: Path) -> str | None:
        """The split that a path within the source speaks of.

        The source's own folder counts only if that is all its name: `val`, but not `my_test_set`.
        """
        own = self.top.name.lower()
        inner = split_in(*reversed(path.parts[len(self.top.parts) :]))
        return inner or (own if split_in(own) == own else None)

    def training_first(self, paths: Iterable[Path]) -> list[Path]:
        """A photo that two splits have stays in the one that is read first."""
        return sorted(paths, key=lambda path: "train" not in str(self.split_of(path)))

    def by_split(self, files: Sequence[Path]) -> list[tuple[str | None, Path]]:
        """The wanted ones of some label files, each of which is a split."""
        splits = {file: self.split_of(file) for file in self.training_first(files)}
        if len(files) > 1 and len({*splits.values()} - {None}) < len(files):
            raise Fddb360Error(
                f"{self.top} has several label files, and their names do not give each a split of "
                f"its own:\n{some_of([*map(str, files)])}",
                "Name the one to read.",
            )
        for file, split in splits.items():
            self.label_files[file] = USED if self.wants(split) else OTHER_SPLIT
            if (length := file.stat().st_size) > limits.LABEL_BYTES:
                raise Fddb360Error(
                    f"{file} has {length:,} bytes; the limit is {limits.LABEL_BYTES:,}"
                )
        return [(split, file) for file, split in splits.items() if self.wants(split)]

    def add_photo(self, photo: Photo) -> int:
        """Add a photo, and return its position."""
        if len(self.photos) >= limits.PHOTOS:
            raise Fddb360Error(f"{photo.where}: more photos than the limit of {limits.PHOTOS:,}")
        if self.request.only and not self.request.only(photo.name):
            photo.fate = "not among those asked for"
        self.tally.find(PHOTOS)
        self.photos.append(photo)
        return len(self.photos) - 1

    def find_photos(self, first: int, near: Sequence[Path]) -> None:
        """Look for the photos from `first` on, which one list names, in or under `near`."""
        photos = self.photos[first:]
        if photos:
            folder, files = self.located([photo.name for photo in photos], near, photos[0].split)
            for photo, file in zip(photos, files, strict=True):
                photo.folder, photo.file = folder, file

    def located(
        self, names: Sequence[str], near: Sequence[Path], split: str | None
    ) -> tuple[Path, list[str | None]]:
        """As `Finder.find_all`, but in the folder of photos that the user named, if any."""
        images = self.request.images
        try:
            return self.finder.find_all(names, [images] if images else near, split)
        except Fddb360Error as error:
            remedy = f"Name the right folder with {self.request.images_argument}."
            raise Fddb360Error(error.cause, remedy) from None

    def add_object(
        self,
        photo: int,
        place: int,
        box: list[float],
        class_id: int,
        ignored: bool = False,
        crowd: bool = False,
        area: float = nan,
        derived: bool = False,
    ) -> None:
        """Add an object. `place` is its line or entry in the photo's label file.

        `box` is x, y, width and height, or in one of `box_formats` unless it is `derived` from
        another shape. With five numbers it is a rotated box, as `geometry.boxes` has them.
        """
        if len(self.owners) >= limits.OBJECTS:
            raise Fddb360Error(f"{self.top}: more objects than the limit of {limits.OBJECTS:,}")
        self.class_ids.append(class_id)  # first, as it alone may overflow
        self.owners.append(photo)
        if len(box) == 5:
            with np.errstate(all="ignore"):  # the check of boxes names what is not finite
                corners = rotated_corners(np.array([box]))
                box, derived = bounding_boxes(corners)[0].tolist(), True
            self.add_shape("corners", corners.ravel().tolist())
        self.places.append(place)
        self._boxes.fromlist(box)
        self.areas.append(area)
        self.ignored.append(ignored or crowd)
        self.crowds.append(crowd)
        self.derived.append(derived)

    def add_shape(self, kind: str, part: list[float] | bytes, row: int | None = None) -> None:
        """Give an object, by default the last, a shape of one of the kinds in `_SHAPES`."""
        if kind not in self.shapes:
            self.shapes[kind] = array(_SHAPES[kind]), array("q", [0]), array("q")
        values, stops, rows = self.shapes[kind]
        if isinstance(part, bytes):
            values.frombytes(part)
        else:
            values.fromlist(part)
        stops.append(len(values))
        rows.append(len(self.owners) - 1 if row is None else row)

    def packed(self, kind: str, unpack: Callable[[list[np.ndarray]], Any] = list) -> Packed:
        """The shapes of one kind, with no copy of their values."""
        values, stops, rows = map(np.asarray, self.shapes[kind])
        first = rows.searchsorted(np.arange(len(self.owners) + 1))
        return Packed(values, np.column_stack([stops[:-1], stops[1:]]), first, unpack)

    def number_classes(self, names: Iterable[str]) -> None:
        """For a format with no ids. `names` are in the order of the ids given so far."""
        names = list(names)
        self.classes = dict(enumerate(sorted(names)))
        numbers = {name: number for number, name in self.classes.items()}
        ids = np.asarray(self.class_ids)
        ids[:] = np.array([numbers[name] for name in names], np.int64)[ids]
        self.tally.settled.append("Classes are numbered from 0, in alphabetical order.")

    def fault(self, text: str, split: str | None) -> None:
        if self.asked_for(split):
            self.faults[text] = None

    def spoil(self, position: int, text: str) -> None:
        """Note a fault that takes its whole photo, or an object would become background."""
        photo = self.photos[position]
        if photo.fate in (USED, FAULTY):
            photo.fate = FAULTY
            self.fault(text, photo.split)

    def photo_fault(self, position: int, cause: str) -> None:
        photo = self.photos[position]
        place = photo.where
        if photo.place is not None:
            place = self.photo_place.format(photo.where, photo.place)
        self.spoil(position, f"{place}: {cause}")

    def object_fault(self, row: int, cause: str) -> None:
        position = self.owners[row]
        place = self.object_place.format(self.photos[position].where, self.places[row])
        self.spoil(position, f"{place}: {cause}")


def class_name(text: str) -> str:
    """One spelling for names that look the same."""
    return " ".join(unicodedata.normalize("NFC", text).split())
