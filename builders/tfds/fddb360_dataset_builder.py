"""The TensorFlow Datasets builder. Importing this module registers the name "fddb360"."""

from collections.abc import Iterator
from typing import Any

import tensorflow_datasets.public_api as tfds
from tensorflow_datasets.core import load

from fddb360_datasets.builders.tfds.features import tfds_example, tfds_features
from fddb360_datasets.builders.tfds.preparing import StoreBackedBuilder
from fddb360_datasets.cards import facts
from fddb360_datasets.cards.prose import card_text
from fddb360_datasets.store.manifest import DATASET_VERSION
from fddb360_datasets.store.splits import CONFIGS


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
    Neither is needed once `fddb360 build` has run.
    """
    pkg_dir_path = tfds.core.Path(facts.FOLDER)  # where CITATIONS.bib and TAGS.txt are

    def _info(self) -> tfds.core.DatasetInfo:
        manifest = self.manifest
        build = manifest and {
            "label": manifest.label,
            "seed": manifest.seed,
            "digest": manifest.digest(),
        }
        return self.dataset_info_from_configs(
            description=card_text(manifest, "tfds") if manifest else facts.summary(None),
            features=tfds_features(),
            homepage=facts.HOMEPAGE,
            supervised_keys=("image", "objects"),
            metadata=tfds.core.MetadataDict(build or {}),
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        return {name: self._generate_examples(folds) for name, folds in self.built.items()}

    def _generate_examples(self, folds: tuple[int, ...]) -> Iterator[tuple[str, dict[str, Any]]]:
        assert self.store is not None
        for row in self.store.rows(folds):
            yield row["name"], tfds_example(row)


def _from_files_first(*args: Any, **options: Any) -> bool:
    """For a versioned name, TFDS skips the builder and reads whatever was once prepared."""
    if not _stock_from_files_first(*args, **options):
        return False
    ours = Builder in (*args, options.get("cls"))
    return not (ours and Builder.VERSION.match(str(options.get("version") or DATASET_VERSION)))


_stock_from_files_first = load._try_load_from_files_first
load._try_load_from_files_first = _from_files_first
