"""Choosing the reader for a source of detections. Only the chosen one is imported."""

import os
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import StrPath
from fddb360_datasets.formats.fddb import is_number, numbered_lines
from fddb360_datasets.scoring.box_formats import BOX_FORMATS, ELLIPSE
from fddb360_datasets.scoring.detections import Detections, place_detections
from fddb360_datasets.scoring.readers.fddb_text import read_fddb_text
from fddb360_datasets.scoring.readers.listing import Listing
from fddb360_datasets.scoring.truth import Truth

Source = StrPath | Mapping[Any, Any]
_NOT_DETECTIONS = ("classes.txt", "readme.txt")


def read_detections(source: Source, truth: Truth, box_format: str | None = None) -> Detections:
    """Read and check a file, a folder or a mapping of detections."""
    if box_format is not None and box_format not in BOX_FORMATS:
        raise Fddb360Error(f"unknown box format {box_format!r}; use {', '.join(BOX_FORMATS)}")
    listing = _read(source, box_format)
    if box_format == ELLIPSE and listing.rows.shape[1] != 6:
        raise Fddb360Error(f"{listing.source}: only FDDB's text format can hold ellipses")
    detections = place_detections(listing, truth, box_format)
    if listing.scores_are_marks and _are_the_faces(detections, truth):
        raise Fddb360Error(
            f"{listing.source}: this seems to be the annotation list, not detections: it holds the "
            "true faces, each marked 1. To score them on purpose, write each score as 1.0."
        )
    return detections


def _are_the_faces(detections: Detections, truth: Truth) -> bool:
    faces = truth.faces[np.isin(truth.face_image, detections.image)]
    same_size = faces.shape == detections.shapes.shape and len(faces) > 0
    return same_size and np.allclose(faces, detections.shapes, atol=0.01)


def _read(source: Source, box_format: str | None) -> Listing:
    if isinstance(source, Mapping):
        from fddb360_datasets.scoring.readers.arrays import read_arrays

        return read_arrays(source, box_format)
    if not isinstance(source, str | os.PathLike):
        raise Fddb360Error(
            "detections must be a path, or a mapping from each image's name to N × 5 rows of "
            f"x, y, w, h, score; got {type(source).__name__}"
        )
    path = Path(source).expanduser()
    try:
        return _read_folder(path, box_format) if path.is_dir() else _read_file(path, box_format)
    except UnicodeDecodeError:
        raise Fddb360Error(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise Fddb360Error(f"cannot read {error.filename or path}: {error.strerror}") from None


def _read_file(path: Path, box_format: str | None) -> Listing:
    start, suffix = "", path.suffix.lower()
    if path.is_file():  # a pipe can be read only once
        with path.open(encoding="utf-8-sig") as file:
            start = file.read(4096).lstrip().partition("\n")[0].lower()
    if suffix == ".json" or start.startswith(("[", "{")):
        from fddb360_datasets.scoring.readers.coco import read_coco

        return read_coco(path)
    is_header = "score" in start and any(start.count(mark) >= 5 for mark in ",;\t")
    if suffix in (".csv", ".tsv") or is_header:
        from fddb360_datasets.scoring.readers.csv_table import read_csv

        return read_csv(path, box_format)
    return read_fddb_text(path, [path], box_format)


def _read_folder(folder: Path, box_format: str | None) -> Listing:
    files = sorted(
        (
            file
            for file in folder.rglob("[!.]*.[tT][xX][tT]")
            if file.name.lower() not in _NOT_DETECTIONS
        ),
        key=str,
    )
    if not files:
        raise Fddb360Error(f"{folder}: found no fold-NN-out.txt and no YOLO .txt files")
    if folds := [file for file in files if file.match("*fold-*-out*.txt")]:
        return read_fddb_text(folder, folds, box_format)
    if _begins_with_a_name(files):
        return read_fddb_text(folder, files, box_format)
    from fddb360_datasets.scoring.readers.yolo import read_yolo

    return read_yolo(folder, files)


def _begins_with_a_name(files: list[Path]) -> bool:
    for file in files:
        for _, line in islice(numbered_lines(file, str(file)), 1):
            fields = line.split()
            return len(fields) == 1 or not any(map(is_number, fields))
    return False
