"""Subsets, and ground truth other than a built dataset's."""

import json
from pathlib import Path

import numpy as np
import pytest

from fddb360_datasets import Fddb360Error
from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.formats.labels.fddb import read_faces
from fddb360_datasets.scoring.evaluation import evaluate_on
from fddb360_datasets.scoring.truth import plain_truth
from tests.scoring.oracle import assert_same_curve, plain_curve
from tests.scoring.samples import faces_of, points, sizes_of, write
from tests.support import fddb360


def test_a_subset_scores_only_its_images(truth, detections, score):
    names = truth.names[5:40:3]
    chosen = {name: detections[name] for name in names}
    result = score(chosen, images=names)
    faces = {name: faces_of(truth)[name] for name in names}
    assert_same_curve(result.curve, plain_curve(faces, sizes_of(truth), chosen))
    assert points(score(detections, images=truth.image_ids[5:40:3])) == points(result)
    assert "a subset: 12 of 120 images" in repr(result) and result.per_fold() == {}
    assert sum(band.faces for band in result.recall_by_radius()) == result.curve.faces
    assert not score(detections, images=truth.names).to_dict()["subset"]


def test_a_subset_on_the_command_line(demo_dataset, truth, detections, capsys):
    Path("list.txt").write_text(f"{truth.names[0]}.jpg\n{truth.image_ids[50]}\n")
    command = "evaluate", write("coco", detections, truth), "--dataset", demo_dataset
    assert fddb360(*command, "--images", "list.txt", "--json") == 0
    data = json.loads(capsys.readouterr().out)
    assert (data["subset"], data["official"], data["images"]) == (True, False, 2)


def test_a_subset_must_lie_in_the_split(truth, detections, score):
    for images, words in (([], "no image"), (["x"], "nearest"), (truth.names[-1:], "outside")):
        with pytest.raises(Fddb360Error, match=words):
            score(detections, split="fold_1", images=images)


def test_detections_on_ignored_regions_count_neither_way():
    faces, sizes = {"a": [[0, 0, 9, 9], [50, 50, 9, 9]]}, {"a": (100, 100)}
    crowd, stray, in_crowd = [70, 70, 9, 9, 4], [20, 0, 9, 9, 3], [50, 50, 9, 9, 2]
    truth = plain_truth(faces, sizes, ignored={"a": [[45, 45, 50, 50]]})
    result = evaluate_on(truth, {"a": [crowd, stray, in_crowd]})
    without = evaluate_on(plain_truth(faces, sizes), {"a": [stray, in_crowd]})
    assert points(result) == points(without)
    assert result.intervals(resamples=3) == without.intervals(resamples=3)
    outcomes = result.detection_matches()["outcome"].tolist()
    assert outcomes == ["ignored", "background", "true positive"]


def test_any_truth_may_have_a_radius_and_groups(truth, detections, score):
    radius = {name: truth.radius[truth.face_image == i] for i, name in enumerate(truth.names)}
    known = faces_of(truth), sizes_of(truth)
    result = evaluate_on(plain_truth(*known, radius=radius), detections)
    assert result.recall_by_radius(20) == score(detections).recall_by_radius(20)
    one_clip = plain_truth(*known, groups=dict.fromkeys(truth.names, "clip"))
    with pytest.raises(Fddb360Error, match="and has 1 in 120 images"):
        evaluate_on(one_clip, detections).intervals()


def test_other_faces_are_not_called_fddb():
    name, pin = next(iter(photo_pins().items()))
    truth = plain_truth({name: [[30, 20, 1, 50, 50]]}, {name: (pin.width, pin.height)})
    assert str(evaluate_on(truth, {name: []})).startswith("custom ground truth\n")


@pytest.mark.slow
def test_fddb_is(real_fddb):
    faces = read_faces(next(real_fddb.rglob("*-ellipseList.txt")), "list").by_image()
    sizes = {name: (pin.width, pin.height) for name, pin in photo_pins().items()}
    assert plain_truth(faces, sizes).title == "FDDB"


@pytest.mark.parametrize(
    "faces, more, words",
    [
        ([[0, 0, np.nan, 9]], {}, "not finite"),
        ([[0, 0, 9, 9]], {"radius": {}}, "one number for each face"),
        ([[0, 0, 9, 9]], {"groups": {}}, "nothing for 'a'"),
        ([[0, 0, 9, 9]], {"ignored": {"b": []}}, "names 'b'"),
    ],
)
def test_bad_ground_truth(faces, more, words):
    with pytest.raises(Fddb360Error, match=words):
        plain_truth({"a": faces}, {"a": (20, 20)}, **more)
