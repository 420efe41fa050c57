"""Calibration files: a file becomes named values, and tables say what the names mean."""

import json
import math
import re
from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any
from xml.etree import ElementTree

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath, local_path
from fddb360_datasets.formats.text import is_number
from fddb360_datasets.geometry.arrays import checked_size
from fddb360_datasets.lenses.projections import TERMS, checked_coefficients

Values = Mapping[str, Any]

# Names are compared in lower case, without `_`, `-` and spaces. `a.b` is `b` in the section `a`.
# A row has a model or word that the file must state, if any; the file's names; and what their
# numbers mean, in order. A number stands for itself, `_` is unused, and `*` takes all that are
# left. The first row that fits gives a meaning its value. `cx` and `cy` count from the first
# pixel's centre, `x` and `y` from its corner, and `dx` and `dy` from the frame's middle.
_LAYOUTS = [
    ("", "K", "fx skew cx 0 fy cy 0 0 1"),  # OpenCV, ROS, Gyroflow
    ("", "K", "fx fy cx cy"),  # Kalibr, SVO
    ("double-sphere", "K", "xi alpha fx fy cx cy"),  # Kalibr
    ("extended-unified", "K", "alpha beta fx fy cx cy"),
    ("unified", "K", "xi fx fy cx cy"),
    ("kannala-brandt", "K", "fx fy cx cy k1 k2 k3 k4"),
    ("", "flx fly cx cy", "fx fy x y"),  # nerfstudio
    ("", "fx fy cx cy", "fx fy cx cy"),  # ORB-SLAM3, OpenVSLAM, Basalt
    ("", "camfx camfy camcx camcy", "fx fy cx cy"),  # vikit
    ("", "mu mv u0 v0 k2 k3 k4 k5 0", "fx fy cx cy k1 k2 k3 k4 k5"),  # VINS
    ("", "gamma1 gamma2 u0 v0", "fx fy cx cy"),
    ("", "principalpoint focallength", "cx cy fx fy"),  # OKVIS
    ("", "principalptx principalpty focallength aspectratio skew", "cx cy fx aspect skew"),  # Theia
    ("", " ".join(f"radialdistortion{n}" for n in "1234"), "k1 k2 k3 k4"),
    ("radialpoly", "cxoffset cyoffset 1 aspectratio", "dx dy fx aspect"),  # WoodScape
    ("", "dso", "fx fy cx cy k1 k2 k3 k4"),  # the text files of `_LINES`
    ("opencvfisheye", "colmap", "fx fy x y k1 k2 k3 k4"),
    ("radialfisheye", "colmap 0 0", "fx x y k1 k2 k3 k4"),
    ("simpleradialfisheye", "colmap 0 0 0", "fx x y k1 k2 k3 k4"),
    # The polynomial of OCamCalib and its ports gives z, which points backward or forward.
    ("", "ocamcentre ocamaffine 1 ocamdirect", "cy cx fy shear skew fx *backward"),
    ("", "distortioncenter stretchmatrix taylorcoefficient", "cx cy fx skew shear fy *forward"),
    ("", "nrpol u0 v0 c d e 1 a0 a1 a2 a3 a4", "5 cx cy fx skew shear fy *backward"),  # MultiCol
    ("omni", "K 1", "backward " * 5 + "cx cy fy shear skew" + " _" * 14 + " fx"),  # SVO
    ("unified", "D", "k1 k2 p1 p2"),
    ("unified", "D", "k1 k2 p1 p2 0"),
    ("unified", "k1 k2", "k1 k2"),
    ("", "D", "k1 k2 k3 k4"),
    ("kannala-brandt", "D", "k1 k2 k3 k4 0"),  # ROS drivers pad it
    ("kannala-brandt", "D", "k1 k2 k3 k4 0 0 0 0"),
    ("kannala-brandt", "camd0 camd1 camd2 camd3", "k1 k2 k3 k4"),
    ("kannala-brandt", "k0123", "k1 k2 k3 k4"),  # XIVO
    ("ucm", "alpha 1", "alpha beta"),  # Basalt
    *(("", names, names) for names in ("k1 k2 k3 k4", "xi", "alpha", "beta")),
    ("", "k1 p1 p2", "_ p1 p2"),  # without a k1, P1 and P2 are settings of stereo matching
    ("none", "0 0", "k1 k2"),
    *(("", f"{a}width {a}height", "width height") for a in ("image", "img", "cam", "frame", "")),
    *(("", names, "width height") for names in ("SIZE", "cols rows", "w h", "iw ih")),
    ("", "calibdimension.w calibdimension.h", "width height"),
    ("", "roi.xoffset roi.yoffset roi.width roi.height", "left top across down"),  # ROS
    ("", "binningx binningy", "shrinkx shrinky"),
    ("", "inputhorizontalstretch", "shrinkx"),  # Gyroflow calibrates frames that it has stretched
    ("", "inputverticalstretch", "shrinky"),
]
_LISTS = {
    "K": "k m cameramatrix camera.matrix mtx intrinsics intrinsicmatrix intrinsic",
    "D": "d dist distcoeffs distcoeff distcoefs distortion distortioncoefficients distortioncoeffs "
    "distortion.parameters distortion.coefficients distortion.coeffs",
    "SIZE": "dim resolution imagesize imgsize imagedimension framesize size",
}
# Sections whose names belong to the section around them.
_GROUPS = re.compile(
    r"camera|image|resolution|dim|(image|img)?size|intrinsics?|distortion"
    r"|(camera|fisheye|distortion|projection|mirror)?param(s|eters?)"
)
# What files call the models. A pinhole's names are here to be refused.
_MODEL_WORDS = {
    "kannala-brandt": "equidistant equi kannalabrandt kannalabrandt4 kannalabrandt8 kb4 kb8 "
    "equidistantcamera pinholeequidistant opencvfisheye radialfisheye simpleradialfisheye",
    "woodscape": "radialpoly",
    "double-sphere": "ds doublesphere",
    "extended-unified": "eucm extendedunified ucm",
    "unified": "mei omni omnidir unified",
    "ocamcalib": "ocamcalib scaramuzza",
    "pinhole": "pinhole perspective plumbbob radtan radialtangential radialtangential8 brown "
    "rationalpolynomial opencv fullopencv opencvstandard simplepinhole simpleradial radial",
}
_MODELS = {word: model for model, words in _MODEL_WORDS.items() for word in words.split()}
# These keys hold a model's name. Others that end in `model` or `type` may name a product instead.
_MODEL_KEYS = re.compile(
    r"cam(era)?model|modeltype|intrinsictype|digitallens|distortion\.?(model|type)"
)
_FLAGS = "fisheyemodel", "fisheye", "isfisheye", "useopencvfisheye"
# The names that show a model in a file that states none.
_MARKS = {"xi alpha": "double-sphere", "xi": "unified", "alpha beta fx": "extended-unified"}
# Text files that are lines of numbers.
_LINES = [
    r"\A\d+ (?P<ocamdirect>.+)\n.+\n(?P<ocamcentre>\S+ \S+)\n(?P<ocamaffine>\S+ \S+ \S+)\n"
    r"(?P<height>\d+) (?P<width>\d+)\Z",
    r"^(?P<section>\d+) (?P<modeltype>[A-Z_]+) (?P<size>\d+ \d+) (?P<colmap>.+)",
    r"\A(?P<modeltype>[A-Za-z]+) (?P<dso>[\d.].+)\n(?P<size>\d+ \d+)$",
]
_SEE_LAYOUTS = "Give a calibration in one of the layouts that docs/cameras.md lists."
_PINHOLE = "this is a pinhole calibration"
_CALIBRATE = "Calibrate with a fisheye model, such as cv2.fisheye's or Kalibr's pinhole-equi."
_MOST_VALUES = 500_000  # YAML's aliases can nest without end


