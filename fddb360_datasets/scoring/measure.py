"""Stage 4: the curves, and every number that is read from the matches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument, counted
from fddb360_datasets.files import StrPath, check_output, replacing
from fddb360_datasets.formats.detections.curves import write_curve
from fddb360_datasets.formats.detections.run import Run
from fddb360_datasets.scoring.match import Matches
from fddb360_datasets.scoring.regions import HIT, Shapes, best_overlaps, side_lengths
from fddb360_datasets.scoring.truth import Truth
from fddb360_datasets.store.splits import CROSS_VALIDATION, FOLDS, SPLITS

FALSE_POSITIVES_A_FOLD = 100  # so 1000 on all ten, and the paper's 200 on a test split
SIZE_BANDS = (32, 96)  # pixels, of the square root of the box's area: COCO's bands
CAUSES = {
    "duplicate": "overlaps a label by more than 0.5, but is not its match",
    "poor overlap": "overlaps a label by more than 0.1, and at most 0.5",
    "cut face": "lies on a face that is mostly outside the view, and so not ground truth",
    "background": "overlaps no label by more than 0.1",
    "other class": "overlaps a label of another class by more than 0.5",
}
_NEAR = 0.1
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
    level = np.searchsorted(levels, -matches.threshold)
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


class Grouping(NamedTuple):
    labels: list[str]
    band_of_target: np.ndarray

    def recall(self, found: np.ndarray) -> list[Band]:
        """From whether each face was found."""
        faces = np.bincount(self.band_of_target, minlength=len(self.labels)).tolist()
        hits = np.bincount(self.band_of_target[found], minlength=len(self.labels)).tolist()
        return [
            Band(label, count, hit, hit / count if count else None)
            for label, count, hit in zip(self.labels, faces, hits, strict=True)
        ]


def checked_bands(edges: Sequence[float] | None) -> tuple[float, ...] | None:
    """The edges between radius bands, as a caller gave them."""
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


def by_size(truth: Truth) -> Grouping:
    return _grouping(target_sizes(truth), SIZE_BANDS, " px")


def target_sizes(truth: Truth) -> np.ndarray:
    """The side of a square as large as each face's own box."""
    return np.sqrt(side_lengths(truth.faces).prod(axis=1))


def _grouping(values: np.ndarray, edges: Sequence[float], unit: str) -> Grouping:
    middle = [f"{low:g} to {high:g}" for low, high in pairwise(edges)]
    labels = [f"under {edges[0]:g}", *middle, f"from {edges[-1]:g}"]
    return Grouping([label + unit for label in labels], np.digitize(values, edges))


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """The metrics of one matching, each computed when it is asked for.

    Where a method takes `false_positives`, it describes the operating point with the highest
    rate and at most that many; by default, `headline` many. Rates are from 0 to 1.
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
        if truth.own_labels and not truth.whole_folds:
            return max(10, int(float(f"{len(truth.faces) / 5:.1g}")))
        folds = truth.whole_folds if truth.own_labels else SPLITS.get(truth.split or "")
        return FALSE_POSITIVES_A_FOLD * len(folds or truth.whole_folds or FOLDS)

    @cached_property
    def by_radius(self) -> Grouping | None:
        """None unless the truth's faces have a radius."""
        if self.truth.radius is None:
            return None
        from fddb360_datasets.store.schema import RADIUS_BANDS  # `fddb-evaluate` never loads Arrow

        return _grouping(self.truth.radius, self.radius_bands or RADIUS_BANDS, "")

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
        if (grouping := self.by_radius) is None:
            raise Fddb360Error(
                "these labels have no radius to give recall by", f"Pass {argument('camera')}."
            )
        return grouping.recall(self.found(false_positives))

    def recall_by_size(self, false_positives: int | None = None) -> list[Band]:
        """Recall of small, medium and large faces."""
        return by_size(self.truth).recall(self.found(false_positives))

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
        truth = self.truth
        return {
            name: self._curve_of_part(faces, Shapes.of(self.detections).of_class(place))
            for place, name in enumerate(truth.classes.values())
            if (faces := truth.targets.of_class(place)).any()
        }

    def per_fold(self) -> dict[int, Curve]:
        """Each fold's own curve, with its `ap` and `tpr_at`."""
        return {fold: self._curve_of_folds((fold,)) for fold in self.truth.whole_folds}

    def cross_validation(self) -> CrossValidation | None:
        """The paper's five test splits, or None unless all ten folds were scored."""
        if self.truth.whole_folds != FOLDS:
            return None
        return CrossValidation({cv: self._curve_of_folds(SPLITS[cv]) for cv in CROSS_VALIDATION})

    def notes(self) -> list[str]:
        """What a reader of the scores should know, a sentence each."""
        curve, notes = self.curve, []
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
        return [*self.truth.origin.notes, *self.remarks, *notes, *self._on_poor_overlap()]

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
        if self._or_headline(false_positives) == self.headline:
            return self._headline_causes
        return self._causes(false_positives)

    @cached_property
    def _headline_causes(self) -> np.ndarray:
        return self._causes(None)

    def _causes(self, false_positives: int | None) -> np.ndarray:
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


def _repeats(run: Run) -> int:
    """Rows that equal another. A 64-bit hash stands for each, as sorting rows is slow."""
    hashes = run.image.astype(np.uint64)
    classes = () if run.classes is None else (run.classes.astype(np.int64),)
    for column in (*run.shapes.T, run.scores, *classes):
        hashes = (hashes ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return int(np.count_nonzero(np.diff(np.sort(hashes)) == 0))


def roc_paths(prefix: StrPath) -> tuple[str, str]:
    return f"{prefix}DiscROC.txt", f"{prefix}ContROC.txt"
