"""Finding the file that each name in a custom source's lists stands for.

No hash tells a custom photo from its thumbnail or mask, so only its place can. A name is a path
from a list's folder or one above it, or from a folder there that is usual for photos. Only a
source with no photo in those places may have them under any prefix that does not suggest copies.
"""

import math
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import itemgetter
from pathlib import Path

from fddb360_datasets.errors import Fddb360Error, argument, some_of
from fddb360_datasets.fddb import naming
from fddb360_datasets.fddb.containers import File
from fddb360_datasets.formats.labels.folders import PHOTO_FOLDERS

_COPIES = re.compile(
    r"thumb|mask|small|preview|resize|scaled|crop|low.?res|cache|trash|^[.@]\w|^__", re.IGNORECASE
)
_ANY_PREFIX = math.inf  # further than any number of steps
_PREFERRED_SUFFIXES = (".jpg", ".jpeg", ".png")

_Folder = tuple[str, ...]


def files_by_name(
    suffixes: Mapping[str, str], lists: Sequence[File], photos: Sequence[File]
) -> dict[str, list[File]]:
    """Each name's nearest files in each folder or archive. They should be copies of one photo.

    `suffixes` maps each name to the extension that its list gave it, or to "".
    """
    starts = _starting_folders(lists, photos)
    ranked: dict[tuple[str, Path], list] = defaultdict(list)
    elsewhere = {}
    for file in photos:
        path, readings = _parts(file.name), []
        for name in naming.listed_names(file.name, suffixes):
            steps = _steps_to(path[: -len(_parts(name))], starts[file.container])
            if steps in (None, _ANY_PREFIX):
                elsewhere[name] = file.where
            if steps is not None:
                readings.append((steps, name))
        if readings:
            steps, name = min(readings, key=itemgetter(0))  # a file serves one name only
            suffix = naming.photo_suffix(file.name)
            rank = steps, suffix != suffixes[name], suffix not in _PREFERRED_SUFFIXES
            ranked[name, file.container].append((rank, file))

    found: dict[str, list[File]] = {name: [] for name in suffixes}
    in_usual_places = any(rank[0] < _ANY_PREFIX for files in ranked.values() for rank, _ in files)
    for (name, _), files in ranked.items():
        best = min(rank for rank, _ in files)
        if best[0] < _ANY_PREFIX or not in_usual_places:
            found[name] += [file for rank, file in files if rank == best]
    if missing := [name for name, files in found.items() if not files]:
        faults = [
            f"{name}{suffixes[name] or '.jpg'}"
            + (f" ({elsewhere[name]} lies in another folder)" if name in elsewhere else "")
            for name in missing
        ]
        raise Fddb360Error(
            f"the fold lists name photos that the source lacks:\n{some_of(faults)}\n"
            "Add them, list them with their folder, or add the folder that has them to "
            f"{argument('source')}."
        )
    return found


def _starting_folders(
    lists: Sequence[File], photos: Sequence[File]
) -> dict[Path, dict[_Folder, int]]:
    """For each container, the folders that names may start from, and how far up each is."""
    nearest, photo_folders = defaultdict(list), defaultdict(set)
    for file in lists:
        nearest[file.container].append(_parts(file.name)[:-1])
    for file in photos:
        photo_folders[file.container].add(_parts(file.name)[:-1])
    starts: dict[Path, dict[_Folder, int]] = {}
    for container, folders in photo_folders.items():
        # With no list, names start from a folder itself, or from what wraps an archive's photos.
        if container.is_dir():
            top = _parts(container.absolute().as_posix())
        else:
            top = tuple(posixpath.commonprefix(list(folders)))
        holders = nearest[container] or [top]
        above = [(up, f[: len(f) - up]) for f in holders for up in range(len(f) + 1)]
        starts[container] = {folder: up for up, folder in sorted(above, reverse=True)}
    return starts


def _steps_to(folder: _Folder, starts: dict[_Folder, int]) -> float | None:
    """How far up the start is that holds this folder. None for a folder of thumbnails or masks."""
    depth = next(depth for depth in range(len(folder), -1, -1) if folder[:depth] in starts)
    if PHOTO_FOLDERS.issuperset(part.lower() for part in folder[depth:]):
        return starts[folder[:depth]]
    return None if any(map(_COPIES.search, folder[depth:])) else _ANY_PREFIX


def _parts(path: str) -> _Folder:
    return tuple(unicodedata.normalize("NFC", path).replace("\\", "/").split("/"))
