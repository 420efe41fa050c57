"""The built-in YuNet. Its weights are not ours to ship, so a variable names a copy."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from fddb360_datasets import Fddb360Error, detect, evaluate, fit_boxes, load_detector, through_lens
from fddb360_datasets.detection.workers import decoded
from fddb360_datasets.store.reading import open_store

WEIGHTS = os.environ.get("FDDB360_TEST_YUNET") and Path(os.environ["FDDB360_TEST_YUNET"]).resolve()
needs_weights = pytest.mark.skipif(not WEIGHTS, reason="set FDDB360_TEST_YUNET to an .onnx file")
pytestmark = pytest.mark.slow


def test_without_the_hub_the_message_names_the_way_around(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(Fddb360Error, match=r"opencv/face_detection_yunet.*give model="):
        load_detector("yunet")


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_file_that_is_no_model_is_refused_quietly(content, capfd):
    Path("yunet.onnx").write_bytes(content)
    with pytest.raises(Fddb360Error, match="is not a YuNet model"):
        load_detector("yunet", "yunet.onnx")
    assert capfd.readouterr().err == ""


@needs_weights
def test_a_cut_file_is_refused():
    Path("cut.onnx").write_bytes(WEIGHTS.read_bytes()[:100_000])
    with pytest.raises(Fddb360Error, match="is not a YuNet model"):
        load_detector("yunet", "cut.onnx")


@needs_weights
def test_it_takes_any_size_and_survives_pickling(demo_dataset, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda repository, file: str(WEIGHTS))
    yunet = load_detector("yunet")
    image = decoded(next(open_store(demo_dataset).rows([1]))["image"])
    found = yunet(image)
    assert found.scores[0] > 0.8
    for height, width in [(1, 1), (33, 200), (95, 64)]:
        assert not (yunet(np.zeros((height, width, 3), np.uint8)).scores > 0.5).any()
    assert np.array_equal(pickle.loads(pickle.dumps(yunet))(image), found)


@needs_weights
def test_the_wrappers_bring_its_boxes_onto_the_faces(demo_dataset):
    yunet = load_detector("yunet", WEIGHTS)
    raw, wrapped = (
        evaluate(detect(each, demo_dataset, "cv_1"), demo_dataset, "cv_1").tpr_at(5, True)
        for each in (yunet, fit_boxes(through_lens(yunet), demo_dataset))
    )
    assert wrapped > 0.8 > raw
