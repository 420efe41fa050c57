"""`through_lens` with a camera, and `find_disc`."""

import pickle

import cv2
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image

from fddb360_datasets import Camera, Detector, Fddb360Error, find_disc, load_detector, through_lens
from fddb360_datasets.detection.datasets import detect
from fddb360_datasets.geometry.boxes import overlaps
from fddb360_datasets.lenses.covering import covering_windows
from fddb360_datasets.lenses.panorama import Panorama
from tests.detection.blobs import find, find_in_batch, ray, scene

pytestmark = pytest.mark.slow  # the first call loads compiled kernels

CEILING = Camera.ideal("equidistant", 180, (256, 256), mount="ceiling")
CAMERAS = [
    CEILING,
    Camera.ideal("equisolid", 200, (256, 256), mount="wall"),
    Camera.ideal("stereographic", 180, (256, 256), mount=-35),
]
FOVS = st.sampled_from([None, 360])


def bounds(frame):
    return np.array([cv2.boundingRect((frame.max(axis=2) > 160).view(np.uint8))], float)


@settings(max_examples=60)
@given(st.sampled_from(CAMERAS), FOVS, st.floats(0, 75), st.floats(0, 360), st.floats(12, 60))
def test_an_object_is_found_once_wherever_it_is(camera, fov, off_axis, turn, degrees):
    frame = scene(camera, [(ray(off_axis, turn), (degrees * 0.7, degrees), "red")])
    found = through_lens(find, camera, window_fov=fov)(frame)
    assert found.classes.tolist() == ["red"]
    # Near a pole the panorama fans a large object out, which loosens its box.
    near_pole = abs(np.degrees(np.arcsin(ray(off_axis, turn) @ camera.down))) + degrees / 2 > 65
    assert overlaps(found.rows, bounds(frame))[0, 0] > (0.45 if near_pole else 0.65)


@settings(max_examples=60)
@given(st.sampled_from(CAMERAS), FOVS, st.floats(0, 70), st.floats(0, 360), st.floats(15, 35))
def test_a_rotated_box_stands_as_its_object_does(camera, fov, off_axis, turn, degrees):
    direction = ray(off_axis, turn)
    assume(abs(direction @ camera.down) < np.sin(np.radians(70)))
    frame = scene(camera, [(direction, (degrees / 3, degrees), "red")])
    (rotated,) = through_lens(find, camera, window_fov=fov)(frame).rotated
    top, bottom = camera.window(direction, degrees, (2, 2)).to_frame([[1, 0], [1, 2]])
    x, y = bottom - top
    assert abs((rotated[4] - np.degrees(np.arctan2(-x, y)) + 180) % 360 - 180) < 3
    if abs(direction @ camera.down) < np.sin(np.radians(50)):  # the panorama holds its middle
        assert rotated[3] == pytest.approx(np.hypot(x, y), rel=0.2)


@pytest.mark.parametrize("azimuth", [30, 45, 135, 180])
def test_an_object_from_the_panorama_into_the_pole_keeps_its_width_and_length(azimuth):
    frame = scene(CEILING, [(ray(30, azimuth - 90), (10, 44), "red")])
    ((*_, width, height, _),) = through_lens(find, CEILING)(frame).rotated
    assert height == pytest.approx(44 * 256 / 180, rel=0.1)
    assert width < 0.45 * height  # at 45°, the pole's own box is as wide as it is long


def test_a_tiles_second_guess_does_not_stretch_an_object_that_reaches_into_the_pole():
    frame = scene(CEILING, [(ray(36, -90), (14, 40), "red")])

    def guesses_twice(images):
        found = find_in_batch(images)
        x, y, width, height = found[0][0]["bbox"]
        found[0].append(found[0][0] | {"bbox": [x, y - 30, width, height + 30], "score": 0.7})
        return found

    found = through_lens(Detector(guesses_twice, "twice", batched=True), CEILING)(frame)
    assert len(found) == 1 and found.rotated[0, 3] == pytest.approx(40 * 256 / 180, rel=0.1)


def test_a_part_in_a_tile_yields_to_the_likelier_whole_at_the_pole():
    frame = scene(CEILING, [(ray(28, -90), (14, 40), "red")])

    def misses_the_legs(images):
        found = find_in_batch(images)
        for part in (each for tile in found[:-1] for each in tile):
            part.update(bbox=part["bbox"] * (1, 1, 1, 0.7), score=0.8)
        return found

    found = through_lens(Detector(misses_the_legs, "torso", batched=True), CEILING)(frame)
    assert len(found) == 1 and found.rotated[0, 3] == pytest.approx(40 * 256 / 180, rel=0.1)


