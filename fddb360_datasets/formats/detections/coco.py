"""COCO results: objects with `image_id`, `bbox` and `score`, in a list or one to a line.

They may also be the `annotations` of a whole COCO file, whose own tables then give their names.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from io import StringIO
from itertools import chain, starmap
from typing import Any, NamedTuple, TextIO

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.detections.arrays import Detections, plain_rows
from fddb360_datasets.formats.detections.run import (
    CLASS_TITLES,
    Run,
    RunBuilder,
    image_key,
    title_key,
    written_name,
)
from fddb360_datasets.formats.json_stream import JsonStream
from fddb360_datasets.geometry.boxes import bounding_boxes, rotated_corners

_ENTRIES = 2**32  # a position is a line's number times this, plus the entry's index
_ANNOTATIONS = re.compile(r'\s*\{\s*"(info|licenses|images|annotations|categories)"')
_NUMBER_TYPES = {int, float}  # and so not bool
_LEAST_BATCH = 500_000  # characters; fewer are read before Arrow is imported
_WIDTHS = {"bbox": 4, "rotated_box": 5}


class _Batch(NamedTuple):
    """Many entries that have the same keys as their first."""

    first: dict[str, Any]
    offsets: np.ndarray  # each one's position, less the first's
    columns: dict[str, np.ndarray]


def read_coco(chunks: Iterator[str], where: str) -> Run:
    def place(position: int) -> str:
        return f"{where}:{position // _ENTRIES} (entry {position % _ENTRIES + 1})"

    start = next(chunks)
    if _ANNOTATIONS.match(start):
        return _read_whole_file(chain([start], chunks), where)
    return _gather(RunBuilder(where, place), _entries(start, chunks, where))


def read_coco_list(entries: Iterable[Any]) -> Run:
    return _gather(RunBuilder("detections", "detections[{}]".format), enumerate(entries))


class CocoWriter:
    """Writes a JSON list, a frame at a time, with a line for each detection.

    A class that has only a name is numbered from 1, in the order in which the classes appear.
    """

    START = r'\[\s*(\]|\{[^{}]*"(score|incomplete)")'  # how such a file begins

    def __init__(self, file: TextIO) -> None:
        self._file, self._separator = file, "\n"
        self._ids: dict[str, int] = {}
        file.write("[")

    def add(self, name: str, seconds: float | None, found: Detections) -> None:
        entries = []
        for row, label, rotated, direction in plain_rows(found):
            entry = {"image_id": written_name(name), "bbox": row[:4], "score": row[4]}
            if isinstance(label, str):
                number = self._ids.setdefault(label, len(self._ids) + 1)
                entry |= {"category_id": number, "category": label}
            elif label is not None:
                entry["category_id"] = label
            extra = {"rotated_box": rotated, "direction": direction, "seconds": seconds}
            entries.append(entry | {key: part for key, part in extra.items() if part is not None})
        self._write(entries)

    def finish(self, incomplete: str | None) -> None:
        self._write([] if incomplete is None else [{"incomplete": incomplete}])
        self._file.write("\n]\n")

    def _write(self, entries: list[dict]) -> None:
        if entries:  # in one piece, so that Ctrl-C leaves no part of a frame
            self._file.write(self._separator + ",\n".join(map(json.dumps, entries)))
            self._separator = ",\n"


def _read_whole_file(chunks: Iterable[str], where: str) -> Run:
    """Read a COCO file whose annotations are results. Names replace its own ids."""
    text = StringIO()
    for chunk in chunks:
        if text.write(chunk) and text.tell() > limits.WHOLE_RESULTS:
            raise Fddb360Error(
                f"{where}: a whole COCO file of results has a limit of {limits.WHOLE_RESULTS:,} "
                "characters",
                "Write a list of results.",
            )
    try:
        content = json.loads(text.getvalue())
        entries = content["annotations"]
        images = [(image["id"], str(image["file_name"])) for image in content.get("images", ())]
        names = {each["id"]: str(each["name"]) for each in content.get("categories", ())}
        files, scored = dict(images), any("score" in entry for entry in entries)
    except (ValueError, RecursionError) as error:
        raise Fddb360Error(f"{where}: not valid JSON: {error}") from None
    except (KeyError, TypeError):
        scored = False
    if not scored:
        raise Fddb360Error(f"{where}: this seems to be a COCO annotation file, not results")
    if len(files) < len(images):
        raise Fddb360Error(f"{where}: two of its images have the same id")

    def place(index: int) -> str:
        return f"{where} (annotation {index + 1})" if index >= 0 else f"{where} (image {-index})"

    def named(index: int, entry: Any) -> tuple[int, Any]:
        for key, table, new_key in (
            ("image_id", files, "image_id"),
            ("category_id", names, "category"),
        ):
            if table and isinstance(entry, dict) and key in entry:
                if isinstance(entry[key], list | dict) or entry[key] not in table:
                    raise Fddb360Error(
                        f"{place(index)}: the file lists no {key} {entry[key]!r:.80}"
                    )
                entry[new_key] = table[entry[key]]
        return index, entry

    builder = RunBuilder(where, place)
    for number, name in enumerate(files.values(), 1):
        builder.add_image(-number, name)
    run = _gather(builder, starmap(named, enumerate(entries)))
    return replace(run, image_numbers="names") if files else run


def _gather(builder: RunBuilder, entries: Iterable[tuple[int, Any]]) -> Run:
    """Build a run from entries, or batches of them, each with its position in the file."""
    has_names, by_ultralytics, class_key = False, None, "category_id"
    for position, entry in entries:
        if by_ultralytics is None:  # the first entry settles it for all
            first = entry.first if type(entry) is _Batch else entry
            by_ultralytics, class_key = _is_from_ultralytics(first), _class_key(first)
        try:
            if type(entry) is _Batch:
                _add_batch(builder, position, entry, by_ultralytics)
                has_names |= "category" in entry.columns
                continue
            if type(entry) is dict and "incomplete" in entry:
                builder.incomplete = str(entry["incomplete"])
                continue
            if by_ultralytics and type(entry) is dict and "file_name" in entry:
                entry = _from_ultralytics(entry)
            name, numbers = _detection(entry)
            if "rotated_box" in entry:
                numbers[5:] = _numbers(entry["rotated_box"], "rotated_box must be five numbers", 5)
            label = entry.get(class_key)
            if type(entry.get("category")) is str:
                label, has_names = entry["category"], True
            elif type(label) is not int and label is not None:
                label = image_key(label)
            builder.add(position, name, numbers, label)
        except Fddb360Error:
            raise
        except (ValueError, OverflowError) as error:
            raise Fddb360Error(f"{builder.place(position)}: {error}") from None
    are_ids = class_key == "category_id" and not has_names
    run = builder.run(class_numbers="ids" if are_ids else None, image_numbers="ids or names")
    if by_ultralytics and not has_names and 0 not in run.class_names:
        run = replace(run, class_numbers="places from 1")
    if run.rotated is not None:  # a `bbox` of five numbers has no upright box yet
        lacking = np.isnan(run.shapes).all(axis=1)
        run.shapes[lacking] = bounding_boxes(rotated_corners(run.rotated[lacking]))
    return run


def _add_batch(builder: RunBuilder, position: int, batch: _Batch, by_file: bool) -> None:
    columns = batch.columns
    names = columns["file_name" if by_file and "file_name" in columns else "image_id"]
    numbers = [columns[key] for key in ("bbox", "score", "rotated_box") if key in columns]
    labels = columns.get("category", columns.get("category_id", np.full(len(names), None)))
    builder.extend(position + batch.offsets, names, np.column_stack(numbers), labels)


def _class_key(entry: Any) -> str:
    """COCO's `category_id` or, if the entry lacks it, another usual key for the class."""
    if not isinstance(entry, Mapping) or "category_id" in entry:
        return "category_id"
    keys = {title_key(str(key)): key for key in entry}
    return next((keys[title] for title in CLASS_TITLES if title in keys), "category_id")


