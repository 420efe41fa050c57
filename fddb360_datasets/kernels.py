"""How the pixel loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first use and keep the result on disk. A call releases the GIL."""
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # With neither the install folder nor the user's cache writable, compile in each process.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A step of a kernel, compiled into it so that its loop can be vectorised."""
    return numba.njit(error_model="numpy", inline="always")(function)
