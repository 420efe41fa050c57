"""Labels that a border or a lens's field cuts."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets.geometry.objects import Objects
from fddb360_datasets.geometry.polygons import polygon_area
from fddb360_datasets.lenses.camera import Camera


def shaped(*polygons):
    polygons = [np.array(polygon, float) for polygon in polygons]
    boxes = [[*polygon.min(axis=0), *np.ptp(polygon, axis=0)] for polygon in polygons]
    return Objects(np.array(boxes), segments=[[polygon] for polygon in polygons])


def in_disc(points):
    """A lens that changes nothing, and sees 100 pixels around (100, 100)."""
    return np.where(np.hypot(*(points - 100).T)[:, None] <= 100, points, np.nan)


def test_a_cut_object_is_bounded_by_the_part_that_shows():
    triangles = shaped([[0, 0], [40, 0], [0, 40]], [[0, 0], [5, 0], [0, 5]])
    moved = triangles.carried(lambda points: points - (10, 0), (100, 100))
    np.testing.assert_allclose(moved.boxes, [[0, 0, 30, 30], [0, 0, 0, 0]])
    np.testing.assert_allclose(moved.visible, [9 / 16, 0])
    assert [len(polygons) for polygons in moved.segments] == [1, 0]


def test_a_shape_around_the_whole_image_fills_it():
    moved = shaped([[-50, -50], [150, -50], [150, 150], [-50, 150]]).carried(np.copy, (100, 80))
    assert (moved.boxes.tolist(), moved.visible.round(6)) == ([[0, 0, 100, 80]], [0.2])


@given(st.floats(-30, 230), st.floats(-30, 230), st.floats(0, 7), st.sampled_from([150, 200]))
def test_boxes_and_shares_match_a_drawing_at_the_rim_and_the_border(x, y, turn, width):
    angles = turn + np.array([0, 1, 3, 4.5])
    polygon = 45 * np.stack([np.cos(angles), np.sin(angles)], axis=1) + (x, y)
    drawn = np.zeros((800, 4 * width), np.uint8)
    cv2.fillPoly(drawn, [np.rint(64 * polygon - 8).astype(np.int32)], 1, shift=4)
    drawn &= cv2.circle(np.zeros_like(drawn), (6392, 6392), 6400, 1, -1, shift=4)
    moved = shaped(polygon).carried(in_disc, (width, 200))
    assert moved.visible[0] == pytest.approx(drawn.sum() / 16 / polygon_area(polygon), abs=0.04)
    if moved.visible[0] > 0.2:
        assert moved.boxes[0] == pytest.approx(np.divide(cv2.boundingRect(drawn), 4), abs=2.5)


def test_what_a_lens_does_not_see_leaves_no_nan_but_in_plain_keypoints():
    boxes = np.array([[150.0, 80, 60, 40], [0, 0, 10, 10]])
    corners = boxes[:, None, :2] + boxes[:, None, 2:] * [[0, 0], [1, 0], [1, 1], [0, 1]]
    flagged = np.dstack([corners, np.full((2, 4), 2)])
    objects = Objects(boxes, polygons=corners, outlines=corners, keypoints=flagged)
    moved = objects.carried(in_disc, (300, 200))
    assert np.isfinite([moved.polygons, moved.outlines, moved.keypoints[..., :2]]).all()
    assert moved.keypoints[..., 2].tolist() == [[2, 0, 0, 2], [0] * 4]
    assert np.isnan(Objects(boxes, keypoints=corners).carried(in_disc, (9, 9)).keypoints[1]).all()
    bare = Objects(boxes).carried(in_disc, (300, 200))
    assert bare.boxes[0] == pytest.approx([150, 80, 50, 40], abs=0.2)
    assert bare.visible == pytest.approx([0.89, 0], abs=0.02)


def test_a_polygon_gains_points_only_where_it_bends():
    square = shaped([[20, 20], [380, 20], [380, 380], [20, 380]])
    assert len(square.carried(lambda points: 2 * points, (800, 800)).segments[0][0]) == 4
    window = Camera.ideal("equidistant", size=(400, 400)).window((0, 0, 1), 130, (400, 400))
    bent = square.carried(window.to_frame, window.frame_size)
    (polygon,) = bent.segments[0]
    edge = window.to_frame(np.linspace((20, 20), (380, 20), 99))
    gaps = [cv2.pointPolygonTest(polygon.astype(np.float32), point, True) for point in edge]
    assert np.abs(gaps).max() < 0.3
    counts = []
    for _ in range(5):
        bent = bent.carried(window.to_flat, window.size).carried(window.to_frame, (400, 400))
        counts.append(len(bent.segments[0][0]))
    assert counts[1] == counts[-1] < 200
