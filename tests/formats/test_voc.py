from pathlib import Path

import numpy as np
import pytest

from fddb360_datasets.formats.labels.reading import read_labels
from tests.formats.made import boxes, left_out, photo, refused, splits, text


def bndbox(*corners):
    return "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>".format(
        *corners
    )


def labelled(stem, inside=None, head="", folder="set/Annotations"):
    inside = inside or f"<name>cat</name>{bndbox(11, 21, 40, 60)}"
    text(f"{folder}/{stem}.xml", f"<annotation>{head}<object>{inside}</object></annotation>")
    photo(f"{folder.replace('Annotations', 'JPEGImages')}/{stem}.jpg")


def test_parts_decimals_and_a_size_of_zero():
    part = f"<part><name>head</name>{bndbox(1, 1, 2, 2)}</part>"
    size = "<filename>stale.png</filename><size><width>0</width><height>0</height></size>"
    labelled("a", f"{part}<name> zebra </name>{bndbox(11.5, 21, '40.0', 60)}", size)
    labelled("b", f"<name>cat</name><difficult>1</difficult>{bndbox(1, 1, 100, 80)}")
    labels = read_labels("set")
    assert boxes(labels) == [[[10.5, 20, 29.5, 40]], [[0, 0, 100, 80]]]
    assert (labels.classes.names, labels.files) == (("cat", "zebra"), ["a.jpg", "b.jpg"])
    assert [(*s.objects.classes, *s.objects.ignored) for s in labels] == [(1, False), (0, True)]
    assert not labels.has_splits


def test_a_zero_shows_that_pixels_count_from_there():
    labelled("a"), labelled("b", f"<name>cat</name>{bndbox(0, 5, 10, 10)}")
    assert boxes(read_labels("set")) == [[[11, 21, 29, 39]], [[0, 5, 10, 5]]]


def test_the_lists_give_the_splits():
    for stem in "abcd":
        labelled(stem, folder="kit/VOC2007/Annotations")
    lists = {"train": "a", "val": "b", "trainval": "a\nb", "test": "c\n", "cat_train": "a  1"}
    for name, content in lists.items():
        text(f"kit/VOC2007/ImageSets/Main/{name}.txt", content)
    labels = read_labels("kit")
    assert splits(labels) == {"train": ["a"], "val": ["b"], "test": ["c"]}
    assert left_out(labels, "label file") == {"in no split's list": 1}
    text("kit/VOC2007/ImageSets/Main/test.txt", "c\ne")
    assert "test.txt:2: e.xml is not in" in refused("kit")


def test_roboflow_keeps_labels_beside_their_photos():
    labelled("a", folder="set/train"), labelled("b", folder="set/valid")
    assert splits(read_labels("set")) == {"train": ["a"], "valid": ["b"]}


def test_bad_files_are_named_together_and_no_entity_is_expanded():
    labelled("a"), labelled("b", "<name>cat</name>"), labelled("c", "<name>R&D</name>")
    labelled("d")
    entity = '<!DOCTYPE annotation [<!ENTITY x "dog">]><annotation><object><name>&x;</name>'
    text("set/Annotations/d.xml", f"{entity}{bndbox(1, 1, 5, 5)}</object></annotation>")
    message = refused("set")
    assert "b.xml: object 1: it has no <xmin>" in message
    assert "c.xml: not valid VOC XML" in message
    assert "d.xml: it declares XML entities" in message
    labels = read_labels("set", skip_bad=True)
    assert (labels.keys, labels.classes.names) == (["a"], ("cat",))


def test_names_that_look_the_same_are_one_class():
    for stem, name in [("a", "café cat"), ("b", "cafe\u0301\xa0cat")]:
        labelled(stem, f"<name>{name}</name>{bndbox(1, 1, 5, 5)}")
    assert read_labels("set").classes.names == ("café cat",)


