"""Results as a table with a row for each detection: CSV, or a DataFrame."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple, TextIO

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.detections.arrays import Detections, plain_rows
from fddb360_datasets.formats.detections.coco import read_coco_list
from fddb360_datasets.formats.detections.run import (
    CLASS_TITLES,
    Run,
    RunBuilder,
    image_key,
    title_key,
    written_name,
)
from fddb360_datasets.formats.text import NumberedLine, is_number, numbered_lines
from fddb360_datasets.geometry.boxes import bounding_boxes, rotated_corners

HEADER = (  # as it is written
    "name,x,y,w,h,score,class,rotated_cx,rotated_cy,rotated_w,rotated_h,rotated_degrees,"
    "azimuth,elevation,seconds"
)
# Titles, as `title_key` spells them. The first found counts.
_NAMES = ("name", "filename", "imagename", "imagepath", "file", "path", "image", "imageid")
_SCORES = ("score", "confidence", "conf")
_CLASS_NUMBERS = dict.fromkeys(["classid", "labelid", "cls"], "ids or places")
_CLASS_NUMBERS["categoryid"] = "ids"
_ANGLES = ("angle", "rotation", "theta", "degrees")  # beside a centre, it makes a rotated box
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
_LINES_A_BATCH = 20_000
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-+=@])""")


class _Columns(NamedTuple):
    titles: list[str]
    name: int
    numbers: list[int]  # the box, the score, and the rotated box if there is one
    label: int | None
    meanings: dict[str, str | None]  # those of a `Run`


def read_csv(chunks: Iterable[str], where: str, box_format: str | None) -> Run:
    builder = RunBuilder(where, lambda line: f"{where}:{line}")
    lines = numbered_lines(_without_mark(chunks, builder), where, strip=False)
    delimiter, lines = _from_header(lines, where)
    line, header = next(_rows(lines, delimiter, where), (1, []))
    columns = _columns([title.strip() for title in header], f"{where}:{line}", box_format)
    line_of_mark: dict[str, int] = {}  # a line that has each decimal mark
    while batch := list(islice(lines, _LINES_A_BATCH)):
        has_quotes = '"' in "".join(map(itemgetter(1), batch))  # then a row may outlast the batch
        if has_quotes or not _add_at_once(builder, batch, delimiter, columns, line_of_mark):
            for line, row in _rows(chain(batch, lines) if has_quotes else batch, delimiter, where):
                if row != header:  # joined files repeat it
                    _add_row(builder, line, row, columns, line_of_mark)
    if len(line_of_mark) > 1:
        raise Fddb360Error(
            f"{where}:{line_of_mark[',']}: a number has a comma, and one on line "
            f"{line_of_mark['.']} a point",
            "Use one decimal mark, and none for thousands.",
        )
    return _run(builder, columns)


def read_data_frame(frame: Any, box_format: str | None) -> Run:
    """A row whose box and score are all missing names an image with no detection."""
    titles = list(frame.columns)
    if "bbox" in titles:
        return read_coco_list(frame.to_dict("records"))
    columns = _columns(list(map(str, titles)), "detections", box_format)
    try:
        table = np.column_stack([np.asarray(frame[titles[at]], float) for at in columns.numbers])
    except (TypeError, ValueError) as error:
        raise Fddb360Error(f"detections: the box and score must be numbers: {error}") from None
    if np.isnan(table[:, 5:]).all():
        table = table[:, :5]
    is_empty = np.isnan(table).all(axis=1).tolist()
    names = frame[titles[columns.name]].to_list()
    labels: list[str | None] = [None] * len(names)
    if columns.label is not None:
        column = frame[titles[columns.label]]
        cells = zip(column, column.isna(), strict=True)
        labels = [None if missing else str(label) for label, missing in cells]
    builder = RunBuilder("detections", "detections.iloc[{}]".format)
    for row, (name, numbers, label) in enumerate(zip(names, table.tolist(), labels, strict=True)):
        name = name if type(name) is str else image_key(name)
        if str(name).startswith(_INCOMPLETE):
            builder.incomplete = str(name).removeprefix(_INCOMPLETE).strip()
        elif is_empty[row]:
            builder.add_image(row, name)
        else:
            builder.add(row, name, numbers, label)
    return _run(builder, columns)


