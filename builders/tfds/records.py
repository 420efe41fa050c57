"""TFDS's two file formats side by side: `tfds.load` needs one, `tfds.data_source` the other."""

from collections.abc import Iterator
from importlib.util import find_spec

import google_crc32c
from tensorflow_datasets.core import DatasetInfo, FileFormat, Path, file_adapters, utils

from fddb360_datasets.errors import Fddb360Error

TFRECORD, ARRAY_RECORD = FileFormat.TFRECORD, FileFormat.ARRAY_RECORD


def checked_format(wanted: str | FileFormat | None) -> FileFormat:
    """Choose the format to prepare first. TFDS's Parquet writer loses rows, so it is refused."""
    if wanted is None:
        return TFRECORD if _has_tensorflow() else ARRAY_RECORD
    chosen = FileFormat.from_value(wanted)
    if chosen not in (TFRECORD, ARRAY_RECORD):
        raise Fddb360Error(
            f"this dataset cannot be prepared as {chosen.value}",
            "Use tfrecord or array_record. Its own folder is Parquet already.",
        )
    if chosen == TFRECORD and not _has_tensorflow():
        raise Fddb360Error(
            "tfds.load and the tfrecord format need TensorFlow",
            "Run `pip install tensorflow-cpu` (or another build of it), or use tfds.data_source, "
            "which needs none.",
        )
    return chosen


def switch_format(info: DatasetInfo, wanted: FileFormat, splits: list[str]) -> None:
    """Point a prepared dataset at `wanted` files. Those that `splits` lack are copied over."""
    other = ARRAY_RECORD if wanted == TFRECORD else TFRECORD
    info.set_file_format(wanted, override=True, override_if_initialized=True)
    for split in splits:
        shards = info.splits[split]
        for shard, length in zip(map(Path, shards.filepaths), shards.shard_lengths, strict=True):
            if not shard.exists():
                twin = shard.with_name(shard.name.replace(wanted.file_suffix, other.file_suffix))
                read = _read_tfrecord if other == TFRECORD else _read_array_record
                records = _all_of(read(twin), length, twin)
                with utils.incomplete_file(shard) as draft:
                    file_adapters.ADAPTER_FOR_FORMAT[wanted].write_examples(
                        draft, enumerate(records)
                    )


def _has_tensorflow() -> bool:
    """Whether TensorFlow is installed. It is not imported, which takes seconds."""
    try:
        return find_spec("tensorflow") is not None
    except ImportError:
        return False


def _all_of(records: Iterator[bytes], length: int, path: Path) -> Iterator[bytes]:
    count = 0
    for record in records:
        count += 1
        yield record
    if count != length:
        raise Fddb360Error(f"{path} is damaged", f"Delete {path.parent}, and it is prepared again.")


def _read_tfrecord(path: Path) -> Iterator[bytes]:
    """Yield the records up to any damage. TFDS's own reader would need TensorFlow."""
    with path.open("rb") as file:
        while (header := file.read(12))[8:] == _checksum(header[:8]):
            record = file.read(int.from_bytes(header[:8], "little"))
            if file.read(4) != _checksum(record):
                return
            yield record


def _checksum(data: bytes) -> bytes:
    """TFRecord's masked CRC-32C."""
    crc = google_crc32c.value(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(4, "little")


def _read_array_record(path: Path) -> Iterator[bytes]:
    from array_record.python.array_record_module import ArrayRecordReader

    reader = ArrayRecordReader(str(path))
    for _ in range(reader.num_records()):
        yield reader.read()
    reader.close()
