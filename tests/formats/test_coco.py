import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

from fddb360_datasets import Fddb360Error
from fddb360_datasets.formats.json_stream import JsonStream
from fddb360_datasets.formats.labels.reading import read_labels
from tests.formats.made import (
    annotation,
    boxes,
    coco,
    image,
    left_out,
    notes,
    photo,
    refused,
    splits,
    text,
)

VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3)
    ),
    max_leaves=6,
)


@given(st.lists(VALUES, max_size=4), st.integers(1, 9), st.sampled_from([None, 1]))
def test_a_stream_gives_the_same_however_its_text_is_cut(values, step, indent):
    whole = json.dumps({"one": values, "other": values}, indent=indent)
    stream = JsonStream((whole[n : n + step] for n in range(0, len(whole), step)), "f")
    found = [list(stream.items()) for _ in stream.keys()]  # noqa: SIM118
    stream.finish()
    assert found == [values, values]
    assert stream.line == whole.count("\n") + 1


def test_json_that_is_cut_short_is_never_read_as_whole():
    whole = json.dumps([annotation(), 12.5, "ab"])
    for end in range(len(whole)):
        with pytest.raises(Fddb360Error, match="f:1: not valid JSON"):
            list(JsonStream(iter([whole[:end]]), "f").items())


@pytest.mark.parametrize(
    ("stated", "used"), [(7, 7), ("x_1", "x_1"), (2**80, 2**80), (7, "7"), (7, 7.0)]
)
def test_ids_are_kept(stated, used):
    categories = [{"id": 90, "name": "dog"}, {"id": 0, "name": "cat"}]
    objects = [annotation(image_id=used, category_id=number) for number in (90, 0)]
    labels = read_labels(coco(objects, [image(stated)], categories), photos=False)
    assert (labels.classes.ids, labels.classes.names) == ((0, 90), ("cat", "dog"))
    assert (labels.labels.ids, labels[0].objects.classes.tolist()) == ([stated], [1, 0])


def test_objects_go_to_their_images_in_any_order():
    objects = [annotation([n, 0, 5, 5], image_id=number) for n, number in enumerate([3, 1, 3])]
    images = [image(number, f"{number}.jpg") for number in (1, 2, 3)]
    labels = read_labels(coco(objects, images), photos=False)
    assert boxes(labels) == [[[1, 0, 5, 5]], [], [[0, 0, 5, 5], [2, 0, 5, 5]]]


def test_polygons_both_kinds_of_rle_crowds_and_areas():
    photo("set/a.jpg")
    mask = np.zeros((80, 100), np.uint8, "F")
    mask[:, 1:3] = 1
    packed = {"size": [80, 100], "counts": coco_mask.encode(mask)["counts"].decode()}
    objects = [
        annotation(
            segmentation=[[1, 1, 9, 1, 9, 9], [5, 5, 6, 6], [20, 20, 30, 20, 30, 30]], area=7
        ),
        annotation(segmentation={"size": [80, 100], "counts": [80, 160, 7760]}, iscrowd=1),
        annotation(None, segmentation=packed, ignore=True),
        annotation(segmentation=[], area=math.nan),
    ]
    found = read_labels(coco(objects))[0].objects
    assert [[len(polygon) for polygon in parts] for parts in found.segments] == [[3, 3], [], [], []]
    assert [each is not None and (each == mask).all() for each in found.masks] == [0, 1, 1, 0]
    assert found.boxes[2].tolist() == [1, 0, 2, 80]
    assert found.ignored.tolist() == [0, 1, 1, 0]
    assert found.attributes["crowd"].tolist() == [0, 1, 0, 0]
    assert found.attributes["area"].tolist() == [7, 1200, 160, 1200]


