"""Fitting a detector's box shape to a dataset's, with four constants."""

from dataclasses import dataclass, replace
from itertools import islice
from math import gcd

import numpy as np

from fddb360_datasets.detection.boxes import matched_shapes, reshaped
from fddb360_datasets.detection.detector import Detector, DetectorFunction, as_detector
from fddb360_datasets.detection.photos import photos_of
from fddb360_datasets.detection.unwarping import ThroughLens
from fddb360_datasets.detection.workers import find_faces
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath
from fddb360_datasets.formats.arrays import Detections
from fddb360_datasets.store.reading import open_store
from fddb360_datasets.store.splits import PATCHES
from fddb360_datasets.synthesis.annotations import bounding_boxes

IMAGES = 500  # about; they are spread over the folds, the photos and the patches
LEAST_MATCHES = 20


def fit_boxes(
    detector: Detector | DetectorFunction,
    dataset: StrPath | None = None,
    split: str = "cv_1",
    *,
    workers: int | None = 1,
) -> Detector:
    """A detector whose boxes are shifted and scaled to the shape of the dataset's.

    It is run on about 500 images outside `split`. The median shift and scale from its boxes to
    their faces' are then applied to every box. After `through_lens`, both happen in the flat
    picture, where one shape fits all places.

    Args:
        detector: A `Detector`, or any function that one takes.
        dataset: The dataset's folder. By default ./fddb360, else the one in the home.
        split: The split that it will be scored on. The fit uses every other built fold.
        workers: As for `detect`.

    Raises:
        Fddb360Error: No fold is left to fit on, or it finds fewer than 20 faces there.

    Example:
        >>> fitted = fit_boxes(through_lens(load_detector("yunet")), split="cv_1")  # doctest: +SKIP
        >>> fitted.fitted_folds  # doctest: +SKIP
        (3, 4, 5, 6, 7, 8, 9, 10)
    """
    detector, store = as_detector(detector), open_store(dataset)
    if detector.fitted_folds:
        raise Fddb360Error(f"the boxes of {detector.name} are already fitted.")
    scored = store.folds_of(split)
    folds = tuple(fold for fold in store.manifest.folds if fold not in scored)
    if not folds:
        raise Fddb360Error(
            f"no fold is left to fit boxes on: {split} takes all that {store.folder} has. "
            f"Build another fold, or choose a smaller {argument('split')}."
        )
    step = max(sum(store.manifest.folds[fold].images for fold in folds) // IMAGES, 1)
    while gcd(step, PATCHES) > 1:  # or some patches would never be taken
        step -= 1
    rows = list(islice(store.rows(folds), 0, None, step))

    lens = detector.function if isinstance(detector.function, ThroughLens) else None
    probe = replace(detector, function=_InWindow(lens)) if lens else detector
    found = find_faces(probe, rows, len(rows), workers)
    shapes = matched_shapes([*found.values()], [_whole_faces(row, lens) for row in rows])
    if len(shapes) < LEAST_MATCHES:
        raise Fddb360Error(
            f"cannot fit the boxes of {detector.name}: they lie on {len(shapes)} faces in "
            f"{len(rows)} images of fold {', '.join(map(str, folds))}, and a fit needs "
            f"{LEAST_MATCHES}. Check that it returns x, y, width and height in the image's pixels."
        )
    shape = tuple(np.median(shapes, axis=0).round(3).tolist())
    function: DetectorFunction = Reshaped(detector, shape)
    if lens:
        function = replace(lens, flat=replace(lens.flat, function=Reshaped(lens.flat, shape)))
    return replace(
        detector,
        function=function,
        name=f"{detector.name}, fitted",
        fitted_folds=folds,
        fitted_photos=photos_of(store),
    )


@dataclass(frozen=True)
class Reshaped:
    """The function of a detector that `fit_boxes` made."""

    detector: Detector
    shape: tuple[float, ...]

    def __call__(self, image: np.ndarray) -> Detections:
        found = self.detector(image)
        return found.with_boxes(reshaped(found.boxes, np.array(self.shape)).round(1))


@dataclass(frozen=True)
class _InWindow:
    """As `lens`, but the boxes stay in the flat picture."""

    lens: ThroughLens

    def __call__(self, frame: np.ndarray) -> Detections:
        return self.lens.flat(self.lens.window(len(frame), len(frame)).cut(frame))


def _whole_faces(row: dict, lens: ThroughLens | None) -> np.ndarray:
    """The boxes of an image's uncut faces, in the picture that the detector sees."""
    faces = row["objects"]
    points = np.reshape(faces["polygon"], (-1, 8, 2))[np.equal(faces["visible"], 1)]
    if lens:
        points = lens.window(row["width"], row["height"]).to_flat(points)
    return bounding_boxes(points)
