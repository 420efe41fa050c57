import hashlib
import json
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from scipy.ndimage import center_of_mass

from fddb360_datasets import Fddb360Error
from fddb360_datasets.geometry.objects import Objects, Sample
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.recipes import camera_recipe
from fddb360_datasets.recipes.occlusion import shown_areas
from fddb360_datasets.recipes.placement import layouts
from fddb360_datasets.recipes.recipe import Recipe
from tests.recipes.painted import (
    BACKGROUND,
    KINDS,
    box_of,
    check_labels,
    filled,
    grown,
    painted,
    pixels_of,
)

CAMERAS = {
    "ceiling": Camera.ideal("equidistant", 180, (400, 400), mount="ceiling"),
    "wide": Camera.ideal("equisolid", 250, (440, 440), mount=-30),
    "narrow": Camera.ideal("stereographic", 120, (300, 300), mount="table"),
    "cut disc": Camera.ideal("equidistant", 190, (480, 270), disc=(230, 140, 250)),
}
CEILING = CAMERAS["ceiling"]
each_camera = pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)


def anywhere(camera, random, size=(240, 180)):
    """A window that pays no heed to objects, and may be mostly outside the field."""
    off_axis, around = np.radians(camera.fov / 2) * random.uniform(0, 1.1), random.uniform(0, 7)
    direction = [*np.sin(off_axis) * np.array([np.cos(around), np.sin(around)]), np.cos(off_axis)]
    return camera.window(direction, random.uniform(50, 80), size)


def careless_frame(camera, seed, monkeypatch):
    """A frame in which many objects are partly hidden, and its windows."""
    random = np.random.default_rng(seed)
    windows = [anywhere(camera, random) for _ in range(6)]
    monkeypatch.setattr(camera_recipe, "layouts", lambda *_: [dict(enumerate(windows))])
    (frame,) = Recipe(camera)([painted(number) for number in range(6)], 0)
    return frame, windows


def shows(points, window, in_front):
    """Whether points of a photo are in the field and behind no other photo, by their rays."""
    rays = window.rays(points)
    shown = ~np.isnan(window.camera.project(rays)[:, 0])
    for front in in_front:
        x, y, z = front.axes @ rays.T
        shown &= (abs(x) * front.focal > z * 120) | (abs(y) * front.focal > z * 90)
    return shown