def read_calibration(path: StrPath, size: Sequence[int] | None, name: str | None) -> Values:
    """The camera with this name, as `calibration_of` gives it. `size` serves if it has none."""
    cameras = _cameras(_sections(_parsed(path)))
    first = next(iter(cameras))
    if len(cameras) == 1 and name in (None, cameras[first].get("cameraname")):
        name = first
    if str(name) in cameras:
        return calibration_of(cameras[str(name)], size)
    if len(cameras) == 1:
        raise Fddb360Error(f"has one camera, not named {name}", f"Omit {argument('camera_name')}.")
    choose = f"Choose one, as in {argument('camera_name', first)}."
    raise Fddb360Error(f"has the cameras {', '.join(cameras):.200}", choose)


def calibration_of(values: ChainMap[str, Any], size: Any) -> Values:
    """`Camera.to_dict`'s values, with OpenCV's "tangential" terms and the recorded "crop"."""
    if len(_numbers(values.get("matrix"))) == 6 and "coefficients" in values:  # our own
        lists = {key: _numbers(values.get(key)) for key in ("coefficients", "matrix", "size")}
        angles = {k: x for k in ("fov", "pitch") if k in values for x in _numbers(values[k])}
        return {"model": values.get("model"), **lists, **angles}
    model, words = _model(values)
    found: dict[str, Any] = {}
    for scope, (needs, names, meanings) in product((values.maps[0], values), _LAYOUTS):
        fit = _fit(_row_numbers(scope, names), meanings.split())
        if (needs in ("", *words) or (words and needs == model)) and fit.keys().isdisjoint(found):
            found |= fit
    polynomial = found.pop("backward", None) or [-z for z in found.pop("forward", [])]
    model, found = "ocamcalib" if polynomial else model, {k: v[0] for k, v in found.items()}
    _check_terms(values, model, words, found)
    terms = checked_coefficients(model, polynomial or [*map(found.get, TERMS[model])])
    if "width" not in found and size is None:
        remedy = f"Give that of the calibrated images with {argument('size')}."
        raise Fddb360Error("has no image size", remedy)
    width, height = checked_size((found["width"], found["height"]) if "width" in found else size)
    fx, fy = found["fx"], found.get("fy", found["fx"] * found.get("aspect", 1))
    if "dx" in found:
        x, y = width / 2 + found["dx"], height / 2 + found["dy"]
    elif "dso" in values and max(found["cx"], found["cy"]) < 1:  # shares of the frame
        fx, fy, x, y = fx * width, fy * height, found["cx"] * width, found["cy"] * height
    else:
        x, y = (found["x"], found["y"]) if "x" in found else (found["cx"] + 0.5, found["cy"] + 0.5)
    if "calibdimension.w" not in values:  # Gyroflow's size is sure, and its centres stray far
        _check_centre(x, y, width, height, stated="width" in found)
    box = [found.get(name, 0) for name in ("left", "top", "across", "down")]
    box = box if all(box[2:]) else [0, 0, width, height]
    recorded = box[2] / (found.get("shrinkx") or 1), box[3] / (found.get("shrinky") or 1)
    return {
        "model": model,
        "coefficients": terms,
        "matrix": [fx, found.get("skew", 0), x, found.get("shear", 0), fy, y],
        "size": (width, height),
        "tangential": (found.get("p1", 0), found.get("p2", 0)),
        "crop": (box, checked_size([round(side, 0) for side in recorded])),
    }


