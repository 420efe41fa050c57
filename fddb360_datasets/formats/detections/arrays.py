"""Detections in memory: the one reader of what a detector returns for an image."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.detections.run import Run, check_count, class_columns, image_key

# What NumPy and PyTorch raise for values that are not numbers.
_NOT_NUMBERS = TypeError, ValueError, OverflowError, RuntimeError


@dataclass(frozen=True, eq=False)
class Detections:
    """What a detector found in one image. It indexes, iterates and converts as its `rows` do.

    Attributes:
        rows: N × 5, as x, y, width and height in pixels, and the score.
        classes: N class numbers or names; None if the detector gives none.
        rotated: From `through_lens` with a camera, N × 5: the centre's x and y, width and height in
            pixels, and degrees clockwise, of boxes that stand as the objects do. Otherwise None.
        directions: With `rotated`, N × 2 degrees. Azimuth is clockwise seen from above, from where
            the camera faces: under a ceiling, the frame's top. Elevation is above the horizon.

    Example:
        >>> found = Detections(np.array([[10.0, 20, 30, 40, 0.9]]))
        >>> len(found), found.boxes.tolist(), found[:, 4].tolist()
        (1, [[10.0, 20.0, 30.0, 40.0]], [0.9])
    """

    rows: np.ndarray
    classes: np.ndarray | None = None
    rotated: np.ndarray | None = None
    directions: np.ndarray | None = None

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        """The rows and classes of several."""
        rows = np.concatenate([np.empty((0, 5)), *(part.rows for part in parts)])
        return cls(rows, _labels([part for part in parts if len(part)], len(rows)))

    @property
    def boxes(self) -> np.ndarray:
        """N × 4: x, y, width and height in pixels."""
        return self.rows[:, :4]

    @property
    def scores(self) -> np.ndarray:
        """N scores; a higher one is more confident."""
        return self.rows[:, -1]

    def only(self, chosen: np.ndarray | slice) -> "Detections":
        """The detections at these places, or where these flags are set, with their classes."""
        parts = self.classes, self.rotated, self.directions
        return Detections(self.rows[chosen], *(p if p is None else p[chosen] for p in parts))

    def with_boxes(self, boxes: np.ndarray) -> "Detections":
        """The same scores and classes, with other N × 4 boxes."""
        return Detections(np.column_stack([boxes, self.scores]), self.classes)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.rows, dtype) if copy else np.asarray(self.rows, dtype)


def read_output(output: Any, box_format: str | None = None) -> Detections:
    """Read what a detector returned for one image. NaN and negative sizes are left to the caller.

    Args:
        output: Rows of a box and a score; `(boxes, scores)`; None; a dict of `boxes`, `scores`
            and perhaps `labels`, as torchvision and Transformers give; a list of dicts from a
            Transformers pipeline or of COCO results; or Ultralytics' `Results`. A batch of one
            dict or `Results` is unpacked. Tensors may be on any device and of any precision.
        box_format: How the rows will be read. With None or `xywh`, the corners that those
            libraries give become x, y, width and height. Otherwise no number is changed.
            With `ellipse`, a row has six numbers.

    Raises:
        Fddb360Error: It is none of these. The caller adds the image's name to the message.
    """
    width = 6 if box_format == "ellipse" else 5
    try:
        found, corners = _unpacked(output, width)
    except KeyError as error:
        raise Fddb360Error(f"expected a dict with the key {error}: {output!r:.80}") from None
    except Fddb360Error:
        raise
    except _NOT_NUMBERS:
        raise _unexpected(f"{output!r:.80}", width) from None
    if corners and box_format in (None, "xywh"):
        sizes = found.rows[:, 2:4]
        sizes -= found.rows[:, :2]
        if (sizes < 0).any():
            raise Fddb360Error(
                "the boxes in a dict are corners (x1, y1, x2, y2), but one ends before it starts",
                "Give x, y, width and height as a pair, (boxes, scores).",
            )
    return found


def read_mapping(detections: Mapping[Any, Any], box_format: str | None = None) -> Run:
    """Read a mapping from each image's name or id to what a detector returned for it."""
    names, outputs = list(detections), list(detections.values())
    if set(map(type, names)) != {str}:
        names = list(map(image_key, names))

    def place_of_name(name: int) -> str:
        return f"detections[{names[name]!r}]"

    def place_of_row(row: int) -> str:
        return f"{place_of_name(image[row])}[{row - image.searchsorted(image[row])}]"

    rows, counts, found = _read_outputs(outputs, place_of_name, box_format)
    check_count("detections", len(rows))
    image = np.repeat(np.arange(len(names)), np.array(counts, np.int64))
    return Run(
        names,
        image,
        rows[:, :-1],
        rows[:, -1],
        *class_columns(_labels(found, len(rows))),
        rotated=_column(found, "rotated", len(rows)),
        place_of_name=place_of_name,
        place_of_row=place_of_row,
        image_numbers="ids or names",
    )


