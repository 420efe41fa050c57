"""The test images that each model is run on, and how its detections there are scored."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from fddb360_datasets.augmentation.affine import rotate
from fddb360_datasets.baselines.cnn.rows import in_folds, load_folds
from fddb360_datasets.geometry.objects import Frame, Sample
from fddb360_datasets.scoring.evaluation import evaluate, evaluate_on
from fddb360_datasets.scoring.result import Result
from fddb360_datasets.scoring.truth import Truth, plain_truth

_GOLDEN_ANGLE = 137.50776  # its multiples cover the circle evenly


@dataclass(frozen=True)
class Trial:
    title: str
    folder: str  # where its detections lie, inside a split's folder
    size: int
    images: Callable[[], Iterator[tuple[str, np.ndarray]]]
    score: Callable[[Path], Result]


def fisheye_trial(dataset: str | None, split: str, folds: Sequence[int]) -> Trial:
    rows = load_folds(dataset, folds)
    return Trial(
        "FDDB-360",
        ".",
        len(rows),
        lambda: ((row["name"], np.asarray(row["image"])) for row in rows),
        partial(evaluate, dataset=dataset, split=split, box_format="xywh"),
    )


def plain_trial(photos: Sequence[Sample], folds: Sequence[int]) -> Trial:
    """FDDB itself, scored against its ellipses as its own evaluator does."""
    photos = in_folds(photos, folds)

    @cache
    def truth() -> Truth:
        ellipses = {photo.key: photo.objects.attributes["ellipse"] for photo in photos}
        return plain_truth(ellipses, {photo.key: photo.size for photo in photos})

    return Trial(
        "plain FDDB",
        "plain-fddb",
        len(photos),
        lambda: ((photo.key, photo.image.pixels()) for photo in photos),
        lambda path: evaluate_on(truth(), path, box_format="xywh"),
    )


def turned_trial(dataset: str | None, folds: Sequence[int]) -> Trial:
    """FDDB-360 with each image at an angle of its own, as from a camera that rolls."""
    rows = load_folds(dataset, folds)

    def turned(row: dict[str, Any], image: Any) -> Frame:
        faces = row["objects"]
        return rotate(image, faces["bbox"], row["image_id"] * _GOLDEN_ANGLE, faces["outline"])

    @cache
    def truth() -> Truth:
        boxes, sizes = {}, {}
        for row in rows.remove_columns("image"):
            blank = np.zeros((row["height"], row["width"], 3), np.uint8)
            boxes[row["name"]], sizes[row["name"]] = turned(row, blank).boxes, blank.shape[1::-1]
        return plain_truth(boxes, sizes, label="turned FDDB-360")

    return Trial(
        "turned FDDB-360",
        "turned",
        len(rows),
        lambda: ((row["name"], turned(row, row["image"]).image) for row in rows),
        lambda path: evaluate_on(truth(), path, box_format="xywh"),
    )
