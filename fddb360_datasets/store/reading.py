"""Reading a built dataset. Everything handed out has been checked against the manifest."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath, sha256_of
from fddb360_datasets.store import splits
from fddb360_datasets.store.digests import annotation_digest
from fddb360_datasets.store.locating import dataset_folder
from fddb360_datasets.store.manifest import Manifest, holds_manifest, read_manifest
from fddb360_datasets.store.parquet import batches, damage, open_fold
from fddb360_datasets.store.schema import ANNOTATION_COLUMNS


@dataclass(frozen=True)
class Store:
    """A built dataset, as `open_store`, `build` and `verify` return it.

    Attributes:
        folder: Its absolute path.
        manifest: Its `label`, `seed`, `digest()` and, in `folds`, each built fold's counts.

    Example:
        >>> row = next(open_store("fddb360").rows([1]))
        >>> row["fold"], row["patch"], len(row["objects"]["bbox"][0])  # x, y, w, h in pixels
        (1, 1, 4)
    """

    folder: Path
    manifest: Manifest

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """Two lines: the folder, label and digest, then the counts."""
        records = self.manifest.folds.values()
        return (
            f"{self.folder}: {self.manifest.label}, digest {self.manifest.digest()}\n"
            f"{sum(record.images for record in records):,} images and "
            f"{sum(record.faces for record in records):,} faces "
            f"in fold {', '.join(map(str, self.manifest.folds))}"
        )

    def folds_of(self, split: str) -> tuple[int, ...]:
        """The folds of `all`, `fold_K` or `cv_K`, which must be built."""
        if split == "all" and self.manifest.custom:
            return tuple(self.manifest.folds)
        folds = splits.folds_of(split)
        self.require(folds)
        return folds

    def require(self, folds: Iterable[int]) -> None:
        """Refuse folds that are not built, saying what to run."""
        if missing := [str(fold) for fold in folds if fold not in self.manifest.folds]:
            built = ", ".join(f"fold_{fold}" for fold in self.manifest.folds)
            raise Fddb360Error(
                f"{self.folder} lacks fold {', '.join(missing)}; it has {built}. Choose one of "
                f"those with {argument('split')}, or run "
                f"`{self.manifest.build_command(self.folder)} --folds {','.join(missing)}`."
            )

    def files(self, folds: Iterable[int]) -> list[Path]:
        """The Parquet files of these folds, unchecked."""
        folds = list(folds)
        self.require(folds)
        return [self.folder / self.manifest.folds[fold].file for fold in folds]

    def checked_file(self, fold: int) -> Path:
        """A fold's file, once its bytes have proved to be those that were built."""
        (path,) = self.files([fold])
        if not path.is_file():
            raise damage(path, "is missing")
        if sha256_of(path) != self.manifest.folds[fold].sha256:
            raise damage(path, "is cut short, changed or swapped: its hash is not the manifest's")
        return path

    def annotations(self, folds: Iterable[int]) -> pa.Table:
        """Every column but `image`. No image is read."""
        tables = []
        for fold in folds:
            (path,) = self.files([fold])
            with open_fold(path) as file:
                tables.append(file.read(ANNOTATION_COLUMNS, use_threads=False).combine_chunks())
                if annotation_digest(tables[-1]) != self.manifest.folds[fold].annotation_digest:
                    raise damage(path, "holds other annotations than the manifest records")
        return pa.concat_tables(tables)

    def rows(self, folds: Iterable[int]) -> Iterator[dict[str, Any]]:
        """One dictionary an image, with the JPEG's bytes as `image`."""
        for batch in self.batches(folds):
            for row in batch.to_pylist():
                yield {**row, "image": row["image"]["bytes"]}

    def batches(self, folds: Iterable[int]) -> Iterator[pa.RecordBatch]:
        """All columns, about a hundred images at a time."""
        for fold in folds:
            with open_fold(self.checked_file(fold)) as file:
                yield from batches(file)

    def images(self, names: Iterable[str]) -> dict[str, bytes]:
        """The JPEG bytes of these images."""
        wanted = dict.fromkeys(names)
        found = {}
        for fold, path in zip(self.manifest.folds, self.files(self.manifest.folds), strict=True):
            with open_fold(path) as file:
                held = file.read(["name"])["name"].to_pylist()
            if not wanted.keys().isdisjoint(held):
                for batch in self.batches([fold]):
                    jpegs = batch["image"].field("bytes")
                    for row, name in enumerate(batch["name"].to_pylist()):
                        if name in wanted:
                            found[name] = jpegs[row].as_py()
        if unknown := [name for name in wanted if name not in found]:
            raise Fddb360Error(f"{self.folder} has no image named {unknown[0]}.")
        return {name: found[name] for name in wanted}


def open_store(path: StrPath | None = None) -> Store:
    """Open a built dataset. Only its manifest is read; the rest is checked as it is handed out.

    Args:
        path: Its folder. By default ./fddb360 if that holds one, else the home's.

    Raises:
        Fddb360Error: There is none, its manifest is damaged, or a later release wrote it.

    Example:
        >>> open_store("fddb360").folds_of("cv_1")
        (1, 2)
    """
    folder = dataset_folder(path)
    if not holds_manifest(folder):
        out = "" if path is None else f' --out "{path}"'
        raise Fddb360Error(
            f"there is no built dataset in {folder}. Run `fddb360 build --source PATH_TO_FDDB"
            f"{out}`, or name a built one with {argument('dataset')}."
        )
    return Store(folder, read_manifest(folder))
