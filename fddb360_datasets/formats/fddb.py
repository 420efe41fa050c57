"""FDDB's text format: an image's name, a count, then that many rows of numbers."""

import io
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error

NumberedLine = tuple[int, str]
_CHUNK_CHARACTERS = 2**20
_BATCH_ROWS = 50_000


class RegionList(NamedTuple):
    """One file's content, in its order, with the line that each part stands on."""

    names: list[str]
    name_lines: list[int]
    counts: list[int]
    rows: np.ndarray  # all images' rows, one after another; N × 0 if there are none
    row_lines: np.ndarray
    first_row: str  # as it was written


def parse_ellipse_list(data: bytes, where: str) -> dict[str, np.ndarray]:
    """Map each photo of a fold list to its N × 5 rows of `major minor angle x y`."""
    found = read_regions(data, where)
    if len(found.rows) and found.rows.shape[1] != 6:
        raise Fddb360Error(
            f"{where}:{found.row_lines[0]}: expected `major minor angle x y 1`, "
            f"but found {found.rows.shape[1]} numbers"
        )
    ellipses = found.rows.reshape(-1, 6)[:, :5].copy()
    for row in np.flatnonzero((ellipses[:, :2] <= 0).any(axis=1))[:1]:
        raise Fddb360Error(f"{where}:{found.row_lines[row]}: an ellipse's radii must be above 0")
    return dict(zip(found.names, np.split(ellipses, np.cumsum(found.counts)[:-1]), strict=False))


def format_regions(regions: Mapping[str, np.ndarray]) -> str:
    """Write each image's N × C rows, with the fewest digits that read back exactly."""
    return "".join(_format_image(name, rows) for name, rows in regions.items())


def _format_image(name: str, rows: np.ndarray) -> str:
    numbers = np.asarray(rows, np.float64).tolist()
    body = "".join(" ".join(map(repr, row)) + "\n" for row in numbers)
    return f"{name}\n{len(numbers)}\n" + body.replace(".0 ", " ").replace(".0\n", "\n")


def read_regions(source: Path | bytes, where: str) -> RegionList:
    """Read a file whose rows all have the same number of finite numbers."""
    lines = numbered_lines(source, where)
    line_of: dict[str, int] = {}
    counts: list[int] = []
    table = NumberTable(where)
    for number, line in lines:
        name = line.lstrip("\ufeff")  # joined files carry a byte-order mark each
        if " " in name or "\t" in name:
            _refuse_row_as_name(name, f"{where}:{number}", line_of, counts, table)
        if line_of.setdefault(name, number) != number:
            table.flush()
            raise Fddb360Error(
                f"{where}:{number}: {name!r} is listed twice; it was first on line {line_of[name]}"
            )
        count_line, text = next(lines, (number, ""))
        if not (text.isdecimal() and len(text) < 20 and int(text) <= limits.DETECTIONS_PER_IMAGE):
            table.flush()  # an earlier count that was too high shows among the rows
            raise Fddb360Error(
                f"{where}:{count_line}: expected the count of rows for {name[:80]!r}, a whole "
                f"number up to the limit of {limits.DETECTIONS_PER_IMAGE:,}, but found "
                + (repr(text[:80]) if text else "the end of the file")
            )
        counts.append(int(text))
        rows = list(islice(lines, counts[-1]))
        table.add(rows)
        if len(rows) < counts[-1]:
            table.flush()
            raise Fddb360Error(
                f"{where}:{count_line}: the count for {name!r} is {counts[-1]}, "
                f"but the file ends after {len(rows)} rows"
            )
    return RegionList(
        list(line_of), list(line_of.values()), counts, *table.finish(), table.first_row
    )


def _refuse_row_as_name(
    text: str, place: str, line_of: dict[str, int], counts: list[int], table: "NumberTable"
) -> None:
    fields = text.split()
    if not all(map(is_number, fields)):
        return
    table.flush()
    if counts:
        raise Fddb360Error(
            f"{place}: the count for {next(reversed(line_of))!r} is {counts[-1]}, "
            "but more rows follow"
        )
    kind = "this seems to be a curve file" if len(fields) < 4 else "found a row of numbers"
    raise Fddb360Error(f"{place}: expected an image's name, but {kind}")


