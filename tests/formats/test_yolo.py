from pathlib import Path

import numpy as np
import pytest

from fddb360_datasets.formats.labels.reading import read_labels
from tests.formats.made import boxes, left_out, notes, photo, refused, splits, text

ROW, BOX = "1 0.25 0.5 0.3 0.5", [10, 20, 30, 40]


def dataset(rows, config="names: [dog, cat]"):
    photo("set/images/train/a.jpg")
    text("set/labels/train/a.txt", rows)
    text("set/data.yaml", f"train: images/train\n{config}")
    return "set"


@pytest.mark.parametrize(
    ("layout", "config"),
    [
        ("{split}/{kind}", "train: ../train/images\nval: ../valid/images\ntest: ../test/images"),
        ("{split}/{kind}", "train: train\nval: valid"),
        ("{split}/{kind}", "train: C:\\data\\train\\images\nval: /content/x/valid/images"),
        (
            "{kind}/{split}",
            "path: ../datasets/gone\ntrain: [images/train]\nval: images/valid\ntest:",
        ),
        ("inner/{kind}/{split}", "path: inner\ntrain: images/train\nval: images/valid"),
        ("{kind}/{split}", "train: train.txt\nval: ./val.txt"),
        ("{split}", "train: train\nval: valid"),
    ],
)
def test_the_ways_to_lay_out_splits(layout, config):
    for split, name in [("train", "a"), ("valid", "b")]:
        photo(f"set/{layout.format(split=split, kind='images')}/{name}.png")
        text(f"set/{layout.format(split=split, kind='labels')}/{name}.txt", ROW)
    text("set/train.txt", "./images/train/a.png\r\n")
    text("set/val.txt", "/home/else/set/images/valid/b.png")
    text("set/data.yaml", f"{config}\nnames:\n  0: dog\n  1: no\n")
    labels = read_labels("set")
    assert (boxes(labels), list(labels.splits)) == ([[BOX]] * 2, ["train", "val"])
    assert labels.classes.names == ("dog", "no")
    assert [Path(key).name for key in labels.keys] == ["a", "b"]


def test_darknets_lists_and_names():
    photo("set/obj/a.jpg", "elsewhere/a.jpg")
    text("set/obj/a.txt", ROW), text("set/obj.names", "dog\ncat\n")
    text("set/train.txt", "data/obj/a.jpg\n")
    assert (boxes(labels := read_labels("set")), labels.classes.names) == ([[BOX]], ("dog", "cat"))
    Path("set/obj/a.jpg").unlink()
    assert "name it with images=" in refused("set")
    assert boxes(read_labels("set", "elsewhere")) == [[BOX]]


def test_a_bare_folder_with_labelimgs_classes():
    photo("set/a.jpg", "set/b.jpg")
    text("set/a.txt", ROW), text("set/classes.txt", "dog\ncat")
    labels = read_labels("set")
    assert (boxes(labels), labels.classes.names, labels.has_splits) == (
        [[BOX], []],
        ("dog", "cat"),
        False,
    )


def test_folders_of_labels_with_no_config_are_splits():
    for split in ("train", "val"):
        photo(f"set/images/{split}/{split}.jpg"), text(f"set/labels/{split}/{split}.txt", ROW)
    assert splits(read_labels("set")) == {"train": ["train"], "val": ["val"]}
    assert splits(read_labels("set/labels", "set/images")) == {"train": ["train"], "val": ["val"]}
    assert splits(read_labels("set/labels/val")) == {"val": ["val"]}


def test_empty_absent_and_repeated_labels_are_allowed():
    dataset(f"\ufeff{ROW}\r\n\r\n{ROW}\r\n0 0.95 0.5 0.1002 1.001")
    photo("set/images/train/b.jpg", "set/images/train/c.jpg"), text("set/labels/train/b.txt", "")
    labels = read_labels("set")
    assert boxes(labels) == [[BOX, [89.99, 0, 10.01, 80]], [], []]
    assert left_out(labels, "object") == {"a repeated row": 1}
    assert notes(labels) == {"Photos with no label file": 1, "Boxes past the photo's edge": 1}


def test_a_photo_is_in_one_split_only():
    labels = read_labels(dataset(ROW, "val: images/train\nnc: 2"))
    assert splits(labels) == {"train": ["a"]}
    assert left_out(labels, "photo") == {"listed in val, and already in train": 1}
    assert splits(read_labels("set", split="val")) == {"val": ["a"]}


def test_polygons_may_be_long_and_stand_beside_boxes():
    long = " ".join(["0.1000000000000001 0.25", "0.4 0.25", "0.4 0.75"] * 600)
    labels = read_labels(dataset(f"0 {long}\n{ROW}\n0 .1 .25 .4 .25 .4 .75 .1 .75"))
    assert boxes(labels) == [[BOX] * 3]
    assert [[*map(len, parts)] for parts in labels[0].objects.segments] == [[1800], [], [4]]
    assert labels.labels.objects.polygons is None


