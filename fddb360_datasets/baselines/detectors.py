"""The detectors that have a name: YuNet, the cascades, a trained CNN, or MODULE:FUNCTION."""

import os
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from fddb360_datasets.detection.detector import Detector, DetectorFunction, Reloading, explained
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath, local_path

CASCADES = ("cascade", "cascade-pose", "cascade-lens", "cascade-unwarp")


def load_detector(spec: StrPath, model: StrPath | None = None) -> Detector:
    """Load a detector by the name that `fddb360 detect --detector` takes.

    Args:
        spec: `yunet`; `cascade`, `cascade-pose`, `cascade-lens` or `cascade-unwarp`; a
            .safetensors file from `fddb360 experiment`; or `MODULE:FUNCTION`, where the module is
            a .py file, or is looked for in the current folder and then on Python's path.
        model: For `yunet`, an .onnx file in place of the one on the Hugging Face Hub. For a
            cascade, a file from `fddb360 train-cascade` in place of the shipped one.

    Example:
        >>> load_detector("cascade-lens").training_folds
        (3, 4, 5, 6, 7, 8, 9, 10)
    """
    spec, path = os.fspath(spec), None if model is None else local_path(model)
    if spec == "yunet":
        from fddb360_datasets.baselines.yunet import YuNet, published_weights

        path = path or published_weights()
        return Detector(
            Reloading(YuNet, path), spec, training_folds=(), files=(path,), any_size=True
        )
    if spec in CASCADES:
        from fddb360_datasets.baselines.cascade.detector import cascade_detector
        from fddb360_datasets.baselines.cascade.model_file import SHIPPED, read_model

        path = path or SHIPPED
        trained = read_model(path)
        function = cascade_detector(spec, trained)
        has_lens = spec in ("cascade-lens", "cascade-unwarp")
        flat = cascade_detector("cascade", trained) if has_lens else None
        return Detector(function, spec, trained.training_folds, files=(path,), flat_function=flat)
    if model is not None:
        raise Fddb360Error(f"{argument('model')} goes with yunet or a cascade, not with {spec}")
    if spec.endswith(".safetensors"):
        return _cnn(local_path(spec))
    if ":" in spec:
        return _users_detector(spec)
    raise Fddb360Error(
        f"unknown detector {spec!r}",
        f"Use yunet, {', '.join(CASCADES)}, a .safetensors file from `fddb360 experiment`, or "
        "MODULE:FUNCTION, as in my_detector:find_faces.",
    )


def _cnn(path: Path) -> Detector:
    from fddb360_datasets.baselines.cnn.settings import require_extra

    require_extra()
    from fddb360_datasets.baselines.cnn.model import open_model

    function = Reloading(open_model, path)
    model: Any = function.loaded
    return Detector(
        function, model.name, model.training_folds, model.photos, files=(path,), any_size=True
    )


def _users_detector(spec: str) -> Detector:
    before = set(sys.modules)
    function = Reloading(_users_function, spec)
    # Its own module may have been imported earlier.
    modules = {*sys.modules} - before | {_module_name(spec)}
    files = [getattr(sys.modules[name], "__dict__", {}).get("__file__") for name in modules]
    code = tuple(Path(file) for file in files if isinstance(file, str))
    if isinstance(loaded := function.loaded, Detector):
        return replace(loaded, function=function, files=loaded.files + code)
    return Detector(function, spec, files=code)


def _module_name(spec: str) -> str:
    module = spec.rpartition(":")[0]
    return Path(module).stem if module.endswith(".py") else module


def _users_function(spec: str) -> DetectorFunction:
    module, _, name = spec.rpartition(":")
    file = Path(module).expanduser().resolve() if module.endswith(".py") else None
    sys.path[:0] = [str(folder) for folder in (file and file.parent, Path.cwd()) if folder]
    try:
        function: Any = import_module(_module_name(spec))
        if file and not file.samefile(function.__file__):
            raise ImportError(f"its name is taken by {function.__file__}; rename it")
        for part in name.split("."):
            function = getattr(function, part)
    except (Exception, SystemExit) as error:
        raise Fddb360Error(f"cannot load {spec}: {explained(error)}") from error
    if not callable(function):
        raise Fddb360Error(f"{spec} is of type {type(function).__name__}, and not a function")
    return function
