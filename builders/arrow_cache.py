"""Each fold as an Arrow file, which `datasets` can map into memory. All configs share these."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from fddb360_datasets.files import replacing
from fddb360_datasets.store.reading import Store


def cached_fold(store: Store, fold: int, cache: Path, *, refresh: bool = False) -> Path:
    """The fold's Arrow file. Its name holds the Parquet file's hash, so it is never stale."""
    target = cache / f"fold_{fold}-{store.manifest.folds[fold].sha256[:16]}.arrow"
    if refresh or not target.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if refresh or not target.exists():
                _convert(store.checked_file(fold), target)
    return target


def _convert(parquet: Path, target: Path) -> None:
    with (
        pq.ParquetFile(parquet) as reader,
        replacing(target) as draft,
        pa.ipc.new_stream(str(draft), reader.schema_arrow) as writer,
    ):
        for batch in reader.iter_batches(batch_size=1000):
            writer.write_batch(batch)
