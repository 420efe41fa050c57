"""Scores of parts of a split: each fold, and the paper's five test splits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fddb360_datasets.scoring.curves import Curve, curve_of
from fddb360_datasets.scoring.detections import Detections
from fddb360_datasets.scoring.matching import Matches
from fddb360_datasets.scoring.truth import Truth

FALSE_POSITIVES_A_FOLD = 100  # so 1000 on all ten, and the paper's 200 on a test split


class Spread(NamedTuple):
    mean: float
    std: float  # the sample standard deviation


class CrossValidation(NamedTuple):
    """The five test splits, scored apart."""

    curves: dict[str, Curve]

    @property
    def ap(self) -> Spread:
        return _spread([curve.ap for curve in self.curves.values()])

    def tpr_at(self, false_positives: int = 200, continuous: bool = False) -> Spread:
        return _spread([c.tpr_at(false_positives, continuous) for c in self.curves.values()])

    def mean_roc(self, most_false_positives: int = 400, continuous: bool = False) -> np.ndarray:
        """The mean rate at each count of false positives from 0."""
        rocs = [curve.roc(most_false_positives, continuous) for curve in self.curves.values()]
        return np.mean(rocs, axis=0)


def curve_of_folds(
    truth: Truth, detections: Detections, matches: Matches, folds: Sequence[int]
) -> Curve:
    """Images are matched apart from one another, so a part needs no new matching."""
    images = np.isin(truth.folds, folds)
    faces = images[truth.face_image]
    inside = Matches(*(column[faces[matches.face]] for column in matches))
    return curve_of(detections.scores[images[detections.image]], inside, int(faces.sum()))


def _spread(values: list[float]) -> Spread:
    return Spread(float(np.mean(values)), float(np.std(values, ddof=1)))
