"""Building FDDB-360: deciding which folds to make, making them, and committing them."""

from collections.abc import Container, Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from fddb360_datasets.checks import checked_seed, checked_workers
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.fddb.official import SOURCE_DIGEST
from fddb360_datasets.fddb.source import Places, open_source
from fddb360_datasets.files import StrPath, sha256_of
from fddb360_datasets.pipeline import folder as folders
from fddb360_datasets.pipeline.card import card_is_sound
from fddb360_datasets.store.conversion import SHARD_FILE, Conversion
from fddb360_datasets.store.locating import dataset_folder, home_dataset
from fddb360_datasets.store.manifest import (
    DATASET_VERSION,
    FORMAT_VERSION,
    FoldRecord,
    Manifest,
    fold_files,
    holds_manifest,
    read_manifest,
    shard_files,
    sound_manifest,
)
from fddb360_datasets.store.parquet import describe_fold
from fddb360_datasets.store.reading import Store, open_store
from fddb360_datasets.store.splits import FOLDS, checked_folds, fold_number


def build(
    source: Places = None,
    out: StrPath | None = None,
    *,
    folds: Iterable[int] | None = None,
    seed: int | None = None,
    workers: int | None = None,
    custom: bool = False,
) -> Store:
    """Make FDDB-360, add folds to it, or repair it. Finished folds are not made again.

    Args:
        source: FDDB as a folder, an archive or an address, or a list of them. By default
            `$FDDB360_SOURCE`, else FDDB's official addresses.
        out: The dataset's folder. By default ./fddb360 if that holds one, else the home's.
        folds: Numbers from 1 to 10; by default all. Folds that `out` holds always stay.
        seed: Changes the margins and no box. By default that of the dataset in `out`, else 0.
            Any seed but 0 needs `out`, and marks the dataset as not FDDB-360.
        workers: How many cores to use; by default all. The result does not depend on it.
        custom: Accept any source in FDDB's format. Needs `out`, and is marked too.

    Returns:
        The dataset, with its `.folder` and `.manifest`.

    Raises:
        Fddb360Error: The source is not what it should be, or `out` holds something else.
            An earlier dataset in `out` is left whole.

    Example:
        >>> build("path/to/fddb", "fddb360", folds=[1, 2]).manifest.label  # doctest: +SKIP
        'FDDB-360 1.0.0'
    """
    wanted = None if folds is None else checked_folds(folds, argument("folds"))
    if wanted == ():
        raise Fddb360Error(f"{argument('folds')} needs at least one number from 1 to 10.")
    seed = None if seed is None else checked_seed(seed)
    workers = None if workers is None else checked_workers(workers)
    folder = dataset_folder(out)
    if (custom or seed) and (out is None or folder == home_dataset()):
        raise Fddb360Error(
            "a custom source, or a seed other than 0, makes a variant of FDDB-360. "
            f"Give it a folder of its own with {argument('out')}, other than {home_dataset()}."
        )
    folders.refuse_foreign(folder)
    with folders.locked(folder) as writable:
        earlier = _earlier(folder)
        if earlier and earlier.custom != custom:
            kind = "a custom source" if earlier.custom else "FDDB"
            raise Fddb360Error(
                f"{folder} holds a dataset built from {kind}. Give another {argument('out')}."
            )
        if earlier and earlier.seed and out is None:
            raise Fddb360Error(
                f"{folder} was built with seed {earlier.seed}. Name it with "
                f"{argument('out', str(folder))}, or name another folder."
            )
        origin = _origin(earlier, seed, custom)
        return _bring_up_to_date(folder, earlier, origin, source, wanted, workers, writable)


def ensure_built(folds: Iterable[int], source: Places = None) -> Store:
    """The dataset that loaders serve. If it lacks one of `folds`, all missing folds are built."""
    folder, folds = dataset_folder(), set(folds)

    def ready() -> bool:
        return holds_manifest(folder) and folds <= read_manifest(folder).folds.keys()

    if not ready():
        folders.refuse_foreign(folder)
        with folders.locked(folder) as writable:
            if not ready():  # another loader may have built it while we waited
                earlier = _earlier(folder)
                if earlier and earlier.custom:  # only its owner knows its source
                    Store(folder, earlier).require(sorted(folds))
                _bring_up_to_date(folder, earlier, _origin(earlier), source, None, None, writable)
    return open_store(folder)


