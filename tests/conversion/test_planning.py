"""Choosing classes and a `val` split, and keeping the plan for a run that goes on."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
import yaml

from fddb360_datasets import Fddb360Error, convert, open_store, verify
from fddb360_datasets.pipeline import convert as converting
from tests.conversion.sources import CAMERA, CAMERA_OPTIONS, break_pixels, make_coco
from tests.conversion.test_convert import photos_by_split, renamed
from tests.support import fddb360, refusal

pytestmark = pytest.mark.slow


def test_classes_are_chosen_and_the_rest_is_counted(coco, capsys):
    args = ["convert", coco, "--out", "out", *CAMERA_OPTIONS]
    assert "The nearest is 'green'" in refusal(capsys, *args, "--class", "gren")
    assert "The nearest is 'green'" in refusal(capsys, *args, "--class", "shape=red,gren")
    assert fddb360(*args, "--class", "Lime=green") == 0
    assert "17 left out: its class was not chosen" in capsys.readouterr().out
    store = verify("out")
    assert (store.classes.names, store.classes.ids) == (("Lime",), (17,))
    assert store.manifest.settings["class_name"] == ["Lime=green"]
    assert set(store.labels("all").objects.index.tolist()) == {1, 2}
    assert "with another --class" in refusal(capsys, *args)


def test_merged_classes_keep_every_shape(coco, converted):
    merged = convert(coco, "out", camera=CAMERA, class_name="shape=red,green")
    for row, plain in zip(merged.rows("all"), open_store(converted).rows("all"), strict=True):
        categories = [0] * len(plain["objects"]["bbox"])
        assert row["objects"] == plain["objects"] | {"category": categories}


@pytest.mark.parametrize("seed", "abcdef")
def test_val_counts_photos_and_not_groups(seed):
    names = [f"{seed}_{frame}" for frame in range(9)] + [f"{seed}{end}" for end in "xyz"]
    source = renamed(make_coco("shapes", {"train": 12}), names)
    store = convert(source, "out", camera=CAMERA, val=0.25)
    assert photos_by_split(store)["val"] == set(names[9:])
    assert "val has 3 of the 12 training photos" in store.manifest.tally.lines()[-1]


def test_val_asks_if_a_video_leaves_far_too_few_photos():
    source = renamed(make_coco("shapes", {"train": 12}), [*(f"p{n}" for n in range(11)), "odd"])
    with pytest.raises(Fddb360Error, match=r"such as 'p\*', are a video.*groups='image'"):
        convert(source, "out", camera=CAMERA, val=0.3)


def test_a_photo_is_opened_once_for_its_header_and_once_for_its_pixels(coco, monkeypatch):
    opened, path_open = Counter(), Path.open

    def counting(path, *args, **options):
        opened[path.name] += path.suffix == ".jpg"
        return path_open(path, *args, **options)

    monkeypatch.setattr(Path, "open", counting)
    convert(coco, "out", camera=CAMERA, workers=1)
    assert len(+opened) == 17 and max(opened.values()) <= 2


@pytest.fixture
def stopped(coco, monkeypatch):
    """A source whose conversion stopped at a damaged photo, and the calls that read it since."""
    monkeypatch.setattr(converting, "LARGE_JOB", 0)
    source = shutil.copytree(coco, Path("shapes").resolve())
    break_pixels(source / "val/val3.jpg")
    with pytest.raises(Fddb360Error, match="cannot be decoded"):
        convert(source, source / "runs/out", camera=CAMERA, workers=1)
    readings, read_labels = [], converting.read_labels
    monkeypatch.setattr(
        converting, "read_labels", lambda *a, **k: readings.append(a) or read_labels(*a, **k)
    )
    return source, readings


def plans():
    return list(Path(converting.PlanFile(Path(), None).path.parent).glob("*.zip"))


def test_a_run_that_goes_on_does_not_read_the_labels_again(stopped):
    source, readings = stopped
    (source / "nohup.out").write_text("Converting")
    store = convert(source, source / "runs/out", camera=CAMERA, workers=1, skip_bad=True)
    assert not readings and not plans()
    whole = convert(source, "whole", camera=CAMERA, workers=1, skip_bad=True)
    assert store.manifest.shards == whole.manifest.shards


@pytest.mark.parametrize("change", ["label", "photo", "new photo", "plan"])
def test_any_change_has_the_labels_read_again(stopped, coco, change):
    source, readings = stopped
    if change == "label":
        file = source / "annotations/instances_val.json"
        file.write_text(file.read_text().replace("[95,", "[94,"))
        assert json.loads(file.read_text())["annotations"][1]["bbox"][0] == 94
    elif change == "plan":
        (plan,) = plans()
        plan.write_bytes(plan.read_bytes().replace(b"val2", b"val9"))
    else:
        shutil.copy(coco / "val/val3.jpg", source / f"val/val{3 if change == 'photo' else 9}.jpg")
    convert(source, source / "runs/out", camera=CAMERA, workers=1, skip_bad=True)
    assert len(readings) == 1


def test_a_cache_that_cannot_be_written_changes_nothing(coco, converted, monkeypatch):
    monkeypatch.setattr(converting, "LARGE_JOB", 0)
    Path("file").touch()
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_: Path("file").resolve())
    store = convert(coco, "out", camera=CAMERA, workers=1)
    assert store.manifest.shards == open_store(converted).manifest.shards


def test_a_yolo_export_does_not_validate_on_the_test_split(capsys):
    convert(make_coco("shapes", {"train": 2, "test": 2}), "out", camera=CAMERA)
    assert fddb360("export", "--dataset", "out", "--format", "yolo", "--out", "yolo") == 0
    data = yaml.safe_load(Path("yolo/data.yaml").read_text())
    assert (data["train"], data.get("val"), data["test"]) == ("train/images", None, "test/images")
    assert "convert with --val" in capsys.readouterr().out
