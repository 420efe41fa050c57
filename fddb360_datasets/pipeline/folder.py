"""Changing a dataset's folder so that it always holds a whole dataset, or none that loads.

A new shard goes straight to its place, beside the one that it replaces, whose name differs. The
commit switches to it by renaming the card and the manifest. Before its first commit, the folder
declares a file that does not exist, so it does not load.

A folder that is no `Path` is a `UPath`, on another file system.
"""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import Timeout

from fddb360_datasets.cards.files import CARD, HEADER, SPLITS, card_files
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import RECEIPT, check_output, claim, copy_access, is_dataset, is_ours
from fddb360_datasets.home import shared_lock
from fddb360_datasets.pipeline.card import card_is_sound, read_card, updated_card
from fddb360_datasets.store.conversion import Conversion
from fddb360_datasets.store.manifest import (
    FORMATS,
    AnyManifest,
    DamagedManifestError,
    Manifest,
    read_manifest,
)
from fddb360_datasets.store.reading import forget_listings
from fddb360_datasets.store.records import DATA, MANIFEST

Kind = TypeVar("Kind", Manifest, Conversion)

STAGING = ".staging"
LOCK = ".lock"
_HARMLESS = {RECEIPT, STAGING, LOCK, ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}
_UNFINISHED = b"""configs:
- config_name: default
  data_files: unfinished-so-run-the-fddb360-command-again.parquet
"""


def refuse_foreign(folder: Path) -> None:
    """Take a folder only if it is a dataset's, even a damaged one, or holds nothing but shards."""
    if folder.is_dir():
        if _was_a_dataset(folder):
            return
        ours = {folder / file for kind in FORMATS for file in kind.files_in(folder)}
        entries = list(folder.iterdir())
        if (folder / DATA).is_dir():
            ours.add(folder / DATA)
            entries += (folder / DATA).iterdir()
        for path in sorted(entries):
            if path.name not in _HARMLESS and path not in ours:
                raise Fddb360Error(
                    f"{folder} holds files that are not a dataset's, such as "
                    f"{path.relative_to(folder)}",
                    f"Give {argument('out')} a new or empty folder.",
                )
    if isinstance(folder, Path):
        check_output(folder, folder=True)


def _was_a_dataset(folder: Path) -> bool:
    header = HEADER.match(read_card(folder))  # an unreadable card is refused before any work
    if is_dataset(folder) or (is_ours(folder) and (folder / SPLITS).exists()):
        return True
    # A copy may lack the hidden files. If its manifest is damaged too, its card names our shards.
    return header is not None and any(kind.file_pattern.search(header[1]) for kind in FORMATS)


def earlier_manifest(folder: Path, kind: type[Kind]) -> Kind | None:
    """The folder's manifest, if it is sound. Any of the other command's files are refused."""
    found = None
    with suppress(FileNotFoundError, DamagedManifestError):
        found = read_manifest(folder)
    for other in FORMATS:
        if other is not kind and (isinstance(found, other) or other.files_in(folder)):
            raise occupied(folder, f"holds a dataset that `fddb360 {other.command}` made")
    return found if isinstance(found, kind) else None


def occupied(folder: Path, reason: str) -> Fddb360Error:
    return Fddb360Error(
        f"{folder} {reason}", f"Give another {argument('out')}, or delete it first."
    )


@contextmanager
def locked(folder: Path) -> Iterator[bool]:
    """Hold the folder for one run, and yield True; or yield False if this user may only read.

    The system drops the lock if its holder is killed. Other file systems have no lock.
    """
    if not isinstance(folder, Path):
        yield True
        return
    lock = shared_lock(folder / LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print(f"Waiting for another run in {folder} …", file=sys.stderr)
        lock.acquire()
    except OSError:
        pass
    try:
        yield lock.is_locked
    finally:
        with suppress(OSError):
            if [path.name for path in folder.iterdir()] == [LOCK]:  # a first run that was refused
                (folder / LOCK).unlink()
                folder.rmdir()
        lock.release()


def begin(folder: Path) -> None:
    """Make the folder ready for shards."""
    claim(folder)
    if not (folder / CARD).exists() and not (folder / MANIFEST).exists():
        (folder / SPLITS).write_bytes(_UNFINISHED)
    for name in (STAGING, DATA):
        (folder / name).mkdir(exist_ok=True)


def is_unfinished(folder: Path) -> bool:
    """Whether a run began in the folder, and none has committed."""
    return (folder / SPLITS).is_file() and (folder / SPLITS).read_bytes() == _UNFINISHED


def move(staged: Path, target: Path) -> None:
    """Put a file in its place. It gets the mode of the one that it replaces, or the manifest's."""
    if isinstance(target, Path):
        copy_access(target if target.exists() else staged.parent.parent / MANIFEST, staged)
        staged.replace(target)
    else:
        target.unlink(missing_ok=True)  # some file systems refuse to rename over a file
        staged.rename(target)


def commit(folder: Path, earlier: AnyManifest | None, manifest: AnyManifest) -> None:
    """Make `manifest`, whose shards are all in place, the folder's dataset."""
    forget_listings(folder)
    texts = card_files(manifest)
    is_described = all((folder / name).is_file() for name in texts)
    if not (manifest == earlier and is_described and card_is_sound(folder, manifest)):
        texts |= {CARD: updated_card(folder, earlier, manifest), MANIFEST: manifest.to_json()}
        for name, text in texts.items():
            (folder / STAGING / name).write_bytes(text.encode())
        for name in texts:  # from here on, nothing needs room on the disk
            move(folder / STAGING / name, folder / name)
    _tidy(folder, manifest)


def _tidy(folder: Path, manifest: AnyManifest) -> None:
    """Remove the shards that were replaced, and what interrupted runs left."""
    for file in {*manifest.files_in(folder)} - {*manifest.files}:
        with suppress(PermissionError):  # on Windows, while a reader has it open
            (folder / file).unlink()
    if isinstance(folder, Path):
        shutil.rmtree(folder / STAGING, ignore_errors=True)
    else:
        with suppress(OSError):
            (folder / STAGING).rmdir(recursive=True)
