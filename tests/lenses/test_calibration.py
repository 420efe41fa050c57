import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

from fddb360_datasets import Fddb360Error
from fddb360_datasets.lenses.camera import Camera
from tests.lenses import measures

K = [[300.0, 0, 482], [0, 310, 317], [0, 0, 1]]
D = [-0.04, 0.01, -0.002, 3e-05]
CAMERA = Camera.from_opencv(K, D, (960, 640))
PLAIN = {"K": K, "D": [[d] for d in D], "DIM": [960, 640]}
ROS = {
    "image_width": 960,
    "image_height": 640,
    "camera_matrix": {"rows": 3, "cols": 3, "data": np.ravel(K).tolist()},
    "distortion_model": "equidistant",
    "distortion_coefficients": {"rows": 1, "cols": 4, "data": D},
}
KALIBR = {
    "camera_model": "pinhole",
    "distortion_model": "equidistant",
    "intrinsics": [300, 310, 482, 317],
    "distortion_coeffs": D,
    "resolution": [960, 640],
}
OCAMCALIB = """#direct

5 -2.5e+02 0 1.1e-03 -4e-07 2e-09

#inverse

2 390.0 250.0

#center: "row" and "column"

310.25 490.5

1.002 -0.003 0.001

640 960
"""


def read(content, **options):
    text = content if isinstance(content, str) else yaml.safe_dump(content)
    Path("lens.txt").write_text(text, "utf-8")
    return Camera.from_file("lens.txt", **options)


@pytest.mark.parametrize("suffix", ["yaml", "xml", "json"])
@pytest.mark.parametrize(
    "size",
    [{"image_width": 960, "image_height": 640}, {"resolution": np.array([960, 640], np.int32)}],
)
def test_what_opencv_writes(suffix, size):
    storage = cv2.FileStorage(f"lens.{suffix}", cv2.FILE_STORAGE_WRITE)
    matrices = {"camera_matrix": np.array(K), "distortion_coefficients": np.array([D])}
    for name, value in {"calibration_time": "Mon 10:00", **matrices, **size}.items():
        storage.write(name, value)
    storage.release()
    assert Camera.from_file(f"lens.{suffix}") == CAMERA


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(PLAIN | {"mtx_pinhole": K, "dist_pinhole": [0] * 5}, indent="\t"),
        json.dumps(CAMERA.to_dict()),
        ROS,
        ROS | {"distortion_coefficients": [*D, 0]},
        {"width": 960, "height": 640, "distortion_model": "equidistant", "K": K, "D": D},
        {"cam0": KALIBR},
        "# front\n%YAML:1.0\n---\n" + yaml.safe_dump(PLAIN),
    ],
)
def test_layouts(content):
    assert read(content) == CAMERA


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["# café\n" + yaml.safe_dump(ROS), json.dumps(PLAIN), OCAMCALIB])
def test_files_saved_on_windows(text, encoding):
    Path("saved").write_text(text, encoding, newline="\r\n")
    assert Camera.from_file("saved") == read(text)


def test_ocamcalib_agrees_with_its_direct_polynomial():
    camera = read(OCAMCALIB)
    assert camera.size == (960, 640)
    assert measures.ocamcalib_error(Path("lens.txt"), camera) < 0.01


def test_one_of_several_cameras():
    other = np.diag([2, 2, 1]).tolist()
    assert read({"cam0": {"K": other}, "cam1": KALIBR}, camera_name="cam1") == CAMERA
    pair = {"K1": other, "D1": D, "K2": K, "D2": D}
    assert read(pair, camera_name="2", size=(960, 640)) == CAMERA


def test_options_apply_and_a_saved_camera_keeps_them():
    camera = read(ROS, mount="ceiling", fov=170, size=(480, 320))
    assert camera == Camera.from_opencv(K, D, (960, 640), mount=-90, fov=170).resized((480, 320))
    assert read(json.dumps(camera.to_dict())) == camera
    assert read(json.dumps(camera.to_dict()), mount="table").pitch == 90


