"""The TFDS builder for what `convert` makes. Importing this module registers its name."""

from typing import Any

import tensorflow_datasets.public_api as tfds

from fddb360_datasets.builders.tfds.preparing import StoreBackedBuilder
from fddb360_datasets.cards import facts
from fddb360_datasets.cards.prose import card_text
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import StrPath
from fddb360_datasets.store.conversion import RECIPE_VERSION
from fddb360_datasets.store.reading import open_store
from fddb360_datasets.store.records import short_hash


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