def _run(builder: RunBuilder, columns: _Columns) -> Run:
    """The finished run. If the box's own columns are a rotated box's, its bounds replace them."""
    run = builder.run(**columns.meanings)
    if run.rotated is not None and columns.numbers[:4] == columns.numbers[5:9]:
        bounds = bounding_boxes(rotated_corners(run.rotated))
        return replace(run, shapes=bounds, usual_format="xywh")
    return run


class CsvWriter:
    """Writes a row for each detection, and one with empty cells for a frame that has none."""

    START = HEADER

    def __init__(self, file: TextIO) -> None:
        self._file = file
        file.write(HEADER + "\n")

    def add(self, name: str, seconds: float | None, found: Detections) -> None:
        rows = []
        for row, label, rotated, direction in plain_rows(found):
            label = cell_text(label) if isinstance(label, str) else label
            rows.append([*row, label, *(rotated or [None] * 5), *(direction or [None] * 2)])
        text = io.StringIO()  # a frame is written in one piece, so that Ctrl-C leaves no part
        csv.writer(text, lineterminator="\n").writerows(
            [cell_text(written_name(name)), *row, seconds] for row in rows or [[None] * 13]
        )
        self._file.write(text.getvalue())

    def finish(self, incomplete: str | None) -> None:
        if incomplete is not None:
            words = incomplete.translate(str.maketrans(",;", "  ", '"')).split()  # one cell
            self._file.write(f"{_INCOMPLETE} {' '.join(words)}\n")


