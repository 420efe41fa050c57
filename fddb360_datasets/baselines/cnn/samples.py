"""The images that the experiment trains and tests on: FDDB-360, turned or not, and plain FDDB."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import datasets
import numpy as np

from fddb360_datasets.augmentation.affine import rotate
from fddb360_datasets.augmentation.labels import point_sets
from fddb360_datasets.geometry.objects import Frame, Objects, Sample
from fddb360_datasets.store.splits import fold_number

_GOLDEN_ANGLE = 137.50776  # its multiples cover the circle evenly


def in_folds(photos: Iterable[Sample], folds: Sequence[int]) -> list[Sample]:
    return [photo for photo in photos if fold_number(photo.split) in folds]


def plain_samples(photos: Iterable[Sample], folds: Sequence[int]) -> list[Sample]:
    """FDDB's photos with bare boxes, as an ordinary dataset has them."""
    return [
        replace(photo, objects=Objects(photo.objects.boxes)) for photo in in_folds(photos, folds)
    ]


def fisheye_samples(dataset: str | None, folds: Sequence[int]) -> list[Sample]:
    """FDDB-360's images. Their faces count as wholly visible, as those of plain photos do."""
    rows = datasets.load_dataset(dataset or "fddb360", split="+".join(f"fold_{k}" for k in folds))
    images = rows.select_columns("image")
    samples = []
    for number, row in enumerate(rows.remove_columns("image")):
        boxes, outlines = np.reshape(row["objects"]["bbox"], (-1, 4)), row["objects"]["outline"]
        faces = Objects(boxes, outlines=point_sets(outlines, boxes))
        image, size = _RowImage(images, number), (row["width"], row["height"])
        samples.append(
            Sample(row["name"], f"fold_{row['fold']}", image, faces, size, row["image_id"])
        )
    return samples


def turned(sample: Sample) -> Sample:
    """The image at an angle of its own, as from a camera that rolls."""
    image = _TurnedImage(sample)
    return replace(
        sample, image=image, objects=image.turn(np.zeros((*sample.size[::-1], 3), np.uint8)).objects
    )


@dataclass(frozen=True)
class _RowImage:
    rows: datasets.Dataset
    number: int

    def pixels(self) -> np.ndarray:
        return np.array(self.rows[self.number]["image"])


@dataclass(frozen=True)
class _TurnedImage:
    upright: Sample

    def pixels(self) -> np.ndarray:
        return self.turn(self.upright.image.pixels()).image

    def turn(self, pixels: np.ndarray) -> Frame:
        faces = self.upright.objects
        return rotate(pixels, faces.boxes, self.upright.id * _GOLDEN_ANGLE, faces.outlines)
