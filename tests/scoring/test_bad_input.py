"""Fuzzing, limits, damage and interrupted writes: a clear refusal, and never a wrong score."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fddb360_datasets import Fddb360Error, evaluate, limits
from fddb360_datasets.scoring.submission import describe, read_description
from fddb360_datasets.scoring.writing import write_submission
from tests.scoring.samples import FORMATS, detect, files_of, write
from tests.support import contents, refusal, resource_limit, run_after

posix_only = pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits")
PIECES = [b"", b"\n", b" ", b",", b";", b'"', b"[", b"]", b"{", b"}", b"-", b"e999", b"9" * 400]
PIECES += [b"nan", b"null", b"true", b"\xff", b"\x00", "²".encode(), b"e308", b"[" * 5000]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 400), st.integers(0, 12), st.sampled_from(PIECES) | st.binary(max_size=4)
    ),
    min_size=1,
    max_size=4,
)


def edited(data, edits):
    for start, length, piece in edits:
        start %= len(data) + 1
        data = data[:start] + piece + data[start + length :]
    return data


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.slow
def test_fuzzed_files_score_or_are_refused(kind, truth, detections, score):
    path = write(kind, dict(list(detections.items())[:2]), truth)
    file = files_of(path)[0]
    clean = file.read_bytes()

    @settings(max_examples=300)
    @given(EDITS)
    def check(edits):
        file.write_bytes(edited(clean, edits))
        with suppress(Fddb360Error):
            assert 0 <= score(path, split="fold_1").ap <= 1

    check()


@given(EDITS)
def test_fuzzed_descriptions_are_read_or_refused(edits):
    clean = b'{"format_version": 1, "method": "m", "split": "cv_1", "training_folds": [3, 4]}'
    Path("a.json").write_bytes(edited(clean, edits))
    with suppress(Fddb360Error):
        assert read_description(Path("a.json")).method.strip()


@pytest.mark.parametrize("kind", [*FORMATS, "arrays"])
@pytest.mark.parametrize("limit, value", [("DETECTIONS", 100), ("DETECTIONS_PER_IMAGE", 2)])
def test_counts_past_a_limit(kind, limit, value, truth, detections, score, monkeypatch):
    source = detections if kind == "arrays" else write(kind, detections, truth)
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(Fddb360Error, match=f"limit of {value}"):
        score(source)


@posix_only
@pytest.mark.parametrize("name, start", [("a.txt", ""), ("a.csv", ""), ("a.json", '[{"a": "')])
@pytest.mark.slow
def test_an_endless_line_is_refused_in_little_memory(name, start, demo_dataset):
    with Path(name).open("w") as file:
        file.write(start)
        file.truncate(8 * 2**30)  # sparse: it takes no room
    cap = resource_limit("RLIMIT_DATA", 2**30)
    done = run_after(cap, "evaluate", name, "--dataset", demo_dataset)
    assert done.returncode == 1 and done.stderr.startswith(f"error: {name}:1: ")


@pytest.mark.parametrize(
    "source, words",
    [
        ("nowhere.txt", "cannot read nowhere.txt"),
        (".", "found no fold"),
        ({}, "names no image"),
        ([[1, 2, 3, 4, 5]], "a path, or a mapping"),
        ({"a": [1, 2, 3, 4, 5]}, r"\['a'\]: expected N × 5 .* shape \(5,\)"),
        ({"a": np.ones((2, 4))}, r"shape \(2, 4\)"),
        ({"a": [[1, 2, 3, 4, 5], [1]]}, "expected N × 5"),
        ({"a": {"boxes": []}}, "the key 'scores'"),
        ({"a": [], "b": [[1] * 5, [np.nan] * 5]}, r"\['b'\]\[1\]: expected finite"),
    ],
)
def test_bad_sources(source, words, score):
    with pytest.raises(Fddb360Error, match=words):
        score(source)


@pytest.mark.parametrize("how", ["cut", "swap", "remove", "edit manifest"])
@pytest.mark.slow
def test_a_damaged_dataset_gives_no_score(how, demo_dataset, truth, detections, capsys):
    folder = Path(shutil.copytree(demo_dataset, "copy"))
    assert evaluate(detections, folder).ap > 0  # so that its annotations are remembered
    first, second, *_ = sorted(folder.glob("data/*"))
    if how == "remove":
        first.unlink()
    elif how == "edit manifest":
        manifest = folder / "manifest.json"
        manifest.write_text(manifest.read_text().replace('"custom": true', '"custom": false'))
    else:
        first.write_bytes(first.read_bytes()[:-99] if how == "cut" else second.read_bytes())
    path = write("text", detections, truth)
    assert "fddb360 build" in refusal(capsys, "evaluate", path, "--dataset", folder)


@posix_only
@pytest.mark.parametrize("output", [["--roc", "out/x"], ["--report", "out/x.html"]])
@pytest.mark.slow
def test_a_full_disk_keeps_the_earlier_output(output, demo_dataset, truth, detections):
    Path("out").mkdir()
    for name in ("xDiscROC.txt", "xContROC.txt", "x.html"):
        Path("out", name).write_text("earlier")
    before, path = contents(Path("out")), write("text", detections, truth)
    preamble = "import sys, matplotlib.font_manager; sys.dont_write_bytecode = True\n"
    preamble += resource_limit("RLIMIT_FSIZE", 1500)  # which would cut cache files short too
    done = run_after(preamble, "evaluate", path, "--dataset", demo_dataset, *output)
    assert done.returncode == 1 and done.stderr.startswith("error: cannot write out/x")
    assert contents(Path("out")) == before


def test_a_description_never_replaces_another_file(demo_dataset, truth, detections):
    before = write("coco", detections, truth).read_bytes()
    with pytest.raises(Fddb360Error, match=r"would replace found\.json"):
        write_submission("found.txt", detections, describe("mine", demo_dataset))
    assert contents(Path()) == {"found.json": before}


def test_a_bad_submission_keeps_the_earlier_one(demo_dataset, truth):
    write_submission("out/a.txt", detect(truth), describe("first", demo_dataset))
    before = contents(Path("out"))
    with pytest.raises(Fddb360Error, match="finite"):
        write_submission("out/a.txt", {"a": [[np.nan] * 5]}, describe("second", demo_dataset))
    assert contents(Path("out")) == before
