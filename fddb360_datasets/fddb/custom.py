"""Gathering any source in FDDB's format: the fold lists say which photos belong."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument, some_of
from fddb360_datasets.fddb import naming
from fddb360_datasets.fddb.containers import File
from fddb360_datasets.fddb.samples import FoldPhotos, sample_of
from fddb360_datasets.files import located, sha256_of
from fddb360_datasets.formats.images import photo_file
from fddb360_datasets.formats.labels.fddb import ellipse_digest, read_faces
from fddb360_datasets.formats.labels.finder import Finder, inner_path
from fddb360_datasets.geometry.objects import Sample
from fddb360_datasets.store.splits import FOLDS


class CustomFiles:
    """Takes the files of one place after another; `finish` pairs the photos with the lists.

    It lists the photos for a `Finder`, with each archive as a folder.
    """

    def __init__(self) -> None:
        self._lists: dict[int, list[File]] = defaultdict(list)
        self._photos: dict[Path, dict[str, File]] = defaultdict(dict)  # by folder and name
        self._folders: dict[Path, set[str]] = defaultdict(set)
        self._photo_folders: dict[Path, set[Path]] = defaultdict(set)  # by container
        self._finder = Finder(self)
        self._listed: dict[str, str] = {}  # each name so far, by the file that exports give it

    def wants(self, path: str) -> bool:
        return naming.fold_of_list(path) is not None or bool(naming.photo_suffix(path))

    def take(self, files: Iterable[File]) -> None:
        for file in files:
            if (fold := naming.fold_of_list(file.name)) is not None:
                self._lists[fold].append(file)
                continue
            path = _path_of(file)
            if path.parent not in self._photos:
                for folder in path.parents[:-1]:
                    self._folders[folder.parent].add(folder.name)
            self._photos[path.parent][path.name] = file
            self._photo_folders[file.container].add(path.parent)

    def files(self, folder: Path) -> list[str]:
        return sorted(self._photos.get(folder, ()))

    def folders(self, folder: Path) -> list[str]:
        return sorted(self._folders.get(folder, ()))

    def finish(self, folds: Container[int]) -> FoldPhotos:
        """Check every photo and list, and return the photos of `folds`."""
        if not self._lists:
            raise Fddb360Error(
                "the source has no fold list",
                f"Name them {naming.list_name(1)} and so on, or add the folder that has them to "
                f"{argument('source')}.",
            )
        samples, digest = [], hashlib.sha256()
        for fold, copies in sorted(self._lists.items()):
            for sample, line in self._read_fold(_only(copies), fold):
                digest.update(line.encode())
                if fold in folds:
                    samples.append(sample)
        return FoldPhotos(samples, digest.hexdigest())

    def _read_fold(self, file: File, fold: int) -> Iterator[tuple[Sample, str]]:
        """Yield each photo of a list, and its line of the source's digest."""
        found = read_faces(file.read_list(), file.where, only_ellipses=True)
        if fold not in FOLDS or not found.names:
            raise Fddb360Error(f"{file.where}: a fold is numbered 1 to 10 and has a photo")
        start = len(self._listed)
        self._check_names(found.names, fold, file)
        photos = self._find(found.names, file)
        row_lines = np.split(found.row_lines, np.cumsum(found.counts)[:-1])
        for place, (spelling, ellipses) in enumerate(found.by_image().items()):
            name = naming.photo_name(spelling)
            if len(ellipses) > limits.FACES_PER_PHOTO:
                raise Fddb360Error(
                    f"{file.where}: {name} has {len(ellipses):,} faces; "
                    f"the limit is {limits.FACES_PER_PHOTO:,}"
                )
            path = photos[spelling].path
            photo = photo_file(path, photos[spelling].where)
            sample = sample_of(name, fold, start + place, photo, ellipses)
            inside = sample.objects.boxes[:, 2:].all(axis=1)
            if not inside.all():
                width, height = (side * photo.reduction for side in photo.size)
                raise Fddb360Error(
                    f"{file.where}:{row_lines[place][inside.argmin()]}: this ellipse lies outside "
                    f"{photo}, which is {width} × {height} pixels",
                    "Correct the fold list.",
                )
            yield sample, f"{name} {fold} {sha256_of(path)} {ellipse_digest(ellipses)}\n"

    def _check_names(self, spellings: list[str], fold: int, listing: File) -> None:
        """Refuse names that would clash as exported files, on a file system that ignores case."""
        for name in map(naming.photo_name, spellings):
            key = name.replace("/", "_").casefold()
            if key in self._listed:
                raise Fddb360Error(
                    f"{listing.where}: {name} clashes with {self._listed[key]}",
                    "List each photo once, under a name that differs in more than case or `_` "
                    "for `/`.",
                )
            self._listed[key] = f"{name} in fold {fold}"

    def _find(self, names: list[str], listing: File) -> dict[str, File]:
        """Find each name's photo, near the list or else in one of the other sources."""
        places = [list(_path_of(listing).parents)]
        for container, folders in self._photo_folders.items():
            if container == listing.container:
                continue
            if container.is_dir():
                places.append([located(container)])
            else:  # any folder that wraps all of the archive's photos
                common = Path(os.path.commonpath(folders))
                places.append([*reversed(common.parents), common])
        photos: dict[str, File] = {}
        for near in places:
            folder, files = self._finder.find_all(names, near)
            for name, file in zip(names, files, strict=True):
                if file and name not in photos:
                    photos[name] = self._photos[(folder / file).parent][Path(file).name]
        if missing := [name for name in names if name not in photos]:
            missing = [name if naming.photo_suffix(name) else f"{name}.jpg" for name in missing]
            raise Fddb360Error(
                f"{listing.where} names photos that the source lacks:\n{some_of(missing)}",
                "Add them, list them with their folder, or add the folder that has them to "
                f"{argument('source')}.",
            )
        return photos


def _path_of(file: File) -> Path:
    """Where the file lies, if an archive is taken for a folder."""
    if file.container.is_dir() or file.container == file.path:
        return Path(os.path.normpath(file.name.replace("\\", "/")))
    return located(file.container) / inner_path(file.name)


def _only(copies: list[File]) -> File:
    """Return the first of a list's copies, and refuse them if they differ."""
    first, *others = copies
    for other in others:
        if other.read_list() != first.read_list():
            raise Fddb360Error(
                f"{first.where} and {other.where} have the same name but differ", "Remove one."
            )
    return first
