"""Calibration files: OpenCV's YAML, XML and JSON, ROS, Kalibr, OCamCalib, and our own JSON."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.lenses.camera import Camera, Mount, calibrated, finite_numbers, pinhole_error

Entries = dict[str, Any]

# Keys are compared in lower case, without `_`, `-` and spaces.
_MATRIX = "k", "m", "cameramatrix", "mtx", "intrinsics", "intrinsicmatrix", "intrinsic"
_DISTORTION = (
    *("d", "dist", "distcoeffs", "distcoeff", "distcoefs"),
    *("distortion", "distortioncoefficients", "distortioncoeffs"),
)
_SIZE = "dim", "resolution", "imagesize", "imgsize", "size"
_FISHEYE = "equidistant", "equi", "fisheye", "kannalabrandt", "kannalabrandt4", "kb4"
_PINHOLE = "plumbbob", "radtan", "radialtangential", "rationalpolynomial", "none"
_ONE_OF_A_PAIR = re.compile(r"(left|right)?(.+?)(\d|left|right)?")


def read_camera(
    path: str | PathLike[str],
    mount: Mount | None,
    fov: float | None,
    size: Sequence[int] | None,
    name: str | None,
) -> Camera:
    """See `Camera.from_file`."""
    try:
        entries = _chosen(_cameras(_parsed(Path(path).expanduser())), name)
        camera = _camera(entries, mount, fov, size)
    except Fddb360Error as error:
        raise Fddb360Error(f"{path}: {error}") from None
    camera = replace(camera, source=str(path))
    return camera if size is None else camera.resized(size)


def _parsed(path: Path) -> Any:
    """Dicts, lists, strings and numbers. No tag in the file makes any other object."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.CALIBRATION_BYTES + 1)
    except OSError as error:
        raise Fddb360Error(f"cannot read the calibration: {error.strerror}.") from None
    if len(data) > limits.CALIBRATION_BYTES:
        raise Fddb360Error(
            f"a calibration is a text file of at most {limits.CALIBRATION_BYTES >> 20} MB."
        )
    try:
        text = data.decode(json.detect_encoding(data), errors="replace").strip()
        if "\0" in text:
            raise Fddb360Error(
                "this is no text file. Save the calibration as YAML, XML or JSON, or give its "
                "arrays to Camera.from_opencv."
            )
        rows = [row for line in text.splitlines() if (row := line.partition("#")[0].split())]
        if rows and rows[0][0].isdecimal():
            return _ocamcalib(rows)
        if text.startswith("<"):
            return _from_xml(ElementTree.fromstring(text))
        if text.startswith("{"):
            return json.loads(text)
        # OpenCV's first line, `%YAML:1.0`, is not YAML.
        return yaml.load(re.sub(r"(?m)^%YAML[^\r\n]*", "", text), yaml.BaseLoader)
    except (json.JSONDecodeError, yaml.YAMLError, ElementTree.ParseError, RecursionError) as error:
        reason = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise Fddb360Error(f"cannot be parsed: {reason:.300}. Mend it or save it again.") from None


def _from_xml(element: ElementTree.Element) -> Any:
    if len(element):
        return {child.tag: _from_xml(child) for child in element}
    return (element.text or "").strip().strip('"')


def _ocamcalib(rows: list[list[str]]) -> Entries:
    """OCamCalib gives rows before columns, and counts from the first pixel's centre."""
    if len(rows) != 5 or rows[0][0] != str(len(rows[0]) - 1):
        raise Fddb360Error(
            "an OCamCalib result has five lines of numbers: two polynomials, each after its "
            "length, then the centre, the affine parameters and the size. Export it again."
        )
    row, column = finite_numbers(rows[2], "the centre", 2)
    c, d, e = finite_numbers(rows[3], "the affine parameters", 3)
    return {
        "model": "ocamcalib",
        "coefficients": finite_numbers(rows[0][1:], "the direct polynomial"),
        "matrix": [1, e, column + 0.5, d, c, row + 0.5],
        "size": rows[4][::-1],
    }


def _plain(name: Any) -> str:
    return re.sub(r"[_\- ]", "", name.lower()) if isinstance(name, str) else ""


def _entries(node: Any) -> Entries:
    return {_plain(key): value for key, value in node.items()} if isinstance(node, dict) else {}


def _cameras(document: Any) -> dict[str, Entries]:
    """By name: the file itself, its sections such as `cam0`, or the halves of a stereo pair."""
    top = _entries(document)
    pairs: dict[str, Entries] = {}
    for key, value in top.items():
        parts = _ONE_OF_A_PAIR.fullmatch(key)
        if parts and parts[2] in _MATRIX + _DISTORTION and (name := parts[1] or parts[3]):
            pairs.setdefault(name, dict(top))[parts[2]] = value
    sections = {key: top | _entries(document[key]) for key in (document if top else ())}
    for candidates in ({"": top}, sections, pairs):
        cameras = {
            name: entries
            for name, entries in candidates.items()
            if entries.keys() & {*_MATRIX, "coefficients"}
        }
        if cameras:
            return cameras
    raise Fddb360Error(
        "found no camera matrix, such as K, camera_matrix or intrinsics. Give a calibration from "
        "OpenCV, ROS, Kalibr or OCamCalib."
    )


