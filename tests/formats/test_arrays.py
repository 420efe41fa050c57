"""The one reader of a detector's output."""

from types import SimpleNamespace

import numpy as np
import pytest

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.detections.arrays import (
    Detections,
    check_one_class,
    read_mapping,
    read_output,
)

ROWS = [[1, 2, 3, 4, 0.5], [5, 6, 7, 8, 0.25], [2, 1, 0, 9, 0.125]]


def spellings(rows, array):
    """Each way to return these rows, with `array` making the arrays."""
    boxes, scores = [row[:4] for row in rows], [row[4] for row in rows]
    corners = [[x, y, x + w, y + h] for x, y, w, h in boxes]
    as_dict = {"boxes": array(corners), "scores": array(scores), "labels": array([1] * len(rows))}
    named = [dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)) for box in corners]
    return [
        array(rows),
        tuple(map(array, rows)),
        [[*row[:4], array(row[4])] for row in rows],
        (array(boxes), array(scores)),
        [list(map(array, boxes)), array([[score] for score in scores])],
        as_dict,
        [as_dict],
        [{"box": b, "score": s, "label": "face"} for b, s in zip(named, scores, strict=True)],
        [{"bbox": b, "score": s, "category_id": 1} for b, s in zip(boxes, scores, strict=True)],
        Detections(np.reshape(rows, (-1, 5))),
    ]


@pytest.mark.parametrize("count", range(4))
@pytest.mark.parametrize("array", [np.float32, np.float64, lambda values: values])
def test_each_way_to_return_detections_gives_the_same_rows_and_is_left_as_it_was(count, array):
    for output in spellings(ROWS[:count], array) * 2:
        found = read_output(output)
        assert (found.rows.tolist(), found.rows.shape) == (ROWS[:count], (count, 5))


@pytest.mark.slow
@pytest.mark.parametrize("count", range(4))
@pytest.mark.parametrize("precision", ["float32", "float64", "bfloat16"])
def test_tensors_may_have_gradients_and_any_precision(count, precision):
    torch = pytest.importorskip("torch")

    def tensor(values):
        return torch.tensor(values, dtype=getattr(torch, precision), requires_grad=True)

    for output in spellings(ROWS[:count], tensor) * 2:
        assert read_output(output).rows.tolist() == ROWS[:count]


@pytest.mark.parametrize("output", [None, (None, None), (), np.empty((0, 4))])
def test_nothing_found(output):
    assert read_output(output).rows.shape == (0, 5)


def test_ultralytics_results_keep_their_class_names():
    boxes = SimpleNamespace(xyxy=np.array([[1, 2, 4, 6]]), conf=np.array([0.5]), cls=np.ones(1))
    results = SimpleNamespace(boxes=boxes, names={0: "hand", 1: "face"}, orig_shape=(9, 9))
    found = read_output([results])
    assert (found.rows.tolist(), found.classes.tolist()) == (ROWS[:1], ["face"])


def test_corners_are_converted_once_whatever_format_is_named():
    output = {"boxes": [[1, 2, 4, 6]], "scores": [0.5]}
    assert read_output(output, "xywh").rows.tolist() == [[1, 2, 3, 4, 0.5]]
    assert read_output(output, "xyxy").rows.tolist() == [[1, 2, 4, 6, 0.5]]


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (3, "found 3"),
        ("face", "found 'face'"),
        (ROWS[0], r"shape \(5,\)"),
        ([[1, 2, 3, 4]] * 2, r"boxes of shape \(4,\)"),
        (np.ones((3, 6)), r"shape \(3, 6\)"),
        (([[1] * 4], []), r"scores of shape \(0,\)"),
        ([ROWS[0], ROWS[0], [1]], "expected N × 5"),
        ({"boxes": [[1] * 4]}, "the key 'scores'"),
        ({"boxes": [[5, 5, 2, 2]], "scores": [1]}, "are corners"),
        ({"boxes": [[1] * 4], "scores": [1], "labels": [1, 2]}, "2 labels"),
        ([{"boxes": [], "scores": []}] * 2, "results of 2 images"),
    ],
)
def test_other_output_is_refused(output, cause):
    with pytest.raises(Fddb360Error, match=rf"^detections\['b'\]: .*{cause}"):
        read_mapping({"a": None, "b": output})


def test_classes_that_differ_only_between_images_are_noticed():
    cat = {"boxes": [[1] * 4], "scores": [1], "labels": ["cat"]}
    dog = {"boxes": [[1] * 4], "scores": [1], "classes": ["dog"]}
    run = read_mapping({"a": cat, "b": None, "c": dog})
    assert (run.image.tolist(), run.classes.tolist()) == ([0, 2], [0, 1])
    classes = run.class_names
    check_one_class(classes[:1], "mine")
    with pytest.raises(Fddb360Error, match=r"mine: .* several classes \(cat, dog\)"):
        check_one_class(classes, "mine")
