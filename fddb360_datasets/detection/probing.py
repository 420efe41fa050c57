"""A detector's boxes beside the faces', on a few images, in the picture that the detector sees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from fddb360_datasets.detection.boxes import matched_shapes, reshaped
from fddb360_datasets.detection.detector import Detector
from fddb360_datasets.detection.unwarping import ThroughLens, lens_of
from fddb360_datasets.detection.workers import find_faces
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.detections.arrays import Detections
from fddb360_datasets.geometry.boxes import overlaps
from fddb360_datasets.geometry.ellipses import OUTLINE_POINTS
from fddb360_datasets.recipes.annotations import bounding_boxes
from fddb360_datasets.scoring.evaluation import evaluate_on
from fddb360_datasets.scoring.regions import HIT
from fddb360_datasets.scoring.truth import Truth, plain_truth

Boxes = dict[str, np.ndarray]  # an image's name -> its rows


def probe(detector: Detector, rows: Sequence[dict], workers: int | None) -> np.ndarray:
    """The `matched_shapes` of the uncut faces in these rows of a dataset.

    Boxes in another format or frame are refused, as `evaluate` would refuse them. Once a wrapper
    has moved them, it no longer could.
    """
    lens = lens_of(detector)
    if lens and lens.camera:
        raise Fddb360Error(
            f"{detector.name} looks through a camera, and the dataset's images have the paper's "
            f"lens. Call through_lens without {argument('camera')}."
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
    shapes = matched_shapes([*found.values()], [*faces.values()])
    if not _one_shape_explains(shapes, found, faces):
        _diagnose(detector.name, found, plain_truth(faces, sizes))
    return shapes


def _one_shape_explains(shapes: np.ndarray, found: Boxes, faces: Boxes) -> bool:
    """Whether the median shape puts most boxes on faces. Then theirs is a habit, and no slip."""
    if not len(shapes):
        return False
    shape, hits, most = np.median(shapes, axis=0), 0, 0
    for name, rows in found.items():
        hits += int((overlaps(faces[name], reshaped(rows, shape)) > HIT).any(axis=1).sum())
        most += min(len(faces[name]), len(rows))
    return hits > most / 2


def _diagnose(name: str, found: Boxes, truth: Truth) -> None:
    try:
        evaluate_on(truth, found)
    except Fddb360Error as error:
        # The diagnosis is the first sentence. Its remedy is an argument that only `evaluate` has.
        diagnosis = str(error).removeprefix("detections: ").partition(". ")[0]
        if " seem" in diagnosis:
            raise Fddb360Error(
                f"{name}: {diagnosis}. Return x, y, width and height in the pixels of the "
                "image that the function is given."
            ) from None


@dataclass(frozen=True)
class _InWindow:
    """As `lens`, but the boxes stay in the flat picture."""

    lens: ThroughLens

    def __call__(self, frame: np.ndarray) -> Detections:
        return self.lens.flat(self.lens.window(len(frame), len(frame)).cut(frame))
