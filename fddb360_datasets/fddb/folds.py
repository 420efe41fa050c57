"""FDDB-360 as shards of the pipeline: one for each fold, with the paper's recipe."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from tqdm import tqdm

from fddb360_datasets.errors import errors_at
from fddb360_datasets.geometry.objects import Frame, Sample
from fddb360_datasets.pipeline.shards import Shard, image_columns
from fddb360_datasets.pools import on_threads
from fddb360_datasets.recipes.recipe import photo_seed
from fddb360_datasets.store import naming
from fddb360_datasets.store.manifest import FoldRecord, Manifest
from fddb360_datasets.store.parquet import Row
from fddb360_datasets.store.schema import IDS_PER_IMAGE
from fddb360_datasets.store.splits import PATCHES, fold_number


@dataclass(frozen=True, eq=False)
class FoldShard(Shard[Manifest, FoldRecord]):
    fold: int

    def describe(self, path: Path) -> FoldRecord:
        record = FoldRecord(file="", **self.origin.measure(path)[0])
        return replace(record, file=self.origin.file_name(self.fold, record))

    def accepts(self, record: FoldRecord) -> bool:
        is_named = record.file == self.origin.file_name(self.fold, record)
        return is_named and not self.origin.misses_pins(record)


def make_folds(
    shards: Sequence[FoldShard], samples: Sequence[Sample], workers: int
) -> dict[int, FoldRecord]:
    """Write these folds in turn. All workers share each fold's photos.

    They are threads. The recipe's kernels release the GIL, and threads need no second copy of the
    libraries, and cannot outlive the build.
    """
    photos = {
        shard.fold: [sample for sample in samples if fold_number(sample.split) == shard.fold]
        for shard in shards
    }
    for sample in chain(*photos.values()):
        if 1.4 * sample.size[0] > PATCHES * sample.size[1]:
            warnings.warn(f"{sample.image} is too wide for six patches to cover it", stacklevel=1)

    def rows(shard: FoldShard) -> Iterator[Row]:
        work, (first, *rest) = partial(photo_rows, seed=shard.origin.seed), photos[shard.fold]
        # The first photo goes alone, so that only one thread compiles the kernels.
        for made in chain([work(first)], mapped(work, rest)):
            progress.update()
            yield from made

    with (
        on_threads(workers, ahead=16 + workers) as mapped,
        tqdm(desc="Building", total=sum(map(len, photos.values())), unit="photo") as progress,
    ):
        records = {shard.fold: shard.write(rows(shard)) for shard in shards}
    if off := [str(s.fold) for s in shards if s.origin.misses_pins(records[s.fold])]:
        warnings.warn(
            f"fold {', '.join(off)} came out with other digests than the pinned ones, so this "
            "dataset and its scores are marked as not FDDB-360. Build again with the PyPI wheels "
            "of Pillow and OpenCV.",
            stacklevel=1,
        )
    return records


def photo_rows(photo: Sample, seed: int) -> list[Row]:
    """One photo's six rows."""
    from fddb360_datasets.recipes.paper import paper_frames  # a finished build never loads Numba

    pixels = photo.image.pixels()
    with errors_at(photo.image):
        frames = paper_frames(pixels, photo.objects, photo_seed(seed, photo.key))
    return [_row(photo, patch, frame) for patch, frame in enumerate(frames, 1)]


def _row(photo: Sample, patch: int, frame: Frame) -> Row:
    name, image_id = naming.image_name(photo.key, patch), naming.image_id(photo.id, patch)
    cut, face = frame.objects.ignored, ~frame.objects.ignored
    boxes = frame.boxes[face]
    first_face = IDS_PER_IMAGE * image_id + 1  # COCO's tools take 0 to mean "unmatched"
    return {
        **image_columns(image_id, name, frame.image),
        "fold": fold_number(photo.split),
        "source": photo.key,
        "patch": patch,
        "objects": {
            "id": list(range(first_face, first_face + len(boxes))),
            "bbox": boxes.tolist(),
            "area": np.prod(boxes[:, 2:], axis=1, dtype=float).tolist(),
            "category": [0] * len(boxes),
            "polygon": frame.polygons[face].reshape(-1, 16).tolist(),
            "outline": frame.outlines[face].reshape(-1, 64).tolist(),
            "radius": frame.objects.attributes["radius"][face].tolist(),
            "visible": frame.visible[face].tolist(),
        },
        "cut_faces": {"bbox": frame.boxes[cut].tolist(), "visible": frame.visible[cut].tolist()},
    }
