"""The polygons, masks or keypoints of millions of objects, in one array."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fddb360_datasets.geometry import masks
from fddb360_datasets.geometry.labels import ranges


@dataclass(frozen=True, eq=False)
class Packed(Sequence[Any]):
    """Each object has any number of parts, and each part is a run of `values`.

    A number as the index gives one object's unpacked shape. An array of rows gives a `Packed`.

    Attributes:
        values: The numbers of all parts.
        spans: Each part's start and stop in `values`.
        first: Each object's first part, and then the count of all parts.
        unpack: Makes an object's shape from its parts.
    """

    values: np.ndarray
    spans: np.ndarray
    first: np.ndarray
    unpack: Callable[[list[np.ndarray]], Any]

    def __len__(self) -> int:
        return len(self.first) - 1

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int | np.integer):
            row = range(len(self))[rows]
            spans = self.spans[self.first[row] : self.first[row + 1]].tolist()
            return self.unpack([self.values[start:stop] for start, stop in spans])
        counts = self.first[1:][rows] - self.first[:-1][rows]
        spans = self.spans[ranges(self.first[:-1][rows], counts)]
        return replace(self, spans=spans, first=np.append(0, counts.cumsum()))

    @property
    def lengths(self) -> np.ndarray:
        """Each part's count of values."""
        return self.spans[:, 1] - self.spans[:, 0]

    @property
    def owners(self) -> np.ndarray:
        """Each part's object."""
        return np.arange(len(self)).repeat(np.diff(self.first))

    @property
    def places(self) -> np.ndarray:
        """Where each value of each part is in `values`."""
        return ranges(self.spans[:, 0], self.lengths)

    def compacted(self) -> "Packed":
        """Without the values of other objects, which a choice of rows still shares."""
        stops = self.lengths.cumsum()
        spans = np.column_stack([stops - self.lengths, stops])
        return replace(self, values=self.values[self.places], spans=spans)


def as_polygons(parts: list[np.ndarray]) -> list[np.ndarray]:
    return [part.reshape(-1, 2).astype(np.float64) for part in parts]


def as_keypoints(count: int, parts: list[np.ndarray]) -> np.ndarray:
    """`count` × 3 points with their flags. One that is not labelled is all zeros."""
    if not parts:
        return np.zeros((count, 3))
    points = parts[0].reshape(count, 3).astype(np.float64)
    return np.where(points[:, 2:] > 0, points, 0)


def mask_bytes(rle: Any) -> bytes:
    """A mask's height and width, and then COCO's short form of its run lengths."""
    return np.array(rle["size"], "<i4").tobytes() + masks.packed(rle)


def mask_size(part: np.ndarray) -> list[int]:
    return part[:8].view("<i4").tolist()


def as_mask(parts: list[np.ndarray]) -> np.ndarray | None:
    """The reverse of `mask_bytes`."""
    if not parts:
        return None
    size, counts = mask_size(parts[0]), parts[0][8:].tobytes()
    return np.ascontiguousarray(masks.decoded({"size": size, "counts": counts}), bool)