@pytest.mark.parametrize("fov", [20, 120, 179, 180, 181, 250, 360])
def test_the_shown_area_holds_the_points_that_show(fov):
    camera, random = Camera.ideal("equidistant", fov, mount=20), np.random.default_rng(fov)
    for _ in range(30):
        window, *in_front = (anywhere(camera, random) for _ in range(4))
        windows = [*in_front[: fov // 60], window]
        area = shown_areas(windows, np.zeros(len(windows)))[-1]
        points = random.random((300, 2)) * window.size
        wrong = shapely.contains_xy(area, points) != shows(points, window, in_front[: fov // 60])
        assert (shapely.distance(area.boundary, shapely.points(points[wrong])) < 0.2).all()


@pytest.mark.slow
@each_camera
@pytest.mark.parametrize("seed", range(3))
def test_labels_of_partly_hidden_objects_match_their_pixels(camera, seed, monkeypatch):
    frame, _ = careless_frame(camera, seed, monkeypatch)
    check_labels(frame)
    objects = frame.objects
    assert objects.ignored.any() and (objects.visible[~objects.ignored] < 0.95).any()
    for row in np.flatnonzero((objects.index == 2) & (objects.visible == 1)):
        pixels = pixels_of(frame.image, objects.attributes["photo"][row], 2)
        assert box_of(grown(pixels, 1)) == pytest.approx(objects.boxes[row], abs=3)


@pytest.mark.slow
@each_camera
def test_visible_and_keypoints_follow_what_hides_an_object(camera, monkeypatch):
    frame, windows = careless_frame(camera, 7, monkeypatch)
    objects, lost = frame.objects, 0
    for row, photo in enumerate(objects.attributes["photo"]):
        source, window = frame.samples[photo].objects[[objects.index[row]]], windows[photo]
        (x, y, width, height), mask = source.boxes[0].astype(int), source.masks[0]
        if mask is None:
            mask = filled(source.segments[0], window.size)
            mask[y : y + height, x : x + width] |= not source.segments[0]
        points = np.vstack([source.keypoints[0, :, :2], np.argwhere(mask)[:, ::-1] + 0.5])
        in_field = shows(points, window, windows[:photo])
        shown = in_field & camera.sees(window.rays(points))
        # What the frame's border cuts off is measured in the frame's pixels.
        slack = 0.02 if (shown == in_field).all() else 0.08
        assert objects.visible[row] == pytest.approx(shown[3:].mean(), abs=slack)
        flags = source.keypoints[0, :, 2] * shown[:3]
        expected = np.where(flags[:, None], window.to_frame(points[:3]), 0)
        assert objects.keypoints[row] == pytest.approx(np.column_stack([expected, flags]), abs=0.04)
        lost += not flags[0]
    assert 0 < lost < len(objects)


@pytest.mark.slow
@each_camera
def test_a_pass_shows_each_photo_once_and_keeps_its_objects(camera):
    samples = [painted(number) for number in range(24)]
    frames = list(Recipe(camera)(samples, 0))
    assert sorted(sample.id for frame in frames for sample in frame.samples) == [*range(24)]
    assert sum((~frame.objects.ignored).sum() for frame in frames) >= 0.9 * KINDS * len(samples)
    centres = np.dstack(np.meshgrid(*map(np.arange, camera.size))) + 0.5
    field = camera.radius(centres) < 1
    of_photos = [np.isin(frame.image[field, 0], (BACKGROUND, 255)).mean() for frame in frames]
    assert np.mean(of_photos[:-1]) > 0.6
    radii = np.concatenate([frame.objects.attributes["radius"] for frame in frames])
    assert np.histogram(radii, [0, 0.25, 0.5, 0.75, 1])[0].all()
    check_labels(frames[0])


@each_camera
def test_gaps_are_filled_and_show_nothing_of_an_object(camera, monkeypatch):
    """Photos that are upside down keep their mean colours, and nothing else, at any pixel."""
    frame, windows = careless_frame(camera, 3, monkeypatch)
    images = [SimpleNamespace(pixels=lambda s=s: s.image.pixels()[::-1]) for s in frame.samples]
    turned = [replace(s, image=image) for s, image in zip(frame.samples, images, strict=True)]
    (other,) = Recipe(camera)(turned, 0)
    photos = sum(window.paste(np.full((180, 240, 3), 255, np.uint8)) > 0 for window in windows)
    radii = camera.radius(np.dstack(np.meshgrid(*map(np.arange, camera.size))) + 0.5)
    gaps = ~grown(photos.any(axis=2), 1) & (radii < 1)
    assert gaps.mean() > 0.05 and (frame.image[gaps] == other.image[gaps]).all()
    assert frame.image[gaps].min() > BACKGROUND / 2 and not frame.image[radii > 1.05].any()


@pytest.mark.parametrize("mount, looks_down", [("ceiling", True), (-60, True), ("wall", False)])
def test_a_camera_that_looks_down_has_large_objects_below_it(mount, looks_down):
    camera, random = Camera.ideal("equidistant", mount=mount), np.random.default_rng(0)
    sides = np.geomspace(8, 160, 64)
    boxes = [np.array([[120 - side / 2, 90 - side / 2, side, side]]) for side in sides]
    frames = list(layouts(camera, [(240, 180)] * 64, boxes, random))
    windows = {photo: window for frame in frames for photo, window in frame.items()}
    depths = [windows[photo].axes[2] @ camera.down for photo in range(64)]
    assert (np.corrcoef(np.log(sides), depths)[0, 1] > 0.4) == looks_down


@pytest.mark.parametrize("mount, outward", [("ceiling", 1), ("table", -1)])
def test_objects_stand_upright_for_the_mount(mount, outward):
    camera = Camera.ideal("equidistant", 180, (200, 200), mount=mount)
    person = Objects(np.array([[100.0, 40, 30, 100]]))
    samples = [replace(painted(0), key=str(k), objects=person) for k in range(20)]
    corners = np.concatenate([frame.polygons for frame in Recipe(camera)(samples, 0)])
    head, feet = (camera.radius(corners[:, ends].mean(axis=1)) for ends in ([0, 1], [2, 3]))
    assert (outward * (head - feet) > 0).mean() >= 0.95


@pytest.mark.parametrize("size", [(801, 603), (1603, 1207)])
def test_a_photo_that_is_halved_first_lands_on_its_keypoints(size):
    y, x = np.ogrid[: size[1], : size[0]]
    marks = np.array([(0.15, 0.2), (0.85, 0.8)]) * size // 1 + 0.5
    photo = np.zeros((*size[::-1], 3), np.uint8)
    for channel, (across, down) in enumerate(marks - 0.5):
        photo[..., channel] = 255 * (np.hypot(x - across, y - down) < size[0] / 40)
    objects = Objects(np.hstack([marks - 50, np.full((2, 2), 100)]), keypoints=marks[:, None])
    image = SimpleNamespace(pixels=lambda: photo)
    (frame,) = Recipe(CEILING)([Sample("a", "train", image, objects, size, 0)], 0)
    for channel, ((x, y, flag),) in enumerate(frame.keypoints):
        mark = frame.image[..., channel] * (frame.image[..., channel] > 2)  # the gaps are not black
        centre = np.add(center_of_mass(mark)[::-1], 0.5)
        assert flag == 2 and centre == pytest.approx((x, y), abs=0.1)


def digest(seed=0):
    frames = Recipe(CEILING, views=2)([painted(number) for number in range(5)], seed)
    parts = [(frame.image, frame.boxes, frame.polygons, frame.keypoints) for frame in frames]
    assert len({each[0].tobytes() for each in parts}) == len(parts) > 1
    return hashlib.sha256(b"".join(part.tobytes() for each in parts for part in each)).hexdigest()


def test_the_seed_and_each_pass_move_the_photos():
    assert digest(1) == digest(1) != digest(2)


@pytest.mark.slow
def test_another_process_makes_the_same_frames():
    code = "from tests.recipes.test_camera_recipe import digest; print(digest())"
    result = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"PYTHONHASHSEED": "7"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert result.stdout.strip() == digest(), result.stderr


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (1500, 8), (8, 1500)])
@pytest.mark.parametrize(
    "camera",
    [Camera.ideal("equidistant", 10, (64, 48)), Camera.ideal("equisolid", 360, (64, 64))],
    ids=["10°", "360°"],
)
def test_any_photo_fits_any_field(camera, size):
    whole = Objects(np.array([[0, 0, *size], [1, 1, 0, 5]]))  # the second has no area
    (frame,) = Recipe(camera)([replace(painted(0, size), objects=whole)], 0)
    assert frame.kept.tolist() == [0] and not frame.objects.ignored.any()


def test_photos_with_and_without_objects_or_keypoints_share_a_frame():
    samples = [painted(0), replace(painted(1), objects=Objects(np.empty((0, 4))))]
    crowd = Objects(np.array([[9.0, 9, 50, 50]]), ignored=np.array([True]))
    (frame,) = Recipe(CEILING)([*samples, replace(painted(2), objects=crowd)], 0)
    of_crowd = np.array([frame.samples[k].id == 2 for k in frame.objects.attributes["photo"]])
    assert len(frame.samples) == 3 and (~of_crowd).sum() == KINDS
    assert (frame.objects.ignored == of_crowd).all() and not frame.keypoints[of_crowd].any()
    (empty,) = Recipe(CEILING)(samples[1:], 0)
    assert empty.boxes.shape == (0, 4) and empty.polygons.shape == (0, 4, 2)


def test_splits_never_share_a_frame():
    with pytest.raises(ValueError, match="splits"):
        list(Recipe(CEILING)([painted(0), painted(1, split="val")], 0))


@pytest.mark.parametrize("count", [0, 1, 64, 65, 1000])
def test_groups_are_even_and_hold_each_sample_once(count):
    groups = list(Recipe(CEILING).groups(count))
    assert [place for group in groups for place in group] == [*range(count)]
    assert all(min(count, 32) <= len(group) <= 64 for group in groups)
    assert [*map(len, Recipe(None).groups(count))] == [1] * count


@pytest.mark.parametrize("camera", [None, CAMERAS["cut disc"]])
def test_a_recipe_survives_json_and_pickle(camera):
    recipe = Recipe(camera, views=3)
    assert Recipe.from_dict(json.loads(json.dumps(recipe.to_dict()))) == recipe
    assert pickle.loads(pickle.dumps(recipe)) == recipe != Recipe(camera)


def test_an_unknown_recipe_is_refused():
    with pytest.raises(Fddb360Error, match="no recipe"):
        Recipe.from_dict({"name": "future", "views": 1})


@pytest.mark.parametrize("views", [0, 1001, 1.5, "2"])
def test_views_are_a_whole_number_within_the_limit(views):
    with pytest.raises(Fddb360Error, match="views"):
        Recipe(None, views)