def test_keypoints_in_a_second_file_find_their_object_by_its_box():
    photo("set/val2017/a.jpg")
    person = {"id": 3, "name": "cat", "keypoints": ["nose", "tail"], "skeleton": [[1, 2]]}
    coco(
        [annotation([1, 1, 5, 5]), annotation(id=2)], path="set/annotations/instances_val2017.json"
    )
    posed = annotation(keypoints=[11, 21, 2, 5, 5, 0])
    coco([posed], categories=[person], path="set/annotations/person_keypoints_val2017.json")
    text("set/annotations/captions_val2017.json", '{"annotations": [{"caption": "a cat"}]}')
    labels = read_labels("set")
    assert labels[0].objects.keypoints.tolist() == [[[0, 0, 0]] * 2, [[11, 21, 2], [0, 0, 0]]]
    assert (labels.classes.keypoints, labels.classes.skeleton) == (("nose", "tail"), ((0, 1),))
    assert splits(labels) == {"val": ["a"]}

    coco([annotation([1, 1, 5, 5])], path="set/annotations/instances_val2017.json")
    assert "person_keypoints_val2017.json: annotations[0]: no object of" in refused("set")


def test_classes_with_other_keypoints_share_one_list():
    photo("set/a.jpg")
    categories = [
        {"id": 3, "name": "cat", "keypoints": ["nose", "tail"]},
        {"id": 4, "name": "bird", "keypoints": ["wing", "tail"], "skeleton": [[0, 1]]},
    ]
    labels = read_labels(
        coco([annotation(category_id=4, keypoints=[1, 1, 2, 3, 3, 1])], None, categories)
    )
    assert (labels.classes.keypoints, labels.classes.skeleton) == (
        ("nose", "tail", "wing"),
        ((2, 1),),
    )
    assert labels[0].objects.keypoints.tolist() == [[[0, 0, 0], [3, 3, 1], [1, 1, 2]]]


def test_five_numbers_are_a_centre_a_size_and_a_clockwise_turn():
    objects = read_labels(coco([annotation([50, 40, 10, 30, 90])]), photos=False)[0].objects
    np.testing.assert_allclose(objects.polygons, [[[65, 35], [65, 45], [35, 45], [35, 35]]])
    np.testing.assert_allclose(objects.boxes, [[35, 35, 30, 10]])


def test_roboflows_folders_are_splits_with_their_own_photos():
    for split, width in [("train", 100), ("valid", 90), ("test", 70)]:
        photo(f"set/{split}/a.jpg", size=(width, 80))
        coco(images=[image(width=width)], path=f"set/{split}/_annotations.coco.json")
    labels = read_labels("set")
    assert splits(labels) == {"train": ["train/a"], "test": ["test/a"], "valid": ["valid/a"]}
    assert labels.sizes[:, 0].tolist() == [100, 70, 90]
    assert splits(read_labels("set", split="valid")) == {"valid": ["a"]}
    assert "no split 'val', but train, test, valid" in refused("set", split="val")


def test_an_unlabelled_split_is_not_taken_for_background():
    photo("set/train/a.jpg", "set/test/a.jpg")
    coco(path="set/train.json")
    coco([], path="set/test.json")
    labels = read_labels("set")
    assert splits(labels) == {"train": ["a"]}
    assert left_out(labels, "photo") == {"the split test has no labels": 1}


def test_files_that_are_not_splits_are_not_joined():
    coco(path="set/old.json"), coco(path="set/new.json")
    assert "Name the one to read" in refused("set")


def test_one_id_cannot_have_two_names():
    coco(path="set/train.json"), coco(categories=[{"id": 3, "name": "dog"}], path="set/val.json")
    assert "category 3 is 'dog' here, and was 'cat'" in refused("set", photos=False)


def test_boxes_are_trimmed_for_pixels_but_not_for_scoring():
    photo("set/a.jpg")
    source = coco([annotation([5, 5, 0, 9]), annotation([90, -2, 12, 12])])
    labels = read_labels(source)
    assert (boxes(labels), labels[0].objects.index.tolist()) == ([[[90, 0, 10, 10]]], [1])
    assert left_out(labels, "object") == {"no area in the photo": 1}
    assert notes(labels) == {"Boxes past the photo's edge": 1}
    assert boxes(read_labels(source, photos=False)) == [[[90, -2, 12, 12]]]


