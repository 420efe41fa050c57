import json
import pickle
from pathlib import Path

import datasets
import fsspec
import pytest
from PIL import Image

from fddb360_datasets.formats.labels.reading import read_labels
from tests.formats.made import boxes, photo, refused, splits, text

pytestmark = pytest.mark.slow
XYWH = [[1, 2, 30, 40], [70, 40, 28, 38]]
XYXY = [[1, 2, 31, 42], [70, 40, 98, 78]]


def dataset(bbox=XYWH, category=("dog", "cat"), **more):
    objects = {"bbox": bbox, "category": list(category), **more}
    rows = {"image": [Image.new("RGB", (100, 80), "red")] * 2}
    return datasets.Dataset.from_dict(rows | {"objects": [objects, {name: [] for name in objects}]})


@pytest.mark.parametrize(("name", "bbox"), [("xywh", XYWH), ("xyxy", XYXY)])
def test_the_one_way_that_fits_is_taken_and_said(name, bbox):
    labels = read_labels(dataset(bbox, iscrowd=[0, 1]))
    assert boxes(labels) == [XYWH, []]
    assert f"Boxes are read as {name}, which alone fits the photos." in labels.tally.settled
    assert (labels.classes.names, labels[0].objects.classes.tolist()) == (("cat", "dog"), [1, 0])
    assert labels[0].objects.ignored.tolist() == [False, True]
    assert pickle.loads(pickle.dumps(labels.subset([1])))[0].image.pixels()[0, 0].tolist() == [
        255,
        0,
        0,
    ]


def test_boxes_that_fit_several_ways_need_a_name():
    source = dataset([[20, 20, 30, 40]] * 2)
    message = refused(source)
    assert all(f"box_format='{name}'" in message for name in ("xywh", "xyxy", "cxcywh"))
    assert boxes(read_labels(source, box_format="xyxy"))[0][0] == [20, 20, 10, 20]


def test_class_labels_and_a_list_of_objects():
    kind = [{"box": [datasets.Value("float32")], "label": datasets.ClassLabel(names=["b", "a"])}]
    rows = {
        "jpg": [Image.new("RGB", (100, 80))],
        "things": [[{"box": b, "label": 1} for b in XYWH]],
    }
    source = datasets.Dataset.from_dict(rows, datasets.Features(jpg=datasets.Image(), things=kind))
    labels = read_labels(source.with_format("numpy"))
    assert (boxes(labels), labels.classes.names, labels.has_splits) == ([XYWH], ("b", "a"), False)


@pytest.mark.parametrize("place", ["saved", "parquet", "remote"])
def test_folders_keep_their_splits(place):
    source = datasets.DatasetDict(train=dataset(), validation=dataset().select([0]))
    source["test"] = dataset().select([1])  # unlabelled, so left out
    folder = f"memory://{Path.cwd().name}" if place == "remote" else "set"
    if place == "saved":
        source.save_to_disk(folder)
    for name, rows in source.items() if place != "saved" else []:
        with fsspec.open(f"{folder}/data/{name}-00000-of-00001.parquet", "wb") as file:
            rows.to_parquet(file)
    labels = read_labels(folder)
    assert splits(labels) == {"train": ["train/0", "1"], "validation": ["validation/0"]}
    assert labels[2].image.pixels().shape == (80, 100, 3)


def test_an_image_folder():
    photo("set/a.jpg")
    text(
        "set/metadata.jsonl",
        json.dumps({"file_name": "a.jpg", "objects": {"bbox": XYWH, "categories": [5, 2]}}),
    )
    labels = read_labels("set")
    assert (boxes(labels), labels.keys, labels.classes.ids) == ([XYWH], ["a"], (2, 5))


def test_what_is_no_detection_dataset_is_refused(monkeypatch):
    assert "Its columns are image" in refused(dataset().remove_columns("objects"))
    assert "does not stream" in refused(dataset().to_iterable_dataset())
    assert "dataset[0]: the lists bbox, category differ" in refused(dataset(category=["a"]))
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    assert "which is no folder here, from the Hub" in refused("nobody/nothing")


def test_a_name_is_loaded_without_its_code(monkeypatch):
    calls = []
    monkeypatch.setattr(
        datasets, "load_dataset", lambda *a, **k: calls.append((a, k)) or {"train": dataset()}
    )
    assert read_labels("someone/pets").credit == {
        "url": "https://huggingface.co/datasets/someone/pets"
    }
    assert calls == [(("someone/pets",), {"trust_remote_code": False})]


