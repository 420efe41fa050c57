"""Gathering the real FDDB: every photo and list must have its pinned content."""

from collections.abc import Container, Iterable

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument, some_of
from fddb360_datasets.fddb import naming
from fddb360_datasets.fddb.containers import File
from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.fddb.samples import Source, sample_of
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

    def take(self, files: Iterable[File]) -> bool:
        """Keep the files that match their pins.

        Returns:
            Whether this place proved sound: each kind that it gave, lists or photos, is complete.
        """
        gave_lists = gave_photos = False
        for file in files:
            key = self._key(file.name)
            try:
                if isinstance(key, int):
                    gave_lists = True
                    self._lists[key] = self._checked_list(key, file)
                else:
                    gave_photos = True
                    self._photos[key] = self._checked_photo(key, file)
            except Fddb360Error as error:
                self._wrong[key] = error.cause
            if self.complete:
                break
        lacking = (gave_lists and self._lack_lists) or (gave_photos and self._lack_photos)
        return (gave_lists or gave_photos) and not lacking

    @property
    def complete(self) -> bool:
        return not (self._lack_lists or self._lack_photos)

    @property
    def _lack_lists(self) -> bool:
        return len(self._lists) < len(self._folds)

    @property
    def _lack_photos(self) -> bool:
        return len(self._photos) < len(self._pins)

    def finish(self, folds: Container[int]) -> Source:
        """Refuse anything but the whole of FDDB, and return the photos of `folds`."""
        if not self.complete:
            raise Fddb360Error(
                f"the source is not exactly FDDB:\n{some_of(self._faults())}",
                f"Restore these files, or add a folder that has them to {argument('source')}. For "
                f"photos of your own, use {argument('custom', True)} with {argument('out')}.",
            )
        samples = []
        for position, (name, pin) in enumerate(self._pins.items()):
            if pin.fold in folds:
                file, ellipses = self._photos[name], self._lists[pin.fold][name]
                photo = PhotoFile(file.path, file.where, (pin.width, pin.height))
                samples.append(sample_of(name, pin.fold, position, photo, ellipses))
        return Source(samples, SOURCE_DIGEST)

    def _key(self, path: str) -> int | str:
        """A list's fold, a photo's name, or "" for any other file."""
        fold = naming.fold_of_list(path) or 0
        if fold in self._folds:
            return fold
        return next(naming.listed_names(path, self._pins), "")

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
        """Say which files are missing, and then which are wrong."""
        folds = [fold for fold in sorted(self._folds) if fold not in self._lists]
        photos = [name for name in self._pins if name not in self._photos]
        missing_lists = [naming.list_name(fold) for fold in folds if fold not in self._wrong]
        missing_photos = [f"{name}.jpg" for name in photos if name not in self._wrong]
        faults = []
        if missing_photos:
            faults.append(_missing(missing_photos, f"{len(self._pins):,} photos"))
        if missing_lists:
            faults.append(_missing(missing_lists, f"{len(self._folds)} fold lists"))
        return faults + [self._wrong[key] for key in [*folds, *photos] if key in self._wrong]


def _missing(names: list[str], whole: str) -> str:
    examples = ", ".join(names[:3]) + (", …" if len(names) > 3 else "")
    return f"{len(names):,} of its {whole} missing: {examples}"