@pytest.mark.parametrize("mount", [None, "wall", 0, "ceiling"])
def test_a_camera_knows_whether_its_mount_was_stated(mount):
    for camera in (
        read(ROS, mount=mount),
        Camera.from_opencv(K, D, (960, 640), mount=mount),
        Camera.ideal("equisolid", mount=mount).resized((64, 64)),
    ):
        saved = camera.to_dict()
        for copy in (camera, Camera.from_dict(saved), read(json.dumps(saved))):
            assert copy.mount_stated == (mount is not None)
            assert copy.pitch == (-90 if mount == "ceiling" else 0)


def test_tags_run_no_code():
    assert read(yaml.safe_dump(ROS) + "note: !!python/object/apply:os.mkdir [made]") == CAMERA
    assert not Path("made").exists()


@pytest.mark.parametrize(
    "content, options, message",
    [
        (ROS | {"distortion_model": "plumb_bob"}, {}, "pinhole calibration.*cv2.fisheye"),
        ({"cam0": KALIBR | {"distortion_model": "radtan"}}, {}, "pinhole calibration"),
        (PLAIN | {"D": [*D, 0.1]}, {}, "pinhole calibration"),
        (PLAIN | {"fisheye_model": 0}, {}, "pinhole calibration"),
        (PLAIN | {"fisheye": False}, {}, "pinhole calibration"),
        (PLAIN | {"model": "PINHOLE"}, {}, "pinhole calibration"),
        ({"cam0": KALIBR | {"camera_model": "ds"}}, {}, "ds is not supported"),
        (PLAIN | {"xi": 1.2}, {}, "not supported"),
        ({"cam0": KALIBR, "cam1": KALIBR}, {}, "cam0, cam1.*camera_name='cam0'"),
        ({"cam0": KALIBR, "cam1": KALIBR}, {"camera_name": "cam2"}, "cam0, cam1"),
        (ROS, {"camera_name": "cam1"}, "one camera"),
        ({"K": K, "DIM": [960, 640]}, {}, "no distortion"),
        ({"D": D}, {}, "no camera matrix"),
        ({"K": K, "D": D}, {}, "no image size.*size="),
        ({"K": K, "D": D}, {"size": (1920, 1280)}, "calibrated"),
        ({"K": K, "D": D, "width": 960}, {}, "no height"),
        (PLAIN | {"D": [float("nan"), 0, 0, 0]}, {}, "distortion must be"),
        (json.dumps(PLAIN | {"D": [float("inf"), 0, 0, 0]}), {}, "finite"),
        (json.dumps(PLAIN | {"D": [None, 0, 0, 0]}), {}, "distortion must be"),
        (PLAIN | {"K": K[:2]}, {}, "9 numbers"),
        (PLAIN | {"D": [-0.2, 0, 0, 0]}, {"fov": 180}, "turns back.*fov=147"),
        (PLAIN, {"size": (1920, 1080)}, "another shape"),
        (OCAMCALIB.replace("640 960", ""), {}, "five lines"),
        (OCAMCALIB.replace("-2.5e+02", "NaN"), {}, "finite"),
        (OCAMCALIB.replace("-2.5e+02", "250"), {}, "below 0"),
        (json.dumps(PLAIN)[:-9], {}, "line 1"),
        ("K: [1, 2\nD: 3", {}, "line 2"),
        ("<opencv_storage><K>", {}, "line 1"),
        ("", {}, "no camera matrix"),
        ("PK\0\0", {}, "no text file"),
        pytest.param("#" * 5_000_000, {}, "at most 4 MB", id="large"),
    ],
)
def test_faults_name_the_file_and_the_remedy(content, options, message):
    with pytest.raises(Fddb360Error, match=rf"^lens\.txt.*{message}"):
        read(content, **options)


def test_ros_and_kalibr_give_the_same_real_camera(shared_data):
    chain = Camera.from_file(shared_data / "cameras/kalibr/camchain.yaml", camera_name="cam0")
    assert chain == Camera.from_file(shared_data / "cameras/ros/camera_info.yaml")


def test_a_real_file_reads_as_in_opencv(shared_data):
    path = shared_data / "cameras/opencv-yaml/front.yaml"
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
    K, D = (storage.getNode(name).mat() for name in ("camera_matrix", "dist_coeffs"))
    assert measures.opencv_error(K, D, Camera.from_file(path)) < 0.01
