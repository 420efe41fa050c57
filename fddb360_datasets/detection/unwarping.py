"""Letting a detector of ordinary photos read a fisheye frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from fddb360_datasets.detection.detector import Detector, DetectorFunction, Reloading, as_detector
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.detections.arrays import Detections
from fddb360_datasets.geometry.boxes import bounding_boxes, box_points, ellipses_in, trimmed
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.covering import Covering
from fddb360_datasets.lenses.paper import PaperWindow
from fddb360_datasets.lenses.window import Window
from fddb360_datasets.store.protocols import FDDB360_PROTOCOLS, checked_protocol

_kept_covering = lru_cache(maxsize=4)(Covering)  # each keeps its maps


def through_lens(
    detector: Detector | DetectorFunction,
    camera: Camera | None = None,
    *,
    protocol: str | None = None,
    window_fov: float | None = None,
    window_side: int | None = None,
) -> Detector:
    """A detector that cuts flat windows from a frame, detects in them, and carries the boxes back.

    A camera has overlapping windows, upright to gravity. An object that several show is reported
    once, with its `rotated` box and its direction. Scores and classes are kept.

    Args:
        detector: A `Detector`, or any function that one takes. A `batched` one gets all the
            windows of a frame in one call.
        camera: Frames may have any size of its shape. With None, the lens is FDDB-360's: a frame
            is square, and has one window.
        protocol: With no camera, whose boxes to aim at: `paper` (the default), which carries a
            box's eight points, or `tight`, which carries the ellipse in it, as a camera does.
        window_fov: Degrees across each of a camera's windows, from 30 to 140. By default 90.
        window_side: Their side in pixels. By default it follows the frame's resolution.

    Example:
        >>> middle = through_lens(lambda flat: [[len(flat) / 2 - 10] * 2 + [20, 20, 0.9]])
        >>> middle(np.zeros((300, 300, 3), np.uint8)).boxes.round().tolist()
        [[140.0, 140.0, 20.0, 20.0]]
    """
    flat = as_detector(detector)
    if camera is None and (window_fov, window_side) != (None, None):
        raise Fddb360Error(f"the windows' field and side go with {argument('camera')}.")
    if not isinstance(camera, Camera | None):
        raise Fddb360Error(f"camera= takes a Camera, as from Camera.from_file, not {camera!r:.80}.")
    if camera and flat.flat_function:
        flat = replace(flat, function=flat.flat_function, flat_function=None)
    if lens_of(flat) or flat.flat_function:
        raise Fddb360Error(f"{flat.name} already looks through the lens.")
    if camera is None:
        protocol = checked_protocol(protocol, FDDB360_PROTOCOLS, "FDDB-360")
    elif protocol is not None:
        raise Fddb360Error(f"{argument('protocol')} is for FDDB-360's lens, not for a camera.")
    lens = ThroughLens(flat, camera, window_fov, window_side, tight=protocol == "tight")
    if camera:
        lens.windows(camera.size)  # refuses a bad field or side now
    return replace(flat.with_function(lens, "unwarped"), protocol=protocol)


@dataclass(frozen=True)
class ThroughLens:
    """The function of a detector that `through_lens` made."""

    flat: Detector
    camera: Camera | None = None
    window_fov: float | None = None
    window_side: int | None = None
    tight: bool = False

    def __call__(self, frame: np.ndarray) -> Detections:
        size = frame.shape[1], frame.shape[0]
        if self.camera is None:
            window = self.window(*size)
            return carried_back(self.flat(window.cut(frame)), window, self.tight)
        from fddb360_datasets.detection.merging import merged  # it loads Numba

        covering = self._covering(self.camera.resized(size))
        return merged(covering.windows, self.flat.each(covering.cut(frame)))

    def windows(self, frame_size: tuple[int, int]) -> Sequence[Window]:
        """The windows for frames of this width and height. Another shape is refused."""
        if self.camera is None:
            return [self.window(*frame_size)]
        return self._covering(self.camera.resized(frame_size)).windows

    def _covering(self, camera: Camera) -> Covering:
        return _kept_covering(camera, self.window_fov, self.window_side)

    def window(self, width: int, height: int) -> Window:
        """The one window of FDDB-360's lens."""
        if width != height:
            raise Fddb360Error(
                f"a view of FDDB-360's lens is square, and this image is {width} × {height}. "
                f"For another lens, give {argument('camera')}."
            )
        return PaperWindow.of_frame(width)


def lens_of(function: DetectorFunction) -> ThroughLens | None:
    """The `ThroughLens` that a detector consists of, if it does."""
    if isinstance(function, Detector):
        return lens_of(function.function)
    if isinstance(function, Reloading):
        return lens_of(function.loaded)
    return function if isinstance(function, ThroughLens) else None


def carried_back(found: Detections, window: Window, tight: bool = False) -> Detections:
    """Detections in a window's flat picture, as boxes in its frame. Those outside it go."""
    inside = trimmed(found.boxes, window.size)
    points = ellipses_in(found.boxes) if tight else box_points(inside)
    boxes = bounding_boxes(window.to_frame(points))
    return found.with_boxes(boxes.round(1)).only(inside[:, 2:].min(axis=1) > 0)
