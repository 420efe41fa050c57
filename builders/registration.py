"""Teaching `datasets` and TFDS the name "fddb360", without importing either."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Library -> our module that, on being imported, registers the name with it.
ADAPTERS = {
    "datasets": "fddb360_datasets.builders.bare_name",
    "tensorflow_datasets": "fddb360_datasets.builders.tfds.fddb360_dataset_builder",
}


def register() -> None:
    """Register with each library now if it is imported, else as soon as it is."""
    for library, adapter in ADAPTERS.items():
        if sys.modules.get(library) is not None:
            import_module(adapter)
    sys.meta_path.insert(0, AfterImport())


class AfterImport:
    """An import hook that follows a library's import with its adapter's.

    `wrapt` offers such hooks, but importing it takes longer than `fddb-evaluate` may.
    """

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in ADAPTERS:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        others = (finder for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, None) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            spec.loader = AdaptingLoader(spec.loader)  # type: ignore[assignment]
        return spec


class AdaptingLoader:
    """Stands in for a library's own loader until the library runs."""

    def __init__(self, loader: object) -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> object:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = module.__spec__.loader = self.loader  # type: ignore
        self.loader.exec_module(module)  # type: ignore[attr-defined]
        import_module(ADAPTERS[module.__name__])
