"""Text files as people save them, read a chunk at a time, and their lines of numbers."""

import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from pathlib import Path

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error

NumberedLine = tuple[int, str]
_CHUNK_CHARACTERS = 2**20
# By its first bytes: what a file is, and what to do with it.
_NOT_TEXT = {
    b"\x1f\x8b": ("a gzip file", "Unpack it."),
    b"BZh91AY": ("a bzip2 file", "Unpack it."),
    b"\xfd7zXZ": ("an xz file", "Unpack it."),
    b"PK\x03\x04": ("a zip archive, such as npz, xlsx or pt", "Unpack it, or save it as CSV."),
    b"PAR1\x15": ("a Parquet file", "Save it as CSV."),
    b"\x93NUMPY": ("a NumPy file", "Save it as CSV."),
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): ("a pickle", "Save it as CSV."),
}


def text_chunks(source: Path | bytes, where: str) -> Iterator[str]:
    """The text, in chunks of whole lines. The source is read once, so it may be a pipe."""
    try:
        raw = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
        with io.BufferedReader(raw) as stream:
            start = stream.peek()
            for signature, (kind, remedy) in _NOT_TEXT.items():
                if start.startswith(signature):  # type: ignore[arg-type]
                    raise Fddb360Error(f"{where}: this is {kind}", remedy)
            with io.TextIOWrapper(stream, json.detect_encoding(start[:4])) as text:
                while chunk := text.read(_CHUNK_CHARACTERS) + text.readline(limits.LINE_LENGTH + 1):
                    # Joined files keep each part's byte-order mark; Windows' `copy` adds Ctrl-Z.
                    yield chunk.replace("\ufeff", "").replace("\x1a", "")
    except UnicodeError:
        raise Fddb360Error(f"{where}: not a text file in UTF-8 or UTF-16") from None
    except OSError as error:
        raise Fddb360Error(f"cannot read {where}: {error.strerror or error}") from None


def small_file(path: Path) -> bytes:
    """The bytes of a file that describes one photo, or a dataset's layout."""
    try:
        with path.open("rb") as file:
            if (length := file.seek(0, io.SEEK_END)) > limits.FILE_BYTES:
                raise Fddb360Error(
                    f"{path} has {length:,} bytes; the limit is {limits.FILE_BYTES:,}"
                )
            file.seek(0)
            return file.read()
    except OSError as error:
        raise Fddb360Error(f"cannot read {path}: {error.strerror or error}") from None


def small_text(path: Path) -> str:
    return "".join(text_chunks(small_file(path), str(path)))


def small_lines(path: Path) -> list[NumberedLine]:
    """As `numbered_lines`, for a small file. Its lines may have any length, as a polygon's does."""
    return list(filter(itemgetter(1), enumerate(map(str.strip, small_text(path).split("\n")), 1)))


def numbered_lines(
    source: Path | bytes | Iterable[str], where: str, strip: bool = True
) -> Iterator[NumberedLine]:
    """Each line that is not empty, with its number, from a file or from its `text_chunks`."""
    chunks = source if isinstance(source, Iterator | list) else text_chunks(source, where)  # type: ignore[arg-type]
    return chain.from_iterable(
        filter(itemgetter(1), enumerate(map(str.strip, lines) if strip else lines, first))
        for first, lines in _split(chunks, where)
    )


def _split(chunks: Iterable[str], where: str) -> Iterator[tuple[int, list[str]]]:
    first = 1
    for chunk in chunks:
        lines = chunk.removesuffix("\n").split("\n")
        if len(longest := max(lines, key=len)) > limits.LINE_LENGTH:
            raise Fddb360Error(
                f"{where}:{first + lines.index(longest)}: the line is longer than the limit "
                f"of {limits.LINE_LENGTH:,} characters"
            )
        yield first, lines
        first += len(lines)


def parse_numbers(lines: Sequence[NumberedLine], where: str, width: int | None) -> np.ndarray:
    """Convert lines of `width` finite numbers; with no width, of as many as most lines have."""
    try:
        rows = np.loadtxt(map(itemgetter(1), lines), comments=None, ndmin=2)
        if width in (None, rows.shape[1]) and rows.shape[1] > 1 and np.isfinite(rows).all():
            return rows
    except ValueError:
        pass
    width = width or _usual_width(lines)
    for number, line in lines:
        if fault := _fault_of_row(line.split(), width):
            raise Fddb360Error(f"{where}:{number}: {fault}")
    raise Fddb360Error(f"{where}:{lines[0][0]}: cannot read the numbers from this line on")


def _usual_width(lines: Sequence[NumberedLine]) -> int:
    widths = Counter(len(line.split()) for _, line in lines)
    return max(widths, key=lambda width: (width > 1, widths[width], width))


def _fault_of_row(fields: list[str], width: int) -> str | None:
    if len(fields) == 1:
        return (
            f"expected a row of numbers, but found {fields[0][:80]!r}; "
            "the count above may be higher than the rows that follow it"
        )
    for field in fields:
        if not is_number(field):
            return f"{field[:80]!r} is not a number"
        if not np.isfinite(float(field)):
            return f"{field[:80]!r} is not a finite number"
    if len(fields) != width:
        hint = "; is the score missing?" if len(fields) == width - 1 else ""
        return f"expected {width} numbers, but found {len(fields)}{hint}"
    return None


def is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return field.isascii() and "_" not in field
