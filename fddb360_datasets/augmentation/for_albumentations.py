"""`RandomFisheye` as a step of an Albumentations pipeline."""

from typing import Any

import numpy as np
from albumentations import DualTransform

from fddb360_datasets.augmentation.labels import Warp
from fddb360_datasets.augmentation.transform import RandomTransform
from fddb360_datasets.geometry.objects import Objects, in_view
from fddb360_datasets.recipes.checks import checked_image


class Fisheye(DualTransform):
    """Moves the image, masks, boxes and keypoints. Boxes left half or less in view are dropped."""

    def __init__(self, transform: RandomTransform, p: float = 1.0) -> None:
        super().__init__(p=p)
        self.transform = transform

    def get_params_dependent_on_data(self, params: dict, data: dict) -> dict[str, Warp]:
        pixels = checked_image(data["image"] if "image" in data else data["images"][0], "image")
        objects = _objects(data.get("bboxes", []), pixels.shape)
        return {"warp": self.transform.draw(pixels, objects)}

    def apply(self, image: np.ndarray, warp: Warp, **_: Any) -> np.ndarray:
        return warp.image(image)

    def apply_to_mask(self, mask: np.ndarray, warp: Warp, **_: Any) -> np.ndarray:
        return warp.mask(mask)

    def apply_to_bboxes(self, bboxes: np.ndarray, warp: Warp, shape: Any, **_: Any) -> np.ndarray:
        moved, bboxes = warp.objects(_objects(bboxes, shape)), bboxes.copy()
        if len(bboxes):
            low, sides = moved.boxes[:, :2], moved.boxes[:, 2:]
            bboxes[:, :2], bboxes[:, 2:4] = (
                low / warp.size,
                np.minimum((low + sides) / warp.size, 1),
            )
        return bboxes[in_view(moved.visible)]

    def apply_to_keypoints(self, keypoints: np.ndarray, warp: Warp, **_: Any) -> np.ndarray:
        """Albumentations counts from a pixel's centre, and drops the points outside the image."""
        keypoints = keypoints.copy()
        if len(keypoints):
            keypoints[:, :2] = np.nan_to_num(warp.points(keypoints[:, :2] + 0.5) - 0.5, nan=-1)
        return keypoints


def _objects(bboxes: Any, shape: tuple[int, ...]) -> Objects:
    """From corners that run from 0 to 1, with labels after them."""
    if not len(bboxes):
        return Objects(np.empty((0, 4)))
    low, high = bboxes[:, :2] * shape[1::-1], bboxes[:, 2:4] * shape[1::-1]
    return Objects(np.hstack([low, high - low]))
