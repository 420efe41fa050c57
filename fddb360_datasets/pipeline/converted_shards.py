"""The shards of a conversion: making each, and counting what became of its objects."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fddb360_datasets.cards.facts import class_names
from fddb360_datasets.errors import Fddb360Error, some_of
from fddb360_datasets.files import is_ours
from fddb360_datasets.formats.labels.source import Source
from fddb360_datasets.formats.labels.tally import IGNORED, OBJECTS, PHOTOS, USED, Tally
from fddb360_datasets.geometry.objects import Objects, Sample
from fddb360_datasets.geometry.polygons import Rings
from fddb360_datasets.pipeline.privacy import without_places
from fddb360_datasets.pipeline.shards import (
    Shard,
    found_files,
    image_columns,
    one_opencv_thread,
)
from fddb360_datasets.recipes.labels import traced
from fddb360_datasets.recipes.recipe import Recipe, RecipeFrame
from fddb360_datasets.store.conversion import RECIPE_VERSION, UNDECODED, Conversion, ShardRecord
from fddb360_datasets.store.parquet import Row, entries
from fddb360_datasets.store.reading import forget_listings
from fddb360_datasets.store.records import DATA, FileRecord, short_hash
from fddb360_datasets.store.schema import IDS_PER_SHARD

LEAST_SIDE = 4  # pixels; an object that is less both ways is an ignored region
UNSEEN = "no frame shows it"
HIDDEN = "Objects that are ignored because each frame hides half or more, or shows them tiny"


class DamagedPhotosError(Fddb360Error):
    """Photos that passed the checks do not decode."""


@dataclass(frozen=True, eq=False)
class ConvertedShard(Shard[Conversion, ShardRecord]):
    """Some photos of one split, and how to convert them.

    Attributes:
        number: Its place in the dataset, from 0.
        source: The photos and their labels.
    """

    split: str
    number: int
    source: Source
    skip_bad: bool

    def run(self) -> ShardRecord:
        """Make the file, unless it is there already. This is a worker's whole task."""
        forget_listings(self.folder)
        if self.origin.dataset_version != RECIPE_VERSION:
            raise Fddb360Error(
                "a worker has other recipes",
                "Install the same release of fddb360-datasets on each.",
            )
        if not is_ours(self.folder):
            raise Fddb360Error(
                f"a worker does not see {self.folder}",
                "Write to a file system that all workers share, under the same name.",
            )
        with one_opencv_thread():
            return self.finished() or self._make()

    def describe(self, path: Path) -> ShardRecord:
        measured, flat = self.origin.measure(path)
        shown = set(entries(flat, "sources").to_pylist())
        absent = [place for place, key in enumerate(self.source.keys) if key not in shown]
        faults = self._decoding_faults(absent)
        photos = {USED: len(shown), UNDECODED: len(faults), UNSEEN: len(absent) - len(faults)}
        record = ShardRecord(
            file="",
            **measured,
            split=self.split,
            skipped=without_places(list(faults.values()), set(self.source.folders)),
            fates={
                PHOTOS: {fate: number for fate, number in photos.items() if number},
                OBJECTS: dict(self._fates_of_objects(flat, faults)),
            },
        )
        return replace(record, file=self._file_name(record))

    def accepts(self, record: ShardRecord) -> bool:
        return record.file == self._file_name(record) and (self.skip_bad or not record.skipped)

    def _file_name(self, record: FileRecord) -> str:
        own = short_hash([self._inputs, record.image_digest, record.annotation_digest])[:8]
        tag = settings_tag(self.origin.settings)
        return f"{_stem(self.split, self.number)}-{tag}{own}.parquet"

    @cached_property
    def _inputs(self) -> str:
        """A hash of the labels and the photos' bytes."""
        photos = self.source.photos["sha256"].tobytes().hex()
        return short_hash([self.source.digest(), photos])

    def _sample(self, place: int) -> Sample:
        sample = self.source[place]
        # Masks become polygons at once, since those of a group of large photos would fill memory.
        if any(mask is not None for mask in sample.objects.masks or []):
            return replace(sample, objects=traced(sample.objects, sample.size))
        return sample

    def _make(self) -> ShardRecord:
        names = class_names(self.origin)
        try:
            return self.write(self._rows(without=()), names)
        except Fddb360Error:
            if not (faults := self._decoding_faults(range(len(self.source)))):
                raise
        listed = some_of(list(faults.values()))
        if len(faults) == len(self.source):
            raise Fddb360Error(
                f"no photo of a shard can be read:\n{listed}", "Each worker must see them there."
            )
        if not self.skip_bad:
            raise DamagedPhotosError(f"these photos cannot be decoded:\n{listed}")
        return self.write(self._rows(without=faults), names)

    def _rows(self, without: Collection[int]) -> Iterator[Row]:
        recipe, row = Recipe.from_dict(self.origin.recipe), 0
        frames_share_photos = recipe.camera is None or recipe.views > 1
        for group in recipe.groups(len(self.source)):
            samples = [self._sample(place) for place in group if place not in without]
            first_of_group = row
            for frame in recipe(samples, self.origin.seed) if samples else ():
                yield self._row(frame, row, first_of_group if frames_share_photos else row)
                row += 1

    def _row(self, frame: RecipeFrame, row: int, first_of_group: int) -> Row:
        if row >= IDS_PER_SHARD:
            raise Fddb360Error(
                f"a shard passed the limit of {IDS_PER_SHARD:,} images", "Use fewer views."
            )
        first_id, name = IDS_PER_SHARD * self.number, f"{self.split}_{self.number:04d}_{row:06d}"
        keys, objects = [sample.key for sample in frame.samples], frame.objects
        ignored = objects.ignored | (objects.boxes[:, 2:] < LEAST_SIDE).all(axis=1)
        keypoints = len(self.source.classes.keypoints)
        return {
            **image_columns(first_id + row, name, frame.image),
            "sources": keys,
            "group": first_id + first_of_group,
            "objects": _members(objects[~ignored], keys, keypoints),
            "ignored": _members(objects[ignored], keys, keypoints),
        }

    def _decoding_faults(self, places: Iterable[int]) -> dict[int, str]:
        faults = {}
        for place in places:
            try:
                self.source[place].image.pixels()
            except Fddb360Error as error:
                faults[place] = error.cause
        return faults

    def _fates_of_objects(self, flat: pa.Table, undecoded: Collection[int]) -> Counter[str]:
        """Look for each of the source's objects in the file. Any frame that shows it counts."""

        def stored(column: str) -> set[tuple[str, int]]:
            photos, places = (entries(flat, f"{column}.{m}") for m in ("source", "source_index"))
            return set(zip(photos.to_pylist(), places.to_pylist(), strict=True))

        truth, regions, labels = stored("objects"), stored("ignored"), self.source.labels
        columns = labels.owners, labels.objects.index, labels.objects.ignored
        fates: Counter[str] = Counter()
        for photo, index, was_ignored in zip(*(each.tolist() for each in columns), strict=True):
            identity = labels.keys[photo], index
            if identity in truth:
                fates[USED] += 1
            elif identity in regions:
                fates[IGNORED if was_ignored else HIDDEN] += 1
            else:
                fates[UNDECODED if photo in undecoded else UNSEEN] += 1
        return fates


