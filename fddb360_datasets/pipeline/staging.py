"""Making folds in the staging folder, and recognising those that are already made."""

import warnings
from collections import Counter
from collections.abc import Container
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path

from tqdm import tqdm

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.fddb.photo import Photo
from fddb360_datasets.files import sha256_of
from fddb360_datasets.pipeline.folder import STAGING, fold_files_in
from fddb360_datasets.store.manifest import FoldRecord, Manifest
from fddb360_datasets.store.parquet import describe_fold, write_fold


def finished_folds(
    folder: Path, folds: Container[int], origin: Manifest, earlier: Manifest | None
) -> dict[int, FoldRecord]:
    """The folds that have a whole file of this origin. Staged files of no use are removed."""
    records = {}
    for path, fold in fold_files_in(folder).items():
        record = earlier.folds.get(fold) if earlier else None
        if fold in folds and fold not in records:
            with suppress(Fddb360Error):
                if record is None or record.sha256 != sha256_of(path):
                    record = describe_fold(path, fold, origin)
                name = origin.file_name(fold, record.image_digest, record.annotation_digest)
                if Path(name).name == path.name and not origin.misses(fold, record):
                    records[fold] = record
                    continue
        if path.parent.name == STAGING:
            path.unlink()  # so that the commit cannot move it over a good file
    return records


def stage_folds(
    folder: Path, photos: list[Photo], origin: Manifest, workers: int | None
) -> dict[int, FoldRecord]:
    # Imported here, so that a loader that finds the dataset built never loads Numba.
    from loky import cpu_count

    from fddb360_datasets.pipeline.rows import rows_by_photo

    records, draft = {}, folder / STAGING / "draft.parquet"
    with (
        closing(rows_by_photo(photos, origin.seed, workers or cpu_count())) as made,
        tqdm(made, "Building", total=len(photos), unit="photo") as progress,
    ):
        rows = iter(progress)
        try:
            draft.parent.mkdir(exist_ok=True)
            for fold, count in Counter(photo.fold for photo in photos).items():
                write_fold(draft, chain.from_iterable(islice(rows, count)))
                records[fold] = describe_fold(draft, fold, origin)
                draft.replace(draft.with_name(Path(records[fold].file).name))
            next(rows, None)  # lets the bar count the last photo
        except OSError as error:
            raise Fddb360Error(
                f"cannot write in {folder}: {error.strerror or error}. Finished folds are kept "
                "for the next run."
            ) from error
        finally:
            draft.unlink(missing_ok=True)
    if off := [str(fold) for fold, record in records.items() if origin.misses(fold, record)]:
        warnings.warn(
            f"fold {', '.join(off)} came out with other digests than the pinned ones, so this "
            "dataset and its scores are marked as not FDDB-360. Build again with the PyPI wheels "
            "of Pillow and OpenCV.",
            stacklevel=1,
        )
    return records