def _origin(earlier: Manifest | None, seed: int | None = None, custom: bool = False) -> Manifest:
    """The manifest of the dataset to make, with no folds yet."""
    if seed is None:
        seed = earlier.seed if earlier else 0
    return Manifest(FORMAT_VERSION, DATASET_VERSION, seed, bool(custom), SOURCE_DIGEST, {})


def _bring_up_to_date(
    folder: Path,
    earlier: Manifest | None,
    origin: Manifest,
    places: Places,
    wanted: Iterable[int] | None,
    workers: int | None,
    writable: bool,
) -> Store:
    held = set(earlier.folds if earlier else fold_files(folder / folders.DATA).values())
    with ExitStack() as stack:
        source, offered = None, set(FOLDS)
        if origin.custom:  # only its content tells whether earlier folds still belong
            source = stack.enter_context(open_source(places, custom=True))
            origin = replace(origin, source_digest=source.digest)
            offered = {fold_number(sample.split) for sample in source.samples}
        needed = sorted(held.union(wanted or offered))
        if lacking := [str(fold) for fold in needed if fold not in offered]:
            raise Fddb360Error(
                f"the source has no list for fold {', '.join(lacking)}, which {folder} holds or "
                f"{argument('folds')} asks for. Add the list, or give another {argument('out')}."
            )
        records = _finished_folds(folder, needed, origin, earlier, writable)
        if earlier is None and held.isdisjoint(records):
            _refuse_unknown_folds(folder, origin)
        missing = [fold for fold in needed if fold not in records]
        if not writable:
            if earlier and not missing and card_is_sound(folder, earlier):
                return Store(folder, earlier)
            raise Fddb360Error(
                f"cannot write in {folder}: it, or its {folders.LOCK}, is read-only or another "
                f"user's, and it lacks what was asked for. Give another {argument('out')}."
            )
        if missing and not source:
            source = stack.enter_context(open_source(places, folds=missing))
        try:
            if source and missing:
                # Imported here, so that a loader that finds the dataset built never loads Numba.
                from fddb360_datasets.fddb.folds import stage_folds

                staging = folder / folders.STAGING
                records |= stage_folds(staging, source, missing, origin, checked_workers(workers))
            manifest = replace(origin, folds={fold: records[fold] for fold in needed})
            folders.commit(folder, earlier, manifest)
        except OSError as error:
            raise Fddb360Error(
                f"cannot write in {folder}: {error.strerror or error}. Finished folds are kept "
                "for the next run."
            ) from error
    return Store(folder, manifest)


def _finished_folds(
    folder: Path, folds: Container[int], origin: Manifest, earlier: Manifest | None, writable: bool
) -> dict[int, FoldRecord]:
    """The folds that have a whole file of this origin. Staged files of no use are removed."""
    records = {}
    staged = fold_files(folder / folders.STAGING) if writable else {}
    for path, fold in (staged | fold_files(folder / folders.DATA)).items():
        record = earlier.folds.get(fold) if earlier else None
        if fold in folds and fold not in records:
            with suppress(Fddb360Error):
                if record is None or record.sha256 != sha256_of(path):
                    record = describe_fold(path, fold, origin)
                name = origin.file_name(fold, record.image_digest, record.annotation_digest)
                if Path(name).name == path.name and not origin.misses(fold, record):
                    records[fold] = record
                    continue
        if path in staged:
            path.unlink()  # so that the commit cannot move it over a good file
    return records


def _earlier(folder: Path) -> Manifest | None:
    """The folder's manifest, if it is sound. A converted dataset is refused, whole or not."""
    found = sound_manifest(folder)
    if isinstance(found, Conversion) or shard_files(folder / folders.DATA, SHARD_FILE):
        raise Fddb360Error(f"{folder} holds a converted dataset. Give another {argument('out')}.")
    return found


def _refuse_unknown_folds(folder: Path, origin: Manifest) -> None:
    """With no manifest to go by, whole files that this build would not make are a variant's."""
    for path, fold in fold_files(folder / folders.DATA).items():
        try:
            describe_fold(path, fold, origin)
        except Fddb360Error:
            continue
        raise Fddb360Error(
            f"{folder} has no sound manifest, and its folds come from another source or seed. "
            f"Give the {argument('source')}, {argument('seed')} and {argument('custom')} that it "
            f"was built with, or another {argument('out')}."
        )
