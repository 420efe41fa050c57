"""Finding the files that a list of names stands for.

All names of one list start in one folder, so a thumbnail never stands in for a missing photo.
"""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Protocol

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.labels.folders import PHOTO_FOLDERS, PHOTO_SUFFIXES, split_in

_DEEPEST = 3  # folders named for photos or a split, one inside the other
_DRIVE = re.compile("^[A-Za-z]:")
_USUAL_FOLDERS = {*PHOTO_FOLDERS, "labels", "annotations", "obj"}  # the last is Darknet's


class Lister(Protocol):
    """Gives the names in a folder, as `Folders` does. An archive's index can serve too."""

    def files(self, folder: Path, /) -> Sequence[str]: ...

    def folders(self, folder: Path, /) -> Sequence[str]: ...


def inner_path(name: str) -> str:
    """A label file's name for a photo, as a path that cannot leave the folder that it starts in."""
    path = posixpath.normpath("/" + _DRIVE.sub("", name).replace("\\", "/")).lstrip("/")
    return name if path == name else path  # so that millions of names are held once


def without_suffix(name: str) -> str:
    return name[: name.rindex(".")] if name.lower().endswith(PHOTO_SUFFIXES) else name


def own_folder(path: str) -> str:
    """The name that sets a file's folder apart: `left`, for `raw/left/images/0.jpg`."""
    folders = reversed(inner_path(path).split("/")[:-1])
    return next((name for name in folders if name.lower() not in _USUAL_FOLDERS), "")


def shared_depth(folders: Iterable[Sequence[str]]) -> int:
    """How many leading parts all these paths have in common."""
    levels = zip(*folders, strict=False)
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, levels)))


def folded(name: str) -> str:
    """One spelling for names that some file systems take to be the same."""
    return unicodedata.normalize("NFC", name).lower()


class Finder:
    """Finds files with one of `suffixes`. A name that lacks its own gets the first that fits."""

    def __init__(self, lister: Lister, suffixes: tuple[str, ...] = PHOTO_SUFFIXES) -> None:
        self._lister, self._suffixes = lister, suffixes
        self._listings: dict[tuple[Path, str], tuple[str, set[str]]] = {}
        self._spellings: dict[tuple[Path, str], dict[str, str]] = {}

    def find(self, folder: Path, path: str) -> str | None:
        """The file that a relative path names, as a path from `folder`. Its case may differ."""
        inner, _, name = path.rpartition("/")
        prefix, names = self._listing(folder, inner)
        if name in names:
            return path if path.startswith(prefix) else prefix + name
        if (spellings := self._spellings.get((folder, inner))) is None:
            spellings = self._spellings[folder, inner] = self._other_spellings(names)
        found = spellings.get(name) or spellings.get(folded(name))
        return found and prefix + found

    def find_all(
        self, names: Sequence[str], near: Sequence[Path], split: str | None = None
    ) -> tuple[Path, list[str | None]]:
        """The folder in which a list's names start, and each one's file there, or None.

        It is the first folder that has any of them. Each of `near` is tried in turn: first its
        folders that are named for the split, then itself and those named for photos. If none has
        any, a leading folder that all the names share is dropped, and so on.

        Raises:
            Fddb360Error: If two folders of equal rank have them, or the names are another's.
        """
        paths = [inner_path(name) for name in names]
        shared = shared_depth({tuple(path.split("/")[:-1]) for path in paths})
        ranks = [rank for base in near for rank in self._ranks(base, split)]
        dropped = ""
        for _ in range(shared + 1 if paths else 0):
            inner = {path.rpartition("/")[0] for path in paths}
            for rank in ranks:
                filled = (f for f in rank if any(self._listing(f, each)[1] for each in inner))
                holders = [f for f in filled if any(self.find(f, path) for path in paths)]
                if len({folder.resolve() for folder in holders}) > 1:
                    raise Fddb360Error(f"both {holders[0]} and {holders[1]} have these photos")
                if holders and self._is_another(dropped, holders[0]):
                    raise Fddb360Error(f"the labels are for photos in {dropped}, not {holders[0]}")
                if holders:
                    return holders[0], [self.find(holders[0], path) for path in paths]
            dropped, paths = paths[0].partition("/")[0], [path.partition("/")[2] for path in paths]
        return near[0], [None] * len(names)

    def _is_another(self, name: str, folder: Path) -> bool:
        """Whether a name stands for a folder beside this one, as `cam2` does beside `cam1`."""
        if not name or folded(name) in (folded(folder.name), *PHOTO_FOLDERS):
            return False
        is_alike = re.sub(r"\d+", "0", name) == re.sub(r"\d+", "0", folder.name)
        return is_alike or name in self._lister.folders(folder.parent)

    def _ranks(self, base: Path, split: str | None) -> tuple[list[Path], list[Path]]:
        """The folders under `base` that are named for the split, and then the other usual ones."""
        of_split, usual, level = [], [], [(base, False)]
        for _ in range(_DEEPEST + 1):
            of_split += [folder for folder, named in level if named]
            usual += [folder for folder, named in level if not named]
            level = [
                (folder / name, named or _is_for(name, split))
                for folder, named in level
                for name in self._lister.folders(folder)
                if _is_for(name, split) or name.lower() in PHOTO_FOLDERS
            ]
        return of_split, usual

    def _listing(self, folder: Path, inner: str) -> tuple[str, set[str]]:
        """A relative folder as the file system spells it, with a last slash, and its files."""
        if (listing := self._listings.get((folder, inner))) is None:
            prefix = ""
            for part in filter(None, inner.split("/")):
                names = self._lister.folders(folder / prefix)
                alike = [part] if part in names else [n for n in names if folded(n) == folded(part)]
                if not alike:
                    return self._listings.setdefault((folder, inner), ("", set()))
                prefix += f"{alike[0]}/"
            listing = self._listings[folder, inner] = prefix, {*self._lister.files(folder / prefix)}
        return listing

    def _other_spellings(self, names: set[str]) -> dict[str, str]:
        """The files by their stems, and by their names and stems in any case."""
        spellings, by_suffix = {}, defaultdict(list)
        for name in sorted(names):
            by_suffix[name[name.rfind(".") :].lower()].append(name)
        for suffix in reversed(self._suffixes):
            for name in by_suffix[suffix]:
                stem, alike = name[: -len(suffix)], folded(name)
                spellings[alike] = spellings[alike[: -len(suffix)]] = spellings[stem] = name
        return spellings


def _is_for(folder: str, split: str | None) -> bool:
    """Whether a folder is named for a split, as `valid` and `fold1` are for `val_fold_1`."""
    named = split_in(folder)
    if named is None or split is None:
        return False
    ours, its = (re.sub(r"minival|valid(ation)?", "val", name) for name in (split, named))
    return f"_{its}_" in f"_{ours}_"
