"""Polygons, masks and keypoints. They are most of a source's bytes, so they wait on the disk."""

import marshal
import struct
import tempfile
import threading
import weakref
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error

LARGEST = 1e12  # a coordinate beyond this counts as infinite


class Spool:
    """Values by their numbers, in a temporary file. All are added before any is read."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        self._stops = array("q", [0])
        weakref.finalize(self, self._file.close)

    def add(self, *values: Any) -> int:
        try:
            length = self._file.write(marshal.dumps(values, 2))
        except OSError as error:
            raise Fddb360Error(
                f"cannot keep the labels in {tempfile.gettempdir()}: {error.strerror}",
                "Make room there, or set TMPDIR to another folder.",
            ) from None
        self._stops.append(self._stops[-1] + length)
        return len(self._stops) - 2

    def __getitem__(self, number: int) -> bytes:
        """The arguments of `add`, for `marshal.loads`."""
        with self._lock:
            start = self._file.seek(self._stops[number])
            return self._file.read(self._stops[number + 1] - start)


def float32(numbers: Sequence[Any]) -> bytes:
    """A polygon or an object's keypoints, as `Draft.add_object` takes them."""
    try:
        total = sum(numbers)
    except TypeError:  # they are text, or a list for each point
        return float32([*map(float, np.ravel(numbers).tolist())])
    if not abs(total) < LARGEST:
        raise ValueError("its points are not all finite numbers")
    return struct.pack(f"{len(numbers)}f", *numbers)
