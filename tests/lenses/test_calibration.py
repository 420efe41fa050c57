import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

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
SIZE = {"width": 960, "height": 640}
CENTRED = {"fx": 300, "fy": 310, "cx": 482, "cy": 317}
TERMS = dict(zip(("k1", "k2", "k3", "k4"), D, strict=True))
FLAT = CENTRED | TERMS
SPHERE = {"camera_model": "ds", "distortion_model": "none", "resolution": [960, 640]}
GYROFLOW = {
    "camera_model": "Hero 1",
    "note": 'wide // "flat" \\',
    "calib_dimension": {"w": 960, "h": 640},
    "output_dimension": {"w": 960, "h": 540},
    "distortion_model": None,
    "fisheye_params": {"camera_matrix": K, "distortion_coeffs": D},
}
PY_OCAMCALIB = {
    "taylor_coefficient": [250, 0, -1.1e-3, 4e-7, -2e-9],
    "distortion_center": [490.5, 310.25],
    "stretch_matrix": [[1, 0.001], [-0.003, 1.002]],
}
NUMBERS = " ".join(map(str, D))


def prefixed(prefix, values):
    return {prefix + name: value for name, value in values.items()}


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
        CAMERA.to_dict(),
        {"recipe": {"name": "camera", "camera": CAMERA.to_dict()}},
        json.dumps(PLAIN | {"P1": 600, "P2": 2400}),
        SIZE | {"model": "kb4", "intrinsics": [300, 310, 482, 317, *D]},
        ROS,
        ROS | {"distortion_coefficients": [*D, 0]},
        {"width": 960, "height": 640, "distortion_model": "equidistant", "K": K, "D": D},
        {"cam0": KALIBR},
        json.dumps(GYROFLOW),
        json.dumps(PLAIN | {"DIM": "(960, 640)", "model": "Acme 3", "alpha": 0.5, "P1": 600}),
        {"Camera.type": "KannalaBrandt8", "Viewer.width": 5}
        | prefixed("Camera1.", FLAT)
        | prefixed("Camera.", SIZE),
        {"Camera": FLAT | {"model": "fisheye", "cols": 960, "rows": 640}, "IMU": {"a0": [0, 0]}},
        SIZE
        | {"model_type": "KANNALA_BRANDT"}
        | {
            "projection_parameters": {"mu": 300, "mv": 310, "u0": 482, "v0": 317}
            | dict(zip(("k2", "k3", "k4", "k5"), D, strict=True))
        },
        prefixed("cam_", CENTRED | SIZE | {"model": "EquidistantCamera"}) | TERMS,
        prefixed("cam_", CENTRED | SIZE | {"model": "PinholeEquidistant"})
        | {f"cam_d{index}": term for index, term in enumerate(D)},
        {
            "cameras": [
                {
                    "camera": prefixed("image_", SIZE)
                    | {"type": "pinhole", "intrinsics": {"data": [300, 310, 482, 317]}}
                    | {"distortion": {"type": "equidistant", "parameters": {"data": D}}}
                }
            ]
        },
        {"focal_length": [300, 310], "principal_point": [482, 317], "image_dimension": [960, 640]}
        | {"distortion_type": "equidistant", "distortion_coefficients": D, "camera_type": "gray"},
        {"camera_model": "OPENCV_FISHEYE", "fl_x": 300, "fl_y": 310, "cx": 482.5, "cy": 317.5}
        | {"w": 960, "h": 640, "p1": 0, "p2": 0, "frames": [{"file_path": "a.jpg"}]}
        | TERMS,
        f"# cameras\n7 OPENCV_FISHEYE 960 640 300 310 482.5 317.5 {NUMBERS}\n",
        f"EquiDistant 300 310 482 317 {NUMBERS}\n960 640\ncrop\n640 480\n",
        yaml.safe_dump(ROS | {"roi": dict.fromkeys(["x_offset", "y_offset", *SIZE], 0)}) + "---\n",
        f"DIM=(960, 640)\nK=np.array({K})\nD = np.array({PLAIN['D']})\n",
        "%YAML:1.0\n" + yaml.safe_dump(ROS) + "a:\t1\t\nViewer.PointSize:2\nfisheye: 0\n",
        json.dumps(CENTRED | SIZE | {"model": "equidistant", "k0123": D}, indent=1).replace(
            ",\n", ", // as calibrated\n"
        ),
        {"width": 2000, "height": 1000, "front": PLAIN},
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


