"""The one mover of labels."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets.geometry.boxes import bounding_boxes, ellipses_in, rotated_corners
from fddb360_datasets.geometry.objects import Objects
from fddb360_datasets.geometry.polygons import polygon_area
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.recipes.labels import shown_objects, traced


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


SIZE = 200, 150


def one_of_each(random):
    """A bare box, a rotated box, an outline, a polygon, and a mask that is smaller than its box."""
    boxes = random.uniform((25, 25, 20, 20), (120, 80, 50, 40), (5, 4)).round()
    corners, outlines = np.full((5, 4, 2), np.nan), np.full((5, 32, 2), np.nan)
    corners[1] = rotated_corners(np.array([[100, 70, 60, 20, random.uniform(0, 360)]]))[0]
    boxes[1] = bounding_boxes(corners[1])
    outlines[2] = ellipses_in(boxes)[2]
    triangle = boxes[3, :2] + boxes[3, 2:] * np.array([[0, 0], [1, 0.3], [0.2, 1]])
    mask, (x, y) = np.zeros(SIZE[::-1], bool), boxes[4, :2].astype(int)
    mask[y + 2 : y + 18, x + 3 : x + 9] = mask[y + 2 : y + 6, x + 3 : x + 19] = True
    segments, masks = [[], [], [], [triangle], []], [None, None, None, None, mask]
    return Objects(boxes, polygons=corners, outlines=outlines, segments=segments, masks=masks)


def some_window(random, most_degrees):
    """Under a ceiling camera whose frame cuts the disc."""
    camera = Camera.ideal("equidistant", 180, (600, 500), disc=(300, 250, 300), mount="ceiling")
    off_axis, around = np.radians(random.uniform(0, most_degrees)), random.uniform(0, 7)
    ray = np.sin(off_axis) * np.cos(around), np.sin(off_axis) * np.sin(around), np.cos(off_axis)
    return camera.window(ray, 70, SIZE)


def transformed(objects, window):
    return objects.carried(window.to_frame, window.frame_size)


def converted(objects, window):
    return shown_objects(
        [traced(objects, SIZE)],
        [shapely.box(0, 0, *SIZE)],
        lambda points, photos: window.to_frame(points),
        window.frame_size,
        lambda boxes: np.zeros(len(boxes)),
    )


@pytest.mark.parametrize("seed", range(20))
def test_transforms_and_conversions_give_an_object_the_same_box(seed):
    random = np.random.default_rng(seed)
    objects, window = one_of_each(random), some_window(random, 70)
    stored = converted(objects, window)
    stored = stored[~stored.ignored]
    moved = transformed(objects, window)[stored.index]
    masked = stored.index >= 3
    assert len(stored)
    np.testing.assert_allclose(stored.boxes[masked], moved.boxes[masked], atol=1 / 16)
    np.testing.assert_allclose(stored.visible[masked], moved.visible[masked], atol=1e-3)
    np.testing.assert_allclose(stored.boxes, moved.boxes, atol=0.3)


@pytest.mark.parametrize("mover", [transformed, converted])
@pytest.mark.parametrize("seed", range(20))
def test_an_objects_box_depends_on_its_own_shapes_alone(mover, seed):
    random = np.random.default_rng(seed)
    objects, window = one_of_each(random), some_window(random, 90)
    together = mover(objects, window)
    for row, field in enumerate([None, "polygons", "outlines", "segments", "masks"]):
        others = {"polygons", "outlines", "segments", "masks"} - {field}
        alone = mover(replace(objects[[row]], **dict.fromkeys(others)), window)
        among = together[together.index == row]
        np.testing.assert_allclose(alone.boxes, among.boxes, atol=1e-6)
        np.testing.assert_allclose(alone.visible, among.visible, atol=1e-6)


def test_objects_with_no_rotated_box_or_outline_get_none():
    objects = one_of_each(np.random.default_rng(0))
    moved = objects.carried(lambda points: points + 5, (300, 300))
    np.testing.assert_allclose(moved.polygons, objects.polygons + 5)
    np.testing.assert_allclose(moved.outlines, objects.outlines + 5)
    np.testing.assert_allclose(moved.boxes[:4], np.add(objects.boxes[:4], (5, 5, 0, 0)))
    np.testing.assert_allclose(moved.boxes[4], [*np.add(objects.boxes[4, :2], (8, 7)), 16, 16])
