"""A result as pandas tables."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fddb360_datasets.scoring.bands import face_sizes
from fddb360_datasets.scoring.causes import CAUSES, causes_of
from fddb360_datasets.scoring.dataset import DatasetTruth
from fddb360_datasets.scoring.folds import FALSE_POSITIVES_A_FOLD
from fddb360_datasets.scoring.pairs import HIT

if TYPE_CHECKING:
    from pandas import DataFrame

    from fddb360_datasets.scoring.result import Result

_SHAPE_COLUMNS = {4: ("x", "y", "w", "h"), 5: ("major", "minor", "angle", "x", "y")}
_OUTCOMES = (*CAUSES, "true positive", "below threshold")


def face_records(result: "Result", false_positives: int | None) -> "DataFrame":
    """`face` and `detection` count from 0 within the image. With no match, `detection` is −1."""
    truth, detections = result.truth, result.detections
    matches = result.matches.at(result.threshold_at(false_positives))

    def per_face(values: np.ndarray, otherwise: float) -> np.ndarray:
        return _scattered(values, matches.face, len(truth.faces), otherwise)

    return _table(
        {
            **_located(truth.names, "face", truth.face_image, truth.faces),
            "size": face_sizes(truth),
            **({"radius": truth.radius} if isinstance(truth, DatasetTruth) else {}),
            "found": per_face(matches.overlap > HIT, False),
            "detection": per_face(_within_image(detections.image)[matches.detection], -1),
            "score": per_face(detections.scores[matches.detection], np.nan),
            "overlap": per_face(matches.overlap, 0.0),
        }
    )


def detection_records(result: "Result", false_positives: int | None) -> "DataFrame":
    from pandas import Categorical, Index

    truth, detections = result.truth, result.detections
    matches = result.matches.at(result.threshold_at(false_positives))
    count, wrong = len(detections.scores), result.false_positive_rows(false_positives)
    outcome = np.full(count, _OUTCOMES.index("below threshold"))
    outcome[matches.detection] = _OUTCOMES.index("true positive")
    outcome[wrong] = causes_of(truth, detections, wrong)
    face = _within_image(truth.face_image)[matches.face]
    return _table(
        {
            **_located(truth.names, "detection", detections.image, detections.shapes),
            "score": detections.scores,
            "outcome": Categorical.from_codes(outcome, Index(_OUTCOMES)),
            "face": _scattered(face, matches.detection, count, -1),
            "overlap": _scattered(matches.overlap, matches.detection, count, 0.0),
        }
    )


def metric_records(result: "Result") -> "DataFrame":
    truth, folds, splits = result.truth, result.per_fold(), result.cross_validation()
    parts = {
        truth.split if isinstance(truth, DatasetTruth) else "all": (result.curve, result.headline)
    }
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


def _table(data: Any) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame(data)


def _located(names: list[str], kind: str, image: np.ndarray, shapes: np.ndarray) -> dict[str, Any]:
    columns = dict(zip(_SHAPE_COLUMNS[shapes.shape[1]], shapes.T, strict=True))
    return {"name": np.array(names, object)[image], kind: _within_image(image), **columns}


def _within_image(image: np.ndarray) -> np.ndarray:
    return np.arange(len(image)) - np.searchsorted(image, image)


def _scattered(values: np.ndarray, places: np.ndarray, count: int, otherwise: float) -> np.ndarray:
    column = np.full(count, otherwise, values.dtype)
    column[places] = values
    return column