def _parsed(path: StrPath) -> Any:
    """Dicts, lists, strings and numbers. No tag in the file makes any other object."""
    import yaml  # a camera with no file does not need it

    try:
        with local_path(path).open("rb") as file:
            data = file.read(limits.CALIBRATION_BYTES + 1)
    except OSError as error:
        raise Fddb360Error(f"cannot read the calibration: {error.strerror}") from None
    text = data.decode(json.detect_encoding(data), errors="replace").strip().expandtabs()
    if len(data) > limits.CALIBRATION_BYTES or "\0" in text:
        raise Fddb360Error(
            f"this is no text file of at most {limits.CALIBRATION_BYTES >> 20} MB",
            "Save the calibration as YAML, XML or JSON, or give its arrays to Camera.from_opencv.",
        )
    rows = (" ".join(line.partition("#")[0].split()) for line in text.splitlines())
    lines = "\n".join(filter(None, rows))
    for pattern in _LINES:
        if "," not in lines and re.match(pattern, lines, re.M):
            cameras = (match.groupdict() for match in re.finditer(pattern, lines, re.M))
            return {camera.get("section", ""): camera for camera in cameras}
    if re.match(r"\d", lines):
        raise Fddb360Error("is not OCamCalib's five lines, with decimal points", _SEE_LAYOUTS)
    try:
        if text.startswith("<"):
            return _from_xml(ElementTree.fromstring(text))
        if text.startswith(("{", "[")):  # JsonCpp allows comments, outside strings
            return json.loads(re.sub(r'("(?:\\.|[^"\\])*+"?)|//.*', r"\1", text))
        # OpenCV's YAML starts `%YAML:1.0` and may have `a:1`. Its tutorials print `K=np.array(…)`.
        text = re.sub(r"(?m)^( *[\w.]+)(:(?=[^\s/])| *= *(np.array)?)", r"\1: ", text)
        documents = yaml.load_all(re.sub(r"(?m)^%YAML[^\r\n]*", "", text), yaml.BaseLoader)
        return [document for document in documents if document]
    except (ValueError, yaml.YAMLError, ElementTree.ParseError, RecursionError) as error:
        reason = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise Fddb360Error(f"is not YAML, XML or JSON: {reason:.300}", _SEE_LAYOUTS) from None