def test_the_piece_of_an_object_that_another_tile_holds_is_not_reported():
    def one_box(images):  # at the right edge of the first tile, which the second shows whole
        height, width = images[0].shape[:2]
        return [[[width - 10, height / 2, 10, 10, 1]]] + [None] * (len(images) - 1)

    assert not len(
        through_lens(Detector(one_box, "one", batched=True), CEILING)(scene(CEILING, []))
    )


def in_tiles(camera, *rows):
    """What `through_lens` makes of these rows in the first tiles, which are 160 pixels wide."""

    def answer(images):
        return [*rows, *[None] * (len(images) - len(rows))]

    detector = through_lens(Detector(answer, "rows", batched=True), camera, window_side=160)
    return detector(np.zeros((256, 256, 3), np.uint8))


def test_a_weak_box_that_fits_better_does_not_leave_a_strong_one_as_a_second_object():
    first, second = [[124, 40, 30, 60, 0.95]], [[14, 50, 30, 60, 0.9], [4, 40, 30, 60, 0.6]]
    assert in_tiles(CEILING, first, second).scores.tolist() == [0.95, 0.6]


def test_in_a_crowd_the_boxes_that_overlap_most_are_one_object():
    first = [[122, 40, 20, 60, 0.99], [134, 40, 20, 60, 0.96]]
    second = [[2, 40, 20, 60, 0.97], [14, 40, 20, 60, 0.98]]
    found = in_tiles(CEILING, first, second)
    assert found.directions[:, 0] == pytest.approx([26, 32], abs=0.5)


@pytest.mark.parametrize("score", [1, 0, -1])
def test_among_equal_scores_overlap_decides(score):
    first = [[122, 40, 20, 60, score], [134, 40, 20, 60, score]]
    found = in_tiles(CEILING, first, [[14, 40, 20, 60, score], [26, 40, 20, 60, score]])
    assert sorted(found.directions[:, 0]) == pytest.approx([26, 32, 38], abs=0.5)


@pytest.mark.parametrize("azimuth", [0, 4, 40])  # the first strip's middle is at 4°
def test_neighbours_that_a_smaller_strip_takes_for_one_stay_apart(azimuth):
    frame = scene(CEILING, [(ray(75, azimuth - 90 + side), (5, 12), "red") for side in (-4, 4)])

    def blurs_the_smallest_strip(images):
        images[-2] = cv2.dilate(images[-2], np.ones((1, 3)))
        return find_in_batch(images)

    detector = Detector(blurs_the_smallest_strip, "blurs", batched=True, any_size=True)
    found = through_lens(detector, CEILING)(frame)
    assert sorted(found.directions[:, 0] - azimuth) == pytest.approx([-4, 4], abs=1)


def test_an_object_that_the_pole_misses_is_not_lost_in_its_neighbours_box_there():
    frame = scene(CEILING, [(ray(33, -48), (9, 38), "red"), (ray(33, -26), (9, 30), "red")])

    def misses_one_at_the_pole(images):
        *tiles, pole = find_in_batch(images)
        return [*tiles, [max(pole, key=lambda each: each["bbox"][2:].prod())]]

    found = through_lens(Detector(misses_one_at_the_pole, "misses", batched=True), CEILING)(frame)
    assert sorted(found.directions[:, 0]) == pytest.approx([42, 64], abs=3)


def test_an_object_that_both_tiles_seem_to_cut_is_not_lost():
    found = in_tiles(CEILING, [[126, 80, 34, 50, 0.9]], [[0, 80, 34, 50, 0.3]])
    assert found.scores.tolist() == [0.9]


def test_the_tile_that_shows_more_of_an_object_gives_its_score():
    found = in_tiles(CEILING, [[150, 40, 10, 20, 0.9]], [[30, 40, 20, 20, 0.1]])
    assert found.scores.tolist() == [0.1]


@pytest.mark.parametrize(("fov", "length"), [(None, 62), (50, 62), (360, 52)])
@pytest.mark.parametrize("turn", range(0, 360, 50))
def test_a_large_object_around_the_pole_is_found_once(fov, length, turn):
    frame = scene(CEILING, [(ray(3, turn), (34, length), "red")])
    found = through_lens(find, CEILING, window_fov=fov)(frame)
    assert len(found) == 1 and overlaps(found.rows, bounds(frame))[0, 0] > 0.9


