"""What the writers take: several images at once, so that NumPy does the work for each object."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from fddb360_datasets.objects import Objects


class Batch(NamedTuple):
    """The labels of M images."""

    keys: list[str]  # the stem of each one's files
    ids: list[int]
    sizes: np.ndarray  # M × 2
    objects: Objects  # those of all, image by image
    owners: np.ndarray  # each object's image, from 0 to M - 1

    @property
    def object_sizes(self) -> np.ndarray:
        """N × 2: the width and height of each object's image."""
        return self.sizes[self.owners]

    def with_only(self, chosen: np.ndarray) -> "Batch":
        """The same images, with the objects whose flags are set."""
        return self._replace(objects=self.objects[chosen], owners=self.owners[chosen])

    def by_image(self, texts: Iterable[str]) -> Iterator[tuple[str, int, str]]:
        """From a text for each object: each image's key, count of objects and joined text."""
        texts, counts = iter(texts), np.bincount(self.owners, minlength=len(self.keys)).tolist()
        for key, count in zip(self.keys, counts, strict=True):
            yield key, count, "".join(islice(texts, count))
