"""FDDB-360 and the plain FDDB photos, each as rows that `Augment` takes."""

from collections.abc import Sequence
from typing import Any, Protocol

import datasets
import numpy as np

from fddb360_datasets.geometry.objects import Sample
from fddb360_datasets.store.splits import fold_number


class Rows(Protocol):
    face_counts: np.ndarray

    def __getitem__(self, indices: list[int]) -> dict[str, list[Any]]:
        """The columns `image` and `objects` of these rows."""


def load_folds(dataset: str | None, folds: Sequence[int]) -> datasets.Dataset:
    return datasets.load_dataset(dataset or "fddb360", split="+".join(f"fold_{k}" for k in folds))


def in_folds(photos: Sequence[Sample], folds: Sequence[int]) -> list[Sample]:
    return [photo for photo in photos if fold_number(photo.split) in folds]


class FisheyeRows:
    def __init__(self, dataset: str | None, folds: Sequence[int]) -> None:
        self.rows = load_folds(dataset, folds).select_columns(["image", "objects"])
        self.face_counts = np.array([len(boxes) for boxes in self.rows.flatten()["objects.bbox"]])

    def __getitem__(self, indices: list[int]) -> dict[str, list[Any]]:
        batch = self.rows[indices]
        # Without `visible`, a crop cuts a face by the same rule as in the plain photos.
        objects = [{"bbox": row["bbox"], "outline": row["outline"]} for row in batch["objects"]]
        return {**batch, "objects": objects}


class PlainRows:
    def __init__(self, photos: Sequence[Sample], folds: Sequence[int]) -> None:
        self.photos = in_folds(photos, folds)
        self.face_counts = np.array([len(photo.objects) for photo in self.photos])

    def __getitem__(self, indices: list[int]) -> dict[str, list[Any]]:
        photos = [self.photos[index] for index in indices]
        return {
            "image": [photo.image.pixels() for photo in photos],
            "objects": [{"bbox": photo.objects.boxes} for photo in photos],
        }
