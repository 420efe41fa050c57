"""The manifest of a converted dataset: stored format 3, and format 2, which has no tally."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from fddb360_datasets.errors import Fddb360Error, counted
from fddb360_datasets.formats.labels.tally import PHOTOS, USED, Tally
from fddb360_datasets.store.parquet import count_by_radius, entries
from fddb360_datasets.store.protocols import LABEL_PROTOCOLS
from fddb360_datasets.store.records import DATA, BaseManifest, FileRecord, Part
from fddb360_datasets.store.schema import CONVERTED_FIELDS, converted_schema

CONVERTED_FORMAT = 3
RECIPE_VERSION = "2.1.0"  # rises when the same source and settings give other pixels or labels
UNDECODED = "the photo cannot be decoded"  # a cause in the tally


@dataclass(frozen=True)
class ShardRecord(FileRecord):
    """One shard of a converted dataset."""

    split: str
    objects: int
    ignored: int
    masks: int
    objects_by_radius: list[int]
    skipped: list[str]  # the photos that passed the checks and then failed to decode
    fates: dict[str, dict[str, int]] = field(default_factory=dict)  # of its photos and objects


@dataclass(frozen=True)
class Conversion(BaseManifest):
    """What a converted dataset holds, and how it was made.

    Attributes:
        recipe: Its `name`, `views` and `camera`.
        val: The share of the photos that was held out, if any.
        date: The day on which it was made.
        source: Its `name`, `format`, `digest` and `credit`, and what was counted in it.
        classes: Their `names` and `ids` in the source, and the `keypoints` and `skeleton`.
        skipped: The faults for which photos were left out when the labels were checked.
        shards: The Parquet files, split by split.
        groups: The rule by which photos stayed together when `val` was held out, if one was given.
        class_name: The choice of classes, if one was given.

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
    groups: str | None = None
    class_name: list[str] | None = None

    command = "convert"
    file_pattern = re.compile(r"(\w+)-\d{4,}-[0-9a-f]{16}\.parquet")
    protocols = LABEL_PROTOCOLS
    custom = True

    @staticmethod
    def from_stored(fields: dict[str, Any]) -> "Conversion":
        """Read the stored fields. Raise ValueError, KeyError or TypeError if they do not fit."""
        shards = [ShardRecord(**record) for record in fields.pop("shards")]
        for shard in shards:
            name = re.fullmatch(f"{DATA}/{Conversion.file_pattern.pattern}", shard.file)
            if not name or name[1] != shard.split:
                raise ValueError(f"{shard.file} is not a shard of {shard.split}")
        return Conversion(**fields, shards=shards)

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
        names = "recipe", "seed", "val", "groups", "class_name"
        return {name: getattr(self, name) for name in names}

    @property
    def camera(self) -> dict[str, Any] | None:
        """The camera as JSON data; None for the paper's lens."""
        return self.recipe.get("camera")

    @property
    def left_out(self) -> list[str]:
        """Every fault for which a photo was left out."""
        return [*self.skipped, *(fault for shard in self.shards for fault in shard.skipped)]

    @property
    def tally(self) -> Tally:
        """What became of the source's label files, photos and objects. `lines()` words it."""
        if "tally" in self.source:
            return Tally.from_dict(self.source["tally"])
        tally = Tally()  # format 2 counted only the photos that passed the checks
        tally.find(PHOTOS, self.source["photos"])
        tally.decide(PHOTOS, USED, self.source["photos"])
        tally.move(PHOTOS, UNDECODED, sum(len(shard.skipped) for shard in self.shards))
        tally.notes.update(self.source["oddities"])
        return tally

    @property
    def schema(self) -> pa.Schema:
        """Its columns."""
        return converted_schema(len(self.classes["keypoints"]))

    @property
    def fields(self) -> dict[str, str]:
        """The meaning of each column."""
        absent = None if self.classes["keypoints"] else "objects.keypoints"
        return {name: meaning for name, meaning in CONVERTED_FIELDS.items() if name != absent}

    @property
    def has_masks(self) -> bool:
        """Whether any object has a mask."""
        return any(shard.masks for shard in self.shards)

    @property
    def default_split(self) -> str | None:
        """The split to score when none is named: the only one, else None."""
        return next(iter(self.splits)) if len(self.splits) == 1 else None

    @property
    def contents(self) -> str:
        """Such as `31 objects in train (12), val (3)`."""
        splits = ", ".join(f"{name} ({images:,})" for name, images in self.splits.items())
        return f"{counted(sum(shard.objects for shard in self.shards), 'object')} in {splits}"

    def folds_of(self, part: Part | None) -> NoReturn:
        """Refuses, since only FDDB-360 and its variants have folds."""
        raise Fddb360Error(
            f"this needs the folds of a dataset that `fddb360 build` made, but it was given "
            f"{self.label}, whose splits are {', '.join(self.splits)}"
        )

    def require(self, part: Part | None, folder: Path) -> None:
        """Refuse a split that the dataset lacks."""
        self.records(part)

    def records(self, part: Part | None = None) -> list[ShardRecord]:
        """The shards of a split; by default, and for `all`, of every split."""
        if part is None or part == "all":
            return self.shards
        if shards := [shard for shard in self.shards if shard.split == part]:
            return shards
        raise Fddb360Error(
            f"{self.label}, has no split {part!r:.80}", f"Use {', '.join(self.splits)} or all."
        )

    def parts(self, split: str) -> dict[str, Part]:
        """What a trainer gets of a split, by name: each split of `all`, else itself."""
        return {shard.split: shard.split for shard in self.records(split)}

    def configs(self) -> dict[str, dict[str, str]]:
        """What the loaders offer: config -> split -> its name in `records`."""
        return {"default": {split: split for split in self.splits}}

    def repair_advice(self, folder: Path) -> str:
        """A sentence that says how to make damaged files again."""
        if self.dataset_version != RECIPE_VERSION:
            return "Repair it with the release that made it, or convert its source to a new folder."
        return "Repair it by running the `fddb360 convert` that made it again."

    def _counts(self, flat: pa.Table) -> dict[str, Any]:
        polygons = pc.list_value_length(entries(flat, "objects.segmentation"))
        return {
            "photos": len(entries(flat, "sources").unique()),
            "objects": len(polygons),
            "ignored": len(entries(flat, "ignored.bbox")),
            "masks": sum(map(bool, polygons.to_pylist())),
            "objects_by_radius": count_by_radius(flat),
        }