def _from_xml(element: ElementTree.Element) -> Any:
    children = defaultdict(list)
    for child in element:
        children[child.tag].append(_from_xml(child))
    values = {tag: each[0] if len(each) == 1 else each for tag, each in children.items()}
    return values or (element.text or "").strip().strip('"')


def _plain(name: Any) -> str:
    return re.sub(r"[_\- ]", "", str(name).lower()) if isinstance(name, str | int) else ""


def _sections(document: Any) -> dict[tuple[str, ...], dict[str, Any]]:
    """Each section's values by their plain names. `K1` and `D_left` get sections of their own."""
    listed = "|".join([*_LISTS["K"].split(), *_LISTS["D"].split(), "xi"])
    one_of_a_pair = re.compile(rf"(left|right)?({listed})(\d\d?|left|right|l|r)?")
    sections: dict[tuple[str, ...], dict[str, Any]] = defaultdict(dict)
    queue: list[tuple[tuple[str, ...], Any]] = [((), document)]
    for path, node in queue:
        if len(queue) > _MOST_VALUES:
            raise Fddb360Error(f"has over {_MOST_VALUES:,} values", "Give the calibration alone.")
        if isinstance(node, dict) and not isinstance(node.get("data"), list | str):
            queue += [((*path, *key.split(".")), value) for key, value in node.items()]
        elif isinstance(node, list) and node and isinstance(node[0], dict):
            queue += [((*path, str(index)), item) for index, item in enumerate(node)]
        elif path and node not in (None, "", "null"):
            *groups, key = path
            key, section = _plain(key), tuple(g for g in groups if not _GROUPS.fullmatch(_plain(g)))
            if groups:
                around = section[:-1] if section[-1:] == path[-2:-1] else section
                sections[around].setdefault(f"{_plain(groups[-1])}.{key}", node)
            pair = one_of_a_pair.fullmatch(key)
            if pair and (side := pair[1] or pair[3]) and (pair[2] == "xi" or _numbers(node)[1:]):
                key, section = pair[2], (*section, side)
            sections[section].setdefault(key, node)
    return sections


