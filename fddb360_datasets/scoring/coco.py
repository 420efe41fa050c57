"""COCO's metrics, from faster-coco-eval."""

from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from fddb360_datasets.errors import counted
from fddb360_datasets.formats.detections.run import Run
from fddb360_datasets.scoring.regions import Shapes, bounds, side_lengths
from fddb360_datasets.scoring.truth import Truth

_MOST_DETECTIONS = 100
# The first twelve of `COCOeval.stats`.
_METRICS = (
    *("mAP", "AP50", "AP75", "AP_small", "AP_medium", "AP_large"),
    *("AR1", "AR10", "AR100", "AR_small", "AR_medium", "AR_large"),
)


def coco_notes(truth: Truth, detections: Run) -> list[str]:
    """Notes that say what COCO's cap of 100 detections left out, if anything."""
    notes, rule = [], f"COCO's rules keep {_MOST_DETECTIONS} detections an image and class, so"
    if beyond := _past_the_cap(Shapes.of(detections)):
        notes.append(f"{rule} they leave out {counted(beyond, 'detection')}")
    if beyond := _past_the_cap(truth.targets):
        notes.append(f"{rule} under them {counted(beyond, 'label')} cannot be found")
    return notes


def _past_the_cap(shapes: Shapes) -> int:
    classes = 0 if shapes.classes is None else shapes.classes
    _, counts = np.unique(shapes.image * 2**32 + classes, return_counts=True)
    return int(np.maximum(counts - _MOST_DETECTIONS, 0).sum())


def coco_metrics(truth: Truth, detections: Run) -> dict[str, float | None]:
    """COCO's twelve metrics. Ignored regions count as crowds, and rotated boxes as masks."""
    # COCO takes equal scores in the order of their images' ids.
    ids = np.argsort(np.argsort(truth.labels.ids, kind="stable"))
    images = [
        {"id": image, "width": width, "height": height}
        for image, (width, height) in zip(ids.tolist(), truth.sizes.tolist(), strict=True)
    ]
    categories = [{"id": place} for place in range(len(truth.classes) or 1)]

    def annotations(shapes: Shapes, **columns: Any) -> list[dict[str, Any]]:
        boxes, rotated = bounds(shapes.rows), shapes.rows.shape[1] == 8
        columns = {
            "image_id": ids[shapes.image],
            "category_id": 0 if shapes.classes is None else shapes.classes,
            "area": side_lengths(shapes.rows if rotated else boxes).prod(axis=1),
            **{name: column for name, column in columns.items() if column is not None},
        }
        lists = {name: np.broadcast_to(c, len(boxes)).tolist() for name, c in columns.items()}
        lists["bbox"] = boxes.tolist()
        if rotated:
            lists["segmentation"] = shapes.rows[:, None].tolist()
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]

    def dataset(entries: list[dict[str, Any]]) -> COCO:
        for number, entry in enumerate(entries, 1):
            entry["id"] = number
        return COCO({"images": images, "categories": categories, "annotations": entries})

    area = truth.attribute("area") if truth.own_labels else None
    targets = annotations(truth.targets, iscrowd=0, area=area)
    labels = dataset(targets + annotations(truth.ignored, iscrowd=1))
    found = dataset(annotations(Shapes.of(detections), iscrowd=0, score=detections.scores))
    scorer = COCOeval_faster(labels, found, "segm" if truth.protocol == "rotated" else "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    values = zip(_METRICS, scorer.stats, strict=False)
    return {name: None if value < 0 else float(value) for name, value in values}
