"""Letting a detector of ordinary photos read a fisheye frame."""

from dataclasses import dataclass, replace

import numpy as np

from fddb360_datasets.detection.detector import Detector, DetectorFunction, Reloading, as_detector
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.arrays import Detections
from fddb360_datasets.lenses.paper_window import PaperWindow
from fddb360_datasets.lenses.window import Window
from fddb360_datasets.synthesis.annotations import bounding_boxes, box_points


def through_lens(detector: Detector | DetectorFunction) -> Detector:
    """A detector that unwarps each frame, detects in the flat picture, and carries the boxes back.

    The lens is FDDB-360's, so a frame is square and its disc fills it. Each box is carried by its
    eight points, as the ground truth's were. Scores and classes are kept.

    Args:
        detector: A `Detector`, or any function that one takes.

    Example:
        >>> middle = through_lens(lambda flat: [[len(flat) / 2 - 10] * 2 + [20, 20, 0.9]])
        >>> middle(np.zeros((300, 300, 3), np.uint8)).boxes.round().tolist()
        [[140.0, 140.0, 20.0, 20.0]]
    """
    flat = as_detector(detector)
    if lens_of(flat):
        raise Fddb360Error(f"{flat.name} already looks through the lens.")
    return replace(flat, function=ThroughLens(flat), name=f"{flat.name}, unwarped")


@dataclass(frozen=True)
class ThroughLens:
    """The function of a detector that `through_lens` made."""

    flat: Detector

    def __call__(self, frame: np.ndarray) -> Detections:
        window = self.window(frame.shape[1], frame.shape[0])
        return carried_back(self.flat(window.cut(frame)), window)

    def window(self, width: int, height: int) -> Window:
        if width != height:
            raise Fddb360Error(f"a fisheye view is square, and this image is {width} × {height}.")
        return PaperWindow.of_frame(width)


def lens_of(function: DetectorFunction) -> ThroughLens | None:
    """The `ThroughLens` that a detector consists of, if it does."""
    if isinstance(function, Detector):
        return lens_of(function.function)
    if isinstance(function, Reloading):
        return lens_of(function.loaded)
    return function if isinstance(function, ThroughLens) else None


def carried_back(found: Detections, window: Window) -> Detections:
    """Detections in a window's flat picture, as boxes in its frame. Those outside it go."""
    low = found.boxes[:, :2].clip(0, window.size)
    sizes = (found.boxes[:, :2] + found.boxes[:, 2:]).clip(0, window.size) - low
    boxes = bounding_boxes(window.to_frame(box_points(np.hstack([low, sizes]))))
    return found.with_boxes(boxes.round(1)).only(sizes.min(axis=1) > 0)
