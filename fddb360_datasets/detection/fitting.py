"""Fitting a detector's box shape to a dataset's, with four constants."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from math import gcd

import numpy as np

from fddb360_datasets.detection.datasets import probe
from fddb360_datasets.detection.detector import Detector, DetectorFunction, as_detector
from fddb360_datasets.detection.photos import photos_of
from fddb360_datasets.detection.unwarping import lens_of
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath
from fddb360_datasets.formats.detections.arrays import Detections
from fddb360_datasets.geometry.boxes import overlaps
from fddb360_datasets.store.protocols import FDDB360_PROTOCOLS, checked_protocol
from fddb360_datasets.store.reading import open_store
from fddb360_datasets.store.splits import PATCHES

IMAGES = 500  # about; they are spread over the folds, the photos and the patches
LEAST_MATCHES = 20
LEAST_OVERLAP = 0.3  # intersection over union of a face and a detection on it


def fit_boxes(
    detector: Detector | DetectorFunction,
    dataset: StrPath | None = None,
    split: str = "cv_1",
    *,
    protocol: str | None = None,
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
        protocol: Whose boxes to fit: `paper` or `tight`. By default the one that `through_lens`
            was given, else `paper`.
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
        raise Fddb360Error(f"the boxes of {detector.name} are already fitted")
    protocol = checked_protocol(protocol or detector.protocol, FDDB360_PROTOCOLS, "FDDB-360")
    detector = replace(detector, protocol=protocol)
    scored = store.folds_of(split)
    folds = tuple(fold for fold in store.folds_of() if fold not in scored)
    if not folds:
        raise Fddb360Error(
            f"no fold is left to fit boxes on: {split} takes all that {store.folder} has",
            f"Build another fold, or choose a smaller {argument('split')}.",
        )
    step = max(store.count(folds) // IMAGES, 1)
    while gcd(step, PATCHES) > 1:  # or some patches would never be taken
        step -= 1
    rows = list(islice(store.rows(folds), 0, None, step))

    shapes = matched_shapes(*probe(detector, rows, workers))
    if len(shapes) < LEAST_MATCHES:
        raise Fddb360Error(
            f"cannot fit the boxes of {detector.name}: they lie on {len(shapes)} faces in "
            f"{len(rows)} images of fold {', '.join(map(str, folds))}, and a fit needs "
            f"{LEAST_MATCHES}",
            "Check that it returns x, y, width and height in the image's pixels.",
        )
    shape = np.median(shapes, axis=0).round(3)
    function: DetectorFunction = partial(_fitted, detector, shape)
    if lens := lens_of(detector):
        flat = lens.flat.with_function(partial(_fitted, lens.flat, shape), "fitted")
        function = replace(lens, flat=flat, tight=protocol == "tight")
    fitted = detector.with_function(function, "fitted")
    return replace(fitted, fitted_folds=folds, fitted_photos=photos_of(store))


def _fitted(detector: Detector, shape: np.ndarray, image: np.ndarray) -> Detections:
    found = detector(image)
    return found.with_boxes(reshaped(found.boxes, shape).round(1))


def reshaped(rows: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Put `shape`, an xywh box in shares of a box, in place of each row's box."""
    sizes = rows[:, 2:4]
    return np.hstack([rows[:, :2] + sizes * shape[:2], sizes * shape[2:], rows[:, 4:]])


def matched_shapes(found: Sequence[np.ndarray], faces: Sequence[np.ndarray]) -> np.ndarray:
    """M × 4: for each face that was found, the `shape` that takes its detection onto it.

    `found` has each image's N × 5 detections, and `faces` its xywh boxes. A face's detection is
    the highest-scoring one that overlaps it, which the scorer meets first.
    """
    shapes = [np.empty((0, 4))]
    for rows, truth in zip(found, faces, strict=True):
        if len(rows) and len(truth):
            near = overlaps(truth, rows) > LEAST_OVERLAP
            hit = near.any(axis=1)
            face, box = truth[hit], rows[np.where(near, rows[:, 4], -np.inf).argmax(axis=1)[hit]]
            pixels = np.hstack([face[:, :2] - box[:, :2], face[:, 2:]])
            shapes.append(pixels / np.tile(box[:, 2:4], 2))
    return np.vstack(shapes)
