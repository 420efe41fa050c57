import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets import Fddb360Error
from fddb360_datasets.lenses.camera import Camera
from tests.lenses import measures

K, D = [[34, 0.5, 49], [0, 36, 38], [0, 0, 1]], [-0.04, 0.01, -0.002, 0.0003]
cameras = st.sampled_from(
    [
        Camera.ideal("equidistant", 360, (80, 80)),
        Camera.ideal("orthographic", 180, (96, 64), mount="ceiling"),
        Camera.ideal("stereographic", 220, (96, 64), disc=(44, 30, 45), mount=30),
        Camera.from_opencv(K, D, (100, 76), mount="table"),
    ]
)
directions = st.builds(measures.rays_at, st.floats(0, np.pi), st.floats(0, 7))
sizes = st.tuples(st.integers(1, 90), st.integers(1, 90))
windows = st.builds(
    Camera.window, cameras, directions, st.floats(20, 130), sizes, st.floats(0, 360)
)


def texture(size, blur=1.0):
    noise = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    return cv2.GaussianBlur(noise, (0, 0), blur)


@given(windows)
def test_points_come_back(window):
    points = measures.centres(window.size)
    in_frame = window.to_frame(points)
    seen = ~np.isnan(in_frame[..., 0])
    np.testing.assert_allclose(window.to_flat(in_frame)[seen], points[seen], atol=1e-4)


@given(windows)
def test_a_paste_covers_its_own_pixels_and_leaves_the_others(window):
    frame = np.full((*window.frame_size[::-1], 3), 7, np.uint8)
    covered = window.paste_into(frame, np.full((*window.size[::-1], 3), (255, 100, 0), np.uint8))
    flat = window.to_flat(measures.centres(window.frame_size))
    inside = ((flat > 0) & (flat < window.size)).all(axis=-1).view(np.uint8)
    core = cv2.erode(inside, np.ones((5, 5)), borderValue=0) > 0
    assert covered[core].all()
    assert (frame[core] == (255, 100, 0)).all()
    border = window.camera.project(window.rays(window.border()), clamp=True)
    cv2.polylines(inside, [border.astype(np.int32)], False, 1)
    far = cv2.dilate(inside, np.ones((5, 5))) == 0
    assert (frame[far] == 7).all()
    assert not covered[far].any()


