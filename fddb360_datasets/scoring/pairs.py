"""Finding every face and detection that overlap, over many images at once."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fddb360_datasets.scoring.regions import Regions, overlaps

HIT = 0.5  # a match is a discrete true positive when its overlap is above this
_BATCH = 2**16  # small enough to stay in the processor's cache


class Pairs(NamedTuple):
    """Faces and detections that share pixels, ordered by face and then by detection."""

    face: np.ndarray
    detection: np.ndarray
    overlap: np.ndarray


def overlapping_pairs(
    faces: Regions, face_image: np.ndarray, detections: Regions, detection_image: np.ndarray
) -> Pairs:
    """Both kinds of region come with the index of their image, in ascending order."""
    first = np.searchsorted(detection_image, face_image, "left")
    counts = np.searchsorted(detection_image, face_image, "right") - first
    found = []
    for batch in batches(counts):
        face = np.repeat(np.arange(batch.start, batch.stop), counts[batch])
        starts = np.cumsum(counts[batch]) - counts[batch]
        detection = np.arange(len(face)) + np.repeat(first[batch] - starts, counts[batch])
        places, overlap = overlaps(faces, face, detections, detection)
        found.append((face[places], detection[places], overlap))
    return Pairs(*map(np.concatenate, zip(*found, strict=True)))


def best_overlaps(
    faces: Regions, face_image: np.ndarray, detections: Regions, detection_image: np.ndarray
) -> np.ndarray:
    """Each detection's greatest overlap with a face."""
    pairs = overlapping_pairs(faces, face_image, detections, detection_image)
    best = np.zeros(len(detection_image))
    np.maximum.at(best, pairs.detection, pairs.overlap)
    return best


def batches(costs: np.ndarray) -> Iterator[slice]:
    """Cut a sequence into runs of about equal cost; an empty one gives one empty run."""
    cuts = np.flatnonzero(np.diff(np.cumsum(costs) // _BATCH)) + 1
    return (slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(costs)]))
