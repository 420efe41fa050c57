"""`fddb360 detect`, as users run it."""

import json
import signal
import subprocess
import sys
import time
from io import BytesIO
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from fddb360_datasets import evaluate
from fddb360_datasets.baselines.detectors import CASCADES, Detector, load_detector, run_detector
from fddb360_datasets.detection import workers
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.store.reading import open_store
from tests.support import FDDB360, fddb360, refusal

MINE = """
import os, pathlib, sys, time

def middle(image):
    height, width, _ = image.shape
    return [[width / 4, height / 4, width / 2, height / 2]], [image[..., 0].mean()]

def failing(image):
    return 1 / 0

def leaving(image):
    sys.exit(0)

def crashing(image):
    os._exit(3)

def misshapen(image):
    return [[1, 2, 3, 4]]

def stalling(image):
    pathlib.Path("started").touch()
    time.sleep(600)

number = 3
"""


@pytest.fixture
def detect(demo_dataset):
    Path("mine.py").write_text(MINE)
    return ["detect", "--dataset", demo_dataset, "--out", "found.txt", "--detector"]


def description():
    return json.loads(Path("found.json").read_bytes())


def test_the_shipped_cascade_finds_the_demos_faces_on_any_number_of_workers(detect, demo_dataset):
    assert fddb360(*detect, "cascade-lens", "--workers", 1) == 0
    alone = Path("found.txt").read_bytes()
    assert fddb360(*detect, "cascade-lens", "--workers", 2) == 0
    assert Path("found.txt").read_bytes() == alone
    assert evaluate("found.txt", demo_dataset).ap > 0.8
    assert description() == {
        "format_version": 1,
        "method": "cascade-lens",
        "split": "all",
        "training_folds": [],
        "dataset_digest": open_store(demo_dataset).manifest.digest(),
    }


@pytest.mark.parametrize("spec", ["mine:middle", "mine.py:middle"])
def test_a_users_function_in_the_current_folder_gets_rgb_images(detect, demo_dataset, spec):
    assert fddb360(*detect, spec, "--split", "fold_2", "--method", "Mine", "--link", "x") == 0
    row = next(open_store(demo_dataset).rows([2]))
    name, count, box = Path("found.txt").read_text().splitlines()[:3]
    side, red = row["width"], np.array(Image.open(BytesIO(row["image"])))[..., 0].mean()
    assert (name, count) == (row["name"], "1")
    assert np.float64(box.split()) == pytest.approx([side / 4, side / 4, side / 2, side / 2, red])
    assert (description()["method"], description()["link"]) == ("Mine", "x")
    assert "training_folds" not in description()


def test_declared_training_folds_choose_the_split_and_are_refused(detect, capsys):
    declared = [*detect, "mine:middle", "--training-folds", "1,2,3,4,5,6,9,10"]
    assert fddb360(*declared) == 0
    assert description()["split"] == "cv_4"
    assert "trained on fold 9, 10" in refusal(capsys, *declared, "--split", "cv_5")


@pytest.mark.parametrize("split", ["all", "fold_3", "cv_2"])
def test_the_shipped_cascade_refuses_its_training_folds(real_dataset, capsys, split):
    detect = ["detect", "--detector", "cascade", "--dataset", real_dataset, "--out", "found.txt"]
    message = refusal(capsys, *detect, "--split", split)
    assert "was trained on fold 3" in message
    assert "Use --split cv_1" in message


@pytest.mark.parametrize(
    ("trained_on", "run_on", "folds"),
    [(None, None, (3,)), ("a", "a", (3,)), (None, "a", ()), ("a", None, ()), ("a", "b", ())],
)
def test_training_folds_count_only_on_their_own_source(monkeypatch, trained_on, run_on, folds):
    monkeypatch.setattr(workers, "_loaded", lambda *_: Detector(print, "net", (3,), trained_on))
    assert workers.introduce("net", None, run_on) == ("net", folds)


