"""Matching detections with faces at every score threshold, in one pass."""

from typing import NamedTuple

import numpy as np

from fddb360_datasets.scoring.assignment import reassignments
from fddb360_datasets.scoring.detections import Detections
from fddb360_datasets.scoring.pairs import HIT, Pairs, batches, overlapping_pairs
from fddb360_datasets.scoring.regions import regions_of
from fddb360_datasets.scoring.truth import Truth


class Matches(NamedTuple):
    """Every change of a face's match as the threshold falls, by face and then in that order."""

    face: np.ndarray
    threshold: np.ndarray  # from this score down, until the face's next change ...
    detection: np.ndarray  # ... it is matched with this detection ...
    overlap: np.ndarray  # ... at this overlap

    def gains(self) -> tuple[np.ndarray, np.ndarray]:
        """What each change adds to the discrete and to the continuous true positives."""
        before = np.where(np.diff(self.face, prepend=-1) == 0, np.roll(self.overlap, 1), 0.0)
        return (self.overlap > HIT).astype(np.int64) - (before > HIT), self.overlap - before

    def at(self, threshold: float) -> "Matches":
        """The match that each face has at a threshold, for the faces that have one."""
        reached = np.flatnonzero(self.threshold >= threshold)
        latest = reached[np.diff(self.face[reached], append=-1) != 0]
        return Matches(*(column[latest] for column in self))


def match(truth: Truth, detections: Detections) -> Matches:
    """Match one to one, so that at each threshold the sum of overlaps is greatest."""
    bounds = np.arange(len(truth.names) + 1)
    first_face = np.searchsorted(truth.face_image, bounds)
    first_detection = np.searchsorted(detections.image, bounds)
    found = []
    for images in batches(np.diff(first_detection)):
        faces = slice(first_face[images.start], first_face[images.stop])
        rows = np.arange(first_detection[images.start], first_detection[images.stop])
        rows = rows[np.lexsort((-detections.scores[rows], detections.image[rows]))]
        face_image, image = truth.face_image[faces], detections.image[rows]
        pairs = overlapping_pairs(
            regions_of(truth.faces[faces], truth.sizes[face_image]),
            face_image,
            regions_of(detections.shapes[rows], truth.sizes[image]),
            image,
        )
        pair, cause = _changes(pairs, image)
        face, detection = pairs.face[pair] + faces.start, rows[pairs.detection[pair]]
        found.append((face, detections.scores[rows[cause]], detection, pairs.overlap[pair]))
    return Matches(*map(np.concatenate, zip(*found, strict=True)))


def _changes(pairs: Pairs, detection_image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair that becomes a match, and the detection whose arrival makes it one.

    If every face can simply keep its best detection so far, no matching is better. So the
    solver sees only images where two faces want one detection, and there only faces that share any.
    """
    # Complex numbers compare by their real part first, so this maximum restarts at each face.
    best_so_far = np.maximum.accumulate(pairs.face + 1j * pairs.overlap)
    is_record = np.diff(best_so_far, prepend=-1) != 0
    wanted_twice = np.flatnonzero(np.bincount(pairs.detection[is_record]) > 1)
    in_dispute = np.isin(detection_image, detection_image[wanted_twice])[pairs.detection]
    shared = np.bincount(pairs.detection)[pairs.detection] > 1
    contested = in_dispute & (np.bincount(pairs.face, shared) > 0)[pairs.face]

    easy, hard = np.flatnonzero(is_record & ~contested), np.flatnonzero(contested)
    solved, solved_cause = reassignments(Pairs(*(column[hard] for column in pairs)))
    pair = np.concatenate([easy, hard[solved]])
    cause = np.concatenate([pairs.detection[easy], solved_cause])
    order = np.argsort(pairs.face[pair], kind="stable")
    return pair[order], cause[order]
