"""Large JSON files, a value at a time. `json.load` would hold millions at once.

msgspec decodes runs of plain entries. Python's own decoder reads what it refuses, so NaN passes as
it does in pycocotools, and names the line of a fault.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error

_SPACE = re.compile(r"\s*")
_RUN = re.compile(r".*\}(?=\s*,\s*\{)", re.DOTALL)  # up to the last object that another follows
_RUN_LENGTH = 2**16  # characters, whose values then stay in the processor's cache
_decode = json.JSONDecoder().raw_decode


class JsonStream:
    """A cursor in the chunks of a text."""

    def __init__(self, chunks: Iterator[str], where: str) -> None:
        self._chunks, self._where = chunks, where
        self._buffer, self._position = "", 0
        self._line, self._counted = 1, 0

    @property
    def line(self) -> int:
        if (first := self._buffer.find("\n", self._counted, self._position)) >= 0:  # find is faster
            self._line += self._buffer.count("\n", first, self._position)
        self._counted = self._position
        return self._line

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while not (found := self._buffer[self._position : self._position + 1].strip()):
            self._position = _SPACE.match(self._buffer, self._position).end()  # type: ignore[union-attr]
            if self._position == len(self._buffer) and not self._read_on():
                break
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decode(self._buffer, self._position)
                # A number at the buffer's end may go on in the next chunk.
                if len(self._buffer) - end > 2 or not self._read_on():
                    self._position = end
                    return value
            except json.JSONDecodeError as error:
                if len(self._buffer) - self._position > limits.JSON_ENTRY or not self._read_on():
                    self._position = error.pos
                    cut = error.pos >= len(self._buffer) or error.msg.startswith("Unterminated")
                    if cut and self._read_on():
                        raise self.error(
                            f"an entry is longer than the limit of {limits.JSON_ENTRY:,} characters"
                        ) from None
                    raise self.error(f"not valid JSON: {error.msg}") from None
            except Fddb360Error:
                raise
            except (ValueError, RecursionError):
                raise self.error("the entry is too deep or too long") from None

    def items(self, kind: Any = Any) -> Iterator[Any]:
        """The values of the list that starts here. Objects in a plain run come as `kind`."""
        import msgspec  # takes 9 ms, which `fddb-evaluate` on text need not pay

        decode = msgspec.json.Decoder(list[kind], strict=False).decode
        refused = None  # the rest of that buffer is read a value at a time
        for _ in self._entries("[", "]"):
            if len(self._buffer) - self._position < _RUN_LENGTH:
                self._read_on()
            buffer, start, values = self._buffer, self._position, None
            if buffer is not refused and (run := _RUN.match(buffer, start, start + _RUN_LENGTH)):
                with suppress(msgspec.DecodeError, RecursionError):
                    values, self._position = decode(f"[{run[0]}]"), run.end()
            if values is None:
                values, refused = [self.value()], buffer
            yield from values

    def numbered_items(self) -> Iterator[tuple[int, Any]]:
        """As `items`, with each one's line, and more slowly."""
        return ((self.line, self.value()) for _ in self._entries("[", "]"))

    def keys(self) -> Iterator[str]:
        """The keys of the object that starts here. Read or skip each one's value."""
        for _ in self._entries("{", "}"):
            key = self.value()
            self._expect(":")
            yield key

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        """Stop at the start of each entry of a list or an object."""
        self._expect(opening)
        if self.peek() != closing:
            yield
            while self.peek() != closing:
                self._expect(",")
                self.peek()
                yield
        self._position += 1

    def finish(self) -> None:
        if self.peek():
            raise self.error("not valid JSON: more follows its end")

    def error(self, cause: str) -> Fddb360Error:
        return Fddb360Error(f"{self._where}:{self.line}: {cause}")

    def _expect(self, mark: str) -> None:
        if (found := self.peek()) != mark:
            raise self.error(f"not valid JSON: expected {mark} at {found or 'the end of the file'}")
        self._position += 1

    def _read_on(self) -> bool:
        if not (chunk := next(self._chunks, "")):
            return False
        self._line = self.line
        self._buffer = self._buffer[self._position :] + chunk
        self._position = self._counted = 0
        return True