def _members(objects: Objects, keys: list[str], keypoints: int) -> dict[str, Any]:
    assert objects.polygons is not None and objects.segments is not None
    area = objects.boxes[:, 2] * objects.boxes[:, 3]
    if any(objects.segments):
        masked = Rings.of(objects.segments).areas()
        area = np.where(masked > 0, masked, area)
    members = {
        "bbox": objects.boxes.tolist(),
        "category": objects.classes.tolist(),
        "area": area.tolist(),
        "polygon": objects.polygons.reshape(-1, 8).tolist(),
        "segmentation": [
            [polygon.astype(np.float32).ravel() for polygon in polygons]
            for polygons in objects.segments
        ],
        "radius": objects.attributes["radius"].tolist(),
        "visible": objects.visible.tolist(),
        "source": [keys[photo] for photo in objects.attributes["photo"].tolist()],
        "source_index": objects.index.tolist(),
    }
    if numbers := 3 * keypoints:
        points = objects.keypoints
        points = np.zeros((len(objects), numbers)) if points is None else points
        members["keypoints"] = points.reshape(-1, numbers).tolist()
    return members


def shards_of(
    folder: Path, manifest: Conversion, portions: Iterable[Source], skip_bad: bool
) -> Iterator[ConvertedShard]:
    """A task for each portion, which knows the files that an earlier run may have made of it."""
    found = found_files(folder, manifest)
    origin = replace(manifest, skipped=[], shards=[])
    for number, source in enumerate(portions):
        (split,) = source.splits
        files = found[_stem(split, number)]
        yield ConvertedShard(folder, origin, files, split, number, source, skip_bad)


def _stem(split: str, number: int) -> str:
    return f"{DATA}/{split}-{number:04d}"


def settings_tag(settings: dict[str, Any]) -> str:
    """The start of the hash in each shard's name. It tells whose an unfinished folder is."""
    return short_hash([RECIPE_VERSION, settings])[:8]


def count_fates(tally: Tally, shards: Iterable[ShardRecord]) -> None:
    """Give all that was to be converted the fate that it met in its shard."""
    for kind in (PHOTOS, OBJECTS):
        tally.fates[kind][USED] = tally.fates[kind][IGNORED] = 0
    for shard in shards:
        for kind, fates in shard.fates.items():
            tally.fates[kind].update(fates)
    tally.notes[HIDDEN] = tally.fates[OBJECTS].pop(HIDDEN, 0)
    tally.decide(OBJECTS, IGNORED, tally.notes[HIDDEN])
