"""Changing a dataset's folder so that it always holds a whole dataset, or none that loads.

New folds wait in a hidden staging folder, where a later run finds them. Their names differ from
those of the files they replace, so the switch is made by renaming the card and the manifest.

A conversion's workers put their shards straight in place, since on an object store a rename is a
copy. Until the commit, the folder declares a file that does not exist, so it does not load.
A folder that is no `Path` is a `UPath`, on another file system.
"""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from fddb360_datasets.cards.files import HEADER, card_files
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import check_output, copy_access
from fddb360_datasets.home import shared_lock
from fddb360_datasets.pipeline.card import CARD, SPLITS, card_is_sound, read_card, updated_card
from fddb360_datasets.store.conversion import SHARD_FILE
from fddb360_datasets.store.manifest import (
    FOLD_FILE,
    MANIFEST,
    AnyManifest,
    has_marked_manifest,
    shard_files,
)

DATA = "data"
STAGING = ".staging"
LOCK = ".lock"
_HARMLESS = {STAGING, LOCK, ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}
_UNFINISHED = """configs:
- config_name: default
  data_files: unfinished-so-run-fddb360-convert-again.parquet
"""


def refuse_foreign(folder: Path) -> None:
    """Take a folder only if its manifest or card is a dataset's, or it holds only shards."""
    if folder.is_dir():
        header = HEADER.match(read_card(folder))  # an unreadable card is refused before any work
        declared = header and (FOLD_FILE.search(header[1]) or SHARD_FILE.search(header[1]))
        if has_marked_manifest(folder) or declared:
            return
        ours, entries = {*shard_files(folder / DATA)}, [*folder.iterdir()]
        if (folder / DATA).is_dir():
            ours.add(folder / DATA)
            entries += (folder / DATA).iterdir()
        if (folder / SPLITS).is_file() and _UNFINISHED.startswith(_text(folder / SPLITS)):
            ours.add(folder / SPLITS)
        for path in sorted(entries):
            if path.name not in _HARMLESS and path not in ours:
                raise Fddb360Error(
                    f"{folder} holds files that are not a dataset's, such as "
                    f"{path.relative_to(folder)}. Give {argument('out')} a new or empty folder."
                )
    if isinstance(folder, Path):
        check_output(folder, folder=True)


def _text(path: Path) -> str:
    return path.read_bytes().decode(errors="replace")


@contextmanager
def locked(folder: Path) -> Iterator[bool]:
    """Hold the folder for one build, and yield True; or yield False if this user may only read.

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
            if [path.name for path in folder.iterdir()] == [LOCK]:  # a failed first build
                (folder / LOCK).unlink()
                folder.rmdir()
        lock.release()


def begin(folder: Path) -> None:
    """Make the folder ready for a conversion's workers."""
    for name in (STAGING, DATA):
        (folder / name).mkdir(parents=True, exist_ok=True)
    if not (folder / SPLITS).exists():
        (folder / SPLITS).write_bytes(_UNFINISHED.encode())


def move(staged: Path, target: Path) -> None:
    """Put a file in its place. It gets the mode of the one that it replaces, or the manifest's."""
    if isinstance(target, Path):
        copy_access(target if target.exists() else staged.parent.parent / MANIFEST, staged)
        staged.replace(target)
    else:
        target.unlink(missing_ok=True)  # some file systems refuse to rename over a file
        staged.rename(target)


def commit(folder: Path, earlier: AnyManifest | None, manifest: AnyManifest) -> None:
    """Make `manifest` the folder's dataset. Each of its shards is staged or already in place."""
    if manifest != earlier or not _is_committed(folder, manifest):
        _switch(folder, earlier, manifest)
    _tidy(folder, manifest)


def _is_committed(folder: Path, manifest: AnyManifest) -> bool:
    """Whether the card fits, and nothing that belongs in the folder is absent or still staged."""
    names = [*manifest.files, *card_files(manifest)]
    return (
        card_is_sound(folder, manifest)
        and not shard_files(folder / STAGING)
        and all((folder / name).is_file() for name in names)
    )


def _switch(folder: Path, earlier: AnyManifest | None, manifest: AnyManifest) -> None:
    """Stage the card and the manifest, then move all that is staged into place."""
    staging = folder / STAGING
    staging.mkdir(exist_ok=True)
    (folder / DATA).mkdir(exist_ok=True)
    texts = card_files(manifest) | {
        CARD: updated_card(folder, earlier, manifest),
        MANIFEST: manifest.to_json(),
    }
    for name, text in texts.items():
        (staging / name).write_bytes(text.encode())

    # From here on nothing needs room on the disk.
    waiting = {path.name for path in shard_files(staging)}
    shards = [name for name in manifest.files if Path(name).name in waiting]
    moves = [folder / name for name in [*shards, *texts]]
    if not (folder / CARD).exists():
        # Without a card, `datasets` would serve whichever files had arrived.
        moves.sort(key=lambda path: path.name != CARD)
    for target in moves:
        move(staging / target.name, target)


def _tidy(folder: Path, manifest: AnyManifest) -> None:
    """Remove the shards that were replaced, and what interrupted builds left."""
    for path in {*shard_files(folder / DATA)} - {folder / name for name in manifest.files}:
        with suppress(PermissionError):  # on Windows, while a reader has it open
            path.unlink()
    if isinstance(folder, Path):
        shutil.rmtree(folder / STAGING, ignore_errors=True)
    else:
        with suppress(OSError):
            (folder / STAGING).rmdir(recursive=True)