@pytest.mark.parametrize(
    ("name", "box"), [("xyxy", [60, 40, 90, 70]), ("xywh_norm", [0.6, 0.5, 0.3, 0.375])]
)
def test_boxes_written_another_way_are_refused_until_it_is_named(name, box):
    source = coco([annotation(box)] * 6)
    assert f"box_format='{name}'" in refused(source, photos=False)
    assert boxes(read_labels(source, photos=False, box_format=name)) == [[[60, 40, 30, 30]] * 6]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"category_id": 4}, "class 4 is not among the 1 declared"),
        ({"category_id": 2**70}, "not a whole number of up to 18 digits"),
        ({"category_id": "cat"}, "its category_id is 'cat', not a whole number"),
        ({"area": ""}, "its area is '', not a number"),
        ({"bbox": [1, 2, None, 4]}, "its bbox is [1, 2, None, 4], not a list of numbers"),
        ({"bbox": [1, 2, 3]}, "four numbers"),
        ({"bbox": None}, "it has no bbox"),
        ({"bbox": [1, 2, math.nan, 4]}, "finite"),
        ({"bbox": [9, 9, -3, 4]}, "negative"),
        ({"bbox": [200, 2, 3, 4]}, "outside"),
        ({"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "odd count"),
        ({"segmentation": [[1, 2, 3, 4, 5, None]]}, "wrong type"),
        ({"segmentation": [[1, 2, 3, 4, 5, math.inf]]}, "finite"),
        ({"segmentation": {"size": [80, 100], "counts": [5]}}, "do not add up"),
        ({"segmentation": {"size": [80, 100], "counts": "05"}}, "RLE"),
        ({"segmentation": {"size": [2, 3], "counts": [6]}}, "the mask has 3 × 2"),
        ({"keypoints": [1, 2, 2, 4]}, "4 numbers"),
    ],
)
def test_a_bad_object_is_named_and_takes_its_photo_with_it(fields, cause):
    photo("set/a.jpg", "set/b.jpg")
    good = [annotation(), annotation(image_id=2, segmentation=[[1, 1, 9, 1, 9, 9]])]
    source = coco([good[0], annotation() | fields, good[1]], [image(), image(2, "b.jpg")])
    message = refused(source)
    assert f"{Path(source).absolute()}: annotations[1]: " in message
    assert cause in message
    labels = read_labels(source, skip_bad=True)
    assert (labels.keys, len(labels.faults)) == (["b"], 1)
    assert labels[0].objects.segments[0][0].tolist() == [[1, 1], [9, 1], [9, 9]]


def test_entries_of_the_wrong_kind_are_named_in_plain_words():
    entries = [annotation(image_id=None), {"image_id": 1}, 5]
    content = {
        "images": [image()],
        "annotations": entries,
        "categories": [{"id": "x", "name": "x"}],
    }
    text("set/a.json", json.dumps(content))
    message = refused("set/a.json", photos=False)
    assert "categories[0]: its id is 'x', not a whole number" in message
    assert "annotations[0]: its image_id is None, not a number or a string" in message
    assert "annotations[1]: it has no category_id" in message
    assert "annotations[2]: it is 5, not an object" in message


def test_ids_that_name_no_image_or_two_are_faults():
    source = coco([annotation(), annotation(image_id=9)], [image(), image(1, "b.jpg")])
    message = refused(source, photos=False)
    assert "images[1]: a.jpg has the id 1 too" in message
    assert "annotations[1]: no image has the id 9" in message


def test_a_split_in_another_encoding_is_not_passed_over():
    coco(path="set/train.json")
    text("set/val.json", '{"images": [{"id": 1, "file_name": "é.jpg"}]}'.encode("latin-1"))
    assert "val.json: not a text file in UTF-8" in refused("set", photos=False)


def test_a_masks_counts_may_be_floats():
    photo("set/a.jpg")
    entry = annotation(None, segmentation={"size": [80, 100], "counts": [80.0, 160.0, 7760.0]})
    objects = read_labels(coco([entry]))[0].objects
    assert (objects.boxes.tolist(), objects.masks[0].sum()) == ([[1, 0, 2, 80]], 160)


def test_numbers_may_be_text():
    photo("set/a.jpg")
    entry = annotation(["10", "20", "30.5", "40"], segmentation=[[*"119199"]], iscrowd="0")
    objects = read_labels(coco([entry | {"category_id": "03"}]))[0].objects
    assert (objects.boxes.tolist(), objects.ignored.tolist()) == ([[10, 20, 30.5, 40]], [False])
    assert objects.segments[0][0].tolist() == [[1, 1], [9, 1], [9, 9]]