@pytest.mark.parametrize(
    "content",
    [
        f"KannalaBrandt {300 / 960} {310 / 640} {482.5 / 960} {317.5 / 640} {NUMBERS}\n960 640",
        prefixed("image_", SIZE)
        | {
            "intrinsic_type": "FISHEYE",
            "intrinsics": {"focal_length": 300, "aspect_ratio": 310 / 300, "skew": 0}
            | {"principal_pt_x": 482, "principal_pt_y": 317}
            | {f"radial_distortion_{index}": term for index, term in enumerate(D, 1)},
        },
    ],
)
def test_layouts_with_ratios(content):
    camera = read(content)
    assert camera.coefficients == CAMERA.coefficients
    np.testing.assert_allclose(camera.matrix, CAMERA.matrix)


def test_colmaps_shorter_models():
    square = [[300, 0, 482], [0, 300, 317], [0, 0, 1]]
    text = "1 SIMPLE_RADIAL_FISHEYE 960 640 300 482.5 317.5 0.02\n"
    text += "2 RADIAL_FISHEYE 960 640 300 482.5 317.5 0.02 0.01"
    for name, terms in (("1", [0.02, 0, 0, 0]), ("2", [0.02, 0.01, 0, 0])):
        assert read(text, camera_name=name) == Camera.from_opencv(square, terms, (960, 640))


def test_ports_of_ocamcalib_put_x_first():
    camera, direct = read(OCAMCALIB), [-250, 0, 1.1e-3, -4e-7, 2e-9]
    assert read(PY_OCAMCALIB, size=(960, 640)) == camera
    svo = [*direct, 490.5, 310.25, 1.002, -0.003, 0.001, *[0] * 14]
    assert read(SIZE | {"type": "omni", "intrinsics": {"data": svo}}) == camera
    multicol = {"Iw": 960, "Ih": 640, "nrpol": 5, "u0": 490.5, "v0": 310.25}
    multicol |= {"c": 1.002, "d": -0.003, "e": 0.001} | {f"a{n}": direct[n] for n in range(5)}
    assert read(prefixed("Camera.", multicol)).matrix == ((1.002, -0.003, 491), (0.001, 1, 310.75))


def test_frames_that_are_recorded_cut_or_scaled():
    ray, roi = [0.3, -0.5, 1], {"x_offset": 100, "y_offset": 40, "width": 800, "height": 560}
    camera = read(ROS | {"roi": roi, "binning_x": 2, "binning_y": 4})
    assert camera.size == (400, 140)
    np.testing.assert_allclose(camera.project(ray), (CAMERA.project(ray) - [100, 40]) / [2, 4])
    camera = read(GYROFLOW | {"input_horizontal_stretch": 1.5, "input_vertical_stretch": 0})
    assert camera.size == (640, 640)
    np.testing.assert_allclose(camera.project(ray), CAMERA.project(ray) / [1.5, 1])


def test_a_long_lens_is_read_and_saved():
    camera = read(GYROFLOW | {"K": [30000, 30000, 482, 317], "D": [20, -9000, 0, 0]})
    assert camera.fov < 10
    assert Camera.from_dict(camera.to_dict()) == camera


def test_cameras_in_lists_and_pairs_keep_their_own_values():
    lenses = [{"camera_type": "kb4", "intrinsics": each} for each in (FLAT | {"cx": 50}, FLAT)]
    basalt = {"value0": {"intrinsics": lenses, "resolution": [[100, 640], [960, 640]]}}
    assert read(basalt, camera_name="1") == CAMERA
    pair = SIZE | {"K_left": K, "D_left": D, "K_right": K, "D_right": [0] * 4, "xi_right": 1.2}
    assert read({"stereo": pair}, camera_name="left") == CAMERA
    assert read(pair, camera_name="right").model == "unified"
    lens = f"<camera><K>300 310 482 317</K><D>{NUMBERS}</D><DIM>960x640</DIM></camera>"
    assert read(f"<rig>{lens.replace('300', '200')}{lens}</rig>", camera_name="1") == CAMERA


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


@pytest.mark.parametrize("first", ["[1]", "{a: 1}"])
def test_aliases_that_nest_without_end_are_cut_short(first):
    lines = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(30)]
    with pytest.raises(Fddb360Error):
        read("\n".join([f"a0: &a0 {first}", *lines, "K: *a30", "fisheye: *a30"]))


ODD = [None, "", "a", 0, -1, 1e-320, 1e300, True, [], {}, [[]], [1, 2], [{}], {"data": [1]}, D, K]
SOUND = [
    ROS | {"binning_x": 1, "binning_y": 1},
    KALIBR,
    GYROFLOW | {"input_horizontal_stretch": 1},
    FLAT | SIZE | {"p1": 1e-5, "p2": 0},
    CENTRED | SIZE | {"xi": -0.2, "alpha": 0.6},
    CENTRED | SIZE | {"xi": 1, "k1": 0, "k2": 0, "p1": 1e-5, "p2": 0},
    PY_OCAMCALIB | SIZE,
    CAMERA.to_dict() | {"pitch": 0},
]


