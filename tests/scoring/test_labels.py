"""Scoring on a user's labels and on converted datasets."""

import json
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fddb360_datasets import (
    Camera,
    Detections,
    Fddb360Error,
    convert,
    describe,
    evaluate,
    limits,
    rank,
)
from fddb360_datasets.formats.detections.sources import read_run
from fddb360_datasets.formats.labels.folders import PHOTO_SUFFIXES
from fddb360_datasets.geometry.boxes import rotated_corners
from fddb360_datasets.scoring.regions import Shapes, best_overlaps
from fddb360_datasets.scoring.submission import Description
from fddb360_datasets.scoring.writing import writing_results
from tests.scoring.oracle import pycocotools_metrics
from tests.scoring.samples import points
from tests.support import fddb360, refusal

CLASSES = {2: "cat", 5: "dog", 6: "bird"}


def save(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps(content))
    return name


def labels_of(objects, names=("a",), size=(400, 400), classes=CLASSES):
    """COCO labels from (image's place, class id, box) and perhaps a dict of more keys."""
    images = [
        {"id": place, "file_name": f"{name}.jpg", "width": size[0], "height": size[1]}
        for place, name in enumerate(names)
    ]
    annotations = [
        {"id": number, "image_id": image, "category_id": kind, "bbox": box, **dict(*more)}
        for number, (image, kind, box, *more) in enumerate(objects, 1)
    ]
    categories = [{"id": number, "name": name} for number, name in classes.items()]
    return {"images": images, "annotations": annotations, "categories": categories}


def result_of(image, kind, box, score=1, **more):
    return {"image_id": image, "category_id": kind, "bbox": box, "score": score, **more}


@pytest.fixture
def scene():
    """Forty photos with ids in no order, three classes, crowds, tied scores and wrong classes."""
    random, objects, results = np.random.default_rng(0), [], []
    ids = random.permutation(40).tolist()
    for image in np.repeat(ids, 4).tolist():
        box, kind = random.uniform([0, 0, 10, 10], [250, 250, 140, 140]), random.choice([*CLASSES])
        more = {"iscrowd": int(random.random() < 0.1), "area": 0.7 * box[2] * box[3]}
        objects.append((image, int(kind), box.tolist(), more))
        for its_kind in (int(kind), int(random.choice([*CLASSES])))[: random.integers(1, 3)]:
            near = np.abs(box + random.normal(0, 0.1, 4) * np.tile(box[2:], 2))
            results.append(result_of(image, its_kind, near.tolist(), round(random.random(), 1)))
    labels = labels_of(objects, [f"photo-{image}" for image in range(40)])
    labels["images"] = [{**labels["images"][image], "width": 400 + image} for image in ids]
    save("labels.json", labels)
    return labels, results


@pytest.mark.parametrize("name, category", [(None, None), ("dog", 5)])
def test_coco_metrics_equal_pycocotools(name, category, scene, capsys):
    options = ["--truth", "labels.json", "--coco", "--json", *(["--class", name] if name else [])]
    assert fddb360("evaluate", save("found.json", scene[1]), *options, "--resamples", 0) == 0
    metrics = json.loads(capsys.readouterr().out)["coco"]
    expected = pycocotools_metrics("labels.json", "found.json", category=category)
    assert list(metrics.values()) == pytest.approx(expected, abs=1e-6) and metrics["mAP"] > 0.1


def test_each_class_scores_as_it_does_alone(scene):
    together = evaluate(scene[1], truth="labels.json")
    alone = {
        name: evaluate(scene[1], truth="labels.json", class_name=name) for name in CLASSES.values()
    }
    assert {name: curve.ap for name, curve in together.per_class().items()} == {
        name: result.ap for name, result in alone.items()
    }
    assert together.curve.true_positives[-1] == sum(
        r.curve.true_positives[-1] for r in alone.values()
    )
    assert "3 classes pooled" in repr(together) and "class dog" in repr(alone["dog"])


def test_a_box_or_a_crowd_of_another_class_does_not_count():
    box, crowd = [10, 10, 50, 50], [200, 200, 150, 150]
    save("labels.json", labels_of([(0, 2, box), (0, 2, crowd, {"iscrowd": 1})]))
    found = [result_of(0, kind, each) for kind in (2, 5) for each in (box, [210, 210, 30, 30])]
    outcomes = evaluate(found, truth="labels.json").detection_matches()["outcome"].tolist()
    assert outcomes == ["true positive", "ignored", "other class", "background"]


