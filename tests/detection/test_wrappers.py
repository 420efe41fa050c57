"""`through_lens` and `fit_boxes`."""

import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets import Fddb360Error, evaluate, fisheye
from fddb360_datasets.detection.datasets import detect
from fddb360_datasets.detection.fitting import fit_boxes
from fddb360_datasets.detection.unwarping import through_lens
from fddb360_datasets.detection.workers import decoded
from fddb360_datasets.geometry.boxes import bounding_boxes, overlaps
from fddb360_datasets.lenses.paper import PaperWindow
from fddb360_datasets.store.reading import open_store

BLACK = np.zeros((100, 100, 3), np.uint8)


def bright_box(image):
    return [[*cv2.boundingRect((image[..., 0] > 127).view(np.uint8)), 1]]


@pytest.mark.slow
@given(st.integers(50, 190), st.integers(50, 170), st.integers(300, 340))
def test_a_box_found_in_the_flat_picture_lands_where_the_recipe_puts_it(x, y, side):
    patch = np.zeros((side, side, 3), np.uint8)
    patch[y : y + 80, x : x + 60] = 255
    view = fisheye(patch, [[x, y, 60, 80]])
    assert overlaps(through_lens(bright_box)(view.image).rows, view.boxes)[0, 0] > 0.9


@given(st.integers(60, 500))
def test_a_window_cuts_each_pixel_from_where_its_point_lies(side):
    window = PaperWindow.of_frame(side)
    centres = np.arange(side, dtype=np.float32) + 0.5
    sampled = window.cut(
        np.dstack([*np.meshgrid(centres, centres), np.eye(side, dtype=np.float32)])
    )
    flat = np.arange(window.side) + 0.5
    exact = window.to_frame(np.dstack(np.meshgrid(flat[::7], flat[::7])))
    inside = np.hypot(*(exact - side / 2).transpose(2, 0, 1)) < side / 2 - 4
    assert np.abs(sampled[::7, ::7, :2] - exact)[inside].max() < 0.2


def test_scores_and_classes_pass_through_and_boxes_outside_the_picture_do_not():
    boxes = [[10, 10, 30, 30], [-40, 0, -10, 30], [-5, 50, 20, 70]]
    output = {"boxes": boxes, "scores": [-3, 2, 1], "labels": ["cat", "bird", "dog"]}
    found = through_lens(lambda flat: output)(BLACK)
    assert (found.scores.tolist(), found.classes.tolist()) == ([-3, 1], ["cat", "dog"])
    assert through_lens(lambda flat: None)(BLACK).rows.shape == (0, 5)


def test_a_frame_must_be_square_and_is_unwarped_once():
    with pytest.raises(Fddb360Error, match="100 × 50"):
        through_lens(bright_box)(BLACK[:50])
    with pytest.raises(Fddb360Error, match="already"):
        through_lens(through_lens(bright_box))


def knowing(dataset, flat, shape="polygon"):
    """A detector that knows each image's faces, and has a habit of small, low boxes."""
    answers = {}
    for row in open_store(dataset).rows(range(1, 11)):
        image, window = decoded(row["image"]), PaperWindow.of_frame(row["width"])
        points = np.reshape(row["objects"][shape], (-1, 8 if shape == "polygon" else 32, 2))
        x, y, w, h = bounding_boxes(window.to_flat(points) if flat else points).T
        rows = np.column_stack([x + w / 5, y + h / 4, w * 0.6, h * 0.7, np.ones(len(x))])
        answers[(window.cut(image) if flat else image).tobytes()] = rows
    return lambda image: answers[image.tobytes()]


@pytest.mark.slow
@pytest.mark.parametrize("flat", [False, True])
def test_a_fit_undoes_a_box_habit_and_keeps_its_folds_from_being_scored(demo_dataset, flat):
    raw = through_lens(knowing(demo_dataset, flat)) if flat else knowing(demo_dataset, flat)
    fitted = fit_boxes(raw, demo_dataset, "cv_2")
    before, run = detect(raw, demo_dataset, "cv_2"), detect(fitted, demo_dataset)
    assert evaluate(before, demo_dataset, box_format="xywh", resized_to="none").ap < 0.5
    result = evaluate(run, demo_dataset, "cv_2")
    assert result.ap == 1 and result.tpr_at(0, continuous=True) > 0.97
    # Its training stays unknown, so the fit does not make it verified.
    about = run.description
    assert (about.fitted_folds, about.training_folds) == ((1, 2, *range(5, 11)), None)
    with pytest.raises(Fddb360Error, match="fitted on fold 1, 2"):
        detect(fitted, demo_dataset, "cv_1")
    with pytest.raises(Fddb360Error, match="already fitted"):
        fit_boxes(fitted, demo_dataset)


@pytest.mark.slow
@pytest.mark.parametrize("flat", [False, True])
def test_a_fit_aims_at_the_protocol_that_it_is_given(demo_dataset, flat):
    raw = knowing(demo_dataset, flat, "outline")
    raw = through_lens(raw) if flat else raw
    overlap = {}
    for protocol in ("paper", "tight"):
        run = detect(fit_boxes(raw, demo_dataset, protocol=protocol), demo_dataset)
        assert run.description.fitted_protocol == protocol
        overlap[protocol] = evaluate(run, demo_dataset, protocol="tight").tpr_at(0, continuous=True)
    assert overlap["tight"] > max(overlap["paper"], 0.93)


def test_a_tight_carry_gives_a_smaller_box_off_the_axes():
    def corner(flat):
        return [[15, 15, 30, 30, 1]]

    loose, tight = (through_lens(corner, protocol=each)(BLACK) for each in ("paper", "tight"))
    assert (tight.boxes[0, 2:] < 0.9 * loose.boxes[0, 2:]).all()


@pytest.mark.slow
def test_a_fit_with_no_fold_or_too_few_matches_is_refused(demo_dataset):
    with pytest.raises(Fddb360Error, match="no fold is left"):
        fit_boxes(bright_box, demo_dataset, "all")
    with pytest.raises(Fddb360Error, match=r"lie on 0 faces in .* needs 20"):
        fit_boxes(lambda image: [[0, 0, 5, 5, 1]], demo_dataset)


@pytest.mark.slow
@pytest.mark.parametrize("use", [detect, fit_boxes])
def test_boxes_from_0_to_1_are_refused_before_a_wrapper_hides_them(demo_dataset, use):
    in_pixels = knowing(demo_dataset, flat=True)
    with pytest.raises(Fddb360Error, match=r"seem to be .* from 0 to 1.*\. Return x, y"):
        use(through_lens(lambda flat: in_pixels(flat) / len(flat)), demo_dataset, "cv_1")


def test_a_wrapped_detector_can_be_pickled():
    wrapped, white = through_lens(bright_box), BLACK + 255
    assert pickle.loads(pickle.dumps(wrapped))(white).rows.tolist() == wrapped(white).rows.tolist()
