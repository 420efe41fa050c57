"""Building a dataset: deciding which folds to make, making them, and committing them."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from numbers import Integral
from pathlib import Path

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.fddb.official import SOURCE_DIGEST
from fddb360_datasets.fddb.source import Places, open_source
from fddb360_datasets.files import StrPath
from fddb360_datasets.pipeline import folder as folders
from fddb360_datasets.pipeline.staging import finished_folds, stage_folds
from fddb360_datasets.store.locating import dataset_folder, home_dataset
from fddb360_datasets.store.manifest import (
    DATASET_VERSION,
    FORMAT_VERSION,
    Manifest,
    NewerFormatError,
    fold_files,
    holds_manifest,
    read_manifest,
)
from fddb360_datasets.store.parquet import describe_fold
from fddb360_datasets.store.reading import Store, open_store
from fddb360_datasets.store.splits import FOLDS


def build(
    source: Places = None,
    out: StrPath | None = None,
    *,
    folds: Iterable[int] | None = None,
    seed: int = 0,
    workers: int | None = None,
    custom: bool = False,
) -> Store:
    """Make FDDB-360, add folds to it, or repair it. Finished folds are not made again.

    Args:
        source: FDDB as a folder, an archive or an address, or a list of them. By default
            `$FDDB360_SOURCE`, else FDDB's official addresses.
        out: The dataset's folder. By default ./fddb360 if that holds one, else the home's.
        folds: Numbers from 1 to 10; by default all. Folds that `out` holds always stay.
        seed: Changes the margins and no box. Any seed but 0 needs `out`, and is marked.
        workers: How many cores to use; by default all. The result does not depend on it.
        custom: Accept any source in FDDB's format. Needs `out`, and is marked.

    Returns:
        The dataset, with its `.folder` and `.manifest`.
    """
    wanted = None if folds is None else _checked_folds(folds)
    if not isinstance(seed, Integral) or not 0 <= seed < 2**32:
        raise Fddb360Error(f"the seed must be a whole number from 0 to 2**32 - 1, not {seed!r}.")
    if workers is not None and (not isinstance(workers, Integral) or workers < 1):
        raise Fddb360Error(f"workers must be a whole number of 1 or more, not {workers!r}.")
    folder = dataset_folder(out)
    if (custom or seed != 0) and (out is None or folder == home_dataset()):
        raise Fddb360Error(
            "a custom source, or a seed other than 0, makes a variant of FDDB-360. "
            f"Give it a folder of its own with --out, other than {home_dataset()}."
        )
    folders.refuse_foreign(folder)
    origin = Manifest(FORMAT_VERSION, DATASET_VERSION, int(seed), custom, SOURCE_DIGEST, {})
    with folders.locked(folder):
        _refuse_other_kind(folder, origin, named=out is not None)
        return _bring_up_to_date(folder, origin, source, wanted, workers)


def ensure_built(folds: Iterable[int], source: Places = None) -> Store:
    """The dataset that loaders serve. If it lacks one of `folds`, all missing folds are built."""
    folder, folds = dataset_folder(), set(folds)

    def ready() -> bool:
        return holds_manifest(folder) and folds <= read_manifest(folder).folds.keys()

    if not ready():
        folders.refuse_foreign(folder)
        with folders.locked(folder):
            if not ready():  # another loader may have built it while we waited
                _complete(folder, folds, source)
    return open_store(folder)


def _complete(folder: Path, folds: set[int], source: Places) -> None:
    origin = Manifest(FORMAT_VERSION, DATASET_VERSION, 0, False, SOURCE_DIGEST, {})
    if holds_manifest(folder):
        store = open_store(folder)
        if store.manifest.custom:  # only its owner knows its source
            store.require(sorted(folds))
        origin = replace(origin, seed=store.manifest.seed)
    _bring_up_to_date(folder, origin, source, None, None)


def _bring_up_to_date(
    folder: Path, origin: Manifest, places: Places, wanted: set[int] | None, workers: int | None
) -> Store:
    earlier = _sound_manifest(folder)
    held = set(earlier.folds if earlier else fold_files(folder / "data").values())
    with ExitStack() as stack:
        source, offered = None, set(FOLDS)
        if origin.custom:  # only its content tells whether earlier folds still belong
            source = stack.enter_context(open_source(places, custom=True))
            origin = replace(origin, source_digest=source.digest)
            offered = {photo.fold for photo in source.photos}
        needed = sorted(held | (wanted or offered))
        if lacking := [str(fold) for fold in needed if fold not in offered]:
            raise Fddb360Error(
                f"the source has no list for fold {', '.join(lacking)}, which {folder} holds or "
                "--folds asks for. Add the list, or give another --out."
            )
        records = finished_folds(folder, needed, origin, earlier)
        if earlier is None and held.isdisjoint(records):
            _refuse_unknown_folds(folder, origin)
        if missing := [fold for fold in needed if fold not in records]:
            source = source or stack.enter_context(open_source(places))
            photos = [photo for photo in source.photos if photo.fold in missing]
            records |= stage_folds(folder, photos, origin, workers)

    manifest = replace(origin, folds={fold: records[fold] for fold in needed})
    if manifest == earlier and folders.is_committed(folder, manifest):
        folders.tidy(folder, manifest)
    else:
        folders.commit(folder, manifest)
    return Store(folder, manifest)


def _sound_manifest(folder: Path) -> Manifest | None:
    """The folder's manifest, unless it is absent or damaged; a build then writes a new one."""
    try:
        return read_manifest(folder) if holds_manifest(folder) else None
    except NewerFormatError:
        raise
    except Fddb360Error:
        return None


def _refuse_other_kind(folder: Path, origin: Manifest, named: bool) -> None:
    """A new seed replaces a dataset only if `--out` names it, and another source never does."""
    earlier = _sound_manifest(folder)
    if earlier and earlier.custom != origin.custom:
        kind = "a custom source" if earlier.custom else "FDDB"
        raise Fddb360Error(f"{folder} holds a dataset built from {kind}. Give another --out.")
    if earlier and earlier.seed != origin.seed and not named:
        raise Fddb360Error(
            f'{folder} was built with seed {earlier.seed}. Give --out "{folder}" with the --seed '
            "that it should have, or give another --out."
        )


def _refuse_unknown_folds(folder: Path, origin: Manifest) -> None:
    """With no manifest to go by, whole files that this build would not make are a variant's."""
    for path, fold in fold_files(folder / "data").items():
        try:
            describe_fold(path, fold, origin)
        except Fddb360Error:
            continue
        raise Fddb360Error(
            f"{folder} has no sound manifest, and its folds come from another source or seed. "
            "Give the --source, --seed and --custom that it was built with, or another --out."
        )


def _checked_folds(folds: Iterable[int]) -> set[int]:
    with suppress(TypeError):
        chosen = set(folds)
        if chosen and chosen <= set(FOLDS):
            return {int(fold) for fold in chosen}
    raise Fddb360Error(f"folds must be a list of numbers from 1 to 10, not {folds!r}.")