def test_rows_that_all_have_four_corners_are_rotated_boxes():
    labels = read_labels(dataset("0 .5 .25 .7 .5 .5 .75 .3 .5"))
    np.testing.assert_allclose(
        labels[0].objects.polygons, [[[50, 20], [70, 40], [50, 60], [30, 40]]]
    )
    assert labels[0].objects.segments == [[]]
    assert read_labels(dataset("0 .5 .25 .9 .5 .5 .75 .3 .5"))[0].objects.segments[0]


@pytest.mark.parametrize(("points", "depth"), [("0.2 0.5 0 0", 2), ("0.2 0.5 2 0.9 0.9 0", 3)])
def test_poses(points, depth):
    config = f"names: [dog, cat]\nkpt_shape: [2, {depth}]\nkpt_names: {{0: [a, b], 1: [a, b]}}"
    labels = read_labels(dataset(f"{ROW} {points}", config))
    np.testing.assert_allclose(labels[0].objects.keypoints, [[[20, 40, 2], [0, 0, 0]]], atol=1e-4)
    assert (boxes(labels), labels.classes.keypoints) == ([[BOX]], ("a", "b"))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2 .5 .5 .1 .1", "class 2 is not among the 2 declared"),
        ("cat .5 .5 .1 .1", "'cat'"),
        ("0.5 .5 .5 .1 .1", "whole number"),
        ("0 25 40 30 40", "from 0 to 1"),
        ("0 .5 .5 .1 .1 .9", "no score"),
        ("0 .5 .5 nan .1", "finite"),
    ],
)
def test_a_bad_row_is_named(row, cause):
    message = refused(dataset(f"{ROW}\n{row}"))
    assert "a.txt:2: " in message
    assert cause in message


def test_a_label_file_with_no_photo_and_a_missing_split_are_faults():
    dataset(ROW, "val: images/val\nnc: 2"), text("set/labels/train/b.txt", ROW)
    message = refused("set")
    assert "val: images/val does not exist" in message
    assert "b.txt: the photo b is not in" in message


def test_a_config_runs_nothing():
    tagged = "names: [a, b]\nx: !!python/object/apply:os.mkdir [made]\ndownload: mkdir made"
    assert len(read_labels(dataset(ROW, tagged))) == 1
    assert not Path("made").exists()


def test_label_studios_notes_are_not_taken_for_coco():
    photo("set/images/a.jpg"), text("set/labels/a.txt", ROW), text("set/classes.txt", "dog\ncat")
    text("set/notes.json", '{"categories": [{"id": 0, "name": "dog"}], "info": {"year": 2024}}')
    assert boxes(read_labels("set")) == [[BOX]]


@pytest.mark.parametrize("file", ["B.TXT", "b.jpg.txt"])
def test_a_label_file_spelled_another_way_leaves_no_unlabelled_copy(file):
    dataset(ROW), photo("set/images/train/b.jpg"), text(f"set/labels/train/{file}", ROW)
    assert boxes(read_labels("set")) == [[BOX]] * 2


def test_poses_are_not_taken_for_polygons():
    photo("set/images/a.jpg"), text("set/labels/a.txt", "1 .7 .5 .2 .2 .65 .45 .75 .45 0 0")
    assert "kpt_shape" in refused("set")
    text("set/data.yaml", "names: [dog, cat]\nkpt_shape: [3, 2]")
    labels = read_labels("set")
    assert (boxes(labels), labels.classes.names) == ([[[60, 32, 20, 16]]], ("dog", "cat"))


def test_exports_and_drawings_inside_the_source_are_not_read():
    photo("set/a.jpg", "set/drawn/a.jpg"), text("set/a.txt", ROW), text("set/out/labels/b.txt", ROW)
    text("set/drawn/.fddb360-files", "[]"), text("set/out/.fddb360-files", "[]")
    assert read_labels("set").keys == ["a"]


def test_two_cameras_label_files_do_not_share_a_photo():
    photo("raw/cam1/0.jpg"), text("set/cam1/0.txt", ROW), text("set/cam2/0.txt", ROW)
    assert "cam2/0.txt both label 0.jpg" in refused("set", "raw/cam1")


def test_folders_of_one_fold_are_two_splits():
    for folder in ("train_fold1", "val_fold1"):
        photo(f"set/{folder}/a.jpg"), text(f"set/{folder}/a.txt", ROW)
    assert list(read_labels("set").splits) == ["train_fold_1", "val_fold_1"]


