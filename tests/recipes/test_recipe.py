import hashlib
import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from fddb360_datasets import Fddb360Error, fisheye, widen
from fddb360_datasets.fddb.folds import photo_rows
from fddb360_datasets.geometry.ellipses import ellipse_objects
from fddb360_datasets.geometry.objects import Sample
from fddb360_datasets.recipes.paper import paper_frames
from fddb360_datasets.recipes.patches import patch_lefts
from fddb360_datasets.recipes.recipe import encode_jpeg, photo_seed
from fddb360_datasets.store.reading import open_store
from tests.plain_cpu import PLAIN_CPU
from tests.recipes.scenes import scene

SCENES_DIGEST = "41ad47305efc7b98"


def frames_of(photo, ellipses, seed=0):
    ellipses = np.reshape(ellipses, (-1, 5))
    return paper_frames(photo, ellipse_objects(ellipses, *photo.shape[1::-1]), seed)


def stored_numbers(frame):
    faces, cut = frame.objects[~frame.objects.ignored], frame.objects[frame.objects.ignored]
    shapes = faces.boxes, faces.polygons, faces.outlines, faces.attributes["radius"]
    return *shapes, faces.visible, cut.boxes, cut.visible


def scenes_digest(workers=1):
    def stored(size):
        ellipses = np.array([[40, 28, 1.5, 130.3, 80.6], [30, 20, -1.1, 8.2, 140.4]])
        views = frames_of(scene(*size), ellipses, photo_seed(0, str(size)))
        numbers = [part.astype("<f4").tobytes() for view in views for part in stored_numbers(view)]
        return b"".join(numbers + [encode_jpeg(view.image) for view in views])

    sizes = [(450, 301), (299, 450), (410, 410), (700, 613), (170, 130), (31, 17), (3, 2)]
    with ThreadPoolExecutor(workers) as pool:
        return hashlib.sha256(b"".join(pool.map(stored, sizes))).hexdigest()[:16]


@pytest.mark.parametrize("workers", [1, 4])
def test_the_pixels_are_those_of_this_dataset_version(workers):
    assert scenes_digest(workers) == SCENES_DIGEST


@pytest.mark.slow
def test_a_plain_cpu_gives_the_same_pixels_and_no_kernel_leaves_its_arrays(tmp_path):
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    code = "from tests.recipes.test_recipe import scenes_digest; print(scenes_digest())"
    result = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | PLAIN_CPU | checked,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert result.stdout.strip() == SCENES_DIGEST, result.stderr


def test_a_view_is_the_fisheye_of_its_patch(photo, ellipses):
    wide, views = widen(photo, ellipses, 5), frames_of(photo, ellipses, 5)
    assert patch_lefts(336, 200) == [0, 27, 54, 82, 109, 136]
    for left, view in zip(patch_lefts(336, 200), views, strict=True):
        boxes = wide.boxes - np.array([left, 0, 0, 0])
        alone = fisheye(wide.image[:, left : left + 200], boxes[boxes[:, 0] + boxes[:, 2] > 0])
        assert (view.image == alone.image).all()
        assert view.boxes.tolist() == alone.boxes.tolist()
        assert view.objects.ignored.tolist() == (alone.visible <= 0.5).tolist()


def test_every_number_is_exact_in_float32(photo, ellipses):
    for view in frames_of(photo, ellipses, 0):
        for array in stored_numbers(view):
            assert (array.astype(np.float32) == array).all()


def test_an_outline_runs_along_its_painted_ellipse():
    y, x = np.mgrid[:400, :500] + 0.5
    turned = (x - 300 + 1j * (y - 130)) * np.exp(-0.9j)
    face = (turned.real / 80) ** 2 + (turned.imag / 40) ** 2 < 1
    photo = np.dstack([face * np.uint8(255)] * 3)
    view = frames_of(photo, np.array([[80, 40, 0.9, 300, 130]]), 0)[2]
    outline = view.outlines[0]
    for scale, colour in ((0.88, 255), (1.12, 0)):
        x, y = (outline.mean(axis=0) + scale * (outline - outline.mean(axis=0))).astype(int).T
        assert view.image[y, x, 0].astype(int) == pytest.approx(colour, abs=20)


