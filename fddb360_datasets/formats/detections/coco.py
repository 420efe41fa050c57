"""COCO results: objects with `image_id`, `bbox` and `score`, in a list or one to a line.

They may also be the `annotations` of a whole COCO file, whose own tables then give their names.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from io import StringIO
from itertools import chain, islice, starmap
from pathlib import Path
from typing import Any, TextIO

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
from fddb360_datasets.formats.text import text_chunks
from fddb360_datasets.geometry.boxes import bounding_boxes, rotated_corners

_ANNOTATIONS = re.compile(r'\s*\{\s*"(info|licenses|images|annotations|categories)"')
_NUMBER_TYPES = {int, float}  # and so not bool


def read_coco(chunks: Iterator[str], path: Path) -> Run:
    """Read the text of the file at `path`."""
    start = next(chunks)
    if _ANNOTATIONS.match(start):
        return _read_whole_file(chain([start], chunks), str(path))
    stream = JsonStream(chain([start], chunks), str(path))
    entries = stream.items() if stream.peek() != "{" else (entry for _, entry in _lines(stream))
    run = _gather(RunBuilder(str(path), partial(_place, path)), entries)
    stream.finish()
    return run


def _place(path: Path, index: int) -> str:
    """Name an entry for a message. The file is read again to find its line, unless it is a pipe."""
    if not path.is_file():
        return f"{path} (entry {index + 1})"
    stream = JsonStream(text_chunks(path, str(path)), str(path))
    entries = stream.numbered_items() if stream.peek() != "{" else _lines(stream)
    line, _ = next(islice(entries, index, None))
    return f"{path}:{line} (entry {index + 1})"


def _lines(stream: JsonStream) -> Iterator[tuple[int, Any]]:
    """The entries of JSON Lines, each with its line."""
    while stream.peek():
        yield stream.line, stream.value()


def read_coco_list(entries: Iterable[Any]) -> Run:
    return _gather(RunBuilder("detections", "detections[{}]".format), entries)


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

    def named(index: int, entry: Any) -> Any:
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
        return entry

    builder = RunBuilder(where, place)
    for number, name in enumerate(files.values(), 1):
        builder.add_image(-number, name)
    run = _gather(builder, starmap(named, enumerate(entries)))
    return replace(run, image_numbers="names") if files else run


def _gather(builder: RunBuilder, entries: Iterable[Any]) -> Run:
    """Check each entry and add it. The first settles which keys are read in all."""
    has_names, by_ultralytics, class_key = False, False, "category_id"
    for position, entry in enumerate(entries):
        if position == 0:
            by_ultralytics, class_key = _is_from_ultralytics(entry), _class_key(entry)
        try:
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
