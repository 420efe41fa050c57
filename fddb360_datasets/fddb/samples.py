"""What a checked source holds, whether it is FDDB or a custom one."""

from dataclasses import dataclass

import numpy as np

from fddb360_datasets.formats.images import PhotoFile
from fddb360_datasets.geometry.ellipses import ellipse_objects
from fddb360_datasets.geometry.objects import Sample


@dataclass(frozen=True)
class FoldPhotos:
    """A source's photos. Their objects have the attribute `ellipse`, N × 5 FDDB rows."""

    samples: list[Sample]  # in the order of the fold lists
    digest: str  # stands for the content of all its photos and lists


def sample_of(
    name: str, fold: int, position: int, photo: PhotoFile, ellipses: np.ndarray
) -> Sample:
    """A photo with its faces. `position` counts through the joined fold lists from 0."""
    reduced = ellipses / [photo.reduction, photo.reduction, 1, photo.reduction, photo.reduction]
    faces = ellipse_objects(reduced, *photo.size)
    return Sample(name, f"fold_{fold}", photo, faces, photo.size, position)
