"""Opening a source: folders, archives or addresses that together hold photos and fold lists."""

import os
import tempfile
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.fddb import downloads
from fddb360_datasets.fddb.containers import files_in
from fddb360_datasets.fddb.custom import CustomFiles
from fddb360_datasets.fddb.official import OfficialFiles
from fddb360_datasets.fddb.photo import Photo
from fddb360_datasets.files import StrPath

Places = StrPath | Sequence[StrPath] | None


@dataclass(frozen=True)
class Source:
    photos: list[Photo]  # in the order of the fold lists
    digest: str  # stands for the content of all its photos and lists


@contextmanager
def open_source(
    sources: Places = None, custom: bool = False, folds: Container[int] | None = None
) -> Iterator[Source]:
    """Check a whole source, and yield the photos of `folds`. They can be read inside the block.

    Without `sources`, it is `$FDDB360_SOURCE`, else FDDB's official addresses. Unless `custom`
    is set, anything but the real FDDB is refused.
    """
    places = _given(sources)
    if custom and not places:
        raise Fddb360Error("a custom dataset needs its source: give --source.")
    files = CustomFiles() if custom else OfficialFiles()
    with tempfile.TemporaryDirectory(prefix="fddb360-") as scratch:
        if places:
            doubtful = [place for place in places if not _gather(files, place, Path(scratch))]
        else:
            doubtful = _gather_official(files, Path(scratch))
        try:
            photos, digest = files.finish()
        except Fddb360Error:
            for url in filter(_is_url, doubtful):
                downloads.kept_path(url).unlink(missing_ok=True)
            raise
        yield Source([p for p in photos if folds is None or p.fold in folds], digest)


def is_at_hand(sources: Places) -> bool:
    """Whether a source is named, or an earlier download is kept."""
    kept = [downloads.kept_path(url).exists() for url in downloads.OFFICIAL_ADDRESSES]
    return bool(_given(sources)) or (kept[0] and any(kept[1:]))


def _given(sources: Places) -> list[str]:
    if isinstance(sources, str | os.PathLike):
        sources = [sources]
    if not sources:
        variable = os.environ.get("FDDB360_SOURCE", "")
        sources = variable.split(None if "://" in variable else os.pathsep)
    places = [os.fspath(place) for place in sources if place]
    for place in places:
        if not _is_url(place) and not Path(place).expanduser().exists():
            raise Fddb360Error(
                f"the source {place} does not exist. Give FDDB's folder, archive or address."
            )
    return places


def _is_url(place: str) -> bool:
    return place.lower().startswith(("http://", "https://"))


def _gather(files: OfficialFiles | CustomFiles, place: str, scratch: Path) -> bool:
    """Take a place's files. Tell whether it is blameless, should the source be refused."""
    if files.complete:
        return True
    if not _is_url(place):
        return files.take(files_in(Path(place).expanduser(), place, files.wants, scratch))
    try:
        return files.take(files_in(downloads.download(place), place, files.wants, scratch))
    except Fddb360Error as error:
        if getattr(error.__cause__, "errno", None):  # such as a full disk: not its fault
            raise
        downloads.kept_path(place).unlink(missing_ok=True)
        raise Fddb360Error(f"{error}\n{downloads.COPIES}") from error


def _gather_official(files: OfficialFiles | CustomFiles, scratch: Path) -> list[str]:
    """Take the files of the official addresses, and return those that are not blameless."""
    lists, photos, mirror = downloads.OFFICIAL_ADDRESSES
    photos = mirror if downloads.kept_path(mirror).exists() else photos
    try:
        blameless = {lists: _gather(files, lists, scratch)}
        try:
            blameless[photos] = _gather(files, photos, scratch)
        except Fddb360Error:
            blameless[mirror] = _gather(files, mirror, scratch)
    except Fddb360Error as error:
        raise Fddb360Error(
            f"no source was given, and FDDB's official addresses failed: {error}"
        ) from error
    return [url for url in blameless if not blameless[url]]
