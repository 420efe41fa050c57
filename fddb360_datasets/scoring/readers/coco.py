"""COCO results: a JSON list of objects with `image_id`, `category_id`, `bbox` and `score`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.scoring.readers.listing import Listing, Records

_ENTRY_CHARACTERS = 2**20  # the longest entry that we read
_GAP = re.compile(r"\s*(.?)\s*")
_NUMBER_TYPES = {int, float}  # and so not bool


def read_coco(file: Path) -> Listing:
    def place(line: int, index: int) -> str:
        return f"{file}:{line} (entry {index + 1})"

    records = Records(str(file), place)
    with file.open(encoding="utf-8-sig") as text:
        for index, (line, entry) in enumerate(_entries(text, str(file))):
            try:
                name, numbers = _detection(entry)
                if index == 0:
                    category = entry.get("category_id")
                elif entry.get("category_id") != category:
                    raise ValueError("the category_id differs from the first; keep only the faces")
                records.add(line, name, numbers)
            except (ValueError, OverflowError) as error:
                raise Fddb360Error(f"{place(line, index)}: {error}") from None
    return records.listing()


def _detection(entry: Any) -> tuple[str | int, list[float]]:
    try:
        name, box, score = entry["image_id"], entry["bbox"], entry["score"]
    except KeyError as error:
        raise ValueError(f"the {error.args[0]} is missing") from None
    except TypeError:
        raise ValueError("expected an object with image_id, bbox and score") from None
    numbers = [*box, score] if type(box) is list else []
    if len(numbers) != 5 or not _NUMBER_TYPES.issuperset(map(type, numbers)):
        raise ValueError(
            f"bbox must be four numbers and score one, but found {box!r:.80} and {score!r:.80}"
        )
    if type(name) is float and name.is_integer():
        name = int(name)
    if type(name) is not int and type(name) is not str:
        raise ValueError(f"the image_id must be a whole number or a name, not {name!r:.80}")
    return name, numbers


def _entries(text: TextIO, where: str) -> Iterator[tuple[int, Any]]:
    """The list's entries with their lines. `json.load` would hold millions at once."""
    decode = json.JSONDecoder().raw_decode
    buffer, position, counted, line, expected = "", 0, 0, 1, "["
    more = True
    while True:
        if more and len(buffer) - position < _ENTRY_CHARACTERS:
            chunk = text.read(4 * _ENTRY_CHARACTERS)
            buffer, position, counted = buffer[counted:] + chunk, position - counted, 0
            more = bool(chunk)
        gap = _GAP.match(buffer, position)
        assert gap is not None
        mark, position = gap[1], gap.end()
        line, counted = line + buffer.count("\n", counted, position), position
        if mark == "[" == expected and buffer.startswith("]", position):
            expected = ","
            continue
        if mark == "]" and expected == ",":
            if position < len(buffer) or text.read(_ENTRY_CHARACTERS).strip():
                raise Fddb360Error(f"{where}:{line}: not valid JSON: more follows the list's end")
            return
        if mark != expected:
            raise Fddb360Error(f"{where}:{line}: {_surprise(mark, expected)}")
        try:
            entry, position = decode(buffer, position)
        except json.JSONDecodeError as error:
            line += buffer.count("\n", counted, error.pos)
            raise Fddb360Error(f"{where}:{line}: not valid JSON: {error.msg}") from None
        except (ValueError, RecursionError):
            raise Fddb360Error(f"{where}:{line}: the entry is too deep or too long") from None
        expected = ","
        yield line, entry


def _surprise(mark: str, expected: str) -> str:
    if expected == ",":
        return f"not valid JSON: expected , or ] but found {mark or 'the end of the file'}"
    if mark == "{":
        return (
            "COCO results are one JSON list, but this is an object: it seems to be an annotation "
            "file, a submission's description or JSON Lines"
        )
    return "not COCO results, which are a JSON list and begin with ["
