"""How the pixel loops are compiled."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use and keep the result on disk. A call releases the GIL."""
    return numba.njit(nogil=True, cache=True, error_model="numpy")(function)
