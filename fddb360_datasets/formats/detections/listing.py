"""What every reader returns: names and rows as they were given, and where each stood."""

from array import array
from collections.abc import Callable, Hashable, Sequence
from numbers import Integral
from typing import Any, Literal, NamedTuple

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
    classes: np.ndarray | None = None  # each row's class, as a number or as text
    box_format: str = "xywh"  # the usual one in this kind of source
    scores_are_marks: bool = False  # all are the bare `1` that ends an annotation's row
    names_once: bool = True  # False where every row names its own image
    lists_empty_images: bool = True  # False where tools leave out an image with no detection
    # What a number stands for, where the format says. `numbers` are ids or places, but no names.
    class_numbers: Literal["ids", "places", "numbers"] | None = None
    image_numbers: Literal["names", "either"] = "names"
    # N × 5: centre, width, height and degrees clockwise. Or N × 8: corners, from 0 to 1.
    rotated: np.ndarray | None = None
    incomplete: str | None = None  # why the run stopped early, if the source says that it did

    def check_finite(self) -> None:
        if not np.isfinite(self.rows).all():
            row = int(np.isfinite(self.rows).all(axis=1).argmin())
            raise Fddb360Error(
                f"{self.place_of_row(row)}: expected finite numbers, "
                f"but found {self.rows[row].tolist()}"
            )

    def check_complete(self, remedy: str = "") -> None:
        if self.incomplete is not None:
            raise Fddb360Error(
                f"{self.source}: is marked as incomplete: {self.incomplete!r:.300}. "
                f"Run the detector again{remedy}."
            )

    def check_one_class(self) -> None:
        if self.classes is not None and (other := self.classes != self.classes[:1]).any():
            row = int(other.argmax())
            raise Fddb360Error(
                f"{self.place_of_row(row)}: the class is {self.classes[row]!s:.40}, and the first "
                f"is {self.classes[0]!s:.40}. All would be scored as faces, so keep only the faces"
            )


class Records:
    """Gathers a source in which every detection names its own image."""

    def __init__(self, source: str, place: Callable[[int], str]) -> None:
        """`place` describes a record, given the position that was added with it."""
        self._source, self._place = source, place
        self._names: dict[str | int, int] = {}
        self._name_of_row, self._numbers = array("q"), array("d")
        self._name_positions, self._row_positions = array("q"), array("q")
        self._label: Hashable = None
        self._class_runs: list[tuple[int, Hashable]] = [(0, None)]  # the first row of each run
        self._width = 0
        self.incomplete: str | None = None

    def add(self, position: int, name: str | int, numbers: list[float], label: Hashable) -> None:
        """`numbers` are the box, the score, and perhaps the five of a rotated box.

        With none, the image is named as having no detection.
        """
        image = self._names.get(name)
        if image is None:
            image = self._names[name] = len(self._names)
            self._name_positions.append(position)
            if image >= limits.ARCHIVE_MEMBERS:
                raise Fddb360Error(f"{self._source}: names more images than any dataset has")
        if not numbers:
            return
        if label != self._label:
            self._label = label
            self._class_runs.append((len(self._name_of_row), label))
        if len(numbers) != self._width:
            if self._width:
                raise Fddb360Error(
                    f"{self._place(position)}: some detections have a rotated box, and some none"
                )
            self._width = len(numbers)
        self._numbers.fromlist(numbers)
        self._name_of_row.append(image)
        self._row_positions.append(position)
        if len(self._name_of_row) > limits.DETECTIONS:
            check_count(self._source, len(self._name_of_row))

    def listing(self, box_format: str = "xywh", **meanings: Any) -> Listing:
        starts, labels = zip(*self._class_runs, strict=True)
        lengths = np.diff([*starts, len(self._name_of_row)])
        numbers = np.frombuffer(self._numbers).reshape(-1, self._width or 5)
        return Listing(
            self._source,
            list(self._names),
            np.frombuffer(self._name_of_row, np.int64),
            numbers[:, :5],
            lambda name: self._place(self._name_positions[name]),
            lambda row: self._place(self._row_positions[row]),
            np.repeat(np.array(labels, object), lengths) if len(labels) > 1 else None,
            box_format,
            names_once=False,
            lists_empty_images=False,
            rotated=numbers[:, 5:] if self._width > 5 else None,
            incomplete=self.incomplete,
            **meanings,
        )


def image_key(key: Any) -> str | int:
    """A name or an id as plain Python, from bytes, a path, a NumPy scalar or a tensor."""
    if hasattr(key, "item") and np.prod(tuple(key.shape)) == 1:
        key = key.item()
    if isinstance(key, bytes):  # as TFDS yields names
        return key.decode(errors="replace")
    if isinstance(key, Integral) or (isinstance(key, float) and key.is_integer()):
        return int(key)
    return str(key)


def check_count(source: str, detections: int) -> None:
    if detections > limits.DETECTIONS:
        raise Fddb360Error(f"{source}: more detections than the limit of {limits.DETECTIONS:,}")