def test_every_form_of_results_scores_the_same(scene):
    labels, results = scene
    own_ids = {  # a whole COCO file, whose ids are all valid in the labels, and all wrong
        "images": [{**image, "id": 39 - image["id"]} for image in labels["images"]],
        "categories": [
            {"id": 8 - number, "name": name.upper()} for number, name in CLASSES.items()
        ],
        "annotations": [
            {**each, "image_id": 39 - each["image_id"], "category_id": 8 - each["category_id"]}
            for each in results
        ],
    }
    table, outputs = ["name,x,y,w,h,score,class"], {}
    Path("yolo").mkdir()
    for each in results:
        name, kind, (x, y, w, h) = f"photo-{each['image_id']}", each["category_id"], each["bbox"]
        table.append(f"photos/{name}.jpg,{x},{y},{w},{h},{each['score']},{CLASSES[kind]}")
        outputs.setdefault(name, []).append(each)
        box = np.divide([x + w / 2, y + h / 2, w, h], [400 + each["image_id"], 400] * 2).tolist()
        with Path(f"yolo/{name}.txt").open("a") as file:
            print([*CLASSES].index(kind), *box, each["score"], file=file)
    Path("found.csv").write_text("\n".join(table))
    expected = points(evaluate(results, truth="labels.json"))
    for source in (save("whole.json", own_ids), "found.csv", "yolo", outputs):
        assert points(evaluate(source, truth="labels.json")) == expected


@pytest.mark.parametrize(
    "key, change, words",
    [
        ("image_id", lambda image: image + 1000, r"detections\[0\]: unknown image 10"),
        (
            "image_id",
            lambda image: image + 1,
            "seem to count from 1|listed before it|unknown image 40",
        ),
        ("category_id", lambda kind: kind + 1, "the labels' ids plus 1"),
        ("category_id", lambda kind: kind - 1, "the labels' ids less 1"),
        ("category_id", {2: 0, 5: 1, 6: 2}.get, "numbered unlike the labels'"),
        ("category_id", lambda kind: None, "have no class.*class_name="),
    ],
)
def test_ids_and_classes_that_fit_no_label(key, change, words, scene):
    true = [result_of(a["image_id"], a["category_id"], a["bbox"]) for a in scene[0]["annotations"]]
    with pytest.raises(Fddb360Error, match=words):
        evaluate([{**each, key: change(each[key])} for each in true], truth="labels.json")


def test_ids_in_an_unknown_order_are_not_silent(scene):
    order = np.random.default_rng(1).permutation(40).tolist()
    found = [{**each, "image_id": order[each["image_id"]]} for each in scene[1]]
    assert "Check the images' names or ids" in str(evaluate(found, truth="labels.json"))


def test_ids_that_are_the_files_numbers(scene):
    labels, results = scene
    labels["images"] = [
        {**each, "file_name": f"{39 - each['id']:06}.jpg"} for each in labels["images"]
    ]
    found = [{**each, "image_id": 39 - each["image_id"]} for each in results]
    with pytest.raises(Fddb360Error, match="the numbers that name the images' files"):
        evaluate(found, truth=save("labels.json", labels))


def test_a_class_beyond_the_labels_is_left_out_and_counted(scene):
    found = [{**each, "category": CLASSES[each["category_id"]]} for each in scene[1]]
    more = evaluate([*found, {**found[0], "category": "chair"}], truth="labels.json")
    assert "Detections of other classes, left out: 1 (chair)" in more.notes()
    assert more.ap == evaluate(found, truth="labels.json").ap


@pytest.mark.parametrize("change", [{"category": ""}, {}, {"category_id": None}])
def test_one_detection_without_its_class_is_refused(change, scene):
    found = [{**each, "category": CLASSES[each["category_id"]]} for each in scene[1]]
    with pytest.raises(Fddb360Error, match=r"detections\[3\]: its class is missing"):
        evaluate([*found[:3], {**scene[1][3], **change}], truth="labels.json")


def street(ids):
    """Sorted labels of three classes, of which the first is the commonest."""
    kinds = [ids[0]] * 30 + [ids[1]] * 15 + [ids[2]] * 15
    objects = [(image, kind, [10 + image, 10, 50, 50]) for image, kind in enumerate(kinds)]
    names = [f"clip_{image:06}" for image in range(60)]
    classes = dict(zip(ids, ("car", "truck", "dog"), strict=True))
    labels = labels_of(
        [(*each, {"iscrowd": 0, "area": 2500}) for each in objects], names, classes=classes
    )
    save("labels.json", labels)
    return [result_of(*each, score=1 - each[0] / 100) for each in objects]


