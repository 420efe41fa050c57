"""WIDER FACE: FDDB's text, with rows of `x y w h blur expression light invalid occlusion pose`."""

import re
from collections.abc import Container, Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.formats.labels.draft import Draft
from fddb360_datasets.formats.labels.fddb import RegionList, read_regions
from fddb360_datasets.formats.labels.folders import Tree, openings

NAME = "FDDB"
_COUNT_AND_ROW = re.compile(
    r"\n[ \t]*\d+[ \t]*\n\s*((?:[-+.\deE]+[ \t]+){3,}[-+.\deE]+)[ \t]*$", re.M
)
_COLUMNS, _INVALID = 10, 7


def _read_wider(files: list[Path], draft: Draft) -> None:
    for split, file in draft.by_split(files):
        found = read_regions(file, str(file), filler_rows=True)
        if found.rows.shape[1] != _COLUMNS and len(found.rows):
            raise Fddb360Error(f"{file}:{found.row_lines[0]}: expected {_COLUMNS} numbers")
        rows = found.rows.reshape(-1, _COLUMNS)
        rows[:, 2:4] = np.maximum(rows[:, 2:4], 0)  # the released lists have negative widths
        for row, photo, line in add_photos(found, file, split, draft):
            draft.add_object(photo, line, rows[row, :4].tolist(), 0, bool(rows[row, _INVALID]))


def find(tree: "Tree") -> list[Path]:
    return lists_in(tree, [4, 5, 6])


def lists_in(tree: "Tree", widths: Container[int]) -> list[Path]:
    """The files in this layout whose first row has so many numbers."""
    rows = ((file, _COUNT_AND_ROW.search(text)) for file, text in openings(tree, ".txt"))
    return [file for file, row in rows if row and len(row[1].split()) in widths]


def read(files: list[Path], draft: "Draft") -> None:
    """Rows are ellipses, `major minor angle x y 1`, or boxes, `x y w h` with or without a 1."""
    from fddb360_datasets.geometry.ellipses import ellipse_bounds, ellipse_slip

    for split, file in draft.by_split(files):
        found = read_regions(file, str(file))
        rows, are_ellipses = found.rows, found.rows.shape[1] == 6
        if rows.shape[1] == 5 and (scored := rows[:, 4] != 1).any():
            raise Fddb360Error(
                f"{file}:{found.row_lines[scored.argmax()]}: a label is `major minor angle x y 1` "
                "or `x y w h 1`, but this row does not end in 1; is it a detection?"
            )
        if are_ellipses and (slip := ellipse_slip(rows)):
            raise Fddb360Error(f"{file}:{found.row_lines[slip[0]]}: {slip[1]}.")
        if draft.owners and are_ellipses != bool(draft.shapes["ellipses"].rows):
            raise Fddb360Error(f"{file}: one list has ellipses and another has boxes.")
        boxes = rows[:, :4]
        if are_ellipses:
            low, high = ellipse_bounds(rows)
            boxes = np.hstack([low, high - low])
        for row, photo, line in add_photos(found, file, split, draft):
            draft.add_object(photo, line, boxes[row].tolist(), 0)
            if are_ellipses:
                draft.add_shape("ellipses", rows[row, :5].tolist())


def add_photos(
    found: RegionList, file: Path, split: str | None, draft: "Draft"
) -> Iterator[tuple[int, int, int]]:
    """Add a list's photos of faces. Returns each row's position, photo and line."""
    first, where, draft.classes = len(draft.photos), str(file), {0: "face"}
    for name, line in zip(found.names, found.name_lines, strict=True):
        draft.add_photo(name, split, where, line)
    draft.find_photos(first, [file.parent, file.parent.parent])
    for photo in draft.photos[first:]:
        if not photo.file and (pin := photo_pins().get(photo.name)):
            photo.size = pin.width, pin.height  # so FDDB's own lists can be scored with no photos
    photos = np.arange(first, len(draft.photos)).repeat(found.counts).tolist()
    return zip(range(len(photos)), photos, found.row_lines.tolist(), strict=True)


WIDER = SimpleNamespace(
    NAME="WIDER FACE", find=lambda tree: lists_in(tree, [_COLUMNS]), read=_read_wider
)
