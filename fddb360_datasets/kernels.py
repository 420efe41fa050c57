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


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only kernels call. LLVM inlines it, so that their loops can be vectorised."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)
