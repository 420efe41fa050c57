"""Moving subwindows for a pose and for the lens, and what the detectors then find."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.cbook import get_sample_data
from PIL import Image

from fddb360_datasets import fisheye
from fddb360_datasets.baselines.cascade import lens, pyramid
from fddb360_datasets.baselines.cascade.merging import detections, merged
from fddb360_datasets.baselines.cascade.model_file import SHIPPED, read_model
from fddb360_datasets.baselines.cascade.pose import PAPER, Ellipsoid, turned
from fddb360_datasets.baselines.cascade.scanning import corners, upright_layout
from fddb360_datasets.baselines.detectors import CASCADES, load_detector
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.geometry.boxes import overlaps


@pytest.fixture(scope="module")
def cascade():
    return read_model(SHIPPED).cascade


def test_points_move_as_in_the_papers_equations():
    # (18, 12) lies 6 right of the centre, so it stands 24 √(1 - (6 / 20.4)²) out of the image.
    depth = 24 * np.sqrt(1 - (6 / 20.4) ** 2)
    moved, _ = PAPER.turn(np.array([[18.0, 12], [12, 12]]), 45, 0)
    assert moved == pytest.approx(np.array([[12 + (6 + depth - 24) / np.sqrt(2), 12], [12, 12]]))
    moved, _ = PAPER.turn(np.array([12.0, 18]), 0, 30)
    assert moved == pytest.approx([12, 12 + 6 * np.sqrt(3) / 2 + (np.sqrt(24**2 - 36) - 24) / 2])


def test_no_turn_changes_nothing(cascade):
    layout, place = turned(cascade, 0)
    assert np.array_equal(layout, upright_layout(cascade))
    assert place.tolist() == [0, 0]


@pytest.mark.parametrize("yaw", [30, 45, 60])
def test_a_turn_takes_the_lighting_with_it_and_clips_no_subwindow(cascade, yaw):
    layout, _ = turned(cascade, yaw)
    assert layout[0, 2] - layout[0, 0] == pytest.approx(24 * np.cos(np.radians(yaw)), abs=1)
    moved, _ = PAPER.turn(corners(cascade.subwindows), yaw, 0)
    widths = np.maximum(np.ptp(moved[..., 0], axis=1), 2)
    assert layout[1:, 2] - layout[1:, 0] == pytest.approx(widths, abs=1)


def test_a_tilt_squeezes_heights_and_keeps_widths(cascade):
    layout, _ = turned(cascade, 0, 40)
    assert np.array_equal(layout[:, 0::2], upright_layout(cascade)[:, 0::2])
    assert layout[0, 3] - layout[0, 1] == pytest.approx(24 * np.cos(np.radians(40)), abs=1)


@given(st.floats(-90, 90), st.floats(-90, 90), st.floats(12, 200), st.floats(0.3, 1))
def test_turned_subwindows_stay_in_the_window(cascade, yaw, pitch, w, a):
    layout, _ = turned(cascade, yaw, pitch, head=Ellipsoid(w, a))
    assert layout.min() >= 0
    assert layout.max() <= 24
    assert (layout[:, 2:] - layout[:, :2] >= 2).all()


@pytest.mark.slow
def test_real_turned_heads_are_found_on_both_sides(shared_data):
    def scores(name):
        detector, files = load_detector(name), (shared_data / "head-pose").glob("Person0[1-5]/*")
        images = [np.array(Image.open(f).reduce(2)) for f in files if f.match("*+0-60.jpg")]
        sides = images, [image[:, ::-1] for image in images]
        return np.array([[detector(i).scores.max(initial=0) for i in side] for side in sides])

    upright, adapted = scores("cascade"), scores("cascade-pose")
    assert upright.shape == (2, 10)
    assert upright[0].mean() == pytest.approx(upright[1].mean(), rel=0.15)
    assert (np.median(adapted, axis=1) > 2 * np.median(upright, axis=1)).all()


def test_the_lens_squeezes_a_subwindow_towards_the_rim_and_keeps_its_area():
    centres = np.array([[0, 0], [0.9, 0], [0, 0.9], [0.6, 0.6]])
    low, high = lens.moved_rectangles(np.array([[6, 6, 18, 18]]), centres, 600)
    middle, right, bottom, diagonal = (high - low)[:, 0]
    assert low[0, 0] == pytest.approx([6, 6], abs=0.01)
    assert middle == pytest.approx([12, 12], abs=0.01)
    assert right[0] < 11.6 < 12.4 < right[1]
    assert bottom == pytest.approx(right[::-1], abs=0.01)
    assert [right.prod(), diagonal.prod()] == pytest.approx([144, 144], rel=0.02)


@pytest.mark.slow
def test_every_moved_subwindow_lies_in_its_integral_image(cascade):
    for scale in pyramid.scales(np.zeros((340, 340), np.uint8)):
        plan = lens.plan(cascade, scale.height)
        low, high = plan.layouts[..., :2], plan.layouts[..., 2:]
        windows = plan.grid[plan.grid[..., 2] >= 0]
        corner, layout = windows[:, :2], windows[:, 2]
        assert (high - low >= 2).all()
        assert (corner + low.min(axis=1)[layout]).min() >= 0
        assert (corner + high.max(axis=1)[layout]).max() <= len(scale.grey) - 2


def view_with_a_face_at(x, y):
    portrait = np.array(Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)))
    shift = np.array([[0.5, 0, x - 132], [0, 0.5, y - 102]])
    patch = cv2.warpAffine(cv2.blur(portrait, (2, 2)), shift, (450, 450), borderValue=(90, 90, 90))
    return fisheye(patch, [[x - 47.5, y - 69, 95, 138]])


def best_overlap(detector, view):
    found = load_detector(detector)(view.image).rows
    return overlaps(found[:1], view.boxes).max(initial=0)


@pytest.mark.slow
@pytest.mark.parametrize("detector", CASCADES)
def test_each_detector_finds_a_face_in_the_centre(detector):
    assert best_overlap(detector, view_with_a_face_at(225, 225)) > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("place", [(85, 85), (365, 85), (85, 350), (365, 350)])
def test_only_the_lens_aware_detectors_find_a_sheared_face(place):
    view = view_with_a_face_at(*place)
    assert best_overlap("cascade-lens", view) > 0.6
    assert best_overlap("cascade-unwarp", view) > 0.6
    assert best_overlap("cascade", view) < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("side", [1, 2, 23, 30, 2000])
@pytest.mark.parametrize("detector", CASCADES)
def test_a_blank_image_of_any_size_has_no_face(detector, side):
    assert len(load_detector(detector)(np.zeros((side, side, 3), np.uint8))) == 0


def test_the_lens_needs_a_square_image():
    with pytest.raises(Fddb360Error, match="60 × 40"):
        load_detector("cascade-lens").function(np.zeros((40, 60, 3), np.uint8))


def test_merging_averages_neighbours_and_drops_a_box_inside_a_stronger_one():
    windows = [[0, 0, 40, 40, 3], [4, 0, 40, 40, 1], [10, 10, 9, 9, 3.5], [90, 0, 9, 9, 2]]
    expected = np.array([[1, 0, 40, 40, 4], [90, 0, 9, 9, 2]])
    assert merged(np.array(windows)) == pytest.approx(expected, abs=1e-4)


def test_a_few_high_margins_outscore_many_low_ones():
    found = detections(np.array([[0.0, 0, 9, 9, 3], [0, 0, 9, 9, 4], *[[50, 0, 9, 9, 1]] * 16]))
    assert found[:, [0, 4]] == pytest.approx(np.array([[0, 5], [50, 4]]), abs=1e-4)
