import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets.geometry.ellipses import ellipse_boxes, ellipse_outlines
from fddb360_datasets.lenses.paper import to_disc, to_square, view_side

coordinates = st.floats(-1, 1)


@given(coordinates, coordinates)
def test_the_lens_is_the_papers_two_equations(x, y):
    u, v = x * math.sqrt(1 - y * y / 2), y * math.sqrt(1 - x * x / 2)
    squeeze = math.exp(-(u * u + v * v) / 4) / math.exp(-1 / 4)
    assert to_disc([x, y]) == pytest.approx([u * squeeze, v * squeeze])


@given(coordinates, coordinates)
def test_to_square_undoes_to_disc(x, y):
    assert to_square(to_disc([x, y])) == pytest.approx([x, y], abs=1e-7)


def test_points_past_the_rim_count_as_on_it():
    assert to_square([[0, -3], [2, 2]]) == pytest.approx(np.array([[0, -1], [1, 1]]), abs=1e-7)


def test_the_centre_keeps_its_scale():
    one_pixel = to_disc([2 / 450, 0])[0] * view_side(450) / 2
    assert one_pixel == pytest.approx(1, abs=0.002)


@given(st.floats(1, 90), st.floats(1, 90), st.floats(-4, 4))
def test_a_box_is_tight_around_its_ellipse(major, minor, angle):
    turn = np.linspace(0, 2 * np.pi, 5000)
    rim = (major * np.cos(turn) + 1j * minor * np.sin(turn)) * np.exp(1j * angle) + 100 + 120j
    expected = [rim.real.min(), rim.imag.min(), np.ptp(rim.real), np.ptp(rim.imag)]
    box = ellipse_boxes(np.array([[major, minor, angle, 100, 120]]), 300, 300)[0]
    assert box == pytest.approx(expected, abs=1e-3)


def test_a_box_is_clipped_to_the_photo():
    assert ellipse_boxes(np.array([[30.0, 20, 0, 10, 90]]), 200, 100).tolist() == [[0, 70, 40, 30]]


def test_a_positive_angle_turns_the_major_axis_downwards():
    outline = ellipse_outlines(np.array([[10, 5, math.atan2(3, 4), 50, 50]]))[0]
    assert outline[[0, 8]] == pytest.approx(np.array([[58, 56], [47, 54]]))