def by_image(run: Run) -> Iterator[tuple[Any, Detections]]:
    """Each of a run's names, with its detections."""
    classes = None if run.classes is None else np.array(run.class_names, object)[run.classes]
    rotated = run.rotated if run.rotated is not None and run.rotated.shape[1] == 5 else None
    found = Detections(np.column_stack([run.shapes, run.scores]), classes, rotated)
    found = found.only(np.argsort(run.image, kind="stable"))
    ends = np.bincount(run.image, minlength=len(run.names)).cumsum().tolist()
    return zip(run.names, map(found.only, map(slice, [0, *ends], ends)), strict=True)


def plain_rows(found: Detections) -> Iterator[tuple[Any, ...]]:
    """Yield each detection's row, class, rotated box and direction, as plain values or None."""
    parts = found.classes, found.rotated, found.directions
    lists = ([None] * len(found) if part is None else part.tolist() for part in parts)
    return zip(found.rows.tolist(), *lists, strict=True)


def check_one_class(classes: Iterable[Any], place: str) -> None:
    """Refuse detections of several classes, where the labels have only faces."""
    names = sorted(map(str, set(classes)))
    if len(names) > 1:
        listed = ", ".join(names[:5]) + (", …" if len(names) > 5 else "")
        raise Fddb360Error(
            f"{place}: the detections are of several classes ({listed:.200})",
            "FDDB and its text format have one class, so keep only the faces.",
        )


def _read_outputs(
    outputs: list[Any], place: Callable[[int], str], box_format: str | None
) -> tuple[np.ndarray, list[int], list[Detections]]:
    """All rows, each image's count of them, and the detections of the images that have any.

    Plain arrays and lists are read at once, which halves the time of `evaluate`. They have no
    classes, so no `Detections` are made of them.
    """
    width, kinds = 6 if box_format == "ellipse" else 5, set(map(type, outputs))
    with suppress(*_NOT_NUMBERS):  # the loop below names the fault
        if kinds == {np.ndarray}:
            rows = np.concatenate([np.empty((0, width)), *outputs], dtype=np.float64)
            return rows, list(map(len, outputs)), []
        if kinds == {list} and set(map(type, chain.from_iterable(outputs))) == {list}:
            rows = np.array(list(chain.from_iterable(outputs)), np.float64)
            if rows.shape[1:] == (width,):
                return rows, list(map(len, outputs)), []
    tables, found = [], []
    for number, output in enumerate(outputs):
        if type(output) is np.ndarray and output.shape[1:] == (width,) and output.dtype.kind == "f":
            tables.append(output)
            continue
        try:
            found.append(read_output(output, box_format))
        except Fddb360Error as error:
            raise Fddb360Error(f"{place(number)}: {error.cause}", error.remedy) from None
        tables.append(found[-1].rows)
    rows = np.concatenate([np.empty((0, width)), *tables], dtype=np.float64)
    return rows, list(map(len, tables)), list(filter(len, found))


def _labels(parts: Sequence[Detections], count: int) -> np.ndarray | None:
    """The joined classes of several images' detections. Either all have some, or none."""
    labels = _column(parts, "classes", count)
    if labels is None and any(part.classes is not None for part in parts):
        raise Fddb360Error("some images' detections have class labels, and others have none")
    return labels


def _column(parts: Sequence[Detections], name: str, count: int) -> np.ndarray | None:
    """One attribute of several `Detections`, joined; None unless all `count` rows have it."""
    columns = [getattr(part, name) for part in parts if getattr(part, name) is not None]
    return np.concatenate(columns) if columns and sum(map(len, columns)) == count else None


