"""The result of scoring, and every metric that can be read from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import StrPath
from fddb360_datasets.scoring import bootstrap, records, summary
from fddb360_datasets.scoring.bands import Band, by_radius, by_size
from fddb360_datasets.scoring.causes import CAUSES, causes_of
from fddb360_datasets.scoring.curves import Curve, curve_of, write_roc
from fddb360_datasets.scoring.dataset import DatasetTruth
from fddb360_datasets.scoring.detections import Detections
from fddb360_datasets.scoring.folds import FALSE_POSITIVES_A_FOLD, CrossValidation, curve_of_folds
from fddb360_datasets.scoring.matching import Matches
from fddb360_datasets.scoring.pairs import HIT
from fddb360_datasets.scoring.truth import Truth
from fddb360_datasets.store.splits import CROSS_VALIDATION, FOLDS, SPLITS

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Metrics are computed when asked for.

    Where a method takes `false_positives`, it describes the operating point with the highest
    rate and at most that many; by default, `headline` many.
    """

    truth: Truth
    detections: Detections
    matches: Matches

    @cached_property
    def curve(self) -> Curve:
        return curve_of(self.detections.scores, self.matches, len(self.truth.faces))

    @cached_property
    def ap(self) -> float:
        """The area under the discrete precision–recall curve."""
        return self.curve.ap

    @property
    def headline(self) -> int:
        """1000 false positives on all folds, 200 on a cross-validation split, 100 on a fold."""
        folds = SPLITS[self.truth.split] if isinstance(self.truth, DatasetTruth) else self._folds
        return FALSE_POSITIVES_A_FOLD * len(folds or FOLDS)

    def tpr_at(self, false_positives: int | None = None, continuous: bool = False) -> float:
        """The highest true positive rate with at most this many false positives."""
        return self.curve.tpr_at(self._or_headline(false_positives), continuous)

    def threshold_at(self, false_positives: int | None = None) -> float:
        """The lowest score that is kept at the operating point; infinity if none is."""
        return self.curve.threshold_at(self._or_headline(false_positives))

    def found(self, false_positives: int | None = None) -> np.ndarray:
        """Whether each face, in the truth's order, is a discrete true positive."""
        matches = self.matches.at(self.threshold_at(false_positives))
        return np.isin(np.arange(len(self.truth.faces)), matches.face[matches.overlap > HIT])

    def recall_by_radius(self, false_positives: int | None = None) -> list[Band]:
        if (grouping := by_radius(self.truth)) is None:
            raise Fddb360Error("recall by radius needs a result on a built fisheye dataset")
        return grouping.recall(self.found(false_positives))

    def recall_by_size(self, false_positives: int | None = None) -> list[Band]:
        return by_size(self.truth).recall(self.found(false_positives))

    def false_positive_rows(self, false_positives: int | None = None) -> np.ndarray:
        """Which of `detections` are the false positives."""
        threshold = self.threshold_at(false_positives)
        matches, wrong = self.matches.at(threshold), self.detections.scores >= threshold
        wrong[matches.detection[matches.overlap > HIT]] = False
        return np.flatnonzero(wrong)

    def false_positives_by_cause(self, false_positives: int | None = None) -> dict[str, int]:
        causes = causes_of(self.truth, self.detections, self.false_positive_rows(false_positives))
        return dict(zip(CAUSES, np.bincount(causes, minlength=len(CAUSES)).tolist(), strict=True))

    def per_fold(self) -> dict[int, Curve]:
        """Each fold's own curve, with its `ap` and `tpr_at`."""
        return {fold: self._curve_of_folds((fold,)) for fold in self._folds}

    def cross_validation(self) -> CrossValidation | None:
        """The paper's five test splits, or None unless all ten folds were scored."""
        if self._folds != FOLDS:
            return None
        return CrossValidation({cv: self._curve_of_folds(SPLITS[cv]) for cv in CROSS_VALIDATION})

    def intervals(
        self,
        false_positives: int | None = None,
        *,
        resamples: int = bootstrap.RESAMPLES,
        seed: int = 0,
    ) -> dict[str, bootstrap.Interval]:
        """95% intervals of `ap`, `tpr`, `continuous_tpr`, and recall in each radius band."""
        return bootstrap.intervals_of(bootstrap.resample(self, false_positives, resamples, seed))

    def face_matches(self, false_positives: int | None = None) -> "DataFrame":
        """A row for each face: where it is, whether it was found, and by which detection."""
        return records.face_records(self, false_positives)

    def detection_matches(self, false_positives: int | None = None) -> "DataFrame":
        """A row for each detection: its face, its overlap and its outcome."""
        return records.detection_records(self, false_positives)

    def to_pandas(self) -> "DataFrame":
        """The main metrics: a row for the whole, and one for each fold and test split in it."""
        return records.metric_records(self)

    def to_dict(self, *, resamples: int = 0, seed: int = 0) -> dict[str, Any]:
        """Every metric, as `fddb360 evaluate --json` prints it; intervals only with resamples."""
        return summary.as_dict(self, resamples, seed)

    def plot(self) -> "Figure":
        """Both ROC curves and precision–recall. Use the figure's `savefig` to keep it."""
        from fddb360_datasets.scoring.plots import overview

        return overview(self)

    def write_roc(self, prefix: StrPath) -> tuple[str, str]:
        """Write the official `<prefix>DiscROC.txt` and `<prefix>ContROC.txt`."""
        some_empty = self.detections.images_with_detections < len(self.truth.names)
        return write_roc(prefix, self.curve, some_empty)

    def __str__(self) -> str:
        return summary.as_text(self.to_dict())

    def __repr__(self) -> str:
        return (
            f"<Result on {self.truth.title}: AP {self.ap:.4f}, "
            f"TPR {self.tpr_at():.4f} at {self.headline} false positives>"
        )

    @cached_property
    def _folds(self) -> tuple[int, ...]:
        return tuple(sorted(set(self.truth.folds.tolist()) - {0}))

    def _curve_of_folds(self, folds: tuple[int, ...]) -> Curve:
        return curve_of_folds(self.truth, self.detections, self.matches, folds)

    def _or_headline(self, false_positives: int | None) -> int:
        return self.headline if false_positives is None else false_positives
