"""Fitting a detector's box shape to a dataset's, with four constants."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice
from math import gcd

import numpy as np

from fddb360_datasets.detection.detector import Detector, DetectorFunction, as_detector
from fddb360_datasets.detection.photos import photos_of
from fddb360_datasets.detection.unwarping import ThroughLens, lens_of
from fddb360_datasets.detection.workers import find_faces
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath
from fddb360_datasets.formats.detections.arrays import Detections, read_mapping
from fddb360_datasets.geometry.boxes import bounding_boxes, overlaps
from fddb360_datasets.geometry.ellipses import OUTLINE_POINTS
from fddb360_datasets.scoring.diagnose import diagnose
from fddb360_datasets.scoring.truth import plain_truth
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

    shapes = probe(detector, rows, workers)
    if len(shapes) < LEAST_MATCHES:
        raise Fddb360Error(
            f"cannot fit the boxes of {detector.name}: they lie on {len(shapes)} faces in "
            f"{len(rows)} images of fold {', '.join(map(str, folds))}, and a fit needs "
            f"{LEAST_MATCHES}",
            "Check that it returns x, y, width and height in the image's pixels.",
        )
    shape = tuple(np.median(shapes, axis=0).round(3).tolist())
    function: DetectorFunction = Reshaped(detector, shape)
    if lens := lens_of(detector):
        flat = lens.flat.with_function(Reshaped(lens.flat, shape), "fitted")
        function = replace(lens, flat=flat, tight=protocol == "tight")
    fitted = detector.with_function(function, "fitted")
    return replace(fitted, fitted_folds=folds, fitted_photos=photos_of(store))


@dataclass(frozen=True)
class Reshaped:
    """The function of a detector that `fit_boxes` made."""

    detector: Detector
    shape: tuple[float, ...]

    def __call__(self, image: np.ndarray) -> Detections:
        found = self.detector(image)
        return found.with_boxes(reshaped(found.boxes, np.array(self.shape)).round(1))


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


def probe(detector: Detector, rows: Sequence[dict], workers: int | None) -> np.ndarray:
    """The `matched_shapes` of the uncut faces in these rows of a dataset.

    Boxes in another format or frame are refused, as `evaluate` would refuse them. Once a wrapper
    has moved them, it no longer could.
    """
    lens = lens_of(detector)
    if lens and lens.camera:
        raise Fddb360Error(
            f"{detector.name} looks through a camera, and the dataset's images have the paper's "
            "lens",
            f"Call through_lens without {argument('camera')}.",
        )
    bare = replace(detector, function=_InWindow(lens)) if lens else detector
    found, faces, sizes = find_faces(bare, rows, len(rows), workers), {}, {}
    shape, count = ("outline", OUTLINE_POINTS) if detector.protocol == "tight" else ("polygon", 8)
    for row in rows:
        name, objects = row["name"], row["objects"]
        uncut = compress(objects[shape], np.equal(objects["visible"], 1))
        points = np.reshape([*uncut], (-1, count, 2))
        sizes[name] = row["width"], row["height"]
        if lens:
            window = lens.window(*sizes[name])
            points, sizes[name] = window.to_flat(points), window.size
        faces[name] = bounding_boxes(points)
    run = replace(read_mapping(found), source=detector.name)
    try:
        diagnose(run, plain_truth(faces, sizes), np.arange(len(found)))
    except Fddb360Error as error:  # its own remedy is an argument that only `evaluate` has
        remedy = "Return x, y, width and height in the pixels of the image that the function gets."
        raise Fddb360Error(error.cause, remedy) from None
    return matched_shapes([*found.values()], [*faces.values()])


@dataclass(frozen=True)
class _InWindow:
    """As `lens`, but the boxes stay in the flat picture."""

    lens: ThroughLens

    def __call__(self, frame: np.ndarray) -> Detections:
        return self.lens.flat(self.lens.window(len(frame), len(frame)).cut(frame))
