"""A converted dataset in `datasets`, TFDS, Croissant and the Hub."""

import json
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from markdown_it import MarkdownIt

from fddb360_datasets import Fddb360Error, convert, open_store, push, verify
from tests.conversion.sources import CAMERA, make_coco
from tests.hubs.stand_in import running_hub

pytestmark = pytest.mark.slow

STOCK = """
import json, sys
sys.modules["fddb360_datasets"] = None
from datasets import load_dataset
whole, stream = (load_dataset(sys.argv[1], cache_dir="hf", streaming=on) for on in (False, True))
category = whole["val"].features["objects"]["category"].feature
assert [row["objects"] for row in stream["train"]] == [row["objects"] for row in whole["train"]]
row = whole["val"][0]
print(json.dumps([list(whole), category.names, row["image"].size, row["objects"]]))
"""


def test_stock_datasets_opens_and_streams_it(converted):
    done = subprocess.run([sys.executable, "-c", STOCK, converted], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    objects = next(open_store(converted).rows("val"))["objects"]
    assert json.loads(done.stdout) == [["train", "val"], ["red", "green"], [256, 256], objects]


@pytest.mark.parametrize(
    "words",
    ["<script>alert(1)</script>", "[a](javascript:b) | *c* `d` {{ 1 }}", "x\n---\ny: 1", "no"],
)
def test_the_sources_words_stay_text(words):
    import datasets

    info = {"description": words, "contributor": words}
    folder = convert(
        make_coco("a_b_ <i>", {"val": 1}, [words] * 2, info), "out", camera=CAMERA
    ).folder
    _, _, prose = (folder / "README.md").read_text("utf-8").partition("\n---\n")
    lines = MarkdownIt("gfm-like", {"linkify": False}).parse(prose)
    plain = [
        "".join(part.content for part in line.children)
        for line in lines
        if line.children and {part.type for part in line.children} == {"text"}
    ]
    line = " ".join(words.split())
    assert plain.count(line) == 4  # the description, the creator and both classes
    assert "a_b_ <i>, converted to fisheye" in plain
    features = datasets.load_dataset(str(folder), split="val", streaming=True).features
    assert features["objects"]["category"].feature.names == [f"{line} (3)", f"{line} (17)"]
    metadata = json.loads((folder / "croissant.json").read_bytes())
    assert " ".join(metadata["creator"][0]["name"].split()) == line
    assert metadata["license"]["name"] == "unknown"


def test_mlcroissant_validates_it_and_reads_every_record(converted):
    mlcroissant = pytest.importorskip("mlcroissant")
    metadata = mlcroissant.Dataset(converted / "croissant.json")
    assert not metadata.metadata.issues.errors
    read = {record["images/name"].decode(): record for record in metadata.records("images")}
    for row in open_store(converted).rows("all"):
        objects = read.pop(row["name"])["images/objects"]
        np.testing.assert_equal(objects["images/objects/bbox"], row["objects"]["bbox"])
    assert not read


def test_tfds_opens_it_by_its_path_and_never_serves_another(coco, converted):
    tfds = pytest.importorskip("tensorflow_datasets")
    pytest.importorskip("tensorflow")

    def served(examples):
        return {
            example["name"].decode(): (
                np.asarray(example["objects"]["bbox_xywh"]).tolist(),
                list(example["objects"]["category"]),
                [json.loads(polygons) for polygons in example["objects"]["segmentation"]],
            )
            for example in examples
        }

    for path in converted, convert(coco, "paper").folder:
        stored = {
            row["name"]: tuple(row["objects"][key] for key in ("bbox", "category", "segmentation"))
            for row in open_store(path).rows("val")
        }
        options = {"split": "val", "data_dir": "tfds", "builder_kwargs": {"path": path}}
        assert served(tfds.data_source("fddb360_converted", **options)) == stored
        examples, info = tfds.load("fddb360_converted", with_info=True, **options)
        assert served(tfds.as_numpy(examples)) == stored
        assert info.features["objects"]["category"].names == ["red", "green"]
    with pytest.raises(Fddb360Error, match="builder_kwargs"):
        tfds.load("fddb360_converted", data_dir="tfds")


def test_push_sends_it_privately_and_spares_another_dataset(converted, demo_dataset, monkeypatch):
    with running_hub() as hub:
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", hub.url)
        monkeypatch.setenv("HF_TOKEN", "made-up")
        assert push("me/faces", converted).private
        assert verify(Path(hub.download())).manifest == open_store(converted).manifest
        with pytest.raises(Fddb360Error, match="holds another dataset"):
            push("me/faces", demo_dataset)
