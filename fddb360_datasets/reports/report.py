"""One result as one self-contained HTML page."""

from typing import Any

import numpy as np

from fddb360_datasets.files import StrPath, check_output, write_text
from fddb360_datasets.reports import figures
from fddb360_datasets.reports.escaping import printable
from fddb360_datasets.reports.pages import chart, data_uri, render
from fddb360_datasets.scoring import plots
from fddb360_datasets.scoring.bootstrap import RESAMPLES
from fddb360_datasets.scoring.measure import CAUSES
from fddb360_datasets.scoring.result import Result

_WORST_IMAGES = 12
_BOXES_AN_IMAGE = 60


def write_report(
    result: Result,
    path: StrPath,
    title: str = "Detections",
    *,
    metrics: dict[str, Any] | None = None,
) -> None:
    """Write one self-contained HTML page, with curves, errors and the worst images.

    Args:
        result: From `evaluate`.
        path: The `.html` file.
        title: The page's heading.
        metrics: The result's `to_dict`, if that is at hand.

    Example:
        >>> write_report(evaluate("detections.txt"), "report.html")  # doctest: +SKIP
    """
    check_output(path, result.inputs)
    metrics = metrics or result.to_dict(resamples=RESAMPLES)
    alone, splits = {"": result}, result.cross_validation()
    fisheye, noun = result.truth.radius is not None, result.truth.noun
    charts = {
        "discrete": chart(plots.draw_roc, alone),
        "continuous": chart(plots.draw_roc, alone, continuous=True),
        "precision": chart(plots.draw_precision_recall, alone),
        "missed": fisheye and chart(figures.draw_missed_faces, result),
        "radius": fisheye and chart(plots.draw_recall_by_radius, alone),
        "causes": chart(figures.draw_causes, metrics["false_positives_by_cause"]),
        "splits": splits and chart(figures.draw_cross_validation, splits),
    }
    page = render(
        "report.html",
        title=printable(title),
        m=metrics,
        charts=charts,
        worst=_worst_images(result),
        causes=CAUSES,
        noun=noun,
    )
    write_text(path, page)


def _worst_images(result: Result) -> list[dict[str, Any]]:
    """The images with most misses and false positives, taking one from each group first."""
    truth, detections = result.truth, result.detections
    found, wrong = result.found(), result.false_positive_rows()
    missed = np.bincount(truth.face_image[~found], minlength=len(truth.names))
    false = np.bincount(detections.image[wrong], minlength=len(truth.names))
    order = np.argsort(-(missed + false), kind="stable")[: np.count_nonzero(missed + false)]
    first = np.isin(np.arange(len(order)), np.unique(truth.groups[order], return_index=True)[1])
    # A user's labels may be of one video, whose other frames then fill the gallery.
    chosen = np.append(order[first], order[~first & truth.own_labels])[:_WORST_IMAGES]
    pictures = truth.origin.pictures
    jpegs = pictures([truth.names[image] for image in chosen]) if pictures else {}
    kept = np.flatnonzero(result.counted & (detections.scores >= result.threshold_at()))
    aside = truth.cut if len(truth.cut.image) else truth.ignored

    def describe(image: int) -> dict[str, Any]:
        rows, own = kept[detections.image[kept] == image], truth.face_image == image
        rows = rows[np.argsort(-detections.scores[rows], kind="stable")][:_BOXES_AN_IMAGE]
        is_false, jpeg = np.isin(rows, wrong), jpegs.get(truth.names[image])
        return {
            "name": truth.names[image],
            "size": truth.sizes[image].tolist(),
            "uri": jpeg and data_uri("image/jpeg", jpeg),
            "missed": int(missed[image]),
            "false": int(false[image]),
            "shapes": {
                "cut": aside.rows[aside.image == image].tolist(),
                "hit": detections.shapes[rows[~is_false]].tolist(),
                "missed": truth.faces[own & ~found].tolist(),
                "false": detections.shapes[rows[is_false]].tolist(),
            },
        }

    return [describe(image) for image in chosen]
