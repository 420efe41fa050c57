"""Results as lines of numbers: FDDB's text format, and a folder of YOLO prediction files."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import TextIO

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.box_formats import ELLIPSE
from fddb360_datasets.formats.detections.arrays import Detections, check_one_class
from fddb360_datasets.formats.detections.run import Run, check_count, class_columns
from fddb360_datasets.formats.labels.fddb import RegionList, format_regions
from fddb360_datasets.formats.text import parse_numbers, small_lines

_BOX_ROW, _ROTATED_ROW = 6, 10  # numbers in a YOLO file


def read_fddb(source: str, parts: Mapping[Path, RegionList], box_format: str | None) -> Run:
    """Join one or more files. Numbers after the score are skipped, as FDDB's evaluator does."""
    width = 6 if box_format == ELLIPSE else 5
    filled = {file: part for file, part in parts.items() if len(part.rows)}
    tables = [part.rows for part in filled.values()] or [np.empty((0, width))]
    for file, part in filled.items():
        if part.rows.shape[1] != tables[0].shape[1]:
            raise Fddb360Error(
                f"{file}:{part.row_lines[0]}: found {part.rows.shape[1]} numbers, "
                f"and {tables[0].shape[1]} in {next(iter(filled))}; is a score missing?"
            )
    rows = tables[0] if len(tables) == 1 else np.concatenate(tables)
    marks = all(part.first_row.split()[-1] == "1" for part in filled.values())
    marks = marks and bool((rows[:, -1] == 1).all())

    def place(lines: str, index: int) -> str:
        for file, part in parts.items():
            if index < len(numbers := getattr(part, lines)):
                return f"{file}:{numbers[index]}"
            index -= len(numbers)
        raise IndexError(index)

    if len(rows):
        _check_columns(rows, marks, box_format, place("row_lines", 0))
    counts = np.array([count for part in parts.values() for count in part.counts], np.int64)
    ends_in_class = rows.shape[1] == width + 1 and not (rows[:, -1] % 1).any()
    return Run(
        [name for part in parts.values() for name in part.names],
        np.repeat(np.arange(len(counts)), counts),
        rows[:, : width - 1],
        rows[:, width - 1],
        *class_columns(rows[:, -1] if ends_in_class else None),
        source=source,
        place_of_name=lambda name: place("name_lines", name),
        place_of_row=lambda row: place("row_lines", row),
        scores_are_marks=marks,
    )


class FddbWriter:
    """Writes each image's name, count and boxes. The format has no classes."""

    START = r".*\n\d+\s*(\n|$)"

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._classes: set[object] = set()

    def add(self, name: str, seconds: float | None, found: Detections) -> None:
        if found.classes is not None:
            self._classes.update(found.classes.tolist())
            check_one_class(self._classes, name)
        self._file.write(format_regions({name: found.rows}))

    def finish(self, incomplete: str | None) -> None:
        """The format has no place for a mark, so only the description tells of a failure."""


def _check_columns(rows: np.ndarray, marks: bool, box_format: str | None, place: str) -> None:
    """Refuse rows that are no detections in the format, and say what they seem to be."""
    width, found = 6 if box_format == ELLIPSE else 5, rows.shape[1]
    flag = f"{argument('box_format', ELLIPSE)} (-f 1 in fddb-evaluate)"
    has_angles = (
        found >= 5
        and (np.abs(rows[:, 2]) <= 2 * np.pi).all()
        and np.median(rows[:, [0, 1, 3]], axis=0).min() > 2 * np.pi
    )
    if found == 5 and has_angles and box_format in (None, ELLIPSE):
        raise Fddb360Error(
            f"{place}: these seem to be ellipses (major minor angle x y) whose score is missing"
        )
    if found >= width == 6 and np.median(np.abs(rows[:, 2])) > 2 * np.pi:
        raise Fddb360Error(
            f"{place}: an ellipse's third number is its angle in radians, and these are too large",
            "They seem to be degrees, or the rows are boxes with an extra column.",
        )
    if found == 5 and width == 6:
        raise Fddb360Error(
            f"{place}: these seem to be rectangles (x y w h score)", f"Leave out {flag}."
        )
    if found > width == 5 and has_angles and marks:
        raise Fddb360Error(
            f"{place}: this seems to be an annotation list (major minor angle x y 1), "
            "not detections"
        )
    if found > width == 5 and has_angles:
        raise Fddb360Error(
            f"{place}: these seem to be ellipses (major minor angle x y score)", f"Pass {flag}."
        )
    expected = "major minor angle x y score" if width == 6 else "x y w h score"
    miscount = f"{place}: expected `{expected}`, but found {found} numbers"
    if found < width:
        raise Fddb360Error(f"{miscount}; the score is missing" if found == 4 else miscount)
    if found > width and not _is_confidence(rows[:, width - 1]):
        later = [column for column in range(width, found) if _is_confidence(rows[:, column])]
        # One more number that is no class may be an ellipse's score, whatever its range.
        if later or (found == width + 1 and (rows[:, -1] % 1).any()):
            raise Fddb360Error(
                f"{miscount}, and the score seems to be number {later[0] + 1 if later else found}",
                "Keep only the box and then the score.",
            )


def _is_confidence(column: np.ndarray) -> bool:
    return bool(0 <= column.min() <= column.max() <= 1 and (column % 1).any())


