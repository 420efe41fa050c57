"""Opening a source: folders, archives or addresses that together hold photos and fold lists."""

import os
import sys
import tempfile
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from fddb360_datasets.errors import Fddb360Error, argument, some_of
from fddb360_datasets.fddb import downloads
from fddb360_datasets.fddb.containers import File, files_in, files_in_archive
from fddb360_datasets.fddb.custom import CustomFiles
from fddb360_datasets.fddb.official import OfficialFiles
from fddb360_datasets.fddb.samples import FoldPhotos
from fddb360_datasets.files import StrPath
from fddb360_datasets.home import default_home
from fddb360_datasets.store.reading import Store
from fddb360_datasets.store.splits import FOLDS

Places = StrPath | Sequence[StrPath] | None


@contextmanager
def open_source(
    sources: Places = None, custom: bool = False, folds: Container[int] = FOLDS
) -> Iterator[FoldPhotos]:
    """Check a whole source, and yield the photos of `folds`. They can be read inside the block.

    Without `sources`, it is `$FDDB360_SOURCE`, else a download from one of FDDB's mirrors.
    Unless `custom` is set, anything but the real FDDB is refused.
    """
    places = named_places(sources)
    for place in places:
        if not _is_url(place) and not Path(place).expanduser().exists():
            raise Fddb360Error(
                f"the source {place} does not exist", "Give FDDB's folder, archive or address."
            )
    if custom and not places:
        raise Fddb360Error("a custom dataset needs its source", f"Give {argument('source')}.")
    with tempfile.TemporaryDirectory(prefix="fddb360-") as scratch:
        try:
            if places:
                files = CustomFiles() if custom else OfficialFiles()
                source = _read(places, files, folds, Path(scratch), files_in)
            else:
                source = _read_first_mirror(folds, Path(scratch))
        except OSError as error:
            raise Fddb360Error(
                f"cannot gather the source's files: {error}",
                f"Downloads need room in {default_home()}, which FDDB360_HOME moves, and unpacking "
                f"needs room in {tempfile.gettempdir()}, which TMPDIR moves.",
            ) from error
        yield source


@contextmanager
def open_source_of(store: Store, sources: Places = None) -> Iterator[FoldPhotos]:
    """As `open_source`, but refuse any source other than the one that `store` was built from."""
    store.folds_of()  # refuses a converted dataset
    custom_digest = store.manifest.custom_source
    with open_source(sources, custom=custom_digest is not None) as source:
        if custom_digest not in (None, source.digest):
            raise Fddb360Error(
                f"{store.folder} was built from another source, or this one has changed since",
                f"Give the one that it was built from as {argument('source')}.",
            )
        yield source


def is_at_hand(sources: Places) -> bool:
    """Whether a source is named, or an earlier download is kept."""
    return bool(named_places(sources) or downloads.kept_mirrors())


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


def _read(
    places: Sequence[str],
    files: OfficialFiles | CustomFiles,
    folds: Container[int],
    scratch: Path,
    list_files: Callable[..., Iterator[File]],
) -> FoldPhotos:
    """Gather and check the files of `places`. If they are refused, their downloads are deleted."""
    try:
        for place in places:
            path = downloads.download(place) if _is_url(place) else Path(place).expanduser()
            files.take(list_files(path, place, files.wants, scratch))
        return files.finish(folds)
    except Fddb360Error:
        for url in filter(_is_url, places):
            with suppress(OSError):  # it was never fetched, or is another user's
                downloads.kept_path(url).unlink()
        raise


def _read_first_mirror(folds: Container[int], scratch: Path) -> FoldPhotos:
    """Read FDDB from a kept download, else from the first mirror that has it."""
    kept = downloads.kept_mirrors()
    mirrors = kept[:1] or downloads.MIRRORS
    # The last is not probed: with nothing to fall back on, it gets a download's time and retries.
    dead = downloads.dead_addresses({url for mirror in mirrors[:-1] for url in mirror.urls})
    faults = [f"cannot download {url}: {cause}" for url, cause in sorted(dead.items())]
    for name, megabytes, urls in mirrors:
        if dead.keys() & urls:
            continue
        if not kept:
            heading = f"Downloading FDDB, about {megabytes} MB, from {name}:"
            print(heading, *urls, sep="\n  ", file=sys.stderr)
        try:
            return _read(urls, OfficialFiles(), folds, scratch, files_in_archive)
        except Fddb360Error as error:
            faults.append(error.cause)
    raise Fddb360Error(
        "no source was given, and FDDB could not be downloaded:\n" + some_of(faults),
        "Try again, or get a copy, such as Kaggle's cormacwc/fddb-dataset. Then run "
        "`fddb360 build --source PATH`, or set FDDB360_SOURCE to it.",
    )
