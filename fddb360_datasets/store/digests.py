"""Digests of a shard's columns. They depend on names and values, not on how those are stored."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class ContentDigest:
    """Hashes columns batch by batch; the result does not depend on where batches end."""

    def __init__(self, columns: list[str]) -> None:
        self._columns = columns
        self._hashes: dict[str, hashlib._Hash] = defaultdict(hashlib.sha256)

    def update(self, batch: pa.RecordBatch) -> None:
        for column in self._columns:
            for part, data in _parts(column, batch[column]):
                self._hashes[part].update(data)

    def hexdigest(self) -> str:
        lines = (f"{part} {self._hashes[part].hexdigest()}\n" for part in sorted(self._hashes))
        return hashlib.sha256("".join(lines).encode()).hexdigest()


def annotation_digest(table: pa.Table) -> str:
    """The digest of all of a table's columns but `image`."""
    digest = ContentDigest([name for name in table.column_names if name != "image"])
    for batch in table.to_batches():
        digest.update(batch)
    return digest.hexdigest()


def _parts(name: str, array: pa.Array) -> Iterator[tuple[str, bytes | memoryview]]:
    """An array as flat runs of bytes: the lengths at each level of nesting, then the values."""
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
