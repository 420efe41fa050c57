"""Checking a dataset from its bytes up."""

from dataclasses import replace

from fddb360_datasets.cards.files import CARD, SPLITS
from fddb360_datasets.errors import Fddb360Error, some_of
from fddb360_datasets.files import StrPath
from fddb360_datasets.pipeline.card import card_is_sound
from fddb360_datasets.store.reading import Store, open_store
from fddb360_datasets.store.records import FileRecord


def verify(path: StrPath | None = None) -> Store:
    """Check every file against the manifest, and FDDB-360's digests against the pinned ones.

    Args:
        path: The dataset's folder. By default ./fddb360 if that holds one, else the home's.

    Returns:
        The dataset, if it is sound.

    Raises:
        Fddb360Error: It is not. The message lists each fault and the command that repairs it.

    Example:
        >>> verify("fddb360").folder.name
        'fddb360'
    """
    store = open_store(path)
    manifest, faults = store.manifest, []
    for record in store.records():
        try:
            _check(store, record)
        except Fddb360Error as error:
            faults.append(error.cause)
    if not card_is_sound(store.folder, manifest):
        faults.append(
            f"{CARD} or {SPLITS} does not declare the dataset's files, or is not UTF-8 without a "
            "byte-order mark"
        )
    if faults:
        raise Fddb360Error(
            f"{store.folder} fails verification:\n{some_of(faults, most=11)}",
            f"{manifest.repair_advice(store.folder)} Your words in the card are kept.",
        )
    return store


def _check(store: Store, record: FileRecord) -> None:
    manifest, path = store.manifest, store.checked_file(record)
    if manifest.misses_pins(record):
        raise store.damage(record, f"misses the digests pinned for {manifest.dataset_version}")
    measured, _ = manifest.measure(path)
    if replace(record, **measured) != record:
        raise store.damage(record, "does not have the digests and counts of the manifest")