@settings(max_examples=40)
@given(st.sampled_from([None, 50]), st.floats(45, 65), st.floats(0, 360), st.floats(12, 40))
def test_large_neighbours_stay_apart(fov, off_axis, turn, width):
    left, right = CEILING.window(ray(off_axis, turn), width + 6, (2, 2)).rays([[0, 1], [2, 1]])
    frame = scene(CEILING, [(left, (width, 40), "red"), (right, (width, 40), "red")])
    assert len(through_lens(find, CEILING, window_fov=fov)(frame)) == 2


@settings(max_examples=40)
@given(st.floats(45, 75), st.floats(0, 360), st.floats(10, 30), st.integers(0, 2**16))
def test_an_object_whose_boxes_jitter_has_one_high_score(off_axis, turn, degrees, seed):
    random = np.random.default_rng(seed)

    def jittering(image):
        boxes = np.reshape([each["bbox"] for each in find(image)], (-1, 4))
        scores = random.uniform((0.8, 0.05, 0.05), (1, 0.7, 0.7), (len(boxes), 3))
        boxes = boxes.repeat(3, axis=0)
        shifts = random.uniform(-0.1, 0.1, boxes.shape) * np.tile(boxes[:, 2:], 2)
        return boxes + shifts, scores.ravel()

    frame = scene(CEILING, [(ray(off_axis, turn), (degrees * 0.7, degrees), "red")])
    assert (through_lens(jittering, CEILING)(frame).scores >= 0.8).sum() == 1


def test_an_object_that_no_window_holds_is_put_together():
    frame = scene(CEILING, [(ray(45, 10), (110, 25), "red")])
    found = through_lens(find, CEILING)(frame)
    assert len(found) == 1 and overlaps(found.rows, bounds(frame))[0, 0] > 0.55


@given(st.floats(20, 70), st.floats(0, 360))
def test_neighbours_stay_apart_and_so_do_classes_in_one_place(off_axis, turn):
    window = CEILING.window(ray(off_axis, turn), 14, (2, 2))
    left, right = window.rays([[0, 1], [2, 1]])
    blobs = [(left, (10, 16), "red"), (right, (10, 16), "red"), (left, (10, 16), "blue")]
    found = through_lens(find, CEILING)(scene(CEILING, blobs))
    assert sorted(found.classes) == ["blue", "red", "red"]


@pytest.mark.parametrize("azimuth", [0, 50, 90, 170, -110])
def test_under_a_ceiling_a_rotated_box_points_outward(azimuth):
    frame = scene(CEILING, [(ray(50, azimuth - 90), (10, 30), "red")])
    found = through_lens(find, CEILING)(frame)
    (*_, width, height, degrees), direction = found.rotated[0], found.directions[0]
    assert direction == pytest.approx([azimuth, -40], abs=1)
    assert degrees == pytest.approx(azimuth, abs=1)
    assert height == pytest.approx(30 * 256 / 180, rel=0.1) and width < height / 2


def test_a_doubtful_box_does_not_give_an_object_its_shape():
    frame = scene(CEILING, [(ray(60, 0), (12, 16), "red")])

    def unsure_in_one_tile(images):
        found = find_in_batch(images)
        seen, *others = np.flatnonzero([len(each) for each in found])
        assert others
        (x, y, width, height), label = found[seen][0]["bbox"], "red"
        found[seen] = [{"bbox": [x, y, width, height * 1.7], "score": 0.7, "category_id": label}]
        return found

    found = through_lens(Detector(unsure_in_one_tile, "unsure", batched=True), CEILING)(frame)
    assert len(found) == 1 and overlaps(found.rows, bounds(frame))[0, 0] > 0.8


def test_on_a_wall_azimuth_runs_right_and_elevation_up():
    camera = CAMERAS[1]
    found = through_lens(find, camera)(scene(camera, [((1, -(2**0.5), 1), (15, 15), "red")]))
    assert found.directions[0] == pytest.approx([45, 45], abs=1)


