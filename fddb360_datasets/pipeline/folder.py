"""Changing a dataset's folder so that it always holds a whole dataset, or none that loads.

New folds wait in a hidden staging folder, where a later run finds them. Their names differ from
those of the files they replace, so the switch is made by renaming the card and the manifest.
"""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fddb360_datasets.cards.files import card_files, card_fits
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.store.manifest import MANIFEST, Manifest, fold_files, holds_manifest

CARD = "README.md"
STAGING = ".staging"
LOCK = ".lock"
_HARMLESS = {STAGING, LOCK, ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


def refuse_foreign(folder: Path) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise Fddb360Error(f"{folder} is a file. Give --out a new or empty folder.")
    others = sorted(path.name for path in folder.iterdir() if path.name not in _HARMLESS)
    if others and not (fold_files_in(folder) or holds_manifest(folder)):
        raise Fddb360Error(
            f"{folder} holds files that are not a built dataset's, such as {others[0]}. "
            "Give --out a new or empty folder."
        )


def fold_files_in(folder: Path) -> dict[Path, int]:
    """Staged and committed files, with their fold numbers."""
    return fold_files(folder / STAGING) | fold_files(folder / "data")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder for one build. The system drops the lock if its holder is killed."""
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print(f"Waiting for another build in {folder} …", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        if [path.name for path in folder.iterdir()] == [LOCK]:  # a failed first build
            with suppress(OSError):
                (folder / LOCK).unlink()
                folder.rmdir()
        lock.release()


def card_is_sound(folder: Path, manifest: Manifest) -> bool:
    card = folder / CARD
    return card.is_file() and card_fits(card.read_text("utf-8-sig", "replace"), manifest)


def is_committed(folder: Path, manifest: Manifest) -> bool:
    """Whether the card fits, and nothing that belongs in the folder is absent or still staged."""
    files = [folder / record.file for record in manifest.folds.values()]
    return (
        card_is_sound(folder, manifest)
        and not fold_files(folder / STAGING)
        and all(path.is_file() for path in [*files, *map(folder.joinpath, card_files(manifest))])
    )


def commit(folder: Path, manifest: Manifest) -> None:
    """Make `manifest` the folder's dataset. Each of its folds is staged or already in place."""
    staging = folder / STAGING
    staging.mkdir(exist_ok=True)
    (folder / "data").mkdir(exist_ok=True)
    texts = {**card_files(manifest), MANIFEST: manifest.to_json()}
    if card_is_sound(folder, manifest):  # its owner may have reworded it
        del texts[CARD]
    for name, text in texts.items():
        (staging / name).write_text(text, encoding="utf-8", newline="\n")

    # From here on nothing needs room on the disk.
    files = [folder / record.file for record in manifest.folds.values()]
    moves = [*files, *(folder / name for name in texts)]
    if not (folder / CARD).exists():
        # Without a card, `datasets` would serve whichever files had arrived.
        moves.sort(key=lambda path: path.name != CARD)
    for target in moves:
        if (staging / target.name).exists():
            (staging / target.name).replace(target)
    tidy(folder, manifest)


def tidy(folder: Path, manifest: Manifest) -> None:
    """Remove the folds that were replaced, and what interrupted builds left."""
    files = {folder / record.file for record in manifest.folds.values()}
    for path in fold_files(folder / "data").keys() - files:
        with suppress(PermissionError):  # on Windows, while a reader has it open
            path.unlink()
    shutil.rmtree(folder / STAGING, ignore_errors=True)
