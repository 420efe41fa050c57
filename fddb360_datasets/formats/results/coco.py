"""COCO results: objects with `image_id`, `bbox` and `score`, in a list or one to a line."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.results.listing import Listing, Records, image_key

_ENTRY_CHARACTERS = 2**20  # the longest entry that we read
_ENTRIES = 2**32  # a position is a line's number times this, plus the entry's index
_GAP = re.compile(r"\s*(.?)\s*")
_SPACE = re.compile(r"\s*")
_ANNOTATIONS = re.compile(r'\s*\{\s*"(info|licenses|images|annotations|categories)"')
_NUMBER_TYPES = {int, float}  # and so not bool


def read_coco(chunks: Iterator[str], where: str) -> Listing:
    def place(position: int) -> str:
        return f"{where}:{position // _ENTRIES} (entry {position % _ENTRIES + 1})"

    return _gather(where, _entries(chunks, where), place)


def read_coco_list(entries: Iterable[Any]) -> Listing:
    return _gather("detections", enumerate(entries), "detections[{}]".format)


def _gather(
    source: str, entries: Iterable[tuple[int, Any]], place: Callable[[int], str]
) -> Listing:
    records = Records(source, place)
    for position, entry in entries:
        try:
            name, numbers = _detection(entry)
            label = entry.get("category_id")
            records.add(position, name, numbers, label if type(label) is int else image_key(label))
        except Fddb360Error:
            raise
        except (ValueError, OverflowError) as error:
            raise Fddb360Error(f"{place(position)}: {error}") from None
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
        box = _plain(box)
        numbers = [*map(_plain, box), _plain(score)] if isinstance(box, list | tuple) else []
        if len(numbers) != 5 or not _NUMBER_TYPES.issuperset(map(type, numbers)):
            raise ValueError(
                f"bbox must be four numbers and score one, but found {box!r:.80} and {score!r:.80}"
            )
    if type(name) is not int and type(name) is not str:
        if name is None or isinstance(name, bool | list | dict):
            raise ValueError(f"the image_id must be a whole number or a name, not {name!r:.80}")
        name = image_key(name)
    return name, numbers


def _plain(value: Any) -> Any:
    """Python's numbers for NumPy's or a tensor's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _entries(chunks: Iterator[str], where: str) -> Iterator[tuple[int, Any]]:
    """Each entry with its position. `json.load` would hold millions at once."""
    decode = json.JSONDecoder().raw_decode
    buffer, position, counted, line, index = next(chunks), 0, 0, 1, 0
    if _ANNOTATIONS.match(buffer):
        raise Fddb360Error(f"{where}: this seems to be a COCO annotation file, not results")
    in_list, expected, more = not buffer.lstrip().startswith("{"), "[", True
    while True:
        while more and len(buffer) - position < _ENTRY_CHARACTERS:
            chunk = next(chunks, "")
            buffer, position, counted = buffer[counted:] + chunk, position - counted, 0
            more = bool(chunk)
        gap = (_GAP if in_list else _SPACE).match(buffer, position)
        assert gap is not None
        position = gap.end()
        line, counted = line + buffer.count("\n", counted, position), position
        if not in_list:
            if position == len(buffer) and not more:
                return
        elif (mark := gap[1]) == "]" and expected == ",":
            if position < len(buffer) or any(map(str.strip, chunks)):
                raise Fddb360Error(f"{where}:{line}: not valid JSON: more follows the list's end")
            return
        elif mark != expected:
            found = mark or "the end of the file"
            raise Fddb360Error(f"{where}:{line}: not COCO results: expected {expected} at {found}")
        elif mark == "[" and buffer.startswith("]", position):
            expected = ","
            continue
        try:
            entry, position = decode(buffer, position)
        except json.JSONDecodeError as error:
            line += buffer.count("\n", counted, error.pos)
            raise Fddb360Error(f"{where}:{line}: not valid JSON: {error.msg}") from None
        except (ValueError, RecursionError):
            raise Fddb360Error(f"{where}:{line}: the entry is too deep or too long") from None
        yield line * _ENTRIES + index, entry
        expected, index = ",", index + 1
