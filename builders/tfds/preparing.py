"""Keeping TFDS's prepared files in step with the built dataset: never stale, never partial."""

import functools
import hashlib
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import tensorflow_datasets.public_api as tfds
from filelock import FileLock

from fddb360_datasets.builders.offering import (
    Splits,
    current_store,
    named_splits,
    offered_splits,
    split_sizes,
    store_with,
)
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
    """Prepares from the dataset that the bare name finds, in the format that each call needs."""

    def __init__(self, *, config: Any = None, file_format: Any = None, **options: Any) -> None:
        self.options = {"config": config, "file_format": file_format, **options}
        self.source: list[str] = []
        self._open()

    def _open(self) -> None:
        """Look afresh at the built dataset, and at what has been prepared from it."""
        first_format = checked_format(self.options["file_format"])
        config = self.options["config"]
        self.store = current_store()
        self.manifest = self.store.manifest if self.store else None
        self.splits = offered_splits(self.manifest, getattr(config, "name", config) or "default")
        self.sizes = split_sizes(self.manifest, self.splits)
        self.__dict__.pop("info", None)
        super().__init__(**{**self.options, "file_format": None})
        if not self.info.initialized:
            self.info.set_file_format(first_format, override=True)
            expected = [tfds.core.SplitInfo(name, [size], 0) for name, size in self.sizes.items()]
            self.info.set_splits(tfds.core.SplitDict(expected))

    @functools.cached_property
    def info(self) -> tfds.core.DatasetInfo:
        return self._info()  # TFDS caches this for good, but `_open` must be able to drop it

    def _build_data_dir(self, given_data_dir: str | None) -> tuple[str, str]:
        """The usual folder is for the whole official dataset. Any other build gets its own."""
        root, usual = super()._build_data_dir(given_data_dir)
        manifest = self.manifest
        if not manifest or (len(manifest.folds) == len(FOLDS) and not manifest.marks):
            return root, usual
        variant = tfds.core.Path(root, "fddb360-variants", manifest.digest())
        return root, os.fspath(variant / self.name / self.builder_config.name / DATASET_VERSION)

    def is_prepared(self) -> bool:
        """Whether every image of every split is there."""
        return self.info.initialized and self._prepared_sizes() == self.sizes

    def download_and_prepare(
        self, *, download_dir: Any = None, download_config: Any = None, **options: Any
    ) -> None:
        config = download_config or tfds.download.DownloadConfig()
        if file_format := options.pop("file_format", None):
            self.options["file_format"] = file_format
            self._open()
        downloads = download_dir or self.data_dir_root / "downloads"
        self.source = manual_source(config.manual_dir, downloads)
        if self.is_prepared() and config.download_mode == tfds.GenerateMode.REUSE_DATASET_IF_EXISTS:
            return
        # With no source, a partly built dataset still serves its complete splits.
        if self.source or os.environ.get("FDDB360_SOURCE") or not self._built():
            self._build(list(self.splits))
        self._prepare(config, download_dir=download_dir, **options)

    def as_dataset(self, split: Any = None, **options: Any) -> Any:
        self._make_ready(split, TFRECORD)
        return super().as_dataset(split, **options)

    def as_data_source(self, split: Any = None, **options: Any) -> Any:
        self._make_ready(split, ARRAY_RECORD)
        return super().as_data_source(split, **options)

    def _make_ready(self, split: Any, file_format: tfds.core.FileFormat) -> None:
        """Only here do we learn which splits are wanted, and in which format."""
        checked_format(file_format)
        if not self.info.initialized:
            raise Fddb360Error(
                f"fddb360 is not prepared in {self.data_dir}; "
                "call download_and_prepare() first, or pass download=True"
            )
        names = split_names(split, self.builder_config.name, self.splits)
        if any(name not in self.info.splits for name in names):
            self._build(names)
            self._prepare(tfds.download.DownloadConfig())
        with self._lock():
            switch_format(self.info, file_format, names)

    def _build(self, names: list[str]) -> None:
        store = store_with([fold for name in names for fold in self.splits[name]], self.source)
        if store != self.store:
            self._open()

    def _prepare(self, config: tfds.download.DownloadConfig, **options: Any) -> None:
        with self._lock():
            if self.data_path.exists():  # perhaps by another process, while we waited
                self._open()
                whole = {name: self.sizes[name] for name in self._built()}
                trial = self._prepared_sizes() != whole and config.max_examples_per_split is None
                if trial or config.download_mode.overwrite_dataset:
                    self.data_path.rmtree()
                    self._open()
            super().download_and_prepare(download_config=config, **options)
            self.info.read_from_directory(self.data_dir)

    def _built(self) -> Splits:
        return self.manifest.configs().get(self.builder_config.name, {}) if self.manifest else {}

    def _prepared_sizes(self) -> dict[str, int]:
        return {name: split.num_examples for name, split in self.info.splits.items()}

    def _lock(self) -> FileLock:
        # Not in the data folder, which may be remote or read-only. Each user has their own.
        key = hashlib.sha256(os.fsencode(f"{Path.home()} {self.data_dir}")).hexdigest()[:16]
        return FileLock(Path(tempfile.gettempdir(), f"fddb360-tfds-{key}.lock"))


def manual_source(given: Any, downloads: Any) -> list[str]:
    """The manual folder if one was given. The default one is shared, so take only FDDB from it."""
    if given:
        return [os.fspath(given)]
    entries = sorted(Path(downloads, "manual").glob("*"))
    ours = re.compile("fddb|originalpics|^200[23]$", re.IGNORECASE)
    return [str(entry) for entry in entries if ours.search(entry.name)]


def split_names(split: Any, config: str, splits: Splits) -> list[str]:
    """The splits that a request such as `["fold_1[:10%]+fold_2", "fold_3"]` draws on."""
    if isinstance(split, dict | list | tuple):
        parts = split.values() if isinstance(split, dict) else split
        return [name for part in parts for name in split_names(part, config, splits)]
    if isinstance(split, str):
        return named_splits(split, config, splits)
    # None means every split. TFDS's split objects show the names that they use.
    words = re.findall(r"\w+", repr(split))
    return [name for name in splits if name in words] or list(splits)
