"""`Detector` and `detect`, from Python."""

import threading

import numpy as np
import pytest
from PIL import Image

from fddb360_datasets import Fddb360Error, evaluate
from fddb360_datasets.detection.datasets import detect
from fddb360_datasets.detection.detector import Detector

BLACK = np.zeros((9, 9, 3), np.uint8)


def middle(image):
    side = len(image)
    return {"boxes": [[side / 4, side / 4, side * 3 / 4, side * 3 / 4]], "scores": [image.mean()]}


def test_a_detector_takes_an_array_or_a_pil_image_and_its_result_acts_as_rows():
    for image in (BLACK, Image.fromarray(BLACK)):
        found = Detector(middle, "middle")(image)
        assert np.asarray(found).tolist() == [[2.25, 2.25, 4.5, 4.5, 0]]
        assert [width for _, _, width, _, _ in found] == found[:, 2].tolist() == [4.5]


def test_a_function_may_reuse_its_array():
    buffer = np.ones((1, 5))
    found = Detector(lambda image: buffer, "reusing")(BLACK)
    buffer += 1
    assert found.rows.tolist() == [[1] * 5]


@pytest.mark.parametrize("output", [[[1, 2, -3, 4, 1]], [[np.nan] * 5], np.ones((100_001, 5)), 3])
def test_unusable_output_is_refused(output):
    with pytest.raises(Fddb360Error):
        Detector(lambda image: output, "mine")(BLACK)


@pytest.mark.slow
def test_any_function_runs_in_this_process_and_evaluate_takes_the_result(demo_dataset):
    lock = threading.Lock()  # cannot be pickled

    def locked(image):
        with lock:
            return middle(image)

    run = detect(locked, demo_dataset, training_folds=range(3, 11))
    about = run.description
    assert (about.method, about.split, about.training_folds) == ("locked", "cv_1", (*range(3, 11),))
    assert len(evaluate(run, demo_dataset, "cv_1").detection_matches()) == len(run)
    with pytest.raises(Fddb360Error, match=r"locked cannot be sent .* Use workers=1"):
        detect(locked, demo_dataset, workers=2)
    apart = detect(lambda image: middle(image), demo_dataset, "cv_1", workers=2)
    assert np.array_equal([*apart.values()], [*run.values()])


@pytest.mark.slow
def test_errors_name_the_python_arguments(demo_dataset):
    with pytest.raises(Fddb360Error, match="Use split='cv_2'"):
        detect(middle, demo_dataset, "cv_1", training_folds=[1])
    with pytest.raises(Fddb360Error, match="call load_detector"):
        detect("cascade", demo_dataset)