@pytest.mark.parametrize(
    ("field", "names"),
    [("class_name", ("cat", "dog")), ("name", ("cat", "dog")), ("colour", ("object",))],
)
def test_classes_are_not_merged_in_silence(field, names):
    photo("a.jpg")
    objects = {"bbox": [[10, 20, 30, 40]] * 2, field: ["dog", "cat"]}
    rows = datasets.Dataset.from_dict({"image": ["a.jpg"], "objects": [objects]})
    labels = read_labels(rows.cast_column("image", datasets.Image()), box_format="xywh")
    assert (labels.classes.names, len(+labels.tally.notes)) == (names, 2 - len(names))


@pytest.mark.parametrize("remote", [False, True])
def test_a_photos_name_is_no_split(remote):
    photo("set/train station.jpg", "set/b.jpg")
    objects = {"bbox": XYWH, "categories": [0, 0]}
    rows = [{"file_name": name, "objects": objects} for name in ("train station.jpg", "b.jpg")]
    text("set/metadata.jsonl", "\n".join(map(json.dumps, rows)))
    source = f"memory://{Path.cwd().name}" if remote else "set"
    if remote:
        fsspec.filesystem("memory").put("set", source, recursive=True)
    labels = read_labels(source, box_format="xywh")
    assert (boxes(labels), labels.has_splits) == ([XYWH] * 2, False)


def test_shards_give_any_split_its_name_and_a_second_set_is_a_fault():
    for name in ("train", "hard"):
        dataset().to_parquet(f"set/full/{name}-00000-of-00001.parquet")
    assert list(read_labels("set").splits) == ["train", "hard"]
    dataset().to_parquet("set/mini/train-00000-of-00001.parquet")
    assert "mini/train-00000-of-00001.parquet: not read" in refused("set")


def test_a_null_in_a_box_is_a_fault_of_its_row():
    photo("set/a.jpg", "set/b.jpg")
    rows = [("a.jpg", [None, 2, 3, 4]), ("b.jpg", [1, 2, 3, 4])]
    lines = (json.dumps({"file_name": name, "objects": {"bbox": [box]}}) for name, box in rows)
    text("set/metadata.jsonl", "\n".join(lines))
    labels = read_labels("set", box_format="xywh", skip_bad=True)
    assert (boxes(labels), len(labels.faults)) == ([[[1, 2, 3, 4]]], 1)


CARD = """---
dataset_info:
  features:
  - name: image
    dtype: image
  - name: objects
    sequence:
    - name: bbox
      sequence: float32
    - name: category
      dtype:
        class_label:
          names:
            '0': zebra
            '1': ant
{}---
"""


@pytest.mark.parametrize("category", [[1, 0], ["ant", "zebra"]])
def test_a_readme_names_an_image_folders_classes(category):
    photo("set/train/a.jpg"), text("set/README.md", CARD.format(""))
    row = {"file_name": "a.jpg", "objects": {"bbox": XYWH, "category": category}}
    text("set/train/metadata.jsonl", json.dumps(row))
    for source in ("set", "set/train"):
        labels = read_labels(source)
        assert labels.classes.names == ("zebra", "ant")
        assert labels[0].objects.classes.tolist() == [1, 0]


def test_a_readme_gives_parquet_files_their_splits_and_classes():
    files = "[{split: train, path: data/day*}, {split: test, path: data/night.parquet}]"
    text(
        "set/README.md", CARD.format(f"configs: [{{config_name: default, data_files: {files}}}]\n")
    )
    for name in ("day1", "day2", "night"):
        dataset(category=[1, 0]).to_parquet(f"set/data/{name}.parquet")
    labels = read_labels("set")
    assert {name: len(rows) for name, rows in labels.splits.items()} == {"train": 4, "test": 2}
    assert labels.classes.names == ("zebra", "ant")


def test_one_metadata_file_serves_the_folders_of_all_splits():
    names = ["train/a.jpg", "test/b.jpg"]
    photo(*(f"set/{name}" for name in names))
    rows = (json.dumps({"file_name": name, "objects": {"bbox": XYWH}}) for name in names)
    text("set/metadata.jsonl", "\n".join(rows))
    assert splits(read_labels("set")) == {"train": ["train/a"], "test": ["test/b"]}
    assert splits(read_labels("set", split="test")) == {"test": ["test/b"]}
