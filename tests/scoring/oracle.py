"""The plain scorer: full-frame masks, and SciPy's assignment at every threshold."""

import math

import cv2
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment


def pixel(value):
    return round(float(np.float32(value)))  # Python rounds half to even


def mask(shape, size):
    canvas = np.zeros(size[::-1], np.uint8)
    if len(shape) == 4:
        x, y, w, h = shape
        cv2.rectangle(canvas, (pixel(x), pixel(y)), (pixel(x + w), pixel(y + h)), 1, -1)
    else:
        major, minor, angle, x, y = shape
        degrees = 180 - (math.pi - angle) * 180 / math.pi
        cv2.ellipse(canvas, (pixel(x), pixel(y)), (int(major), int(minor)), degrees, 0, 360, 1, -1)
    return canvas > 0


def overlap_table(faces, detections, size):
    table = np.zeros((len(faces), len(detections)))
    found = [mask(row[:-1], size) for row in detections]
    for i, face in enumerate(mask(row, size) for row in faces):
        for j, other in enumerate(found):
            table[i, j] = np.count_nonzero(face & other) / max(np.count_nonzero(face | other), 1)
    return table


def best_matching(table):
    """The discrete and continuous true positives. Equal sums go to the one with more hits."""
    matched = table[linear_sum_assignment(table + 1e-12 * (table > 0.5), maximize=True)]
    return np.count_nonzero(matched > 0.5), matched.sum()


def plain_curve(faces, sizes, detections):
    """A row for each distinct score, descending: score, detections, discrete, continuous."""
    thresholds = np.array(sorted({row[-1] for rows in detections.values() for row in rows}))[::-1]
    totals = np.zeros((len(thresholds), 3))
    for name, rows in detections.items():
        table = overlap_table(faces[name], rows, sizes[name])
        scores = np.array([row[-1] for row in rows])
        state = np.zeros_like(totals)
        for score in sorted(set(scores), reverse=True):
            kept = scores >= score
            state[thresholds <= score] = kept.sum(), *best_matching(table[:, kept])
        totals += state
    return np.column_stack([thresholds, totals])


def assert_same_curve(curve, plain):
    assert curve.thresholds.tolist() == plain[:, 0].tolist()
    assert curve.detections.tolist() == plain[:, 1].tolist()
    assert curve.true_positives.tolist() == plain[:, 2].tolist()
    np.testing.assert_allclose(curve.overlap_sum, plain[:, 3], rtol=0, atol=1e-8)


def pycocotools_metrics(labels, results, kind="bbox", category=None):
    """The twelve metrics of two COCO files; None where pycocotools gives −1."""
    truth = pytest.importorskip("pycocotools.coco").COCO(str(labels))
    truth.dataset.setdefault("info", {})
    found = truth.loadRes(str(results))
    scorer = pytest.importorskip("pycocotools.cocoeval").COCOeval(truth, found, kind)
    if category is not None:
        scorer.params.catIds = [category]
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return [None if value < 0 else value for value in scorer.stats]
