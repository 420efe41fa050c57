"""Keeping TFDS's prepared files in step with the stored dataset: never stale, never partial."""

import functools
import hashlib
import os
import tempfile
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tensorflow_datasets.public_api as tfds
import tree
from filelock import FileLock
from tensorflow_datasets.core.splits import AbstractSplit

from fddb360_datasets.builders.tfds.features import tfds_example, tfds_features
from fddb360_datasets.builders.tfds.records import (
    ARRAY_RECORD,
    TFRECORD,
    checked_format,
    switch_format,
)
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.store.reading import Store
from fddb360_datasets.store.records import Part


class StoreBackedBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Prepares the splits that are stored, and serves them in the format that each call needs."""

    store: Store | None
    built: Mapping[str, Part]  # the splits that the store has whole

    def __init__(self, *, config: Any = None, file_format: Any = None, **options: Any) -> None:
        self.options = {"config": config, **options}
        self.config_name = getattr(config, "name", config) or "default"
        self.first_format = checked_format(file_format)
        self._open()

    @abstractmethod
    def _find(self) -> dict[str, int]:
        """Set `store` and `built`, and return the size of every split on offer."""

    def _build(self, splits: list[str]) -> None:
        """Add these splits to the store, if this dataset can be built on demand."""

    def _build_from_source(self, manual_dir: Any, downloads: Any) -> None:
        """Add all splits to the store, if there is a source for them."""

    def _open(self) -> None:
        """Read the dataset's manifest, and what has been prepared from it."""
        sizes = self._find()
        self.whole = tfds.core.SplitDict([tfds.core.SplitInfo(k, [n], 0) for k, n in sizes.items()])
        self.__dict__.pop("info", None)
        super().__init__(**self.options)
        if not self.info.initialized:
            self.info.set_splits(self.whole)

    @functools.cached_property
    def info(self) -> tfds.core.DatasetInfo:
        info = self._info()  # TFDS never drops its cached one, and `_open` must
        info.initialize_from_bucket = lambda: None  # TFDS's public bucket knows no user's build
        return info

    def _facts(self) -> dict[str, Any]:
        """The arguments of `DatasetInfo` that follow from the manifest alone."""
        manifest = self.store.manifest if self.store else None
        build = manifest and {
            "label": manifest.label,
            "seed": manifest.seed,
            "digest": manifest.digest(),
        }
        return {
            "features": tfds_features(manifest),
            "supervised_keys": ("image", "objects"),
            "metadata": tfds.core.MetadataDict(build or {}),
        }

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        return {name: self._generate_examples(part) for name, part in self.built.items()}

    def _generate_examples(self, part: Part) -> Iterator[tuple[str, dict[str, Any]]]:
        assert self.store is not None
        for row in self.store.rows(part):
            yield row["name"], tfds_example(row)

    def is_prepared(self, splits: Any = None) -> bool:
        """Whether every image of these splits is there; by default, of all."""
        held = self.info.splits if self.info.initialized else {}
        return all(
            name in held and held[name].num_examples == self.whole[name].num_examples
            for name in splits or self.whole
        )

    def download_and_prepare(self, *, file_format: Any = None, **options: Any) -> None:
        config = options.get("download_config") or tfds.download.DownloadConfig()
        file_format = checked_format(file_format or self.first_format)
        reuse = config.download_mode == tfds.GenerateMode.REUSE_DATASET_IF_EXISTS
        if _is_mocked() or (reuse and self.is_prepared()):
            return
        downloads = options.get("download_dir") or self.data_dir_root / "downloads"
        self._build_from_source(config.manual_dir, downloads)
        with self._lock():
            self._open()  # the dataset may have grown, and another process may have prepared it
            stale = config.download_mode.overwrite_dataset or not self.is_prepared(self.built)
            if stale and self.data_path.exists():  # as a run with max_examples_per_split leaves it
                self.data_path.rmtree()
                self._open()
            options["download_config"] = config.replace(try_download_gcs=False)
            super().download_and_prepare(file_format=file_format, **options)
            self.info.read_from_directory(self.data_dir)

    def as_dataset(self, split: Any = None, **options: Any) -> Any:
        self._make_ready(split, TFRECORD)
        return super().as_dataset(split=split, **options)

    def as_data_source(self, split: Any = None, **options: Any) -> Any:
        self._make_ready(split, ARRAY_RECORD)
        return super().as_data_source(split=split, **options)

    def _make_ready(self, split: Any, file_format: tfds.core.FileFormat) -> None:
        """Prepare these splits in this format. TFDS names them only when it starts to read."""
        if _is_mocked():
            return
        checked_format(file_format)
        if not self.info.initialized:
            raise Fddb360Error(
                f"{self.name} is not prepared in {self.data_dir}",
                "Call download_and_prepare() first, or pass download=True.",
            )
        names = [name for part in tree.flatten(split or "all") for name in self._names_in(part)]
        if any(name not in self.info.splits for name in names):
            self._build(names)
            self.download_and_prepare()
        with self._lock():
            switch_format(self.info, file_format, names)

    def _names_in(self, split: Any) -> list[str]:
        return [part.splitname for part in AbstractSplit.from_spec(split).to_absolute(self.whole)]

    def _lock(self) -> FileLock:
        # Not in the data folder, which may be remote or read-only. Each user has their own.
        owner = os.fsencode(f"{Path.home()} {self.data_dir_root} {self.config_name}")
        key = hashlib.sha256(owner).hexdigest()[:16]
        return FileLock(Path(tempfile.gettempdir(), f"fddb360-tfds-{key}.lock"))


def _is_mocked() -> bool:
    """Whether `tfds.testing.mock_data` is making the examples up, so that no file is needed."""
    return ".testing." in tfds.core.DatasetBuilder.download_and_prepare.__module__
