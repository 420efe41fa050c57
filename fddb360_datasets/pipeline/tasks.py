"""A conversion as tasks, each of which writes one shard and needs no other task."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from fddb360_datasets.errors import Fddb360Error, some_of
from fddb360_datasets.files import sha256_of
from fddb360_datasets.formats.labels.source import Source
from fddb360_datasets.geometry.objects import Sample
from fddb360_datasets.pipeline.card import SPLITS
from fddb360_datasets.pipeline.folder import STAGING, move
from fddb360_datasets.pipeline.privacy import without_places
from fddb360_datasets.pipeline.rows import ShardRows
from fddb360_datasets.pipeline.shards import (
    Group,
    Job,
    Row,
    Shard,
    Work,
    make_shard,
    one_opencv_thread,
)
from fddb360_datasets.recipes.labels import traced
from fddb360_datasets.recipes.recipes import recipe_from_dict
from fddb360_datasets.store.conversion import RECIPE_VERSION, Conversion, ShardRecord
from fddb360_datasets.store.parquet import describe_shard
from fddb360_datasets.store.records import short_hash
from fddb360_datasets.store.schema import converted_schema

# A split has about 32 shards, so that workers and loaders can share it, within these bounds on
# a shard's photos × views. With the paper's lens a photo gives some 40 times as many images.
SHARD_SIZES = {"camera": (64, 2048), "paper": (16, 256)}
USUAL_SHARDS = 32
MOST_SHARDS = 4096  # beyond this the shards grow: the Hub takes 10,000 files in a folder


class DamagedPhotosError(Fddb360Error):
    """Photos that passed the checks do not decode."""


@dataclass(frozen=True, eq=False)
class Task:
    """Makes one shard, unless it is there already. It can be pickled, and run any number of times.

    Attributes:
        folder: The dataset's.
        file: The shard's name in it, which is a hash of all that decides its content.
        settings: The conversion's `recipe`, `seed` and `val`.
        labels: The shard's photos, all of one split.
        group_sizes: How many of them go into each call of the recipe.
        known: The record that a finished dataset has of this file.
        version: That of the recipes where it was planned.
    """

    folder: Path
    file: str
    split: str
    number: int
    settings: dict[str, Any]
    labels: Source
    group_sizes: list[int]
    skip_bad: bool
    known: ShardRecord | None
    version: str

    def run(self) -> ShardRecord:
        if self.version != RECIPE_VERSION:
            raise Fddb360Error(
                "a worker has other recipes. Install the same release of fddb360-datasets on each."
            )
        if not (self.folder / SPLITS).exists():
            raise Fddb360Error(
                f"a worker does not see {self.folder}. Write to a file system that all workers "
                "share, under the same name."
            )
        target = self.folder / self.file
        receipt = self.folder / STAGING / f"{target.stem}.json"
        record = self.known
        with suppress(FileNotFoundError, ValueError, TypeError):  # absent, or cut short
            record = ShardRecord(**json.loads(receipt.read_bytes()))
        if (
            record
            and (self.skip_bad or not record.skipped)
            and target.is_file()
            and sha256_of(target) == record.sha256
        ):
            return record
        # A name of its own, since a task whose client was killed may run beside its successor.
        draft = receipt.with_name(f"{uuid4().hex}.partial")
        try:
            with one_opencv_thread():
                record = self._write_despite_damage(draft)
            receipt.write_bytes(json.dumps(asdict(record)).encode())
            move(draft, target)
        finally:
            draft.unlink(missing_ok=True)
        return record

    def _write_despite_damage(self, draft: Path) -> ShardRecord:
        try:
            return self._write(draft, {})
        except Fddb360Error:
            faults = {}
            for position, sample in enumerate(self.labels):
                try:
                    sample.image.pixels()
                except Fddb360Error as error:
                    faults[position] = str(error).removesuffix(". Replace it.")
            if not faults:
                raise
        listed = some_of(list(faults.values()))
        if len(faults) == len(self.labels):
            raise Fddb360Error(
                f"no photo of a shard can be read. Each worker must see them here:\n{listed}"
            )
        if not self.skip_bad:
            raise DamagedPhotosError(f"these photos cannot be decoded:\n{listed}")
        return self._write(draft, faults)

    def _write(self, draft: Path, faults: dict[int, str]) -> ShardRecord:
        recipe = recipe_from_dict(self.settings["recipe"])
        keypoints = len(self.labels.classes.keypoints)
        linked = recipe.camera is None or recipe.views > 1
        rows = ShardRows(self.split, self.number, keypoints, linked)
        job = Job(recipe, self.settings["seed"], converted_schema(keypoints), rows)
        runs = np.split(np.arange(len(self.labels)), np.cumsum(self.group_sizes)[:-1])
        kept = ([position for position in run.tolist() if position not in faults] for run in runs)
        groups = [self.labels.subset(positions) for positions in kept if positions]
        with draft.open("wb") as file:
            make_shard(job, Shard(self.split, groups), file, _one_group_at_a_time)
        skipped = without_places(list(faults.values()), set(self.labels.folders))
        return describe_shard(draft, self.file, job.schema, skipped)


def _one_group_at_a_time(work: Work, groups: Iterable[Group]) -> Iterator[Iterable[Row]]:
    """`Source` decodes a sample whenever it is asked for, so each is asked for once.

    Masks become polygons at once, since those of a group of large photos would fill the memory.
    """

    def compact(sample: Sample) -> Sample:
        if all(mask is None for mask in sample.objects.masks or []):
            return sample
        return replace(sample, objects=traced(sample.objects, sample.size))

    return (work([compact(sample) for sample in group]) for group in groups)


def plan_tasks(
    folder: Path, manifest: Conversion, labels: Source, skip_bad: bool
) -> Iterator[Task]:
    """The tasks, which depend on the source and the settings, and not on who will run them."""
    recipe, tag = recipe_from_dict(manifest.recipe), settings_tag(manifest.settings)
    known, numbers = {shard.file: shard for shard in manifest.shards}, count()
    least, most = SHARD_SIZES[recipe.name]
    for split, positions in labels.splits.items():
        work = len(positions) * recipe.views
        size = max(min(max(work // USUAL_SHARDS, least), most), -(-work // MOST_SHARDS))
        groups, calls = recipe.groups(len(positions)), -(-size // recipe.views // recipe.group_size)
        while runs := list(islice(groups, calls)):
            own, number = labels.subset(positions[runs[0].start : runs[-1].stop]), next(numbers)
            sizes = [len(run) for run in runs]
            file = f"data/{split}-{number:04d}-{tag}{short_hash([own.digest(), sizes])[:8]}.parquet"
            yield Task(
                folder=folder,
                file=file,
                split=split,
                number=number,
                settings=manifest.settings,
                labels=own,
                group_sizes=sizes,
                skip_bad=skip_bad,
                known=known.get(file),
                version=RECIPE_VERSION,
            )


def settings_tag(settings: dict[str, Any]) -> str:
    """The start of the hash in each shard's name. It tells whose an unfinished folder is."""
    return short_hash([RECIPE_VERSION, settings])[:8]
