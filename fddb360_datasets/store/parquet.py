"""A shard as a Parquet file: writing it, and working out what a fold's file holds."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import sha256_of
from fddb360_datasets.store.digests import ContentDigest
from fddb360_datasets.store.manifest import FoldRecord, Manifest, read_manifest
from fddb360_datasets.store.schema import ANNOTATION_COLUMNS, ARROW_SCHEMA, RADIUS_BANDS
from fddb360_datasets.store.splits import PATCHES

ROWS_PER_GROUP = 96  # a few megabytes: what a writer or a streaming reader holds at once

# With this, `datasets` decodes `image` even when it opens the file without the card.
_FOOTER = {"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})}


def write_shard(file: IO[bytes], schema: pa.Schema, rows: Iterable[dict[str, Any]]) -> None:
    schema, remaining = schema.with_metadata(_FOOTER), iter(rows)
    # JPEG bytes gain nothing from compression, dictionaries or statistics.
    with pq.ParquetWriter(
        file, schema, compression="none", use_dictionary=False, write_statistics=False
    ) as writer:
        while group := list(islice(remaining, ROWS_PER_GROUP)):
            writer.write_batch(pa.RecordBatch.from_pylist(group, schema))


@contextmanager
def open_fold(path: Path) -> Iterator[pq.ParquetFile]:
    """Open a fold's file. Whatever fails while the block reads it is reported as damage."""
    if not path.is_file():
        raise damage(path, "is missing")
    try:
        with pq.ParquetFile(path) as file:
            if not file.schema_arrow.equals(ARROW_SCHEMA):
                raise damage(path, "has other columns than a fold has")
            yield file
    except (MemoryError, PermissionError):
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise damage(path, f"cannot be read ({str(error).strip():.150})") from error


def batches(file: pq.ParquetFile, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
    for group in range(file.num_row_groups):
        yield from file.read_row_group(group, columns, use_threads=False).to_batches()


def describe_fold(path: Path, fold: int, origin: Manifest) -> FoldRecord:
    """Read a whole file, and make the record that it would have in the dataset `origin`."""
    pixels, annotations = ContentDigest(["image"]), ContentDigest(ANNOTATION_COLUMNS)
    images = cut_faces = empty_images = 0
    by_radius = np.zeros(len(RADIUS_BANDS) + 1, int)
    with open_fold(path) as file:
        for batch in batches(file):
            pixels.update(batch)
            annotations.update(batch)
            radii = batch["objects"].field("radius")
            bands = np.digitize(radii.flatten().to_numpy(zero_copy_only=False), RADIUS_BANDS)
            by_radius += np.bincount(bands, minlength=len(by_radius))
            images += len(batch)
            empty_images += pc.equal(radii.value_lengths(), 0).true_count
            cut_faces += len(batch["cut_faces"].field("visible").flatten())
    return FoldRecord(
        file=origin.file_name(fold, pixels.hexdigest(), annotations.hexdigest()),
        size=path.stat().st_size,
        sha256=sha256_of(path),
        image_digest=pixels.hexdigest(),
        annotation_digest=annotations.hexdigest(),
        photos=images // PATCHES,
        images=images,
        faces=int(by_radius.sum()),
        cut_faces=cut_faces,
        empty_images=empty_images,
        faces_by_radius=by_radius.tolist(),
    )


def damage(path: Path, fault: str) -> Fddb360Error:
    """The error for a fold's file, with the command that repairs it."""
    folder, remedy = path.parent.parent, ""
    with suppress(Fddb360Error, OSError):
        remedy = f" Repair it with `{read_manifest(folder).build_command(folder)}`."
    return Fddb360Error(f"{path} {fault}.{remedy}")