DETECTORS = {
    "calls cars trucks": lambda found: [
        {**e, "category_id": max(e["category_id"], 4)} for e in found
    ],
    "swaps two classes": lambda found: [
        {**e, "category_id": {3: 4, 4: 3, 18: 18}[e["category_id"]]} for e in found
    ],
    "knows 80 classes": lambda found: [
        *found,
        *({**e, "category_id": 19 + n, "score": 0.1} for n, e in enumerate(found)),
        *({**e, "category_id": 2, "score": 0.2} for e in found),
    ],
    "knows one class": lambda found: found[30:45],
    "strict": lambda found: found[57:],
    "weak": lambda found: [
        {**e, "bbox": [200, 200, 50, 50]} if n % 9 else e for n, e in enumerate(found)
    ],
    "finds only other things": lambda found: [result_of(0, 62, [300, 300, 20, 20])],
}


@pytest.mark.parametrize("kind", DETECTORS)
def test_honest_detectors_are_scored_as_pycocotools_does(kind):
    found = save("found.json", DETECTORS[kind](street((3, 4, 18))))
    result = evaluate(found, truth="labels.json")
    expected = pycocotools_metrics("labels.json", found)
    assert result.coco()["mAP"] == pytest.approx(expected[0], abs=1e-6)
    assert ("lie mostly on 'car'" in str(result)) == (kind[:5] in ("calls", "swaps"))


@pytest.mark.parametrize(
    "ids, numbers, words",
    [
        ((3, 8, 18), (2, 7, 16), "ids less 1|80 classes, from 0"),
        ((17, 18, 19), (15, 16, 17), "80 classes, from 0"),
        ((3, 17, 18), (3, 16, 17), "80 classes, from 1"),
        ((15, 16, 17), (17, 18, 19), "COCO's ids"),
        ((1, 2, 3), (0, 1, 2), "from 0"),
    ],
)
def test_another_numbering_is_refused(ids, numbers, words):
    number_of = dict(zip(ids, numbers, strict=True))
    found = [{**each, "category_id": number_of[each["category_id"]]} for each in street(ids)]
    with pytest.raises(Fddb360Error, match=words):
        evaluate(found, truth="labels.json")
    mapped = [f"{name}={n}" for name, n in zip(("car", "truck", "dog"), numbers, strict=True)]
    assert evaluate(found, truth="labels.json", class_name=mapped).ap == 1


@pytest.mark.parametrize(
    "change, words",
    [
        (lambda x, y, w, h: [x, y, x + w, y + h], "box_format='xyxy'"),
        (lambda x, y, w, h: [x + w / 2, y + h / 2, w, h], "box_format='cxcywh'"),
        (lambda *box: [side / 400 for side in box], "box_format='xywh_norm'"),
        (lambda *box: [side * 1.6 for side in box], "resized_to=640"),
    ],
)
def test_other_formats_and_frames_are_refused(change, words):
    boxes = (
        np.random.default_rng(0).integers([60, 60, 20, 20], [300, 300, 60, 60], (14, 4)).tolist()
    )
    save("labels.json", labels_of([(n % 2, 2, box) for n, box in enumerate(boxes)], "ab"))
    found = [result_of(n % 2, 2, change(*box)) for n, box in enumerate(boxes)]
    with pytest.raises(Fddb360Error, match=words):
        evaluate(found, truth="labels.json")


def test_many_boxes_that_another_format_puts_on_one_label_are_no_evidence():
    save("labels.json", labels_of([(0, 2, [100, 100, 50, 50])]))
    found = [result_of(0, 2, [100 + n / 4, 100, 150, 150]) for n in range(20)]
    assert evaluate(found, truth="labels.json").ap == 0


def yolo_labels(count, photos, classes=(0, 2, 7)):
    for folder in ("set/images", "set/labels", "found"):
        Path(folder).mkdir(parents=True)
    for number in range(count):
        row = f"{classes[number % len(classes)]} 0.5 0.5 0.25 0.5"
        Path(f"set/labels/p{number}.txt").write_text(row)
        if number < photos:
            Image.new("RGB", (80, 40)).save(f"set/images/p{number}.jpg")
            Path(f"found/p{number}.txt").write_text(f"{row} 0.9")


def test_yolo_classes_with_gaps_and_no_names():
    yolo_labels(6, 6)
    assert evaluate("found", truth="set").ap == 1
    assert evaluate("found", truth="set", class_name=["2", "0=7"]).curve.true_positives[-1] == 6


@pytest.mark.parametrize(
    "rows, words",
    [
        (["0.375 0.25 0.625 0.25 0.5 0.75 0.9", "0 0 0 0.1 0.1 0.1 0.1 0 0.2"], None),  # segments
        (["0.5 0.5 0.25 0.5 0.1 0.1 1 0.9"], None),  # a pose of one keypoint
        (["0.375 0.25 0.625 0.25 0.5 0.75", "0 0 0 0.1 0.1 0.1 0.1 0"], "score is missing"),
        (["0.5 0.5 0.25 0.5 0.1 0.1 0.2", "0.5 0.5 0.25 0.5 0.1 0.1 0.8"], "score is missing"),
        (["0.5 0.5 0.25 0.5 0.1 0.1 0.8"], "may be segments, or poses with no score"),
        (["0.5 0.5 0.25 0.5 0.9 3"], "tracks"),
    ],
)
def test_yolos_longer_rows(rows, words):
    yolo_labels(1, 1)
    Path("found/p0.txt").write_text("".join(f"0 {row}\n" for row in rows))
    if words:
        with pytest.raises(Fddb360Error, match=words):
            evaluate("found", truth="set")
    else:
        assert evaluate("found", truth="set").tpr_at(0, continuous=True) == 1


