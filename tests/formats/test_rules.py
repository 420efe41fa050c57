"""Nothing is lost, nothing leaks between photos, and a format is one module."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fddb360_datasets import Camera, convert
from fddb360_datasets.formats.labels import reading
from fddb360_datasets.formats.labels.draft import Photo
from fddb360_datasets.formats.labels.folders import files_of
from fddb360_datasets.formats.labels.reading import read_labels
from fddb360_datasets.formats.labels.tally import OBJECTS, PHOTOS, USED, Tally
from tests.formats.made import annotation, boxes, coco, image, left_out, photo, splits, text
from tests.formats.painted import COLOURS, LAYOUTS, scene, scenes

each_layout = pytest.mark.parametrize("layout", LAYOUTS)
seeded = settings(max_examples=12, derandomize=True, deadline=None)


def written(layout, drawn, **options):
    root = tempfile.mkdtemp(dir=".")
    LAYOUTS[layout](root, drawn)
    box_format = "xywh" if layout.startswith("hub") else None
    return read_labels(Path(root), skip_bad=True, box_format=box_format, **options)


def meanings(labels):
    """By each photo's split and name, its objects' classes and boxes."""
    found = {}
    for sample, own in zip(labels, boxes(labels), strict=True):
        names = [labels.classes.names[number] for number in sample.objects.classes]
        pairs = sorted(zip(names, map(tuple, own), strict=True))
        found[sample.split, Path(sample.key).name] = pairs
    return found


@each_layout
@seeded
@given(drawn=scenes())
def test_nothing_is_lost_and_each_label_lies_on_its_object(layout, drawn):
    labels = written(layout, drawn)
    expected = {
        (each.split, each.name): sorted(pair for pair in each.objects if pair[1][2])
        for each in drawn
        if not each.missing
    }
    assert meanings(labels) == expected
    for sample in labels:
        canvas, objects = np.zeros((*sample.size[::-1], 3), np.uint8), sample.objects
        for number, (x, y, w, h) in zip(
            objects.classes, objects.boxes.round().astype(int), strict=True
        ):
            canvas[y : y + h, x : x + w] = COLOURS[labels.classes.names[number]]
        np.testing.assert_array_equal(sample.image.pixels(), canvas)

    tally = Tally.from_dict(json.loads(json.dumps(labels.tally.to_dict())))
    tally.check()
    assert tally.found[PHOTOS] == len(drawn)
    assert tally.found[OBJECTS] == sum(len(each.objects) for each in drawn)
    assert tally.fates[OBJECTS][USED] == sum(map(len, expected.values()))
    assert (
        len(labels.faults) == len(drawn) - len(expected) == sum(left_out(labels, PHOTOS).values())
    )
    assert left_out(labels, "label file") == {}


@each_layout
@seeded
@given(
    drawn=scenes(), others=st.lists(st.sampled_from(["train", "val"]), max_size=3), data=st.data()
)
def test_nothing_leaks_between_photos_or_splits(layout, drawn, others, data):
    before = meanings(written(layout, drawn))
    kept = [each for each in drawn if each.name == "p0"]
    added = [data.draw(scene(f"p{number}", split)) for number, split in enumerate(others, 1)]
    after = meanings(written(layout, kept + added))
    alone = meanings(written(layout, kept + added, split="val"))
    assert after["train", "p0"] == before["train", "p0"]
    assert after["val", "p0"] == before["val", "p0"] == alone["val", "p0"]


@pytest.mark.slow
@pytest.mark.parametrize("camera", [None, Camera.ideal("equidistant", 180, size=(256, 256))])
@pytest.mark.parametrize(
    "shape", [{"attributes": {"rotation": 180}}, {"segmentation": [[10, 20, 40, 20, 10, 60]]}]
)
def test_one_objects_shape_changes_no_other_converted_box(camera, shape):
    """Both shapes keep the box's bounds, by which a camera's recipe places the photo."""
    photo("set/a.jpg", "set/b.jpg")
    found = []
    for more in ({}, shape):
        objects = [annotation(**more), annotation([50, 10, 40, 30]), annotation(image_id=2)]
        source = coco(objects, [image(), image(2, "b.jpg")])
        store = convert(source, f"out{len(found)}", camera=camera, workers=1)
        rows = [row["objects"] for row in store.annotations("train").to_pylist()]
        columns = (zip(r["source"], r["source_index"], r["bbox"], strict=True) for r in rows)
        found.append([each for row in columns for each in row if each[:2] != ("a", 0)])
    assert {each[:2] for each in found[0]} == {("a", 1), ("b", 0)}
    assert found[0] == found[1]


@pytest.mark.slow
def test_a_conversion_into_its_own_source_goes_on_after_a_kill():
    photo("set/train/a.jpg", "set/val/b.jpg", size=(100, 80))
    photo("set/val/b.jpg", mode="L")
    coco(path="set/train/labels.json"), coco(images=[image(1, "b.jpg")], path="set/val/labels.json")
    dies_at_its_first_shard = """
