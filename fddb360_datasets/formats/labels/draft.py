"""What a format's reader has found so far.

A format is a module with a `NAME` and two functions. `find(tree)` returns its label files, and
`read(files, draft)` adds their photos and objects to a `Draft`, as the files state them.
"""

import re
import struct
import unicodedata
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import nan
from pathlib import Path
from typing import Any

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument, some_of
from fddb360_datasets.formats.labels.finder import Finder, folded, inner_path, own_folder
from fddb360_datasets.formats.labels.folders import Folders, split_in
from fddb360_datasets.formats.labels.shapes import Spool
from fddb360_datasets.formats.labels.tally import FAULTY, OBJECTS, OTHER_SPLIT, PHOTOS, USED, Tally
from fddb360_datasets.geometry.boxes import bounding_boxes, rotated_corners

# What parsing an entry of a label file may raise.
BAD_ENTRY = (KeyError, TypeError, ValueError, AttributeError, OverflowError, RuntimeError)
_OBJECT = {
    "photo": "i",  # its place in `photos`, or -1 if its photo is not listed
    "place": "i",
    "class_id": "q",
    "box": "4d",
    "area": "d",
    "ignored": "?",
    "crowd": "?",
    "derived": "?",
    "rotated": "?",  # it has four points in `corners`
    "masked": "?",
    "shapes": "i",  # its number in `shapes`
    "probe": "2f",  # for the checks: its mask's width and height, or a shape's first point
    "keypoints": "i",  # its count of their numbers
}
_pack = struct.Struct("=" + "".join(_OBJECT.values())).pack
_first_point = struct.Struct("2f").unpack_from
_first_keypoint = struct.Struct("3f").unpack_from


@dataclass(slots=True, eq=False)
class Photo:
    """One photo, as its labels describe it."""

    name: str
    split: str | None
    where: str  # the file that has its labels
    place: int | None = None  # of its own entry in that file
    size: tuple[int, int] | None = None
    id: int | str | None = None
    folder: Any = None  # a path, or whatever else has `joinpath`
    file: str | None = None  # its path in that folder; None if it is missing
    fate: str = USED

    def __str__(self) -> str:
        """Its name, without the folders of its author's machine: faults may be published."""
        return re.sub(r"^(\w+:)?[/\\](.*[/\\])?", "", self.name)