@given(windows)
def test_a_mask_takes_the_label_under_each_centre(window):
    labels = np.arange(1, np.prod(window.size) + 1).reshape(window.size[::-1]) * 10**6
    labels[: len(labels) // 3] = 0
    flat = np.nan_to_num(window.to_flat(measures.centres(window.frame_size)), nan=-1)
    x, y = np.moveaxis(np.floor(flat).clip(-1, window.size).astype(int) + 1, -1, 0)
    clear = (abs(flat - flat.round()) > 0.02).all(axis=-1) | (flat < 0).any(axis=-1)
    clear &= abs(window.camera.radius(measures.centres(window.frame_size)) - 1) > 0.01
    assert (window.paste_mask(labels) == np.pad(labels, 1)[y, x])[clear].all()


@pytest.mark.parametrize("side", [24, 64, 128, 256, 600])  # from enlarged to a ninth
@pytest.mark.parametrize("direction", [(0.1, 0, 1), (1, 1, 0.4)])
def test_pasting_is_antialiased(side, direction):
    window = Camera.ideal("equisolid", 190, (128, 112)).window(direction, 90, (side, side), 20)
    photo = texture(window.size)
    reference = measures.supersampled(photo, window.to_flat, window.frame_size)
    frame = np.zeros((112, 128, 3), np.uint8)
    covered = window.paste_into(frame, photo)
    assert measures.decibels(frame[covered], reference[covered]) > 40


@pytest.mark.parametrize("side", [24, 48, 96, 160])
@pytest.mark.parametrize("direction", [(0.1, 0, 1), (1, 1, 0.4)])
def test_cutting_is_antialiased(side, direction):
    window = Camera.ideal("equisolid", 190, (256, 200), disc=(128, 100, 125)).window(
        direction, 80, (side, side)
    )
    frame = texture(window.frame_size)
    reference = measures.supersampled(frame, window.to_frame, window.size)
    assert measures.decibels(window.cut(frame), reference) > 40


@given(windows)
def test_a_cut_is_black_only_where_the_camera_does_not_see(window):
    picture = window.cut(np.full((*window.frame_size[::-1], 3), 200, np.uint8))
    seen = window.camera.sees(window.rays(measures.centres(window.size))).view(np.uint8)
    assert (picture[cv2.erode(seen, np.ones((5, 5)), borderValue=0) > 0] == 200).all()
    assert not picture[cv2.erode(1 - seen, np.ones((5, 5)), borderValue=0) > 0].any()


@pytest.mark.parametrize(
    "mount, direction, head",
    [
        ("wall", (1, 0, 1), (0, -1)),
        ("ceiling", (1, 0, 1), (1, 0)),
        ("ceiling", (0, 1, 1), (0, 1)),
        ("table", (1, 0, 1), (-1, 0)),
        ("ceiling", (0, 0, 1), (0, -1)),
        (-45, (0, 1, 0.1), (0, 1)),  # past the point below the camera
    ],
)
def test_windows_are_upright_and_not_mirrored(mount, direction, head):
    window = Camera.ideal("equidistant", mount=mount).window(direction, 60, (100, 100))
    steps = window.to_frame([[50, 49.9], [50.1, 50]]) - window.to_frame([50, 50])
    steps /= np.linalg.norm(steps, axis=1, keepdims=True)
    np.testing.assert_allclose(steps, [head, (-head[1], head[0])], atol=0.01)


def test_a_window_pickles_without_its_maps():
    window, frame = (
        Camera.ideal("equidistant", size=(64, 64)).window((0, 0, 1), 60, (99, 99)),
        texture((64, 64)),
    )
    picture, pickled = window.cut(frame), pickle.dumps(window)
    assert len(pickled) < 1000
    assert np.array_equal(pickle.loads(pickled).cut(frame), picture)


def test_images_that_do_not_fit_are_refused():
    window = Camera.ideal("equidistant", size=(64, 64)).window((0, 0, 1), 60, (20, 10))
    for mistake, message in [
        (lambda: window.cut(texture((32, 32))), "camera.resized"),
        (lambda: window.paste(texture((10, 20))), r"\(10, 20, 3\)"),
        (lambda: window.paste(texture((20, 10)) / 255), "uint8"),
        (lambda: window.paste_mask(np.ones((20, 10))), "does not fit"),
        (lambda: window.paste_into(texture((64, 64))[::-1], texture((20, 10))), "contiguous"),
    ]:
        with pytest.raises(Fddb360Error, match=message):
            mistake()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["board-1.png", "board-2.png"])
def test_a_real_board_is_flat_in_its_window(shared_data, name):
    camera = measures.real_camera(shared_data, "opencv-json/calibration.json")
    frame = cv2.imread(str(shared_data / "cameras/opencv-json" / name))
    assert measures.board_error(camera, frame) < 1.5


@pytest.mark.slow
@pytest.mark.parametrize("name", measures.PANORAMAS)
def test_a_real_scene_lands_where_the_camera_would_see_it(shared_data, name):
    assert measures.panorama_decibels(shared_data, name) > 35


@pytest.mark.slow
def test_a_real_photo_shrunk_fourfold_is_antialiased(shared_data):
    photo = cv2.imread(str(measures.coco_photos(shared_data)[0][0]["path"]))
    camera = Camera.ideal("equidistant", size=(400, 400)).cropped((180, 120, 200, 160), (200, 160))
    window = camera.window((1, 0, 1.2), 65, photo.shape[1::-1])
    reference = measures.supersampled(photo, window.to_flat, window.frame_size)
    assert measures.decibels(window.paste(photo), reference) > 40
