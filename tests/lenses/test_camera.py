import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets import Fddb360Error
from fddb360_datasets.lenses.camera import Camera
from tests.lenses import measures

K = [[300, 1.5, 482], [0, 310, 317], [0, 0, 1]]
D = [-0.04, 0.01, -0.002, 0.0003]
TURNS_BACK = [-0.2, 0, 0, 0]  # at 74° off the axis


def lens(**options):
    return Camera.from_opencv(K, D, (960, 640), **options)


@pytest.mark.parametrize(
    "model, radius",
    [
        ("equidistant", 60 / 90),
        ("equisolid", 0.5 / 0.5**0.5),
        ("stereographic", 3**-0.5),
        ("orthographic", 3**0.5 / 2),
    ],
)
def test_ideal_projections(model, radius):
    camera = Camera.ideal(model, 180, (1000, 600), disc=(480, 310, 400))
    pixels = camera.project(measures.rays_at(np.radians([0, 60, 90]), np.radians([0, 90, 180])))
    np.testing.assert_allclose(
        pixels, [[480, 310], [480, 310 + 400 * radius], [80, 310]], atol=1e-3
    )
    np.testing.assert_allclose(camera.radius(pixels), [0, radius, 1], atol=1e-5)


@given(st.lists(st.floats(-0.01, 0.03), min_size=4, max_size=4))
def test_kannala_brandt_agrees_with_opencv_and_comes_back(distortion):
    camera = Camera.from_opencv(K, distortion, (960, 640))
    assert measures.opencv_error(K, distortion, camera) < 0.01
    assert measures.round_trip_error(camera) < 0.01


@given(st.sampled_from(["equidistant", "equisolid", "stereographic"]), st.floats(30, 340))
def test_rays_come_back_over_the_whole_field(model, fov):
    camera = Camera.ideal(model, fov, (4096, 4096))
    rays = measures.rays_at(np.radians(np.linspace(0, fov / 2, 99)), np.arange(99))
    np.testing.assert_allclose(camera.unproject(camera.project(3 * rays)), rays, atol=1e-7)


def test_a_ray_past_90_degrees_stays_on_its_side():
    angle = np.radians(100)
    radius = angle * np.polyval([*D[::-1], 1], angle**2)
    pixel = lens(fov=210).project(measures.rays_at(angle, 0))
    np.testing.assert_allclose(pixel, [482.5 + 300 * radius, 317.5], atol=1e-3)


def test_what_the_lens_does_not_see():
    camera, rays = lens(fov=170), [[1, 0, 0], [0, 0, -1], [0, 1, 0.2], [1, 0, 0.2]]
    assert np.isnan(camera.project(rays)).all(axis=1).tolist() == [True, True, False, False]
    assert camera.sees(rays).tolist() == [False, False, False, True]  # the frame cuts the third
    assert np.isnan(camera.unproject([0, 0])).all()
    assert camera.project([]).shape == (0, 2)


def test_the_default_field_ends_at_the_corners_or_where_the_polynomial_turns():
    full = Camera.from_opencv(np.multiply(K, [1.5, 1.5, 1]), D, (960, 640))
    assert full.radius([[0, 0], [960, 0], [0, 640], [960, 640]]).max() == pytest.approx(1, 0.002)
    turning = Camera.from_opencv(K, TURNS_BACK, (960, 640))
    assert turning.fov == pytest.approx(2 * np.degrees(0.6**-0.5), abs=0.05)


@pytest.mark.parametrize("size", [(1080, 1080), (1920, 1080)])
@pytest.mark.parametrize("across_the_height, default", [(185, 190), (220, 220)])
def test_the_default_field_leaves_out_the_dark_around_a_disc(size, across_the_height, default):
    focal, (x, y) = 1080 / np.radians(across_the_height), np.divide(size, 2) - 0.5
    camera = Camera.from_opencv([[focal, 0, x], [0, focal, y], [0, 0, 1]], [0] * 4, size)
    assert camera.fov == pytest.approx(default, abs=0.11)


def test_resizing_scales_pixels_about_the_corner():
    ray = [0.3, -0.5, 1]
    np.testing.assert_allclose(lens().resized((480, 320)).project(ray), lens().project(ray) / 2)
    assert Camera.ideal("equisolid", size=(1920, 1080)).resized((854, 480)).size == (854, 480)


@pytest.mark.parametrize("camera", [lens(mount=-20), Camera.ideal("equidistant", 360)])
def test_a_camera_survives_json_and_pickle(camera):
    assert Camera.from_dict(json.loads(json.dumps(camera.to_dict()))) == camera
    assert pickle.loads(pickle.dumps(camera)) == camera


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: Camera.from_opencv(K, [*D, 0], (960, 640)), "pinhole"),
        (lambda: Camera.from_opencv(K, D[:3], (960, 640)), "4 numbers"),
        (lambda: Camera.from_opencv(K, [np.nan] * 4, (960, 640)), "finite"),
        (lambda: Camera.from_opencv(np.transpose(K), D, (960, 640)), "Transpose"),
        (lambda: Camera.from_opencv(K, D, (640, 960)), "width, then the height"),
        (lambda: Camera.from_opencv(K, D, (480, 320)), "principal point"),
        (lambda: Camera.from_opencv(K, D, (1440, 960)), "about 964 × 634"),
        (lambda: Camera.from_opencv(K / np.c_[[960, 640, 1]], D, (960, 640)), "in pixels"),
        (lambda: Camera.from_opencv(K, TURNS_BACK, (960, 640), fov=180), "fov=147 or less"),
        (lambda: lens(fov=3.14), "degrees"),
        (lambda: lens(mount="floor"), "wall, ceiling, table"),
        (lambda: lens().resized((960, 540)), "another shape"),
        (lambda: lens().resized((0, 0)), "from 1 to"),
        (lambda: lens().project([[1, 2]]), "N × 3"),
        (lambda: lens().window((0, 0, 0), 90, (8, 8)), "direction"),
        (lambda: lens().window((0, 0, 1), 180, (8, 8)), "between 0 and 180"),
        (lambda: Camera.ideal("pinhole"), "equisolid"),
        (lambda: Camera.ideal("orthographic", 190), "at most 180"),
        (lambda: Camera.ideal("equidistant", disc=(0.5, 0.5, 0.5)), "in pixels"),
        (lambda: Camera.from_dict({"model": "equidistant"}), "no coefficients"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(Fddb360Error, match=message):
        mistake()


@pytest.mark.parametrize("name", measures.CALIBRATIONS)
def test_real_cameras_come_back_over_their_field(shared_data, name):
    assert measures.round_trip_error(measures.real_camera(shared_data, name)) < 0.01


def test_real_cameras_agree_with_their_libraries(shared_data):
    name = "opencv-json/calibration.json"
    given = json.loads((shared_data / "cameras" / name).read_text())
    camera = measures.real_camera(shared_data, name)
    assert measures.opencv_error(given["K"], given["D"], camera) < 0.01
    name = "ocamcalib/calib_results_0.txt"
    camera = measures.real_camera(shared_data, name)
    assert measures.ocamcalib_error(shared_data / "cameras" / name, camera) < 0.01


@pytest.mark.slow
def test_points_and_labels_need_neither_numba_nor_opencv():
    script = """
import sys, numpy as np
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.geometry.objects import Objects
window = Camera.ideal("equidistant").window((1, 0, 1), 60, (99, 99))
Objects(np.ones((1, 4))).carried(window.to_frame, window.frame_size)
assert not {"numba", "cv2"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
