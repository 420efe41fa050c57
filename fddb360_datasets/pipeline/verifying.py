"""Checking a built dataset from its bytes up."""

from fddb360_datasets.errors import Fddb360Error, some_of
from fddb360_datasets.files import StrPath
from fddb360_datasets.pipeline.card import CARD, SPLITS, card_is_sound
from fddb360_datasets.store.parquet import damage, describe_fold
from fddb360_datasets.store.reading import Store, open_store


def verify(path: StrPath | None = None) -> Store:
    """Check every file against the manifest, and the digests against the pinned ones.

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
    for fold, record in manifest.folds.items():
        try:
            file = store.checked_file(fold)
            if describe_fold(file, fold, manifest) != record:
                raise damage(file, "does not have the digests and counts of the manifest")
            if manifest.misses(fold, record):
                raise damage(file, f"misses the digests pinned for {manifest.dataset_version}")
        except Fddb360Error as error:
            faults.append(str(error))
    if not card_is_sound(store.folder, manifest):
        command = manifest.build_command(store.folder)
        faults.append(
            f"{CARD} or {SPLITS} does not declare the dataset's files, or is not UTF-8 without a "
            f"byte-order mark. Repair it with `{command}`, which keeps the card's words."
        )
    if faults:
        raise Fddb360Error(f"{store.folder} fails verification:\n{some_of(faults, most=11)}")
    return store
