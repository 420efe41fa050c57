"""Stage 4: the curves, and the kinds of figure that are read from them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath
from fddb360_datasets.scoring.match import Matches
from fddb360_datasets.scoring.regions import side_lengths
from fddb360_datasets.scoring.truth import Truth

FALSE_POSITIVES_A_FOLD = 100  # so 1000 on all ten, and the paper's 200 on a test split
SIZE_BANDS = (32, 96)  # pixels, of the square root of the box's area: COCO's bands
CAUSES = {
    "duplicate": "overlaps a label by more than 0.5, but is not its match",
    "poor overlap": "overlaps a label by more than 0.1, and at most 0.5",
    "cut face": "lies on a face that is mostly outside the view, and so not ground truth",
    "background": "overlaps no label by more than 0.1",
    "other class": "overlaps a label of another class by more than 0.5",
}
_MOST_BANDS = 20


class OperatingPoint(NamedTuple):
    """What keeping the detections that score `threshold` or more gives."""

    threshold: float | None  # None if no detection is a true positive
    precision: float
    recall: float
    f1: float


class Curve(NamedTuple):
    """One point for each distinct score, from the highest down. Each array has a value a point."""

    thresholds: np.ndarray
    detections: np.ndarray  # how many score at or above the threshold
    true_positives: np.ndarray  # matches with overlap above 0.5
    overlap_sum: np.ndarray  # of all matches: the continuous true positives
    faces: int

    @property
    def false_positives(self) -> np.ndarray:
        """The detections that are no discrete true positive."""
        return self.detections - self.true_positives

    @property
    def tpr(self) -> np.ndarray:
        """The discrete true positive rate, which is the recall."""
        return self.true_positives / max(self.faces, 1)

    @property
    def continuous_tpr(self) -> np.ndarray:
        """The sum of matched overlaps, over the number of faces."""
        return self.overlap_sum / max(self.faces, 1)

    @property
    def precision(self) -> np.ndarray:
        """The share of the detections that are true positives."""
        return self.true_positives / np.maximum(self.detections, 1)

    @property
    def ap(self) -> float:
        """The area under the precision–recall curve, precision interpolated at all points."""
        return float(average_precision(self.tpr, self.precision))

    @property
    def best_f1(self) -> OperatingPoint:
        """The point with the highest F1; of several, that with the highest threshold."""
        if not self.true_positives.any():
            return OperatingPoint(None, 0.0, 0.0, 0.0)
        f1 = 2 * self.true_positives / (self.detections + self.faces)
        columns = self.thresholds, self.precision, self.tpr, f1
        return OperatingPoint(*(float(column[f1.argmax()]) for column in columns))

    def interpolated(self) -> tuple[np.ndarray, np.ndarray]:
        """The recall reached by each point, and the best precision from there on."""
        return _interpolated(self.tpr, self.precision)

    def tpr_at(self, false_positives: float, continuous: bool = False) -> float:
        """The highest rate with at most this many false positives."""
        found = self.overlap_sum if continuous else self.true_positives
        return float(found[self._allowed(false_positives)].max(initial=0) / max(self.faces, 1))

    def threshold_at(self, false_positives: float) -> float:
        """The lowest score that gives the discrete `tpr_at`; infinity if no score does."""
        allowed = np.flatnonzero(self._allowed(false_positives))[::-1]
        if not len(allowed):
            return np.inf
        return float(self.thresholds[allowed[self.true_positives[allowed].argmax()]])

    def roc(self, most_false_positives: int, continuous: bool = False) -> np.ndarray:
        """`tpr_at(k)` for each k from 0 to `most_false_positives`."""
        allowed = self._allowed(most_false_positives)
        rates = self.continuous_tpr if continuous else self.tpr
        best = np.zeros(most_false_positives + 1)
        np.maximum.at(best, self.false_positives[allowed], rates[allowed])
        return np.maximum.accumulate(best)

    def _allowed(self, false_positives: float) -> np.ndarray:
        k = false_positives
        if k is None or isinstance(k, str) or not (k == np.inf or (k >= 0 and k % 1 == 0)):
            raise Fddb360Error(
                f"false positives are a count, such as 1000, and not a rate; got {k!r}"
            )
        return self.false_positives <= false_positives


def average_precision(recall: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The AP of each curve, whose points lie along the last axis."""
    recall, precision = _interpolated(recall, precision)
    return (np.diff(recall, prepend=0) * precision).sum(axis=-1)


