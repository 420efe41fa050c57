"""What `--detector` may name: a cascade, a CNN's weights, or a user's MODULE:FUNCTION."""

import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error

CASCADES = ("cascade", "cascade-pose", "cascade-lens", "cascade-unwarp")


@dataclass(frozen=True)
class Detector:
    function: Callable[[np.ndarray], Any]  # takes an H × W × 3 RGB uint8 image
    name: str
    training_folds: tuple[int, ...] | None = None  # None if unknown
    custom_source: str | None = None  # the digest of the source of those folds, unless it is FDDB


def load_detector(spec: str, model: str | None = None) -> Detector:
    """`model` is a file from `train-cascade`, in place of the shipped one."""
    if spec in CASCADES:
        from fddb360_datasets.baselines.cascade.detector import cascade_detector
        from fddb360_datasets.baselines.cascade.storing import SHIPPED, read_model

        trained = read_model(SHIPPED if model is None else model)
        return Detector(cascade_detector(spec, trained), spec, trained.training_folds)
    if model is not None:
        raise Fddb360Error(f"--model goes with {', '.join(CASCADES)}, and not with {spec}.")
    if spec.endswith(".safetensors"):
        from fddb360_datasets.baselines.cnn import detector as cnn

        network = cnn.load_detector(spec)
        return Detector(network, network.name, network.training_folds, network.custom_source)
    if ":" in spec:
        return Detector(_users_function(spec), spec)
    raise Fddb360Error(
        f"unknown detector {spec!r}. Use {', '.join(CASCADES)}, a .safetensors file from "
        "`fddb360 experiment`, or MODULE:FUNCTION, as in my_detector:find_faces."
    )


def _users_function(spec: str) -> Callable[[np.ndarray], Any]:
    module, _, name = spec.rpartition(":")
    sys.path.insert(0, str(Path.cwd()))
    if module.endswith(".py"):
        sys.path.insert(0, str(Path(module).resolve().parent))
        module = Path(module).stem
    try:
        function: Any = import_module(module)
        for part in name.split("."):
            function = getattr(function, part)
    except (Exception, SystemExit) as error:
        raise Fddb360Error(f"cannot load {spec}: {explained(error)}") from error
    if not callable(function):
        raise Fddb360Error(f"{spec} is of type {type(function).__name__}, and not a function.")
    return function


def explained(error: BaseException) -> str:
    """An exception from a user's code on one line, with the place where it was raised."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    inside = [frame for frame in frames if "importlib" not in frame.filename]
    place = f" ({inside[-1].filename}, line {inside[-1].lineno})" if inside else ""
    return f"{type(error).__name__}: {error}{place}"


def run_detector(detector: Detector, image: np.ndarray, image_name: str) -> np.ndarray:
    """N × 5 rows of x, y, w, h and score, or an error that names the detector and the image."""
    try:
        output = detector.function(image)
    except (Exception, SystemExit) as error:
        raise Fddb360Error(f"{detector.name} failed on {image_name}: {explained(error)}") from error
    try:
        return _as_rows(output)
    except (ValueError, TypeError, RuntimeError) as error:
        raise Fddb360Error(
            f"{detector.name} gave unusable output for {image_name}: {error}. Return N × 5 rows of "
            "x, y, width, height and score in pixels, or a pair of N × 4 boxes and N scores."
        ) from error


def _as_rows(output: Any) -> np.ndarray:
    if output is None or isinstance(output, dict | str):
        raise TypeError(f"it is {type(output).__name__}")
    # Two rows of five numbers are no pair of boxes and scores.
    if isinstance(output, tuple | list) and len(output) == 2 and np.shape(output[0]) != (5,):
        boxes, scores = (np.asarray(part, np.float64) for part in output)
        if boxes.shape != (scores.size, 4) and (boxes.size or scores.size):
            raise ValueError(f"its boxes have shape {boxes.shape} and its scores {scores.shape}")
        output = np.column_stack([boxes.reshape(-1, 4), scores.ravel()])
    rows = np.asarray(output, np.float64)
    if rows.ndim and len(rows) == 0:
        return np.empty((0, 5))
    if rows.ndim != 2 or rows.shape[1] != 5:
        raise ValueError(f"it has shape {rows.shape}")
    if len(rows) > limits.DETECTIONS_PER_IMAGE:
        raise ValueError(f"it has {len(rows):,} rows; the limit is {limits.DETECTIONS_PER_IMAGE:,}")
    if (bad := ~np.isfinite(rows).all(axis=1) | (rows[:, 2:4] < 0).any(axis=1)).any():
        raise ValueError(f"{rows[bad][0].tolist()} holds NaN, infinity or a negative size")
    return rows
