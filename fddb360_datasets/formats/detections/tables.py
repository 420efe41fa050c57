"""Results as a table with a row for each detection: CSV, or a DataFrame."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.detections.listing import Listing, Records, image_key
from fddb360_datasets.formats.text import is_number, numbered_lines

# Titles are compared in lower case, without spaces, hyphens or underscores. The first found counts.
_NAMES = ("name", "filename", "imagename", "imagepath", "file", "path", "image", "imageid")
_SCORES = ("score", "confidence", "conf")
_CLASSES = ("classname", "label", "category", "class", "cls", "classid", "categoryid")
_CLASS_NUMBERS: dict[Any, str] = {"categoryid": "ids", "classid": "numbers", "cls": "numbers"}
_ROTATED = ("rotatedcx", "rotatedcy", "rotatedw", "rotatedh", "rotateddegrees")
_INCOMPLETE = "# incomplete:"  # begins the last line of a run that failed
# Corners stand before `width` and `height`, which beside them are usually the image's.
_BOXES = {
    "x y w h": "xywh",
    "x1 y1 x2 y2": "xyxy",
    "xmin ymin xmax ymax": "xyxy",
    "left top right bottom": "xyxy",
    **{
        f"{corner} {size}": layout
        for layout, corners in {
            "xywh": ("x y", "left top", "xmin ymin", "x1 y1"),
            "cxcywh": ("cx cy", "xc yc", "xcenter ycenter"),
        }.items()
        for corner in corners
        for size in ("w h", "width height")
    },
}
_LINES_BEFORE_HEADER = 10  # such as a title, or Excel's `sep=;`


class _Columns(NamedTuple):
    name: int
    numbers: list[int]  # the box, the score, and the rotated box if there is one
    label: int | None
    box_format: str
    meanings: dict[str, str | None]  # of the numbers that stand for images and classes


def read_csv(chunks: Iterable[str], where: str, box_format: str | None) -> Listing:
    records = Records(where, lambda line: f"{where}:{line}")
    rows = _rows(_unmarked(chunks, records), where)
    line, header = next(rows, (1, []))
    titles = [title.strip() for title in header]
    while titles and not titles[-1]:
        titles.pop()
    columns, width = _columns(titles, f"{where}:{line}", box_format), len(titles)
    cells_of = itemgetter(*columns.numbers)
    line_of_mark: dict[str, int] = {}
    for line, row in rows:
        try:
            if len(row) != width and not _is_padded(row, width):
                raise ValueError
            cells = cells_of(row)
            joined = "".join(cells)
            if "_" in joined:  # float() would read 1_0 as 10
                raise ValueError
            if "." in joined:
                line_of_mark["."] = line
            if "," in joined:
                line_of_mark[","] = line
                cells = [cell.replace(",", ".") for cell in cells]
            numbers = list(map(float, cells))
        except ValueError:
            if row == header:  # joined files
                continue
            if any(cell.strip() for at, cell in enumerate(row) if at in columns.numbers):
                raise Fddb360Error(f"{where}:{line}: {_fault(row, titles, columns)}") from None
            row, numbers = row + [""] * width, []
        if name := row[columns.name].strip():
            label = None if columns.label is None else row[columns.label].strip() or None
            records.add(line, name, numbers, label)
        elif numbers:
            raise Fddb360Error(f"{where}:{line}: the {titles[columns.name]} is missing")
    if len(line_of_mark) > 1:
        raise Fddb360Error(
            f"{where}:{line_of_mark[',']}: a number has a comma, and one on line "
            f"{line_of_mark['.']} a point. Use one decimal mark, and none for thousands"
        )
    return records.listing(columns.box_format, **columns.meanings)


def _unmarked(chunks: Iterable[str], records: Records) -> Iterator[str]:
    """The text without the line that marks it as incomplete, whose reason `records` gets."""
    for chunk in chunks:
        if _INCOMPLETE in chunk and (
            mark := re.search(f'^"?{_INCOMPLETE}(.*)', chunk, re.MULTILINE)
        ):
            records.incomplete = mark[1].strip('",; \t')
            chunk = chunk.replace(mark[0], "")
        yield chunk


def read_data_frame(frame: Any, box_format: str | None) -> Listing:
    """A row whose box and score are all missing names an image with no detection."""
    titles = list(frame.columns)
    if "bbox" in titles:
        from fddb360_datasets.formats.detections.coco import read_coco_list

        return read_coco_list(frame.to_dict("records"))
    columns = _columns(list(map(str, titles)), "detections", box_format)
    try:
        table = np.column_stack([np.asarray(frame[titles[at]], float) for at in columns.numbers])
    except (TypeError, ValueError) as error:
        raise Fddb360Error(f"detections: the box and score must be numbers: {error}") from None
    empty = np.isnan(table).all(axis=1).tolist()
    names = frame[titles[columns.name]].to_list()
    labels = [None] * len(names)
    if columns.label is not None:
        labels = frame[titles[columns.label]].to_list()
    records = Records("detections", "detections.iloc[{}]".format)
    for row, (name, numbers, label) in enumerate(zip(names, table.tolist(), labels, strict=True)):
        name = name if type(name) is str else image_key(name)
        if str(name).startswith(_INCOMPLETE):
            records.incomplete = str(name).removeprefix(_INCOMPLETE).strip()
        else:
            label = None if columns.label is None else str(label)
            records.add(row, name, [] if empty[row] else numbers, label)
    return records.listing(columns.box_format, **columns.meanings)


def _rows(chunks: Iterable[str], where: str) -> Iterator[tuple[int, list[str]]]:
    """The header and each later row that is not empty, with the number of its first line."""
    text = (each for each in numbered_lines(chunks, where, strip=False) if each[1].strip(",; \t"))
    start = list(islice(text, _LINES_BEFORE_HEADER + 1))
    is_header = [not set(_SCORES).isdisjoint(map(_key, re.split("[,;\t|]", s))) for _, s in start]
    start = start[is_header.index(True) :] if any(is_header) else start
    if not start:
        return
    numbers = [start[0][0]]  # of the lines of the row being read

    def lines() -> Iterator[str]:
        numbers.clear()
        for number, line in chain(start, text):
            numbers.append(number)
            yield line.rstrip(" ")

    try:
        delimiter = csv.Sniffer().sniff(start[0][1].strip(), ",;\t|").delimiter
        # Unless it is strict, the reader lets an open quote swallow all the rows after it.
        for row in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=True):
            if any(row):
                yield numbers[0], row
            numbers.clear()
    except csv.Error as error:
        raise Fddb360Error(f"{where}:{numbers[0]}: not valid CSV: {error}") from None


def _key(title: str) -> str:
    return re.sub(r'[\s_"#-]', "", title.lower())


def _columns(titles: list[str], place: str, box_format: str | None) -> _Columns:
    keys = list(map(_key, titles))
    name, score = (next((t for t in known if t in keys), known[0]) for known in (_NAMES, _SCORES))
    boxes = [box for box in _BOXES if set(box.split()) <= set(keys)] or ["x y w h"]
    named = box_format and box_format.removesuffix("_norm")
    box = next((box for box in boxes if _BOXES[box] == named != "xywh"), boxes[0])
    wanted = [name, *box.split(), score]
    if missing := [title for title in wanted if title not in keys]:
        raise Fddb360Error(
            f"{place}: there must be a header with the columns name,x,y,w,h,score, "
            f"but it lacks {', '.join(missing)}; it has {','.join(titles):.200}"
        )
    if twice := [title for title in wanted if keys.count(title) > 1]:
        raise Fddb360Error(f"{place}: the header has the column {twice[0]} twice")
    if named and _BOXES[box] not in ("xywh", named):
        raise Fddb360Error(
            f"{place}: the columns {box} contradict {argument('box_format', box_format)}"
        )
    label = next((key for key in _CLASSES if key in keys), None)
    numbers = [*wanted[1:], *(_ROTATED if set(_ROTATED) <= set(keys) else ())]
    return _Columns(
        keys.index(name),
        list(map(keys.index, numbers)),
        keys.index(label) if label else None,
        _BOXES[box],
        {
            "image_numbers": "either" if name == "imageid" else "names",
            "class_numbers": _CLASS_NUMBERS.get(label),
        },
    )


def _is_padded(row: list[str], width: int) -> bool:
    return len(row) > width and not "".join(row[width:]).strip()


def _fault(row: list[str], titles: list[str], columns: _Columns) -> str:
    miscount = f"found {len(row)} fields under a header of {len(titles)}"
    if len(row) > len(titles) and not _is_padded(row, len(titles)):
        return f"{miscount}; a number or a name with a comma needs quotes"
    for column in columns.numbers:
        value = row[column].strip() if column < len(row) else ""
        if not value:
            return f"the {titles[column]} is missing"
        if not is_number(value.replace(",", ".")):
            return f"the {titles[column]}, {value!r:.80}, is not a number"
    return miscount
