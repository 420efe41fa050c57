"""Gathering any source in FDDB's format: the fold lists say which photos belong."""

import hashlib
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.fddb import naming
from fddb360_datasets.fddb.containers import File
from fddb360_datasets.fddb.pairing import files_by_name
from fddb360_datasets.fddb.samples import Source, sample_of
from fddb360_datasets.files import sha256_of
from fddb360_datasets.formats.images import photo_file
from fddb360_datasets.formats.labels.fddb import ellipse_digest, read_faces
from fddb360_datasets.store.splits import FOLDS


class _Entry(NamedTuple):
    """One photo, as a fold list gives it."""

    name: str
    suffix: str
    fold: int
    ellipses: np.ndarray  # N × 5
    where: str  # the list
    lines: np.ndarray  # N


class CustomFiles:
    """Takes the files of one place after another; `finish` pairs the photos with the lists."""

    complete = False  # any further place may add a fold

    def __init__(self) -> None:
        self._lists: dict[int, list[File]] = {}
        self._photos: list[File] = []

    def wants(self, path: str) -> bool:
        return naming.fold_of_list(path) is not None or bool(naming.photo_suffix(path))

    def take(self, files: Iterable[File]) -> bool:
        """Keep the files. The answer is always False: there are no pins to check them against."""
        for file in files:
            fold = naming.fold_of_list(file.name)
            (self._photos if fold is None else self._lists.setdefault(fold, [])).append(file)
        return False

    def finish(self, folds: Container[int]) -> Source:
        """Check every photo and list, and return the photos of `folds`."""
        entries = self._entries()
        lists = [file for copies in self._lists.values() for file in copies]
        files = files_by_name({entry.name: entry.suffix for entry in entries}, lists, self._photos)
        samples, digest = [], hashlib.sha256()
        for position, entry in enumerate(entries):
            file, sha256 = _only(files[entry.name])
            photo = photo_file(file.path, file.where)
            sample = sample_of(entry.name, entry.fold, position, photo, entry.ellipses)
            inside = sample.objects.boxes[:, 2:].all(axis=1)
            if not inside.all():
                width, height = (side * photo.reduction for side in photo.size)
                raise Fddb360Error(
                    f"{entry.where}:{entry.lines[inside.argmin()]}: this ellipse lies outside "
                    f"{photo}, which is {width} × {height} pixels. Correct the fold list."
                )
            labels = ellipse_digest(entry.ellipses)
            digest.update(f"{entry.name} {entry.fold} {sha256} {labels}\n".encode())
            if entry.fold in folds:
                samples.append(sample)
        return Source(samples, digest.hexdigest())

    def _entries(self) -> list[_Entry]:
        if not self._lists:
            raise Fddb360Error(
                f"the source has no fold list. Name them {naming.list_name(1)} and so on, or add "
                f"the folder that has them to {argument('source')}."
            )
        entries: dict[str, _Entry] = {}
        for fold, copies in sorted(self._lists.items()):
            for entry in _read_list(_only(copies)[0], fold):
                # Exports name a file after each image, on file systems that may ignore case.
                first = entries.setdefault(entry.name.replace("/", "_").casefold(), entry)
                if first is not entry:
                    raise Fddb360Error(
                        f"{entry.where}: {entry.name} clashes with {first.name} in fold "
                        f"{first.fold}. List each photo once, under a name that differs in more "
                        "than case or `_` for `/`."
                    )
        return list(entries.values())


def _read_list(file: File, fold: int) -> Iterator[_Entry]:
    found = read_faces(file.read_list(), file.where, only_ellipses=True)
    if fold not in FOLDS or not found.names:
        raise Fddb360Error(f"{file.where}: a fold is numbered 1 to 10 and has a photo")
    lines = np.split(found.row_lines, np.cumsum(found.counts)[:-1])
    for (spelling, ellipses), rows in zip(found.by_image().items(), lines, strict=True):
        name = naming.photo_name(spelling)
        if len(ellipses) > limits.FACES_PER_PHOTO:
            raise Fddb360Error(
                f"{file.where}: {name} has {len(ellipses):,} faces; "
                f"the limit is {limits.FACES_PER_PHOTO:,}."
            )
        yield _Entry(name, naming.photo_suffix(spelling), fold, ellipses, file.where, rows)


def _only(copies: list[File]) -> tuple[File, str]:
    """The one file that these copies are, and its hash."""
    distinct = {sha256_of(file.path): file for file in copies}
    if len(distinct) > 1:
        first, second, *_ = distinct.values()
        raise Fddb360Error(
            f"{first.where} and {second.where} have the same name but differ. Remove one."
        )
    sha256, file = distinct.popitem()
    return file, sha256