def test_cvats_rotation_turns_the_box_about_its_centre():
    photo("set/a.jpg")
    objects = [annotation(attributes={"rotation": degrees}) for degrees in (90.0, 0.0)]
    assert boxes(read_labels(coco(objects))) == [[[5, 25, 40, 30], [10, 20, 30, 40]]]


def test_a_polygon_of_pairs_stands_in_for_a_box_of_zeros():
    photo("set/a.jpg")
    points = [[10, 20], [40, 20], [40, 60]]
    labels = read_labels(coco([annotation([0, 0, 0, 0], segmentation=[points])]))
    assert boxes(labels) == [[[10, 20, 30, 40]]]
    assert labels[0].objects.segments[0][0].tolist() == points


def test_a_polygon_in_other_units_than_its_box_is_a_fault():
    photo("set/a.jpg")
    source = coco([annotation([50, 40, 30, 30], segmentation=[[0.5, 0.5, 0.8, 0.5, 0.8, 0.9]])])
    assert "annotations[0]: its polygon or keypoints run from 0 to 1" in refused(source)
    source = coco([annotation((50, 40, 30, 30), segmentation=[[5, 4, 8, 4, 8, 7]])])
    assert "annotations[0]: its polygon starts far from its box" in refused(source)


def test_one_rotated_box_gives_no_other_object_corners():
    objects = [annotation(attributes={"rotation": degrees}) for degrees in (30, 0)]
    corners = read_labels(coco(objects), photos=False)[0].objects.polygons
    assert np.isnan(corners).all(axis=(1, 2)).tolist() == [False, True]


def test_a_named_box_format_is_only_for_boxes_that_are_written_out():
    outline = [[10, 20, 40, 20, 40, 60]]
    objects = [annotation([10, 20, 40, 60]), annotation(None, segmentation=outline)]
    source = coco([*objects, annotation([25, 40, 30, 40, 0])])
    assert boxes(read_labels(source, photos=False, box_format="xyxy")) == [[[10, 20, 30, 40]] * 3]


@pytest.mark.parametrize("photos", [True, False])
def test_cvats_masks_are_no_crowds_and_a_flat_box_takes_its_polygons_bounds(photos):
    photo("set/a.jpg")
    mask = {"segmentation": {"size": [80, 100], "counts": [80, 160, 7760]}, "iscrowd": 1}
    flat = annotation([0, 40, 0, 79], segmentation=[[0, 40, 60, 40, 60, 79]])
    objects = [annotation(**mask, attributes={"occluded": False}), annotation(**mask), flat]
    labels = read_labels(coco(objects), photos=photos)
    assert labels[0].objects.ignored.tolist() == [False, True, False]
    assert boxes(labels)[0][2] == [0, 40, 60, 39]
    assert "3 objects: 2 used, 1 kept as ignored regions" in labels.tally.lines()


def test_cvats_default_folder_and_a_file_of_tags():
    photo("set/images/default/a.jpg")
    coco(path="set/annotations/instances_default.json")
    coco([{"id": 1, "image_id": 1, "category_id": 3}], path="set/annotations/labels_default.json")
    labels = read_labels("set")
    assert boxes(labels) == [[[10, 20, 30, 40]]]
    assert left_out(labels, "label file") == {"captions, tags, stuff or panoptic labels": 1}


@pytest.mark.slow
def test_a_large_file_reads_alike_around_nan_text_and_nested_lists_and_names_its_fault():
    photo("set/a.jpg", "set/b.jpg")
    objects = [
        annotation([n % 90, 0, 5, 5], segmentation=[[n % 90, 0, 9, 0, 9, 9]]) for n in range(30_000)
    ]
    objects[5_000] |= {"area": math.nan}
    objects[12_000] |= {"category_id": "3", "image_id": 1.0, "tags": [{"a": "}, {"}, {}] * 9_000}
    objects[29_000] |= {"bbox": [1, 2, None, 4], "image_id": 2}
    labels = read_labels(coco(objects, [image(), image(2, "b.jpg")]), skip_bad=True)
    (fault,) = labels.faults
    assert "annotations[29000]: " in fault and "its bbox is" in fault
    lefts = [n % 90 for n in range(30_000) if n != 29_000]
    found = labels[0].objects
    assert found.boxes[:, 0].tolist() == [parts[0][0, 0] for parts in found.segments] == lefts
    assert labels.keys == ["a"]
