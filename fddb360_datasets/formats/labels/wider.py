"""WIDER FACE: FDDB's text, with rows of `x y w h blur expression light invalid occlusion pose`."""

from pathlib import Path

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.labels import fddb
from fddb360_datasets.formats.labels.draft import Draft
from fddb360_datasets.formats.labels.folders import Tree

NAME = "WIDER FACE"
_COLUMNS, _INVALID = 10, 7


def find(tree: Tree) -> list[Path]:
    return fddb.lists_in(tree, [_COLUMNS])


def read(files: list[Path], draft: Draft) -> None:
    for split, file in draft.by_split(files):
        found = fddb.read_regions(file, str(file), filler_rows=True)
        if found.rows.shape[1] != _COLUMNS and len(found.rows):
            raise Fddb360Error(f"{file}:{found.row_lines[0]}: expected {_COLUMNS} numbers")
        rows = found.rows.reshape(-1, _COLUMNS)
        rows[:, 2:4] = np.maximum(rows[:, 2:4], 0)  # the released lists have negative widths
        for row, photo, line in fddb.add_photos(found, file, split, draft):
            draft.add_object(photo, line, rows[row, :4].tolist(), 0, bool(rows[row, _INVALID]))