@pytest.mark.parametrize("name", CASCADES)
def test_the_leaderboards_entries_are_what_the_detectors_find(real_dataset, name):
    entry = Path(__file__).parents[2] / "docs" / "leaderboard" / "cv_1" / f"{name}.txt"
    lines, find = entry.read_text().splitlines(), load_detector(name).function
    kept, found = [], []
    for row in islice(open_store(real_dataset).rows([1]), 0, 140, 7):
        at = lines.index(row["name"])
        if lines[at + 1] != "0":
            kept.append(np.float64(lines[at + 2].split()))
            found.append(find(workers.decoded(row["image"]))[0])
    # Another CPU may put a window on the other side of a floor.
    assert len(kept) > 10
    assert np.isclose(found, kept, rtol=0.02, atol=0.5).all(axis=1).mean() > 0.8


@pytest.mark.parametrize(
    ("arguments", "causes"),
    [
        (["mine:failing"], ["portrait_1_fisheye_1", "ZeroDivisionError", "mine.py, line 9"]),
        (["mine:leaving"], ["SystemExit"]),
        (["mine:crashing"], ["crashed or was killed"]),
        (["mine:misshapen"], ["portrait_1_fisheye_1", "shape (1, 4)"]),
        (["mine:number"], ["not a function"]),
        (["mine:absent"], ["has no attribute 'absent'"]),
        (["absent:f"], ["No module named 'absent'"]),
        (["haar"], ["unknown detector", "cascade-lens"]),
        (["cascade", "--model", "absent.json"], ["cannot read the model absent.json"]),
        (["mine:middle", "--model", "m.json"], ["--model goes with"]),
        (["cascade", "--split", "test"], ["unknown split"]),
        (["mine:stalling", "--out", "found.csv"], ["name a .txt file"]),
    ],
)
def test_a_fault_is_named_and_the_earlier_file_is_kept(detect, capsys, arguments, causes):
    Path("found.txt").write_text("earlier")
    message = refusal(capsys, *detect, *arguments, "--workers", 1)
    assert [cause for cause in causes if cause not in message] == []
    assert Path("found.txt").read_text() == "earlier"


ROWS = [[1, 2, 3, 4, 0.5], [5, 6, 7, 8, 0.25]]


def rows_from(output):
    return run_detector(Detector(lambda image: output, "mine"), np.zeros((1, 1, 3)), "x").tolist()


@pytest.mark.parametrize("count", [0, 1, 2])
def test_each_way_to_return_detections_gives_the_same_rows(count):
    rows = ROWS[:count]
    boxes, scores = [row[:4] for row in rows], [row[4] for row in rows]
    pairs = [(boxes, scores), [np.array(boxes), np.array(scores)[:, None]]]
    for output in (rows, tuple(map(tuple, rows)), np.float32(rows), *pairs):
        assert rows_from(output) == rows


@pytest.mark.parametrize(
    "output",
    [None, 3, {}, ROWS[0], [[1, 2, 3, 4]] * 2, [[1, 2, -3, 4, 1]], [[np.nan] * 5], ([[1] * 4], [])],
)
def test_other_output_is_refused(output):
    with pytest.raises(Fddb360Error, match="mine gave unusable output for x"):
        rows_from(output)


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("how", ["Ctrl-C", "kill"])
def test_no_worker_outlives_the_command(detect, how):
    command = [*FDDB360, *map(str, detect), "mine:stalling", "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as parent:
        while not Path("started").exists():
            assert parent.poll() is None
            time.sleep(0.05)
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(signal.SIGINT if how == "Ctrl-C" else signal.SIGKILL)
        # The children share the pipe, so it closes only when the last of them has gone.
        _, message = parent.communicate(timeout=60)
    assert len(children) >= 2
    assert parent.returncode == (130 if how == "Ctrl-C" else -signal.SIGKILL)
    assert "Traceback" not in message
    assert not Path("found.txt").exists()
