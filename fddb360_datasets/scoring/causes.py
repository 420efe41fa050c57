"""Why each false positive is one."""

import numpy as np

from fddb360_datasets.scoring.dataset import DatasetTruth
from fddb360_datasets.scoring.detections import Detections
from fddb360_datasets.scoring.pairs import HIT, best_overlaps
from fddb360_datasets.scoring.regions import regions_of
from fddb360_datasets.scoring.truth import Truth

CAUSES = {
    "duplicate": "overlaps a face by more than 0.5, but is not its match",
    "poor overlap": "overlaps a face by more than 0.1, and at most 0.5",
    "cut face": "lies on a face that is mostly outside the view, and so not ground truth",
    "background": "overlaps no face by more than 0.1",
}
_NEAR = 0.1


def causes_of(truth: Truth, detections: Detections, rows: np.ndarray) -> np.ndarray:
    """For false positives, given by ascending row, each one's index in CAUSES."""
    image = detections.image[rows]
    regions = regions_of(detections.shapes[rows], truth.sizes[image])

    def nearest(faces: np.ndarray, face_image: np.ndarray) -> np.ndarray:
        return best_overlaps(regions_of(faces, truth.sizes[face_image]), face_image, regions, image)

    face = nearest(truth.faces, truth.face_image)
    cut = nearest(truth.cut_faces, truth.cut_face_image) if isinstance(truth, DatasetTruth) else 0
    return np.select([face > HIT, (face > _NEAR) & (face >= cut), cut > _NEAR], [0, 1, 2], 3)
