"""What all random transforms share: their seeds, and how they take arrays and dataset rows."""

import os
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fddb360_datasets.augmentation.labels import (
    KeypointFormat,
    Warp,
    objects_of,
    one_each,
    warped_frame,
)
from fddb360_datasets.augmentation.rows import warped_row
from fddb360_datasets.checks import checked_seed
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.geometry.arrays import checked_image
from fddb360_datasets.geometry.objects import Frame, Objects


class RandomTransform(ABC):
    """A subclass draws one `Warp` for each image, and calls `_start` when it is made."""

    keypoint_format: KeypointFormat

    def apply(
        self,
        image: ArrayLike,
        boxes: ArrayLike,
        outlines: ArrayLike | None = None,
        *,
        classes: ArrayLike | None = None,
        keypoints: ArrayLike | None = None,
        masks: Sequence[Any] | np.ndarray | None = None,
    ) -> Frame:
        """Transform one image with its labels. Objects left half or less in view are dropped.

        Args:
            image: H × W × 3 RGB uint8, or a Pillow image.
            boxes: N × 4, as x, y, width and height in pixels.
            outlines: N × P × 2 points along each object's edge. They keep turned boxes tight.
            classes: N class numbers.
            keypoints: N × K × 2, or N × K × 3 with COCO's flags.
            masks: For each object, an H × W mask, or COCO's polygons or RLE.

        Returns:
            The new `image`, `boxes`, `outlines` and `keypoints`, and in `kept` each object's row
            in the input. `objects` has the `classes`, `masks` and `segments`.
        """
        pixels = _rgb(image)
        objects = objects_of(pixels, boxes, outlines, keypoints, masks, self.keypoint_format)
        if classes is not None:
            objects = replace(objects, classes=one_each(np.atleast_1d(classes), objects, "classes"))
        warp = self.draw(pixels, objects, keypoints is not None)
        return warped_frame(pixels, objects, warp)

    def __call__(self, batch: Mapping[str, Sequence[Any]]) -> dict[str, Sequence[Any]]:
        """Transform a batch of dataset rows, given as columns. Images come back as arrays."""
        if not {"image", "objects"} & batch.keys():  # as when only the names are read
            return dict(batch)
        if not {"image", "objects"} <= batch.keys() or not all(
            isinstance(objects, Mapping) and "bbox" in objects for objects in batch["objects"]
        ):
            raise Fddb360Error(
                f"{type(self).__name__} takes a batch of whole rows, with `image`, and `objects` "
                "that has a list `bbox`",
                "Use with_transform(transform) or map(transform, batched=True). For anything else, "
                "call transform.apply(image, boxes) with boxes in pixels.",
            )
        rows = [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
        rows = [
            warped_row(row, _rgb(row["image"]), self.draw, self.keypoint_format) for row in rows
        ]
        return {column: [row[column] for row in rows] for column in batch}

    @abstractmethod
    def draw(self, pixels: np.ndarray, objects: Objects, has_keypoints: bool = False) -> Warp:
        """The next random change of geometry for an H × W × 3 image with these objects."""

    def _start(self, seed: int, stream: int = 0) -> None:
        """Seed the draws. Each kind of transform has its own `stream`, so equal seeds differ."""
        if self.keypoint_format not in (None, "xy", "xyv"):
            raise Fddb360Error(f'keypoint_format is "xy" or "xyv", not {self.keypoint_format!r}')
        self._seed, self._process = checked_seed(seed, bits=64) + (stream << 64), os.getpid()
        self._random = np.random.default_rng(self._seed)

    def _generator(self, pixels: np.ndarray) -> np.random.Generator:
        if self._process != os.getpid():
            # Copies in other processes must not repeat each other. Where no worker's seed tells
            # them apart, as in `map`, their first images do.
            self._process = os.getpid()
            entropy = [self._seed, zlib.crc32(pixels.data), *_worker_seed()]
            self._random = np.random.default_rng(entropy)
        return self._random


def _rgb(image: Any) -> np.ndarray:
    """An image as RGB pixels. Datasets such as COCO hold a few grey or CMYK photos."""
    if getattr(image, "mode", None) in ("1", "L", "LA", "P", "RGBA", "CMYK"):
        image = image.convert("RGB")
    return checked_image(image, "image")


def _worker_seed() -> tuple[int, ...]:
    """PyTorch's seed for this loader worker, which is new in each epoch."""
    loading = sys.modules.get("torch.utils.data")
    worker = loading.get_worker_info() if loading else None
    return (worker.seed,) if worker else ()
