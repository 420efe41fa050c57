"""FDDB's text format: an image's name, a count, then that many rows of numbers."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.text import NumberedLine, is_number, numbered_lines, parse_numbers
from fddb360_datasets.geometry.ellipses import ellipse_fault

if TYPE_CHECKING:  # the scorer reads this format, and does not pay for these imports
    from fddb360_datasets.geometry.labels import Labels

IMAGES = "images"
_BATCH_ROWS = 50_000


class RegionList(NamedTuple):
    """One file's content, in its order, with the line that each part stands on."""

    names: list[str]
    name_lines: list[int]
    counts: list[int]
    rows: np.ndarray  # all images' rows, one after another; N × 0 if there are none
    row_lines: np.ndarray
    first_row: str  # as it was written

    def by_image(self) -> dict[str, np.ndarray]:
        """Each image's rows."""
        parts = np.split(self.rows, np.cumsum(self.counts)[:-1])
        return dict(zip(self.names, parts, strict=False))


def write(folder: Path, batches: Iterable["Labels"], classes: object, label: str) -> None:
    """list.txt and annotations.txt, as `fddb-evaluate` takes them."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "annotations.txt").open("wb") as file, (folder / "list.txt").open("wb") as names:
        for batch in batches:
            rows = ([*box, 1.0] for box in batch.objects.boxes.tolist())
            images = batch.by_image(map(_format_row, rows))
            file.write("".join(f"{key}\n{count}\n{text}" for key, count, text in images).encode())
            names.write("".join(f"{key}\n" for key in batch.keys).encode())


def read_faces(source: Path | bytes, where: str, *, only_ellipses: bool = False) -> RegionList:
    """Read annotations, as N × 5 ellipses or N × 4 boxes.

    In the file, a row is `major minor angle x y 1`, or `x y w h` with or without a 1.
    """
    found = read_regions(source, where)
    rows, width = found.rows, found.rows.shape[1]
    if not len(rows):
        return found._replace(rows=np.empty((0, 5)))

    def refuse(bad: np.ndarray, cause: str) -> None:
        if bad.any():
            raise Fddb360Error(f"{where}:{found.row_lines[bad.argmax()]}: {cause}")

    if width != 6 and (only_ellipses or width not in (4, 5)):
        expected = "`major minor angle x y 1`" + ("" if only_ellipses else " or `x y w h 1`")
        raise Fddb360Error(
            f"{where}:{found.row_lines[0]}: expected {expected}, but found {width} numbers"
        )
    if width == 6:
        if fault := ellipse_fault(rows[:, :5]):
            raise Fddb360Error(f"{where}:{found.row_lines[fault[0]]}: {fault[1]}")
        refuse(rows[:, :2].min(axis=1) <= 0, "an ellipse's radii must be above 0")
    if width > 4:
        cause = "an annotation ends in 1, and this row does not; the file seems to hold detections"
        refuse(rows[:, -1] != 1, cause)
        rows = rows[:, :-1].copy()
    return found._replace(rows=rows)


def ellipse_digest(ellipses: np.ndarray) -> str:
    """A hash of a photo's N × 5 ellipses, however a list spelled the numbers."""
    return hashlib.sha256((ellipses + 0.0).astype("<f8").tobytes()).hexdigest()[:16]


def format_regions(regions: Mapping[str, np.ndarray]) -> str:
    """Write each image's N × C rows, with the fewest digits that read back exactly."""
    return "".join(
        f"{name}\n{len(rows)}\n" + "".join(map(_format_row, np.asarray(rows, float).tolist()))
        for name, rows in regions.items()
    )


def _format_row(numbers: list[float]) -> str:
    return (" ".join(map(repr, numbers)) + "\n").replace(".0 ", " ").replace(".0\n", "\n")


def read_regions(
    source: Path | bytes | Iterable[str], where: str, filler_rows: bool = False
) -> RegionList:
    """Read a file, or its `text_chunks`, whose rows all have the same number of finite numbers.

    With `filler_rows`, a row of zeros may follow a count of 0.
    """
    name_lines: dict[str, int] = {}
    counts: list[int] = []

    def batches() -> Iterator[list[NumberedLine]]:
        """The lines of numbers. Before an error it yields them too, as they may show its cause."""
        lines, batch = numbered_lines(source, where), list[NumberedLine]()
        for line, name in lines:
            if filler_rows and counts[-1:] == [0] and " " in name and not name.strip("0. \t"):
                continue
            count_line, text = found = next(lines, (line, ""))
            count, fault = int(text) if text.isdecimal() and len(text) < 20 else -1, ""
            if not 0 <= count <= limits.DETECTIONS_PER_IMAGE:
                fault = _why_no_count(name, line, found, dict(zip(name_lines, counts, strict=True)))
            elif (first := name_lines.setdefault(name, line)) != line:
                fault = f"{line}: {name!r} is listed twice; it was first on line {first}"
            else:
                rows = list(islice(lines, count))
                counts.append(count)
                batch += rows
                if len(rows) < count:
                    fault = f"{count_line}: the count for {name!r} is {count}, "
                    fault += f"but the file ends after {len(rows)} rows"
            if fault or len(batch) >= _BATCH_ROWS:
                yield batch
                batch.clear()
            if fault:
                raise Fddb360Error(f"{where}:{fault}")
        yield batch

    tables, row_lines, first_row = list[np.ndarray](), [np.empty(0, np.int64)], ""
    for batch in filter(None, batches()):
        if sum(map(len, tables)) + len(batch) > limits.DETECTIONS:
            raise Fddb360Error(f"{where}: more rows than the limit of {limits.DETECTIONS:,}")
        first_row = first_row or batch[0][1]
        tables.append(parse_numbers(batch, where, tables[0].shape[1] if tables else None))
        row_lines.append(np.fromiter(map(itemgetter(0), batch), np.int64))
    rows = np.concatenate(tables) if tables else np.empty((0, 0))
    return RegionList(
        list(name_lines), [*name_lines.values()], counts, rows, np.concatenate(row_lines), first_row
    )


def _why_no_count(name: str, line: int, found: NumberedLine, counts: dict[str, int]) -> str:
    """The line number and cause, where a name is not followed by its count."""
    fields = name.split()
    if len(fields) == 1 or not all(map(is_number, fields)):
        return (
            f"{found[0]}: expected the count of rows for {name[:80]!r}, a whole number up to the "
            f"limit of {limits.DETECTIONS_PER_IMAGE:,}, but found "
            + (repr(found[1][:80]) if found[1] else "the end of the file")
        )
    if counts:
        last = next(reversed(counts))
        return f"{line}: the count for {last!r} is {counts[last]}, but more rows follow"
    kind = "this seems to be a curve file" if len(fields) < 4 else "found a row of numbers"
    return f"{line}: expected an image's name, but {kind}"
