"""Finding and reading a dataset. Everything handed out has been checked against the manifest."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from fddb360_datasets.errors import Fddb360Error, argument, counted
from fddb360_datasets.files import StrPath, is_address, local_path, located, sha256_of
from fddb360_datasets.home import default_home
from fddb360_datasets.store.conversion import Conversion
from fddb360_datasets.store.manifest import AnyManifest, holds_manifest, read_manifest
from fddb360_datasets.store.parquet import batches, digest_of, opened
from fddb360_datasets.store.protocols import checked_protocol
from fddb360_datasets.store.records import FileRecord, Part, split_of

if TYPE_CHECKING:
    from fddb360_datasets.geometry.labels import Classes
    from fddb360_datasets.geometry.objects import Sample
    from fddb360_datasets.lenses.camera import Camera
    from fddb360_datasets.store.labels import StoredLabels

NAME = "fddb360"
WITH_BUCKETS = ("s3", "s3a", "gs", "gcs", "az", "abfs")


@dataclass(frozen=True)
class Store:
    """A dataset, as `open_store`, `build`, `convert` and `verify` return it.

    A method's `part` is a split's name or `all`; for a built dataset, it may be fold numbers too.

    Attributes:
        folder: Its absolute path, or its address.
        manifest: Its `label`, `seed`, `digest()` and counts. A built dataset has a `Manifest`,
            and a converted one a `Conversion`.

    Example:
        >>> row = next(open_store("fddb360").rows([1]))
        >>> row["fold"], row["patch"], len(row["objects"]["bbox"][0])  # x, y, w, h in pixels
        (1, 1, 4)
    """

    folder: Path
    manifest: AnyManifest

    def __repr__(self) -> str:
        return self.summary()

    @property
    def converted(self) -> bool:
        """Whether `convert` made it, and not `build`."""
        return isinstance(self.manifest, Conversion)

    @property
    def splits(self) -> dict[str, int]:
        """Each split's number of images. For a built dataset, these are its folds."""
        return self.manifest.splits

    @property
    def classes(self) -> "Classes":
        """The `names` that `category` counts through, their `ids` in the source, and keypoints."""
        from fddb360_datasets.geometry.labels import Classes

        return Classes.from_dict(self.manifest.classes)

    @property
    def camera(self) -> "Camera | None":
        """The camera whose frames it holds; None for the paper's lens."""
        if self.manifest.camera is None:
            return None
        from fddb360_datasets.lenses.camera import Camera

        return Camera.from_dict(self.manifest.camera)

    def summary(self) -> str:
        """Two lines: the folder, label and digest, then the counts."""
        manifest, images = self.manifest, counted(sum(self.splits.values()), "image")
        return (
            f"{self.folder}: {manifest.label}, digest {manifest.digest()}\n"
            f"{images} and {manifest.contents}"
        )

    def checked_protocol(self, protocol: str | None) -> str:
        """One of the protocols that the dataset offers; by default, its usual one."""
        return checked_protocol(protocol, self.manifest.protocols, self.manifest.label)

    def folds_of(self, part: Part | None = None) -> tuple[int, ...]:
        """The folds of `all`, `fold_K` or `cv_K`, which must be built; by default, those built."""
        folds = self.manifest.folds_of(part)
        self.require(folds)
        return folds

    def require(self, part: Part | None) -> None:
        """Refuse a split or folds that the dataset lacks, saying what to run."""
        self.manifest.require(part, self.folder)

    def records(self, part: Part | None = None) -> Sequence[FileRecord]:
        """What the manifest says of each of a part's files; by default, of all."""
        if not (part is None or isinstance(part, str)):
            part = tuple(part)
        self.require(part)
        return self.manifest.records(part)

    def count(self, part: Part) -> int:
        """The number of images."""
        return sum(record.images for record in self.records(part))

    def files(self, part: Part) -> list[Path]:
        """The Parquet files, unchecked."""
        return [self.folder / record.file for record in self.records(part)]

    def checked_file(self, shard: FileRecord | int) -> Path:
        """A record's or a fold's file, once its bytes have proved to be those that were made."""
        (record,) = [shard] if isinstance(shard, FileRecord) else self.records([shard])
        path = self.folder / record.file
        if not path.is_file():
            raise self.damage(record, "is missing")
        if sha256_of(path) != record.sha256:
            raise self.damage(record, "is cut short, changed or swapped: it has another hash")
        return path

    def damage(self, record: FileRecord, fault: str) -> Fddb360Error:
        """The error for a damaged file, with the command that repairs it."""
        remedy = self.manifest.repair_advice(self.folder)
        return Fddb360Error(f"{self.folder / record.file} {fault}", remedy)

    def annotations(self, part: Part) -> pa.Table:
        """Every column but `image`. No image is read."""
        return pa.concat_tables(self.annotation_tables(part))

    def annotation_tables(self, part: Part) -> Iterator[pa.Table]:
        """As `annotations`, one file at a time."""
        columns = self.manifest.annotation_schema.names
        for record in self.records(part):
            with self._opened(record) as file:
                table = file.read(columns, use_threads=False).combine_chunks()
                if digest_of(table.to_batches()) != record.annotation_digest:
                    raise self.damage(record, "holds other annotations than the manifest records")
            yield table

    def labels(self, part: Part, protocol: str | None = None) -> "StoredLabels":
        """The labels as one table, without masks and keypoints. No image is read."""
        from fddb360_datasets.store.labels import labels_in, without_masks

        tight = self.checked_protocol(protocol) == "tight"
        tables = [without_masks(table.flatten()) for table in self.annotation_tables(part)]
        return labels_in(pa.concat_tables(tables), self.classes, tight)

    def labelled_batches(
        self, part: Part, protocol: str | None = None
    ) -> Iterator[tuple["StoredLabels", list[bytes]]]:
        """The whole labels and the JPEG files, about a hundred images at a time."""
        tight = self.checked_protocol(protocol) == "tight"
        return (self._labelled(batch, tight) for batch in self.batches(part))

    def rows(self, part: Part) -> Iterator[dict[str, Any]]:
        """One dictionary an image, with the JPEG's bytes as `image`."""
        for batch in self.batches(part):
            for row in batch.to_pylist():
                yield {**row, "image": row["image"]["bytes"]}

    def samples(self, part: Part) -> Iterator["Sample"]:
        """One `Sample` an image. Its `key` can name a file, and `image.jpeg` is what is stored.

        A converted dataset's ignored regions follow its ground truth. Cut faces are left out.
        """
        from fddb360_datasets.store.labels import samples_of

        for record in self.records(part):
            for batch in self._batches(record):
                yield from samples_of(*self._labelled(batch), split_of(record.file))

    def batches(self, part: Part) -> Iterator[pa.RecordBatch]:
        """All columns, about a hundred images at a time."""
        for record in self.records(part):
            yield from self._batches(record)

    def images(self, names: Iterable[str]) -> dict[str, bytes]:
        """The JPEG bytes of these images."""
        wanted = dict.fromkeys(names)
        found: dict[str, bytes] = {}
        for record in self.records():
            if len(found) == len(wanted):
                break
            with self._opened(record) as file:
                held = file.read(["name"])["name"].to_pylist()
            if not wanted.keys().isdisjoint(held):
                for batch in self._batches(record):
                    jpegs = batch["image"].field("bytes")
                    for row, name in enumerate(batch["name"].to_pylist()):
                        if name in wanted:
                            found[name] = jpegs[row].as_py()
        if unknown := [name for name in wanted if name not in found]:
            raise Fddb360Error(f"{self.folder} has no image named {unknown[0]}")
        return {name: found[name] for name in wanted}

    def _labelled(
        self, batch: pa.RecordBatch, tight: bool = False
    ) -> tuple["StoredLabels", list[bytes]]:
        from fddb360_datasets.store.labels import labels_in

        flat = pa.Table.from_batches([batch]).drop_columns("image").flatten()
        return labels_in(flat, self.classes, tight), batch["image"].field("bytes").to_pylist()

    def _batches(self, record: FileRecord) -> Iterator[pa.RecordBatch]:
        self.checked_file(record)
        with self._opened(record) as file:
            yield from batches(file)

    def _opened(self, record: FileRecord) -> AbstractContextManager[pq.ParquetFile]:
        remedy = self.manifest.repair_advice(self.folder)
        return opened(self.folder / record.file, self.manifest.schema, remedy)


