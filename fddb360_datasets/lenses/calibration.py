"""Calibration files: OpenCV's YAML, XML and JSON, ROS, Kalibr, OCamCalib, and our own JSON."""

import json
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import local_path
from fddb360_datasets.geometry.arrays import checked_size, finite_numbers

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


class Calibration(NamedTuple):
    """What a file states about a camera: `Camera`'s attributes, as yet unchecked."""

    model: str
    coefficients: Any
    matrix: Any
    size: Any
    fov: float | None = None
    pitch: float | None = None


def read_calibration(
    path: str | PathLike[str], size: Sequence[int] | None, name: str | None
) -> Calibration:
    """The camera with this name in a file. `size` serves if the file has none."""
    return _calibration(_chosen(_cameras(_parsed(local_path(path))), name), size)


def opencv_calibration(K: Any, D: Any, size: Any) -> Calibration:
    """From `cv2.fisheye`'s camera matrix and distortion, which count from a pixel's centre."""
    k, d = finite_numbers(K, "the camera matrix", 9), finite_numbers(D, "the distortion")
    if len(d) in (5, 8, 12, 14):
        raise _pinhole_error(f"its distortion has {len(d)} numbers, and a fisheye's has 4")
    fx, skew, cx, zero, fy, cy, *last_row = k
    if last_row != [0, 0, 1] or zero or min(fx, fy) <= 0:
        raise Fddb360Error(
            "the camera matrix must be [[fx, skew, cx], [0, fy, cy], [0, 0, 1]] with fx and fy "
            f"above 0, not {list(k)}",
            "Transpose one from MATLAB.",
        )
    width, height = size = checked_size(size)
    across, down = 2 * cx / width, 2 * cy / height
    if abs(across - 1) > 0.2 and abs(across - down) < 0.1:  # off centre along the diagonal
        raise Fddb360Error(
            f"the principal point suits images of about {2 * cx:.0f} × {2 * cy:.0f} pixels, not "
            f"{width} × {height}",
            "Give the camera matrix in pixels, with the size of the images that were calibrated.",
        )
    return Calibration("kannala-brandt", d, [fx, skew, cx + 0.5, 0, fy, cy + 0.5], size)


def _parsed(path: Path) -> Any:
    """Dicts, lists, strings and numbers. No tag in the file makes any other object."""
    import yaml  # a camera with no file does not need it

    try:
        with path.open("rb") as file:
            data = file.read(limits.CALIBRATION_BYTES + 1)
    except OSError as error:
        raise Fddb360Error(f"cannot read the calibration: {error.strerror}") from None
    if len(data) > limits.CALIBRATION_BYTES:
        raise Fddb360Error(
            f"a calibration is a text file of at most {limits.CALIBRATION_BYTES >> 20} MB"
        )
    try:
        text = data.decode(json.detect_encoding(data), errors="replace").strip()
        if "\0" in text:
            raise Fddb360Error(
                "this is no text file",
                "Save the calibration as YAML, XML or JSON, or give its arrays to "
                "Camera.from_opencv.",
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
        raise Fddb360Error(
            f"cannot be parsed: {reason:.300}", "Mend it or save it again."
        ) from None


def _from_xml(element: ElementTree.Element) -> Any:
    if len(element):
        return {child.tag: _from_xml(child) for child in element}
    return (element.text or "").strip().strip('"')


def _ocamcalib(rows: list[list[str]]) -> Entries:
    """OCamCalib gives rows before columns, and counts from the first pixel's centre."""
    if len(rows) != 5 or rows[0][0] != str(len(rows[0]) - 1):
        raise Fddb360Error(
            "an OCamCalib result has five lines of numbers: two polynomials, each after its "
            "length, then the centre, the affine parameters and the size",
            "Export it again.",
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
        "found no camera matrix, such as K, camera_matrix or intrinsics",
        "Give a calibration from OpenCV, ROS, Kalibr or OCamCalib.",
    )


def _chosen(cameras: dict[str, Entries], name: str | None) -> Entries:
    first = next(iter(cameras))
    if len(cameras) == 1 and name in (None, first, cameras[first].get("cameraname")):
        return cameras[first]
    if name is not None and str(name) in cameras:
        return cameras[str(name)]
    if len(cameras) == 1:
        raise Fddb360Error(f"has one camera, not named {name}", f"Omit {argument('camera_name')}.")
    raise Fddb360Error(
        f"has the cameras {', '.join(cameras):.200}",
        f"Choose one, as in {argument('camera_name', first)}.",
    )


def _calibration(entries: Entries, size: Sequence[int] | None) -> Calibration:
    if "coefficients" in entries and isinstance(entries.get("model"), str):
        (fov,) = _numbers(entries, ["fov"], 1) if "fov" in entries else (None,)
        (pitch,) = _numbers(entries, ["pitch"], 1) if "pitch" in entries else (None,)
        coefficients, matrix = _numbers(entries, ["coefficients"]), _numbers(entries, ["matrix"])
        own = _numbers(entries, ["size"])
        return Calibration(entries["model"], coefficients, matrix, own, fov, pitch)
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
            "has no image size", f"Give that of the calibrated images with {argument('size')}."
        )
    calibration = opencv_calibration(matrix, distortion, own_size or size)
    if own_size is None and not 0.35 < calibration.matrix[2] / calibration.size[0] < 0.65:
        raise Fddb360Error(
            f"has no image size, and its principal point suits about {2 * matrix[2]:.0f} × "
            f"{2 * matrix[5]:.0f}",
            f"Give that of the calibrated images with {argument('size')}.",
        )
    return calibration