def test_trainval_does_not_swallow_val():
    corners = "<xmin>5</xmin><ymin>5</ymin><xmax>20</xmax><ymax>20</ymax>"
    xml = f"<annotation><object><name>c</name><bndbox>{corners}</bndbox></object></annotation>"
    for name in "ab":
        photo(f"set/JPEGImages/{name}.jpg"), text(f"set/Annotations/{name}.xml", xml)
    text("set/ImageSets/Main/trainval.txt", "a\nb"), text("set/ImageSets/Main/val.txt", "b")
    assert splits(read_labels("set")) == {"trainval": ["a"], "val": ["b"]}


def test_a_box_that_cvat_turned_is_not_taken_as_upright():
    def turned(degrees):
        attribute = f"<attribute><name>rotation</name><value>{degrees}</value></attribute>"
        labelled(
            "a", f"<name>cat</name>{bndbox(11, 21, 40, 60)}<attributes>{attribute}</attributes>"
        )

    turned(0.0)
    assert boxes(read_labels("set")) == [[[10, 20, 30, 40]]]
    turned(30.0)
    assert "object 1: it has CVAT's rotation" in refused("set")


@pytest.mark.parametrize("photos", [True, False])
def test_a_split_read_alone_has_the_whole_sources_corners_and_classes(photos):
    labelled("a", f"<name>ant</name>{bndbox(0, 5, 10, 10)}", folder="set/train")
    labelled("b", folder="set/val"), text("set/train/broken.xml", "<annotation>")
    labels = read_labels("set", split="val", photos=photos)
    assert (boxes(labels), labels[0].objects.classes.tolist()) == ([[[11, 21, 29, 39]]], [1])
    assert "Corners count from 0, since a box starts there." in labels.tally.settled


def test_labels_are_read_at_any_depth():
    labelled("a", folder="set/x/y/Annotations"), labelled("b", folder="set/x/y/z/w/Annotations")
    labelled("c", folder="set/cam1"), labelled("c", folder="set/cam2")
    assert sorted(read_labels("set").keys) == ["a", "b", "cam1/c", "cam2/c"]


def test_a_folder_called_jpeg():
    labelled("a", folder="set/label"), Path("set/JPEG").mkdir()
    Path("set/label/a.jpg").rename("set/JPEG/a.jpg")
    assert boxes(read_labels("set")) == [[[10, 20, 30, 40]]]


def test_rolabelimgs_rotated_boxes_turn_clockwise():
    box = "<robndbox><cx>50</cx><cy>40</cy><w>20</w><h>40</h><angle>0.523599</angle></robndbox>"
    labelled("a", f"<name>cat</name>{box}"), labelled("b")
    labels = read_labels("set")
    top_left, top_right, bottom_right, _ = labels[0].objects.polygons[0]
    np.testing.assert_allclose(top_right - top_left, [17.32, 10], atol=0.01)
    np.testing.assert_allclose((top_left + bottom_right) / 2, [50, 40])
    assert boxes(labels)[1] == [[10, 20, 30, 40]]


@pytest.mark.parametrize(
    ("head", "cause"), [('<?xml version="1.0" encoding="gb2312"?>', "gb2312"), ("", "not UTF-8")]
)
def test_another_encoding_is_named(head, cause):
    labelled("a", f"<name>行人</name>{bndbox(1, 1, 5, 5)}")
    file = Path("set/Annotations/a.xml")
    file.write_bytes((head + file.read_text("utf-8")).encode("gb2312"))
    assert f"its encoding is {cause}" in refused("set")


def test_labelimgs_twin_in_yolos_format_is_counted():
    labelled("a", folder="set"), text("set/a.txt", "0 .5 .5 .1 .1")
    assert left_out(read_labels("set"), "label file") == {
        "another format of a file that was read": 1
    }
    photo("set/b.jpg"), text("set/b.txt", "0 .5 .5 .1 .1")
    assert "b.txt: not read with the other Pascal VOC labels" in refused("set")
