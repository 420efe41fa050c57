"""Polygons, masks and keypoints. They are most of a source's bytes, so they wait on the disk."""

import marshal
import struct
import tempfile
import threading
import weakref
from array import array
from collections.abc import Sequence
from functools import lru_cache
from io import BytesIO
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
        return marshal.loads(self._read(self._stops[number], self._stops[number + 1]))

    def joined(self, numbers: np.ndarray) -> bytes:
        """The bytes of these values. Neighbours are read together."""
        ends = np.frombuffer(self._stops, np.int64)
        firsts = numbers[np.diff(numbers, prepend=-2) != 1]
        lasts = numbers[np.diff(numbers, append=-2) != 1]
        return b"".join(map(self._read, ends[firsts].tolist(), ends[lasts + 1].tolist()))

    def part(self, numbers: np.ndarray) -> "Spool":
        """These values in memory, numbered from 0. It can be pickled."""
        ends = np.frombuffer(self._stops, np.int64)
        lengths = ends[numbers + 1] - ends[numbers]
        return Spool(BytesIO(self.joined(numbers)), lengths.cumsum().tolist())

    def _read(self, start: int, stop: int) -> bytes:
        with _reading:
            self._file.seek(start)
            return self._file.read(stop - start)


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
