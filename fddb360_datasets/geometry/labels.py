"""The labels of many images, as one table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from fddb360_datasets.geometry.objects import Objects


@dataclass(frozen=True)
class Classes:
    """What a dataset's labels mean. `Objects.classes` holds positions in `names`.

    Attributes:
        names: The classes' names.
        ids: The number that the source gives each, rising.
        keypoints: The keypoints' names.
        skeleton: Pairs of keypoints that are joined, counted from 0.
    """

    names: tuple[str, ...]
    ids: tuple[int, ...]
    keypoints: tuple[str, ...] = ()
    skeleton: tuple[tuple[int, int], ...] = ()

    @staticmethod
    def from_dict(stored: Mapping[str, Any]) -> "Classes":
        """The reverse of `dataclasses.asdict`, after a trip through JSON."""
        skeleton = tuple((start, end) for start, end in stored["skeleton"])
        return Classes(
            tuple(stored["names"]), tuple(stored["ids"]), tuple(stored["keypoints"]), skeleton
        )


FACES = Classes(("face",), (0,))


@dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """The labels of M images, which hold N objects in all.

    Attributes:
        keys: Each image's name; unique.
        ids: Each image's id, as COCO's files have them: numbers, or text.
        sizes: M × 2 widths and heights, in pixels.
        objects: The objects of all the images, image by image.
        owners: N, rising: each object's image, from 0 to M - 1.
        classes: What `objects.classes` counts through.
    """

    keys: Sequence[str]
    ids: Sequence[int | str]
    sizes: np.ndarray
    objects: Objects
    owners: np.ndarray
    classes: Classes = FACES

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def counts(self) -> np.ndarray:
        """M: each image's number of objects."""
        return np.bincount(self.owners, minlength=len(self))

    @property
    def object_sizes(self) -> np.ndarray:
        """N × 2: the width and height of each object's image."""
        return self.sizes[self.owners]

    def with_only(self, chosen: np.ndarray) -> "Labels":
        """The same images, with the objects whose flags are set."""
        return replace(self, objects=self.objects[chosen], owners=self.owners[chosen])

    def subset(self, images: Sequence[int] | np.ndarray) -> "Labels":
        """The images at these places, in this order, with their objects."""
        chosen = np.asarray(images, np.int64)
        starts = self.owners.searchsorted(chosen)
        counts = self.owners.searchsorted(chosen, "right") - starts
        return Labels(
            [self.keys[image] for image in chosen.tolist()],
            [self.ids[image] for image in chosen.tolist()],
            self.sizes[chosen],
            self.objects[ranges(starts, counts)],
            np.arange(len(chosen)).repeat(counts),
            self.classes,
        )

    def by_image(self, texts: Iterable[str]) -> Iterator[tuple[str, int, str]]:
        """From a text for each object: each image's key, count of objects and joined text."""
        texts = iter(texts)
        for key, count in zip(self.keys, self.counts.tolist(), strict=True):
            yield key, count, "".join(islice(texts, count))


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`range(start, start + count)` for each pair, end to end."""
    return (starts - (counts.cumsum() - counts)).repeat(counts) + np.arange(counts.sum())
