"""The built-in YuNet. A toy network tests our code against OpenCV, and a variable may name
the real weights, which are not ours to ship."""

import os
import pickle
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from fddb360_datasets import Fddb360Error, detect, evaluate, fit_boxes, load_detector, through_lens
from fddb360_datasets.baselines.yunet import YuNet
from fddb360_datasets.detection.workers import decoded
from fddb360_datasets.store.reading import open_store
from tests.baselines import toy_yunet

WEIGHTS = os.environ.get("FDDB360_TEST_YUNET") and Path(os.environ["FDDB360_TEST_YUNET"]).resolve()
needs_weights = pytest.mark.skipif(not WEIGHTS, reason="set FDDB360_TEST_YUNET to an .onnx file")


@pytest.fixture(
    params=[(1, 3, 640, 640), ("batch", 3, "height", "width")], ids=["fixed", "dynamic"]
)
def toy(request):
    return toy_yunet.save(Path("toy.onnx"), request.param)


def test_boxes_are_in_the_images_pixels_and_best_first(toy, capfd):
    image = np.zeros((100, 210, 3), np.uint8)
    image[32:64, 128:160, 0], image[64:96, :32, 0], image[:32, :32, 2] = 102, 204, 255
    yunet = load_detector("yunet", toy)
    expected = np.array([[0, 64, 32, 32, 0.8], [128, 32, 32, 32, 0.4]])
    assert np.asarray(yunet(image)) == pytest.approx(expected)
    assert np.asarray(pickle.loads(pickle.dumps(yunet))(image)) == pytest.approx(expected)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("size", [(1, 1), (31, 200), (200, 31), (32, 32), (33, 200)])
def test_a_thin_image_is_padded(toy, size):
    """What OpenCV 4 finds in one varies from call to call, so its input is checked too."""
    yunet = YuNet(toy)
    yunet._network = Mock(wraps=yunet._network)
    assert not len(yunet(np.zeros((*size, 3), np.uint8)))
    assert min(yunet._network.detect.call_args.args[0].shape[:2]) > 32


def test_without_the_hub_the_message_names_the_way_around(monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=ConnectionError))
    with pytest.raises(Fddb360Error, match=r"opencv/face_detection_yunet.*give model="):
        load_detector("yunet")


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_file_that_is_no_model_is_refused_quietly(content, capfd):
    Path("yunet.onnx").write_bytes(content)
    with pytest.raises(Fddb360Error, match="is not a YuNet model"):
        load_detector("yunet", "yunet.onnx")
    assert capfd.readouterr().err == ""


def test_a_cut_file_is_refused(toy):
    Path("cut.onnx").write_bytes(toy.read_bytes()[:1000])
    with pytest.raises(Fddb360Error, match="is not a YuNet model"):
        load_detector("yunet", "cut.onnx")


@pytest.mark.slow
@needs_weights
def test_it_takes_any_size_and_survives_pickling(demo_dataset, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda repository, file: str(WEIGHTS))
    yunet = load_detector("yunet")
    image = decoded(next(open_store(demo_dataset).rows([1]))["image"])
    found = yunet(image)
    assert found.scores[0] > 0.8
    for height, width in [(1, 1), (31, 200), (33, 200), (95, 64)]:
        assert not (yunet(np.zeros((height, width, 3), np.uint8)).scores > 0.5).any()
    assert np.array_equal(pickle.loads(pickle.dumps(yunet))(image), found)


@pytest.mark.slow
@needs_weights
def test_the_wrappers_bring_its_boxes_onto_the_faces(demo_dataset):
    yunet = load_detector("yunet", WEIGHTS)
    raw, wrapped = (
        evaluate(detect(each, demo_dataset, "cv_1"), demo_dataset, "cv_1").tpr_at(5, True)
        for each in (yunet, fit_boxes(through_lens(yunet), demo_dataset))
    )
    assert wrapped > 0.8 > raw
