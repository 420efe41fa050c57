"""Small sources, made on the spot in the current folder."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fddb360_datasets import Fddb360Error
from fddb360_datasets.formats.labels.reading import read_labels
from fddb360_datasets.formats.labels.tally import IGNORED, USED
from fddb360_datasets.geometry.labels import Labels


def text(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())


def photo(*paths, size=(100, 80), mode="RGB"):
    for path in paths:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.new(mode, size).save(path)


def image(number=1, name="a.jpg", **more):
    return {"id": number, "file_name": name, "width": 100, "height": 80, **more}


def annotation(bbox=(10, 20, 30, 40), **more):
    return {"id": 1, "image_id": 1, "category_id": 3, "bbox": bbox, **more}


def coco(annotations=None, images=None, categories=None, path="set/labels.json", **more):
    content = {
        "annotations": [annotation()] if annotations is None else annotations,
        "images": images or [image()],
        "categories": categories or [{"id": 3, "name": "cat"}],
    }
    text(path, json.dumps(content | more))
    return path


def boxes(labels):
    return [sample.objects.boxes.round(3).tolist() for sample in labels]


def splits(labels):
    return {name: [labels.keys[row] for row in rows] for name, rows in labels.splits.items()}


def left_out(labels, kind):
    """By cause, the count of a kind of thing that is not used."""
    fates = labels.tally.to_dict()[kind]["fates"]
    return {cause: count for cause, count in fates.items() if cause not in (USED, IGNORED)}


def notes(labels):
    return labels.tally.to_dict()["notes"]


def refused(*arguments, **options):
    with pytest.raises(Fddb360Error) as caught:
        read_labels(*arguments, **options)
    return str(caught.value)


def batch(objects, size, key="a", number=1):
    return Labels([key], [number], np.array([size]), objects, np.zeros(len(objects), int))
