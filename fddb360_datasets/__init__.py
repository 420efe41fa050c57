"""Build, load and score FDDB-360, the benchmark for finding faces in fisheye images.

Importing this package teaches Hugging Face `datasets` and TFDS the name "fddb360".
"""

import functools
from importlib import import_module

from fddb360_datasets.builders import registration as _registration

__version__ = "1.3.0"


@functools.cache
def _public_names() -> dict[str, str]:
    """Name -> its module. `__init__.pyi` is the one list, so type checkers see the same names."""
    import ast

    with open(f"{__path__[0]}/__init__.pyi", "rb") as stub:  # noqa: PTH123
        imports = [node for node in ast.parse(stub.read()).body if isinstance(node, ast.ImportFrom)]
    return {alias.name: f".{node.module}" for node in imports for alias in node.names}


def __getattr__(name: str) -> object:
    """Import each public name on first use: the libraries behind them take seconds."""
    if name == "__all__":
        return sorted(_public_names())
    if name.startswith("_") or name not in _public_names():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_public_names()[name], __name__), name)


def __dir__() -> list[str]:
    return [*_public_names(), *(name for name in globals() if name.startswith("__"))]


_registration.register()
