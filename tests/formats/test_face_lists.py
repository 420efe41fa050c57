"""WIDER FACE's and FDDB's lists as sources."""

import numpy as np

from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.formats.labels.reading import read_labels
from tests.formats.made import boxes, left_out, photo, refused, splits, text


def test_widers_empty_photos_flat_boxes_and_invalid_faces():
    photo(*(f"set/WIDER_val/images/0--Parade/{stem}.jpg" for stem in "abc"))
    rows = [
        "10 20 30 40 2 0 0 0 1 0 ",
        "5 5 0 3 0 0 0 0 0 0",
        "5 5 -2 3 0 0 0 0 0 0",
        "1 2 3 4 0 0 0 1 0 0",
    ]
    lines = [
        "0--Parade/a.jpg",
        "0",
        "0 " * 10,
        "0--Parade/b.jpg",
        "0",
        "0--Parade/c.jpg",
        "4",
        *rows,
    ]
    text("set/wider_face_split/wider_face_val_bbx_gt.txt", "\n".join(lines))
    text("set/wider_face_split/wider_face_test_filelist.txt", "0--Parade/d.jpg\n")
    labels = read_labels("set")
    assert (labels.format, list(labels.splits)) == ("WIDER FACE", ["val"])
    assert boxes(labels) == [[], [], [[10, 20, 30, 40], [1, 2, 3, 4]]]
    assert labels[2].objects.ignored.tolist() == [False, True]
    assert left_out(labels, "object") == {"no area in the photo": 2}


def test_fold_lists_are_splits_of_ellipses():
    photo("set/originalPics/x/a.jpg", "set/originalPics/x/b.png")
    text("set/FDDB-folds/FDDB-fold-01-ellipseList.txt", "x/a\n1\n20 15 1.5708 25 40  1\n")
    text("set/FDDB-folds/FDDB-fold-10-ellipseList.txt", "x/b\n1\n20 10 0 10 40 1\n")
    labels = read_labels("set")
    assert splits(labels) == {"fold_1": ["x/a"], "fold_10": ["x/b"]}
    assert boxes(labels) == [[[10, 20, 30, 40]], [[0, 30, 30, 20]]]
    np.testing.assert_allclose(labels[1].objects.outlines[0, 0], [30, 40])


def test_boxes_are_read_but_not_detections_or_degrees():
    photo("a.jpg")
    text("faces.txt", "a\n1\n10 20 30 40 1")
    assert boxes(read_labels("faces.txt")) == [[[10, 20, 30, 40]]]
    text("faces.txt", "a\n1\n10 20 30 40 0.9")
    assert "faces.txt:3: an annotation ends in 1" in refused("faces.txt")
    text("faces.txt", "a\n1\n20 15 90 25 40 1")
    assert "degrees" in refused("faces.txt")


def test_fddbs_own_photos_are_not_needed_for_scoring():
    name, pin = next(iter(photo_pins().items()))
    text("faces.txt", f"{name}\n1\n20 15 0 25 40 1")
    assert read_labels("faces.txt", photos=False)[0].size == (pin.width, pin.height)
    assert "is not in" in refused("faces.txt")