def test_radius_is_zero_at_the_centre_and_near_one_at_the_rim(photo):
    view = frames_of(photo, np.array([[9.0, 9, 0, 52, 100], [2, 2, 0, 52, 2]]), 0)[0]
    assert view.objects.attributes["radius"] == pytest.approx([0, 1], abs=0.02)


def test_rounding_never_turns_a_face_into_a_cut_face_or_loses_one():
    lefts = [-50 + 1e-5, -50 + 1e-13, -50, -100 + 1e-5, -100]
    boxes = np.array([[left, 0, 100, 100] for left in lefts])
    step = 1 / 4096
    patch = np.zeros((200, 200, 3), np.uint8)
    assert fisheye(patch, boxes[:4]).visible.tolist() == [0.5 + step, 0.5, 0.5, step]
    with pytest.raises(Fddb360Error, match="outside"):
        fisheye(patch, boxes[4:])


def test_a_face_outside_the_photo_is_in_no_view(photo):
    views = frames_of(photo, np.array([[9.0, 9, 0, -20, 100]]), 0)
    assert [len(view.objects) for view in views] == [0] * 6


def test_a_photo_too_narrow_for_a_patch_is_refused():
    with pytest.raises(Fddb360Error, match="too narrow: widened to 96 × 100"):
        frames_of(scene(40, 100), [], 0)


def test_jpegs_keep_the_channel_order():
    image = Image.open(io.BytesIO(encode_jpeg(np.full((16, 16, 3), (200, 90, 10), np.uint8))))
    assert image.mode == "RGB"
    assert image.getpixel((8, 8)) == pytest.approx((200, 90, 10), abs=3)


def test_the_recipe_gives_six_frames_a_sample_and_keeps_classes(photo, ellipses):
    faces = replace(ellipse_objects(ellipses, 240, 200), classes=np.arange(len(ellipses)) + 7)
    image = SimpleNamespace(pixels=lambda: photo)
    samples = [Sample(key, "fold_1", image, faces, (240, 200), 0) for key in "ab"]
    first, second = (photo_rows(sample, 3) for sample in samples)
    assert len(first) == len(second) == 6 and second == photo_rows(samples[1], 3)
    assert first[0]["image"]["bytes"] != second[0]["image"]["bytes"]
    assert all(
        (frame.objects.classes == frame.kept + 7).all() for frame in paper_frames(photo, faces, 3)
    )


@pytest.mark.slow
def test_the_first_fold_has_the_known_faces(real_dataset):
    table = open_store(real_dataset).annotations([1]).to_pylist()
    boxes = {row["name"]: np.array(row["objects"]["bbox"]) for row in table}
    known = {
        "2002/08/11/big/img_591_fisheye_1": [[205.81, 23.01, 127.56, 208.41]],
        "2002/08/04/big/img_769_fisheye_4": [
            [2.23, 50.13, 86.09, 142.56],
            [204.79, 6.28, 127.86, 158.20],
        ],
    }
    for name, expected in known.items():
        assert boxes[name] == pytest.approx(np.array(expected), abs=0.07)
    assert sum(map(len, boxes.values())) == 2719


@pytest.mark.parametrize(
    "row, slip",
    [
        ([60, 40, 90, 200, 150, 1], "degrees"),
        ([60, 40, -75, 200, 150], "degrees"),
        ([0.16, 0.09, 1.57, 0.3, 0.4, 1], "from 0 to 1"),
        ([100, 50, 80, 90, 0, 1], "a box"),
        ([100, 50, 80, 90, 0.93], "a box"),
        ([60, 40, 1.5, 200, 150, 0.9], "sixth"),
    ],
)
def test_rows_that_are_no_ellipses_are_refused(row, slip, photo):
    with pytest.raises(Fddb360Error, match=slip):
        widen(photo, [row])


def test_boxes_from_zero_to_one_are_refused(photo):
    with pytest.raises(Fddb360Error, match="pixels"):
        fisheye(photo[:, :200], [[0.2, 0.3, 0.1, 0.1]])


def test_the_one_pixel_ellipse_that_fddb_holds_is_no_slip(photo):
    assert widen(photo, [[1, 1, 0, 0, 0, 1]]).boxes.tolist() == [[48, 0, 1, 1]]
