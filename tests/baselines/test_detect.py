"""`fddb360 detect`, as users run it."""

import json
import signal
import subprocess
import sys
import time
from io import BytesIO
from itertools import islice
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import psutil
import pytest
from PIL import Image

from fddb360_datasets import evaluate
from fddb360_datasets.baselines.detectors import CASCADES, load_detector
from fddb360_datasets.detection import workers
from fddb360_datasets.store.reading import open_store
from tests.support import FDDB360, fddb360, refusal

pytestmark = pytest.mark.slow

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

def pets(image):
    return {"boxes": [[1, 1, 9, 9]] * 2, "scores": [1, 1], "labels": ["cat", "dog"]}

number = 3
"""


@pytest.fixture
def detect(demo_dataset, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for module in ("mine", "outer", "wrapped"):
        sys.modules.pop(module, None)
    Path("mine.py").write_text(MINE)
    return ["detect", "--dataset", demo_dataset, "--out", "found.txt", "--workers", 1, "--detector"]


def description():
    return json.loads(Path("found.json").read_bytes())


def test_the_shipped_cascade_finds_the_demos_faces_on_any_number_of_workers(detect, demo_dataset):
    assert fddb360(*detect, "cascade-lens", "--workers", 1) == 0
    alone = Path("found.txt").read_bytes()
    assert fddb360(*detect, "cascade-lens", "--workers", 2) == 0
    assert Path("found.txt").read_bytes() == alone
    assert evaluate("found.txt", demo_dataset).ap > 0.8
    assert description() == {
        "format_version": 2,
        "checksum": ANY,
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
    ("arguments", "kept"),
    [
        (["mine:middle", "--out", "mine.py"], "mine.py"),
        (["mine.py:middle", "--out", "link.txt"], "mine.py"),
        (["outer:middle", "--out", "mine.py"], "mine.py"),
        (["cascade", "--model", "model.json", "--out", "model.txt"], "model.json"),
    ],
)
def test_no_input_is_replaced(detect, capsys, arguments, kept):
    Path("link.txt").symlink_to("mine.py")
    Path("outer.py").write_text("from mine import middle")
    Path("model.json").write_bytes(load_detector("cascade").files[0].read_bytes())
    before = Path(kept).read_bytes()
    assert "would change the input" in refusal(capsys, *detect, *arguments)
    assert Path(kept).read_bytes() == before


def test_a_description_that_the_user_wrote_is_kept(detect, capsys):
    Path("found.json").write_text('{"method": "Mine", "link": "https://example.org"}')
    assert "found.json" in refusal(capsys, *detect, "mine:stalling")
    assert description() == {"method": "Mine", "link": "https://example.org"}


def test_a_detector_in_a_users_module_keeps_its_lens_and_its_folds(detect, capsys):
    Path("wrapped.py").write_text(
        "from fddb360_datasets import Detector, through_lens\n"
        "find = through_lens(Detector(lambda image: None, 'blind', training_folds=()))"
    )
    assert fddb360(*detect, "wrapped:find", "--split", "fold_1") == 0
    assert (description()["method"], description()["training_folds"]) == ("blind, unwarped", [])
    assert "already looks through" in refusal(capsys, *detect, "wrapped:find", "--unwarp")


def test_no_part_of_the_dataset_is_replaced(detect, demo_dataset, capsys):
    out = demo_dataset / "README.md"
    assert "part of the dataset" in refusal(capsys, *detect, "mine:middle", "--out", out)


def test_the_wrappers_run_on_any_number_of_workers_and_record_the_fit(detect):
    command = [*detect, "cascade", "--unwarp", "--fit-boxes"]
    assert fddb360(*command) == 0
    alone = Path("found.txt").read_bytes()
    assert fddb360(*command, "--workers", 2) == 0
    assert Path("found.txt").read_bytes() == alone
    stated = description()
    assert (stated["method"], stated["split"]) == ("cascade, unwarped, fitted", "cv_1")
    assert stated["training_folds"] == stated["fitted_folds"] == [*range(3, 11)]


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
        (["mine:failing", "--workers", 2], ["ZeroDivisionError", "mine.py, line 9"]),
        (["mine:pets"], ["several classes (cat, dog)"]),
        (["mine:middle", "--training-folds", "11"], ["--training-folds", "1 to 10"]),
        (["cascade", "--fit-boxes", "--split", "all"], ["no fold is left", "--split"]),
        (["yunet", "--model", "mine.py"], ["mine.py is not a YuNet model"]),
        (["yunet", "--model", "absent.onnx"], ["cannot read the model absent.onnx"]),
        (["mine:crashing", "--workers", 2], ["crashed or was killed"]),
        (["mine:misshapen"], ["portrait_1_fisheye_1", "shape (1, 4)"]),
        (["mine:number"], ["not a function"]),
        (["mine:absent"], ["has no attribute 'absent'"]),
        (["absent:f"], ["No module named 'absent'"]),
        (["haar"], ["unknown detector", "cascade-lens"]),
        (["cascade", "--model", "absent.json"], ["cannot read the model absent.json"]),
        (["mine:middle", "--model", "m.json"], ["--model goes with"]),
        (["cascade", "--split", "test"], ["unknown split"]),
        (["mine:stalling", "--out", "found.xml"], ["with .txt for FDDB text"]),
    ],
)
def test_a_fault_is_named_and_the_earlier_file_is_kept(detect, capsys, arguments, causes):
    Path("found.txt").write_text("earlier\n0\n")
    message = refusal(capsys, *detect, *arguments)
    assert [cause for cause in causes if cause not in message] == []
    assert Path("found.txt").read_text() == "earlier\n0\n"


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
        try:
            _, message = parent.communicate(timeout=60)
        finally:
            parent.kill()
    assert len(children) >= 2
    assert parent.returncode == (130 if how == "Ctrl-C" else -signal.SIGKILL)
    assert "Traceback" not in message
    assert not Path("found.txt").exists()
