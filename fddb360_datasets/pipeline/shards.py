"""The pipeline of `build` and `convert`: plan the shards, make or keep each, and commit.

A shard is one Parquet file. Its name is a hash of its origin and of its content's digests. So a
run that goes on knows a finished file from a damaged or an outdated one by that file alone.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar
from uuid import uuid4

import cv2
import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import sha256_of
from fddb360_datasets.pipeline import folder as folders
from fddb360_datasets.pools import WorkerLostError
from fddb360_datasets.recipes.recipe import encode_jpeg
from fddb360_datasets.store.manifest import AnyManifest
from fddb360_datasets.store.naming import file_stem
from fddb360_datasets.store.parquet import Row, write_rows
from fddb360_datasets.store.reading import Store
from fddb360_datasets.store.records import BaseManifest, FileRecord

Record = TypeVar("Record", bound=FileRecord)
Origin = TypeVar("Origin", bound=BaseManifest)

KEPT = "Finished shards are kept, so the same command goes on from there."


@dataclass(frozen=True, eq=False)
class Shard(ABC, Generic[Origin, Record]):
    """One file of a dataset, which needs no other. It can be pickled, and made many times.

    Attributes:
        folder: The dataset's.
        origin: The dataset's manifest, with no files yet.
        found: The files in the folder that may be this shard, each with its record in the
            folder's manifest, if it has one.
    """

    folder: Path
    origin: Origin
    found: Mapping[str, Record | None]

    @abstractmethod
    def describe(self, path: Path) -> Record:
        """Read a whole file. Return the record, and so the name, that it has as this shard."""

    @abstractmethod
    def accepts(self, record: Record) -> bool:
        """Whether an earlier run's record is one that this run could have made."""

    def finished(self) -> Record | None:
        """The record of a file in the folder that is this shard, whole."""
        for file, record in self.found.items():
            path = self.folder / file
            with suppress(Fddb360Error, FileNotFoundError):
                if record is None or record.sha256 != sha256_of(path):
                    record = self.describe(path)
                if record.file == file and self.accepts(record):
                    return record
        return None

    def write(self, rows: Iterable[Row], class_names: Sequence[str] = ()) -> Record:
        """Put a file of these rows in its place. Any class names go into its footer."""
        # A name of its own, since a worker whose client was killed may run beside its successor.
        draft = self.folder / folders.STAGING / f"{uuid4().hex}.partial"
        try:
            with draft.open("wb") as file:
                write_rows(file, self.origin.schema, rows, class_names)
            record = self.describe(draft)
            folders.move(draft, self.folder / record.file)
        finally:
            draft.unlink(missing_ok=True)
        return record


def found_files(folder: Path, manifest: AnyManifest) -> dict[str, dict[str, Any]]:
    """Each shard's `found`, by its file's name without the hash."""
    known = {record.file: record for record in manifest.records()}
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for file in manifest.files_in(folder):
        found[file.rpartition("-")[0]][file] = known.get(file)
    return found


def make_dataset(
    folder: Path, earlier: AnyManifest | None, make_shards: Callable[[], AnyManifest]
) -> Store:
    """Make the folder ready, call `make_shards`, and commit the manifest that it returns."""
    try:
        folders.begin(folder)
        with one_opencv_thread():
            manifest = make_shards()
        folders.commit(folder, earlier, manifest)
    except WorkerLostError as error:
        raise Fddb360Error(error.cause, f"{error.remedy} {KEPT}".lstrip()) from error
    except OSError as error:
        raise Fddb360Error(f"cannot write in {folder}: {error.strerror or error}", KEPT) from error
    return Store(folder, manifest)


def image_columns(image_id: int, name: str, pixels: np.ndarray) -> Row:
    """The columns that begin a row in every stored format."""
    return {
        "image_id": image_id,
        "name": name,
        "image": {"bytes": encode_jpeg(pixels), "path": f"{file_stem(name)}.jpg"},
        "width": pixels.shape[1],
        "height": pixels.shape[0],
    }


@contextmanager
def one_opencv_thread() -> Iterator[None]:
    """OpenCV's own pool would only compete with our workers."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)
