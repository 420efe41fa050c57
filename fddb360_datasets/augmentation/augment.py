"""The paper's augmentation."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

import numpy as np

from fddb360_datasets.augmentation.affine import Affine
from fddb360_datasets.augmentation.labels import KeypointFormat
from fddb360_datasets.augmentation.transform import RandomTransform
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.geometry.objects import Objects


@dataclass
class Augment(RandomTransform):
    """The paper's augmentation: random flips, rescaling and quarter turns.

    Give it to `Dataset.with_transform`, or call `apply` on arrays. Every call draws afresh, and
    copies in other processes draw differently. In a PyTorch `DataLoader` worker the draws also
    follow that worker's seed, so epochs differ and `torch.manual_seed` repeats a run.

    Attributes:
        seed: Fixes the draws.
        flip: Mirror half of the images, left to right.
        scale: The least and greatest zoom, drawn evenly on a log scale.
        rotation: "quarter" (0°, 90°, 180° or 270°), "any" angle, or "none".
        rotation_share: The share of images that draw a rotation; the others stay upright.
        size: Crop or pad to this side in pixels, so that images stack; None keeps the whole image.
            The crop holds one object, chosen at random.
        flip_keypoints: For each keypoint, the one that it becomes in a mirror, such as
            `[1, 0, 2]` for two eyes and a nose. Without it, images with keypoints are not
            mirrored, since a left eye would be labelled as a right one.
        keypoint_format: "xy", or "xyv" with COCO's flags. It is needed only for flat lists whose
            length fits both.

    Example:
        >>> image = np.zeros((300, 400, 3), np.uint8)
        >>> Augment(seed=0, size=256).apply(image, [[100, 80, 60, 90]]).image.shape
        (256, 256, 3)
    """

    seed: int = 0
    _: KW_ONLY
    flip: bool = True
    scale: tuple[float, float] = (2 / 3, 3 / 2)
    rotation: Literal["none", "quarter", "any"] = "quarter"
    rotation_share: float = 1.0
    size: int | None = None
    flip_keypoints: Sequence[int] | None = None
    keypoint_format: KeypointFormat = None

    def __post_init__(self) -> None:
        self._start(self.seed)
        if np.shape(self.scale) != (2,) or not 0 < self.scale[0] <= self.scale[1] < math.inf:
            raise Fddb360Error(f"scale is (least, greatest), both above 0, not {self.scale!r}")
        if self.rotation not in ("none", "quarter", "any"):
            raise Fddb360Error(f'rotation is "none", "quarter" or "any", not {self.rotation!r}')
        if not 0 <= self.rotation_share <= 1:
            raise Fddb360Error(f"rotation_share is from 0 to 1, not {self.rotation_share!r}")
        if self.size is not None and not (isinstance(self.size, int) and self.size > 0):
            raise Fddb360Error(f"size is one side in pixels, or None, not {self.size!r}")
        order = self.flip_keypoints
        if order is not None and (np.ndim(order) != 1 or sorted(order) != [*range(len(order))]):
            raise Fddb360Error(f"flip_keypoints lists each keypoint's number once, not {order!r}")

    def draw(self, pixels: np.ndarray, objects: Objects, has_keypoints: bool = False) -> Affine:
        flip, zoom, turns, angle, chosen, *place = self._generator(pixels).random(7)
        rotation = self.rotation if turns < self.rotation_share else "none"
        degrees = {"none": 0, "quarter": 90 * int(4 * angle), "any": 360 * angle}[rotation]
        least, greatest = self.scale
        mirror = self.flip and flip < 0.5 and not (has_keypoints and self.flip_keypoints is None)
        warp = Affine.of(pixels, degrees, mirror, least * (greatest / least) ** zoom)
        if mirror:
            warp = replace(warp, keypoint_order=self.flip_keypoints)
        if self.size is None:
            return warp
        return warp.cropped(self.size, np.array(place), objects, int(chosen * len(objects)))
