"""A shard as a Parquet file: writing it, and working out what it holds."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import sha256_of
from fddb360_datasets.store.conversion import ShardRecord
from fddb360_datasets.store.digests import ContentDigest
from fddb360_datasets.store.manifest import FoldRecord, Manifest, read_manifest
from fddb360_datasets.store.schema import ARROW_SCHEMA, RADIUS_BANDS, annotation_columns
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
def open_shard(path: Path, schema: pa.Schema) -> Iterator[pq.ParquetFile]:
    """Open a shard's file. Whatever fails while the block reads it is reported as damage."""
    if not path.is_file():
        raise damage(path, "is missing")
    try:
        # Arrow reads a local path by itself, with one copy less.
        source: Any = nullcontext(path) if isinstance(path, Path) else path.open("rb")
        with source as opened, pq.ParquetFile(opened) as file:
            if not file.schema_arrow.equals(schema):
                raise damage(path, "has other columns than the dataset has")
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
    tally, cut_faces, empty_images = _Tally(ARROW_SCHEMA), 0, 0
    for batch in tally.reading(path):
        empty_images += pc.equal(batch["objects"].field("bbox").value_lengths(), 0).true_count
        cut_faces += len(batch["cut_faces"].field("visible").flatten())
    return FoldRecord(
        file=origin.file_name(fold, tally.pixels.hexdigest(), tally.annotations.hexdigest()),
        **tally.fields(path),
        photos=tally.images // PATCHES,
        faces=int(tally.by_radius.sum()),
        cut_faces=cut_faces,
        empty_images=empty_images,
        faces_by_radius=tally.by_radius.tolist(),
    )


def describe_shard(path: Path, file: str, schema: pa.Schema, skipped: list[str]) -> ShardRecord:
    """Read a whole shard of a converted dataset, and make the record that it has as `file`."""
    tally, photos, ignored, masks = _Tally(schema), set(), 0, 0
    for batch in tally.reading(path):
        photos.update(batch["sources"].flatten().to_pylist())
        ignored += len(batch["ignored"].field("visible").flatten())
        polygons = batch["objects"].field("segmentation").flatten().value_lengths()
        masks += pc.greater(polygons, 0).true_count
    return ShardRecord(
        file=file,
        **tally.fields(path),
        photos=len(photos),
        split=Path(file).name.partition("-")[0],
        objects=int(tally.by_radius.sum()),
        ignored=ignored,
        masks=masks,
        objects_by_radius=tally.by_radius.tolist(),
        skipped=skipped,
    )


class _Tally:
    """The digests and counts that the records of both formats have."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema, self.images = schema, 0
        self.pixels = ContentDigest(["image"])
        self.annotations = ContentDigest(annotation_columns(schema))
        self.by_radius = np.zeros(len(RADIUS_BANDS) + 1, int)

    def reading(self, path: Path) -> Iterator[pa.RecordBatch]:
        with open_shard(path, self.schema) as file:
            for batch in batches(file):
                self.pixels.update(batch)
                self.annotations.update(batch)
                radii = batch["objects"].field("radius").flatten().to_numpy(zero_copy_only=False)
                bands = np.digitize(radii, RADIUS_BANDS)
                self.by_radius += np.bincount(bands, minlength=len(self.by_radius))
                self.images += len(batch)
                yield batch

    def fields(self, path: Path) -> dict[str, Any]:
        return {
            "size": path.stat().st_size,
            "sha256": sha256_of(path),
            "image_digest": self.pixels.hexdigest(),
            "annotation_digest": self.annotations.hexdigest(),
            "images": self.images,
        }


def damage(path: Path, fault: str) -> Fddb360Error:
    """The error for a shard's file, with the command that repairs it."""
    folder, remedy = path.parent.parent, ""
    with suppress(Fddb360Error, OSError):
        remedy = f" {read_manifest(folder).repair_advice(folder)}"
    return Fddb360Error(f"{path} {fault}.{remedy}")