def test_only_the_listed_images_need_their_photos():
    yolo_labels(40, 6)
    with pytest.raises(Fddb360Error, match="34 faults"):
        evaluate("found", truth="set")
    Path("six.txt").write_text("".join(f"set/images/p{number}.jpg\n" for number in range(6)))
    result = evaluate("found", truth="set", images="six.txt")
    assert result.ap == 1 and "a subset: 6 of 40 images" in repr(result)


@pytest.mark.parametrize("name", ["found.json", "found.csv"])
def test_an_incomplete_run_is_never_scored_as_whole(name):
    save("labels.json", labels_of([(0, 2, [1, 1, 9, 9]), (1, 2, [1, 1, 9, 9])], "ab"))
    save("found.json", [result_of("a", 2, [1, 1, 9, 9]), {"incomplete": "b.jpg is cut"}])
    Path("found.csv").write_text(
        "name,x,y,w,h,score,class\na,1,1,9,9,1,cat\n# incomplete: b.jpg is cut\n"
    )
    for images in (None, ["a", "b"]):
        with pytest.raises(Fddb360Error, match=r"marked as incomplete: 'b\.jpg is cut'"):
            evaluate(name, truth="labels.json", images=images)
    part = evaluate(name, truth="labels.json", images=["a"])
    assert part.ap == 1 and "a subset" in repr(part) and "incomplete" in str(part)


def test_numbers_that_are_one_images_name_and_anothers_id():
    objects = [(image, 2, [10 + 5 * image, 20, 50, 80]) for image in range(1, 9)]
    labels = labels_of(objects, [str(image + 1) for image in range(10)])  # id 0 is 1.jpg
    save("labels.json", labels)

    def table(title, shift):
        rows = [f"{image + shift},{','.join(map(str, box))},1,cat" for image, _, box in objects]
        Path(f"{title}.csv").write_text("\n".join([f"{title},x,y,w,h,score,class", *rows]))
        return f"{title}.csv"

    by_id = [result_of(image, 2, box) for image, _, box in objects]
    by_name = {f"{each['image_id'] + 1}.jpg": [each] for each in by_id}
    for found in (by_id, by_name, table("name", 1), pd.read_csv("name.csv")):
        assert evaluate(found, truth="labels.json").tpr_at(0, continuous=True) == 1
    as_text = [{**each, "image_id": str(each["image_id"])} for each in by_id]
    mostly_ids = [*as_text, result_of("0", 2, [1, 1, 9, 9], 0)]
    as_mapping = {each["image_id"]: [each] for each in as_text}
    for found in (as_text, mostly_ids, as_mapping, table("image_id", 0)):
        with pytest.raises(Fddb360Error, match="the name of one image and the id of another"):
            evaluate(found, truth="labels.json")
    Path("name.csv").write_text("name,x,y,w,h,score,class\n0,1,1,9,9,1,cat\n1,1,1,9,9,1,cat")
    with pytest.raises(Fddb360Error, match="unknown image 0"):  # and not a mix of ids and names
        evaluate("name.csv", truth="labels.json")


def test_a_column_of_class_ids_is_not_read_as_names():
    labels = labels_of([(0, 0, [1, 1, 9, 9])], classes={0: "1", 1: "0"})
    Path("found.csv").write_text("name,x,y,w,h,score,class_id\na,1,1,9,9,1,0")
    assert evaluate("found.csv", truth=save("labels.json", labels)).ap == 1


def test_a_detector_of_one_class():
    cat, dog = [10, 10, 50, 50], [200, 200, 50, 50]
    score = partial(evaluate, truth=save("labels.json", labels_of([(0, 2, cat), (0, 5, dog)])))
    assert "score 0: dog\n" in str(score([result_of(0, 2, cat)]))
    assert score([result_of(0, 5, dog)], class_name="dog").ap == 1
    for number in (0, 2):
        with pytest.raises(Fddb360Error, match=f"pass class_name='dog={number}'"):
            score([result_of(0, number, dog)], class_name="dog")
        assert score([result_of(0, number, dog)], class_name=f"dog={number}").ap == 1
    assert "score 0: dog" in str(score([result_of(0, 2, cat)], class_name="dog"))
    renamed = [result_of(0, 0, cat, category="cat"), result_of(0, 1, dog, category="hound")]
    with pytest.raises(Fddb360Error, match="pass class_name='dog=hound'"):
        score(renamed, class_name="dog")
    assert "pass class_name='dog=hound'" in str(score(renamed))
    assert score(renamed, class_name="5=hound").ap == 1


