"""Detections as CSV, under a header that has `name,x,y,w,h,score`."""

import csv
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from pathlib import Path

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.fddb import is_number, numbered_lines
from fddb360_datasets.scoring.readers.listing import Listing, Records

_COLUMNS = ("name", "x", "y", "w", "h", "score")
_CORNER_COLUMNS = ("name", "x1", "y1", "x2", "y2", "score")
_CLASS_COLUMNS = ("class", "class_id", "class_name", "cls", "label", "category", "category_id")


def read_csv(file: Path, box_format: str | None) -> Listing:
    rows = _rows(file)
    line, header = next(rows, (1, []))
    titles = [title.strip().lower() for title in header]
    while titles and not titles[-1]:
        titles.pop()
    columns, width = _columns(titles, f"{file}:{line}", box_format), len(titles)
    name_of, numbers_of = itemgetter(columns[0]), itemgetter(*columns[1:])
    records = Records(str(file), lambda line, _: f"{file}:{line}")
    classes = [column for column, title in enumerate(titles) if title in _CLASS_COLUMNS]
    first_class: dict[int, str] = {}
    for line, row in rows:
        try:
            if len(row) != width and not _is_padded(row, width):
                raise ValueError
            if "_" in "".join(numbers_of(row)):  # float() would read 1_0 as 10
                raise ValueError
            name, numbers = name_of(row).strip(), list(map(float, numbers_of(row)))
        except ValueError:
            raise Fddb360Error(f"{file}:{line}: {_fault(row, titles, columns)}") from None
        for column in classes:
            value = row[column].strip() if column < len(row) else ""
            if first_class.setdefault(column, value) != value:
                raise Fddb360Error(
                    f"{file}:{line}: the {titles[column]} differs from the first row's; "
                    "keep only the faces, or drop that column"
                )
        records.add(line, name, numbers)
    return records.listing()


def _rows(file: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of its first line."""
    numbers: list[int] = []  # of the lines of the row being read

    def lines() -> Iterator[str]:
        for number, line in numbered_lines(file, str(file), strip=False):
            if line.strip(",; \t"):
                numbers.append(number)
                yield line.rstrip(" ")

    text = lines()
    header = next(text, "")
    delimiter = max(",;\t", key=header.strip().count)
    # Unless it is strict, the reader lets an open quote swallow all the rows after it.
    reader = csv.reader(
        chain([header], text), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        for row in reader:
            if any(row):
                yield numbers[0], row
            numbers.clear()
    except csv.Error as error:
        raise Fddb360Error(f"{file}:{numbers[0]}: not valid CSV: {error}") from None


def _columns(titles: list[str], place: str, box_format: str | None) -> list[int]:
    wanted = _COLUMNS
    if set(_CORNER_COLUMNS) <= set(titles):
        if box_format in ("xyxy", "xyxy_norm"):
            wanted = _CORNER_COLUMNS
        elif not set(_COLUMNS) <= set(titles):
            raise Fddb360Error(f"{place}: these columns are corners; pass --box-format xyxy")
    if missing := [title for title in wanted if title not in titles]:
        raise Fddb360Error(
            f"{place}: the first line must be a header with the columns {','.join(wanted)}, "
            f"but it lacks {', '.join(missing)}; it has {','.join(titles):.200}"
        )
    if twice := [title for title in wanted if titles.count(title) > 1]:
        raise Fddb360Error(f"{place}: the header has the column {twice[0]} twice")
    return [titles.index(title) for title in wanted]


def _is_padded(row: list[str], width: int) -> bool:
    return len(row) > width and not "".join(row[width:]).strip()


def _fault(row: list[str], titles: list[str], columns: list[int]) -> str:
    commas = "; write numbers with a decimal point and no comma"
    miscount = f"found {len(row)} fields under a header of {len(titles)}"
    if len(row) > len(titles) and not _is_padded(row, len(titles)):
        return miscount + commas
    for column in columns[1:]:
        value = row[column].strip() if column < len(row) else ""
        if not value:
            return f"the {titles[column]} is missing"
        if not is_number(value):
            return f"the {titles[column]}, {value!r:.80}, is not a number" + commas * ("," in value)
    return miscount
