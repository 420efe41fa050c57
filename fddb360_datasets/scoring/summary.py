"""A result as plain data for JSON, and that data as a short table."""

import math
from typing import TYPE_CHECKING, Any

from fddb360_datasets.scoring.curves import Curve
from fddb360_datasets.scoring.dataset import DatasetTruth
from fddb360_datasets.scoring.folds import FALSE_POSITIVES_A_FOLD
from fddb360_datasets.scoring.truth import Truth

if TYPE_CHECKING:
    from fddb360_datasets.scoring.result import Result

REPORTED_FALSE_POSITIVES = (100, 200, 500, 1000, 2000)
_KINDS = {"discrete": False, "continuous": True}


def provenance(truth: Truth) -> dict[str, Any]:
    """What a score was measured on."""
    if not isinstance(truth, DatasetTruth):
        return {"dataset": truth.label}
    return {
        "dataset": truth.label,
        "dataset_version": truth.store.manifest.dataset_version,
        "official": not truth.store.manifest.marks,
        "split": truth.split,
        "digest": truth.digest,
    }


def as_dict(result: "Result", resamples: int, seed: int) -> dict[str, Any]:
    truth, detections, threshold = result.truth, result.detections, result.threshold_at()
    radius = result.recall_by_radius() if isinstance(truth, DatasetTruth) else []
    data = {
        **provenance(truth),
        "scored_on": truth.title,
        "images": len(truth.names),
        "detections": len(detections.scores),
        **_metrics(result.curve),
        "images_left_out": detections.unlisted_images,
        "images_outside_split": detections.ignored_images,
        "detections_outside_split": detections.ignored_detections,
        "notes": detections.notes(),
        "headline": {
            "false_positives": result.headline,
            "tpr": result.tpr_at(),
            "continuous_tpr": result.tpr_at(continuous=True),
            "threshold": threshold if math.isfinite(threshold) else None,
        },
        "recall_by_radius": [band._asdict() for band in radius],
        "recall_by_size": [band._asdict() for band in result.recall_by_size()],
        "false_positives_by_cause": result.false_positives_by_cause(),
        "folds": {str(fold): _metrics(curve) for fold, curve in result.per_fold().items()},
        "cross_validation": None,
        "intervals": None,
    }
    if splits := result.cross_validation():
        k = 2 * FALSE_POSITIVES_A_FOLD
        data["cross_validation"] = {
            "false_positives": k,
            "ap": splits.ap._asdict(),
            "tpr": splits.tpr_at(k)._asdict(),
            "continuous_tpr": splits.tpr_at(k, continuous=True)._asdict(),
            "splits": {name: _metrics(curve) for name, curve in splits.curves.items()},
            "mean_roc": splits.mean_roc().round(6).tolist(),
        }
    if resamples:
        intervals = result.intervals(resamples=resamples, seed=seed)
        data["intervals"] = {name: [low, high] for name, (_, low, high) in intervals.items()}
        data["bootstrap"] = {"resamples": resamples, "seed": seed}
    return data


def _metrics(curve: Curve) -> dict[str, Any]:
    rates = {
        kind: {str(k): curve.tpr_at(k, continuous) for k in REPORTED_FALSE_POSITIVES}
        for kind, continuous in _KINDS.items()
    }
    return {"faces": curve.faces, "ap": curve.ap, **rates}


def as_text(data: dict[str, Any]) -> str:
    """The table that `fddb360 evaluate` prints, from `as_dict`."""
    headline, intervals = data["headline"], data["intervals"] or {}

    def row(label: str, value: float | None, measure: str = "", more: str = "") -> str:
        interval = "[{:.4f}, {:.4f}]".format(*intervals[measure]) if measure in intervals else ""
        figure = "-" if value is None else f"{value:.4f}"
        return f"{label:<30}{figure:<6}  {interval:{16 if intervals else 0}}  {more}".rstrip()

    lines = [
        data["scored_on"],
        "{images:,} images, {faces:,} faces, {detections:,} detections".format(**data),
        *data["notes"],
        "",
        f"{'False positives':<30}" + "".join(f"{k:<8}" for k in data["discrete"]).rstrip(),
        *(
            f"{'TPR, ' + kind:<30}" + "  ".join(f"{rate:.4f}" for rate in data[kind].values())
            for kind in _KINDS
        ),
        "",
        row("AP", data["ap"], "ap", "95% intervals over photos" if intervals else ""),
        row(f"TPR at {headline['false_positives']} false positives", headline["tpr"], "tpr"),
    ]
    for kind in ("radius", "size"):
        lines += [
            row(
                f"  {kind} {band['label']}",
                band["recall"],
                band["label"],
                f"{band['faces']:,} faces",
            )
            for band in data[f"recall_by_{kind}"]
        ]
    if splits := data["cross_validation"]:
        tpr, ap = ("{mean:.4f} (sd {std:.4f})".format(**splits[name]) for name in ("tpr", "ap"))
        lines += [
            "",
            f"Mean of the five test splits: TPR {tpr} at {splits['false_positives']}, AP {ap}",
        ]
    return "\n".join(lines)
