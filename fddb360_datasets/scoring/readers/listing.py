"""What every reader returns: names and rows as they were given, and where each stood."""

from array import array
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error


class Listing(NamedTuple):
    source: str  # for messages about the whole
    names: Sequence[str | int]  # a number is a COCO `image_id`
    name_of_row: np.ndarray  # index into `names`
    rows: np.ndarray  # N × 5 for boxes, N × 6 for ellipses; the score is last
    place_of_name: Callable[[int], str]  # such as "detections.txt:12"
    place_of_row: Callable[[int], str]
    box_format: str = "xywh"  # the usual one in this kind of source
    scores_are_marks: bool = False  # all are the bare `1` that ends an annotation's row
    names_once: bool = True  # False where every row names its own image


class Records:
    """Gathers a file in which every detection names its own image."""

    def __init__(self, source: str, place: Callable[[int, int], str]) -> None:
        """`place` describes a record, given its line and its index."""
        self._source, self._place = source, place
        self._names: dict[str | int, int] = {}
        self._name_of_row, self._lines, self._numbers = array("q"), array("q"), array("d")

    def add(self, line: int, name: str | int, numbers: list[float]) -> None:
        self._numbers.fromlist(numbers)
        self._name_of_row.append(self._names.setdefault(name, len(self._names)))
        self._lines.append(line)
        if len(self._lines) > limits.DETECTIONS or len(self._names) > limits.ARCHIVE_MEMBERS:
            check_count(self._source, len(self._lines))
            raise Fddb360Error(f"{self._source}: names more images than any dataset has")

    def listing(self) -> Listing:
        name_of_row = np.frombuffer(self._name_of_row, np.int64)
        return Listing(
            self._source,
            list(self._names),
            name_of_row,
            np.frombuffer(self._numbers).reshape(-1, 5),
            lambda name: self._place_of_row(int(np.argmax(name_of_row == name))),
            self._place_of_row,
            names_once=False,
        )

    def _place_of_row(self, row: int) -> str:
        return self._place(self._lines[row], row)


def check_count(source: str, detections: int) -> None:
    if detections > limits.DETECTIONS:
        raise Fddb360Error(f"{source}: more detections than the limit of {limits.DETECTIONS:,}")
