"""The cascade's detectors: RGB image in, N × 5 rows of x, y, w, h and score out."""

from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np

from fddb360_datasets.baselines.cascade import lens
from fddb360_datasets.baselines.cascade.boxes import merged, reshaped
from fddb360_datasets.baselines.cascade.pose import turned
from fddb360_datasets.baselines.cascade.resampling import unwarped
from fddb360_datasets.baselines.cascade.search import flat_windows, lens_windows
from fddb360_datasets.baselines.cascade.storing import Model
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.synthesis.checks import checked_image

ZOOM = 0.85  # of the finest scale; it finds faces from about 30 pixels wide
YAWS = (0.0, -45.0, 45.0)  # what `cascade-pose` looks for
TURN_SHIFT = 0.27  # × sin(yaw): how many windows a turned face's features lie off its centre

GreyDetector = Callable[[np.ndarray], np.ndarray]


def cascade_detector(name: str, model: Model) -> Callable[[np.ndarray], np.ndarray]:
    finders: dict[str, GreyDetector] = {
        "cascade": in_poses(model, [0.0]),
        "cascade-pose": in_poses(model, YAWS),
        "cascade-lens": partial(_through_lens, model),
        "cascade-unwarp": partial(_unwarping, model),
    }

    def detect(image: np.ndarray) -> np.ndarray:
        grey = cv2.cvtColor(checked_image(image, "image"), cv2.COLOR_RGB2GRAY)
        return finders[name](grey).round(1)

    return detect


def in_poses(model: Model, yaws: Sequence[float]) -> GreyDetector:
    poses = [turned(model.cascade, yaw) for yaw in yaws]
    shapes = [model.box - [TURN_SHIFT * np.sin(np.radians(yaw)), 0, 0, 0] for yaw in yaws]

    def find(grey: np.ndarray) -> np.ndarray:
        windows = flat_windows(poses, grey, ZOOM)
        return merged(np.vstack(list(map(reshaped, windows, shapes))))

    return find


def _through_lens(model: Model, grey: np.ndarray) -> np.ndarray:
    side = _view_side(grey)
    windows = lens_windows(model.cascade, grey, ZOOM)
    return lens.view_boxes(merged(reshaped(windows, model.box)), side)


def _unwarping(model: Model, grey: np.ndarray) -> np.ndarray:
    side = _view_side(grey)
    patch = unwarped(grey)
    (windows,) = flat_windows([turned(model.cascade, 0)], patch, ZOOM * side / len(patch))
    windows[:, :4] /= len(patch)
    return lens.view_boxes(merged(reshaped(windows, model.box)), side)


def _view_side(grey: np.ndarray) -> int:
    height, width = grey.shape
    if height != width:
        raise Fddb360Error(f"a fisheye view is square, and this image is {width} × {height}.")
    return height
