"""Opening a source: folders, archives or addresses that together hold photos and fold lists."""

import os
import sys
import tempfile
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from textwrap import indent

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.fddb import downloads
from fddb360_datasets.fddb.containers import File, files_in, files_in_archive
from fddb360_datasets.fddb.custom import CustomFiles
from fddb360_datasets.fddb.official import OfficialFiles
from fddb360_datasets.fddb.samples import Source
from fddb360_datasets.files import StrPath
from fddb360_datasets.store.reading import Store
from fddb360_datasets.store.splits import FOLDS

Places = StrPath | Sequence[StrPath] | None


@contextmanager
def open_source(
    sources: Places = None, custom: bool = False, folds: Container[int] = FOLDS
) -> Iterator[Source]:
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
        if places:
            files = CustomFiles() if custom else OfficialFiles()
            yield _read(places, files, folds, Path(scratch))
        else:
            yield _read_first_mirror(folds, Path(scratch))


@contextmanager
def open_source_of(store: Store, sources: Places = None) -> Iterator[Source]:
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
    return bool(named_places(sources)) or any(map(downloads.is_kept, downloads.MIRRORS))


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


def _is_disk_fault(error: Fddb360Error) -> bool:
    """Whether the system raised it, as for a full disk. Then no download is to blame."""
    return isinstance(error.__cause__, OSError) and error.__cause__.errno is not None


def _read(
    places: Iterable[str],
    files: OfficialFiles | CustomFiles,
    folds: Container[int],
    scratch: Path,
    list_files: Callable[..., Iterator[File]] = files_in,
) -> Source:
    """Gather and check the files of `places`. Downloads that may cause a refusal are deleted."""
    suspects = []
    try:
        for place in places:
            if files.complete:
                break
            suspects.append(place)
            path = downloads.download(place) if _is_url(place) else Path(place).expanduser()
            if files.take(list_files(path, place, files.wants, scratch)):
                suspects.pop()
        return files.finish(folds)
    except Fddb360Error as error:
        if not _is_disk_fault(error):
            for url in filter(_is_url, suspects):
                downloads.discard(url)
        raise


def _read_first_mirror(folds: Container[int], scratch: Path) -> Source:
    """Read FDDB from a kept download, else from the first mirror that has it."""
    faults = {}
    for mirror, dead in _mirrors():
        if dead:
            faults[mirror.name] = dead
            continue
        if not downloads.is_kept(mirror):
            print(
                f"Downloading FDDB, about {mirror.megabytes} MB, from {mirror.name}:",
                *mirror.urls,
                sep="\n  ",
                file=sys.stderr,
            )
        try:
            return _read(mirror.urls, OfficialFiles(), folds, scratch, files_in_archive)
        except Fddb360Error as error:
            if _is_disk_fault(error):
                raise
            faults[mirror.name] = error.cause
    listing = "\n".join(f"  {name}:\n{indent(cause, '    ')}" for name, cause in faults.items())
    raise Fddb360Error(
        f"no source was given, and every address of FDDB failed:\n{listing}",
        "Try again later, or get a copy, such as Kaggle's cormacwc/fddb-dataset. Then run "
        "`fddb360 build --source PATH`, or set FDDB360_SOURCE to it.",
    )


def _mirrors() -> Iterator[tuple[downloads.Mirror, str]]:
    """Yield the mirrors in the order to try them, each with the causes if it is found dead.

    Kept ones come first, and cost no request. The table's last is not probed: with nothing to
    fall back on, it gets all the time and the retries of a download.
    """
    kept = [mirror for mirror in downloads.MIRRORS if downloads.is_kept(mirror)]
    for mirror in kept:
        yield mirror, ""
    others = [mirror for mirror in downloads.MIRRORS if mirror not in kept]
    probed = [url for mirror in others if mirror != downloads.MIRRORS[-1] for url in mirror.urls]
    dead = downloads.dead_addresses(url for url in probed if not downloads.kept_path(url).exists())
    for mirror in others:
        causes = [f"cannot download {url}: {dead[url]}" for url in mirror.urls if url in dead]
        yield mirror, "\n".join(causes)
