"""COCO: images/ and annotations.json."""

import json
from collections.abc import Sequence
from itertools import count, pairwise
from pathlib import Path

import numpy as np

from fddb360_datasets.objects import Sample

IMAGES = "images"


def write(folder: Path, samples: Sequence[Sample], classes: Sequence[str], label: str) -> None:
    """Categories count from 1. An object's id is its `id` attribute, or counts from 1."""
    categories = [
        {"id": number, "name": name, "supercategory": "person" if name == "face" else name}
        for number, name in enumerate(classes, 1)
    ]
    images = [
        {"id": s.id, "file_name": f"{s.key}.jpg", "width": s.size[0], "height": s.size[1]}
        for s in samples
    ]
    outlines = [s.objects.outlines for s in samples if s.objects.outlines is not None]
    polygons, counted = iter(_polygon_texts(outlines)), count(1)
    annotations = []
    for sample in samples:
        objects = sample.objects
        ids = objects.attributes["id"].tolist() if "id" in objects.attributes else counted
        for (x, y, w, h), category, number in zip(
            objects.boxes.tolist(), objects.classes.tolist(), ids, strict=False
        ):
            polygon = "" if objects.outlines is None else f"[{next(polygons)}]"
            annotations.append(
                f'{{"id": {number}, "image_id": {sample.id}, "category_id": {category + 1}, '
                f'"bbox": [{x}, {y}, {w}, {h}], "area": {w * h}, "iscrowd": 0, '
                f'"segmentation": [{polygon}]}}'
            )
    head = {"info": {"description": label}, "licenses": [], "categories": categories}
    text = json.dumps({**head, "images": images}).removesuffix("}")
    text += f', "annotations": [{", ".join(annotations)}]}}'
    (folder / "annotations.json").write_bytes(text.encode())


def _polygon_texts(outlines: list[np.ndarray]) -> list[str]:
    """Each object's "x1,y1,x2,y2,…", from N × P × 2 arrays.

    `json` would take longer over these numbers than the rest of an export does. Few of them
    differ, so each is turned to text once.
    """
    if not outlines:
        return []
    numbers = np.concatenate(outlines, axis=None)
    distinct = np.unique(numbers)
    texts = np.array([*map(repr, distinct.tolist())], object)[distinct.searchsorted(numbers)]
    ends = np.repeat([2 * each.shape[1] for each in outlines], [*map(len, outlines)]).cumsum()
    return [",".join(texts[start:end].tolist()) for start, end in pairwise([0, *ends.tolist()])]
