"""Training, and the model's file."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets.baselines.cascade import samples, training
from fddb360_datasets.baselines.cascade.boosting import fit_level
from fddb360_datasets.baselines.cascade.model_file import SHIPPED, read_model, write_model
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.fddb.source import open_source
from tests.support import fddb360, refusal


@pytest.fixture(scope="module")
def examples(demo_source):
    with open_source(demo_source, custom=True) as source:
        unlabelled = training.examples_of(source.samples)
    return [replace(example, yaws=np.zeros(len(example.yaws))) for example in unlabelled]


@pytest.fixture
def few_samples(monkeypatch):
    monkeypatch.setattr(training, "POSITIVES", 300)
    monkeypatch.setattr(training, "NEGATIVES", 600)


@pytest.mark.slow
def test_a_level_keeps_and_rejects_its_shares_when_it_is_run():
    random = np.random.RandomState(0)
    patches = random.normal(120, 30, (3000, 26, 26))
    patches[:1000, 6:10, 5:21] -= 9  # faint enough to need several learners
    patches = patches.clip(0, 255).astype(np.uint8)
    level = fit_level(patches, np.zeros(3000), 1000, random)
    passing = np.isfinite(samples.score_patches(level, patches))
    assert len(level) > 1
    assert passing[:1000].mean() >= 0.998
    assert passing[1000:].mean() <= 0.6


@pytest.mark.slow
@pytest.mark.usefixtures("few_samples")
def test_the_seed_decides_the_model_and_the_workers_do_not(examples):
    one, two, other = (
        training.train(examples, levels=2, seed=seed, workers=workers)
        for seed, workers in ((0, 1), (0, 2), (1, 2))
    )
    assert one.levels == 2
    assert np.array_equal(one.weights, two.weights)
    assert not np.array_equal(one.weights, other.weights)


@pytest.mark.slow
@pytest.mark.usefixtures("few_samples")
def test_training_ends_when_the_negatives_run_out(examples):
    cascade = training.train(examples)
    assert sum(len(samples.mine(cascade, example, 12345)) for example in examples) < 600
    _, _, width, height = training.fit_box(cascade, examples)
    assert height / width == pytest.approx(138 / 95, rel=0.05)


def test_a_turned_or_unlabelled_face_is_no_positive(examples):
    for yaw in (30, np.nan):
        with pytest.raises(Fddb360Error, match="no face has a yaw"):
            training.train([replace(example, yaws=example.yaws + yaw) for example in examples])


def test_no_negative_frames_a_face_however_the_photo_is_flipped():
    ellipses = np.array([[26.0, 26, 0, 30, 26]])
    left, top, side, _ = samples.face_windows(ellipses)[0].round().astype(int)
    grey = np.zeros((90, 100), np.uint8)
    grey[top : top + side, left : left + side] = 255
    example = samples.Example(grey, ellipses, np.zeros(1))
    for seed in range(12):
        bright = samples.mine(None, example, seed) > 127
        # At the finest scale the face is about as large as a window.
        assert 0.2 < bright.mean(axis=(1, 2)).max() < 0.65


@pytest.mark.slow
def test_the_command_trains_a_model_that_detect_runs(real_fddb, demo_dataset, capsys):
    train = ["train-cascade", "--source", real_fddb, "--split", "cv_3", "--levels", 2]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "BOX_PHOTOS", 5)
        assert fddb360(*train, "--out", "model.json") == 0
    model = read_model("model.json")
    assert (model.cascade.levels, model.training_folds) == (2, (1, 2, 3, 4, 7, 8, 9, 10))
    detect = ["detect", "--detector", "cascade", "--model", "model.json", "--dataset", demo_dataset]
    assert fddb360(*detect, "--split", "fold_1", "--workers", 1, "--out", "found.txt") == 0
    assert "the input model.json" in refusal(capsys, *detect, "--out", "model.txt")


def test_a_place_that_cannot_be_written_is_refused_before_training(capsys):
    Path("file").touch()
    assert "cannot write file/m.json" in refusal(capsys, "train-cascade", "--out", "file/m.json")
    assert "is a folder" in refusal(capsys, "train-cascade", "--out", ".")


def test_the_shipped_model_reads_and_writes_exactly():
    model = read_model(SHIPPED)
    write_model("copy.json", model)
    assert Path("copy.json").read_text("utf-8") == SHIPPED.read_text("utf-8")
    assert model.training_folds == tuple(range(3, 11))


@pytest.mark.parametrize(
    ("top", "learner", "cause"),
    [
        ({"format_version": 2}, {}, "Upgrade"),
        ({"format": "other"}, {}, "its format is 'other'"),
        ({"training_folds": [11]}, {}, "out of range"),
        ({"learners": []}, {}, "not a valid model"),
        ({}, {"subwindow": [0, 0, 25, 24]}, "outside the window"),
        ({}, {"subwindow": [4, 4, 5, 9]}, "too small"),
        ({}, {"features": [0, 1, 9]}, "unknown feature"),
        ({}, {"whitening": [float("nan")] * 9}, "finite"),
        ({}, {"floor": None}, "ends no level"),
    ],
)
def test_a_damaged_or_newer_model_is_refused_with_the_cause(top, learner, cause):
    fields = json.loads(SHIPPED.read_bytes())
    fields["learners"][-1].update(learner)
    Path("model.json").write_text(json.dumps({**fields, **top}))
    with pytest.raises(Fddb360Error, match=cause):
        read_model("model.json")


JSON = st.recursive(st.none() | st.floats() | st.integers() | st.text(max_size=3), st.lists)


@pytest.mark.slow
@given(st.sampled_from(["format_version", "training_folds", "seed", "box", "learners"]), JSON)
def test_any_value_in_a_model_gives_a_model_or_a_clear_error(key, value):
    Path("model.json").write_text(json.dumps({**json.loads(SHIPPED.read_bytes()), key: value}))
    try:
        assert read_model("model.json").cascade.levels > 0
    except Fddb360Error as error:
        assert "model.json" in str(error)
