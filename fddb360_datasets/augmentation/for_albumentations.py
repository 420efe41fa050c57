"""`RandomFisheye` as a step of an Albumentations pipeline."""

from typing import Any

import numpy as np
from albumentations import DualTransform

from fddb360_datasets.augmentation.labels import Warp
from fddb360_datasets.augmentation.transform import RandomTransform
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.geometry.arrays import checked_image
from fddb360_datasets.geometry.objects import Objects, in_view

if hasattr(DualTransform, "sample_parameters"):  # it refuses `get_params_dependent_on_data`
    raise Fddb360Error(
        "this release of AlbumentationsX has another interface for steps than Albumentations",
        "Use Albumentations 2.0.8, or call the transform's `apply` before or after your pipeline.",
    )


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
        moved = warp.objects(_objects(bboxes, shape))
        bboxes = bboxes.copy()
        if len(bboxes):
            top_left, sizes = moved.boxes[:, :2], moved.boxes[:, 2:]
            bboxes[:, :2] = top_left / warp.size
            bboxes[:, 2:4] = np.minimum((top_left + sizes) / warp.size, 1)
        return bboxes[in_view(moved.visible)]

    def apply_to_keypoints(self, keypoints: np.ndarray, warp: Warp, **_: Any) -> np.ndarray:
        """Albumentations counts from a pixel's centre, and drops the points outside the image."""
        keypoints = keypoints.copy()
        if len(keypoints):
            keypoints[:, :2] = np.nan_to_num(warp.points(keypoints[:, :2] + 0.5) - 0.5, nan=-1)
        return keypoints


def _objects(bboxes: Any, shape: tuple[int, ...]) -> Objects:
    """Read Albumentations' rows, which start with x1, y1, x2, y2 from 0 to 1."""
    if not len(bboxes):
        return Objects(np.empty((0, 4)))
    height, width = shape[:2]
    corners = bboxes[:, :4] * (width, height, width, height)
    return Objects(np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]))
