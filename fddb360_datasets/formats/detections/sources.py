"""Choosing the reader for a file, a folder or an object. Only the chosen one is imported."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, compress, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import StrPath
from fddb360_datasets.formats.box_formats import ELLIPSE
from fddb360_datasets.formats.detections.listing import Listing, check_count, image_key
from fddb360_datasets.formats.detections.text import fddb_listing, read_yolo
from fddb360_datasets.formats.labels.fddb import read_regions
from fddb360_datasets.formats.text import is_number, numbered_lines, text_chunks

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = "StrPath | Mapping[Any, Any] | Sequence[Mapping[str, Any]] | DataFrame"
_NOT_DETECTIONS = ("classes.txt", "readme.txt")
_JSON = re.compile(r'\s*(\[\s*(\{|\]\s*$)|\{\s*")')  # an image's name may also begin with [


def read_listing(source: Source, box_format: str | None = None) -> Listing:
    """Read detections in any of the forms that `evaluate` takes."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        return _read_folder(path, box_format) if path.is_dir() else _read_file(path, box_format)
    if isinstance(source, Mapping):
        return _read_mapping(source, box_format)
    if hasattr(source, "columns"):
        from fddb360_datasets.formats.detections.tables import read_data_frame

        return read_data_frame(source, box_format)
    if isinstance(source, Sequence) and all(isinstance(first, Mapping) for first in source[:1]):
        from fddb360_datasets.formats.detections.coco import read_coco_list

        return read_coco_list(source)
    raise Fddb360Error(
        "detections must be a path, or a mapping from each image's name to its detections, "
        f"a list of COCO results or a DataFrame; got {type(source).__name__}"
    )


def _read_mapping(detections: Mapping[Any, Any], box_format: str | None) -> Listing:
    from fddb360_datasets.formats.detections.arrays import read_outputs

    names = [name if type(name) is str else image_key(name) for name in detections]

    def place_of_name(name: int) -> str:
        return f"detections[{names[name]!r}]"

    def place_of_row(row: int) -> str:
        return f"{place_of_name(name_of_row[row])}[{row - counts[: name_of_row[row]].sum()}]"

    outputs = list(detections.values())
    kinds = set(map(type, outputs))
    read = _plain_lists(outputs) if kinds == {list} and box_format != ELLIPSE else None
    rows, counts, classes = read or read_outputs(outputs, place_of_name, box_format)
    check_count("detections", len(rows))
    name_of_row = np.repeat(np.arange(len(names)), counts)
    listing = Listing(
        "detections",
        names,
        name_of_row,
        rows,
        place_of_name,
        place_of_row,
        classes,
        image_numbers="either",
    )
    if any(hasattr(kind, "rotated") for kind in kinds):
        turned: list[Any] = [getattr(each, "rotated", None) for each in compress(outputs, counts)]
        if turned and all(each is not None for each in turned):
            return listing._replace(rotated=np.concatenate(turned))
    return listing


def _plain_lists(outputs: Collection[Any]) -> tuple[np.ndarray, np.ndarray, None] | None:
    """Lists of rows of plain numbers, read at once. That halves the time of `evaluate`."""
    rows = list(chain.from_iterable(outputs))
    if (
        set(map(type, rows)) != {list}
        or set(map(len, rows)) != {5}
        or type(rows[0][4]) is not float
    ):
        return None
    try:
        numbers = np.fromiter(chain.from_iterable(rows), np.float64, 5 * len(rows))
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return None  # the general reader names the fault
    return numbers.reshape(-1, 5), np.fromiter(map(len, outputs), np.int64, len(outputs)), None


def _read_file(path: Path, box_format: str | None) -> Listing:
    where, suffix = str(path), path.suffix.lower()
    rest = text_chunks(path, where)
    start = next(rest, "")
    chunks = chain([start], rest)
    if suffix in (".json", ".jsonl") or _JSON.match(start):
        from fddb360_datasets.formats.detections.coco import read_coco

        return read_coco(chunks, where)
    if suffix in (".csv", ".tsv") or _has_header(start):
        from fddb360_datasets.formats.detections.tables import read_csv

        return read_csv(chunks, where, box_format)
    return fddb_listing(where, {path: read_regions(chunks, where)}, box_format)


def _has_header(start: str) -> bool:
    return any(
        ("score" in line or "conf" in line) and max(map(line.count, ",;\t|")) >= 5
        for line in start[:4096].lower().splitlines()[:10]
    )


def _read_folder(folder: Path, box_format: str | None) -> Listing:
    found = folder.rglob("[!.]*.[tT][xX][tT]")
    files = sorted((file for file in found if file.name.lower() not in _NOT_DETECTIONS), key=str)
    if not files:
        raise Fddb360Error(f"{folder}: found no fold-NN-out.txt and no .txt file for each image")
    folds = [file for file in files if file.match("*fold-*-out*.txt")]
    if not folds and not _begins_with_a_name(files):
        return read_yolo(folder, files)
    parts, total = {}, 0
    for file in folds or files:
        parts[file] = part = read_regions(file, str(file))
        check_count(str(folder), total := total + len(part.rows))
        # In WIDER FACE's layout a file holds one image, and only its path has the folders.
        if len(part.names) == 1 and file.stem in (part.names[0], part.names[0].rpartition(".")[0]):
            part.names[0] = file.relative_to(folder).as_posix()[: -len(".txt")]
    return fddb_listing(str(folder), parts, box_format)


def _begins_with_a_name(files: list[Path]) -> bool:
    for file in files:
        for _, line in islice(numbered_lines(file, str(file)), 1):
            fields = line.split()
            return len(fields) < 4 or not any(map(is_number, fields))
    return False