import os, pathlib, sys, fddb360_datasets
def die(event, arguments):
    if event == "open" and not looking:
        looking.append(True)
        if any(pathlib.Path("set/fisheye/data").glob("*.parquet")):
            os._exit(9)
        looking.clear()
looking = []
sys.addaudithook(die)
fddb360_datasets.convert("set", "set/fisheye", workers=1)
"""
    assert subprocess.run([sys.executable, "-c", dies_at_its_first_shard]).returncode == 9
    assert not Path("set/fisheye/manifest.json").exists()
    resumed = convert("set", "set/fisheye", workers=1)
    assert resumed.manifest.shards == convert("set", "whole", workers=1).manifest.shards
    assert list(resumed.splits) == ["train", "val"]


def toy_format(skips=False):
    """Lines of `photo,class,x,y,width,height` in files such as train.toy."""

    def read(files, draft):
        classes = {}
        for split, file in draft.by_split(files):
            rows, first, photos = file.read_text().splitlines(), len(draft.photos), {}
            draft.tally.find(OBJECTS, len(rows))
            for line, row in enumerate(rows[skips:], 1):
                name, label, *box = row.split(",")
                if name not in photos:
                    photos[name] = draft.add_photo(Photo(name, split, str(file), line))
                number = classes.setdefault(label, len(classes))
                draft.add_object(photos[name], line, [*map(float, box)], number)
            draft.find_photos(draft.photos[first:], [file.parent])
        draft.number_classes(classes)

    return SimpleNamespace(NAME="Toy", find=lambda tree: [*files_of(tree, ".toy")], read=read)


def test_a_new_format_is_one_module_and_one_line(monkeypatch):
    monkeypatch.setattr(reading, "FORMATS", [*reading.FORMATS, toy_format()])
    photo("set/images/a.jpg", "set/images/b.jpg")
    text("set/train.toy", "a,dog,1,2,3,4\na,cat,5,5,0,5\ngone,cat,1,1,1,1")
    text("set/val.toy", "b,cat,90,70,20,20")
    labels = read_labels("set", skip_bad=True)
    assert (labels.format, splits(labels)) == ("Toy", {"train": ["a"], "val": ["b"]})
    assert boxes(labels) == [[[1, 2, 3, 4]], [[90, 70, 10, 10]]]
    assert labels.tally.lines() == [
        "2 label files: 2 used",
        "3 photos: 2 used",
        "  1 left out: a fault",
        "4 objects: 2 used",
        "  1 left out: no area in the photo",
        "  1 left out: their photo is left out",
        "Boxes past the photo's edge: 1",
        "Classes are numbered from 0, in alphabetical order.",
    ]


def test_a_reader_that_loses_an_object_does_not_balance(monkeypatch):
    monkeypatch.setattr(reading, "FORMATS", [toy_format(skips=True)])
    photo("set/a.jpg"), text("set/all.toy", "a,dog,1,2,3,4\na,cat,5,5,5,5")
    with pytest.raises(RuntimeError, match="does not balance: 2 objects"):
        read_labels("set")


def test_more_cannot_be_moved_than_was_used():
    tally = Tally()
    tally.find(PHOTOS), tally.decide(PHOTOS, USED), tally.move(PHOTOS, "damaged", 2)
    with pytest.raises(RuntimeError, match="does not balance"):
        tally.to_dict()
