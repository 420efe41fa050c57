"""A recipe's frames as the rows of a converted dataset."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.geometry.objects import Objects
from fddb360_datasets.geometry.polygons import Rings
from fddb360_datasets.pipeline.shards import image_columns
from fddb360_datasets.recipes.recipe import RecipeFrame
from fddb360_datasets.store.parquet import Row
from fddb360_datasets.store.schema import IDS_PER_SHARD

LEAST_SIDE = 4  # pixels; an object that is less both ways is an ignored region


def shard_rows(
    groups: Iterable[Iterable[RecipeFrame]], split: str, shard: int, keypoints: int, linked: bool
) -> Iterator[Row]:
    """The rows of one shard.

    Args:
        groups: The frames of each call of the recipe.
        split: The shard's split.
        shard: The shard's number.
        keypoints: How many each object has.
        linked: Whether the frames of one call may share photos.
    """
    first_id, row = IDS_PER_SHARD * shard, 0
    for frames in groups:
        first_of_group = row
        for frame in frames:
            if row >= IDS_PER_SHARD:
                raise Fddb360Error(
                    f"a shard passed the limit of {IDS_PER_SHARD:,} images", "Use fewer views."
                )
            keys, objects = [sample.key for sample in frame.samples], frame.objects
            ignored = objects.ignored | (objects.boxes[:, 2:] < LEAST_SIDE).all(axis=1)
            yield {
                **image_columns(first_id + row, f"{split}_{shard:04d}_{row:06d}", frame.image),
                "sources": keys,
                "group": first_id + (first_of_group if linked else row),
                "objects": _members(objects[~ignored], keys, keypoints),
                "ignored": _members(objects[ignored], keys, keypoints),
            }
            row += 1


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
