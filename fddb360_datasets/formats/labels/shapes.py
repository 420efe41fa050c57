"""Polygons, masks and keypoints. They are most of a source's bytes, so they wait on the disk."""

import hashlib
import marshal
import struct
import tempfile
import threading
import weakref
from array import array
from collections.abc import Sequence
from functools import lru_cache
from io import SEEK_END, BytesIO
from typing import Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error

LARGEST = 1e12  # a coordinate beyond this counts as infinite
_reading = threading.Lock()


class Spool:
    """Values by their numbers, in a temporary file. All are added before any is read."""

    def __init__(self, file: Any = None, stops: Sequence[int] = ()) -> None:
        if file is None:
            file = tempfile.TemporaryFile(buffering=2**13)  # noqa: SIM115
            weakref.finalize(self, file.close)
        self._file, self._stops = file, array("q", [0, *stops])

    def add(self, *values: Any) -> int:
        stops = self._stops
        try:
            stops.append(stops[-1] + self._file.write(marshal.dumps(values, 2)))
        except OSError as error:
            raise Fddb360Error(
                f"cannot keep the labels in {tempfile.gettempdir()}: {error.strerror}",
                "Make room there, or set TMPDIR to another folder.",
            ) from None
        return len(stops) - 2

    def __getitem__(self, number: int) -> tuple[Any, ...]:
        """The arguments of `add`."""
        with _reading:
            start = self._file.seek(self._stops[number])
            return marshal.loads(self._file.read(self._stops[number + 1] - start))

    def digest(self) -> str:
        with _reading:
            self._file.seek(0)
            return hashlib.file_digest(self._file, "sha256").hexdigest()

    def part(self, numbers: np.ndarray) -> "Spool":
        """These values in memory, numbered from 0, which can be pickled."""
        ends, data = np.frombuffer(self._stops, np.int64), BytesIO()
        # Neighbours are read together, and past the buffer, which each read would fill anew.
        starts = ends[numbers[np.diff(numbers, prepend=-2) != 1]]
        stops = ends[numbers[np.diff(numbers, append=-2) != 1] + 1]
        with _reading:
            self._file.flush()
            file = getattr(self._file, "raw", self._file)
            for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
                data.write(file.read(stop - file.seek(start)))
            self._file.seek(0, SEEK_END)  # so that the buffer knows its place again
        return Spool(data, (ends[numbers + 1] - ends[numbers]).cumsum().tolist())


def float32(numbers: Sequence[Any]) -> bytes:
    """A polygon or an object's keypoints, as `Draft.add_object` takes them."""
    try:
        total = sum(numbers)
    except TypeError:  # they are text, or a list for each point
        return float32([*map(float, np.ravel(numbers).tolist())])
    if not abs(total) < LARGEST:
        raise ValueError("its points are not all finite numbers")
    return _floats(len(numbers)).pack(*numbers)


@lru_cache(4096)  # `struct` itself keeps only 100
def _floats(count: int) -> struct.Struct:
    return struct.Struct(f"{count}f")