@dataclass(eq=False)
class Draft:
    """A reader adds photos and objects to this, and `checking.checked` makes a `Source` of it.

    The reader counts the objects that it meets with `tally.find`, before it parses them. It then
    adds or drops each, or the tally does not balance. The fields are `read_labels`' arguments.
    """

    top: Path  # the source's folder
    images: Path | None
    split: str | None
    only: Callable[[str], bool] | None
    box_format: str | None
    for_pixels: bool
    images_argument: str
    box_format_argument: str
    every_split: bool = False  # whether to read the splits that were not asked for too

    def __post_init__(self) -> None:
        self.folders = Folders(self.top)
        self.finder = Finder(self.folders)
        self.walked: list[Path] = []  # all the source's folders, unless it is one file
        self.inputs: list[Path] = []  # the folders that were listed

        self.format = ""
        self.relative = False  # whether coordinates run from 0 to 1
        self.box_formats: Sequence[str] = ()  # the ways to write a box, if that is open
        self.photo_place = self.object_place = "{}:{}"  # how a message writes a file and a place

        self.tally = Tally()
        # Each one's fate, or None if it only gives the layout. One that is not here is a fault.
        self.label_files: dict[Path, str | None] = {}
        self.faults: dict[str, None] = {}  # in order, and each once
        self.splits_seen: dict[str, None] = {}
        self.credit: dict[str, str] = {}
        self.classes: dict[int, str] = {}
        self.keypoints: dict[int, list[str]] = {}  # by class id
        self.skeleton: list[tuple[str, str]] = []
        self.photos: list[Photo] = []
        self._objects, self.object_count = bytearray(), 0
        self.shapes, self.corners, self.ellipses = Spool(), array("d"), array("d")
        self.shapes.add([], None, b"")  # number 0 is for objects that have none

    @property
    def objects(self) -> np.ndarray:
        """A record for each object, which can be changed in place."""
        return np.frombuffer(self._objects, list(_OBJECT.items()))

    def asked_for(self, split: str | None) -> bool:
        return self.split in (None, split or "train")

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
            if file.stat().st_size > limits.LABEL_BYTES:
                raise Fddb360Error(f"{file}: more bytes than the limit of {limits.LABEL_BYTES:,}")
        return [(split, file) for file, split in splits.items() if self.wants(split)]

    def add_photo(self, photo: Photo) -> int:
        """Add a photo, and return its position."""
        if len(self.photos) >= limits.PHOTOS:
            raise Fddb360Error(f"{photo.where}: more photos than the limit of {limits.PHOTOS:,}")
        if self.only and not self.only(photo.name):
            photo.fate = "not among those asked for"
        self.tally.find(PHOTOS)
        self.photos.append(photo)
        return len(self.photos) - 1

    def find_photos(self, photos: Sequence[Photo], near: Sequence[Path]) -> Path:
        """Give the photos of one list their files, and return the folder that has them."""
        names, split = [photo.name for photo in photos], photos[0].split if photos else None
        try:
            folder, files = self.finder.find_all(
                names, [self.images] if self.images else near, split
            )
        except Fddb360Error as error:
            remedy = f"Name the right folder with {argument(self.images_argument)}."
            raise Fddb360Error(error.cause, remedy) from None
        for photo, file in zip(photos, files, strict=True):
            photo.folder, photo.file = folder, file
        if found := [photo for photo in photos if photo.file]:
            self._note_folder(found[0], len(found))
        return folder

    def _note_folder(self, photo: Photo, count: int) -> None:
        """Count photos whose path lacks the folder that their labels name: it may be renamed."""
        path = f"{photo.folder}/{photo.file}"
        named = own_folder(photo.name) or (self.images and own_folder(photo.where))
        if named and folded(named) not in folded(inner_path(path)).split("/"):
            note = f"Photos read from `{own_folder(path)}`, though their labels name `{named}`"
            self.tally.notes[note] += count

    def add_object(
        self,
        photo: int,
        place: int,
        box: Sequence[float],
        class_id: int,
        ignored: bool = False,
        crowd: bool = False,
        area: float = nan,
        derived: bool = False,
        polygons: Sequence[bytes] = (),
        mask: Mapping[str, Any] | None = None,
        keypoints: bytes = b"",
        corners: Sequence[float] = (),
    ) -> None:
        """Add an object. `place` is its line or entry in the photo's label file.

        `box` is x, y, width and height, or in one of `box_formats` unless it is `derived` from
        another shape. With five numbers it is a rotated box, as `geometry.boxes` has them.
        """
        if self.object_count >= limits.OBJECTS:
            raise Fddb360Error(f"{self.top}: more objects than the limit of {limits.OBJECTS:,}")
        if len(box) == 5:
            with np.errstate(all="ignore"):  # the check of boxes names what is not finite
                points = rotated_corners(np.array([box]))
                box, corners, derived = bounding_boxes(points)[0], points.ravel().tolist(), True
        shapes = self.shapes.add(polygons, mask, keypoints) if polygons or mask or keypoints else 0
        x, y = mask["size"][::-1] if mask else _first_point(polygons[0]) if polygons else (nan, nan)
        if len(keypoints) >= 12 and not mask:
            u, v, is_labelled = _first_keypoint(keypoints)
            x, y = (u, v) if is_labelled and 0 < u < 1 and 0 < v < 1 else (x, y)
        left, top, width, height = box
        self._objects += _pack(
            photo, place, class_id, left, top, width, height, area,
            ignored or crowd, crowd, derived, corners, mask, shapes, x, y, len(keypoints) // 4,
        )  # fmt: skip
        if corners:
            self.corners.extend(corners)
        self.object_count += 1

    def drop_object(self, error: Exception) -> str:
        """Count an object that could not be parsed, and return the cause."""
        self.tally.decide(OBJECTS, FAULTY)
        return cause_of(error)

    def number_classes(self, names: Iterable[str]) -> None:
        """For a format with no ids. `names` are in the order of the ids given so far."""
        names, ids = list(names), self.objects["class_id"]
        self.classes = dict(enumerate(sorted(names)))
        numbers = {name: number for number, name in self.classes.items()}
        ids[:] = np.array([numbers[name] for name in names], np.int64)[ids]
        self.tally.settled.append("Classes are numbered from 0, in alphabetical order.")

    def name_classes_by_id(self) -> None:
        """If no file names the classes, they are the ids that occur."""
        if not self.classes:
            ids = np.unique(self.objects["class_id"]).tolist()
            self.classes = {number: str(number) for number in ids}
            self.tally.notes["Classes that no file names, called by their ids"] = len(self.classes)

    def fault(self, text: str, split: str | None) -> None:
        if self.asked_for(split):
            self.faults[text] = None

    def spoil(self, photo: Photo, text: str) -> None:
        """Note a fault that takes its whole photo, or an object would become background."""
        if photo.fate in (USED, FAULTY):
            photo.fate = FAULTY
            self.fault(text, photo.split)

    def photo_fault(self, photo: Photo, cause: str) -> None:
        form = "{}" if photo.place is None else self.photo_place
        self.spoil(photo, f"{form.format(photo.where, photo.place)}: {cause}")

    def object_fault(self, photo: Photo, place: int, cause: str) -> None:
        self.spoil(photo, f"{self.object_place.format(photo.where, place)}: {cause}")


def cause_of(error: Exception) -> str:
    """Put a `BAD_ENTRY` error into words. An `Fddb360Error` is raised again."""
    if isinstance(error, Fddb360Error):
        raise error
    if isinstance(error, KeyError):
        return f"it has no {error.args[0]}"
    if isinstance(error, TypeError | AttributeError | OverflowError):
        return f"a field has the wrong type ({error})"
    return str(error)[:200]


@lru_cache(4096)  # photos of one size then share its tuple
def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    """A photo's size from numbers or text. A side of zero is unknown."""
    width, height = round(float(width or 0)), round(float(height or 0))
    if max(width, height) > limits.PHOTO_PIXELS:
        raise ValueError(f"a photo cannot have {width} × {height} pixels")
    return (width, height) if min(width, height) > 0 else None


def class_name(text: str) -> str:
    """One spelling for names that look the same."""
    return " ".join(unicodedata.normalize("NFC", text).split())