def _chosen(cameras: dict[str, Entries], name: str | None) -> Entries:
    first = next(iter(cameras))
    if len(cameras) == 1 and name in (None, first, cameras[first].get("cameraname")):
        return cameras[first]
    if name is not None and str(name) in cameras:
        return cameras[str(name)]
    if len(cameras) == 1:
        raise Fddb360Error(f"has one camera, not named {name}. Omit {argument('camera_name')}.")
    raise Fddb360Error(
        f"has the cameras {', '.join(cameras):.200}. Choose one, as in "
        f"{argument('camera_name', first)}."
    )


def _camera(
    entries: Entries, mount: Mount | None, fov: float | None, size: Sequence[int] | None
) -> Camera:
    if "coefficients" in entries and isinstance(entries.get("model"), str):
        if fov is None and "fov" in entries:
            (fov,) = _numbers(entries, ["fov"], 1)
        if mount is None:
            (mount,) = _numbers(entries, ["pitch"], 1) if "pitch" in entries else (0,)
        coefficients, matrix = _numbers(entries, ["coefficients"]), _numbers(entries, ["matrix"])
        return calibrated(
            entries["model"], coefficients, matrix, _numbers(entries, ["size"]), fov, mount
        )
    named_fisheye = _check_model(entries)
    matrix, distortion = _numbers(entries, _MATRIX), _numbers(entries, _DISTORTION)
    if len(matrix) == 4:
        fx, fy, cx, cy = matrix
        matrix = fx, 0, cx, 0, fy, cy, 0, 0, 1
    if named_fisheye and not any(distortion[4:]):  # ROS drivers pad it to five
        distortion = distortion[:4]
    own_size = _size(entries)
    if own_size is None and size is None:
        raise Fddb360Error(
            f"has no image size. Give that of the calibrated images with {argument('size')}."
        )
    stated: Any = own_size or size
    camera = Camera.from_opencv(matrix, distortion, stated, mount=mount or 0, fov=fov)
    if own_size is None and not 0.35 < camera.matrix[0][2] / camera.size[0] < 0.65:
        raise Fddb360Error(
            f"has no image size, and its principal point suits about {2 * matrix[2]:.0f} × "
            f"{2 * matrix[5]:.0f}. Give that of the calibrated images with {argument('size')}."
        )
    return camera


def _check_model(entries: Entries) -> bool:
    """Refuse a file that names another model than Kannala–Brandt. Return whether it names that."""
    for key in ("fisheyemodel", "fisheye", "isfisheye"):
        if str(entries.get(key)).lower() in ("0", "false"):
            raise pinhole_error("it says that it is no fisheye")
    projection, distortion = entries.get("cameramodel"), entries.get("distortionmodel")
    if _plain(entries.get("model")) in ("pinhole", *_PINHOLE):  # other values may name a product
        projection = entries["model"]
    # Kalibr's fisheye is a `pinhole` projection with `equidistant` distortion.
    for name, allowed in ((projection, ("pinhole", *_FISHEYE)), (distortion, _FISHEYE)):
        if _plain(name) in ("", *allowed):
            continue
        if _plain(name) in _PINHOLE:
            raise pinhole_error(f"its model is {name}")
        raise Fddb360Error(
            f"the model {name!s:.80} is not supported. Calibrate with Kannala–Brandt, which Kalibr "
            "and ROS call equidistant, or with OCamCalib."
        )
    if "xi" in entries:
        raise Fddb360Error("cv2.omnidir's model is not supported. Calibrate with cv2.fisheye.")
    if _plain(projection) == "pinhole" and not distortion:
        raise pinhole_error("its model is pinhole")
    return bool(projection or distortion)


def _size(entries: Entries) -> tuple[float, ...] | None:
    for source in (entries, *(_entries(entries.get(key)) for key in _SIZE)):
        for prefix in ("image", "img", ""):
            if f"{prefix}width" in source:
                width, height = (_numbers(source, [prefix + s], 1) for s in ("width", "height"))
                return width + height
    return _numbers(entries, _SIZE, 2) if entries.keys() & _SIZE else None


def _numbers(entries: Entries, keys: Sequence[str], count: int | None = None) -> tuple[float, ...]:
    """Under the first of these keys: a number, a list, rows of numbers, or OpenCV's matrix."""
    key = next((key for key in keys if key in entries), None)
    if key is None:
        wanted = "distortion, such as D or dist_coeffs" if keys is _DISTORTION else keys[0]
        raise Fddb360Error(f"has no {wanted}. Add it, or save the calibration again.")
    name = {_MATRIX: "the camera matrix", _DISTORTION: "the distortion"}.get(tuple(keys), key)
    value = entries[key]
    value = value.get("data") if isinstance(value, dict) else value
    values = value.split() if isinstance(value, str) else value
    values = list(values) if isinstance(values, list | tuple) else [values]
    for _ in range(2):  # YAML's aliases can nest without end
        values = [x for row in values[:64] for x in (row if isinstance(row, list) else [row])[:64]]
    try:
        if any(isinstance(each, list | dict) for each in values):
            raise Fddb360Error(f"{name} must be a list of numbers.")
        return finite_numbers(values, name, count)
    except Fddb360Error as error:
        raise Fddb360Error(f"{error} Mend it, or calibrate again.") from None
