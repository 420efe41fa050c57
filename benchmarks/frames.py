"""Detection in real frames. Name the parts to run: `python -m benchmarks.frames speed memory`.

FDDB360_TEST_DATA holds the real frames, and FDDB360_TEST_YUNET names YuNet's weights if not the
Hub's. `people` needs Transformers, timm and torchvision, so it runs only when it is named.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import shapely

from benchmarks.measuring import folder_from, report
from fddb360_datasets import Camera, Detections, Detector, load_detector, through_lens
from fddb360_datasets.formats.sources import read_labels
from fddb360_datasets.synthesis.recipe import RecipeFrame, encode_jpeg
from fddb360_datasets.synthesis.recipes import recipe_for

CEILING = Camera.ideal("equidistant", 180, (1920, 1080), mount="ceiling")
SURE = 0.5  # YuNet's least score, wherever faces are counted
BANDS = np.array([0, 0.25, 0.5, 0.75, 1.01])  # of the radius


@cache
def yunet() -> Detector:
    return load_detector("yunet", os.environ.get("FDDB360_TEST_YUNET"))


def shared(path: str) -> Path:
    return folder_from("FDDB360_TEST_DATA") / path


def converted_photos(split: str, views: int) -> Iterator[RecipeFrame]:
    """WIDER's photos under the ceiling camera. YuNet and the windows were tuned on `train`."""
    samples = list(read_labels(shared("datasets/wider"), split=split))
    recipe = recipe_for(CEILING, views)
    for group in recipe.groups(len(samples)):
        yield from recipe([samples[index] for index in group], 0)


def as_stored(frame: RecipeFrame) -> np.ndarray:
    jpeg = np.frombuffer(encode_jpeg(frame.image), np.uint8)
    return cv2.cvtColor(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def upright_shapes(boxes: np.ndarray) -> np.ndarray:
    return shapely.box(*boxes[:, :2].T, *(boxes[:, :2] + boxes[:, 2:4]).T)


def hits(faces: np.ndarray, found: Detections) -> np.ndarray:
    """For each face's shape, whether a sure detection of its own overlaps it by a half."""
    found = found.only(found.scores >= SURE)
    if found.rotated is None:
        shapes = upright_shapes(found.boxes)
    else:
        boxes = found.rotated.tolist()
        shapes = [shapely.Polygon(cv2.boxPoints((b[:2], b[2:4], b[4]))) for b in boxes]
    hit = np.zeros(len(faces), bool)
    for shape in shapes if len(faces) else []:
        both = shapely.area(shapely.intersection(faces, shape))
        overlap = both / (shapely.area(faces) + shape.area - both) * ~hit
        hit[overlap.argmax()] |= overlap.max() >= 0.5
    return hit


def hits_upright(frame: RecipeFrame) -> np.ndarray:
    """Whether each face is found in its own photo, scaled to give it its area in the frame."""
    objects, hit = frame.objects, []
    photos = [sample.image.pixels() for sample in frame.samples]
    for row in np.flatnonzero(~objects.ignored):
        photo = objects.attributes["photo"][row]
        source = frame.samples[photo].objects
        box = source.boxes[source.index == objects.index[row]][0]
        scale = (shapely.Polygon(objects.polygons[row]).area / box[2:].prod()) ** 0.5
        margin = max(box[2:].max(), 40 / scale)
        left, top = np.maximum(box[:2] - margin, 0).astype(int)
        right, bottom = (box[:2] + box[2:] + margin).astype(int)
        crop = photos[photo][top:bottom, left:right]
        crop = cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        face = upright_shapes((box[None] - (left, top, 0, 0)) * scale)
        hit.append(hits(face, yunet()(crop))[0])
    return np.array(hit, bool)
