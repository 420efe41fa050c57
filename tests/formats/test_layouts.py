"""Layouts that tools write, in which a split, a photo or a shape could be lost in silence."""

import json
import shutil

import pytest

from fddb360_datasets import evaluate
from fddb360_datasets.formats.labels.reading import read_labels
from tests.formats.made import annotation, coco, image, photo, refused, splits, text

XML = (
    "<annotation><object><name>cat</name><bndbox><xmin>5</xmin><ymin>5</ymin><xmax>50</xmax>"
    "<ymax>50</ymax></bndbox></object></annotation>"
)
ROW = "0 0.5 0.5 0.2 0.2\n"


@pytest.mark.parametrize(
    ("inner", "lists", "line"),
    [
        ("site/", "ImageSets/Main/", "site/{0}"),  # CVAT
        ("", "ImageSets/", "{0}"),
        ("", "", "JPEGImages/{0}.jpg Annotations/{0}.xml"),  # PaddleDetection
    ],
)
def test_vocs_lists_give_the_splits(inner, lists, line):
    for name, split in {"a": "train", "b": "test"}.items():
        photo(f"set/JPEGImages/{inner}{name}.jpg")
        text(f"set/Annotations/{inner}{name}.xml", XML)
        text(f"set/{lists}{split}.txt", line.format(name))
    assert splits(read_labels("set")) == {"train": [f"{inner}a"], "test": [f"{inner}b"]}


@pytest.mark.parametrize(
    ("inner", "line"), [("", "b (2)"), ("cam1/", "cam2/b"), ("", "b c.jpg b c.xml")]
)
def test_a_line_of_a_list_never_stands_for_another_photo(inner, line):
    photo(f"set/JPEGImages/{inner}b.jpg")
    text(f"set/Annotations/{inner}b.xml", XML)
    text("set/ImageSets/Main/val.txt", f"{inner}b\n{line}")
    assert f"val.txt:2: {line}.xml is not in" in refused("set")


def test_one_stray_list_divides_nothing():
    for name in "ab":
        photo(f"set/JPEGImages/{name}.jpg")
        text(f"set/Annotations/{name}.xml", XML)
    text("set/train.txt", "JPEGImages/a.jpg")
    assert read_labels("set").keys == ["a", "b"]


def test_null_annotations_are_none():
    photo("set/a.jpg", "set/b.jpg")
    coco(path="set/train.json")
    text("set/test.json", json.dumps({"images": [image(1, "b.jpg")], "annotations": None}))
    assert splits(read_labels("set")) == {"train": ["a"]}


def test_a_keypoint_that_is_not_labelled_may_lie_anywhere():
    photo("set/a.jpg")
    assert len(read_labels(coco([annotation(keypoints=[0.5, 0.5, 0, 20, 30, 2])]))) == 1


def test_another_splits_objects_are_not_said_to_be_left_out():
    for name, split in {"a": "train", "b": "val"}.items():
        photo(f"set/{split}/{name}.jpg")
        text(f"set/{split}/{name}.xml", XML)
    notes = evaluate({"b": [[4, 4, 46, 46, 1]]}, truth="set", split="val").notes()
    assert notes and not [note for note in notes if "left out" in note]


def test_trainset_and_testset_are_splits():
    for name, folder in {"a": "trainset", "b": "TestData"}.items():
        photo(f"set/{folder}/images/{name}.jpg")
        text(f"set/{folder}/labels/{name}.txt", ROW)
    assert splits(read_labels("set")) == {"train": ["a"], "test": ["b"]}


def test_background_photos_stay_when_the_photos_are_named():
    photo("set/images/val/a.jpg", "set/images/val/empty.jpg")
    text("set/labels/val/a.txt", ROW)
    text("set/data.yaml", "val: images/val\nnames: [cat]")
    shutil.copytree("set/images/val", "raw")
    photo("raw/of-train.jpg")
    assert read_labels("set", "raw", split="val").keys == ["a", "empty"]


@pytest.mark.parametrize("part", ["set/valid", "set/valid/labels"])
def test_a_splits_folder_has_its_datasets_classes(part):
    photo("set/valid/images/a.jpg")
    text("set/valid/labels/a.txt", ROW)
    text("set/data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [cat]")
    assert read_labels(part).classes.names == ("cat",)


@pytest.mark.parametrize(
    ("names", "originals"),
    [
        (["1a2b3c4d-frame_1", "00000000-frame_2"], ["frame_1", "frame_2"]),
        (["20240101-gate", "20240102-gate"], None),
        (["1a2b3c4d-1", "1a2b3c4d-2"], None),
        (["1a2b3c4d-frame_1", "frame_2"], None),
    ],
)
def test_label_studios_prefixes_do_not_part_a_video(names, originals):
    path = coco(images=[image(number, f"{name}.jpg") for number, name in enumerate(names, 1)])
    assert read_labels(path, photos=False).originals == (originals or names)


@pytest.mark.parametrize(
    "shape", [{"segmentation": [[0.1, 0.1, 0.9, 0.1, 0.9, 0.9]]}, {"keypoints": [0.5, 0.5, 2]}]
)
def test_shapes_from_0_to_1_beside_a_box_in_pixels_are_refused(shape):
    photo("set/a.jpg")
    assert "run from 0 to 1" in refused(coco([annotation((10, 8, 80, 64), **shape)]))


def test_a_chosen_class_leaves_out_its_twin_in_another_case():
    categories = [{"id": 3, "name": "A"}, {"id": 4, "name": "a"}]
    path = coco([annotation(), annotation((50, 5, 30, 30), id=2, category_id=4)], None, categories)
    result = evaluate({"a": [[10, 20, 30, 40, 1]]}, truth=path, class_name="A")
    assert (result.ap, len(result.truth.faces)) == (1, 1)
