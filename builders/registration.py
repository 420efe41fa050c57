"""Teaching `datasets` and TFDS the name "fddb360", without importing either."""

import functools
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Library -> our module that registers the name when it is imported, and the library's public
# function that every load goes through.
ADAPTERS = {
    "datasets": ("bare_name", "load_dataset_builder"),
    "tensorflow_datasets": ("tfds.fddb360_dataset_builder", "builder"),
}


def register() -> None:
    """Register with each library now if it is imported, else as soon as it is."""
    for library in ADAPTERS:
        if sys.modules.get(library) is not None:
            _adapt(library)
    sys.meta_path.insert(0, AfterImport())


def unsupported(library: str, cause: Exception) -> Exception:
    """The error for our name, in a library that our adapter does not fit."""
    from fddb360_datasets.errors import Fddb360Error
    from fddb360_datasets.store.reading import dataset_folder

    return Fddb360Error(
        f'the name "fddb360" does not work with this installation of {library}: {cause}',
        "Upgrade fddb360-datasets, or run `fddb360 build` and load the dataset by its path: "
        f"datasets.load_dataset({str(dataset_folder())!r})",
    )


def _adapt(library: str) -> None:
    """Import a library's adapter. If that fails, only loading our name raises an error."""
    adapter, entry = ADAPTERS[library]
    try:
        import_module(f"{__package__}.{adapter}")
    except Exception as error:
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] == library:
                function = getattr(module, "__dict__", {}).get(entry)
                if callable(function):
                    setattr(module, entry, _refusing_our_name(function, library, error))


def _refusing_our_name(function: Callable[..., object], library: str, cause: Exception) -> object:
    @functools.wraps(function)
    def refusing(*args: object, **kwargs: object) -> object:
        name = str(args[0] if args else kwargs.get("path", kwargs.get("name")))
        if library == "tensorflow_datasets":  # whose names may end in /config and :version
            name = name.partition(":")[0].partition("/")[0]
        if name in ("fddb360", "fddb360_converted"):
            raise unsupported(library, cause) from cause
        return function(*args, **kwargs)

    return refusing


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
        _adapt(module.__name__)
