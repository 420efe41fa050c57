"""Letting a detector of ordinary photos read a fisheye frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from types import NoneType
from typing import Any

import numpy as np

from fddb360_datasets.detection.detector import Detector, DetectorFunction, Reloading, as_detector
from fddb360_datasets.detection.merging import merged
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.detections.arrays import Detections
from fddb360_datasets.geometry.boxes import bounding_boxes, box_points, ellipses_in, trimmed
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.covering import WHOLE, covering_windows
from fddb360_datasets.lenses.disc import with_lit_field
from fddb360_datasets.lenses.panorama import cut_all
from fddb360_datasets.lenses.paper import PaperWindow
from fddb360_datasets.lenses.window import Window
from fddb360_datasets.store.protocols import FDDB360_PROTOCOLS, checked_protocol


def through_lens(
    detector: Detector | DetectorFunction,
    camera: Camera | None = None,
    *,
    protocol: str | None = None,
    window_fov: float | None = None,
    window_side: int | None = None,
) -> Detector:
    """A detector that cuts flat windows from a frame, detects in them, and carries the boxes back.

    A camera's windows are overlapping tiles of a panorama that is upright to gravity, and a flat
    window at each pole in view. An object that several show is reported once, with its `rotated`
    box and its direction. Scores and classes are kept.

    Args:
        detector: A `Detector`, or any function that one takes. A `batched` one gets all the
            windows of a frame in one call.
        camera: Its mount must have been stated. Frames may have any size of its shape. If its field
            was not stated, the first frame that is lit past the default widens it. With None, the
            lens is FDDB-360's: a frame is square, and has one window.
        protocol: With no camera, whose boxes to aim at: `paper` (the default), which carries a
            box's eight points, or `tight`, which carries the ellipse in it, as a camera does.
        window_fov: Degrees across each tile, from 30 to 140, or 360 for whole strips. By default
            80, but 360 for a detector that takes `any_size`.
        window_side: Pixels across each tile, or across 90° of a whole strip. By default it
            follows the frame's resolution.

    Example:
        >>> middle = through_lens(lambda flat: [[len(flat) / 2 - 10] * 2 + [20, 20, 0.9]])
        >>> middle(np.zeros((300, 300, 3), np.uint8)).boxes.round().tolist()
        [[140.0, 140.0, 20.0, 20.0]]
    """
    flat = as_detector(detector)
    if type(camera) not in COVERINGS:
        raise Fddb360Error(f"camera= takes a Camera, as from Camera.from_file, not {camera!r:.80}")
    if camera is None:
        if (window_fov, window_side) != (None, None):
            raise Fddb360Error(
                f"the windows' field and side go with {argument('camera')}",
                "Give one, or omit them.",
            )
        protocol = checked_protocol(protocol, FDDB360_PROTOCOLS, "FDDB-360")
    elif protocol is not None:
        raise Fddb360Error(
            f"{argument('protocol')} is for FDDB-360's lens, not for a camera", "Omit it."
        )
    elif isinstance(camera, Camera) and not camera.mount_stated:
        raise Fddb360Error(
            f"the mount of {camera.source} is not stated, so its frames cannot be set upright",
            f"Give {argument('mount')}: wall, ceiling, table, or degrees above the horizon.",
        )
    else:
        window_fov = WHOLE if flat.any_size and window_fov is None else window_fov
        flat = replace(flat, function=flat.flat_function or flat.function, flat_function=None)
        _windows(camera, camera.size, window_fov, window_side)  # refuses a bad field or side now
    if lens_of(flat) or flat.flat_function:
        raise Fddb360Error(f"{flat.name} already looks through the lens", "Run it as it is.")
    lens = ThroughLens(flat, camera, window_fov, window_side, tight=protocol == "tight")
    return replace(flat.with_function(lens, "unwarped"), protocol=protocol)


@dataclass(eq=False)
class ThroughLens:
    """The function of a detector that `through_lens` made."""

    flat: Detector
    camera: Camera | None = None
    window_fov: float | None = None
    window_side: int | None = None
    tight: bool = False

    def __call__(self, frame: np.ndarray) -> Detections:
        size = frame.shape[1], frame.shape[0]
        if not isinstance(self.camera, Camera):
            (window,) = self.windows(size)
            return carried_back(self.flat(window.cut(frame)), window, self.tight)
        self.camera = with_lit_field(self.camera, frame)
        windows = self.windows(size)
        return merged(windows, self.flat.each(cut_all(windows, frame)))

    def windows(self, frame_size: tuple[int, int]) -> Sequence[Any]:
        """The windows for frames of this width and height. Another shape is refused."""
        return _windows(self.camera, frame_size, self.window_fov, self.window_side)


def paper_window(width: int, height: int) -> PaperWindow:
    """The one window of FDDB-360's lens, in a frame of this size."""
    if width != height:
        raise Fddb360Error(
            f"a view of FDDB-360's lens is square, and this image is {width} × {height}",
            f"For another lens, give {argument('camera')}.",
        )
    return PaperWindow.of_frame(width)


# By the type of a lens: its windows, from the lens, the frame's size, and the field and side that
# were asked for. None is FDDB-360's lens. Only a camera has several, whose boxes are merged.
COVERINGS: dict[type, Callable[..., Sequence[Window]]] = {
    NoneType: lambda _, size, fov, side: [paper_window(*size)],
    Camera: lambda camera, size, fov, side: covering_windows(camera.resized(size), fov, side),
}


@lru_cache(maxsize=4)
def _windows(lens: Any, *arguments: Any) -> Sequence[Window]:
    return COVERINGS[type(lens)](lens, *arguments)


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
