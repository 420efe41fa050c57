"""Turning boxes of any format into `x y w h`, and noticing when the format is not the usual one."""

import numpy as np

from fddb360_datasets.scoring.pairs import HIT, best_overlaps
from fddb360_datasets.scoring.regions import Regions, regions_of
from fddb360_datasets.scoring.truth import Truth

_SAMPLE = 2000
_NORMALISED_REACH = 2  # 0–1 coordinates stay below this, even for boxes past the edge


def to_xywh(boxes: np.ndarray, box_format: str, sizes: np.ndarray) -> np.ndarray:
    """Convert N × 4 boxes, given each one's image size, N × 2."""
    layout, _, normalised = box_format.partition("_")
    if layout == "yxyx":
        layout, boxes = "xyxy", boxes[:, [1, 0, 3, 2]]
    with np.errstate(over="ignore", invalid="ignore"):
        boxes = boxes * np.tile(sizes, 2) if normalised else boxes.copy()
        if layout == "xyxy":
            boxes[:, 2:] -= boxes[:, :2]
        elif layout == "cxcywh":
            boxes[:, :2] -= boxes[:, 2:] / 2
    return boxes


def sample_of(scores: np.ndarray, truth: Truth) -> np.ndarray:
    """The places of the highest scores, ascending: the boxes that a format is judged on."""
    size = min(_SAMPLE, len(scores), max(len(truth.faces), 50))
    return np.sort(np.argpartition(-scores, size - 1)[:size])


def likelier_format(boxes: np.ndarray, image: np.ndarray, usual: str, truth: Truth) -> str | None:
    """The format that a sample of boxes, ordered by image, is plainly in, if not the usual one.

    A weak detector is no evidence. It takes numbers on the wrong scale, or another reading that
    finds several times as many faces, or boxes that only fit the image as corners.
    """
    real = boxes.any(axis=1)  # some detectors pad their output with zeros
    boxes, image = boxes[real], image[real]
    if not len(boxes):
        return None
    sizes = truth.sizes[image]
    normalised = np.mean(np.abs(boxes).max(axis=1) < _NORMALISED_REACH) > 0.5
    scale = "_norm" if normalised else ""
    layouts = ["xywh", "cxcywh"]
    if np.mean((boxes[:, 2:] >= boxes[:, :2]).all(axis=1)) >= 0.95:
        layouts += ["xyxy", "yxyx"]
    readings = {layout + scale: to_xywh(boxes, layout + scale, sizes) for layout in layouts}

    hits = {name: _hits(xywh, image, truth) for name, xywh in readings.items()}
    best = max(hits, key=hits.__getitem__)
    if usual not in readings:
        return best
    # Any boxes can be read as centres, while few can be read as corners: so centres need more.
    enough = max(len(boxes) / 10, 3) if best.startswith("xyxy") else max(len(boxes) / 5, 10)
    if hits[best] >= enough and hits[best] > 2 * hits[usual]:
        return best
    corners = "xyxy" + scale
    if corners in readings and len(boxes) >= 50 and hits[corners] >= hits[usual]:
        as_usual, as_corners = (_share_past_edge(readings[f], sizes) for f in (usual, corners))
        if as_usual > 0.25 and as_corners < 0.1:
            return corners
    return None


def score_comes_first(rows: np.ndarray, image: np.ndarray, usual: str, truth: Truth) -> bool:
    """Whether a sample of N × 5 rows finds far more faces if its last four numbers are the box."""
    as_usual, shifted = (
        _hits(to_xywh(boxes, usual, truth.sizes[image]), image, truth)
        for boxes in (rows[:, :4], rows[:, 1:])
    )
    return shifted >= max(len(rows) / 5, 10) and shifted > 2 * as_usual


def ids_are_one_high(xywh: np.ndarray, image: np.ndarray, truth: Truth) -> bool:
    """Whether a sample of boxes finds far more faces, each in the image before its own."""
    as_given, shifted = (_hits(xywh, np.maximum(image - step, 0), truth) for step in (0, 1))
    return shifted >= max(len(xywh) / 5, 10) and shifted > 1.5 * as_given


def _hits(xywh: np.ndarray, image: np.ndarray, truth: Truth) -> int:
    """How many boxes lie on a face. An ellipse's window is close enough for this."""
    near = np.isin(truth.face_image, image)
    face_image = truth.face_image[near]
    faces = Regions(regions_of(truth.faces[near], truth.sizes[face_image]).windows)
    boxes = regions_of(xywh, truth.sizes[image])
    return int(np.sum(best_overlaps(faces, face_image, boxes, image) > HIT))


def _share_past_edge(xywh: np.ndarray, sizes: np.ndarray) -> float:
    return float((xywh[:, 2:] > 1.1 * sizes - xywh[:, :2]).any(axis=1).mean())