def cell_text(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return _FORMULA.sub(r"\1'", text)


def _without_mark(chunks: Iterable[str], builder: RunBuilder) -> Iterator[str]:
    """Yield the text without its `# incomplete:` line, and tell the builder that line's reason."""
    for chunk in chunks:
        if _INCOMPLETE in chunk and (mark := re.search(f'(?m)^"?{_INCOMPLETE}(.*)', chunk)):
            builder.incomplete = mark[1].strip('",; \t')
            chunk = chunk.replace(mark[0], "")
        yield chunk


def _from_header(lines: Iterator[NumberedLine], where: str) -> tuple[str, Iterator[NumberedLine]]:
    """Skip to the header, the first line to name a score. Return the delimiter and the lines."""
    start = list(islice(filter(_has_cells, lines), _LINES_BEFORE_HEADER + 1))
    for place, (_, line) in enumerate(start):
        if not set(_SCORES).isdisjoint(map(title_key, re.split("[,;\t|]", line))):
            start = start[place:]
            break
    try:
        delimiter = csv.Sniffer().sniff(start[0][1].strip(), ",;\t|").delimiter if start else ","
    except csv.Error as error:
        raise Fddb360Error(f"{where}:{start[0][0]}: not valid CSV: {error}") from None
    return delimiter, chain(start, lines)


def _has_cells(line: NumberedLine) -> bool:
    return bool(line[1].strip(",; \t"))


def _rows(
    lines: Iterable[NumberedLine], delimiter: str, where: str
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of its first line."""
    numbers: list[int] = []  # of the lines of the row being read

    def texts() -> Iterator[str]:
        for number, line in filter(_has_cells, lines):
            numbers.append(number)
            yield line.rstrip(" ")

    try:
        # Unless it is strict, the reader lets an open quote swallow all the rows after it.
        for row in csv.reader(texts(), delimiter=delimiter, skipinitialspace=True, strict=True):
            if any(row):
                yield numbers[0], row
            numbers.clear()
    except csv.Error as error:
        raise Fddb360Error(f"{where}:{numbers[0]}: not valid CSV: {error}") from None


def _add_at_once(
    builder: RunBuilder,
    lines: list[NumberedLine],
    delimiter: str,
    columns: _Columns,
    line_of_mark: dict[str, int],
) -> bool:
    """Add lines with NumPy's parser, if each is a whole row with plain numbers. Else, add none."""
    kinds = {columns.name: "O", columns.label: "O"} | dict.fromkeys(columns.numbers, "f8")
    layout = [(str(at), kinds.get(at, "U1")) for at in range(len(columns.titles))]
    try:
        texts = map(itemgetter(1), lines)
        table = np.loadtxt(texts, layout, comments=None, delimiter=delimiter, ndmin=1)
    except ValueError:
        return False
    names = list(map(str.strip, table[str(columns.name)]))
    if len(names) < len(lines) or not all(names):
        return False
    labels = np.full(len(names), None)
    if columns.label is not None:
        labels[:] = [label.strip() or None for label in table[str(columns.label)]]
    positions = np.fromiter(map(itemgetter(0), lines), np.int64, len(lines))
    numbers = np.column_stack([table[str(at)] for at in columns.numbers])
    if (has_point := np.trunc(numbers) < numbers).any():
        line_of_mark["."] = int(positions[has_point.argmax() // numbers.shape[1]])
    builder.extend(positions, np.array(names, object), numbers, labels)
    return True


def _add_row(
    builder: RunBuilder, line: int, row: list[str], columns: _Columns, line_of_mark: dict[str, int]
) -> None:
    """Check one row and add it. `line_of_mark` records a line for each decimal mark seen."""
    width = len(columns.titles)
    padded = row + [""] * (width - len(row))
    name, cells = padded[columns.name].strip(), [padded[at] for at in columns.numbers]
    if not "".join(cells[5:]).strip():  # a run with no camera has no rotated boxes
        del cells[5:]
    joined = "".join(cells)
    if not joined.strip():
        if name:
            builder.add_image(line, name)
        return
    if "." in joined:
        line_of_mark["."] = line
    if "," in joined:
        line_of_mark[","] = line
        cells = [cell.replace(",", ".") for cell in cells]
    try:
        if len(row) < width or _is_too_long(row, width) or "_" in joined:  # float() reads 1_0
            raise ValueError
        numbers = list(map(float, cells))
    except ValueError:
        raise Fddb360Error(f"{builder.place(line)}: {_fault(row, cells, columns)}") from None
    if not name:
        raise Fddb360Error(f"{builder.place(line)}: the {columns.titles[columns.name]} is missing")
    label = None if columns.label is None else row[columns.label].strip() or None
    builder.add(line, name, numbers, label)


def _columns(titles: list[str], place: str, box_format: str | None) -> _Columns:
    """Find the columns of the name, the numbers and the class, by the header's titles."""
    while titles and not titles[-1]:
        titles.pop()
    keys = list(map(title_key, titles))
    if "confidence,class,name" in ",".join(keys) and len({*_NAMES} & {*keys}) > 1:
        keys[keys.index("name")] = "classname"  # as in YOLOv5's tables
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
    label = next((key for key in CLASS_TITLES if key in keys), None)
    numbers, angles = wanted[1:], [key for key in _ANGLES if key in keys]
    if set(_ROTATED) <= set(keys):
        numbers += _ROTATED
    elif angles and _BOXES[box] == "cxcywh":
        numbers += [*box.split(), angles[0]]
    return _Columns(
        titles,
        keys.index(name),
        list(map(keys.index, numbers)),
        keys.index(label) if label else None,
        {
            "usual_format": _BOXES[box],
            "image_numbers": "ids or names" if name == "imageid" else "names",
            "class_numbers": _CLASS_NUMBERS.get(label or ""),
        },
    )


def _is_too_long(row: list[str], width: int) -> bool:
    return len(row) > width and bool("".join(row[width:]).strip())


def _fault(row: list[str], cells: list[str], columns: _Columns) -> str:
    """Why a row is no detection. `cells` are those that should hold its numbers."""
    miscount = f"found {len(row)} fields under a header of {len(columns.titles)}"
    if _is_too_long(row, len(columns.titles)):
        return f"{miscount}; a number or a name with a comma needs quotes"
    for column, cell in zip(columns.numbers, map(str.strip, cells), strict=False):
        if not cell:
            return f"the {columns.titles[column]} is missing"
        if not is_number(cell):
            return f"the {columns.titles[column]}, {row[column].strip()!r:.80}, is not a number"
    return miscount
