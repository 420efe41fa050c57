"""Every interface obeys a description alike, and no command loses one or another input."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from fddb360_datasets import Fddb360Error, evaluate
from fddb360_datasets.cli.official import main as fddb_evaluate
from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.reports.leaderboard import rank
from fddb360_datasets.scoring.dataset import dataset_truth
from fddb360_datasets.scoring.submission import Description, describe
from fddb360_datasets.scoring.writing import write_submission
from tests.scoring.samples import as_text, points, write
from tests.support import contents, refusal


@pytest.mark.parametrize(
    "stated, words",
    [
        ({"training_folds": [2, 3]}, "trained on its test folds: 2"),
        ({"fitted_folds": [1]}, "trained on its test folds: 1"),
        ({"dataset_digest": "00"}, "digest is 00"),
        ({"split": "fold_1"}, "for split fold_1"),
        ({"trained_folds": [1]}, "unknown key"),
    ],
)
def test_all_refuse_alike(stated, words, demo_dataset, truth, detections, score, capsys):
    write("text", detections, truth)
    Path("found.json").write_text(json.dumps(stated))
    with pytest.raises(Fddb360Error, match=words):
        score("found.txt", split="cv_1")
    where = "--dataset", demo_dataset, "--split", "cv_1"
    assert words in refusal(capsys, "evaluate", "found.txt", *where)
    assert words in refusal(capsys, "leaderboard", ".", *where)


def test_places_of_classes_are_not_written_as_ids():
    box = {"bbox": [1, 2, 30, 40], "score": 0.9}
    from_ultralytics = [{"image_id": "a", "file_name": "a.jpg", "category_id": 3, **box}]
    with pytest.raises(Fddb360Error, match="would be read as ids"):
        write_submission("found.json", from_ultralytics, Description("mine"))
    assert not Path("found.json").exists()


def test_fddb_evaluate_obeys_it_too(capsys):
    name = next(iter(photo_pins()))
    Path("faces.txt").write_text(as_text({name: [[9, 9, 9, 9, 1]]}))
    write_submission("a.txt", {name: []}, Description("mine", training_folds=(1,)))
    assert fddb_evaluate(["-a", "faces.txt", "-d", "a.txt"]) == 1
    assert "trained on its test folds: 1" in capsys.readouterr().err


def test_its_format_and_split_are_obeyed(demo_dataset, detections, score):
    corners = {
        n: np.hstack([r[:, :2], r[:, :2] + r[:, 2:4], r[:, 4:]]) for n, r in detections.items()
    }
    write_submission("a.txt", corners, describe("mine", demo_dataset, "cv_2", box_format="xyxy"))
    assert points(score("a.txt")) == points(score(detections, split="cv_2"))
    assert points(score("a.txt", split="fold_3")) == points(score(detections, split="fold_3"))
    with pytest.raises(Fddb360Error, match="contradicts box_format='xywh'"):
        score("a.txt", box_format="xywh")


def test_a_folder_of_runs_is_checked_run_by_run(demo_dataset, truth, detections, score):
    def submit(k, folds):
        own = {n: detections[n] for n in np.array(truth.names)[(truth.folds + 1) // 2 == k]}
        about = describe("mine", demo_dataset, f"cv_{k}", training_folds=folds)
        write_submission(f"runs/cv_{k}.txt", own, about)

    for k in range(1, 6):
        submit(k, [fold for fold in range(1, 11) if (fold + 1) // 2 != k])
    assert points(score("runs")) == points(score(detections))
    submit(2, [4])
    with pytest.raises(Fddb360Error, match=r"cv_2\.json: it was trained on its test folds: 4"):
        score("runs")


def test_other_json_beside_the_detections_is_no_description(truth, detections, score):
    Path("found.json").write_text('{"loss": 0.3}')
    assert points(score(write("text", detections, truth))) == points(score(detections))


@pytest.mark.parametrize("edited", [False, True])
def test_a_description_that_a_person_wrote_is_never_lost(edited, detections):
    write_submission("a.txt", detections, Description("first"))
    os.utime("a.txt", (0, 0))  # a copy or a checkout changes the times
    write_submission("a.txt", detections, Description("second"))
    ours = Path("a.json").read_text()
    Path("a.json").write_text(ours.replace("second", "Mine") if edited else '{"notes": "mine"}')
    before = contents(Path())
    with pytest.raises(Fddb360Error, match=r"would replace a\.json"):
        write_submission("a.txt", {}, Description("third"))
    assert contents(Path()) == before


def test_a_description_keeps_its_notes_and_its_mode(detections):
    Path("a.json").write_text(text := '{"method": "m", "split": "all", "notes": "mine"}')
    Path("a.json").chmod(0o600)
    mode = Path("a.json").stat().st_mode
    write_submission("a.txt", detections, Description("m"))
    assert (Path("a.json").read_text(), Path("a.json").stat().st_mode) == (text, mode)


def test_no_output_replaces_an_input_or_a_part_of_a_dataset(demo_dataset, detections, capsys):
    Path("in").mkdir()
    for name in ("in/aDiscROC.txt", "a.html"):
        Path(name).write_text(as_text(detections))
    before, where = contents(Path()), ("--dataset", demo_dataset)
    assert "input" in refusal(capsys, "evaluate", "in/aDiscROC.txt", "--roc", "in/a", *where)
    assert "input" in refusal(capsys, "evaluate", "a.html", "--report", "a.html", *where)
    for part in ("manifest.json", "README.md"):
        message = refusal(capsys, "leaderboard", "in", "--out", demo_dataset / part, *where)
        assert "part of the dataset" in message
    assert fddb_evaluate(["-a", "in/aDiscROC.txt", "-d", "a.html", "-r", "in/a"]) == 1
    assert "input" in capsys.readouterr().err
    with pytest.raises(Fddb360Error, match="input"):
        evaluate("in/aDiscROC.txt", demo_dataset).write_roc("in/a")
    assert contents(Path()) == before


# Written by release 1.0.0, with the results that it gave.
STORED = """2002/08/11/big/img_591_fisheye_1
2
206.25 21 331 222.5 0.9
10 10 40 50 0.7
2002/08/11/big/img_591_fisheye_2
0
2002/08/11/big/img_591_fisheye_3
1
140 11 293 234 0.5
"""
STORED_DESCRIPTION = """{
  "format_version": 1,
  "method": "Old",
  "split": "fold_1",
  "training_folds": [
    3
  ],
  "dataset_digest": "070adb3557ec0bb1",
  "box_format": "xyxy"
}
"""


@pytest.mark.slow
def test_a_submission_from_release_1_0_0(real_dataset):
    empty = dict.fromkeys(dataset_truth(real_dataset, "fold_1").names[3:], ())
    Path("old.txt").write_text(STORED + as_text(empty))
    Path("old.json").write_text(STORED_DESCRIPTION)
    board = rank(".", real_dataset, "fold_1", resamples=20)
    (entry,) = board.data["entries"]
    assert (entry["method"], entry["status"]) == ("Old", "verified")
    assert entry["continuous_tpr"] == pytest.approx(
        {"value": 0.0006733930930896669, "low": 0.0, "high": 0.0014132096788807378}
    )
    assert points(evaluate("old.txt", real_dataset)) == points(board.results[0])
    assert "Old" in str(board) and board.data["scored_on"] in repr(board)