def test_coco_says_when_its_rules_cannot_reach_every_label():
    boxes = [[x, y, 20, 20] for x in range(0, 330, 30) for y in range(0, 300, 30)]
    labels = save("labels.json", labels_of([(0, 2, box) for box in boxes]))
    data = evaluate([result_of(0, 2, box) for box in boxes], truth=labels).to_dict(coco=True)
    assert data["ap"] == pytest.approx(1) and "them 10 labels" in data["notes"][-1]
    assert "leave out 10 detections" in data["notes"][-2]


def test_classes_are_chosen_renamed_and_merged(capsys):
    cat, dog, bird = ([x, 10, 50, 50] for x in (10, 110, 210))
    save("labels.json", labels_of([(0, 2, cat), (0, 5, dog), (0, 6, bird)]))
    named = {"cat": cat, "hound": dog, "bird": bird, "cake": [300, 300, 9, 9]}
    found = [result_of(0, 0, box, category=name) for name, box in named.items()]
    options = "--truth", "labels.json", "--json", "--class", "cat", "--class", "Dog=hound,pup"
    assert fddb360("evaluate", save("found.json", found), *options) == 0
    data = json.loads(capsys.readouterr().out)
    perfect = {"faces": 1, "ap": 1, "best_f1": dict.fromkeys(data["best_f1"], 1)}
    assert data["per_class"] == {"cat": perfect, "dog": perfect}
    assert "Detections of other classes, left out: 2 (bird, cake)" in data["notes"]
    assert "Labels of other classes, left out: 1" in data["notes"]
    assert "No label or detection is of these classes: pup" in data["notes"]

    score = partial(evaluate, truth="labels.json")
    pets = score(found, class_name="pet=cat,dog,hound")
    assert (pets.ap, pets.curve.faces, [*pets.per_class()]) == (1, 2, ["pet"])
    numbered = [result_of(0, 17, cat), result_of(0, 2, dog)]
    assert score(numbered, class_name=["cat=17", "dog=2"]).ap == 1
    for choices, words in ((["dgo"], "nearest is 'dog'"), (["cat", "dog=cat"], "a second time")):
        with pytest.raises(Fddb360Error, match=words):
            score(found, class_name=choices)


def test_the_best_f1_overall_and_for_each_class():
    boxes = [[x, 10, 50, 50] for x in range(0, 300, 60)]
    labels = [
        (0, 2, boxes[0]),
        (0, 2, boxes[1]),
        (0, 2, boxes[2]),
        (0, 5, boxes[3]),
        (0, 6, boxes[4]),
    ]
    nowhere = [0, 300, 9, 9]
    ranked = [(2, boxes[0]), (2, nowhere), (2, boxes[1]), (5, nowhere), (5, nowhere), (5, boxes[3])]
    found = [result_of(0, *each, score=9 - place) for place, each in enumerate(ranked)]
    result = evaluate(found, truth=save("labels.json", labels_of(labels)))
    data = result.to_dict()
    assert data["best_f1"] == {"threshold": 4, "precision": 0.5, "recall": 0.6, "f1": 6 / 11}
    assert {name: [*each["best_f1"].values()] for name, each in data["per_class"].items()} == {
        "cat": [7, 2 / 3, 2 / 3, 2 / 3],
        "dog": [4, 1 / 3, 1, 0.5],
        "bird": [None, 0, 0, 0],
    }
    assert "Best F1" in str(result) and "2000" not in str(result) and "2000" in data["discrete"]


def test_a_leaderboard_on_labels_leads_with_ap_and_can_show_map(scene):
    save("in/a.json", scene[1])
    board = rank("in", truth="labels.json", coco=True, resamples=5, groups="image")
    expected = pycocotools_metrics("labels.json", "in/a.json")[0]
    assert board.data["ranked_by"] == "ap" and f"{expected:.4f}" in str(board)
    for name in ("b.md", "b.tex", "b.csv"):
        board.write(name)
        assert "mAP" in (text := Path(name).read_text()) and f"{expected:.4f}"[:4] in text


def test_a_stretch_with_nothing_is_no_fault_in_sorted_data():
    objects = [(image, 2 if image < 40 else 5, [10, 10, 50, 50]) for image in range(80)]
    labels = save("labels.json", labels_of(objects, [f"p{image:02}" for image in range(80)]))
    dogs = [result_of(*each) for each in objects[40:]]
    result = evaluate(dogs, truth=labels, class_name="dog", groups="image")
    assert result.ap == 1 and "having no detection: 40" in str(result)


