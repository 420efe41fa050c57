"""`RandomFisheye` as a step in the real Albumentations and torchvision."""

import pickle
import sys

import albumentations as A
import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors as tv
from torchvision.transforms import v2

from fddb360_datasets import Camera, Fddb360Error, RandomFisheye

CEILING = Camera.ideal("equidistant", mount="ceiling")
BOXES = np.array([[20.0, 30, 50, 60], [100, 20, 40, 80]])


def scene():
    """Each of BOXES holds an ellipse in a colour channel of its own."""
    grid = np.stack(np.meshgrid(np.arange(160), np.arange(120)), axis=-1) + 0.5
    image = np.zeros((120, 160, 3), np.uint8)
    for channel, box in enumerate(BOXES):
        image[np.linalg.norm((grid - box[:2]) / box[2:] - 0.5, axis=-1) < 0.5, channel] = 255
    return image


def masks_in(image):
    return (np.moveaxis(np.asarray(image), -1, 0)[:2] > 127).astype(np.uint8)


def assert_on_their_pixels(image, boxes, channels):
    assert len(boxes)
    for box, channel in zip(boxes, channels, strict=True):
        assert box == pytest.approx(cv2.boundingRect(masks_in(image)[int(channel)]), abs=3)


def assert_same_shape(mask, other):
    assert np.sum(mask != other) <= 0.06 * other.sum() + 20


def marked():
    """The scene, with a blue mark on the pixel in column 45 and row 60."""
    image = scene()
    image[58:63, 43:48, 2] = 255
    return image


def mark_in(image):
    moments = cv2.moments(np.ascontiguousarray(np.asarray(image)[..., 2]))
    return pytest.approx(np.divide([moments["m10"], moments["m01"]], moments["m00"]), abs=0.2)


@pytest.mark.parametrize("seed", range(4))
def test_in_an_albumentations_pipeline(seed):
    fisheye = RandomFisheye(CEILING, seed, size=(200, 150)).for_albumentations()
    steps = [A.HorizontalFlip(p=1), fisheye, A.VerticalFlip(p=1)]
    pipeline = A.Compose(steps, A.BboxParams("coco", ["labels"]), A.KeypointParams("xy"))
    pipeline = pickle.loads(pickle.dumps(pipeline))
    mask = masks_in(scene())[0]
    out = pipeline(image=marked(), bboxes=BOXES[:1], labels=[0], keypoints=[[45, 60]], mask=mask)
    assert_on_their_pixels(out["image"], out["bboxes"], out["labels"])
    assert_same_shape(out["mask"], masks_in(out["image"])[0])
    assert out["keypoints"][0] == mark_in(out["image"])
    assert not len(pipeline(image=scene(), bboxes=[], labels=[], keypoints=[])["bboxes"])


@pytest.mark.parametrize("seed", range(4))
def test_in_a_torchvision_pipeline(seed):
    fisheye = RandomFisheye(CEILING, seed, size=(200, 150)).for_torchvision()
    steps = [v2.ToImage(), v2.RandomHorizontalFlip(1), fisheye, v2.RandomVerticalFlip(1)]
    pipeline = v2.Compose([*steps, v2.ConvertBoundingBoxFormat("XYWH"), v2.SanitizeBoundingBoxes()])
    corners = torch.tensor(BOXES).reshape(2, 2, 2).cumsum(1).reshape(2, 4)

    def target(count):
        return {
            "boxes": tv.BoundingBoxes(corners[:count], format="XYXY", canvas_size=(120, 160)),
            "labels": torch.arange(count),
            "masks": tv.Mask(masks_in(scene())[:count]),
        }

    image, moved = pipeline(Image.fromarray(scene()), target(2))
    image = image.permute(1, 2, 0)
    assert_on_their_pixels(image, moved["boxes"].tolist(), moved["labels"])
    for mask, channel in zip(moved["masks"].numpy(), moved["labels"], strict=True):
        assert_same_shape(mask, masks_in(image)[channel])
    assert pipeline(Image.fromarray(scene()), target(0))[1]["masks"].shape == (0, 150, 200)


@pytest.mark.parametrize("seed", range(4))
def test_torchvisions_keypoints(seed):
    fisheye = RandomFisheye(CEILING, seed, size=(200, 150)).for_torchvision()
    pipeline = v2.Compose([v2.RandomHorizontalFlip(1), fisheye, v2.RandomVerticalFlip(1)])
    box = tv.BoundingBoxes(BOXES[:1], format="XYWH", canvas_size=(120, 160))
    point = tv.KeyPoints([[45.0, 60.0]], canvas_size=(120, 160))
    image, point, _ = pipeline(Image.fromarray(marked()), point, box)
    assert point[0].tolist() == mark_in(image)


def test_what_torchvisions_step_cannot_move_is_refused():
    step = RandomFisheye(CEILING).for_torchvision()
    image = v2.functional.to_image(scene())
    rotated = tv.BoundingBoxes([[20.0, 30, 50, 60, 10]], format="XYWHR", canvas_size=(120, 160))
    for inputs, message in [
        ([tv.Mask(masks_in(scene()))], "got no image"),
        ([image, rotated], "got rotated boxes"),
        ([image, tv.Video(image[None])], "cannot move a Video"),
    ]:
        with pytest.raises(Fddb360Error, match=message):
            step(*inputs)


def test_releases_with_another_interface_are_refused_by_name(monkeypatch):
    monkeypatch.setattr(A.DualTransform, "sample_parameters", None, raising=False)
    monkeypatch.delattr(v2.Transform, "make_params")
    for step, message in [("for_albumentations", "2.0.8"), ("for_torchvision", "0.21 or newer")]:
        monkeypatch.delitem(sys.modules, f"fddb360_datasets.augmentation.{step}", raising=False)
        with pytest.raises(Fddb360Error, match=message):
            getattr(RandomFisheye(CEILING), step)()
