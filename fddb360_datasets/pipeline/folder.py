"""Changing a dataset's folder so that it always holds a whole dataset, or none that loads.

New shards wait in a hidden staging folder, where a later run finds them. Their names differ from
those of the files they replace, so the switch is made by renaming the card and the manifest.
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
from fddb360_datasets.pipeline.card import CARD, card_is_sound, read_card, updated_card
from fddb360_datasets.store.manifest import (
    FOLD_FILE,
    MANIFEST,
    Manifest,
    has_marked_manifest,
    shard_files,
)

DATA = "data"
STAGING = ".staging"
LOCK = ".lock"
_HARMLESS = {STAGING, LOCK, ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


def refuse_foreign(folder: Path) -> None:
    """Take a folder only if its manifest or card is a dataset's, or it holds only shards."""
    if folder.is_dir():
        header = HEADER.match(read_card(folder))  # an unreadable card is refused before any work
        if has_marked_manifest(folder) or (header and FOLD_FILE.search(header[1])):
            return
        ours = {*folder.glob(f"{DATA}/"), *shard_files(folder / DATA)}
        for path in sorted([*folder.iterdir(), *folder.glob(f"{DATA}/*")]):
            if path.name not in _HARMLESS and path not in ours:
                raise Fddb360Error(
                    f"{folder} holds files that are not a built dataset's, such as "
                    f"{path.relative_to(folder)}. Give {argument('out')} a new or empty folder."
                )
    check_output(folder, folder=True)


@contextmanager
def locked(folder: Path) -> Iterator[bool]:
    """Hold the folder for one build, and yield True; or yield False if this user may only read.

    The system drops the lock if its holder is killed.
    """
    lock = shared_lock(folder / LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print(f"Waiting for another build in {folder} …", file=sys.stderr)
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


def is_committed(folder: Path, manifest: Manifest) -> bool:
    """Whether the card fits, and nothing that belongs in the folder is absent or still staged."""
    names = [*manifest.files, *card_files(manifest)]
    return (
        card_is_sound(folder, manifest)
        and not shard_files(folder / STAGING)
        and all((folder / name).is_file() for name in names)
    )


def commit(folder: Path, earlier: Manifest | None, manifest: Manifest) -> None:
    """Make `manifest` the folder's dataset. Each of its shards is staged or already in place."""
    staging = folder / STAGING
    staging.mkdir(exist_ok=True)
    (folder / DATA).mkdir(exist_ok=True)
    texts = card_files(manifest) | {
        CARD: updated_card(folder, earlier, manifest),
        MANIFEST: manifest.to_json(),
    }
    for name, text in texts.items():
        (staging / name).write_text(text, encoding="utf-8", newline="\n")

    # From here on nothing needs room on the disk.
    moves = [folder / name for name in [*manifest.files, *texts]]
    if not (folder / CARD).exists():
        # Without a card, `datasets` would serve whichever files had arrived.
        moves.sort(key=lambda path: path.name != CARD)
    for target in moves:
        if (staged := staging / target.name).exists():
            copy_access(target if target.exists() else folder / MANIFEST, staged)
            staged.replace(target)
    tidy(folder, manifest)


def tidy(folder: Path, manifest: Manifest) -> None:
    """Remove the shards that were replaced, and what interrupted builds left."""
    for path in {*shard_files(folder / DATA)} - {folder / name for name in manifest.files}:
        with suppress(PermissionError):  # on Windows, while a reader has it open
            path.unlink()
    shutil.rmtree(folder / STAGING, ignore_errors=True)
