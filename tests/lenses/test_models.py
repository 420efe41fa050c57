"""Each model against its published formula, in the layouts that hold it, and in every use."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from fddb360_datasets import Fddb360Error, RandomFisheye, open_store
from fddb360_datasets.lenses.camera import Camera
from tests.conversion.sources import make_coco
from tests.detection import blobs
from tests.lenses.measures import rays_at
from tests.support import fddb360

SIZE = {"width": 1280, "height": 960}
CENTRE = {"cx": 641, "cy": 478}
WOODSCAPE = {"model": "radial_poly", "k1": 335, "k2": -30, "k3": 45, "k4": -7}
WOODSCAPE |= {"cx_offset": 4, "cy_offset": -3, "aspect_ratio": 1.01}


def woodscape(x, y, z):
    chi = np.hypot(x, y)
    theta = np.pi / 2 - np.arctan2(z, chi)
    rho = 335 * theta - 30 * theta**2 + 45 * theta**3 - 7 * theta**4
    return rho * x / chi + 643.5, 1.01 * rho * y / chi + 476.5


def double_sphere(x, y, z, xi=-0.2, alpha=0.58):
    d1 = np.sqrt(x**2 + y**2 + z**2)
    d2 = np.sqrt(x**2 + y**2 + (xi * d1 + z) ** 2)
    below = alpha * d2 + (1 - alpha) * (xi * d1 + z)
    return 280 * x / below + 641, 282 * y / below + 478


def extended_unified(x, y, z, alpha=0.62, beta=1.05):
    below = alpha * np.sqrt(beta * (x**2 + y**2) + z**2) + (1 - alpha) * z
    return 330 * x / below + 641, 332 * y / below + 478


def unified(x, y, z, xi=1.7, k1=-0.1, k2=0.4, p1=0, p2=0):
    below = z + xi * np.sqrt(x**2 + y**2 + z**2)
    x, y = x / below, y / below
    r2 = x**2 + y**2
    u = x * (1 + k1 * r2 + k2 * r2**2) + 2 * p1 * x * y + p2 * (r2 + 2 * x**2)
    v = y * (1 + k1 * r2 + k2 * r2**2) + 2 * p2 * x * y + p1 * (r2 + 2 * y**2)
    return 880 * u + 641, 885 * v + 478


def kalibr(model, intrinsics, distortion=()):
    return {
        "camera_model": model,
        "intrinsics": [*intrinsics, 641, 478],
        "distortion_model": "radtan" if distortion else "none",
        "distortion_coeffs": distortion,
        "resolution": [1280, 960],
    }


def basalt(model, **terms):
    lens = {"camera_type": model, "intrinsics": CENTRE | terms}
    return {"value0": {"intrinsics": [lens], "resolution": [[1280, 960]]}}


def mei(p1=0, p2=0):
    return SIZE | {
        "model_type": "MEI",
        "mirror_parameters": {"xi": 1.7},
        "distortion_parameters": {"k1": -0.1, "k2": 0.4, "p1": p1, "p2": p2},
        "projection_parameters": {"gamma1": 880, "gamma2": 885, "u0": 641, "v0": 478},
    }


OMNIDIR = SIZE | {"K": [880, 0, 641, 0, 885, 478, 0, 0, 1], "D": [-0.1, 0.4, 0, 0], "xi": [[1.7]]}
FILES = [
    ({"intrinsic": WOODSCAPE | SIZE}, woodscape),
    (kalibr("ds", [-0.2, 0.58, 280, 282]), double_sphere),
    (kalibr("eucm", [0.62, 1.05, 330, 332]), extended_unified),
    (mei(), unified),
    (basalt("ds", fx=280, fy=282, xi=-0.2, alpha=0.58), double_sphere),
    (basalt("eucm", fx=330, fy=332, alpha=0.62, beta=1.05), extended_unified),
    (basalt("ucm", fx=330, fy=332, alpha=0.62), lambda *ray: extended_unified(*ray, beta=1)),
    (kalibr("omni", [1.7, 880, 885], [-0.1, 0.4, 0, 0]), unified),
    (kalibr("omni", [0.9, 880, 885]), lambda *ray: unified(*ray, xi=0.9, k1=0, k2=0)),
    (OMNIDIR, unified),
    (OMNIDIR | {"camera_type": "fisheye"}, unified),
]


def read(content, **options):
    Path("lens.json").write_text(json.dumps(content))
    return Camera.from_file("lens.json", **options)


def some_rays(degrees):
    return rays_at(np.radians(np.linspace(0.01, degrees, 20_000)), np.arange(20_000))


@pytest.mark.parametrize("content, formula", FILES)
def test_both_ways_and_past_90_degrees(content, formula):
    camera, rays = read(content, fov=216), some_rays(107.99)
    pixels = np.column_stack(formula(*rays.T)) + 0.5
    np.testing.assert_allclose(camera.project(rays), pixels, atol=0.01, rtol=0)
    back = np.column_stack(formula(*camera.unproject(pixels).T)) + 0.5
    np.testing.assert_allclose(back, pixels, atol=0.01, rtol=0)
    assert Camera.from_dict(json.loads(json.dumps(camera.to_dict()))) == camera


def test_the_field_ends_where_the_unified_model_folds():
    with pytest.raises(Fddb360Error, match=f"{2 * np.degrees(np.arccos(-1 / 1.7)):.0f}"):
        read(mei(), fov=300)


@pytest.mark.slow
@pytest.mark.parametrize("content, formula", FILES[:4])
def test_every_use(content, formula, capsys):
    camera = read(content, mount="ceiling", size=(640, 480))
    options = "--camera", "lens.json", "--mount", "ceiling", "--size", "640x480"
    direction = blobs.ray(70, 20)
    Image.fromarray(blobs.scene(camera, [(direction, (10, 10), "red")])).save("frame.png")

    assert fddb360("show", "frame.png", *options, "--out", "shown.png") == 0
    assert camera.model in capsys.readouterr().out

    detector = "--detector", f"{blobs.__file__}:find", "--workers", 1
    assert fddb360("detect", "frame.png", *options, *detector, "--out", "found.json") == 0
    (found,) = json.loads(Path("found.json").read_text())
    x, y, width, height = found["bbox"]
    place = (np.array(formula(*direction)) + 0.5) / 2
    np.testing.assert_allclose([x + width / 2, y + height / 2], place, atol=1.5)

    photo = np.zeros((120, 160, 3), np.uint8)
    cv2.circle(photo, (80, 60), 15, (255, 0, 0), -1)
    moved = RandomFisheye(camera, seed=0).apply(photo, [[65, 45, 30, 30]])
    (mark,) = blobs.find(moved.image)
    np.testing.assert_allclose(moved.boxes[0], mark["bbox"], atol=3)

    make_coco("coco", {"train": 3})
    assert fddb360("convert", "coco", *options, "--out", "out", "--workers", 1) == 0
    store = open_store("out")
    assert store.camera == camera
    sample = next(iter(store.samples("all")))
    red = sample.objects.keypoints[0, 0, :2].astype(int)
    assert sample.image.pixels()[red[1], red[0]].argmax() == 0


def test_small_tangential_terms_are_dropped_and_large_ones_refused():
    camera, rays = read(mei(p1=4e-4, p2=-6e-4)), some_rays(95)
    rays = rays[camera.sees(rays)]
    true = np.column_stack(unified(*rays.T, p1=4e-4, p2=-6e-4)) + 0.5
    assert camera == read(mei())
    assert camera.dropped == pytest.approx(np.hypot(*(true - camera.project(rays)).T).max(), 0.02)
    assert 0.5 < camera.dropped < 1
    with pytest.raises(Fddb360Error, match=r"tangential terms move pixels by up to 1\.4"):
        read(mei(p1=8e-4, p2=-12e-4))
