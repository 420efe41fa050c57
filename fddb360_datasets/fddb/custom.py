"""Gathering any source in FDDB's format: the fold lists say which photos belong."""

import hashlib
from collections.abc import Iterable

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, some_of
from fddb360_datasets.fddb import naming
from fddb360_datasets.fddb.containers import File
from fddb360_datasets.fddb.photo import Photo, ellipse_digest
from fddb360_datasets.files import sha256_of
from fddb360_datasets.formats.fddb import parse_ellipse_list


class CustomFiles:
    """Takes the files of one place after another; `finish` pairs the photos with the lists."""

    complete = False  # any further place may add a fold

    def __init__(self) -> None:
        self._lists: dict[int, list[File]] = {}
        self._photos: list[File] = []

    def wants(self, path: str) -> bool:
        return naming.fold_of_list(path) is not None or naming.is_photo(path)

    def take(self, files: Iterable[File]) -> bool:
        """Keep the files. With no pins to go by, no place can be called blameless."""
        for file in files:
            fold = naming.fold_of_list(file.name)
            (self._photos if fold is None else self._lists.setdefault(fold, [])).append(file)
        return False

    def finish(self) -> tuple[list[Photo], str]:
        """The photos in list order, and the source's digest."""
        entries = self._entries()
        files: dict[str, list[File]] = {name: [] for name in entries}
        for file in self._photos:
            if name := naming.listed_name(file.name, files):
                files[name].append(file)
        if missing := [f"{name}.jpg" for name, found in files.items() if not found]:
            raise Fddb360Error(
                f"the fold lists name photos that the source lacks:\n{some_of(missing)}\n"
                "Add them, or add a second --source that has them."
            )
        photos, digest = [], hashlib.sha256()
        for position, (name, (fold, ellipses)) in enumerate(entries.items()):
            file, sha256 = _only(files[name])
            photos.append(Photo(name, fold, position, ellipses, file.path, file.where))
            photos[-1].check_header()
            digest.update(f"{name} {fold} {sha256} {ellipse_digest(ellipses)}\n".encode())
        return photos, digest.hexdigest()

    def _entries(self) -> dict[str, tuple[int, np.ndarray]]:
        """Each listed photo's fold and ellipses."""
        if not self._lists:
            raise Fddb360Error(
                f"the source has no fold list. Name them {naming.list_name(1)} and so on, or add "
                "a second --source that has them."
            )
        entries = {}
        stems: dict[str, str] = {}
        for fold, copies in sorted(self._lists.items()):
            file, _ = _only(copies)
            listed = parse_ellipse_list(file.path.read_bytes(), file.where)
            if not 1 <= fold <= 10 or not listed:
                raise Fddb360Error(f"{file.where}: a fold is numbered 1 to 10 and has a photo.")
            for spelling, ellipses in listed.items():
                name = naming.photo_name(spelling)
                stem = name.replace("/", "_").casefold()
                if stem in stems:
                    raise Fddb360Error(
                        f"{file.where}: {name} clashes with {stems[stem]}. List each photo once, "
                        "under a name that differs in more than case or `_` for `/`."
                    )
                if len(ellipses) > limits.FACES_PER_PHOTO:
                    raise Fddb360Error(
                        f"{file.where}: {name} has {len(ellipses):,} faces; "
                        f"the limit is {limits.FACES_PER_PHOTO:,}."
                    )
                stems[stem] = f"{name} in fold {fold}"
                entries[name] = fold, ellipses
        return entries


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
