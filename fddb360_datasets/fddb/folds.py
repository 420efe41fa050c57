"""FDDB-360 as a job of the pipeline: the paper's recipe, format 1's rows, and a shard a fold."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from fddb360_datasets.fddb.samples import Source
from fddb360_datasets.geometry.objects import Frame, Sample
from fddb360_datasets.pipeline.shards import Job, Row, image_columns, make_shards, plan_shards
from fddb360_datasets.recipes.paper import PaperRecipe
from fddb360_datasets.store import schema
from fddb360_datasets.store.manifest import FoldRecord, Manifest
from fddb360_datasets.store.parquet import describe_fold
from fddb360_datasets.store.splits import PATCHES, fold_number


def fold_job(seed: int) -> Job:
    return Job(PaperRecipe(), seed, schema.ARROW_SCHEMA, _rows)


def stage_folds(
    staging: Path, source: Source, folds: Sequence[int], origin: Manifest, workers: int
) -> dict[int, FoldRecord]:
    """Make these folds in the staging folder, each under its final name."""
    samples = [sample for sample in source.samples if fold_number(sample.split) in folds]
    for sample in samples:
        if 1.4 * sample.size[0] > PATCHES * sample.size[1]:
            warnings.warn(f"{sample.image} is too wide for six patches to cover it", stacklevel=1)
    shards = plan_shards([sample] for sample in samples)
    staging.mkdir(exist_ok=True)
    records, draft = {}, staging / "draft.parquet"
    with closing(make_shards(fold_job(origin.seed), shards, draft, workers)) as made:
        for shard in made:
            fold = fold_number(shard.split)
            records[fold] = describe_fold(draft, fold, origin)
            draft.replace(staging / Path(records[fold].file).name)
    if off := [str(fold) for fold, record in records.items() if origin.misses(fold, record)]:
        warnings.warn(
            f"fold {', '.join(off)} came out with other digests than the pinned ones, so this "
            "dataset and its scores are marked as not FDDB-360. Build again with the PyPI wheels "
            "of Pillow and OpenCV.",
            stacklevel=1,
        )
    return records


def _rows(group: Sequence[Sample], frames: Iterable[Frame]) -> list[Row]:
    (photo,) = group
    return [_row(photo, patch, frame) for patch, frame in enumerate(frames, 1)]


def _row(photo: Sample, patch: int, frame: Frame) -> Row:
    name, image_id = schema.image_name(photo.key, patch), schema.image_id(photo.id, patch)
    cut, face = frame.objects.ignored, ~frame.objects.ignored
    boxes = frame.boxes[face]
    return {
        **image_columns(image_id, name, frame.image),
        "fold": fold_number(photo.split),
        "source": photo.key,
        "patch": patch,
        "objects": {
            "id": list(schema.face_ids(image_id, len(boxes))),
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
