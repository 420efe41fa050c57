"""Results as other tools write them, from a perfect detector: AP 1, or a question."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fddb360_datasets import Fddb360Error, evaluate
from tests.scoring.test_labels import labels_of, result_of, save

NAMES = [f"photo-{letter}" for letter in "abcdefghijklmnopqrst"]


def scene(classes, used=None, size=(400, 300)):
    """Write labels with two objects a photo. Return each one's photo, class id and box."""
    random, ids = np.random.default_rng(0), used or list(classes)
    objects = [
        (place // 2, ids[place % len(ids)], [200 * (place % 2) + x, 2 * y, 40 + y / 4, 90])
        for place, (x, y) in enumerate(random.integers(10, 100, (40, 2)).tolist())
    ]
    save("labels.json", labels_of(objects, NAMES, size, classes))
    return [(NAMES[image], kind, box) for image, kind, box in objects]


def as_csv(rows, header):
    pd.DataFrame(rows, columns=header.split(",")).to_csv("found.csv", index=False)
    return "found.csv"


def as_yolo(objects, last):
    Path("found").mkdir()
    for row, (name, _, (x, y, w, h)) in enumerate(objects):
        with Path(f"found/{name}.txt").open("a") as file:
            print(0, (x + w / 2) / 400, (y + h / 2) / 300, w / 400, h / 300, last(row), file=file)
    return "found"


@pytest.mark.parametrize("title", ["category_name", "labels", "Class Name", "label", "class"])
def test_the_usual_titles_of_a_class(title):
    classes = {1: "cat", 2: "dog"}
    objects = [(name, box, classes[kind]) for name, kind, box in scene(classes)]
    table = as_csv(
        [[name, *box, 0.9, kind] for name, box, kind in objects], f"name,x,y,w,h,score,{title}"
    )
    entries = [
        {"image_id": name, "bbox": box, "score": 0.9, title: kind} for name, box, kind in objects
    ]
    for found in (table, save("found.json", entries), save("many.json", entries * 200)):
        result = evaluate(found, truth="labels.json", class_name="dog")
        assert result.tpr_at(10**6) == 1
        assert result.false_positives_by_cause(10**6)["background"] == 0


def test_detections_with_no_class_are_said_to_be_taken_as_the_chosen_one():
    found = as_csv(
        [[name, *box, 0.9] for name, _, box in scene({1: "cat", 2: "dog"})], "name,x,y,w,h,score"
    )
    notes = evaluate(found, truth="labels.json", class_name="dog").notes()
    assert "The detections have no class, so all are taken as 'dog'" in notes


def test_yolov5_calls_the_class_name():
    classes = {1: "cat", 2: "dog"}
    rows = [
        [x, y, x + w, y + h, 0.9, kind - 1, classes[kind], name]
        for name, kind, (x, y, w, h) in scene(classes)
    ]
    found = as_csv(rows, "xmin,ymin,xmax,ymax,confidence,class,name,image")
    assert evaluate(found, truth="labels.json").ap == 1


def test_classes_that_differ_only_in_case():
    classes = {1: "A", 2: "a"}
    found = [result_of(name, 0, box, category=classes[kind]) for name, kind, box in scene(classes)]
    assert evaluate(found, truth="labels.json").ap == 1


def test_numbers_beside_classes_that_digits_name():
    classes = dict(enumerate(sorted(map(str, range(12)))))
    objects, header = scene(classes), "name,x,y,w,h,score,class"
    by_name = [[name, *box, 0.9, classes[kind]] for name, kind, box in objects]
    assert evaluate(as_csv(by_name, header), truth="labels.json").ap == 1
    by_number = [[name, *box, 0.9, kind] for name, kind, box in objects]
    with pytest.raises(Fddb360Error, match=r"numbered unlike the labels.*class_id"):
        evaluate(as_csv(by_number, header), truth="labels.json")
    assert evaluate(as_csv(by_number, f"{header}_id"), truth="labels.json").ap == 1


def test_yolo_files_on_roboflows_labels_of_one_class():
    found = as_yolo(scene({0: "faces", 1: "face"}, used=[1]), lambda row: 0.9)
    with pytest.raises(Fddb360Error, match="class_name='face=0'"):
        evaluate(found, truth="labels.json")
    assert evaluate(found, truth="labels.json", class_name="face=0").ap == 1


@pytest.mark.parametrize(
    ("classes", "used"), [({0: "a", 1: "b"}, [0, 1]), ({0: "parent", 1: "a", 2: "b"}, [1, 2])]
)
def test_ultralytics_counts_from_1_whatever_the_first_id(classes, used):
    found = [
        {
            "image_id": name,
            "file_name": f"{name}.jpg",
            "category_id": used.index(kind) + 1,
            "bbox": box,
            "score": 0.9,
        }
        for name, kind, box in scene(classes, used)
    ]
    assert evaluate(found, truth="labels.json").ap == 1


def test_the_ids_of_tracks_are_no_scores():
    found = as_yolo(scene({0: "cat"}), lambda row: row % 2 + 1)
    with pytest.raises(Fddb360Error, match=r"photo-a\.txt:2: .*tracks"):
        evaluate(found, truth="labels.json")


@pytest.mark.parametrize("protocol", ["rotated", "upright"])
def test_an_angle_beside_a_centre_turns_the_box(protocol):
    save("labels.json", labels_of([(0, 2, [200, 200, 40, 160, 50])]))
    found = as_csv([["a", 200, 200, 40, 160, 50, 0.9, "cat"]], "name,cx,cy,w,h,angle,score,class")
    assert evaluate(found, truth="labels.json", protocol=protocol).matches.overlap > 0.99


def test_a_name_with_two_extensions():
    save("labels.json", labels_of([(0, 2, [10, 10, 50, 50])], names=("a.png", "a")))
    assert evaluate([result_of("a.png.jpg", 2, [10, 10, 50, 50])], truth="labels.json").ap == 1


@pytest.mark.parametrize("orientation", [6, 8, 5])
@pytest.mark.parametrize("turned", [1, 20])
def test_labels_and_results_in_the_stored_pixels_of_rotated_photos(orientation, turned):
    found = [result_of(name, kind, box) for name, kind, box in scene({1: "cat", 2: "dog"})]
    for place, name in enumerate(NAMES):
        exif = Image.Exif()
        exif[274] = orientation if place < turned else 1
        Image.new("RGB", (400, 300)).save(f"{name}.jpg", exif=exif)
    with pytest.raises(Fddb360Error, match="resized_to='stored'"):
        evaluate(found, truth="labels.json", box_format="xywh")
    result = evaluate(found, truth="labels.json", resized_to="stored")
    assert result.coco()["mAP"] == pytest.approx(1)
    assert evaluate(found, truth="labels.json", box_format="xywh", resized_to="none").ap < 1

    names = np.array(result.truth.names)[result.truth.face_image].tolist()
    upright = [
        result_of(name, entry["category_id"], box)
        for name, entry, box in zip(names, found, result.truth.faces.tolist(), strict=True)
    ]
    assert evaluate(upright, truth="labels.json").ap == 1


def test_rotated_boxes_in_the_stored_pixels_of_a_rotated_photo():
    save("labels.json", labels_of([(0, 2, [100, 80, 30, 120, 30])], size=(400, 300)))
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (400, 300)).save("a.jpg", exif=exif)
    found = [result_of("a", 2, [100, 80, 30, 120, 30])]
    assert evaluate(found, truth="labels.json", resized_to="stored").matches.overlap > 0.99