def test_a_videos_frames_without_labels_are_left_out_and_counted():
    names, box = [f"clip_{frame:06}" for frame in range(1, 21)], [10, 10, 50, 50]
    labels = save("labels.json", labels_of([(image, 2, box) for image in range(4)], names[::5]))
    data = evaluate([result_of(name, 2, box) for name in names], truth=labels).to_dict()
    assert (data["ap"], data["images_outside_split"]) == (1, 16)
    with pytest.raises(Fddb360Error, match="unknown image 'other_000002'"):
        evaluate([result_of("other_000002", 2, box)], truth=labels)


@pytest.mark.parametrize("name", ["found.json", "found.csv"])
@pytest.mark.parametrize("rotated", [None, np.array([[35.0, 35, 50, 50, 0]])])
def test_what_the_writers_write_is_read_back(name, rotated):
    labels = save("labels.json", labels_of([(1, 2, [10, 10, 50, 50])], ["=a", "7"]))
    found = Detections(np.array([[10, 10, 50, 50, 1]]), np.array(["cat"]), rotated)
    with writing_results(name, Description("mine")) as results:
        results.add("=a", (400, 400), Detections(np.empty((0, 5))))
        results.add("7", (400, 400), found, seconds=0.5)
    for source in [name, *([pd.read_csv(name)] if name.endswith("csv") else [])]:
        assert evaluate(source, truth=labels).tpr_at(0, continuous=True) == 1


def test_the_photos_folder_is_no_list_of_images(scene):
    with pytest.raises(Fddb360Error, match=r"is a folder\. Name .* with photos="):
        evaluate(scene[1], truth="labels.json", images=".")
    with pytest.raises(Fddb360Error, match="photos= takes a folder"):
        evaluate(scene[1], truth="labels.json", photos="labels.json")


@pytest.mark.parametrize(
    "change, words", [(np.negative, "anticlockwise"), (np.radians, "in radians")]
)
def test_angles_of_another_convention(change, words):
    angles = np.linspace(25, 65, 12).tolist()
    objects = [(image, 2, [200, 200, 40, 200, angle]) for image, angle in enumerate(angles)]
    labels = save("labels.json", labels_of(objects, "abcdefghijkl"))
    found = [result_of(image, 2, [*box[:4], change(box[4])]) for image, _, box in objects]
    with pytest.raises(Fddb360Error, match=f"seem to be {words}\\."):
        evaluate(found, truth=labels)


