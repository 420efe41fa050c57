"""The ROC and precision–recall curves, the numbers read off them, and the official files."""

from typing import NamedTuple

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import StrPath, replacing
from fddb360_datasets.scoring.matching import Matches

_ROWS_A_WRITE = 2**16


class Curve(NamedTuple):
    """One point for each distinct score, from the highest down."""

    thresholds: np.ndarray
    detections: np.ndarray  # how many score at or above the threshold
    true_positives: np.ndarray  # matches with overlap above 0.5
    overlap_sum: np.ndarray  # of all matches: the continuous true positives
    faces: int

    @property
    def false_positives(self) -> np.ndarray:
        return self.detections - self.true_positives

    @property
    def tpr(self) -> np.ndarray:
        return self.true_positives / max(self.faces, 1)

    @property
    def continuous_tpr(self) -> np.ndarray:
        return self.overlap_sum / max(self.faces, 1)

    @property
    def precision(self) -> np.ndarray:
        return self.true_positives / np.maximum(self.detections, 1)

    @property
    def ap(self) -> float:
        """The area under the precision–recall curve, precision interpolated at all points."""
        recall, precision = self.interpolated()
        return float((np.diff(recall, prepend=0) * precision).sum())

    def interpolated(self) -> tuple[np.ndarray, np.ndarray]:
        """The recall reached by each point, and the best precision from there on."""
        return np.maximum.accumulate(self.tpr), np.maximum.accumulate(self.precision[::-1])[::-1]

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
        if not (false_positives >= 0 and false_positives % 1 == 0) and false_positives != np.inf:
            raise Fddb360Error(
                f"false positives are a count, such as 1000, and not a rate; got {false_positives}"
            )
        return self.false_positives <= false_positives


def curve_of(scores: np.ndarray, matches: Matches, faces: int) -> Curve:
    """The curve of some images, from their detections' scores and their faces' matches."""
    ordered = np.sort(-scores)
    ends = np.flatnonzero(ordered != np.append(ordered[1:], np.inf))
    levels = ordered[ends]
    level = np.searchsorted(levels, -matches.threshold)
    hits, overlap = (np.bincount(level, gain, len(levels)).cumsum() for gain in matches.gains())
    return Curve(0.0 - levels, ends + 1, hits.astype(np.int64), overlap, faces)


def write_roc(prefix: StrPath, curve: Curve, some_image_is_empty: bool) -> tuple[str, str]:
    """Write `<prefix>DiscROC.txt` and `<prefix>ContROC.txt` as FDDB's evaluator does."""
    paths = f"{prefix}DiscROC.txt", f"{prefix}ContROC.txt"
    discrete = [curve.tpr, curve.false_positives, curve.thresholds]
    continuous = [curve.continuous_tpr, curve.false_positives]
    last_rows = (b"0 0 1.79769e+308\n", b"0 0\n") if some_image_is_empty else (b"", b"")
    # Both are written in full before either replaces its earlier version.
    with replacing(paths[0]) as discrete_draft, replacing(paths[1]) as continuous_draft:
        for draft, row, columns, last_row in (
            (discrete_draft, b"%g %g %g\n", discrete, last_rows[0]),
            (continuous_draft, b"%g %g\n", continuous, last_rows[1]),
        ):
            table = np.column_stack(columns)[::-1]
            with draft.open("wb") as file:
                for part in np.split(table, range(_ROWS_A_WRITE, len(table), _ROWS_A_WRITE)):
                    file.write(row * len(part) % tuple(part.ravel().tolist()))
                file.write(last_row)
    return paths
