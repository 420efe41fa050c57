"""Random augmentation, for dataset rows and for plain arrays."""

import math
import os
import sys
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fddb360_datasets.augmentation.motion import Augmented, Motion, checked_faces, ellipses_in
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.synthesis.checks import checked_image

Rotation = Literal["none", "quarter", "any"]


@dataclass
class Augment:
    """The paper's augmentation: random flips, rescaling and quarter turns.

    Give it to `Dataset.with_transform`, or call `apply` on arrays. Every call draws afresh, and
    copies in other processes draw differently. In a PyTorch `DataLoader` worker the draws also
    follow that worker's seed, so epochs differ and `torch.manual_seed` repeats a run.

    flip: mirror half of the images, left to right.
    scale: the least and greatest zoom, drawn evenly on a log scale.
    rotation: "quarter" (0°, 90°, 180° or 270°), "any" angle, or "none".
    rotation_share: the share of images that draw a rotation; the others stay upright.
    size: crop or pad to this side, so that images stack; None keeps the whole image. The crop
        holds one face, chosen at random. As in the dataset, a face with half or less in view
        becomes a cut face.
    """

    seed: int = 0
    _: KW_ONLY
    flip: bool = True
    scale: tuple[float, float] = (2 / 3, 3 / 2)
    rotation: Rotation = "quarter"
    rotation_share: float = 1.0
    size: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.seed, int | np.integer) or self.seed < 0:
            raise Fddb360Error(f"seed is a whole number of 0 or more, not {self.seed!r}")
        if np.shape(self.scale) != (2,) or not 0 < self.scale[0] <= self.scale[1] < math.inf:
            raise Fddb360Error(f"scale is (least, greatest), both above 0, not {self.scale!r}")
        if self.rotation not in ("none", "quarter", "any"):
            raise Fddb360Error(f'rotation is "none", "quarter" or "any", not {self.rotation!r}')
        if not 0 <= self.rotation_share <= 1:
            raise Fddb360Error(f"rotation_share is from 0 to 1, not {self.rotation_share!r}")
        if self.size is not None and not (isinstance(self.size, int) and self.size > 0):
            raise Fddb360Error(f"size is one side in pixels, or None, not {self.size!r}")
        self._process = os.getpid()
        self._random = np.random.default_rng(self.seed)

    def apply(
        self, image: ArrayLike, boxes: ArrayLike, outlines: ArrayLike | None = None
    ) -> Augmented:
        """Augment one RGB image with its xywh boxes, and its outlines if it has them."""
        pixels, faces = checked_image(image, "image"), checked_faces(boxes, outlines)
        return self._draw(pixels, *faces).apply(pixels, *faces)

    def __call__(self, batch: Mapping[str, Sequence[Any]]) -> dict[str, Sequence[Any]]:
        """Augment a batch of dataset rows, given as columns. Images come back as arrays."""
        if not {"image", "objects"} & batch.keys():  # as when only the names are read
            return dict(batch)
        if not {"image", "objects"} <= batch.keys() or isinstance(batch["objects"], Mapping):
            raise Fddb360Error(
                "Augment takes a batch of whole rows, with `image` and `objects`: use "
                "with_transform(augment) or map(augment, batched=True). For anything else, call "
                "augment.apply(image, boxes) with boxes in pixels."
            )
        rows = [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
        for row in rows:
            row.update(self._moved_columns(row))
        return {column: [row[column] for row in rows] for column in batch}

    def _moved_columns(self, row: Mapping[str, Any]) -> dict[str, Any]:
        pixels = checked_image(row["image"], "image")
        faces = {name: np.asarray(values) for name, values in row["objects"].items()}
        shapes = checked_faces(faces["bbox"], faces.get("outline"))
        motion = self._draw(pixels, *shapes)

        faces["bbox"], inside = motion.boxes(*shapes)
        faces["area"] = faces["bbox"][:, 2:].prod(axis=1)
        # With no crop, the frame trims only the margin of a box that has turned.
        faces["visible"] = faces.get("visible", 1) * (inside if self.size else inside > 0.5)
        for name in {"polygon", "outline"} & faces.keys():
            points = motion.points(faces[name].reshape(-1, 2)).clip(0, motion.frame)
            faces[name] = points.reshape(faces[name].shape)
        kept = faces["visible"] > 0.5

        cut = row.get("cut_faces", {"bbox": (), "visible": ()})
        cut_boxes = np.reshape(cut["bbox"], (-1, 4))
        cut_boxes, cut_inside = motion.boxes(cut_boxes, ellipses_in(cut_boxes))
        cut_boxes = np.concatenate([cut_boxes, faces["bbox"][~kept]])
        cut_visible = np.concatenate([cut_inside * cut["visible"], faces["visible"][~kept]])
        seen = cut_visible > 0
        return {
            "image": motion.image(pixels),
            "width": int(motion.frame[0]),
            "height": int(motion.frame[1]),
            "objects": {name: faces[name][kept].tolist() for name in row["objects"]},
            "cut_faces": {"bbox": cut_boxes[seen].tolist(), "visible": cut_visible[seen].tolist()},
        }

    def _draw(self, pixels: np.ndarray, boxes: np.ndarray, outlines: np.ndarray) -> Motion:
        if self._process != os.getpid():
            # Copies in other processes must not repeat each other. Where no worker's seed tells
            # them apart, as in `map`, their first images do.
            self._process = os.getpid()
            self._random = np.random.default_rng(
                [self.seed, zlib.crc32(pixels.data), *_worker_seed()]
            )
        mirror, zoom, turns, angle, face, *place = self._random.random(7)

        rotation = self.rotation if turns < self.rotation_share else "none"
        degrees = {"none": 0, "quarter": 90 * int(4 * angle), "any": 360 * angle}[rotation]
        least, greatest = self.scale
        zoom = least * (greatest / least) ** zoom
        motion = Motion.of(pixels, degrees, self.flip and mirror < 0.5, zoom)
        if self.size is None:
            return motion
        keep = motion.boxes(boxes, outlines)[0][int(face * len(boxes))] if len(boxes) else None
        return motion.cropped(self.size, np.array(place), keep)


def _worker_seed() -> tuple[int, ...]:
    """PyTorch's seed for this loader worker, which is new in each epoch."""
    loading = sys.modules.get("torch.utils.data")
    worker = loading.get_worker_info() if loading else None
    return (worker.seed,) if worker else ()