@given(
    st.floats(100, 240),
    st.sampled_from([None, 40, 70, 120, 360]),
    st.floats(-90, 90),
    st.booleans(),
)
def test_the_windows_cover_all_that_the_camera_sees(fov, window_fov, mount, cut):
    disc = (200, 120, 190 if cut else 120)
    camera = Camera.ideal("equidistant", fov, (400, 240), disc=disc, mount=mount)
    pixels = np.random.default_rng(0).uniform(0, camera.size, (2000, 2))
    pixels = pixels[camera.radius(pixels) <= 1]
    windows = covering_windows(camera, window_fov, 100)
    flat = np.array([each.to_flat(pixels) / each.size for each in windows])
    assert ((flat >= 0) & (flat <= 1)).all(axis=2).any(axis=0).all()


@pytest.mark.parametrize("mount", range(-90, 91, 15))
def test_a_function_gets_at_most_seven_tiles_of_one_size_and_about_square(mount):
    windows = covering_windows(Camera.ideal("equidistant", 180, mount=mount))
    ((width, height),) = {window.size for window in windows}
    assert len(windows) <= 7 and 0.74 < width / height < 1.34


def test_what_the_frame_does_not_see_gets_no_window():
    narrow = Camera.ideal("equidistant", 70, (256, 256), mount="wall")
    assert len(covering_windows(narrow)) == 1


def test_a_detector_of_any_size_gets_whole_strips_unless_tiles_are_asked_for():
    def widest(**options):
        shapes = []
        detector = Detector(lambda image: shapes.append(image.shape), "shapes", any_size=True)
        through_lens(detector, CEILING, window_side=100, **options)(scene(CEILING, []))
        return max(width for _, width, _ in shapes)

    assert 400 < widest() < 440 and widest(window_fov=60) == 100
    assert not load_detector("cascade").any_size  # it shrinks a large image


@given(st.sampled_from(CAMERAS), st.floats(-3, 3), st.floats(-1, 0.5))
def test_a_panorama_is_a_window(camera, left, top):
    window = Panorama(camera, (left, top), 60, (120, 90))
    points = np.random.default_rng(0).uniform(0, window.size, (50, 2))
    points = points[camera.sees(window.rays(points))]
    assert window.to_flat(window.to_frame(points)) == pytest.approx(points, abs=0.01)
    ramps = np.dstack(np.meshgrid(np.arange(120), np.arange(90))).astype(np.float32)
    pasted = window.paste(ramps)
    mask = np.pad(np.ones((80, 110), np.float32), 5)
    inner = window.cut(window.paste_mask(mask)) == 1
    assert abs(window.cut(pasted) - ramps)[inner].max(initial=0) < 0.6


def test_a_batched_detector_gets_all_windows_at_once():
    calls, frame = [], scene(CEILING, [(ray(40, 20), (20, 20), "green")])

    def batch(images):
        calls.append(len(images))
        return find_in_batch(images)

    found = through_lens(Detector(batch, "batch", batched=True), CEILING)(frame)
    assert calls == [len(covering_windows(CEILING))]
    assert np.array_equal(found, through_lens(find, CEILING)(frame))
    with pytest.raises(Fddb360Error, match=r"found 1 results for \d+ images"):
        through_lens(Detector(lambda images: [None], "short", batched=True), CEILING)(frame)


def test_nothing_found_and_boxes_outside_the_field_give_empty_results():
    for output in (None, [[-50, -50, 10, 10, 1]], [[5, 5, 0, 0, 1]]):
        found = through_lens(lambda image, output=output: output, CEILING)(scene(CEILING, []))
        assert (found.rows.shape, found.rotated.shape) == ((0, 5), (0, 5))


@pytest.mark.parametrize(
    ("row", "slip"), [([0.2, 0.2, 0.1, 0.3, 1], "from 0 to 1"), ([60, 20, 75, 50, 1], "corners")]
)
def test_boxes_in_another_format_are_refused_before_merging_hides_them(row, slip):
    with pytest.raises(Fddb360Error, match=f"seem to be {slip}"):
        through_lens(lambda image: [row], CEILING, window_side=100)(scene(CEILING, []))


def test_a_frame_may_have_another_size_but_not_another_shape():
    detector = pickle.loads(pickle.dumps(through_lens(find, CEILING)))
    frame = scene(CEILING.resized((400, 400)), [(ray(40, 20), (20, 20), "red")])
    assert overlaps(detector(frame).rows, bounds(frame))[0, 0] > 0.85
    with pytest.raises(Fddb360Error, match="400 × 300 is another shape"):
        detector(frame[:300])


