"""Finding a source's files, on the disk or at any fsspec address."""

import json
import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import RECEIPT

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
PHOTO_FOLDERS = {"originalpics", "images", "imgs", "img", "jpegimages", "photos", "pics", "data"}
_SPLIT = re.compile(
    r"(?<![a-z])(?:(trainval|minival|train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?)(?![a-z])"
    r"|fold[-_]?0*(\d+))"
)
_OUTPUT_MARKS = {"export.json", "croissant.json"}
_SYSTEM_FOLDERS = ("__MACOSX", "lost+found", "System Volume Information")
_PROBES = 32  # the names from which a list's folder is told
_LISTS_IN_A_FOLDER = 64  # a folder with more files of one kind has a file for each photo

Tree = dict[Path, list[str]]  # folder -> the names of its files, but for photos


def located(address: str | os.PathLike[str]) -> Path:
    """An absolute `Path`, or for an address such as `s3://bucket/set` a `UPath`, which acts so."""
    if not getattr(address, "protocol", "") and "://" not in str(address):
        return Path(os.path.abspath(Path(address).expanduser()))  # noqa: PTH100
    from upath import UPath

    try:
        path: Any = UPath(address)
        path.fs  # noqa: B018, imports the file system's package
    except (ImportError, ValueError) as error:
        raise Fddb360Error(f"cannot open {address}: {error}") from None
    return path


def split_in(*names: str) -> str | None:
    """The split that the first such name speaks of: `val` in `instances_val2017.json`."""
    for name in names:
        if found := _SPLIT.findall(name.lower()):
            word, fold = found[-1]
            return word or f"fold_{fold}"
    return None


def inner_path(name: str) -> str:
    """A label file's name for a photo, as a path that cannot leave the folder that it starts in."""
    return posixpath.normpath("/" + re.sub(r"^[A-Za-z]:", "", name).replace("\\", "/")).lstrip("/")


def without_suffix(name: str) -> str:
    return name[: name.rindex(".")] if name.lower().endswith(PHOTO_SUFFIXES) else name


def openings(tree: Tree, *suffixes: str) -> Iterator[tuple[Path, str]]:
    """Each file with such a suffix that may list many photos, and the start of its text."""
    for folder, names in tree.items():
        fitting = [name for name in names if name.lower().endswith(suffixes)]
        for name in fitting if len(fitting) <= _LISTS_IN_A_FOLDER else []:
            yield folder / name, opening(folder / name)