def _cameras(sections: Mapping[tuple[str, ...], dict[str, Any]]) -> dict[str, ChainMap[str, Any]]:
    """The outermost sections with a lens's numbers, by the shortest names that tell them apart."""
    starts = {names.split()[0] for _, names, meanings in _LAYOUTS if "fx" in meanings}
    starts.add("coefficients")  # as `Camera.to_dict` names them
    paths = {path for path, own in sections.items() if any(_key(own, name) for name in starts)}
    paths = paths or {path for path, own in sections.items() if any(map(_MODEL_KEYS.match, own))}
    outermost = [p for p in sections if p in paths and not {p[:n] for n in range(len(p))} & paths]
    if not outermost:
        raise Fddb360Error("found no camera matrix, such as K, intrinsics or fx", _SEE_LAYOUTS)
    differ = [len(set(parts)) > 1 for parts in zip(*outermost, strict=False)]
    start, cameras = differ.index(True) if any(differ) else -1, {}
    for path in outermost:
        values = ChainMap(*(sections.get(path[:n], {}) for n in range(len(path), -1, -1)))
        sizes = _numbers(values.get("resolution"))
        if len(sizes) > 2 and path and path[-1].isdecimal():  # Basalt lists them apart
            values["resolution"] = sizes[2 * int(path[-1]) :][:2]
        if path and _plain(path[-1]) in _MODELS:  # a section named after its model
            values.setdefault("model", path[-1])
        cameras[".".join(path[start:])] = values
    return cameras


def _model(values: Values) -> tuple[str, set[str]]:
    """The model, and the words with which the file states it. With none it is `cv2.fisheye`'s."""
    keys = [k for k in values if _MODEL_KEYS.fullmatch(k) or re.fullmatch(r"\w*(model|type)", k)]
    keys = ["distortionmodel", "digitallens"] if "calibdimension.w" in values else keys  # Gyroflow
    texts = {key: values[key] for key in keys if isinstance(values.get(key), str)}
    said = {_plain(t): t for t in texts.values() if _plain(t) in (*_MODELS, "fisheye", "none")}
    for key, text in texts.items():
        only_clue = key in ("model", "cameratype") and not said and not _key(values, "K")
        if _plain(text) not in said and (_MODEL_KEYS.fullmatch(key) or only_clue):
            raise Fddb360Error(f"the model {text:.80} is not supported", _CALIBRATE)
    if any(key.startswith("distortion") and _plain(texts[key]) != "pinhole" for key in texts):
        said.pop("pinhole", None)  # Kalibr's fisheye is `pinhole` with `equidistant` distortion
    if "omni" in said:
        said.pop("radtan", None)  # the unified model's own distortion
    models, name = {_MODELS[word] for word in said if word in _MODELS}, " with ".join(said.values())
    if "pinhole" in models or set(said) == {"none"}:
        raise Fddb360Error(f"{_PINHOLE}: its model is {name}", _CALIBRATE)
    if not models and any(_plain(values.get(key)) in ("0", "false") for key in _FLAGS):
        raise Fddb360Error(f"{_PINHOLE}: it says that it is no fisheye", _CALIBRATE)
    if len(models) > 1:
        raise Fddb360Error(f"the model {name} is not supported", _CALIBRATE)
    marked = [model for names, model in _MARKS.items() if values.keys() >= {*names.split()}]
    return [*models, *marked, "kannala-brandt"][0], {*said, *([] if models else marked[:1])}


def _row_numbers(values: Values, names: str) -> list[float]:
    """The numbers under these names, in order; none if a name is missing."""
    numbers = []
    for name in names.split():
        if name.isdecimal():
            numbers.append(float(name))
        elif key := _key(values, name):
            numbers += _numbers(values[key])
        else:
            return []
    return numbers


def _fit(numbers: list[float], meanings: list[str]) -> dict[str, list[float]]:
    """Each meaning's numbers; nothing if they do not suit the meanings."""
    if meanings[-1].startswith("*"):
        meanings = meanings[:-1] + [meanings[-1][1:]] * max(len(numbers) - len(meanings) + 1, 1)
    if len(numbers) != len(meanings) or not all(map(math.isfinite, numbers)):
        return {}
    fit = defaultdict(list)
    for meaning, number in zip(meanings, numbers, strict=True):
        if not meaning.isdecimal():
            fit[meaning].append(number)
        elif number != float(meaning):
            return {}
    return fit


