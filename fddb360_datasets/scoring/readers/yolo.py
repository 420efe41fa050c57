"""A folder of YOLO prediction files, one for each image: `class cx cy w h confidence`."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.fddb import numbered_lines, parse_numbers
from fddb360_datasets.scoring.readers.listing import Listing, check_count


def read_yolo(folder: Path, files: Sequence[Path]) -> Listing:
    tables, total = [], 0
    for file in files:
        tables.append(_read_file(file))
        total += len(tables[-1])
        check_count(str(folder), total)
    counts = np.array([len(table) for table in tables])
    name_of_row, rows = np.repeat(np.arange(len(files)), counts), np.concatenate(tables)

    def place_of_row(row: int) -> str:
        file = files[name_of_row[row]]
        lines = list(numbered_lines(file, str(file)))
        return f"{file}:{lines[row - counts[: name_of_row[row]].sum()][0]}"

    classes = rows[:, 0]
    for row in np.flatnonzero((classes != classes[:1]) | (classes % 1 != 0))[:1]:
        raise Fddb360Error(
            f"{place_of_row(row)}: the class is {classes[row]:g}, but every row must begin with "
            "one and the same whole number; keep only the faces"
        )
    names = [str(file).removeprefix(str(folder))[: -len(".txt")].lstrip("/\\") for file in files]
    return Listing(
        str(folder),
        names,
        name_of_row,
        rows[:, 1:],
        lambda name: str(files[name]),
        place_of_row,
        box_format="cxcywh_norm",
    )


def _read_file(file: Path) -> np.ndarray:
    most = limits.DETECTIONS_PER_IMAGE
    lines = list(islice(numbered_lines(file, str(file)), most + 1))
    if not lines:
        return np.empty((0, 6))
    if len(lines) > most:
        raise Fddb360Error(f"{file}: more detections than the limit of {most:,} an image")
    if len(lines[0][1].split()) == 5:
        raise Fddb360Error(
            f"{file}:{lines[0][0]}: the score is missing, so these seem to be annotations, or "
            "predictions saved without confidences (in Ultralytics, pass save_conf=True)"
        )
    return parse_numbers(lines, str(file), 6)
