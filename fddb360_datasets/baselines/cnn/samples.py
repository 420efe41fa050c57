"""The images that the experiment trains and tests on: FDDB-360, turned or not, and plain FDDB."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fddb360_datasets.augmentation.affine import rotate
from fddb360_datasets.geometry.objects import Frame, Objects, Sample
from fddb360_datasets.store.reading import open_store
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
    return [
        replace(image, key=str(image.image), objects=_as_whole(image.objects))
        for image in open_store(dataset).samples(folds)
    ]


def _as_whole(faces: Objects) -> Objects:
    return Objects(faces.boxes, outlines=faces.outlines)


def turned(sample: Sample) -> Sample:
    """The image at an angle of its own, as from a camera that rolls."""
    image = _TurnedImage(sample)
    return replace(
        sample, image=image, objects=image.turn(np.zeros((*sample.size[::-1], 3), np.uint8)).objects
    )


@dataclass(frozen=True)
class _TurnedImage:
    upright: Sample

    def pixels(self) -> np.ndarray:
        return self.turn(self.upright.image.pixels()).image

    def turn(self, pixels: np.ndarray) -> Frame:
        faces = self.upright.objects
        return rotate(pixels, faces.boxes, self.upright.id * _GOLDEN_ANGLE, faces.outlines)