def _interpolated(recall: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    best_so_far = np.maximum.accumulate
    return best_so_far(recall, axis=-1), best_so_far(precision[..., ::-1], axis=-1)[..., ::-1]


def curve_of(scores: np.ndarray, matches: Matches, faces: int) -> Curve:
    """The curve of some images, from their detections' scores and their faces' matches."""
    ordered = np.sort(-scores)
    ends = np.flatnonzero(ordered != np.append(ordered[1:], np.inf))
    levels = ordered[ends]
    wanted, place = np.unique(-matches.threshold, return_inverse=True)  # sorted keys search faster
    level = levels.searchsorted(wanted)[place]
    hits, overlap = (np.bincount(level, gain, len(levels)).cumsum() for gain in matches.gains())
    return Curve(0.0 - levels, ends + 1, hits.astype(np.int64), overlap, faces)


class Spread(NamedTuple):
    """A metric over the five test splits."""

    mean: float
    std: float  # the sample standard deviation


class CrossValidation(NamedTuple):
    """The five test splits, scored apart."""

    curves: dict[str, Curve]

    @property
    def ap(self) -> Spread:
        """The mean AP, and its spread."""
        return _spread([curve.ap for curve in self.curves.values()])

    def tpr_at(self, false_positives: int = 200, continuous: bool = False) -> Spread:
        """The mean rate with at most this many false positives in each split."""
        return _spread([c.tpr_at(false_positives, continuous) for c in self.curves.values()])

    def mean_roc(self, most_false_positives: int = 400, continuous: bool = False) -> np.ndarray:
        """The mean rate at each count of false positives from 0."""
        rocs = [curve.roc(most_false_positives, continuous) for curve in self.curves.values()]
        return np.mean(rocs, axis=0)


def _spread(values: list[float]) -> Spread:
    return Spread(float(np.mean(values)), float(np.std(values, ddof=1)))


class Band(NamedTuple):
    """The faces within a range of radius or size, and how many were found."""

    label: str
    faces: int
    found: int
    recall: float | None  # None if the band has no face


def recall_in_bands(
    values: np.ndarray, edges: Sequence[float], found: np.ndarray, unit: str = ""
) -> list[Band]:
    """The recall in each band, from each object's radius or size and whether it was found."""
    middle = [f"{low:g} to {high:g}" for low, high in pairwise(edges)]
    labels = [f"under {edges[0]:g}", *middle, f"from {edges[-1]:g}"]
    band_of_face, bands = np.digitize(values, edges), []
    for place, label in enumerate(labels):
        inside = found[band_of_face == place]
        faces, hits = len(inside), int(inside.sum())
        bands.append(Band(label + unit, faces, hits, hits / faces if faces else None))
    return bands


def checked_bands(edges: Sequence[float] | None) -> tuple[float, ...] | None:
    """Check the edges between radius bands that a caller gave."""
    if edges is None:
        return None
    try:
        numbers = tuple(map(float, edges))
    except (TypeError, ValueError):
        numbers = ()
    if not 0 < len(numbers) < _MOST_BANDS or not all(
        a < b for a, b in pairwise([0, *numbers, 1.5])
    ):
        raise Fddb360Error(
            f"{argument('radius_bands')} takes up to {_MOST_BANDS - 1} rising edges above 0, where "
            f"1 is the rim, such as 0.5,0.75; not {edges!r:.80}"
        )
    return numbers


def target_sizes(truth: Truth) -> np.ndarray:
    """The side of a square as large as each face's own box."""
    return np.sqrt(side_lengths(truth.faces).prod(axis=1))


def roc_paths(prefix: StrPath) -> tuple[str, str]:
    return f"{prefix}DiscROC.txt", f"{prefix}ContROC.txt"
