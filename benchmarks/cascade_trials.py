"""Detection rate against false positives, for the faces of one band of yaw in plain photos."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fddb360_datasets.baselines.cascade.boxes import fit_shape, merged, overlaps, reshaped
from fddb360_datasets.baselines.cascade.model import Cascade
from fddb360_datasets.baselines.cascade.samples import Example, face_windows, surroundings
from fddb360_datasets.baselines.cascade.search import flat_windows
from fddb360_datasets.synthesis.ellipses import ellipse_boxes

HALF_BAND = 11.25  # degrees
CROP = 96  # pixels, for three windows' width around a face
PHOTO_ZOOM = 0.4

Pose = tuple[Cascade, np.ndarray]


@dataclass(frozen=True)
class Face:
    photo: int
    crop: np.ndarray  # mirrored where needed, so that every face looks to the right
    box: np.ndarray  # 1 × 4, in the crop


@dataclass(frozen=True)
class Scores:
    values: np.ndarray
    photos: np.ndarray


@dataclass(frozen=True)
class Trial:
    photos: int
    faces: Scores  # -1 for a face that was missed
    false_positives: Scores  # highest first

    def found(self, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """How many faces are found at each count of false positives, with each photo weighted."""
        so_far = weights[self.false_positives.photos].cumsum()
        floors = np.append(self.false_positives.values, 0)[np.searchsorted(so_far, counts, "right")]
        return (self.faces.values > floors[:, None]) @ weights[self.faces.photos]


@dataclass(frozen=True)
class Split:
    training: list[Example]
    test: list[Example]

    def trial(self, pose: Pose, yaw: float, false_positives: Scores | None = None) -> Trial:
        """Fit the detector's box to this band on training photos, then score the test photos."""
        fitting, faces = _faces(self.training, yaw)[:60], _faces(self.test, yaw)
        shape = fit_shape([_detections(pose, f.crop) for f in fitting], [f.box for f in fitting])
        values = []
        for face in faces:
            found = reshaped(_detections(pose, face.crop), shape)
            values.append(found[overlaps(face.box, found)[0] > 0.5, 4].max(initial=-1))
        scores = Scores(np.array(values), np.array([face.photo for face in faces]))
        return Trial(len(self.test), scores, false_positives or self._false_positives(pose))

    def _false_positives(self, pose: Pose) -> Scores:
        """The detections in the test photos that are clear of every face."""
        rows = []
        for photo, example in enumerate(self.test):
            found = _detections(pose, example.grey, PHOTO_ZOOM)
            clear = overlaps(found, _boxes(example)).max(axis=1) < 0.1
            rows += [(score, photo) for score in found[clear, 4]]
        values, photos = np.array(sorted(rows, reverse=True)).T
        return Scores(values, photos.astype(int))


def rates(trials: Sequence[Trial], counts: Sequence[int], seed: int | None = None) -> np.ndarray:
    """The detection rate over several splits, at these counts of false positives in each.

    A seed draws each split's photos again, with replacement.
    """
    random, found, faces = np.random.RandomState(seed), np.zeros(len(counts)), 0
    for trial in trials:
        photos = trial.photos
        drawn = np.arange(photos) if seed is None else random.randint(photos, size=photos)
        weights = np.bincount(drawn, minlength=photos)
        found += trial.found(np.array(counts), weights)
        faces += weights[trial.faces.photos].sum()
    return found / faces


def _faces(examples: list[Example], yaw: float) -> list[Face]:
    faces = []
    for photo, example in enumerate(examples):
        windows = face_windows(example.ellipses)
        for window, box, own in zip(windows, _boxes(example), example.yaws, strict=True):
            if abs(abs(own) - yaw) < HALF_BAND and window[2] >= 24:
                crop = surroundings(example.grey, window, 3, CROP)
                box = (box - [*(window[:2] - window[2]), 0, 0]) * CROP / 3 / window[2]
                if own < 0:
                    crop, box[0] = crop[:, ::-1].copy(), CROP - box[0] - box[2]
                faces.append(Face(photo, crop, box[None]))
    return faces


def _boxes(example: Example) -> np.ndarray:
    return ellipse_boxes(example.ellipses, *example.grey.shape[::-1])


def _detections(pose: Pose, grey: np.ndarray, zoom: float = 1.0) -> np.ndarray:
    return merged(flat_windows([pose], grey, zoom)[0])
