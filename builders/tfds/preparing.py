"""Keeping TFDS's prepared files in step with the built dataset: never stale, never partial."""

import functools
import hashlib
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import tensorflow_datasets.public_api as tfds
import tree
from filelock import FileLock

from fddb360_datasets.builders import catalog
from fddb360_datasets.builders.tfds.records import (
    ARRAY_RECORD,
    TFRECORD,
    checked_format,
    switch_format,
)
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.store.manifest import DATASET_VERSION
from fddb360_datasets.store.splits import FOLDS


class StoreBackedBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Prepares the splits that are built, and serves them in the format that each call needs."""

    def __init__(self, *, config: Any = None, file_format: Any = None, **options: Any) -> None:
        self.options = {"config": config, **options}
        self.config_name = getattr(config, "name", config) or "default"
        self.first_format = checked_format(file_format)
        self._open()

    def _open(self) -> None:
        """Read the built dataset's manifest, and what has been prepared from it."""
        self.store = catalog.current_store()
        self.manifest = self.store.manifest if self.store else None
        self.splits = catalog.offered_splits(self.manifest, self.config_name)
        self.built = self.manifest.configs().get(self.config_name, {}) if self.manifest else {}
        sizes = catalog.split_sizes(self.manifest, self.splits)
        self.whole = tfds.core.SplitDict([tfds.core.SplitInfo(k, [n], 0) for k, n in sizes.items()])
        self.__dict__.pop("info", None)
        super().__init__(**self.options)
        if not self.info.initialized:
            self.info.set_splits(self.whole)

    @functools.cached_property
    def info(self) -> tfds.core.DatasetInfo:
        return self._info()  # TFDS never drops its cached one, and `_open` must

    def _build_data_dir(self, given_data_dir: str | None) -> tuple[str, str]:
        """The usual folder is for the whole official dataset. Any other build gets its own."""
        root, usual = super()._build_data_dir(given_data_dir)
        if not self.manifest or (
            len(self.manifest.folds) == len(FOLDS) and not self.manifest.marks
        ):
            return root, usual
        variant = tfds.core.Path(root, "fddb360-variants", self.manifest.digest())
        return root, os.fspath(variant / self.name / self.config_name / DATASET_VERSION)

    def is_prepared(self, splits: Any = None) -> bool:
        """Whether every image of these splits is there; by default, of all."""
        held = self.info.splits if self.info.initialized else {}
        return all(
            name in held and held[name].num_examples == self.whole[name].num_examples
            for name in splits or self.splits
        )

    def download_and_prepare(self, *, file_format: Any = None, **options: Any) -> None:
        config = options.get("download_config") or tfds.download.DownloadConfig()
        file_format = checked_format(file_format or self.first_format)
        reuse = config.download_mode == tfds.GenerateMode.REUSE_DATASET_IF_EXISTS
        if _is_mocked() or (reuse and self.is_prepared()):
            return
        downloads = options.get("download_dir") or self.data_dir_root / "downloads"
        source = _manual_source(config.manual_dir, downloads)
        # With no source, a partly built dataset still serves its complete splits.
        if source or os.environ.get("FDDB360_SOURCE") or not self.built:
            self._build(self.splits, source)
        with self._lock():
            self._open()  # the dataset may have grown, and another process may have prepared it
            stale = config.download_mode.overwrite_dataset or not self.is_prepared(self.built)
            if stale and self.data_path.exists():  # as a run with max_examples_per_split leaves it
                self.data_path.rmtree()
                self._open()
            super().download_and_prepare(file_format=file_format, **options)
            self.info.read_from_directory(self.data_dir)

    def as_dataset(self, split: Any = None, **options: Any) -> Any:
        self._make_ready(split, TFRECORD)
        return super().as_dataset(split=split, **options)

    def as_data_source(self, split: Any = None, **options: Any) -> Any:
        self._make_ready(split, ARRAY_RECORD)
        return super().as_data_source(split=split, **options)

    def _make_ready(self, split: Any, file_format: tfds.core.FileFormat) -> None:
        """TFDS names the splits and the format only when it reads, after it has prepared."""
        if _is_mocked():
            return
        checked_format(file_format)
        if not self.info.initialized:
            raise Fddb360Error(
                f"fddb360 is not prepared in {self.data_dir}; "
                "call download_and_prepare() first, or pass download=True"
            )
        names = [name for part in tree.flatten(split or "all") for name in self._names_in(part)]
        if any(name not in self.info.splits for name in names):
            self._build(names, [])
            self.download_and_prepare()
        with self._lock():
            switch_format(self.info, file_format, names)

    def _names_in(self, split: Any) -> list[str]:
        if isinstance(split, str):
            return catalog.named_splits(split, self.config_name, self.splits)
        return [part.splitname for part in split.to_absolute(self.whole)]

    def _build(self, splits: Any, source: list[str]) -> None:
        catalog.store_with([fold for name in splits for fold in self.splits[name]], source)

    def _lock(self) -> FileLock:
        # Not in the data folder, which may be remote or read-only. Each user has their own.
        owner = os.fsencode(f"{Path.home()} {self.data_dir_root} {self.config_name}")
        key = hashlib.sha256(owner).hexdigest()[:16]
        return FileLock(Path(tempfile.gettempdir(), f"fddb360-tfds-{key}.lock"))


def _is_mocked() -> bool:
    """Whether `tfds.testing.mock_data` is making the examples up, so that no file is needed."""
    return ".testing." in tfds.core.DatasetBuilder.download_and_prepare.__module__


def _manual_source(given: Any, downloads: Any) -> list[str]:
    """The manual folder if one was given. The default one is shared, so take only FDDB from it."""
    if given:
        return [os.fspath(given)]
    entries = sorted(Path(downloads, "manual").glob("*"))
    ours = re.compile("fddb|originalpics|^200[23]$", re.IGNORECASE)
    return [str(entry) for entry in entries if ours.search(entry.name)]
