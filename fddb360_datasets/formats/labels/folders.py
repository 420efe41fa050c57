"""A source's folders and the names in them, on the disk or at any fsspec address."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fddb360_datasets.files import is_ours

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"),
    *(".jfif", ".avif", ".ppm", ".pgm"),
)
PHOTO_FOLDERS = {
    *("images", "image", "imgs", "img", "photos", "pictures", "pics", "frames", "data"),
    *("jpeg", "jpg", "png", "jpegimages", "originalpics", "default"),
}
_SPLIT_WORD = re.compile(
    r"(?<![a-z])(trainval|minival|train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?)"
    r"(?=(?:set|data)?(?![a-z]))"
)
_FOLD = re.compile(r"(?<![a-z])fold[-_]?0*(\d+)")
_HUB_SHARD = re.compile(r"(\w+)-\d{5}-of-\d{5}")
_SYSTEM_FOLDERS = ("__MACOSX", "lost+found", "System Volume Information")

Tree = dict[Path, list[str]]  # folder -> the names of its files, but for photos


def split_in(*names: str) -> str | None:
    """The split that these names speak of, nearest name first.

    Example:
        >>> split_in("instances_val2017.json"), split_in("labels", "train", "fold-01")
        ('val', 'train_fold_1')
    """
    if names and (shard := _HUB_SHARD.match(names[0])):
        return shard[1]
    text = "/".join(reversed(names)).lower()
    words, folds = _SPLIT_WORD.findall(text), _FOLD.findall(text)
    return "_".join(words[-1:] + [f"fold_{number}" for number in folds[-1:]]) or None


def any_split(path: Path) -> str:
    """What a path has in common with those of the same file for other splits and folds."""
    return _FOLD.sub("*", _SPLIT_WORD.sub("*", str(path).lower()))


def files_of(tree: Tree, *suffixes: str) -> Iterator[Path]:
    for folder, names in tree.items():
        yield from (folder / name for name in names if name.lower().endswith(suffixes))


def opening(file: Path) -> str:
    """The start of a file's text, to tell its format by. Its reader reports any damage."""
    with file.open("rb") as stream:
        start = stream.read(2**18)
    text = start.decode(json.detect_encoding(start[:4]), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


class Folders:
    """Lists each folder once, which on a remote file system saves a request for each file.

    Args:
        top: The source's folder. One inside it that cannot be listed is an error.

    Attributes:
        listings: The names of the files and of the folders in each folder that was listed.
        ours: The folders that were passed over because this package wrote them.
    """

    def __init__(self, top: Path) -> None:
        self.top = top
        self.ours: set[Path] = set()
        self.listings: dict[Path, tuple[list[str], list[str]]] = {}

    def files(self, folder: Path) -> list[str]:
        """The sorted names of a folder's files, but for hidden ones."""
        return self._listing(folder)[0]

    def folders(self, folder: Path) -> list[str]:
        """The sorted names of a folder's folders, but for hidden ones and our own."""
        return self._listing(folder)[1]

    def walk(self, folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
        """A folder and all below it. A link that leads back up is not followed."""
        real = folder.resolve()
        if not any(each.is_relative_to(real) for each in above):
            yield folder
            for name in self.folders(folder):
                yield from self.walk(folder / name, (*above, real))

    def tree(self) -> Tree:
        """The source's files that may hold labels, those nearest to its top first."""
        return {
            folder: [n for n in self.files(folder) if not n.lower().endswith(PHOTO_SUFFIXES)]
            for folder in sorted(self.walk(self.top), key=lambda folder: len(folder.parts))
        }

    def files_under(self, top: Path, suffixes: tuple[str, ...], deep: bool = True) -> list[str]:
        """The relative paths of the files with such a suffix; if `deep`, at any depth."""
        found = []
        for folder in self.walk(top) if deep else [top]:
            prefix = "".join(f"{part}/" for part in folder.parts[len(top.parts) :])
            found += [prefix + n for n in self.files(folder) if n.lower().endswith(suffixes)]
        return found

    def _listing(self, folder: Path) -> tuple[list[str], list[str]]:
        if folder not in self.listings:
            files, folders = self.listings[folder] = [], []
            try:
                entries = sorted(_entries(folder))
            except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
                if isinstance(error, PermissionError) and folder.is_relative_to(self.top):
                    raise  # it may hold a split
                entries = []
            for name, is_folder in entries:
                if name.startswith(".") or name in _SYSTEM_FOLDERS:
                    continue
                if is_folder and _is_ours(folder / name):
                    self.ours.add(folder / name)
                else:
                    (folders if is_folder else files).append(name)
        return self.listings[folder]


def _is_ours(folder: Path) -> bool:
    try:
        return is_ours(folder)
    except PermissionError:  # such as another user's, beside the source
        return False


def _entries(folder: Any) -> Iterator[tuple[str, bool]]:
    """Each name in a folder, and whether it is a folder."""
    if not getattr(folder, "protocol", ""):
        yield from ((entry.name, entry.is_dir()) for entry in os.scandir(folder))
        return
    for entry in folder.fs.ls(folder.path, detail=True):
        if (path := entry["name"].rstrip("/")) != folder.path.rstrip("/"):
            yield path.rpartition("/")[2], entry["type"] == "directory"