def read_yolo(folder: Path, files: Sequence[Path], box_format: str | None) -> Run:
    """A file for each image, with lines of `class cx cy w h confidence`.

    Keypoints may stand before the confidence. A rotated box's corners, or a segment's points,
    stand in place of `cx cy w h`.
    """
    _, first_line = next(chain.from_iterable(map(small_lines, files)), (0, ""))
    are_boxes = len(first_line.split()) in (0, _BOX_ROW)
    tables, total = [], 0
    for file in files:
        tables.append(_read_yolo_file(file, are_boxes))
        check_count(str(folder), total := total + len(tables[-1]))
    image = np.repeat(np.arange(len(files)), list(map(len, tables)))
    rows, corners = np.concatenate(tables), None

    def place_of_row(row: int) -> str:
        file = files[image[row]]
        return f"{file}:{small_lines(file)[row - image.searchsorted(image[row])][0]}"

    if not are_boxes:
        rows, corners = _boxes_of_long_rows(rows, image, place_of_row, box_format)
    if (above := rows[:, 5] > 1).any() and not (rows[:, 5] % 1).any():  # the ids of tracks
        raise _no_score(place_of_row(int(above.argmax())), len(first_line.split()))
    if (fractions := rows[:, 0] % 1 != 0).any():
        row = int(fractions.argmax())
        raise Fddb360Error(
            f"{place_of_row(row)}: a row begins with its class, a whole number, not {rows[row, 0]}"
        )
    names = [str(file).removeprefix(str(folder))[: -len(".txt")].lstrip("/\\") for file in files]
    return Run(
        names,
        image,
        rows[:, 1:5],
        rows[:, 5],
        *class_columns(rows[:, 0]),
        source=str(folder),
        place_of_name=lambda name: str(files[name]),
        place_of_row=place_of_row,
        usual_format="cxcywh_norm",
        lists_empty_images=False,
        class_numbers="places",
        rotated=corners,
    )


def _read_yolo_file(file: Path, are_boxes: bool) -> np.ndarray:
    """A file's rows: as they are if they are boxes, and otherwise their `_summary`."""
    most = limits.DETECTIONS_PER_IMAGE
    lines = small_lines(file)
    if len(lines) > most:
        raise Fddb360Error(f"{file}: more detections than the limit of {most:,} an image")
    if are_boxes:
        return parse_numbers(lines, str(file), _BOX_ROW) if lines else np.empty((0, _BOX_ROW))
    tables = [np.empty((0, 15))]
    for width, group in groupby(lines, lambda line: len(line[1].split())):
        alike = list(group)
        if width < _BOX_ROW + 2:
            raise _no_score(f"{file}:{alike[0][0]}", width)
        tables.append(_summary(parse_numbers(alike, str(file), width)))
    return np.concatenate(tables)


def _summary(rows: np.ndarray) -> np.ndarray:
    """Shorten rows to: length, class, last number, the points' centre and size, eight numbers."""
    count, width = rows.shape
    points = rows[:, 1 : width - 1 - width % 2].reshape(count, -1, 2)
    low, high = points.min(axis=1), points.max(axis=1)
    start = np.pad(rows, [(0, 0), (0, 1)])[:, 1:9]
    return np.column_stack(
        [np.full(count, width), rows[:, 0], rows[:, -1], (low + high) / 2, high - low, start]
    )


def _boxes_of_long_rows(
    summary: np.ndarray, image: np.ndarray, place: Callable[[int], str], box_format: str | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Turn summaries into rows of class, box and score. Also return any rotated corners.

    Rows of several lengths are segments. Of one length, they are rotated boxes if they hold
    parallelograms, and poses otherwise.
    """
    widths, classes, scores, bounds, start = np.split(summary, [1, 2, 3, 7], axis=1)
    width, one_length = int(widths[0, 0]), np.ptp(widths) == 0
    skew = np.abs(start[:, 0:2] + start[:, 4:6] - start[:, 2:4] - start[:, 6:8])
    are_rotated = one_length and width == _ROTATED_ROW and skew.max() < 0.01
    if are_rotated:
        return np.hstack([classes, bounds, scores]), start
    # Ultralytics writes each image's highest score first.
    rises = np.append(False, (np.diff(scores[:, 0]) > 0) & (np.diff(image) == 0))
    unscored = rises | (scores[:, 0] > 1) | (not one_length and widths[:, 0] % 2 == 1)
    if unscored.any() or (one_length and width == _ROTATED_ROW - 1 and skew.max() < 0.01):
        row = int(unscored.argmax())
        raise _no_score(place(row), int(widths[row, 0]))
    if not one_length:
        return np.hstack([classes, bounds, scores]), None
    may_be_segments = width % 2 == 0 and len(summary) < 5
    may_lack_scores = (width - 5) % 3 == 0  # then the last number is a keypoint's confidence
    if (may_be_segments or may_lack_scores) and box_format is None:
        raise Fddb360Error(
            f"{place(0)}: rows of {width} numbers may be segments, or poses with no score",
            "In Ultralytics, pass save_conf=True. If they are poses that end in their score, pass "
            f"{argument('box_format', 'cxcywh_norm')}.",
        )
    return np.hstack([classes, start[:, :4], scores]), None


def _no_score(place: str, width: int) -> Fddb360Error:
    return Fddb360Error(
        f"{place}: found {width} numbers, and the score is missing from their end; these seem to "
        "be annotations, tracks, or predictions saved without confidences",
        "In Ultralytics, predict with save_conf=True.",
    )
