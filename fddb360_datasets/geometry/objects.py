"""Labelled images: one image's `Objects`, a `Sample` of a source, and a `Frame` in memory.

Coordinates are continuous pixels, with (0, 0) at the top-left corner of the first pixel.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Protocol

import numpy as np

from fddb360_datasets.geometry.moving import in_view as in_view
from fddb360_datasets.geometry.moving import moved_objects

PointMap = Callable[[np.ndarray], np.ndarray]  # M × 2 -> M × 2; NaN where a point has no image


@dataclass(frozen=True, eq=False)
class Objects:
    """One image's labels. Each field has an entry for each of its N objects.

    Attributes:
        boxes: N × 4, as x, y, width and height in pixels.
        classes: N class numbers; 0 by default.
        ignored: N flags for regions that are not ground truth, such as crowds and cut faces.
        visible: N shares, from 0 to 1, of each object that the image shows.
        index: N, each object's place among its source image's objects.
        polygons: N × P × 2, points of each object's first box, which may have turned or bent. Four
            are the corners of a rotated box. An object that has none has NaN.
        outlines: N × P × 2, points along each object's edge. An object that has none has NaN.
        segments: For each object, the polygons of its mask, each P × 2; there may be none.
        masks: For each object, an H × W mask or None.
        keypoints: N × K × 2, or N × K × 3 with COCO's flags, of which 0 means not labelled.
        attributes: Other arrays of length N, which no map changes.

    Example:
        >>> faces = Objects(np.array([[10.0, 20, 30, 40]]))
        >>> faces.carried(lambda points: points * 2, size=(200, 200)).boxes.round().tolist()
        [[20.0, 40.0, 60.0, 80.0]]
    """

    boxes: np.ndarray
    classes: np.ndarray = None  # type: ignore[assignment]
    ignored: np.ndarray = None  # type: ignore[assignment]
    visible: np.ndarray = None  # type: ignore[assignment]
    index: np.ndarray = None  # type: ignore[assignment]
    polygons: np.ndarray | None = None
    outlines: np.ndarray | None = None
    segments: Sequence[list[np.ndarray]] | None = None
    masks: Sequence[np.ndarray | None] | None = None
    keypoints: np.ndarray | None = None
    attributes: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        count = len(self.boxes)
        if self.classes is None:
            object.__setattr__(self, "classes", np.zeros(count, np.int64))
        if self.ignored is None:
            object.__setattr__(self, "ignored", np.zeros(count, bool))
        if self.visible is None:
            object.__setattr__(self, "visible", np.ones(count))
        if self.index is None:
            object.__setattr__(self, "index", np.arange(count))

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, chosen: np.ndarray | list[int] | slice) -> "Objects":
        """The objects at these places, or where these flags are set."""
        if isinstance(chosen, slice):
            rows = np.arange(*chosen.indices(len(self)))
        else:
            rows = np.asarray(chosen)
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64)

        def taken(values: Any) -> Any:
            if isinstance(values, Mapping):
                return {name: column[rows] for name, column in values.items()}
            if isinstance(values, list | tuple):
                return [values[row] for row in rows.tolist()]
            return None if values is None else values[rows]

        return Objects(*(taken(getattr(self, each.name)) for each in fields(self)))

    def carried(
        self,
        move: PointMap,
        size: tuple[int, int],
        resample: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> "Objects":
        """The same objects in another image, trimmed to it, with `visible` lowered to match.

        A new box bounds the part that shows of the object's segments or mask. Without those, it
        bounds the outline or rotated box, and keeps the margins that the old box had around it. A
        bare box is taken to hold the ellipse that fills it. An object that leaves the image has
        `visible` 0 and a box with no area.

        Args:
            move: Maps M × 2 points of this image into the other.
            size: The other image's width and height.
            resample: Maps an H × W mask into the other image. Without it, masks are dropped.
        """
        moved = moved_objects(self, lambda points, rows: move(points), size)
        if self.masks is None or resample is None:
            return moved
        masks = [None if mask is None else resample(mask) for mask in self.masks]
        return replace(moved, masks=masks)


class ImageSource(Protocol):
    """A picklable reference to an image. Its `str` names the file as its owner knows it."""

    def pixels(self) -> np.ndarray:
        """H × W × 3 RGB uint8, at the size that the sample states."""


@dataclass(frozen=True, eq=False, slots=True)
class Sample:
    """One labelled image of a dataset. Its pixels are read only when they are needed.

    Attributes:
        key: The image's name, unique in its dataset.
        split: The split that it belongs to, such as `fold_1` or `train`.
        image: Where its pixels are.
        objects: Its labels.
        size: Its width and height in pixels.
        id: Its number, unique in its dataset.
    """

    key: str
    split: str
    image: ImageSource
    objects: Objects
    size: tuple[int, int]
    id: int


@dataclass(frozen=True, eq=False)
class Frame:
    """An image in memory with its labels: what recipes and transforms return.

    Attributes:
        image: H × W × 3 RGB uint8.
        objects: Its labels. The properties are short ways to those most used.
    """

    image: np.ndarray
    objects: Objects

    @property
    def boxes(self) -> np.ndarray:
        """N × 4: x, y, width and height in pixels."""
        return self.objects.boxes

    @property
    def kept(self) -> np.ndarray:
        """N: each object's row in the input."""
        return self.objects.index

    @property
    def visible(self) -> np.ndarray:
        """N: the share of each object that the image shows."""
        return self.objects.visible

    @property
    def polygons(self) -> np.ndarray:
        """N × 8 × 2 from `fisheye`: each box's mapped corners and edge midpoints."""
        return self._or_empty(self.objects.polygons)

    @property
    def outlines(self) -> np.ndarray:
        """N × P × 2: points along each object's edge."""
        return self._or_empty(self.objects.outlines)

    @property
    def keypoints(self) -> np.ndarray:
        """N × K × 2, or N × K × 3 with flags. K is 0 if none were given."""
        return self._or_empty(self.objects.keypoints)

    def _or_empty(self, points: np.ndarray | None) -> np.ndarray:
        return np.empty((len(self.objects), 0, 2)) if points is None else points