def _pinhole_error(evidence: str) -> Fddb360Error:
    return Fddb360Error(
        f"this is a pinhole calibration: {evidence}",
        "Calibrate with a fisheye model, such as cv2.fisheye or Kalibr's pinhole-equi, or use an "
        "ideal camera, such as equidistant:180.",
    )


def _check_model(entries: Entries) -> bool:
    """Refuse a file that names another model than Kannala–Brandt. Return whether it names that."""
    for key in ("fisheyemodel", "fisheye", "isfisheye"):
        if str(entries.get(key)).lower() in ("0", "false"):
            raise _pinhole_error("it says that it is no fisheye")
    projection, distortion = entries.get("cameramodel"), entries.get("distortionmodel")
    if _plain(entries.get("model")) in ("pinhole", *_PINHOLE):  # other values may name a product
        projection = entries["model"]
    # Kalibr's fisheye is a `pinhole` projection with `equidistant` distortion.
    for name, allowed in ((projection, ("pinhole", *_FISHEYE)), (distortion, _FISHEYE)):
        if _plain(name) in ("", *allowed):
            continue
        if _plain(name) in _PINHOLE:
            raise _pinhole_error(f"its model is {name}")
        raise Fddb360Error(
            f"the model {name!s:.80} is not supported",
            "Calibrate with Kannala–Brandt, which Kalibr and ROS call equidistant, or with "
            "OCamCalib.",
        )
    if "xi" in entries:
        raise Fddb360Error("cv2.omnidir's model is not supported", "Calibrate with cv2.fisheye.")
    if _plain(projection) == "pinhole" and not distortion:
        raise _pinhole_error("its model is pinhole")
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
        raise Fddb360Error(f"has no {wanted}", "Add it, or save the calibration again.")
    name = {_MATRIX: "the camera matrix", _DISTORTION: "the distortion"}.get(tuple(keys), key)
    value = entries[key]
    value = value.get("data") if isinstance(value, dict) else value
    values = value.split() if isinstance(value, str) else value
    values = list(values) if isinstance(values, list | tuple) else [values]
    for _ in range(2):  # YAML's aliases can nest without end
        values = [x for row in values[:64] for x in (row if isinstance(row, list) else [row])[:64]]
    try:
        if any(isinstance(each, list | dict) for each in values):
            raise Fddb360Error(f"{name} must be a list of numbers")
        return finite_numbers(values, name, count)
    except Fddb360Error as error:
        raise Fddb360Error(error.cause, "Mend it, or calibrate again.") from None
