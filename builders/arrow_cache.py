"""Each fold as an Arrow file, which `datasets` can map into memory. All configs share these."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from fddb360_datasets.files import replacing
from fddb360_datasets.store.reading import Store


def cached_fold(store: Store, fold: int, cache: Path, *, refresh: bool = False) -> Path:
    """The fold's Arrow file. Its name holds the Parquet file's hash, so it is never stale."""
    (record,) = store.records([fold])
    target, images = cache / f"fold_{fold}-{record.sha256[:16]}.arrow", record.images
    if refresh or _rows_in(target) != images:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if refresh or _rows_in(target) != images:
                _convert(store.checked_file(fold), target)
    return target


def _rows_in(arrow: Path) -> int:
    """0 for a file that is absent or unreadable."""
    try:
        with pa.memory_map(str(arrow)) as file:
            return sum(map(len, pa.ipc.open_stream(file)))
    except (OSError, pa.ArrowInvalid):
        return 0


def _convert(parquet: Path, target: Path) -> None:
    with (
        pq.ParquetFile(parquet) as reader,
        replacing(target) as draft,
        pa.ipc.new_stream(str(draft), reader.schema_arrow) as writer,
    ):
        for batch in reader.iter_batches(batch_size=1000):
            writer.write_batch(batch)
