"""Build, load and score FDDB-360. Importing this package registers both dataset loaders."""

from importlib import import_module
from typing import Any

from fddb360_datasets.builders.registration import register

# Each public name is imported on first use, so that importing the package stays instant.
_MODULE_OF = {
    "Fddb360Error": "errors",
    "build": "fddb.preset",
    "evaluate": "scoring.evaluation",
    "export": "exports.export",
    "fisheye": "synthesis.fisheye",
    "widen": "synthesis.widening",
    "rotate": "augmentation.rotation",
    "Augment": "augmentation.augment",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


register()