def video_labels(clips, frames=12):
    names = [f"clip{clip}_{frame:04}" for clip in range(clips) for frame in range(frames)]
    objects = [(image, 2, [20 + image % frames, 20, 50, 50]) for image in range(len(names))]
    found = [result_of(image, 2, box) for image, _, box in objects if image // frames % 2 == 0]
    lists = {name: [] for name in names} | {names[each["image_id"]]: [each] for each in found}
    return save("labels.json", labels_of(objects, names, classes={2: "cat"})), lists


def test_a_video_is_resampled_as_a_whole():
    labels, found = video_labels(12)
    by_clip, by_frame = (evaluate(found, truth=labels, groups=g) for g in (None, "image"))
    assert by_clip.truth.groups.max() == 11 and "chance" not in str(by_clip)
    wide, narrow = (np.ptp(each.intervals(resamples=200)["tpr"]) for each in (by_clip, by_frame))
    assert wide > 2.5 * narrow


@pytest.mark.slow
def test_too_few_videos_give_no_interval_and_say_why(capsys):
    labels, found = video_labels(2)
    with pytest.raises(Fddb360Error, match=r"10 independent groups .* has 2 in 24 images"):
        evaluate(found, truth=labels).intervals()
    for name in ("a", "b"):
        save(f"in/{name}.json", [each for entries in found.values() for each in entries])
    assert fddb360("evaluate", "in/a.json", "--truth", labels, "--json") == 0
    data = json.loads(capsys.readouterr().out)
    assert data["intervals"] is None and data["notes"][-1].startswith("No intervals")
    board = rank("in", truth=labels)
    assert [(e["ap"]["low"], e["versus_next"]) for e in board.data["entries"]] == [(None, None)] * 2
    for name in ("b.md", "b.tex", "b.html"):
        board.write(name)
        assert "No intervals" in Path(name).read_text("utf-8")


ROTATED = st.tuples(*[st.integers(80, 120)] * 2, *[st.integers(20, 70)] * 2, st.integers(-180, 180))


@given(ROTATED, ROTATED)
def test_rotated_overlap_equals_that_of_drawn_boxes(one, other):
    masks = np.zeros((2, 1600, 1600), np.uint8)
    for mask, (x, y, w, h, degrees) in zip(masks, (one, other), strict=True):
        polygon = cv2.boxPoints(((8 * x, 8 * y), (8 * w, 8 * h), degrees))
        cv2.fillConvexPoly(mask, polygon.round().astype(np.int32), 1)
    a, b = (
        Shapes(np.zeros(1, int), rotated_corners(np.array([box], float)).reshape(1, 8))
        for box in (one, other)
    )
    expected = np.count_nonzero(masks[0] & masks[1]) / np.count_nonzero(masks[0] | masks[1])
    assert best_overlaps(a, b, np.array([[200, 200]]))[0] == pytest.approx(expected, abs=0.02)


def test_rotated_boxes_under_both_protocols():
    box, crossed = [200, 200, 40, 200, 45], [200, 200, 40, 200, -45]
    labels = save("labels.json", labels_of([(0, 2, box)]))
    upright = [115.147, 115.147, 169.706, 169.706]
    columns = ",".join(f"rotated_{name}" for name in ("cx", "cy", "w", "h", "degrees"))
    row = ",".join(map(str, ["a", *upright, 1, "cat", *box]))
    Path("found.csv").write_text(f"name,x,y,w,h,score,class,{columns}\n{row}")
    for found, hit in [
        ([result_of(0, 2, box)], 1),
        ([result_of(0, 2, upright, rotated_box=box)], 1),
        ("found.csv", 1),
        ([result_of(0, 2, crossed)], 0),
        ([result_of(0, 2, upright)], 0),
    ]:
        rotated, bounds = (evaluate(found, truth=labels, protocol=p) for p in (None, "upright"))
        assert (rotated.ap, rotated.coco()["mAP"], bounds.ap) == pytest.approx((hit, hit, 1))
    assert "protocol='upright'" in rotated.notes()[0]
    around_its_ellipse = [result_of(0, 2, [127.9, 127.9, 144.2, 144.2], rotated_box=box)]
    assert evaluate(around_its_ellipse, truth=labels, protocol="upright").coco()["mAP"] > 0.999
    halved = [result_of(0, 2, [100, 100, 20, 100, 45])]
    assert evaluate(halved, truth=labels, resized_to=200).tpr_at(0, True) == pytest.approx(1)


@pytest.mark.parametrize("first", [0, 1000])
def test_names_that_lost_their_leading_zeros(first):
    objects = [(image, 2, [20 + 5 * image, 20, 50, 50]) for image in range(1, 9)]
    save("labels.json", labels_of(objects, [f"{first + image + 1:06}" for image in range(10)]))
    rows = [f"{first + image + 1},{x},{y},{w},{h},1,cat" for image, _, (x, y, w, h) in objects]
    Path("found.csv").write_text("\n".join(["name,x,y,w,h,score,class", *rows]))
    assert evaluate("found.csv", truth="labels.json").tpr_at(continuous=True) == 1


@pytest.mark.parametrize("protocol", ["rotated", "upright"])
def test_yolos_rotated_predictions(protocol):
    turned = [[60 + 130 * n, 60 + 90 * n, 15, 70, 25 + 30 * n] for n in range(4)]
    labels = save("labels.json", labels_of([(1, 2, box) for box in turned], "ab", (600, 400)))
    Path("yolo").mkdir()
    Path("yolo/a.txt").touch()
    points = [cv2.boxPoints((box[:2], box[2:4], box[4])) / (600, 400) for box in turned]
    np.savetxt("yolo/b.txt", [[0, *each.ravel(), 0.9] for each in points])
    assert evaluate("yolo", truth=labels, protocol=protocol).coco()["mAP"] == 1


@pytest.mark.slow
def test_a_camera_gives_recall_by_radius_and_the_report_shows_the_photo(capsys):
    boxes = [[290, 190, 20, 20], [410, 190, 20, 20], [290, 10, 20, 20]]
    save("labels.json", labels_of([(0, 2, box) for box in boxes], size=(600, 400)))
    cv2.imwrite("a.jpg", cv2.circle(np.zeros((400, 600), np.uint8), (300, 200), 200, 128, -1))
    found = save("found.json", [result_of(0, 2, box) for box in boxes[:2]])
    camera = Camera.ideal("equidistant", 180, (1200, 800))
    result = evaluate(found, truth="labels.json", camera=camera)
    np.testing.assert_allclose(result.truth.radius, [0, 0.6, 0.9], atol=1e-6)
    options = "--truth", "labels.json", "--camera", "equidistant:180", "--report", "r.html"
    assert fddb360("evaluate", found, *options, "--json") == 0
    bands = json.loads(capsys.readouterr().out)["recall_by_radius"]
    assert [band["recall"] for band in bands] == [1, 1, 0]
    assert "data:image/jpeg" in Path("r.html").read_text("utf-8")


def test_the_labels_are_never_replaced(scene, capsys):
    save("in/found.json", scene[1])
    refusal(capsys, "leaderboard", "in", "--truth", "labels.json", "--out", "labels.json")
    with pytest.raises(Fddb360Error):
        rank("in", truth="labels.json", resamples=1).write("labels.json")
    assert json.loads(Path("labels.json").read_text()) == scene[0]


@pytest.mark.slow
def test_a_converted_dataset(scene):
    for image in scene[0]["images"]:
        Image.new("RGB", (image["width"], 400), "grey").save(image["file_name"])
    camera = Camera.ideal("equidistant", 180, (320, 320), mount="ceiling")
    store = convert("labels.json", "out", camera=camera, val=0.5, workers=1)
    by_place, by_id = {}, []
    for row in store.rows("val"):
        objects = {key: row["objects"][key] + row["ignored"][key] for key in ("bbox", "category")}
        pairs = list(zip(objects["bbox"], objects["category"], strict=True))
        by_place[row["name"]] = [result_of(0, place, box) for box, place in pairs]
        by_id += [result_of(row["image_id"], [*CLASSES][place], box) for box, place in pairs]
    for found in (by_place, by_id):
        result = evaluate(found, "out", "val")
        assert result.tpr_at(continuous=True) == 1 and len(result.ignored) > 0
    assert describe("m", "out", "val").dataset_digest == result.truth.digest
    assert 0 < evaluate(by_id, "out", "val", protocol="rotated").ap < 1
    for split, words in ((None, "has the splits train, val"), ("train", "of another split")):
        with pytest.raises(Fddb360Error, match=words):
            evaluate(by_id, "out", split)


@pytest.mark.slow
def test_other_peoples_results(shared_data):
    folder = shared_data / "datasets/voc-twins"
    metrics = evaluate(folder / "detections.json", truth=folder / "coco.json").coco()
    assert [round(value, 4) for value in [*metrics.values()][:3]] == [0.3470, 0.6100, 0.3537]


def test_a_result_says_what_became_of_the_labels():
    boxes = [[10, 10, 40, 40], [90, 90, 0, 40], [380, 10, 40, 40]]
    truth = save("labels.json", labels_of([(0, 2, box) for box in boxes]))
    result = evaluate([result_of(0, 2, boxes[0])], truth=truth)
    assert result.ap == 0.5
    assert result.notes() == [
        "In the labels: 1 object left out: no area in the photo",
        "In the labels: Boxes past the photo's edge: 1",
    ]


def test_python_and_the_command_find_the_same_field_in_the_photos(capsys):
    matrix = [[100, 0, 199.5], [0, 100, 199.5], [0, 0, 1]]  # the default field ends at 200 pixels
    save("lens.json", {"model": "fisheye", "K": matrix, "D": [0] * 4, "width": 400, "height": 400})
    lit = cv2.circle(np.zeros((400, 400, 3), np.uint8), (200, 200), 220, (150, 150, 150), -1)
    Image.fromarray(lit).save("a.jpg")
    box = [330, 190, 20, 20]  # its centre is 140 pixels from the axis
    truth = save("labels.json", labels_of([(0, 2, box)]))
    found = save("found.json", [result_of(0, 2, box)])
    result = evaluate(found, truth=truth, camera=Camera.from_file("lens.json"))
    assert result.truth.radius == pytest.approx([140 / 220], abs=0.01)
    fddb360("evaluate", found, "--truth", truth, "--camera", "lens.json", "--json")
    printed = json.loads(capsys.readouterr().out)
    assert printed["recall_by_radius"] == result.to_dict()["recall_by_radius"]


@pytest.mark.parametrize("suffix", PHOTO_SUFFIXES)
def test_a_name_needs_no_extension_whichever_the_photo_has(suffix):
    labels = labels_of([(0, 2, [10, 10, 50, 50])])
    labels["images"][0]["file_name"] = f"a{suffix.upper()}"
    for name in ("a", f"a{suffix}"):
        found = [result_of(name, 2, [10, 10, 50, 50])]
        assert evaluate(found, truth=save("labels.json", labels)).ap == 1


def test_results_may_name_as_many_images_as_a_source_may_hold(monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_MEMBERS", 1)
    monkeypatch.setattr(limits, "PHOTOS", 2)
    found = [result_of(name, 2, [10, 10, 50, 50]) for name in "abc"]
    assert list(read_run(found[:2])) == ["a", "b"]
    with pytest.raises(Fddb360Error, match="more images than the limit of 2"):
        read_run(found)
