"""The result of scoring: its metrics, and the same as tables, JSON, text and a figure."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fddb360_datasets.errors import counted
from fddb360_datasets.scoring.bootstrap import (
    RESAMPLES,
    Interval,
    intervals_of,
    resample,
    why_no_intervals,
)
from fddb360_datasets.scoring.measure import (
    CAUSES,
    FALSE_POSITIVES_A_FOLD,
    Curve,
    Scores,
    target_sizes,
)
from fddb360_datasets.scoring.regions import HIT, Shapes
from fddb360_datasets.scoring.truth import Truth

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

REPORTED_FALSE_POSITIVES = (100, 200, 500, 1000, 2000)
_KINDS = {"discrete": False, "continuous": True}
_SHAPE_COLUMNS = {
    4: ("x", "y", "w", "h"),
    5: ("major", "minor", "angle", "x", "y"),
    8: ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"),
}
_OUTCOMES = (*CAUSES, "true positive", "below threshold", "ignored")


class Result(Scores):
    """What `evaluate` returns. It prints as the table of `fddb360 evaluate`.

    Metrics are computed when they are asked for. Where a method takes `false_positives`, it
    describes the operating point with the highest rate and at most that many; by default,
    `headline` many.

    Example:
        >>> result = evaluate("detections.txt", split="cv_1")  # doctest: +SKIP
        >>> print(result.ap, result.tpr_at(200), result.intervals()["ap"])  # doctest: +SKIP
    """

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
        return intervals_of(resample(self, false_positives, resamples, seed))

    def coco(self) -> dict[str, float | None]:
        """COCO's twelve metrics, by COCO's rules: `mAP`, `AP50`, `AP75`, `AP_small` and so on.

        One is None if its size band has no label.
        """
        from fddb360_datasets.scoring.coco import coco_metrics

        return coco_metrics(self.truth, self.detections)

    def notes(self, *, coco: bool = False) -> list[str]:
        """What a reader of the scores should know, a sentence each; with `coco`, of COCO's too."""
        if not coco:
            return super().notes()
        from fddb360_datasets.scoring.coco import coco_notes

        return super().notes() + coco_notes(self.truth, self.detections)

    def face_matches(self, false_positives: int | None = None) -> "DataFrame":
        """A row for each face: where it is, whether it was found, and by which detection.

        `face` and `detection` count from 0 within the image. With no match, `detection` is −1.
        """
        truth, detections = self.truth, self.detections
        matches = self.matches.at(self.threshold_at(false_positives))

        def per_face(values: np.ndarray, otherwise: float) -> np.ndarray:
            return _scattered(values, matches.target, len(truth.faces), otherwise)

        return _table(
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
        from pandas import Categorical, Index

        truth, detections = self.truth, self.detections
        matches = self.matches.at(self.threshold_at(false_positives))
        count, wrong = len(detections.scores), self.false_positive_rows(false_positives)
        outcome = np.full(count, _OUTCOMES.index("below threshold"))
        outcome[matches.detection] = _OUTCOMES.index("true positive")
        outcome[wrong] = self.causes(false_positives)
        outcome[self.ignored] = _OUTCOMES.index("ignored")
        face = _within_image(truth.face_image)[matches.target]
        return _table(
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
        return _table(rows).set_index("split")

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
            return plots.overview(self, label)
        ax = ax or plots.NotebookFigure(figsize=(4.5, 4), layout="constrained").subplots()
        plots.draw(ax, kind or "roc", {label: self})
        return ax.figure.figure

    def __str__(self) -> str:
        return as_text(self.to_dict(), self.truth.noun)

    def __repr__(self) -> str:
        second = f"TPR {self.tpr_at():.4f} at {self.headline} false positives"
        if self.truth.own_labels:
            second = f"best F1 {self.best_f1.f1:.4f}"
        return f"<Result on {self.truth.title}: AP {self.ap:.4f}, {second}>"


def as_text(data: dict[str, Any], noun: str) -> str:
    """The table that `fddb360 evaluate` prints, from `Result.to_dict`."""
    headline, intervals = data["headline"], data["intervals"] or {}

    def row(label: str, value: float | None, measure: str = "", more: str = "") -> str:
        interval = "[{:.4f}, {:.4f}]".format(*intervals[measure]) if measure in intervals else ""
        figure = "-" if value is None else f"{value:.4f}"
        return f"{label:<30}{figure:<6}  {interval:{16 if intervals else 0}}  {more}".rstrip()

    lines = [
        data["scored_on"],
        f"{counted(data['images'], 'image')}, {counted(data['faces'], noun)}, "
        + counted(data["detections"], "detection"),
        *data["notes"],
        "",
        *(_by_class(data, noun) if data["classes"] else _rates(data)),
        "",
        row("AP, by FDDB's rules", data["ap"], "ap", "95% intervals" if intervals else ""),
        row(f"TPR at {headline['false_positives']} false positives", headline["tpr"], "tpr"),
    ]
    for kind in ("radius", "size"):
        lines += [
            row(
                f"  {kind} {band['label']}",
                band["recall"],
                band["label"],
                counted(band["faces"], noun),
            )
            for band in data[f"recall_by_{kind}"]
        ]
    if splits := data["cross_validation"]:
        tpr, ap = ("{mean:.4f} (sd {std:.4f})".format(**splits[name]) for name in ("tpr", "ap"))
        lines += [
            "",
            f"Mean of the five test splits: TPR {tpr} at {splits['false_positives']}, AP {ap}",
        ]
    if coco := data["coco"]:
        lines += ["", "By COCO's rules", *(row(f"  {name}", value) for name, value in coco.items())]
    return "\n".join(lines)


def _rates(data: dict[str, Any]) -> list[str]:
    lines = [f"{'False positives':<30}" + "".join(f"{k:<8}" for k in data["discrete"]).rstrip()]
    for kind in _KINDS:
        rates = "  ".join(f"{rate:.4f}" for rate in data[kind].values())
        lines.append(f"{'TPR, ' + kind:<30}{rates}")
    return lines


def _by_class(data: dict[str, Any], noun: str) -> list[str]:
    """AP and the point of the best F1, for the whole and for each of several classes."""
    layout = "{:<30}{:<8}{:<9}{:<11}{:<8}{:<11}{}"

    def row(label: str, part: dict[str, Any]) -> str:
        best = part["best_f1"]
        rates = part["ap"], best["f1"], best["precision"], best["recall"]
        threshold = "-" if best["threshold"] is None else f"{best['threshold']:.4g}"
        return layout.format(label, *map("{:.4f}".format, rates), threshold, f"{part['faces']:,}")

    titles = "AP", "Best F1", "Precision", "Recall", "Threshold", f"{noun.title()}s"
    lines, classes = [layout.format("", *titles)], data["per_class"]
    if len(data["classes"]) == 1:
        return [*lines, row(f"{data['classes'][0]:.29}", data)]
    lines.append(row("All classes, pooled", data))
    lines += [row(f"  {name:.27}", part) for name, part in classes.items()]
    mean = sum(part["ap"] for part in classes.values()) / max(len(classes), 1)
    return [*lines, f"{'Mean of the classes':<30}{mean:.4f}"]


def _metrics(curve: Curve) -> dict[str, Any]:
    rates = {
        kind: {str(k): curve.tpr_at(k, continuous) for k in REPORTED_FALSE_POSITIVES}
        for kind, continuous in _KINDS.items()
    }
    return {"faces": curve.faces, "ap": curve.ap, **rates}


def _table(data: Any) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame(data)


def _located(truth: Truth, kind: str, shapes: Shapes) -> dict[str, Any]:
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
    column = np.full(count, otherwise, values.dtype)
    column[places] = values
    return column
