import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.recipe import disc_grid, mark_errors, rim_psnrs
from fddb360_datasets import Fddb360Error, fisheye
from tests.recipes.scenes import noise, scene


@pytest.mark.parametrize("side", [171, 300, 450])
def test_a_mark_lands_where_the_annotation_map_puts_it(side):
    assert mark_errors(side, 40).max() < 0.2


def test_the_rim_is_antialiased():
    ours, one_sample = rim_psnrs(scene(300, 300))
    assert ours > 50 > 45 > one_sample


@given(st.integers(1, 600))
def test_the_disc_keeps_a_flat_colour_and_is_black_outside(side):
    image = fisheye(np.full((side, side, 3), (255, 1, 128), np.uint8)).image
    inside = np.linalg.norm(disc_grid(len(image)), axis=-1) <= 1
    assert image.shape == (round(side * np.exp(-0.25)),) * 2 + (3,)
    assert (image[inside] == (255, 1, 128)).all()
    assert not image[~inside].any()


def test_a_painted_rectangle_fills_its_box():
    square = np.zeros((400, 400, 3), np.uint8)
    square[40:130, 250:370] = 255
    view = fisheye(square, [[250, 40, 120, 90]])
    y, x = np.nonzero(view.image[..., 0] > 40)
    left, top, width, height = view.boxes[0]
    painted = [x.min(), y.min(), x.max() + 1, y.max() + 1]
    assert painted == pytest.approx([left, top, left + width, top + height], abs=1.5)


def test_a_box_past_the_edge_is_trimmed_and_keeps_its_row():
    view = fisheye(noise(100, 100), [[-30, 20, 40, 40], [0, 20, 10, 40], [0, 0, 100, 100]])
    assert view.visible.tolist() == [0.25, 1, 1]
    assert (view.polygons[0] == view.polygons[1]).all()
    assert view.boxes[2].tolist() == [0, 0, 78, 78]


@pytest.mark.parametrize("boxes", [[], (), np.empty((0, 4))])
def test_no_boxes(boxes):
    view = fisheye(noise(20, 20), boxes)
    assert (view.boxes.shape, view.polygons.shape) == ((0, 4), (0, 8, 2))


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([1, 2, 3, 4], r"shape \(4,\) .* N × 4"),
        ([[1, 2, 3, 4, 0.9]], r"shape \(1, 5\)"),
        ([[1, 2, 3, 4], [1, 2]], "cannot be read as an array"),
        ([["a", "b", "c", "d"]], "N × 4 numbers"),
        (None, r"\[\] for none"),
        ([[1, 2, 3, 4], [1, np.nan, 3, 4]], r"boxes\[1\] holds NaN"),
        ([[1, 2, np.inf, 4]], "beyond a billion"),
        ([[5, 5, -3, 4]], "width or height of 0 or less"),
        ([[20, 0, 5, 5]], r"boxes\[0\] lies outside the 20 × 20 image"),
    ],
)
def test_bad_boxes_are_refused(boxes, message):
    with pytest.raises(Fddb360Error, match=message):
        fisheye(noise(20, 20), boxes)


def test_an_oblong_image_is_refused():
    with pytest.raises(Fddb360Error, match=r"30 × 20 pixels\. Crop it"):
        fisheye(noise(30, 20))
