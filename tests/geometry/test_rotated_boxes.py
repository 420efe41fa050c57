import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets.geometry.boxes import box_angles, fitted_rotated, rotated_corners
from fddb360_datasets.geometry.objects import Objects
from fddb360_datasets.geometry.polygons import corners_of, rotated_boxes

sides = st.floats(1, 100)


@given(sides, sides, st.floats(-179, 179))
def test_a_rotated_box_is_fitted_back_from_its_corners(width, height, degrees):
    box = np.array([[30, 40, width, height, degrees]])
    corners = rotated_corners(box)
    radians = box_angles(corners[:, 1] - corners[:, 0], corners[:, 3] - corners[:, 0])
    assert fitted_rotated(corners[0], np.zeros(4, int), radians) == pytest.approx(box, abs=1e-9)


def test_a_sheared_box_follows_its_longer_side():
    level, slanted = np.array([[1.0, 0]]), np.array([[-1.0, 1]])  # the second leans by 45°
    assert np.degrees(box_angles(100 * level, slanted)) == pytest.approx(0, abs=0.1)
    assert np.degrees(box_angles(level, 100 * slanted)) == pytest.approx(45, abs=0.1)


def test_an_object_with_no_rotated_box_gets_one_from_its_own_shapes():
    own, mask = rotated_corners(np.array([[50.0, 50, 40, 10, 120], [20, 30, 10, 30, 25]]))
    upright = [[1, 2], [4, 2], [4, 6], [1, 6]]
    corners = np.stack([own, np.nan * own, np.nan * own])
    objects = Objects(np.tile([1.0, 2, 3, 4], (3, 1)), polygons=corners, segments=[[], [], [mask]])
    np.testing.assert_allclose(corners_of(objects), [own, upright, upright])
    np.testing.assert_allclose(rotated_boxes(objects), [own, upright, mask], atol=1e-3)
