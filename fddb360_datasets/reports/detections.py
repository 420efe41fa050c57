"""Writing detections frame by frame, as COCO results or CSV."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.detections.arrays import Detections
from fddb360_datasets.formats.labels.folders import opening
from fddb360_datasets.reports.escaping import cell_text


class CocoResults:
    """A JSON list with a line for each detection.

    A class that has only a name is numbered from 1, in the order in which the classes appear.
    """

    def __init__(self, file: TextIO) -> None:
        self._file, self._separator = file, "\n"
        self._ids: dict[str, int] = {}
        file.write("[")

    def add(self, name: str, seconds: float | None, found: Detections) -> None:
        entries = []
        for row, label, rotated, direction in _each(found):
            entry = {"image_id": _as_path(name), "bbox": row[:4], "score": row[4]}
            if isinstance(label, str):
                number = self._ids.setdefault(label, len(self._ids) + 1)
                entry |= {"category_id": number, "category": label}
            elif label is not None:
                entry["category_id"] = label
            extra = {"rotated_box": rotated, "direction": direction, "seconds": _rounded(seconds)}
            entries.append(entry | {key: part for key, part in extra.items() if part is not None})
        self._write(entries)

    def finish(self, incomplete: str | None) -> None:
        self._write([] if incomplete is None else [{"incomplete": incomplete}])
        self._file.write("\n]\n")

    def _write(self, entries: list[dict]) -> None:
        if entries:  # in one piece, so that Ctrl-C leaves no part of a frame
            text, self._separator = self._separator + ",\n".join(map(json.dumps, entries)), ",\n"
            self._file.write(text)


class CsvResults:
    """A row for each detection, and one with empty cells for a frame that has none."""

    COLUMNS = (
        *("name", "x", "y", "w", "h", "score", "class"),
        *("rotated_cx", "rotated_cy", "rotated_w", "rotated_h", "rotated_degrees"),
        *("azimuth", "elevation", "seconds"),
    )

    def __init__(self, file: TextIO) -> None:
        self._file = file
        file.write(",".join(self.COLUMNS) + "\n")

    def add(self, name: str, seconds: float | None, found: Detections) -> None:
        rows = [
            [
                *row,
                cell_text(label) if isinstance(label, str) else label,
                *(rotated or [None] * 5),
                *(direction or [None] * 2),
            ]
            for row, label, rotated, direction in _each(found)
        ] or [[None] * 13]
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [cell_text(_as_path(name)), *row, _rounded(seconds)] for row in rows
        )
        self._file.write(text.getvalue())

    def finish(self, incomplete: str | None) -> None:
        if incomplete is not None:
            words = incomplete.translate(str.maketrans(",;", "  ", '"')).split()  # one cell
            self._file.write(f"# incomplete: {' '.join(words)}\n")


WRITERS: dict[str, type[CocoResults] | type[CsvResults]] = {
    ".json": CocoResults,
    ".csv": CsvResults,
}


def check_replaceable(path: Path) -> None:
    """Refuse to write results over a file that holds something else, such as labels."""
    start = opening(path).strip() if path.exists() else ""
    header = ",".join(CsvResults.COLUMNS)
    if start and not re.match(rf'{header}|\[\s*(\]|{{[^{{}}]*"(score|incomplete)")', start):
        raise Fddb360Error(
            f"{path} would be lost: it holds something other than results. Give "
            f"{argument('out')} another name."
        )


def _as_path(name: str) -> str:
    """The same path, spelled so that it is not taken for an id, a formula or a comment."""
    return f"./{name}" if re.match(r"\s*[-+=@#]|(0|[1-9]\d*)$", name) else name


def _each(found: Detections) -> Iterator[tuple[Any, ...]]:
    """Each detection's row, class, rotated box and direction, as plain values or None."""
    parts = found.classes, found.rotated, found.directions
    rows = [[*(round(side, 2) for side in box), score] for *box, score in found.rows.tolist()]
    lists = ([None] * len(found) if part is None else part.tolist() for part in parts)
    return zip(rows, *lists, strict=True)


def _rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 3)
