"""How the pixel loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.extending import register_jitable

# Division is unchecked, as in NumPy. Nothing calls a kernel from C, so that entry is not compiled.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first use and keep the result on disk. A call releases the GIL."""
    compiled = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    # With neither the install folder nor the user's cache writable, compile in each process.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A step of a kernel, compiled into it so that its loop can be vectorised."""
    return numba.njit(error_model="numpy", inline="always")(function)


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only kernels call. It compiles sooner, as it needs no entry from Python."""
    return register_jitable(**_OPTIONS)(function)