def opening(file: Path) -> str:
    """The start of a file's text, to tell its format by. Its reader reports any damage."""
    with file.open("rb") as stream:
        start = stream.read(2**18)
    text = start.decode(json.detect_encoding(start[:4]), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


class Start(NamedTuple):
    """Where the paths in a list start."""

    folder: Path
    skipped: int  # the leading parts of each path that name folders on another machine

    def relative(self, path: str) -> str:
        return path.split("/", self.skipped)[-1]


class Folders:
    """Lists each folder once, which on a remote file system saves a request for each file."""

    def __init__(self, source: Path) -> None:
        self._source = source
        self._listings: dict[Path, tuple[list[str], list[str]]] = {}
        self._indexes: dict[tuple[Path, str, Sequence[str]], dict[str, str]] = {}

    def listing(self, folder: Path) -> tuple[list[str], list[str]]:
        """The sorted names of the files and of the folders in a folder, but for hidden ones."""
        if folder not in self._listings:
            try:
                kinds = dict(_entries(folder))
            except (FileNotFoundError, NotADirectoryError):
                kinds = {}
            except PermissionError:
                if folder.is_relative_to(self._source):  # it may hold a split
                    raise
                kinds = {}
            names = sorted(n for n in kinds if not n.startswith(".") and n not in _SYSTEM_FOLDERS)
            self._listings[folder] = [n for n in names if not kinds[n]], [*filter(kinds.get, names)]
        return self._listings[folder]

    def tree(self, top: Path, depth: int = 3) -> Tree:
        """The files that may hold labels, those nearest to `top` first, but for our own outputs."""
        tree, level = {}, [top]
        for remaining in range(depth, -1, -1):
            for folder in level:
                files = self.listing(folder)[0]
                tree[folder] = [name for name in files if not name.lower().endswith(PHOTO_SUFFIXES)]
            if not remaining:
                break
            level = [folder / name for folder in level for name in self.listing(folder)[1]]
            level = [
                folder for folder in level if _OUTPUT_MARKS.isdisjoint(self.listing(folder)[0])
            ]
        return tree

    def files_under(self, top: Path, suffixes: tuple[str, ...], depth: int = 16) -> list[str]:
        """The relative paths of the files with such a suffix, but for exports and drawings."""
        files, folders = self.listing(top)
        found = [name for name in files if name.lower().endswith(suffixes)]
        for name in folders if depth else []:
            if not (top / name / RECEIPT).exists():
                inner = self.files_under(top / name, suffixes, depth - 1)
                found += [f"{name}/{path}" for path in inner]
        return found

    def find(self, top: Path, path: str, suffixes: tuple[str, ...] = PHOTO_SUFFIXES) -> str | None:
        """The file that a relative path names. It may lack its extension, or differ in case."""
        folder, slash, name = path.rpartition("/")
        if (index := self._indexes.get((top, folder, suffixes))) is None:
            files = self.listing(top / folder)[0]
            index = self._indexes[top, folder, suffixes] = _index(files, suffixes)
        found = index.get(name) or index.get(_folded(name))
        return found and folder + slash + found

    def start(
        self, paths: Sequence[str], tops: Sequence[Path], suffixes: tuple[str, ...] = PHOTO_SUFFIXES
    ) -> Start:
        """The first of `tops` that has a list's files. All come from it, so none is a namesake."""
        probes = paths[:: len(paths) // _PROBES + 1]
        deepest = max((path.count("/") for path in probes), default=0)
        starts = [Start(top, skipped) for skipped in range(deepest + 1) for top in tops]
        hits = [
            sum(bool(self.find(start.folder, start.relative(path), suffixes)) for path in probes)
            for start in starts
        ]
        return next(start for start, n in zip(starts, hits, strict=True) if 2 * n >= max(hits))

    def photo_folders(self, bases: Iterable[Path], split: str | None) -> list[Path]:
        """`bases`, and the folders under them that are named for photos or for this split."""
        ranked, level = {}, [(base, False) for base in bases]
        for _ in range(4):
            ranked.update({folder: named for folder, named in level if folder not in ranked})
            level = [
                (folder / name, named or own)
                for folder, named in level
                for name in self.listing(folder)[1]
                if (own := _same_split(split_in(name), split)) or name.lower() in PHOTO_FOLDERS
            ]
        return sorted(ranked, key=lambda folder: not ranked[folder])


def _entries(folder: Any) -> Iterator[tuple[str, bool]]:
    """Each name in a folder, and whether it is a folder."""
    if not getattr(folder, "protocol", ""):
        yield from ((entry.name, entry.is_dir()) for entry in os.scandir(folder))
        return
    for entry in folder.fs.ls(folder.path, detail=True):
        if (path := entry["name"].rstrip("/")) != folder.path.rstrip("/"):
            yield path.rpartition("/")[2], entry["type"] == "directory"


def _index(files: list[str], suffixes: tuple[str, ...]) -> dict[str, str]:
    """Each way to name a file. Of those with one stem, the earliest suffix takes the stem."""
    index = {}
    for suffix in reversed(suffixes):
        for name in files:
            if name.lower().endswith(suffix):
                stem = name[: -len(suffix)]
                index[_folded(name)] = index[_folded(stem)] = index[stem] = name
    return index | {name: name for name in files}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _same_split(one: str | None, other: str | None) -> bool:
    if one is None or other is None:
        return False
    return one == other or {one, other} <= {"val", "valid", "validation", "minival"}
