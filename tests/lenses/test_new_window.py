"""A new kind of window is one module, as `Squeezed` might be, and one line in `COVERINGS`."""

from dataclasses import dataclass

import cv2
import numpy as np
import pytest
from PIL import Image

from fddb360_datasets import Objects, Window, through_lens
from fddb360_datasets.augmentation.labels import objects_of, warped_frame
from fddb360_datasets.augmentation.random_fisheye import WindowWarp
from fddb360_datasets.detection.unwarping import COVERINGS, lens_of
from fddb360_datasets.recipes.labels import traced
from fddb360_datasets.recipes.patch_recipe import objects_in_patch
from fddb360_datasets.sheets.camera import draw_windows, window_tiles

BOX, IN_FRAME = [20, 10, 40, 30], [70, 10, 20, 30]


@dataclass(frozen=True)
class Squeezed(Window):
    """The picture is mirrored, and half as wide in the frame."""

    width: int
    height: int

    size = property(lambda self: (2 * self.width, self.height))
    frame_size = property(lambda self: (self.width, self.height))

    def to_frame(self, points):
        return points * (-0.5, 1) + (self.width, 0)

    def to_flat(self, points):
        return (points - (self.width, 0)) * (-2, 1)

    def paste(self, picture):
        return cv2.resize(picture[:, ::-1], self.frame_size, interpolation=cv2.INTER_AREA)

    def cut(self, frame):
        return frame[:, ::-1].repeat(2, axis=1)


class SqueezingLens:
    size = 100, 100


WINDOW = Squeezed(100, 100)
PHOTO = np.zeros((100, 200, 3), np.uint8)
PHOTO[10:40, 20:60] = 255


def white_box(image):
    return list(cv2.boundingRect(np.ascontiguousarray(image[..., 0])))


@pytest.fixture
def detector(monkeypatch):
    monkeypatch.setitem(COVERINGS, SqueezingLens, lambda lens, size, fov, side: [Squeezed(*size)])
    return through_lens(lambda flat: [[*white_box(flat), 0.9]], SqueezingLens())


def test_a_transform_moves_pixels_and_labels_through_it():
    objects = objects_of(PHOTO, [BOX], keypoints=[[[20, 10]]], masks=[PHOTO[..., 0]])
    frame = warped_frame(PHOTO, objects, WindowWarp(WINDOW))
    assert frame.boxes.tolist() == [white_box(frame.image)] == [IN_FRAME]
    assert frame.keypoints.tolist() == [[[90, 10]]]
    assert np.array_equal(frame.objects.masks[0], frame.image[..., 0])


def test_a_recipe_labels_a_frame_through_it():
    objects = traced(Objects(np.array([BOX, [180, 50, 80, 20]], float)), (300, 100))
    shown = objects_in_patch(objects, WINDOW, np.array([[0, 0]]))
    assert shown.boxes.tolist() == [IN_FRAME, [0, 50, 10, 20]]
    assert (shown.visible.tolist(), shown.ignored.tolist()) == ([1, 0.25], [False, True])


def test_a_detector_looks_through_it(detector):
    assert detector(WINDOW.paste(PHOTO)).rows.tolist() == [[*IN_FRAME, 0.9]]


def test_a_sheet_draws_it(detector):
    (window,) = lens_of(detector).windows((100, 100))
    picture = Image.new("RGB", (300, 300))
    draw_windows(picture, [window])
    drawn = np.asarray(picture).any(axis=2)
    assert drawn[0].all() and drawn[140:160, 140:160].any() and not drawn[20:120, 20:120].any()
    ((tile, caption),) = window_tiles([window.cut(WINDOW.paste(PHOTO))])
    assert (tile.width / tile.height, caption) == (2, "window 1, 200 x 100")
