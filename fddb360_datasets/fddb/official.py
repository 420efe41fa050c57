"""Gathering the real FDDB: every photo and list must have its pinned content."""

from collections.abc import Container, Iterable

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument, some_of
from fddb360_datasets.fddb import naming
from fddb360_datasets.fddb.containers import File
from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.fddb.samples import FoldPhotos, sample_of
from fddb360_datasets.files import sha256_of
from fddb360_datasets.formats.images import PhotoFile
from fddb360_datasets.formats.labels.fddb import ellipse_digest, read_faces

SOURCE_DIGEST = "fddb"


class OfficialFiles:
    """Takes the files of one place after another, and keeps those that are FDDB's."""

    def __init__(self) -> None:
        self._pins = photo_pins()
        self._folds = {pin.fold for pin in self._pins.values()}
        self._lists: dict[int, dict[str, np.ndarray]] = {}
        self._photos: dict[str, File] = {}
        self._wrong: dict[int | str, str] = {}  # fold or photo -> what is wrong with its file

    def wants(self, path: str) -> bool:
        return bool(self._key(path))

    def take(self, files: Iterable[File]) -> None:
        """Keep the files that match their pins, and note what is wrong with the others."""
        for file in files:
            key = self._key(file.name)
            try:
                if isinstance(key, int):
                    self._lists[key] = self._checked_list(key, file)
                else:
                    self._photos[key] = self._checked_photo(key, file)
            except Fddb360Error as error:
                self._wrong[key] = error.cause
            if len(self._lists) == len(self._folds) and len(self._photos) == len(self._pins):
                break  # what is left, such as the archives beside an unpacked copy, is not opened

    def finish(self, folds: Container[int]) -> FoldPhotos:
        """Refuse anything but the whole of FDDB, and return the photos of `folds`."""
        if faults := self._faults():
            raise Fddb360Error(
                f"the source is not exactly FDDB:\n{some_of(faults)}",
                f"Restore these files, or add a folder that has them to {argument('source')}. For "
                f"photos of your own, use {argument('custom', True)} with {argument('out')}.",
            )
        samples = []
        for position, (name, pin) in enumerate(self._pins.items()):
            if pin.fold in folds:
                file, ellipses = self._photos[name], self._lists[pin.fold][name]
                photo = PhotoFile(file.path, file.where, (pin.width, pin.height))
                samples.append(sample_of(name, pin.fold, position, photo, ellipses))
        return FoldPhotos(samples, SOURCE_DIGEST)

    def _key(self, path: str) -> int | str:
        """A list's fold, a photo's name, or "" for any other file."""
        fold = naming.fold_of_list(path) or 0
        if fold in self._folds:
            return fold
        name = naming.photo_name(path) if naming.photo_suffix(path) else ""
        while name and name not in self._pins:  # a photo may lie under any prefix
            name = name.partition("/")[2]
        return name

    def _checked_photo(self, name: str, file: File) -> File:
        found, pinned = sha256_of(file.path), self._pins[name].sha256
        if found != pinned:
            raise Fddb360Error(
                f"{file.where} is changed or cut short: its SHA-256 starts {found[:12]}, "
                f"and FDDB's {pinned[:12]}"
            )
        return file

    def _checked_list(self, fold: int, file: File) -> dict[str, np.ndarray]:
        parsed = read_faces(file.read_list(), file.where, only_ellipses=True).by_image()
        ellipses = {naming.photo_name(name): rows for name, rows in parsed.items()}
        found = {name: ellipse_digest(rows) for name, rows in ellipses.items()}
        pinned = {name: pin.ellipses for name, pin in self._pins.items() if pin.fold == fold}
        for name in pinned | found:
            if found.get(name) != pinned.get(name):
                raise Fddb360Error(f"{file.where} differs from FDDB's list, first at {name}")
        return ellipses

    def _faults(self) -> list[str]:
        """Say of each list and photo that is lacking whether it is wrong or missing."""
        folds = sorted(self._folds - self._lists.keys())
        lacking: dict[int | str, str] = {fold: naming.list_name(fold) for fold in folds}
        lacking |= {name: f"{name}.jpg" for name in self._pins if name not in self._photos}
        return [self._wrong.get(key, f"{file} is missing") for key, file in lacking.items()]
