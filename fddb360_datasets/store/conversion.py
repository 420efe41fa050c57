"""The manifest of a converted dataset, which is stored format 2."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.store.protocols import LABEL_PROTOCOLS
from fddb360_datasets.store.records import BaseManifest, FileRecord, Part

CONVERTED_FORMAT = 2
RECIPE_VERSION = "1.0.0"  # rises when the same source and settings give other pixels or labels
SHARD_FILE = re.compile(r"(\w+)-\d{4,}-[0-9a-f]{16}\.parquet")


@dataclass(frozen=True)
class ShardRecord(FileRecord):
    """One shard of a converted dataset."""

    split: str
    objects: int
    ignored: int
    masks: int
    objects_by_radius: list[int]
    skipped: list[str]  # the photos that passed the checks and then failed to decode

    @property
    def number(self) -> int:
        """Its place in the dataset, from 0."""
        return int(self.file.split("-")[1])


@dataclass(frozen=True)
class Conversion(BaseManifest):
    """What a converted dataset holds, and how it was made.

    Attributes:
        recipe: Its `name`, `views` and `camera`.
        val: The share of the photos that was held out, if the source had no splits.
        date: The day on which it was made.
        source: Its `name`, `format`, `digest` and `credit`, and what was counted in it.
        classes: Their `names` and `ids` in the source, and the `keypoints` and `skeleton`.
        skipped: The faults for which photos were left out when the labels were checked.
        shards: The Parquet files, split by split.

    Example:
        >>> manifest = open_store("fisheye-coco").manifest  # doctest: +SKIP
        >>> manifest.recipe["camera"]["fov"], manifest.digest("val")  # doctest: +SKIP
    """

    recipe: dict[str, Any]
    val: float | None
    date: str
    source: dict[str, Any]
    classes: dict[str, Any]
    skipped: list[str]
    shards: list[ShardRecord]

    custom = True
    protocols = LABEL_PROTOCOLS

    @property
    def has_masks(self) -> bool:
        """Whether any object has a mask."""
        return any(shard.masks for shard in self.shards)

    @property
    def default_split(self) -> str | None:
        """The split to score when none is named: the only one, else None."""
        return next(iter(self.splits)) if len(self.splits) == 1 else None

    @property
    def label(self) -> str:
        """Such as `coco, converted to fisheye`."""
        return f"{self.source['name']}, converted to fisheye"

    @property
    def marks(self) -> list[str]:
        """The reasons why this is not the official FDDB-360."""
        return [f"converted from {self.source['format']} labels"]

    @property
    def custom_source(self) -> str:
        """The source's digest."""
        return self.source["digest"]

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the content, besides the source."""
        return {"recipe": self.recipe, "seed": self.seed, "val": self.val}

    @property
    def left_out(self) -> list[str]:
        """Every fault for which a photo was left out."""
        return [*self.skipped, *(fault for shard in self.shards for fault in shard.skipped)]

    @property
    def splits(self) -> dict[str, int]:
        """Each split's number of images."""
        images: dict[str, int] = {}
        for shard in self.shards:
            images[shard.split] = images.get(shard.split, 0) + shard.images
        return images

    @property
    def folds(self) -> NoReturn:
        """Raises: only FDDB-360 and its variants have folds."""
        raise Fddb360Error(
            f"this needs the folds of a dataset that `fddb360 build` made, but it was given "
            f"{self.label}, whose splits are {', '.join(self.splits)}."
        )

    def records(self, part: Part | None = None) -> list[ShardRecord]:
        """The shards of a split; by default, and for `all`, of every split."""
        if part is None or part == "all":
            return self.shards
        if not isinstance(part, str) or part not in self.splits:
            raise Fddb360Error(
                f"{self.label}, has no split {part!r:.80}; use {', '.join(self.splits)} or all."
            )
        return [shard for shard in self.shards if shard.split == part]

    def configs(self) -> dict[str, dict[str, str]]:
        """Config -> split -> its name in `records`."""
        return {"default": {split: split for split in self.splits}}

    def repair_advice(self, folder: Path) -> str:
        """A sentence that says how to make damaged files again."""
        return "Repair it by running the `fddb360 convert` that made it again."