def _key(values: Values, name: str) -> str | None:
    """The file's key for a name of the layouts. A lone number is no matrix, distortion or size."""
    if name not in _LISTS:
        return name if name in values else None
    keys = (key for key in _LISTS[name].split() if key in values)
    return next((key for key in keys if "." in key or _numbers(values[key])[1:]), None)


def _numbers(value: Any) -> list[float]:
    """Read the numbers in a scalar, a text, a list or OpenCV's matrix; NaN for anything else."""
    items = [value.get("data") if isinstance(value, dict) else value]
    for _ in range(3):
        items = [x for row in items[:64] for x in (row[:64] if isinstance(row, list) else [row])]
    text = " ".join(str(x) if isinstance(x, str | float | int) else "nan" for x in items[:64])
    return [float(x) if is_number(x) else math.nan for x in re.findall(r"[^][()\s,;x]+", text)]


def _check_terms(values: Values, model: str, words: set[str], found: Values) -> None:
    """Refuse a camera that lacks one of its model's numbers, or has one that the model lacks."""
    wanted, distortion = TERMS[model], _row_numbers(values, "D")
    unnamed = "k1" not in found and words <= {"fisheye"} and "k1" in wanted
    if unnamed and ("p1" in found or len(distortion) in (5, 8, 12, 14)):
        raise Fddb360Error(f"{_PINHOLE}: its distortion is k1, k2, p1, p2 and so on", _CALIBRATE)
    if "calibdimension.w" in values and not any(distortion):
        raise Fddb360Error(f"{_PINHOLE}: Gyroflow takes a distortion of 0 for one", _CALIBRATE)
    for name in ("fx", *wanted):
        if name not in found:
            raise _lack(name, values, {"", model, *words}, found)
    lone = {name: _numbers(value) for name, value in values.items() if not distortion}
    for name, numbers in (lone | {name: [value] for name, value in found.items()}).items():
        used = name in wanted or (name in ("p1", "p2") and name in found and wanted)
        if re.fullmatch(r"[kpst]\d|xi", name) and not used and len(numbers) == 1 and numbers[0]:
            raise Fddb360Error(f"has the term {name}, which the {model} model lacks", _CALIBRATE)


def _lack(name: str, values: Values, stated: set[str], found: Values) -> Fddb360Error:
    """Why a number is missing, from the first layout that the file comes near."""
    for needs, names, meanings in _LAYOUTS:
        keys, parts = [key for key in names.split() if not key.isdecimal()], meanings.split()
        if needs not in stated or name not in parts or not found.keys().isdisjoint(parts):
            continue
        if given := _row_numbers(values, names):
            what = {"K": "the camera matrix", "D": "the distortion"}.get(names, names)
            cause = f"{what} must be {len(parts)} numbers, all finite: {meanings}; not {given}"
            remedy = "Transpose a matrix from MATLAB." if names == "K" else "Check its model."
            return Fddb360Error(cause, remedy)
        if keys and keys[0] in values:
            absent = ", ".join(key for key in keys if key not in values)
            return Fddb360Error(f"has {keys[0]}, but no {absent}", _SEE_LAYOUTS)
    what = {"fx": "camera matrix", "k1": "distortion"}.get(name, name)
    return Fddb360Error(f"has no {what} in a layout that is known", _SEE_LAYOUTS)


def _check_centre(x: float, y: float, width: int, height: int, stated: bool) -> None:
    """Refuse a size that the principal point shows to be of other images."""
    across, down = x / width - 0.5, y / height - 0.5
    scaled = abs(across) > 0.1 and abs(across - down) < 0.05
    swapped = abs(x / height - 0.5) + abs(y / width - 0.5) < abs(across) / 2 - 0.05
    if scaled or swapped or (abs(across) > 0.15 and not stated):
        raise Fddb360Error(
            f"the principal point suits images of about {2 * x - 1:.0f} × {2 * y - 1:.0f} pixels, "
            f"not {width} × {height}",
            "Give the matrix in pixels, and the width, then the height, of the calibrated images.",
        )
