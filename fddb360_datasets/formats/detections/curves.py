"""ROC curves in the files of FDDB's evaluator: lines of `rate false_positives [threshold]`."""

from itertools import islice
from pathlib import Path

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.text import numbered_lines, parse_numbers

_ROWS_A_WRITE = 2**16


def write_curve(path: Path, columns: list[np.ndarray], last_line: bytes) -> None:
    """Write two or three columns, which run from the highest threshold down, in reverse."""
    table, line = np.column_stack(columns)[::-1], b" ".join([b"%g"] * len(columns)) + b"\n"
    with path.open("wb") as file:
        for part in np.split(table, range(_ROWS_A_WRITE, len(table), _ROWS_A_WRITE)):
            file.write(line * len(part) % tuple(part.ravel().tolist()))
        file.write(last_line)


def read_curve(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The counts of false positives, rising, and the best rate up to each."""
    lines = list(islice(numbered_lines(path, str(path)), limits.DETECTIONS + 1))
    width = len(lines[0][1].split()) if lines else 0
    if width not in (2, 3) or len(lines) > limits.DETECTIONS:
        raise Fddb360Error(
            f"{path}: a curve has lines of `rate false_positives`, perhaps with a threshold, "
            "as in DiscROC.txt"
        )
    rates, counts = parse_numbers(lines, str(path), width).T[:2]
    if (bad := (rates < 0) | (rates > 1) | (counts < 0)).any():
        raise Fddb360Error(
            f"{path}:{lines[bad.argmax()][0]}: expected a rate from 0 to 1 and then a count of "
            f"false positives, but found {lines[bad.argmax()][1]!r:.80}"
        )
    if counts.max() <= 1 and (counts % 1).any():
        raise Fddb360Error(f"{path}: the second column must count false positives, and is a rate")
    order = np.lexsort((rates, counts))
    return counts[order], np.maximum.accumulate(rates[order])