def test_small_windows_of_a_large_odd_frame_give_the_same_place():
    camera = CEILING.resized((701, 701))
    frame = scene(camera, [(ray(60, 40), (20, 20), "red")])
    found = through_lens(find, camera, window_side=128)(frame)
    assert found.boxes == pytest.approx(bounds(frame), abs=4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"camera": "equidistant:180"}, "takes a Camera"),
        ({"camera": Camera.ideal("equidistant")}, "mount of the camera is not stated"),
        ({"window_side": 300}, "go with camera="),
        ({"camera": CEILING, "window_fov": 170}, "window_fov= takes 30 to 140"),
        ({"camera": CEILING, "window_fov": 30, "window_side": 4096}, "pass the limit"),
        ({"camera": CEILING, "window_side": 1e9}, "window_side= takes"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, message):
    with pytest.raises(Fddb360Error, match=message):
        through_lens(find, **arguments)


def test_a_camera_is_refused_on_the_papers_images(demo_dataset):
    with pytest.raises(Fddb360Error, match="paper's lens"):
        detect(through_lens(find, CEILING), demo_dataset)


@pytest.mark.parametrize("name", ["cascade-lens", "cascade-unwarp"])
def test_a_lens_aware_cascade_finds_a_face_through_a_camera(demo_source, name):
    photo = np.array(Image.open(demo_source / "originalPics/demo/portrait_1.jpg"))
    camera = Camera.ideal("equidistant", 180, (640, 360), disc=(320, 180, 300), mount="ceiling")
    window = camera.window(ray(50, 0), 60, photo.shape[1::-1])
    found = through_lens(load_detector(name), camera)(window.paste(photo))
    flat = load_detector("cascade")(photo)
    x, y, width, height = flat.boxes[flat.scores.argmax()]
    assert found.rotated[0, :2] == pytest.approx(
        window.to_frame([x + width / 2, y + height / 2]), abs=8
    )
    with pytest.raises(Fddb360Error, match="already"):
        through_lens(load_detector(name))


@settings(max_examples=15)
@given(st.integers(280, 360), st.integers(160, 200), st.integers(150, 290), st.integers(0, 25))
def test_a_disc_is_found_though_cut_dark_in_places_and_stamped(x, y, radius, black):
    random = np.random.default_rng(radius)
    picture = cv2.resize(random.integers(40, 255, (9, 16, 3), np.uint8), (640, 360))
    picture[y : y + 60, :x] = black
    inside = np.hypot(*(np.indices((360, 640)).T + 0.5 - (y, x)).T) < radius
    frame = np.where(inside[..., None], picture, black) + random.normal(0, 2, (360, 640, 1))
    frame = frame.clip(0, 255).astype(np.uint8)
    cv2.putText(frame, "13:00:05", (4, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 2)
    assert find_disc(frame) == pytest.approx((x, y, radius), abs=2)


def test_a_frame_with_no_round_edge_has_no_disc():
    bars = np.pad(np.full((200, 200, 3), 150, np.uint8), ((0, 0), (80, 80), (0, 0)))
    for frame in (bars, bars * 0, bars[:1, :1], bars[:, 80:280]):
        assert find_disc(frame) is None


@pytest.mark.parametrize("stretch", [9 / 16, 3 / 4, 4 / 3, 16 / 9])
@pytest.mark.parametrize(
    "path",
    ["ceiling/images/Lunch3_000001.jpg", "street/images/camera3_A_0.png", "faces/left13.jpg"],
)
def test_a_real_frame_is_refused_once_stretched(shared_data, path, stretch):
    frame = np.array(Image.open(shared_data / "frames" / path).convert("RGB"))
    assert find_disc(frame) is not None
    with pytest.raises(Fddb360Error, match="stretched"):
        find_disc(cv2.resize(frame, None, fx=stretch, fy=1))


def test_real_discs_lie_near_their_calibrated_centres(shared_data):
    def disc(path):
        return find_disc(np.array(Image.open(shared_data / path).convert("RGB")))

    assert disc("frames/ceiling/images/Lunch3_000001.jpg") == pytest.approx([1024] * 3, abs=4)
    camera = Camera.from_file(shared_data / "cameras/opencv-json/calibration.json")
    centre = np.array(camera.matrix)[:, 2]
    assert disc("cameras/opencv-json/board-1.png")[:2] == pytest.approx(centre, abs=20)