def numbered_lines(source: Path | bytes, where: str, strip: bool = True) -> Iterator[NumberedLine]:
    """Each line that is not empty, with its number. The file is read a chunk at a time."""
    return chain.from_iterable(
        filter(itemgetter(1), enumerate(map(str.strip, lines) if strip else lines, first))
        for first, lines in _chunks_of_lines(source, where)
    )


def _chunks_of_lines(source: Path | bytes, where: str) -> Iterator[tuple[int, list[str]]]:
    first = 1
    stream = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    with io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
        while True:
            try:
                chunk = text.read(_CHUNK_CHARACTERS) + text.readline(limits.LINE_LENGTH + 1)
            except UnicodeDecodeError:
                raise Fddb360Error(f"{where}: not UTF-8 text; save it as UTF-8") from None
            if not chunk:
                return
            lines = chunk.removesuffix("\n").split("\n")
            if len(longest := max(lines, key=len)) > limits.LINE_LENGTH:
                raise Fddb360Error(
                    f"{where}:{first + lines.index(longest)}: the line is longer than the limit "
                    f"of {limits.LINE_LENGTH:,} characters"
                )
            yield first, lines
            first += len(lines)


class NumberTable:
    """Gathers lines of numbers and converts them a batch at a time."""

    def __init__(self, where: str) -> None:
        self._where = where
        self._pending: list[NumberedLine] = []
        self._rows: list[np.ndarray] = []
        self._lines: list[np.ndarray] = []
        self._count = 0
        self.first_row = ""

    def add(self, lines: Sequence[NumberedLine]) -> None:
        self._pending += lines
        if len(self._pending) >= _BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        self.first_row = self.first_row or self._pending[0][1]
        self._count += len(self._pending)
        if self._count > limits.DETECTIONS:
            raise Fddb360Error(f"{self._where}: more rows than the limit of {limits.DETECTIONS:,}")
        width = self._rows[0].shape[1] if self._rows else None
        self._rows.append(parse_numbers(self._pending, self._where, width))
        self._lines.append(np.fromiter(map(itemgetter(0), self._pending), np.int64))
        self._pending = []

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """All rows, and the line of each."""
        self.flush()
        if not self._rows:
            return np.empty((0, 0)), np.empty(0, np.int64)
        return np.concatenate(self._rows), np.concatenate(self._lines)


def parse_numbers(lines: Sequence[NumberedLine], where: str, width: int | None) -> np.ndarray:
    """Convert lines of `width` finite numbers; with no width, of as many as most lines have."""
    try:
        rows = np.loadtxt(map(itemgetter(1), lines), comments=None, ndmin=2)
        if width in (None, rows.shape[1]) and rows.shape[1] > 1 and np.isfinite(rows).all():
            return rows
    except ValueError:
        pass
    width = width or _usual_width(lines)
    for number, line in lines:
        if fault := _fault_of_row(line.split(), width):
            raise Fddb360Error(f"{where}:{number}: {fault}")
    raise Fddb360Error(f"{where}:{lines[0][0]}: cannot read the numbers from this line on")


def _usual_width(lines: Sequence[NumberedLine]) -> int:
    widths = Counter(len(line.split()) for _, line in lines)
    return max(widths, key=lambda width: (width > 1, widths[width], width))


def _fault_of_row(fields: list[str], width: int) -> str | None:
    if len(fields) == 1:
        return (
            f"expected a row of numbers, but found {fields[0][:80]!r}; "
            "the count above may be higher than the rows that follow it"
        )
    for field in fields:
        if not is_number(field):
            return f"{field[:80]!r} is not a number"
        if not np.isfinite(float(field)):
            return f"{field[:80]!r} is not a finite number"
    if len(fields) != width:
        return f"expected {width} numbers, but found {len(fields)}" + (
            "; is the score missing?" if len(fields) == width - 1 else ""
        )
    return None


def is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return field.isascii() and "_" not in field
