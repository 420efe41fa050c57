"""The result of scoring: its metrics, and the same as tables, JSON, text and a figure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument, counted
from fddb360_datasets.files import StrPath, check_output, replacing
from fddb360_datasets.formats.detections.curves import write_curve
from fddb360_datasets.formats.detections.run import Run
from fddb360_datasets.scoring.bootstrap import (
    RESAMPLES,
    Interval,
    interval_of,
    resample,
    why_no_intervals,
)
from fddb360_datasets.scoring.match import Matches
from fddb360_datasets.scoring.measure import (
    CAUSES,
    FALSE_POSITIVES_A_FOLD,
    SIZE_BANDS,
    Band,
    CrossValidation,
    Curve,
    OperatingPoint,
    curve_of,
    recall_in_bands,
    roc_paths,
    target_sizes,
)
from fddb360_datasets.scoring.printing import result_table
from fddb360_datasets.scoring.regions import HIT, Shapes, best_overlaps
from fddb360_datasets.scoring.truth import Truth
from fddb360_datasets.store.protocols import RADIUS_BANDS
from fddb360_datasets.store.splits import CROSS_VALIDATION, FOLDS, SPLITS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

REPORTED_FALSE_POSITIVES = (100, 200, 500, 1000, 2000)
_NEAR = 0.1
_SHAPE_COLUMNS = {
    4: ("x", "y", "w", "h"),
    5: ("major", "minor", "angle", "x", "y"),
    8: ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"),
}
_OUTCOMES = (*CAUSES, "true positive", "below threshold", "ignored")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `evaluate` returns. It prints as the table of `fddb360 evaluate`.

    Metrics are computed when they are asked for. Where a method takes `false_positives`, it
    describes the operating point with the highest rate and at most that many; by default,
    `headline` many. Rates are from 0 to 1.

    Example:
        >>> result = evaluate("detections.txt", split="cv_1")  # doctest: +SKIP
        >>> print(result.ap, result.tpr_at(200), result.intervals()["ap"])  # doctest: +SKIP
    """

    truth: Truth
    detections: Run  # placed on the truth
    matches: Matches
    counted: np.ndarray  # whether each detection counts, as all do that lie on no ignored region
    left_out: Mapping[str, int]  # what the run lacked or had besides, by the keys of the JSON
    remarks: Sequence[str] = ()  # from the diagnosis
    inputs: Sequence[StrPath] = ()  # the files that were read, which no output may replace
    radius_bands: tuple[float, ...] | None = None  # the edges between them, if not the usual ones

    @property
    def ignored(self) -> np.ndarray:
        """The rows of `detections` that count neither way."""
        return np.flatnonzero(~self.counted)

    @cached_property
    def curve(self) -> Curve:
        """The ROC and precision–recall curves, with a point for each distinct score."""
        return curve_of(self.detections.scores[self.counted], self.matches, len(self.truth.faces))

    @cached_property
    def ap(self) -> float:
        """The area under the discrete precision–recall curve."""
        return self.curve.ap

    @property
    def best_f1(self) -> OperatingPoint:
        """The `threshold` that gives the highest `f1`, with its `precision` and `recall`."""
        return self.curve.best_f1

    @property
    def headline(self) -> int:
        """1000 false positives on all folds, 200 on a cross-validation split, 100 on a fold.

        Elsewhere it is a fifth of the faces, as on plain FDDB: to one digit, and at least 10.
        """
        truth = self.truth
        if not truth.own_labels and truth.split in SPLITS:  # a subset keeps its split's count
            return FALSE_POSITIVES_A_FOLD * len(SPLITS[truth.split])
        if truth.own_labels and not truth.whole_folds:
            return max(10, int(float(f"{len(truth.faces) / 5:.1g}")))
        return FALSE_POSITIVES_A_FOLD * len(truth.whole_folds or FOLDS)

    @property
    def radius_edges(self) -> Sequence[float]:
        """The edges between the bands of radius."""
        return self.radius_bands or RADIUS_BANDS

    def tpr_at(self, false_positives: int | None = None, continuous: bool = False) -> float:
        """The highest true positive rate with at most this many false positives."""
        return self.curve.tpr_at(self._or_headline(false_positives), continuous)

    def threshold_at(self, false_positives: int | None = None) -> float:
        """The lowest score that is kept at the operating point; infinity if none is."""
        return self.curve.threshold_at(self._or_headline(false_positives))

    def found(self, false_positives: int | None = None) -> np.ndarray:
        """Whether each face, in the truth's order, is a discrete true positive."""
        matches = self.matches.at(self.threshold_at(false_positives))
        return np.isin(np.arange(len(self.truth.faces)), matches.target[matches.overlap > HIT])

    def recall_by_radius(self, false_positives: int | None = None) -> list[Band]:
        """Recall in each radius band: by default near the centre, in the middle and at the rim."""
        if self.truth.radius is None:
            raise Fddb360Error(
                "these labels have no radius to give recall by", f"Pass {argument('camera')}."
            )
        return recall_in_bands(self.truth.radius, self.radius_edges, self.found(false_positives))

    def recall_by_size(self, false_positives: int | None = None) -> list[Band]:
        """Recall of small, medium and large faces."""
        found = self.found(false_positives)
        return recall_in_bands(target_sizes(self.truth), SIZE_BANDS, found, " px")

    def false_positive_rows(self, false_positives: int | None = None) -> np.ndarray:
        """Which of `detections` are the false positives."""
        threshold = self.threshold_at(false_positives)
        matches, wrong = self.matches.at(threshold), self.detections.scores >= threshold
        wrong &= self.counted
        wrong[matches.detection[matches.overlap > HIT]] = False
        return np.flatnonzero(wrong)

    def false_positives_by_cause(self, false_positives: int | None = None) -> dict[str, int]:
        """How many are duplicates, poor overlaps, cut faces and background."""
        counts = np.bincount(self.causes(false_positives), minlength=len(CAUSES)).tolist()
        possible = {
            "cut face": not self.truth.own_labels,
            "other class": len(self.truth.classes) > 1,
        }
        return {
            cause: count
            for cause, count in zip(CAUSES, counts, strict=True)
            if possible.get(cause, True)
        }

    def per_class(self) -> dict[str, Curve]:
        """Each class's own curve, by name, for the classes that have a label."""
        of_face, of_detection = self.truth.targets.classes, self.detections.classes
        if of_face is None or of_detection is None:
            return {}
        return {
            name: self._curve_of_part(of_face == place, of_detection == place)
            for place, name in enumerate(self.truth.classes.values())
            if place in of_face
        }

    def per_fold(self) -> dict[int, Curve]:
        """Each fold's own curve, with its `ap` and `tpr_at`."""
        return {fold: self._curve_of_folds((fold,)) for fold in self.truth.whole_folds}

    def cross_validation(self) -> CrossValidation | None:
        """The paper's five test splits, or None unless all ten folds were scored."""
        if self.truth.whole_folds != FOLDS:
            return None
        return CrossValidation({cv: self._curve_of_folds(SPLITS[cv]) for cv in CROSS_VALIDATION})

    def notes(self, *, coco: bool = False) -> list[str]:
        """What a reader of the scores should know, a sentence each; with `coco`, of COCO's too."""
        curve, notes = self.curve, [*self.truth.origin.notes, *self.remarks]
        if count := self.left_out["images_left_out"]:
            notes.append(f"Images left out, and scored as having no detection: {count:,}")
        if count := self.left_out["images_outside_split"]:
            detections = counted(self.left_out["detections_outside_split"], "detection")
            notes.append(f"Images outside the split, left out: {count:,} (with {detections})")
        if count := _repeats(self.detections):
            notes.append(f"Detections that exactly repeat another, and are scored too: {count:,}")
        if (count := len(self.ignored)) and self.truth.protocol != "tight":  # whose name says so
            notes.append(f"Detections on ignored regions, which count neither way: {count:,}")
        if len(curve.thresholds) and (tied := int(curve.detections[0])) > 1:
            alone, wrong = len(curve.thresholds) == 1, int(curve.false_positives[0])
            if wrong > (0 if alone else self.headline):
                notes.append(
                    f"{'All' if alone else 'The best'} {tied:,} detections have the same score, "
                    f"so the curve starts at {wrong:,} false positives, and the TPR at any lower "
                    "count is 0"
                )
        notes += self._on_poor_overlap()
        if coco:
            from fddb360_datasets.scoring.coco import coco_notes

            notes += coco_notes(self.truth, self.detections)
        return notes

    def _on_poor_overlap(self) -> list[str]:
        protocol = self.truth.protocol
        causes = self.false_positives_by_cause() if protocol else {}
        if causes.get("poor overlap", 0) <= max(sum(causes.values()) / 2, 5):
            return []
        note = "Poor overlap causes most false positives, so the score reflects the boxes' shape"
        if self.truth.own_labels:
            return [note]
        note += ". `fddb360 detect` can reshape them with --fit-boxes and --unwarp"
        if protocol == "paper":
            note += f", and {argument('protocol', 'tight')} scores against the faces' own outlines"
        return [note]

    def write_roc(self, prefix: StrPath) -> tuple[str, str]:
        """Write the official `<prefix>DiscROC.txt` and `<prefix>ContROC.txt`; return the paths."""
        paths, curve = roc_paths(prefix), self.curve
        for path in paths:
            check_output(path, self.inputs)
        has_empty = not np.bincount(self.detections.image, minlength=len(self.truth.names)).all()
        ends = (b"0 0 1.79769e+308\n", b"0 0\n") if has_empty else (b"", b"")
        # Both are written in full before either replaces its earlier version.
        with replacing(paths[0]) as discrete, replacing(paths[1]) as continuous:
            write_curve(discrete, [curve.tpr, curve.false_positives, curve.thresholds], ends[0])
            write_curve(continuous, [curve.continuous_tpr, curve.false_positives], ends[1])
        return paths

    def causes(self, false_positives: int | None = None) -> np.ndarray:
        """For each of `false_positive_rows`, the index of its cause in CAUSES."""
        truth = self.truth
        wrong = Shapes.of(self.detections).take(self.false_positive_rows(false_positives))
        on_own = on_any = best_overlaps(truth.targets, wrong, truth.sizes)
        on_cut = best_overlaps(truth.cut, wrong, truth.sizes)
        if len(truth.classes) > 1:
            on_any = best_overlaps(truth.targets, wrong._replace(classes=None), truth.sizes)
        tests = {  # the first that holds gives the cause
            "duplicate": on_own > HIT,
            "other class": on_any > HIT,
            "poor overlap": (on_own > _NEAR) & (on_own >= on_cut),
            "cut face": on_cut > _NEAR,
        }
        index = list(CAUSES).index
        return np.select(list(tests.values()), list(map(index, tests)), index("background"))

    def _curve_of_folds(self, folds: Sequence[int]) -> Curve:
        images = np.isin(self.truth.folds, folds)
        return self._curve_of_part(images[self.truth.face_image], images[self.detections.image])

    def _curve_of_part(self, faces: np.ndarray, detections: np.ndarray) -> Curve:
        """Images and classes are matched apart from one another, so they need no new matching."""
        inside = Matches(*(column[faces[self.matches.target]] for column in self.matches))
        return curve_of(self.detections.scores[detections & self.counted], inside, int(faces.sum()))

    def _or_headline(self, false_positives: int | None) -> int:
        return self.headline if false_positives is None else false_positives

    def intervals(
        self,
        false_positives: int | None = None,
        *,
        resamples: int = RESAMPLES,
        seed: int = 0,
    ) -> dict[str, Interval]:
        """95% intervals of `ap`, `tpr`, `continuous_tpr`, and recall in each radius band.

        Raises:
            Fddb360Error: The images form too few independent groups, as one video's frames do.
        """
        samples = resample(self, false_positives, resamples, seed)
        return {name: interval_of(values) for name, values in samples.items()}

    def coco(self) -> dict[str, float | None]:
        """COCO's twelve metrics, by COCO's rules: `mAP`, `AP50`, `AP75`, `AP_small` and so on.

        One is None if its size band has no label.
        """
        from fddb360_datasets.scoring.coco import coco_metrics

        return coco_metrics(self.truth, self.detections)

    def face_matches(self, false_positives: int | None = None) -> "DataFrame":
        """A row for each face: where it is, whether it was found, and by which detection.

        `face` and `detection` count from 0 within the image. With no match, `detection` is −1.
        """
        from pandas import DataFrame

        truth, detections = self.truth, self.detections
        matches = self.matches.at(self.threshold_at(false_positives))

        def per_face(values: np.ndarray, otherwise: float) -> np.ndarray:
            return _scattered(values, matches.target, len(truth.faces), otherwise)

        return DataFrame(
            {
                **_located(truth, "face", truth.targets),
                "size": target_sizes(truth),
                **({"radius": truth.radius} if truth.radius is not None else {}),
                "found": per_face(matches.overlap > HIT, False),
                "detection": per_face(_within_image(detections.image)[matches.detection], -1),
                "score": per_face(detections.scores[matches.detection], np.nan),
                "overlap": per_face(matches.overlap, 0.0),
            }
        )

    def detection_matches(self, false_positives: int | None = None) -> "DataFrame":
        """A row for each detection: its face, its overlap and its outcome."""
        from pandas import Categorical, DataFrame, Index

        truth, detections = self.truth, self.detections
        matches = self.matches.at(self.threshold_at(false_positives))
        count, wrong = len(detections.scores), self.false_positive_rows(false_positives)
        outcome = np.full(count, _OUTCOMES.index("below threshold"))
        outcome[matches.detection] = _OUTCOMES.index("true positive")
        outcome[wrong] = self.causes(false_positives)
        outcome[self.ignored] = _OUTCOMES.index("ignored")
        face = _within_image(truth.face_image)[matches.target]
        return DataFrame(
            {
                **_located(truth, "detection", Shapes.of(detections)),
                "score": detections.scores,
                "outcome": Categorical.from_codes(outcome, Index(_OUTCOMES)),
                "face": _scattered(face, matches.detection, count, -1),
                "overlap": _scattered(matches.overlap, matches.detection, count, 0.0),
            }
        )

    def to_pandas(self) -> "DataFrame":
        """The main metrics: a row for the whole, and one for each fold and test split in it."""
        from pandas import DataFrame

        truth, folds, splits = self.truth, self.per_fold(), self.cross_validation()
        parts = {"subset" if truth.subset_of else truth.split or "all": (self.curve, self.headline)}
        parts |= {f"fold_{fold}": (curve, FALSE_POSITIVES_A_FOLD) for fold, curve in folds.items()}
        if splits:
            parts |= {
                name: (curve, 2 * FALSE_POSITIVES_A_FOLD) for name, curve in splits.curves.items()
            }
        rows = [
            {
                "split": name,
                "faces": curve.faces,
                "ap": curve.ap,
                "false_positives": k,
                "tpr": curve.tpr_at(k),
                "continuous_tpr": curve.tpr_at(k, continuous=True),
                "scored_on": truth.title,
            }
            for name, (curve, k) in parts.items()
        ]
        return DataFrame(rows).set_index("split")

    def to_dict(self, *, resamples: int = 0, seed: int = 0, coco: bool = False) -> dict[str, Any]:
        """Every metric, as `fddb360 evaluate --json` prints it; intervals and COCO's if asked."""
        truth, detections, threshold = self.truth, self.detections, self.threshold_at()
        radius = self.recall_by_radius() if truth.radius is not None else []
        data: dict[str, Any] = {
            **truth.provenance(),
            "subset": truth.subset_of is not None,
            "images": len(truth.names),
            "detections": len(detections.scores),
            **_metrics(self.curve),
            "best_f1": self.best_f1._asdict(),
            "detections_ignored": len(self.ignored),
            **self.left_out,
            "notes": self.notes(coco=coco),
            "headline": {
                "false_positives": self.headline,
                "tpr": self.tpr_at(),
                "continuous_tpr": self.tpr_at(continuous=True),
                "threshold": threshold if math.isfinite(threshold) else None,
            },
            "recall_by_radius": [band._asdict() for band in radius],
            "recall_by_size": [band._asdict() for band in self.recall_by_size()],
            "false_positives_by_cause": self.false_positives_by_cause(),
            "folds": {str(fold): _metrics(curve) for fold, curve in self.per_fold().items()},
            "per_class": {
                name: {"faces": curve.faces, "ap": curve.ap, "best_f1": curve.best_f1._asdict()}
                for name, curve in self.per_class().items()
            },
            "cross_validation": None,
            "coco": self.coco() if coco else None,
            "intervals": None,
        }
        if splits := self.cross_validation():
            k = 2 * FALSE_POSITIVES_A_FOLD
            data["cross_validation"] = {
                "false_positives": k,
                "ap": splits.ap._asdict(),
                "tpr": splits.tpr_at(k)._asdict(),
                "continuous_tpr": splits.tpr_at(k, continuous=True)._asdict(),
                "splits": {name: _metrics(curve) for name, curve in splits.curves.items()},
                "mean_roc": splits.mean_roc().round(6).tolist(),
            }
        if resamples and (reason := why_no_intervals(truth)):
            data["notes"].append(reason)
        elif resamples:
            intervals = self.intervals(resamples=resamples, seed=seed)
            data["intervals"] = {name: [low, high] for name, (_, low, high) in intervals.items()}
            data["bootstrap"] = {"resamples": resamples, "seed": seed}
        return data

    def plot(
        self, kind: str | None = None, *, ax: "Axes | None" = None, label: str = ""
    ) -> "Figure":
        """Both ROC curves and precision–recall. Use the figure's `savefig` to keep it.

        Args:
            kind: Draw one plot alone: `roc`, `continuous`, `pr` or `radius`.
            ax: Axes to draw that on, over what they hold; then `kind` is `roc` by default.
            label: For the legend.
        """
        from fddb360_datasets.scoring import plots

        if ax is None and kind is None:
            figure = plots.NotebookFigure(figsize=(13, 4.2), layout="constrained")
            for axes, each in zip(figure.subplots(1, 3), ("roc", "continuous", "pr"), strict=True):
                plots.draw(axes, each, {label: self})
            figure.suptitle(self.truth.title, parse_math=False)
            return figure
        ax = ax or plots.NotebookFigure(figsize=(4.5, 4), layout="constrained").subplots()
        plots.draw(ax, kind or "roc", {label: self})
        return ax.figure.figure

    def __str__(self) -> str:
        return result_table(self.to_dict(), self.truth.noun)

    def __repr__(self) -> str:
        second = f"TPR {self.tpr_at():.4f} at {self.headline} false positives"
        if self.truth.own_labels:
            second = f"best F1 {self.best_f1.f1:.4f}"
        return f"<Result on {self.truth.title}: AP {self.ap:.4f}, {second}>"


