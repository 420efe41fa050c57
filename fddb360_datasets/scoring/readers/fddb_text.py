"""Detections in FDDB's text format: one file, or one for each fold."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.fddb import RegionList, read_regions
from fddb360_datasets.scoring.box_formats import ELLIPSE
from fddb360_datasets.scoring.readers.listing import Listing, check_count


def read_fddb_text(source: Path, files: Sequence[Path], box_format: str | None) -> Listing:
    width = 6 if box_format == ELLIPSE else 5
    parts: list[RegionList] = []
    for file in files:
        parts.append(read_regions(file, str(file)))
        check_count(str(source), sum(len(part.rows) for part in parts))
        if len(parts[-1].rows) and (fault := _fault(parts[-1], width, box_format)):
            raise Fddb360Error(f"{file}:{parts[-1].row_lines[0]}: {fault}")

    tables = [part.rows.reshape(-1, width) for part in parts]
    counts = np.array([count for part in parts for count in part.counts], np.int64)
    name_lines, row_lines = [p.name_lines for p in parts], [p.row_lines for p in parts]
    return Listing(
        str(source),
        [name for part in parts for name in part.names],
        np.repeat(np.arange(len(counts)), counts),
        tables[0] if len(tables) == 1 else np.concatenate(tables),
        lambda name: _place(files, name_lines, name),
        lambda row: _place(files, row_lines, row),
        scores_are_marks=all(_ends_in_marks(part) for part in parts if len(part.rows)),
    )


def _place(files: Sequence[Path], lines: Sequence[Sequence[int] | np.ndarray], index: int) -> str:
    file = 0
    while index >= len(lines[file]):
        index, file = index - len(lines[file]), file + 1
    return f"{files[file]}:{lines[file][index]}"


def _ends_in_marks(part: RegionList) -> bool:
    return part.first_row.split()[-1] == "1" and bool((part.rows[:, -1] == 1).all())


def _fault(part: RegionList, width: int, box_format: str | None) -> str | None:
    """Why these rows are not detections of `width` numbers, saying what they seem to be."""
    rows, found = part.rows, part.rows.shape[1]
    has_angles = (
        found in (5, 6)
        and (np.abs(rows[:, 2]) <= 2 * np.pi).all()
        and np.median(rows[:, [0, 1, 3]], axis=0).min() > 2 * np.pi
    )
    if found == 5 and has_angles and box_format in (None, ELLIPSE):
        return "these seem to be ellipses (major minor angle x y) whose score is missing"
    if found == width == 6 and np.median(np.abs(rows[:, 2])) > 2 * np.pi:
        return (
            "an ellipse's third number is its angle in radians, and these are too large. They "
            "seem to be degrees, or the rows are boxes with an extra column"
        )
    if found == width:
        return None
    if found == 6 and _ends_in_marks(part):
        return "this seems to be an annotation list (major minor angle x y 1), not detections"
    if found == 6 and has_angles:
        return (
            "these seem to be ellipses (major minor angle x y score). Pass -f 1 to fddb-evaluate, "
            "or --box-format ellipse to `fddb360 evaluate`"
        )
    if found == 5:
        return "these seem to be rectangles (x y w h score); leave out -f 1 or --box-format ellipse"
    expected = "major minor angle x y score" if width == 6 else "x y w h score"
    hint = {4: "; the score is missing", 6: "; if one is a class, leave it out"}.get(found, "")
    return f"expected `{expected}`, but found {found} numbers{hint}"
