"""`build`: the preset of the pipeline that makes FDDB-360, and adds folds to it."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from fddb360_datasets.checks import checked_seed, checked_workers
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.fddb.folds import FoldShard, make_folds
from fddb360_datasets.fddb.official import SOURCE_DIGEST
from fddb360_datasets.fddb.source import Places, open_source
from fddb360_datasets.files import StrPath
from fddb360_datasets.pipeline import folder as folders
from fddb360_datasets.pipeline.card import card_is_sound
from fddb360_datasets.pipeline.shards import found_files, make_dataset
from fddb360_datasets.store.manifest import DATASET_VERSION, FORMAT_VERSION, Manifest
from fddb360_datasets.store.reading import Store, dataset_folder, home_dataset
from fddb360_datasets.store.records import DATA, split_of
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
            `$FDDB360_SOURCE`, else a download (see docs/build.md).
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
        raise Fddb360Error(f"{argument('folds')} needs at least one number from 1 to 10")
    seed = None if seed is None else checked_seed(seed)
    workers = None if workers is None else checked_workers(workers)
    folder = dataset_folder(out)
    if (custom or seed) and (out is None or folder == home_dataset()):
        raise Fddb360Error(
            "a custom source, or a seed other than 0, makes a variant of FDDB-360",
            f"Give it a folder of its own with {argument('out')}, other than {home_dataset()}.",
        )
    folders.refuse_foreign(folder)
    with folders.locked(folder) as writable:
        earlier = folders.earlier_manifest(folder, Manifest)
        if earlier and earlier.custom != custom:
            kind = "a custom source" if earlier.custom else "FDDB"
            raise folders.occupied(folder, f"holds a dataset built from {kind}")
        if earlier and earlier.seed and out is None:
            raise Fddb360Error(
                f"{folder} was built with seed {earlier.seed}",
                f"Name it with {argument('out', str(folder))}, or name another folder.",
            )
        origin = _origin(earlier, seed, custom)
        return _bring_up_to_date(folder, earlier, origin, source, wanted, workers, writable)


def ensure_built(folds: Iterable[int], source: Places = None) -> Store:
    """The dataset that loaders serve. If it lacks one of `folds`, all missing folds are built."""
    folder, folds = dataset_folder(), sorted(folds)
    folders.refuse_foreign(folder)
    with folders.locked(folder) as writable:
        # Another loader may have built it while we waited. Only its owner knows a custom source.
        earlier = folders.earlier_manifest(folder, Manifest)
        if earlier and (earlier.custom or earlier.folds.keys() >= {*folds}):
            earlier.require(folds, folder)
            return Store(folder, earlier)
        return _bring_up_to_date(folder, earlier, _origin(earlier), source, None, None, writable)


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
    """Build the folds that the folder lacks or has damaged, and commit the dataset."""
    files = earlier.files if earlier else Manifest.files_in(folder)
    held = {fold_number(split_of(file)) for file in files}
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
                f"{argument('folds')} asks for",
                f"Add the list, or give another {argument('out')}.",
            )
        found = found_files(folder, earlier or origin)
        shards = [FoldShard(folder, origin, found[f"{DATA}/fold_{fold}"], fold) for fold in needed]
        records = {shard.fold: record for shard in shards if (record := shard.finished())}
        missing = [shard for shard in shards if shard.fold not in records]
        if not (earlier or records or folders.is_unfinished(folder)):
            _refuse_a_variants_folds(folder, origin)
        if not writable:
            if earlier and not missing and card_is_sound(folder, earlier):
                return Store(folder, earlier)
            raise Fddb360Error(
                f"cannot write in {folder}: it, or its {folders.LOCK}, is read-only or another "
                "user's, and it lacks what was asked for",
                f"Give another {argument('out')}.",
            )
        if missing and not source:  # so that a finished dataset needs no source
            source = stack.enter_context(open_source(places, folds=[s.fold for s in missing]))

        def make_shards() -> Manifest:
            if source and missing:
                records.update(make_folds(missing, source.samples, checked_workers(workers)))
            return replace(origin, folds={fold: records[fold] for fold in needed})

        return make_dataset(folder, earlier, make_shards)


def _refuse_a_variants_folds(folder: Path, origin: Manifest) -> None:
    """Refuse a folder with no manifest whose folds are whole, but not those of this build."""
    for file in Manifest.files_in(folder):
        try:
            origin.measure(folder / file)
        except Fddb360Error:
            continue
        raise Fddb360Error(
            f"{folder} has no sound manifest, and its folds come from another source or seed",
            f"Give the {argument('source')}, {argument('seed')} and {argument('custom')} that it "
            f"was built with, or another {argument('out')}.",
        )