def _metrics(curve: Curve) -> dict[str, Any]:
    return {
        "faces": curve.faces,
        "ap": curve.ap,
        "discrete": {str(k): curve.tpr_at(k) for k in REPORTED_FALSE_POSITIVES},
        "continuous": {str(k): curve.tpr_at(k, continuous=True) for k in REPORTED_FALSE_POSITIVES},
    }


def _repeats(run: Run) -> int:
    """Count the detections that equal another. Hashes are compared, as sorting rows is slow."""
    hashes = run.image.astype(np.uint64)
    classes = () if run.classes is None else (run.classes.astype(np.int64),)
    for column in (*run.shapes.T, run.scores, *classes):
        hashes = (hashes ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return int(np.count_nonzero(np.diff(np.sort(hashes)) == 0))


def _located(truth: Truth, kind: str, shapes: Shapes) -> dict[str, Any]:
    """The columns that say where each shape is: its image, place there, class and numbers."""
    columns = {
        "name": np.array(truth.names, object)[shapes.image],
        kind: _within_image(shapes.image),
    }
    if shapes.classes is not None:
        columns["class"] = np.array([*truth.classes.values()], object)[shapes.classes]
    return columns | dict(zip(_SHAPE_COLUMNS[shapes.rows.shape[1]], shapes.rows.T, strict=True))


def _within_image(image: np.ndarray) -> np.ndarray:
    return np.arange(len(image)) - np.searchsorted(image, image)


def _scattered(values: np.ndarray, places: np.ndarray, count: int, otherwise: float) -> np.ndarray:
    """A column of `count` entries, with `values` at `places` and `otherwise` elsewhere."""
    column = np.full(count, otherwise, values.dtype)
    column[places] = values
    return column
