"""Opening a source: folders, archives or addresses that together hold photos and fold lists."""

import os
import tempfile
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.fddb import downloads
from fddb360_datasets.fddb.containers import files_in
from fddb360_datasets.fddb.custom import CustomFiles
from fddb360_datasets.fddb.official import OfficialFiles
from fddb360_datasets.fddb.samples import Source
from fddb360_datasets.files import StrPath
from fddb360_datasets.store.manifest import with_folds
from fddb360_datasets.store.reading import Store
from fddb360_datasets.store.splits import FOLDS

Places = StrPath | Sequence[StrPath] | None


@contextmanager
def open_source(
    sources: Places = None, custom: bool = False, folds: Container[int] = FOLDS
) -> Iterator[Source]:
    """Check a whole source, and yield the photos of `folds`. They can be read inside the block.

    Without `sources`, it is `$FDDB360_SOURCE`, else FDDB's official addresses. Unless `custom`
    is set, anything but the real FDDB is refused.
    """
    places = named_places(sources)
    for place in places:
        if not _is_url(place) and not Path(place).expanduser().exists():
            raise Fddb360Error(
                f"the source {place} does not exist. Give FDDB's folder, archive or address."
            )
    if custom and not places:
        raise Fddb360Error(f"a custom dataset needs its source: give {argument('source')}.")
    files = CustomFiles() if custom else OfficialFiles()
    with tempfile.TemporaryDirectory(prefix="fddb360-") as scratch:
        if places:
            unproven = [place for place in places if not _gather(files, place, Path(scratch))]
        else:
            unproven = _gather_official(files, Path(scratch))
        try:
            source = files.finish(folds)
        except Fddb360Error:
            for url in filter(_is_url, unproven):  # it may be the cause, so it is fetched anew
                downloads.discard(url)
            raise
        yield source


@contextmanager
def open_source_of(store: Store, sources: Places = None) -> Iterator[Source]:
    """As `open_source`, but refuse any source other than the one that `store` was built from."""
    with open_source(sources, store.manifest.custom) as source:
        if source.digest != with_folds(store.manifest).source_digest:
            raise Fddb360Error(
                f"{store.folder} was built from another source, or this one has changed since. "
                f"Give the one that it was built from as {argument('source')}."
            )
        yield source


def is_at_hand(sources: Places) -> bool:
    """Whether a source is named, or an earlier download is kept."""
    kept = [downloads.kept_path(url).exists() for url in downloads.OFFICIAL_ADDRESSES]
    return bool(named_places(sources)) or (kept[0] and any(kept[1:]))


def named_places(sources: Places) -> list[str]:
    """The paths and addresses given, else those in `$FDDB360_SOURCE`."""
    if isinstance(sources, str | os.PathLike):
        sources = [sources]
    if not sources:
        variable = os.environ.get("FDDB360_SOURCE", "")
        sources = variable.split(None if "://" in variable else os.pathsep)
    return [os.fspath(place) for place in sources if place]


def _is_url(place: str) -> bool:
    return place.lower().startswith(("http://", "https://"))


def _gather(files: OfficialFiles | CustomFiles, place: str, scratch: Path) -> bool:
    """Take a place's files. Tell whether it gave all the pinned lists, photos or both."""
    if files.complete:
        return True
    if not _is_url(place):
        return files.take(files_in(Path(place).expanduser(), place, files.wants, scratch))
    try:
        return files.take(files_in(downloads.download(place), place, files.wants, scratch))
    except Fddb360Error as error:
        if getattr(error.__cause__, "errno", None):  # such as a full disk; the download is sound
            raise
        downloads.discard(place)
        raise Fddb360Error(f"{error}\n{downloads.COPIES}") from error


def _gather_official(files: OfficialFiles | CustomFiles, scratch: Path) -> list[str]:
    """Take the files of the official addresses, and return those that lacked a pinned file."""
    lists, photos, mirror = downloads.OFFICIAL_ADDRESSES
    photos = mirror if downloads.kept_path(mirror).exists() else photos
    try:
        proven = {lists: _gather(files, lists, scratch)}
        try:
            proven[photos] = _gather(files, photos, scratch)
        except Fddb360Error:
            proven[mirror] = _gather(files, mirror, scratch)
    except Fddb360Error as error:
        raise Fddb360Error(
            f"no source was given, and FDDB's official addresses failed: {error}"
        ) from error
    return [url for url in proven if not proven[url]]
