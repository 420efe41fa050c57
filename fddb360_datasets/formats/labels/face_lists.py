"""FDDB's and WIDER FACE's lists as sources: a photo's name, a count, and a row for each face."""

import re
from pathlib import Path

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.formats.labels.draft import Draft, Photo
from fddb360_datasets.formats.labels.fddb import read_faces, read_regions
from fddb360_datasets.formats.labels.folders import Tree, files_of, opening
from fddb360_datasets.formats.labels.tally import OBJECTS
from fddb360_datasets.geometry.ellipses import ellipse_bounds

NAME = "FDDB"
_COUNT_AND_ROW = re.compile(
    r"\n[ \t]*\d+[ \t]*\n\s*((?:[-+.\deE]+[ \t]+){3,}[-+.\deE]+)[ \t]*$", re.M
)
# By its count of numbers, what a row is.
_KINDS = {4: "boxes", 5: "boxes", 6: "ellipses", 10: "WIDER FACE"}
_INVALID = 7  # WIDER FACE's rows are `x y w h blur expression light invalid occlusion pose`


def find(tree: Tree) -> list[Path]:
    return [file for file in files_of(tree, ".txt") if _kind_of(file)]


def _kind_of(file: Path) -> str | None:
    row = _COUNT_AND_ROW.search(opening(file))
    return _KINDS.get(len(row[1].split())) if row else None


def read(files: list[Path], draft: Draft) -> None:
    draft.classes, kind = {0: "face"}, _kind_of(files[0])
    if kind == "WIDER FACE":
        draft.format = kind
    for split, file in draft.by_split(files):
        if _kind_of(file) != kind:
            raise Fddb360Error(
                f"the rows of {files[0]} are {kind}, and those of {file} are {_kind_of(file)}",
                "Name the one to read.",
            )
        if kind == "WIDER FACE":
            found = read_regions(file, str(file), filler_rows=True)
            found.rows[:, 2:4] = found.rows[:, 2:4].clip(0)  # its lists have negative widths
        else:
            found = read_faces(file, str(file))
        rows, boxes = found.rows, found.rows[:, :4]
        if kind == "ellipses":
            low, high = ellipse_bounds(rows)
            boxes = np.hstack([low, high - low])
            draft.ellipses.extend(rows.ravel().tolist())
        draft.tally.find(OBJECTS, sum(found.counts))
        photos = [
            Photo(name, split, str(file), line)
            for name, line in zip(found.names, found.name_lines, strict=True)
        ]
        owners = np.repeat([*map(draft.add_photo, photos)], found.counts)
        for row, owner in enumerate(owners.tolist()):
            invalid = kind == "WIDER FACE" and bool(rows[row, _INVALID])
            draft.add_object(owner, found.row_lines[row], boxes[row].tolist(), 0, invalid)
        draft.find_photos(photos, [file.parent, file.parent.parent])
        for photo in photos:
            if not photo.file and (pin := photo_pins().get(photo.name)):
                photo.size = pin.width, pin.height  # so FDDB's lists can be scored with no photos