def _is_from_ultralytics(entry: Any) -> bool:
    """Whether Ultralytics' `val` wrote it: by its keys, and an id made from the file's name."""
    if type(entry) is not dict or list(entry)[:3] != ["image_id", "file_name", "category_id"]:
        return False
    stem = str(entry["file_name"]).rpartition(".")[0]
    return entry["image_id"] == (int(stem) if stem.isdecimal() else stem)


def _from_ultralytics(entry: dict[str, Any]) -> dict[str, Any]:
    entry = {**entry, "image_id": entry["file_name"]}
    if "rbox" in entry:
        *box, radians = _numbers(entry["rbox"], "rbox must be five numbers", 5)
        entry["bbox"] = [*box, math.degrees(radians)]
    return entry


def _detection(entry: Any) -> tuple[str | int, list[float]]:
    """An entry's image, and its numbers: the box, the score, and any rotated box."""
    try:
        name, box, score = entry["image_id"], entry["bbox"], entry["score"]
    except KeyError as error:
        raise ValueError(f"the {error.args[0]} is missing") from None
    except TypeError:
        raise ValueError("expected an object with image_id, bbox and score") from None
    numbers = [*box, score] if type(box) is list else []
    if len(numbers) != 5 or not _NUMBER_TYPES.issuperset(map(type, numbers)):
        box = _numbers(box, "bbox must be four numbers, or five for a rotated box", 4, 5)
        numbers = _numbers([score], "the score must be one number", 1)
        numbers = [*box, *numbers] if len(box) == 4 else [*[math.nan] * 4, *numbers, *box]
    if type(name) is not int and type(name) is not str:
        if name is None or isinstance(name, bool | list | dict):
            raise ValueError(f"the image_id must be a whole number or a name, not {name!r:.80}")
        name = image_key(name)
    return name, numbers


