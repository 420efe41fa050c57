"""Checking a dataset from its bytes up."""

from fddb360_datasets.errors import Fddb360Error, some_of
from fddb360_datasets.files import StrPath
from fddb360_datasets.pipeline.card import CARD, SPLITS, card_is_sound
from fddb360_datasets.store.conversion import ShardRecord
from fddb360_datasets.store.manifest import with_folds
from fddb360_datasets.store.parquet import damage, describe_fold, describe_shard
from fddb360_datasets.store.reading import Store, open_store
from fddb360_datasets.store.records import FileRecord
from fddb360_datasets.store.schema import schema_of
from fddb360_datasets.store.splits import fold_number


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
            faults.append(str(error))
    if not card_is_sound(store.folder, manifest):
        faults.append(
            f"{CARD} or {SPLITS} does not declare the dataset's files, or is not UTF-8 without a "
            f"byte-order mark. {manifest.repair_advice(store.folder)} The card's words are kept."
        )
    if faults:
        raise Fddb360Error(f"{store.folder} fails verification:\n{some_of(faults, most=11)}")
    return store


def _check(store: Store, record: FileRecord) -> None:
    manifest, file = store.manifest, store.checked_file(record)
    found: FileRecord
    if isinstance(record, ShardRecord):
        found = describe_shard(file, record.file, schema_of(manifest), record.skipped)
    else:
        manifest, fold = with_folds(manifest), fold_number(file.name.partition("-")[0])
        if manifest.misses(fold, manifest.folds[fold]):
            raise damage(file, f"misses the digests pinned for {manifest.dataset_version}")
        found = describe_fold(file, fold, manifest)
    if found != record:
        raise damage(file, "does not have the digests and counts of the manifest")