@given(st.sampled_from(SOUND), st.data())
def test_one_odd_value_gives_a_usable_camera_or_a_message(content, data):
    change = {data.draw(st.sampled_from(list(content))): data.draw(st.sampled_from(ODD))}
    try:
        camera = read(json.dumps(content | change))
    except Fddb360Error:
        return
    assert np.isfinite(camera.project([0, 0, 1])).all()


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
        ({"cam0": KALIBR | {"camera_model": "ds"}}, {}, "ds with equidistant is not supported"),
        (KALIBR | {"camera_model": "omni"}, {}, "omni with equidistant is not supported"),
        (KALIBR | {"distortion_model": "fov"}, {}, "model fov is not supported"),
        (PLAIN | {"model_type": "PINHOLE"}, {}, "pinhole calibration: its model is PINHOLE"),
        (FLAT | SIZE | {"model": "division"}, {}, "model division is not supported"),
        (SIZE | {"model_type": "POLYFISHEYE", "A11": 300}, {}, "POLYFISHEYE is not supported"),
        (PLAIN | {"dist_model": "radtan"}, {}, "pinhole calibration: its model is radtan"),
        (FLAT | SIZE | {"k3": ""}, {}, "has k1, but no k3"),
        (FLAT | SIZE | {"k5": 0.1}, {}, "term k5"),
        (CENTRED | SIZE | {"k1": 0.1, "k2": 0, "p1": 0, "p2": 0}, {}, "pinhole calibration"),
        (CENTRED | SIZE | {"xi": -0.2, "alpha": 0.6, "D": D}, {}, "term k1.*double-sphere"),
        (CENTRED | SIZE | {"camera_type": "ds", "xi": 0.1}, {}, "has no alpha"),
        (SPHERE | {"intrinsics": [300, 310, 482, 317, 0.6, -0.2]}, {}, "order is xi, alpha, fx"),
        (GYROFLOW | {"distortion_model": "poly3"}, {}, "model poly3 is not supported"),
        (GYROFLOW | {"digital_lens": "gopro_superview"}, {}, "gopro_superview is not supported"),
        (GYROFLOW | {"distortion_model": "opencv_standard"}, {}, "pinhole calibration"),
        (GYROFLOW | {"D": [0, 0, 0, 0]}, {}, "pinhole calibration"),
        (GYROFLOW | {"calib_dimension": {"w": 400, "h": 640}}, {}, "outside the frame"),
        ("1 OPENCV 960 640 300 310 482 317 0 0 0 0", {}, "pinhole calibration"),
        ("1 THIN_PRISM_FISHEYE 960 640 300 310 482 317", {}, "THIN_PRISM_FISHEYE is not"),
        ("1 FOV 9 9 1 1\n2 FOV 9 9 1 1", {}, "cameras 1, 2"),
        ("FOV 0.3 0.4 0.5 0.5 0.9\n960 640\ncrop\n64 48", {}, "model FOV is not supported"),
        (PY_OCAMCALIB, {}, "no image size.*size="),
        (PLAIN | {"D": [335, -30, 45, -7]}, {}, "nearly all of the frame unseen"),
        ({"cam0": KALIBR, "cam1": KALIBR}, {}, "cam0, cam1.*camera_name='cam0'"),
        ({"cam0": KALIBR, "cam1": KALIBR}, {"camera_name": "cam2"}, "cam0, cam1"),
        (ROS, {"camera_name": "cam1"}, "one camera"),
        ({"K": K, "DIM": [960, 640]}, {}, "no distortion"),
        ({"D": D}, {}, "no camera matrix"),
        ({"K": K, "D": D}, {}, "no image size.*size="),
        ({"K": K, "D": D}, {"size": (1920, 1280)}, "calibrated"),
        ({"K": K, "D": D, "width": 960}, {}, "no image size"),
        (PLAIN | {"D": [float("nan"), 0, 0, 0]}, {}, "distortion must be"),
        (json.dumps(PLAIN | {"D": [float("inf"), 0, 0, 0]}), {}, "finite"),
        (json.dumps(PLAIN | {"D": [None, 0, 0, 0]}), {}, "distortion must be"),
        (PLAIN | {"K": K[:2]}, {}, "9 numbers"),
        (PLAIN | {"D": [-0.2, 0, 0, 0]}, {"fov": 180}, "turns back.*fov=147"),
        (PLAIN, {"size": (1920, 1080)}, "another shape"),
        (OCAMCALIB.replace(".", ","), {}, "decimal points"),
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