def _numbers(values: Any, rule: str, *counts: int) -> list[float]:
    values = _plain(values)
    numbers = list(map(_plain, values)) if isinstance(values, list | tuple) else []
    if len(numbers) not in counts or not _NUMBER_TYPES.issuperset(map(type, numbers)):
        raise ValueError(f"{rule}, but found {values!r:.80}")
    return numbers


def _plain(value: Any) -> Any:
    """Python's numbers for NumPy's or a tensor's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _entries(start: str, chunks: Iterator[str], where: str) -> Iterator[tuple[int, Any]]:
    """Yield each entry, or batch of plain entries, with its position."""
    stream = JsonStream(chain([start], chunks), where)
    lines = ((stream.line, stream.value()) for _ in iter(stream.peek, ""))
    entries = lines if stream.peek() == "{" else stream.numbered_items(_batch)
    index = 0
    for line, entry in entries:
        yield line * _ENTRIES + index, entry
        index += len(entry.offsets) if type(entry) is _Batch else 1
    stream.finish()


def _batch(text: str) -> _Batch | None:
    """Read plain entries with Arrow's faster parser. None if any is unusual."""
    if len(text) < _LEAST_BATCH or text[0] != "{" or '"incomplete"' in text or '"rbox"' in text:
        return None
    optional = ("file_name", "category_id", "category", "rotated_box")
    keys = ["image_id", "bbox", "score", *(key for key in optional if f'"{key}"' in text)]
    try:
        first, _ = json.JSONDecoder().raw_decode(text)
        if _class_key(first) not in optional:
            return None
        columns = _columns(encoded := text.encode(), {key: first[key] for key in keys})
    except (ValueError, KeyError, RecursionError):
        return None
    characters = np.frombuffer(encoded, np.uint8)
    starts, newlines = (np.flatnonzero(characters == ord(mark)) for mark in "{\n")
    if len(starts) != len(columns["score"]):  # then some brace begins no entry
        return None
    return _Batch(first, newlines.searchsorted(starts) * _ENTRIES + np.arange(len(starts)), columns)


def _columns(objects: bytes, first: dict[str, Any]) -> dict[str, np.ndarray]:
    """Parse the keys of `first` in all objects as columns. Raise ValueError if any is unusual."""
    import pyarrow as pa
    from pyarrow.json import ParseOptions, ReadOptions, read_json

    types = dict.fromkeys(first, pa.string()) | {"score": pa.float64()}
    types |= {key: pa.int64() for key in ("image_id", "category_id") if type(first.get(key)) is int}
    types |= {key: pa.list_(pa.float64()) for key in _WIDTHS if key in first}
    document = b'{"entries": [%b]}' % objects
    schema = pa.schema({"entries": pa.list_(pa.struct(types))})
    table = read_json(
        pa.BufferReader(document),
        ReadOptions(use_threads=False, block_size=len(document)),
        ParseOptions(schema, unexpected_field_behavior="ignore"),
    )
    columns = {}
    for key, column in zip(types, table["entries"][0].values.flatten(), strict=True):
        if column.null_count:
            raise ValueError(f"some object lacks {key}")
        if key in _WIDTHS:  # these steps refuse a list of another length, or with a null
            numbers = column.cast(pa.list_(pa.float64(), _WIDTHS[key])).flatten().to_numpy()
            columns[key] = numbers.reshape(-1, _WIDTHS[key])
        else:
            columns[key] = column.to_numpy(zero_copy_only=False)
    return columns
