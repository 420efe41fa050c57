"""`Detector`: a function from an image to detections, with what a fair score needs to know."""

import traceback
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from PIL.Image import Image

from fddb360_datasets import limits
from fddb360_datasets.detection.photos import FDDB, Photos
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.detections.arrays import Detections, read_output
from fddb360_datasets.geometry.arrays import checked_image
from fddb360_datasets.store.splits import checked_folds

DetectorFunction = Callable[[Any], Any]  # of an image, or of a list of images


class UnusableOutputError(Fddb360Error):
    """A detector's function returned something that is not detections."""


@dataclass(frozen=True)
class Detector:
    """A callable from an RGB image to `Detections`. Wrappers take one and return another.

    Attributes:
        function: Takes H × W × 3 RGB uint8. It returns N × 5 rows of x, y, width, height and
            score in pixels, `(boxes, scores)`, None, or what torchvision, Transformers or
            Ultralytics return for one image.
        name: What a leaderboard calls it.
        training_folds: The folds that it was trained on. Empty for none; None if unknown.
        training_photos: Whose folds those are, if not FDDB's.
        fitted_folds: The folds that `fit_boxes` used.
        fitted_photos: Whose folds those are.
        files: The code and weights that it was loaded from, which no output may replace.
        protocol: The protocol whose boxes a wrapper made it aim at; None if none did.
        batched: Whether `function` takes a list of images, and returns a result for each.
        flat_function: If FDDB-360's lens is built into `function`, its form for ordinary photos.
        any_size: Whether `function` searches an image of any size at its own scale. Through a
            camera it then gets whole strips, not tiles.

    Example:
        >>> guess = Detector(lambda image: [[10, 20, 30, 40, 0.9]], "guess", training_folds=())
        >>> guess(np.zeros((64, 64, 3), np.uint8)).boxes.tolist()
        [[10.0, 20.0, 30.0, 40.0]]
    """

    function: DetectorFunction
    name: str
    training_folds: tuple[int, ...] | None = None
    training_photos: Photos = field(default=FDDB, repr=False)
    fitted_folds: tuple[int, ...] = ()
    fitted_photos: Photos = field(default=FDDB, repr=False)
    files: tuple[Path, ...] = field(default=(), repr=False)
    protocol: str | None = None
    batched: bool = False
    flat_function: DetectorFunction | None = field(default=None, repr=False)
    any_size: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        if self.training_folds is not None:
            folds = checked_folds(self.training_folds, argument("training_folds"))
            object.__setattr__(self, "training_folds", folds)

    def __call__(self, image: ArrayLike | Image) -> Detections:
        """Detect in one H × W × 3 RGB uint8 array or PIL image."""
        return self.each([image])[0]

    def each(self, images: Sequence[ArrayLike | Image]) -> list[Detections]:
        """Detect in several images: in one call of the function, if it is `batched`."""
        arrays = [checked_image(np.asarray(image), "image", limits.FRAME_SIDE) for image in images]
        if not self.batched:
            return [_checked(self.function(array)) for array in arrays]
        outputs = self.function(arrays)
        if isinstance(outputs, Mapping) or not isinstance(outputs, Sized):
            raise UnusableOutputError(f"expected a result for each image, not {outputs!r:.80}")
        if len(outputs) != len(arrays):
            raise UnusableOutputError(f"found {len(outputs)} results for {len(arrays)} images")
        return list(map(_checked, cast(Sequence, outputs)))

    def with_function(self, function: DetectorFunction, how: str) -> "Detector":
        """What a wrapper returns: the same history, with a function of one image."""
        name = f"{self.name}, {how}"
        return replace(self, function=function, name=name, batched=False, flat_function=None)


def _checked(output: Any) -> Detections:
    try:
        found = read_output(output)
    except Fddb360Error as error:
        raise UnusableOutputError(error.cause, error.remedy) from None
    if len(found) > limits.DETECTIONS_PER_IMAGE:
        raise UnusableOutputError(
            f"found {len(found):,} detections; the limit is {limits.DETECTIONS_PER_IMAGE:,}"
        )
    rows = found.rows
    if (bad := ~np.isfinite(rows).all(axis=1) | (rows[:, 2:4] < 0).any(axis=1)).any():
        raise UnusableOutputError(
            f"the detection {rows[bad][0].tolist()} holds NaN, infinity or a negative size"
        )
    # A function may write its next answer into the same array.
    return replace(found, rows=rows.copy())


def as_detector(detector: Detector | DetectorFunction) -> Detector:
    """A bare function gets its own name, and its training is unknown."""
    if isinstance(detector, Detector):
        return detector
    if not callable(detector):
        raise Fddb360Error(
            f"a detector is a function of an image, not {detector!r:.80}",
            "To get a built-in one by its name, call load_detector.",
        )
    return Detector(detector, getattr(detector, "__name__", type(detector).__name__))


class Reloading:
    """The function that `load(*arguments)` returns. Another process loads its own copy."""

    def __init__(self, load: Callable[..., DetectorFunction], *arguments: object) -> None:
        self._recipe = load, *arguments
        self.loaded = load(*arguments)

    def __call__(self, image: Any) -> Any:
        return (self.loaded.function if isinstance(self.loaded, Detector) else self.loaded)(image)

    def __reduce__(self) -> tuple[type, tuple]:
        return Reloading, self._recipe


def explained(error: BaseException) -> str:
    """An exception from a user's code on one line, with the place where it was raised."""
    package = str(Path(__file__).parents[1])
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if "importlib" not in frame.filename and not frame.filename.startswith(package)
    ]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
