"""Makes `datasets` answer the bare name "fddb360". It has no plugin mechanism, so we wrap the
function that turns a name into a builder. Every other name passes through untouched.
"""

import functools
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from fddb360_datasets.builders.registration import unsupported
from fddb360_datasets.store.manifest import Manifest, holds_manifest
from fddb360_datasets.store.reading import NAME

BUILDER = "fddb360_datasets.builders.huggingface"
FACTORY = "dataset_module_factory"


def answering_our_name(stock_factory: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock_factory)
    def factory(*args: Any, **kwargs: Any) -> Any:
        path = args[0] if args else kwargs.get("path")
        if path != NAME or is_another_dataset(Path(NAME)):
            return stock_factory(*args, **kwargs)
        try:
            builder = import_module(BUILDER)
            module = load.DatasetModule(
                BUILDER, hash="by-name", builder_kwargs={"dataset_name": NAME}
            )
        except (ImportError, AttributeError, TypeError) as error:
            raise unsupported("datasets", error) from error
        builder.check_version("revision", kwargs.get("revision"))
        return module

    return factory


def is_another_dataset(folder: Path) -> bool:
    """Whether `folder` holds Parquet files that we did not write."""
    files = [*folder.glob("*.parquet"), *folder.glob("data/*.parquet")]
    foreign = any(not Manifest.file_pattern.fullmatch(file.name) for file in files)
    return foreign and not holds_manifest(folder)


# Looked up, not imported: many projects have a package of their own called `datasets`.
load, inspect = sys.modules["datasets.load"], sys.modules["datasets.inspect"]
for module in (load, inspect):
    setattr(module, FACTORY, answering_our_name(getattr(module, FACTORY)))
