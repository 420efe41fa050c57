"""Choosing the reader of a file, a folder or an object."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath, local_path
from fddb360_datasets.formats.box_formats import BOX_FORMATS
from fddb360_datasets.formats.detections.arrays import read_mapping
from fddb360_datasets.formats.detections.coco import read_coco, read_coco_list
from fddb360_datasets.formats.detections.run import Run, check_count
from fddb360_datasets.formats.detections.tables import read_csv, read_data_frame
from fddb360_datasets.formats.detections.text import read_fddb, read_yolo
from fddb360_datasets.formats.labels.fddb import read_regions
from fddb360_datasets.formats.text import is_number, text_chunks

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = "StrPath | Mapping[Any, Any] | Sequence[Mapping[str, Any]] | DataFrame"
_NOT_DETECTIONS = ("classes.txt", "readme.txt")
_JSON = re.compile(r'\s*(\[\s*(\{|\]\s*$)|\{\s*")')  # an image's name may also begin with [


def read_run(source: Source, box_format: str | None = None, *, whole: bool = True) -> Run:
    """Read detections in any form that `evaluate` takes. The numbers stay as they were given.

    With `whole`, a run that is marked as incomplete is refused.
    """
    if box_format is not None and box_format not in BOX_FORMATS:
        raise Fddb360Error(
            f"{argument('box_format')} takes {', '.join(BOX_FORMATS)}; not {box_format!r}"
        )
    run = replace(_read(source, box_format), stated_format=box_format)
    if whole and run.incomplete is not None:
        raise Fddb360Error(
            f"{run.source}: is marked as incomplete: {run.incomplete!r:.300}",
            f"Run the detector again, or score the images that it reached: {argument('images')} "
            "names them.",
        )
    if not (np.isfinite(run.scores).all() and np.isfinite(run.shapes).all()):
        rows = np.column_stack([run.shapes, run.scores])
        row = int(np.isfinite(rows).all(axis=1).argmin())
        raise Fddb360Error(
            f"{run.place_of_row(row)}: expected finite numbers, but found {rows[row].tolist()}"
        )
    return run


def _read(source: Source, box_format: str | None) -> Run:
    if isinstance(source, str | os.PathLike):
        path = local_path(source)
        return _read_folder(path, box_format) if path.is_dir() else _read_file(path, box_format)
    if isinstance(source, Run):
        return source
    if isinstance(source, Mapping):
        return read_mapping(source, box_format)
    if hasattr(source, "columns"):
        return read_data_frame(source, box_format)
    if isinstance(source, Sequence) and all(isinstance(first, Mapping) for first in source[:1]):
        return read_coco_list(source)
    raise Fddb360Error(
        "detections must be a path, or a mapping from each image's name to its detections, "
        f"a list of COCO results or a DataFrame; got {type(source).__name__}"
    )


def _read_file(path: Path, box_format: str | None) -> Run:
    where, suffix = str(path), path.suffix.lower()
    rest = text_chunks(path, where)
    start = next(rest, "")
    chunks = chain([start], rest)
    if suffix in (".json", ".jsonl") or _JSON.match(start):
        return read_coco(chunks, path)
    if suffix in (".csv", ".tsv") or _has_header(start):
        return read_csv(chunks, where, box_format)
    return read_fddb(where, {path: read_regions(chunks, where)}, box_format)


def _has_header(start: str) -> bool:
    return any(
        ("score" in line or "conf" in line) and max(map(line.count, ",;\t|")) >= 5
        for line in start[:4096].lower().splitlines()[:10]
    )


def _read_folder(folder: Path, box_format: str | None) -> Run:
    found = folder.rglob("[!.]*.[tT][xX][tT]")
    files = sorted((file for file in found if file.name.lower() not in _NOT_DETECTIONS), key=str)
    if not files:
        raise Fddb360Error(f"{folder}: found no fold-NN-out.txt and no .txt file for each image")
    folds = [file for file in files if file.match("*fold-*-out*.txt")]
    if not folds and not _begins_with_a_name(files):
        return read_yolo(folder, files, box_format)
    parts, total = {}, 0
    for file in folds or files:
        parts[file] = part = read_regions(file, str(file))
        check_count(str(folder), total := total + len(part.rows))
        # In WIDER FACE's layout a file holds one image, and only its path has the folders.
        if len(part.names) == 1 and file.stem in (part.names[0], part.names[0].rpartition(".")[0]):
            part.names[0] = file.relative_to(folder).as_posix()[: -len(".txt")]
    return read_fddb(str(folder), parts, box_format)


def _begins_with_a_name(files: list[Path]) -> bool:
    for file in files:
        if start := next(text_chunks(file, str(file)), "").strip():
            fields = start.partition("\n")[0].split()
            return len(fields) < 4 or not any(map(is_number, fields))
    return False
