"""A trained model as a JSON file, which runs no code on loading."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.baselines.cascade.descriptor import SIZE
from fddb360_datasets.baselines.cascade.features import COUNT, WINDOW
from fddb360_datasets.baselines.cascade.model import Cascade
from fddb360_datasets.checks import check_format_version
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import StrPath, write_text
from fddb360_datasets.store.splits import FOLDS

SHIPPED = Path(__file__).with_name("cv_1.json")
FORMAT = "fddb360-cascade"
FORMAT_VERSION = 1  # of the file, and of the features and descriptor that give its numbers meaning


@dataclass(frozen=True)
class Model:
    cascade: Cascade
    box: np.ndarray  # a face's xywh box, in shares of its window
    training_folds: tuple[int, ...]
    seed: int


def write_model(path: StrPath, model: Model) -> None:
    """One line a weak learner. The last learner of a level has that level's floor."""
    cascade = model.cascade
    learners = [
        {
            "subwindow": cascade.subwindows[k].tolist(),
            "features": cascade.subsets[k].tolist(),
            "whitening": _short(cascade.whitenings[k]),
            "weights": _short(cascade.weights[k]),
            "floor": _short(cascade.floors[k])[0] if np.isfinite(cascade.floors[k]) else None,
        }
        for k in range(len(cascade))
    ]
    head = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "training_folds": model.training_folds,
        "seed": model.seed,
        "box": _short(model.box),
    }
    lines = ",\n".join(json.dumps(learner, separators=(",", ":")) for learner in learners)
    write_text(path, f'{json.dumps(head)[:-1]}, "learners": [\n{lines}\n]}}\n')


def _short(values: np.ndarray) -> list[float]:
    """The shortest decimals that read back as the same float32."""
    return [float(str(value)) for value in np.ravel(values).astype(np.float32)]


def read_model(path: StrPath) -> Model:
    try:
        if Path(path).stat().st_size > limits.FILE_BYTES:
            raise ValueError(f"it is larger than {limits.FILE_BYTES:,} bytes")
        fields = json.loads(Path(path).read_bytes())
        if fields["format"] != FORMAT:
            raise ValueError(f"its format is {fields['format']!r}")
        check_format_version(fields["format_version"], FORMAT_VERSION, path)
        return _model(fields)
    except Fddb360Error:
        raise
    except OSError as error:
        raise Fddb360Error(f"cannot read the model {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise Fddb360Error(
            f"{path} is not a valid model from `fddb360 train-cascade`: {fault}"
        ) from error


def _model(fields: dict) -> Model:
    """The compiled loops check no index, so everything is checked here."""
    learners = fields["learners"]

    def column(key: str, width: int) -> np.ndarray:
        return _numbers([learner[key] for learner in learners], (len(learners), width), key)

    subwindows, subsets = column("subwindow", 4), column("features", 3)
    sizes = subwindows[:, 2:] - subwindows[:, :2]
    if not np.isin(subwindows, range(WINDOW + 1)).all() or (sizes < 2).any():
        raise ValueError("a subwindow is too small or outside the window")
    if not np.isin(subsets, range(COUNT)).all():
        raise ValueError("a learner names an unknown feature")
    ends = [k for k, learner in enumerate(learners) if learner["floor"] is not None]
    if len(learners) - 1 not in ends:
        raise ValueError("its last learner ends no level")
    floors = np.full(len(learners), -np.inf, np.float32)
    floors[ends] = _numbers([learners[k]["floor"] for k in ends], (len(ends),), "floor")
    folds, box = tuple(fields["training_folds"]), _numbers(fields["box"], (4,), "box")
    if not set(folds) <= set(FOLDS) or (box[2:] <= 0).any():
        raise ValueError("its training folds or its box are out of range")
    cascade = Cascade(
        subwindows.astype(np.int64),
        subsets.astype(np.int64),
        column("whitening", 9).reshape(-1, 3, 3),
        column("weights", SIZE + 1),
        floors,
    )
    return Model(cascade, box, tuple(map(int, folds)), int(fields["seed"]))


def _numbers(values: list, shape: tuple[int, ...], key: str) -> np.ndarray:
    array = np.array(values, np.float64)
    if array.shape != shape or not (np.abs(array) < 1e30).all():
        raise ValueError(f"its {key!r} values are not {' × '.join(map(str, shape))} finite numbers")
    return array.astype(np.float32)
