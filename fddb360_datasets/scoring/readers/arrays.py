"""Detections in memory: a mapping from each image to an array, a tensor or a list of rows."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.scoring.box_formats import ELLIPSE
from fddb360_datasets.scoring.readers.listing import Listing, check_count

_NOT_NUMBERS = TypeError, ValueError, OverflowError, RuntimeError


def read_arrays(detections: Mapping[Any, Any], box_format: str | None) -> Listing:
    width = 6 if box_format == ELLIPSE else 5
    names = [name if type(name) is str else _name(name) for name in detections]
    try:
        tables = [
            rows if type(rows) is np.ndarray else _array(rows) for rows in detections.values()
        ]
        counts = np.fromiter(map(len, tables), np.int64, len(tables))
        check_count("detections", counts.sum())
        rows = np.concatenate([np.empty((0, width)), *filter(len, tables)], dtype=np.float64)
    except Fddb360Error:
        raise
    except _NOT_NUMBERS as error:
        raise Fddb360Error(_fault(detections, width) or f"detections: {error}") from None
    name_of_row = np.repeat(np.arange(len(names)), counts)

    def place_of_name(name: int) -> str:
        return f"detections[{names[name]!r}]"

    def place_of_row(row: int) -> str:
        return f"{place_of_name(name_of_row[row])}[{row - counts[: name_of_row[row]].sum()}]"

    return Listing("detections", names, name_of_row, rows, place_of_name, place_of_row)


def _name(key: Any) -> str | int:
    if isinstance(key, bytes):  # as TFDS yields names
        return key.decode(errors="replace")
    if hasattr(key, "detach"):  # an id that is still a tensor
        key = key.tolist()
    return int(key) if isinstance(key, Integral) else str(key)


def _array(rows: Any) -> np.ndarray:
    if hasattr(rows, "detach"):  # a PyTorch tensor, on any device and of any precision
        return rows.detach().cpu().double().numpy()
    if type(rows) is list and rows and hasattr(rows[0], "detach"):
        rows = list(map(_array, rows))
    return np.asarray(rows, np.float64)


def _fault(detections: Mapping[Any, Any], width: int) -> str | None:
    expected = "major, minor, angle, x, y, score" if width == 6 else "x, y, w, h, score"
    for name, rows in detections.items():
        try:
            shape = _array(rows).shape
        except _NOT_NUMBERS:
            found = f"{rows!r:.80}"
        else:
            if shape[:1] == (0,) or shape[1:] == (width,):
                continue
            found = f"shape {shape}" if shape else f"{rows!r:.80}"
        return f"detections[{name!r}]: expected N × {width} numbers ({expected}), but found {found}"
    return None
