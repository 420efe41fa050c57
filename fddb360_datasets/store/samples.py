"""Stored rows as samples with `Objects`, for either format."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from fddb360_datasets.geometry.objects import Objects


def batch_objects(batch: pa.RecordBatch) -> tuple[Objects, np.ndarray]:
    """All objects, and each image's count. In format 2, its ignored regions come last."""
    kinds = [batch[name] for name in ("objects", "ignored") if name in batch.schema.names]
    counts = [_lengths(kind.field("bbox")) for kind in kinds]
    images = np.concatenate([np.arange(len(batch)).repeat(count) for count in counts])
    order = np.argsort(images, kind="stable")
    lists = {
        member.name: pa.concat_arrays([kind.field(member.name).flatten() for kind in kinds])
        for member in kinds[0].type
    }
    segments = _segments(lists.pop("segmentation").take(order)) if "segmentation" in lists else None
    lists.pop("source", None)
    values = {name: _numbers(column)[order] for name, column in lists.items()}
    objects = Objects(
        values["bbox"],
        values["category"],
        order >= counts[0].sum(),
        values["visible"],
        values.get("source_index", np.arange(len(images)) - images.searchsorted(images)),
        polygons=_points(values["polygon"], 2),
        outlines=_points(values.get("outline"), 2),
        segments=segments,
        keypoints=_points(values.get("keypoints"), 3),
        attributes={name: values[name] for name in ("id", "area", "radius") if name in values},
    )
    return objects, np.sum(counts, axis=0)


def _segments(objects: pa.ListArray) -> list[list[np.ndarray]]:
    rings = objects.flatten()
    points = _numbers(rings.flatten()).reshape(-1, 2)
    polygons = [points[a:b] for a, b in pairwise([0, *np.cumsum(_lengths(rings) // 2).tolist()])]
    return [polygons[a:b] for a, b in pairwise([0, *np.cumsum(_lengths(objects)).tolist()])]


def _points(flat: np.ndarray | None, numbers: int) -> np.ndarray | None:
    return None if flat is None else flat.reshape(len(flat), flat.shape[1] // numbers, numbers)


def _lengths(lists: pa.ListArray) -> np.ndarray:
    return _numbers(lists.value_lengths())


def _numbers(column: Any) -> np.ndarray:
    if pa.types.is_fixed_size_list(column.type):
        return _numbers(column.flatten()).reshape(-1, column.type.list_size)
    return np.from_dlpack(column)  # `to_numpy` would import pandas, which takes 0.3 s
