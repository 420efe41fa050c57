"""`RandomFisheye` as a step of a torchvision v2 pipeline."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

from fddb360_datasets.augmentation.transform import RandomTransform
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.geometry.arrays import checked_image
from fddb360_datasets.geometry.objects import Objects, in_view

_XYWH = tv_tensors.BoundingBoxFormat.XYWH
_KEYPOINTS = getattr(tv_tensors, "KeyPoints", ())  # new in torchvision 0.23

if not hasattr(v2.Transform, "make_params"):
    raise Fddb360Error(
        "this step needs torchvision 0.21 or newer",
        "Upgrade torchvision, or call the transform's `apply` before or after your pipeline.",
    )


class Fisheye(v2.Transform):
    """Moves the image, masks, boxes and keypoints.

    With a mask for each box, the box bounds it. One left half or less in view gets no area.
    """

    def __init__(self, transform: RandomTransform) -> None:
        super().__init__()
        self.random = transform

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        def first(kind: Any) -> Any:
            return next((each for each in flat_inputs if isinstance(each, kind)), None)

        image = next((each for each in flat_inputs if _is_image(each)), None)
        if image is None:
            raise Fddb360Error(
                "RandomFisheye got no image", "Pass the image along with its labels."
            )
        boxes, masks = first(tv_tensors.BoundingBoxes), first(tv_tensors.Mask)
        objects = Objects(np.empty((0, 4)) if boxes is None else _xywh(boxes))
        return {"warp": self.random.draw(_pixels(image), objects), "masks": masks}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        warp, masks = params["warp"], params["masks"]
        height_width = warp.size[::-1]
        if isinstance(inpt, Image.Image):
            return Image.fromarray(warp.image(_pixels(inpt)))
        if _is_image(inpt):
            image = torch.from_numpy(warp.image(_pixels(inpt))).permute(2, 0, 1)
            return tv_tensors.Image(image) if isinstance(inpt, tv_tensors.Image) else image
        if isinstance(inpt, tv_tensors.Mask):
            moved = [warp.mask(mask) for mask in inpt.numpy().reshape(-1, *inpt.shape[-2:])]
            shape = *inpt.shape[:-2], *height_width
            return tv_tensors.Mask(np.reshape(moved, shape), dtype=inpt.dtype)
        if isinstance(inpt, tv_tensors.BoundingBoxes):
            mask_per_box = masks is not None and masks.shape[:-2] == (len(inpt),)
            objects = Objects(_xywh(inpt), masks=list(masks.numpy()) if mask_per_box else None)
            objects = objects.carried(warp.points, warp.size)
            boxes = torch.from_numpy(objects.boxes * in_view(objects.visible)[:, None])
            boxes = v2.functional.convert_bounding_box_format(boxes, _XYWH, inpt.format)
            return tv_tensors.wrap(_like(inpt, boxes), like=inpt, canvas_size=height_width)
        if isinstance(inpt, _KEYPOINTS):  # they count from a pixel's centre
            points = np.nan_to_num(warp.points(inpt.numpy().reshape(-1, 2) + 0.5) - 0.5, nan=-1)
            moved_points = _like(inpt, torch.from_numpy(points).reshape(inpt.shape))
            return tv_tensors.wrap(moved_points, like=inpt, canvas_size=height_width)
        raise Fddb360Error(
            f"RandomFisheye cannot move a {type(inpt).__name__}",
            "Pass one image, with its BoundingBoxes, Mask and KeyPoints.",
        )


def _is_image(value: Any) -> bool:
    return isinstance(value, Image.Image | tv_tensors.Image) or type(value) is torch.Tensor


def _pixels(image: Any) -> np.ndarray:
    return checked_image(image.movedim(0, -1) if torch.is_tensor(image) else image, "image")


def _xywh(boxes: Any) -> np.ndarray:
    if boxes.shape[-1] != 4:
        raise Fddb360Error("RandomFisheye got rotated boxes", "Give it upright ones.")
    plain = boxes.as_subclass(torch.Tensor).double()
    return v2.functional.convert_bounding_box_format(plain, boxes.format, _XYWH).numpy()


def _like(given: Any, values: torch.Tensor) -> torch.Tensor:
    """Cast `values` to the type of `given`, rounded if that holds integers."""
    return (values if given.is_floating_point() else values.round()).to(given.dtype)
