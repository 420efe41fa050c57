"""The cascade's detectors: RGB image in, N × 5 rows of x, y, w, h and score out."""

from collections.abc import Mapping
from functools import partial

import cv2
import numpy as np

from fddb360_datasets.baselines.cascade.merging import detections
from fddb360_datasets.baselines.cascade.model import Cascade, symmetric
from fddb360_datasets.baselines.cascade.model_file import Model
from fddb360_datasets.baselines.cascade.pose import turned
from fddb360_datasets.baselines.cascade.search import flat_windows, lens_windows
from fddb360_datasets.detection.detector import Detector, DetectorFunction
from fddb360_datasets.detection.fitting import reshaped
from fddb360_datasets.detection.unwarping import ThroughLens, carried_back, paper_window
from fddb360_datasets.formats.detections.arrays import Detections
from fddb360_datasets.geometry.arrays import checked_image
from fddb360_datasets.lenses.paper import DISC_RADIUS

ZOOM = 0.85  # of the finest scale; it finds faces from about 30 pixels wide

# Yaw and pitch in degrees -> the weight of its margins, which are lower on a face that has turned.
Poses = Mapping[tuple[float, float], float]
UPRIGHT: Poses = {(0, 0): 1.0}
TURNED: Poses = {
    **UPRIGHT,
    **{(yaw, 0): 1.4 for yaw in (-60, -45, 45, 60)},
    **{(0, pitch): 1.0 for pitch in (-25, 25)},
}


def cascade_detector(name: str, model: Model) -> DetectorFunction:
    """The function of the detector with this name."""
    cascade, box = symmetric(model.cascade), model.box.copy()
    box[0] = (1 - box[2]) / 2  # a symmetric cascade centres its windows on a face
    if name in ("cascade", "cascade-pose"):
        return _in_poses(cascade, box, UPRIGHT if name == "cascade" else TURNED, ZOOM)
    # The flat picture is larger than its frame, and is searched at as many pixels.
    lens = ThroughLens(Detector(_in_poses(cascade, box, UPRIGHT, ZOOM * DISC_RADIUS), name))
    return lens if name == "cascade-unwarp" else partial(_in_disc, cascade, box)


def _in_poses(cascade: Cascade, box: np.ndarray, poses: Poses, zoom: float) -> DetectorFunction:
    layouts, places = zip(*(turned(cascade, *pose) for pose in poses), strict=True)

    def find(image: np.ndarray) -> np.ndarray:
        found = flat_windows(cascade, layouts, _grey(image), zoom)
        faces = [
            reshaped(windows, box + np.append(place, [0, 0])) * [1, 1, 1, 1, weight]
            for windows, place, weight in zip(found, places, poses.values(), strict=True)
        ]
        return detections(np.vstack(faces)).round(2)

    return find


def _in_disc(cascade: Cascade, box: np.ndarray, image: np.ndarray) -> np.ndarray:
    grey = _grey(image)
    window = paper_window(*grey.shape[::-1])
    found = detections(reshaped(lens_windows(cascade, grey, ZOOM), box))
    found[:, :4] *= window.size[0]
    return carried_back(Detections(found), window).rows.round(2)


def _grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(checked_image(image, "image"), cv2.COLOR_RGB2GRAY)
