"""A recipe's frames as the rows of a converted dataset."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.geometry.objects import Objects
from fddb360_datasets.geometry.shapes import Rings
from fddb360_datasets.pipeline.shards import Group, Row, image_columns
from fddb360_datasets.recipes.recipe import RecipeFrame
from fddb360_datasets.store.schema import IDS_PER_SHARD


class ShardRows:
    """Makes the rows of one shard, and numbers them in the order in which they are asked for.

    Args:
        keypoints: How many each object has.
        linked: Whether the frames of one call of the recipe may share photos.
    """

    def __init__(self, split: str, number: int, keypoints: int, linked: bool) -> None:
        self._split, self._number, self._keypoints, self._linked = split, number, keypoints, linked
        self._rows = count()

    def __call__(self, group: Group, frames: Iterable[RecipeFrame]) -> Iterator[Row]:
        first = None
        for frame, row in zip(frames, self._rows, strict=False):
            if row >= IDS_PER_SHARD:
                raise Fddb360Error(
                    f"a shard passed the limit of {IDS_PER_SHARD:,} images. Use fewer views."
                )
            image_id = IDS_PER_SHARD * self._number + row
            if first is None or not self._linked:
                first = image_id
            name = f"{self._split}_{self._number:04d}_{row:06d}"
            keys, objects = [sample.key for sample in frame.samples], frame.objects
            yield {
                **image_columns(image_id, name, frame.image),
                "sources": keys,
                "group": first,
                "objects": self._columns(objects[~objects.ignored], keys),
                "ignored": self._columns(objects[objects.ignored], keys),
            }

    def _columns(self, objects: Objects, keys: list[str]) -> dict[str, Any]:
        assert objects.polygons is not None and objects.segments is not None
        area = objects.boxes[:, 2] * objects.boxes[:, 3]
        if any(objects.segments):
            masked = Rings.of(objects.segments).areas()
            area = np.where(masked > 0, masked, area)
        columns = {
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
        if numbers := 3 * self._keypoints:
            points = objects.keypoints
            points = np.zeros((len(objects), numbers)) if points is None else points
            columns["keypoints"] = points.reshape(-1, numbers).tolist()
        return columns