def open_store(path: StrPath | None = None) -> Store:
    """Open a dataset. Only its manifest is read; the rest is checked as it is handed out.

    Args:
        path: Its folder or fsspec address. By default ./fddb360 if that holds one, else the home's.

    Raises:
        Fddb360Error: There is none, its manifest is damaged, or a later release wrote it.

    Example:
        >>> open_store("fddb360").folds_of("cv_1")
        (1, 2)
    """
    folder = reached(path)
    if not holds_manifest(folder):
        out = "" if path is None else f' --out "{path}"'
        stopped = " If `convert` stopped early there, run it again." if folder.is_dir() else ""
        raise Fddb360Error(
            f"there is no built dataset in {folder}",
            f"Run `fddb360 build --source PATH_TO_FDDB{out}`, or name a built one with "
            f"{argument('dataset')}.{stopped}",
        )
    return Store(folder, read_manifest(folder))


def dataset_folder(path: StrPath | None = None) -> Path:
    """The path given, else ./fddb360 if it holds our manifest, else the one in the home."""
    if path is not None:
        return local_path(path).resolve()
    return Path(NAME).resolve() if holds_manifest(Path(NAME)) else home_dataset()


def home_dataset() -> Path:
    return (default_home() / NAME).resolve()


def reached(path: StrPath | None) -> Path:
    """Find a dataset's folder as `dataset_folder` does, or check that its address answers."""
    if path is None or not is_address(path):
        return dataset_folder(path)
    folder: Any = located(path)
    forget_listings(folder)
    try:
        # `exists` would hide the cause. A user may be allowed in only a part of a bucket.
        with suppress(PermissionError):
            if folder.protocol in WITH_BUCKETS:
                folder.fs.info(folder.drive)
    except FileNotFoundError:
        raise Fddb360Error(f"the bucket of {folder} does not exist", "Check its name.") from None
    except Exception as error:  # each file system has errors of its own
        raise Fddb360Error(
            f"cannot reach {folder}: {error}", "Check the address, and give its credentials."
        ) from error
    return folder


def forget_listings(path: Path) -> None:
    """Drop fsspec's cached listings of a remote folder, which other processes may have changed."""
    if not isinstance(path, Path):
        path.fs.invalidate_cache()