def test_each_list_of_classes_serves_its_folder():
    for folder, names in [("one", "dog\ncat"), ("two", "cat\nbird")]:
        photo(f"set/{folder}/a.jpg"), text(f"set/{folder}/a.txt", ROW)
        text(f"set/{folder}/classes.txt", names)
    labels = read_labels("set")
    assert [labels.classes.names[n] for n in labels.labels.objects.classes] == ["cat", "bird"]
    assert labels.keys == ["one/a", "two/a"]
    text("set/train.txt", "one/a.jpg"), text("set/val.txt", "two/a.jpg")
    assert read_labels("set").labels.objects.classes.tolist() == [1, 2]
    Path("set/two/classes.txt").unlink()
    assert "two has no list of classes" in refused("set")


def test_darknets_lists_in_any_case_and_what_they_leave_out():
    for name in "abc":
        photo(f"set/obj/{name}.jpg"), text(f"set/obj/{name}.txt", ROW)
    text("set/train.txt", "data/obj/a.jpg"), text("set/Validation.txt", "data/obj/b.jpg")
    labels = read_labels("set")
    assert splits(labels) == {"train": ["obj/a"], "validation": ["obj/b"]}
    assert left_out(labels, "label file") == {"in no split's list": 1}
    assert left_out(labels, "photo") == {"not named by the labels that were read": 1}


def test_a_split_may_list_its_photos_and_a_folder_that_none_names_is_a_fault():
    dataset(ROW), photo("set/images/val/b.jpg"), text("set/labels/val/b.txt", ROW)
    assert "b.txt: not read with the other YOLO labels" in refused("set")
    assert splits(read_labels("set/data.yaml")) == {"train": ["a"]}
    text("set/data.yaml", "train: [images/train/a.jpg]\nval: images/val\nnc: 2")
    assert boxes(read_labels("set")) == [[BOX]] * 2


def test_a_track_id_may_end_a_row():
    assert boxes(read_labels(dataset(f"{ROW} 7"))) == [[BOX]]
    assert read_labels(dataset("0 .5 .25 .7 .5 .5 .75 .3 .5 12"))[0].objects.polygons.size


def test_a_fault_that_two_splits_share_is_listed_once():
    dataset(ROW, "val: images/train\nnc: 2"), text("set/labels/train/gone.txt", ROW)
    assert refused("set").count("gone.txt") == 1


def test_four_points_mean_the_same_whichever_split_is_read():
    dataset("0 .1 .1 .5 .1 .5 .5", "val: images/val\nnc: 2")
    photo("set/images/val/b.jpg"), text("set/labels/val/b.txt", "0 .5 .25 .7 .5 .5 .75 .3 .5")
    assert read_labels("set", split="val").labels.objects.polygons is None


def test_photos_that_are_not_asked_for_need_not_be_there():
    dataset(ROW), text("set/labels/train/gone.txt", ROW)
    labels = read_labels("set", only=lambda name: name == "a.jpg", photos=False)
    assert left_out(labels, "photo") == {"not among those asked for": 1}


def test_two_lists_of_classes_in_one_folder_must_agree():
    photo("set/a.jpg"), text("set/a.txt", ROW)
    text("set/obj.names", "dog\ncat"), text("set/classes.txt", "dog\r\ncat\r\n")
    assert read_labels("set").classes.names == ("dog", "cat")
    text("set/coco.names", "person\nbicycle")
    assert "lists of classes that differ: classes.txt, coco.names, obj.names" in refused("set")


def test_a_folder_of_empty_or_damaged_label_files_is_read_too():
    photo("set/train/x/a.jpg", "set/train/y/b.jpg")
    text("set/train/x/a.txt", ROW), text("set/train/y/b.txt", "")
    assert boxes(read_labels("set")) == [[BOX], []]
    photo("set/val/x/c.jpg"), text("set/val/x/c.txt", ROW.replace(" ", ","))
    assert "c.txt:1: " in refused("set")


@pytest.mark.parametrize("config", ["names: dog", "nc: two", "nc: 2\nkpt_shape: [2, 4]"])
def test_a_config_that_cannot_be_read_is_named(config):
    assert "data.yaml: `names` must be a list" in refused(dataset(ROW, config))


def test_a_huge_count_of_classes_meets_the_limit():
    assert "more classes than the limit" in refused(dataset(ROW, f"nc: {10**12}"))


@pytest.mark.parametrize("config", ["", "\0\0\0", "train: images/train"])
def test_a_config_that_names_no_classes_is_refused_and_bare_numbers_are_counted(config):
    dataset(ROW), text("set/data.yaml", config)
    assert "data.yaml names no classes" in refused("set")
    text("set/classes.txt", "dog\ncat")
    assert read_labels("set").classes.names == ("dog", "cat")
    Path("set/data.yaml").unlink(), Path("set/classes.txt").unlink()
    assert notes(read_labels("set")) == {"Classes that no file names, called by their ids": 1}
