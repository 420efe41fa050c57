import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from fddb360_datasets import Fddb360Error, fisheye, widen
from tests.recipes.scenes import noise, scene


def test_a_wide_photo_gets_a_margin_on_each_side(photo):
    wide = widen(photo, [[30, 20, 0, 100, 80]])
    assert wide.image.shape == (200, 336, 3)
    assert (wide.image[:, 48:288] == photo).all()
    assert wide.boxes.tolist() == [[118, 60, 60, 40]]
    assert wide.ellipses.tolist() == [[30, 20, 0, 148, 80]]


def test_a_narrow_photo_stands_twice_with_its_faces():
    photo = scene(149, 200)
    wide = widen(photo, [[30, 20, 0, 100, 80, 1]])
    assert wide.photo_lefts == (0, 209)
    assert (wide.image[:, :149] == photo).all()
    assert (wide.image[:, 209:] == photo).all()
    assert wide.boxes.tolist() == [[70, 60, 60, 40], [279, 60, 60, 40]]


def test_three_by_four_is_not_narrow():
    assert widen(scene(150, 200)).photo_lefts == (30,)


def test_the_seed_changes_the_margins_and_no_box(photo, ellipses):
    first, again, other = (widen(photo, ellipses, seed) for seed in (0, np.int64(0), -(2**70) + 1))
    assert (first.image == again.image).all()
    assert (first.image != other.image).any()
    assert (first.boxes == other.boxes).all()


@given(st.integers(1, 90), st.integers(1, 90))
@example(1, 1)
@example(4096, 1)
@example(3, 4096)
def test_any_size_is_widened_and_a_flat_photo_stays_flat(width, height):
    wide = widen(np.full((height, width, 3), (200, 120, 7), np.uint8))
    assert wide.image.shape == (height, len(wide.photo_lefts) * width + 2 * round(width / 5), 3)
    assert (wide.image == (200, 120, 7)).all()


@pytest.mark.parametrize("function", [widen, fisheye])
def test_how_an_image_lies_in_memory_does_not_matter(function):
    plain = noise(60, 60).copy()
    expected = function(plain).image
    reversed_twice = plain[..., ::-1].copy()[..., ::-1]
    for image in (noise(60, 60), np.asfortranarray(plain), reversed_twice, Image.fromarray(plain)):
        assert (function(image).image == expected).all()
    assert (plain == noise(60, 60)).all()


@pytest.mark.parametrize("function", [widen, fisheye])
@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((9, 9), np.uint8), r"shape \(9, 9\). Convert a grey"),
        (np.zeros((9, 9, 4), np.uint8), "RGBA"),
        (np.zeros((3, 9, 9), np.uint8), "channels last"),
        (np.zeros((9, 9, 3)), "uint8, not float64"),
        (np.zeros((0, 0, 3), np.uint8), "0 × 0 pixels"),
        (np.broadcast_to(np.uint8(0), (10**6, 10**6, 3)), "from 1 to 4096"),
        ("photo.jpg", "not str"),
        (None, "not NoneType"),
    ],
)
def test_bad_images_are_refused(function, image, message):
    with pytest.raises(Fddb360Error, match=message):
        function(image)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[10, 10, 40, 40]],), "N × 5 numbers"),
        (([[10, 0, 0, 40, 40]],), r"ellipses\[0\] has an axis of 0"),
        (([[10, 10, np.nan, 40, 40]],), "NaN"),
        (([], 0.5), "seed= takes a whole number"),
    ],
)
def test_bad_ellipses_and_seeds_are_refused(photo, arguments, message):
    with pytest.raises(Fddb360Error, match=message):
        widen(photo, *arguments)