def _unpacked(output: Any, width: int) -> tuple[Detections, bool]:
    """Read any form of output. Also return whether its boxes are corners, in a new array."""
    if output is None:
        return Detections(np.empty((0, width))), False
    if isinstance(output, Detections):
        return replace(output, rows=_rows(output.rows, width)), False
    if isinstance(output, list | tuple) and output:
        first = output[0]
        if isinstance(first, Mapping) and "boxes" not in first:
            return _from_records(output, width)
        if isinstance(first, Mapping) or hasattr(first, "orig_shape"):
            if len(output) > 1:
                raise _unexpected(f"the results of {len(output)} images", width)
            return _unpacked(first, width)
        # Two rows are no pair of boxes and scores.
        if len(output) == 2 and (first is None or _numbers(first).shape != (width,)):
            return _joined(first, output[1], None, width), False
    elif isinstance(output, Mapping):
        labels = output.get("labels", output.get("classes"))
        return _joined(output["boxes"], output["scores"], labels, width), True
    elif hasattr(output, "orig_shape"):  # Ultralytics' Results, or their Boxes
        return _from_ultralytics(output, width), True
    return Detections(_rows(_numbers(output), width)), False


def _from_ultralytics(output: Any, width: int) -> Detections:
    boxes = getattr(output, "boxes", output)
    if boxes is None:
        boxes = getattr(output, "obb", None)
    if boxes is None:
        raise _unexpected("Ultralytics results with no boxes", width)
    labels = [int(number) for number in boxes.cls.tolist()]
    if hasattr(output, "names"):
        labels = [output.names[number] for number in labels]
    found = _joined(boxes.xyxy, boxes.conf, labels, width)
    if hasattr(boxes, "xywhr"):
        return replace(found, rotated=_numbers(boxes.xywhr) * [1, 1, 1, 1, 180 / np.pi])
    return found


def _from_records(records: Any, width: int) -> tuple[Detections, bool]:
    """Read a dict for each detection, from a Transformers pipeline or COCO's results."""
    corners = "bbox" not in records[0]
    if corners:
        boxes = [[each["box"][key] for key in ("xmin", "ymin", "xmax", "ymax")] for each in records]
    else:
        boxes = [each["bbox"] for each in records]
    # A class's name goes before its number, which each writer gives in its own way.
    keys = ["label"] if corners else ["category", "category_id"]
    label = next((key for key in keys if records[0].get(key) is not None), None)
    labels = [each[label] for each in records] if label else None
    found = _joined(boxes, [each["score"] for each in records], labels, width)
    if "rotated_box" in records[0]:
        found = replace(found, rotated=_rows(_numbers([r["rotated_box"] for r in records]), 5))
    return found, corners


def _joined(boxes: Any, scores: Any, labels: Any, width: int) -> Detections:
    boxes, scores = (_numbers([] if part is None else part) for part in (boxes, scores))
    if boxes.shape != (scores.size, width - 1) and (boxes.size or scores.size):
        raise _unexpected(f"boxes of shape {boxes.shape} and scores of shape {scores.shape}", width)
    if labels is not None:
        labels = np.array(labels.tolist() if hasattr(labels, "tolist") else labels).ravel()
        if len(labels) != scores.size:
            raise Fddb360Error(f"found {scores.size} scores, but {len(labels)} labels")
    return Detections(np.column_stack([boxes.reshape(-1, width - 1), scores.ravel()]), labels)


def _rows(numbers: np.ndarray, width: int) -> np.ndarray:
    if numbers.shape[:1] == (0,):
        return np.empty((0, width))
    if numbers.shape[1:] != (width,):
        raise _unexpected(f"shape {numbers.shape}" if numbers.ndim else f"{numbers}", width)
    return numbers


def _numbers(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):  # a PyTorch tensor
        return values.detach().cpu().double().numpy()
    if isinstance(values, list | tuple) and _holds_tensor(values):
        values = list(map(_numbers, values))
    return np.asarray(values, np.float64)


def _holds_tensor(values: Any) -> bool:
    """Whether a row, or the first of several, is a tensor or has one among its numbers."""
    if values and isinstance(values[0], list | tuple):
        values = values[0]
    return any(hasattr(value, "detach") for value in values[:6])


def _unexpected(found: str, width: int) -> Fddb360Error:
    row = "major, minor, angle, x, y, score" if width == 6 else "x, y, w, h, score"
    return Fddb360Error(
        f"expected N × {width} numbers ({row}), a pair (boxes, scores), or a dict of boxes and "
        f"scores, but found {found}"
    )
