import hashlib
import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fddb360_datasets import Fddb360Error, fisheye, widen
from fddb360_datasets.fddb.source import open_source
from fddb360_datasets.synthesis.annotations import trim, visible_shares
from fddb360_datasets.synthesis.recipe import encode_jpeg, make_views, patch_lefts, photo_seed
from tests.synthesis.scenes import scene

SCENES_DIGEST = "41ad47305efc7b98"
PLAIN_CPU = {
    "NUMBA_CPU_NAME": "generic",
    "OPENCV_CPU_DISABLE": "AVX512-SKX,AVX2,FMA3,FP16,AVX,SSE4.2,SSE4.1",
    "JSIMD_FORCENONE": "1",
    "NPY_DISABLE_CPU_FEATURES": " ".join(
        np.show_config("dicts")["SIMD Extensions"].get("found", [])
    ),
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2",
}


def scenes_digest(workers=1):
    def stored(size):
        ellipses = np.array([[40, 28, 1.5, 130.3, 80.6], [30, 20, -1.1, 8.2, 140.4]])
        views = make_views(scene(*size), ellipses, photo_seed(0, str(size)))
        numbers = [array.astype("<f4").tobytes() for view in views for array in astuple(view)[1:]]
        return b"".join(numbers + [encode_jpeg(view.image) for view in views])

    sizes = [(450, 301), (299, 450), (410, 410), (700, 613), (170, 130), (31, 17), (3, 2)]
    with ThreadPoolExecutor(workers) as pool:
        return hashlib.sha256(b"".join(pool.map(stored, sizes))).hexdigest()[:16]


@pytest.mark.parametrize("workers", [1, 4])
def test_the_pixels_are_those_of_this_dataset_version(workers):
    assert scenes_digest(workers) == SCENES_DIGEST


def test_a_plain_cpu_gives_the_same_pixels_and_no_kernel_leaves_its_arrays(tmp_path):
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    code = "from tests.synthesis.test_recipe import scenes_digest; print(scenes_digest())"
    result = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | PLAIN_CPU | checked,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert result.stdout.strip() == SCENES_DIGEST, result.stderr


def test_a_view_is_the_fisheye_of_its_patch(photo, ellipses):
    wide, views = widen(photo, ellipses, 5), make_views(photo, ellipses, 5)
    assert patch_lefts(336, 200) == [0, 27, 54, 82, 109, 136]
    for left, view in zip(patch_lefts(336, 200), views, strict=True):
        boxes = wide.boxes - np.array([left, 0, 0, 0])
        alone = fisheye(wide.image[:, left : left + 200], boxes[boxes[:, 0] + boxes[:, 2] > 0])
        assert (view.image == alone.image).all()
        assert view.boxes.tolist() == alone.boxes[alone.visible > 0.5].tolist()
        assert view.cut_boxes.tolist() == alone.boxes[alone.visible <= 0.5].tolist()


def test_every_number_is_exact_in_float32(photo, ellipses):
    for view in make_views(photo, ellipses, 0):
        for array in astuple(view)[1:]:
            assert (array.astype(np.float32) == array).all()


def test_an_outline_runs_along_its_painted_ellipse():
    y, x = np.mgrid[:400, :500] + 0.5
    turned = (x - 300 + 1j * (y - 130)) * np.exp(-0.9j)
    face = (turned.real / 80) ** 2 + (turned.imag / 40) ** 2 < 1
    photo = np.dstack([face * np.uint8(255)] * 3)
    view = make_views(photo, np.array([[80, 40, 0.9, 300, 130]]), 0)[2]
    outline = view.outlines[0]
    for scale, colour in ((0.88, 255), (1.12, 0)):
        x, y = (outline.mean(axis=0) + scale * (outline - outline.mean(axis=0))).astype(int).T
        assert view.image[y, x, 0].astype(int) == pytest.approx(colour, abs=20)


def test_radius_is_zero_at_the_centre_and_near_one_at_the_rim(photo):
    view = make_views(photo, np.array([[9.0, 9, 0, 52, 100], [2, 2, 0, 52, 2]]), 0)[0]
    assert view.radius == pytest.approx([0, 1], abs=0.02)


def test_rounding_never_turns_a_face_into_a_cut_face_or_loses_one():
    lefts = [-50 + 1e-5, -50 + 1e-13, -50, -100 + 1e-5, -100]
    boxes = np.array([[left, 0, 100, 100] for left in lefts])
    step = 1 / 4096
    assert visible_shares(boxes, trim(boxes, 200)).tolist() == [0.5 + step, 0.5, 0.5, step, 0]


def test_a_face_outside_the_photo_is_in_no_view(photo):
    views = make_views(photo, np.array([[9.0, 9, 0, -20, 100]]), 0)
    assert [len(view.boxes) + len(view.cut_boxes) for view in views] == [0] * 6


def test_a_photo_too_narrow_for_a_patch_is_refused():
    with pytest.raises(Fddb360Error, match="too narrow: widened to 96 × 100"):
        make_views(scene(40, 100), [], 0)


def test_jpegs_keep_the_channel_order():
    image = Image.open(io.BytesIO(encode_jpeg(np.full((16, 16, 3), (200, 90, 10), np.uint8))))
    assert image.mode == "RGB"
    assert image.getpixel((8, 8)) == pytest.approx((200, 90, 10), abs=3)


def test_the_first_fold_has_the_known_faces(real_fddb):
    known = {
        ("2002/08/11/big/img_591", 1): (336, [[205.81, 23.01, 127.56, 208.41]]),
        ("2002/08/04/big/img_769", 4): (
            350,
            [[2.23, 50.13, 86.09, 142.56], [204.79, 6.28, 127.86, 158.20]],
        ),
    }
    faces = 0
    with open_source(real_fddb, folds=[1]) as source:
        for photo in source.photos:
            for patch, view in enumerate(make_views(photo.pixels(), photo.ellipses, 0), 1):
                faces += len(view.boxes)
                if expected := known.pop((photo.name, patch), None):
                    assert len(view.image) == expected[0]
                    assert view.boxes == pytest.approx(np.array(expected[1]), abs=0.07)
    assert faces == 2719
    assert not known
