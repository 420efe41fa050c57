"""The TFDS builders of FDDB-360 and of converted datasets. Importing them registers both names."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow_datasets.public_api as tfds
from tensorflow_datasets.core import load

from fddb360_datasets.builders import catalog
from fddb360_datasets.builders.tfds.preparing import StoreBackedBuilder
from fddb360_datasets.cards import facts
from fddb360_datasets.cards.prose import card_text
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import StrPath
from fddb360_datasets.store.conversion import RECIPE_VERSION
from fddb360_datasets.store.manifest import DATASET_VERSION
from fddb360_datasets.store.reading import open_store
from fddb360_datasets.store.records import short_hash
from fddb360_datasets.store.splits import CONFIGS, FOLDS


class Builder(StoreBackedBuilder):
    """Copies the built dataset into TFDS's files, building it first if need be."""

    VERSION = tfds.core.Version(DATASET_VERSION)
    RELEASE_NOTES = {DATASET_VERSION: "The first release."}  # noqa: RUF012
    BUILDER_CONFIGS = [  # noqa: RUF012
        tfds.core.BuilderConfig(
            name=name,
            description=f"Tests on folds {splits['test']}." if "test" in splits else "Ten folds.",
        )
        for name, splits in CONFIGS.items()
    ]
    MANUAL_DOWNLOAD_INSTRUCTIONS = """
    Put FDDB in `manual_dir`, as its archives or unpacked, or set $FDDB360_SOURCE to it.
    With neither, FDDB is downloaded. None of this is needed once `fddb360 build` has run.
    """
    pkg_dir_path = tfds.core.Path(facts.FOLDER)  # where CITATIONS.bib and TAGS.txt are

    def _find(self) -> dict[str, int]:
        self.store = catalog.current_store()
        self.manifest = self.store.manifest if self.store else None
        self.splits = catalog.offered_splits(self.manifest, self.config_name)
        self.built = self.manifest.configs().get(self.config_name, {}) if self.manifest else {}
        return catalog.split_sizes(self.manifest, self.splits)

    def _info(self) -> tfds.core.DatasetInfo:
        return self.dataset_info_from_configs(
            description=card_text(self.manifest, "tfds") if self.manifest else facts.summary(None),
            homepage=facts.HOMEPAGE,
            **self._facts(),
        )

    def _build_data_dir(self, given_data_dir: str | None) -> tuple[str, str]:
        """The usual folder is for the whole official dataset. Any other build gets its own."""
        root, usual = super()._build_data_dir(given_data_dir)
        if not self.manifest or (
            len(self.manifest.splits) == len(FOLDS) and not self.manifest.marks
        ):
            return root, usual
        variant = tfds.core.Path(root, "fddb360-variants", self.manifest.digest())
        return root, os.fspath(variant / self.name / self.config_name / DATASET_VERSION)

    def _build(self, splits: list[str], source: Sequence[str] = ()) -> None:
        catalog.store_with([fold for name in splits for fold in self.splits[name]], list(source))

    def _build_from_source(self, manual_dir: Any, downloads: Any) -> None:
        source = _manual_source(manual_dir, downloads)
        # With no source, a partly built dataset still serves its complete splits.
        if source or os.environ.get("FDDB360_SOURCE") or not self.built:
            self._build(list(self.splits), source)

    def _names_in(self, split: Any) -> list[str]:
        if isinstance(split, str):
            return catalog.named_splits(split, self.config_name, self.splits)
        return super()._names_in(split)


class Fddb360Converted(StoreBackedBuilder):
    """Copies the converted dataset at `path` into TFDS's files."""

    VERSION = tfds.core.Version(RECIPE_VERSION)

    def __init__(self, *, path: StrPath | None = None, **options: Any) -> None:
        self.store = None if path is None else open_store(path)
        if self.store is None or not self.store.converted:
            raise Fddb360Error(
                'fddb360_converted needs builder_kwargs={"path": DIR}, where DIR is a folder that '
                "`fddb360 convert` wrote",
                'What `fddb360 build` writes has the name "fddb360".',
            )
        # Each dataset is a config of its own, so none is served another's prepared files.
        config = tfds.core.BuilderConfig(name=short_hash(self.store.manifest.to_json()))
        super().__init__(**{**options, "config": config})

    def _find(self) -> dict[str, int]:
        assert self.store is not None
        self.built = {split: split for split in self.store.splits}
        return self.store.splits

    def _info(self) -> tfds.core.DatasetInfo:
        assert self.store is not None
        manifest = self.store.manifest
        return tfds.core.DatasetInfo(
            builder=self,
            description=card_text(manifest, "tfds"),
            citation=facts.method_citation(),
            **self._facts(),
        )


def _manual_source(given: Any, downloads: Any) -> list[str]:
    """The files of FDDB in TFDS's manual folder. The default one holds other datasets too."""
    if given:
        return [os.fspath(given)]
    entries = sorted(Path(downloads, "manual").glob("*"))
    ours = re.compile("fddb|originalpics|^200[23]$", re.IGNORECASE)
    return [str(entry) for entry in entries if ours.search(entry.name)]


def _from_files_first(*args: Any, **options: Any) -> bool:
    """Keep TFDS from skipping our builder for a versioned name, as its files may be stale."""
    if not _stock_from_files_first(*args, **options):
        return False
    ours = Builder in (*args, options.get("cls"))
    return not (ours and Builder.VERSION.match(str(options.get("version") or DATASET_VERSION)))


_stock_from_files_first = load._try_load_from_files_first
load._try_load_from_files_first = _from_files_first
