"""A dataset's Parquet files: writing one, opening one, and the digests of its columns.

A digest depends on the columns' names and values, and not on how they are stored.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.store.protocols import RADIUS_BANDS
from fddb360_datasets.store.schema import dtype_name

Row = dict[str, Any]

ROWS_PER_GROUP = 96  # a few megabytes: what a writer or a streaming reader holds at once


def write_rows(
    file: IO[bytes], schema: pa.Schema, rows: Iterable[Row], class_names: Sequence[str]
) -> None:
    schema, remaining = schema.with_metadata(_footer(schema, class_names)), iter(rows)
    # JPEG bytes gain nothing from compression, dictionaries or statistics.
    with pq.ParquetWriter(
        file, schema, compression="none", use_dictionary=False, write_statistics=False
    ) as writer:
        while group := list(islice(remaining, ROWS_PER_GROUP)):
            writer.write_batch(pa.RecordBatch.from_pylist(group, schema))


def _footer(schema: pa.Schema, class_names: Sequence[str]) -> dict[str, str]:
    """The file's metadata, from which `datasets` decodes images and classes without the card."""

    def feature(name: str, arrow: pa.DataType) -> dict[str, Any]:
        if pa.types.is_struct(arrow):
            return {member.name: feature(member.name, member.type) for member in arrow}
        if pa.types.is_nested(arrow):
            length = arrow.list_size if pa.types.is_fixed_size_list(arrow) else -1
            return {
                "_type": "Sequence",
                "feature": feature(name, arrow.value_type),
                "length": length,
            }
        if name == "category":
            return {"_type": "ClassLabel", "names": list(class_names)}
        return {"_type": "Value", "dtype": dtype_name(arrow)}

    features: dict[str, Any] = {"image": {"_type": "Image"}}
    for name in ("objects", "ignored") if class_names else ():
        features[name] = feature(name, schema.field(name).type)
    return {"huggingface": json.dumps({"info": {"features": features}})}


@contextmanager
def opened(path: Path, schema: pa.Schema, remedy: str = "") -> Iterator[pq.ParquetFile]:
    """Open a file. Whatever fails while the block reads it is reported as damage."""
    if not path.is_file():
        raise Fddb360Error(f"{path} is missing", remedy)
    try:
        # Arrow reads a local path by itself, with one copy less.
        source: Any = nullcontext(path) if isinstance(path, Path) else path.open("rb")
        with source as readable, pq.ParquetFile(readable) as file:
            if not file.schema_arrow.equals(schema):
                raise Fddb360Error(f"{path} has other columns than the dataset has", remedy)
            yield file
    except (MemoryError, PermissionError):
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise Fddb360Error(f"{path} cannot be read ({str(error).strip():.150})", remedy) from error


def batches(file: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
    for group in range(file.num_row_groups):
        yield from file.read_row_group(group, use_threads=False).to_batches()


def entries(flat: pa.Table, member: str) -> pa.ChunkedArray:
    """One member, such as `objects.bbox`, of all the objects in a flattened table."""
    return pc.list_flatten(flat[member])


def count_by_radius(flat: pa.Table) -> list[int]:
    """How many objects lie in the centre, in the middle and at the rim."""
    bands = np.digitize(entries(flat, "objects.radius").to_pylist(), RADIUS_BANDS)
    return np.bincount(bands, minlength=len(RADIUS_BANDS) + 1).tolist()


def digest_of(batches: Iterable[pa.RecordBatch]) -> str:
    """A hash of all columns, which does not depend on where the batches end."""
    hashes: dict[str, hashlib._Hash] = defaultdict(hashlib.sha256)
    for batch in batches:
        for column in batch.column_names:
            for part, data in _parts(column, batch[column]):
                hashes[part].update(data)
    lines = (f"{part} {hashes[part].hexdigest()}\n" for part in sorted(hashes))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def _parts(name: str, array: pa.Array) -> Iterator[tuple[str, bytes | memoryview]]:
    """Yield an array as named runs of bytes: the lengths at each level, then the values."""
    if array.null_count:  # only a damaged file has any
        yield f"{name}?", b""
    if pa.types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from _parts(f"{name}.{field.name}", child)
    elif pa.types.is_fixed_size_list(array.type):
        yield from _parts(name, array.flatten())
    elif pa.types.is_list(array.type):
        yield from _parts(f"{name}#", array.value_lengths())
        yield from _parts(f"{name}[]", array.flatten())
    elif pa.types.is_string(array.type) or pa.types.is_binary(array.type):
        yield from _parts(f"{name}#", pc.binary_length(array))
        _, offsets, data = array.buffers()
        start, end = np.frombuffer(offsets, np.int32)[[array.offset, array.offset + len(array)]]
        yield name, memoryview(data or b"")[start:end]
    else:
        # Not `to_numpy`, which imports pandas: that takes longer than a whole evaluation.
        size, data = array.type.byte_width, memoryview(array.buffers()[1] or b"")
        yield name, data[array.offset * size : (array.offset + len(array)) * size]
