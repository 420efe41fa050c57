"""Makes `datasets` answer the bare name "fddb360". It has no plugin mechanism, so we wrap the
function that turns a name into a builder. Every other name passes through untouched.
"""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fddb360_datasets.store.locating import NAME
from fddb360_datasets.store.manifest import FOLD_FILE, holds_manifest

BUILDER = "fddb360_datasets.builders.huggingface"
FACTORY = "dataset_module_factory"


def answering_our_name(stock_factory: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock_factory)
    def factory(path: str, *args: Any, **kwargs: Any) -> Any:
        if path != NAME or is_another_dataset(Path(NAME)):
            return stock_factory(path, *args, **kwargs)
        from datasets.load import DatasetModule

        return DatasetModule(BUILDER, hash="by-name", builder_kwargs={"dataset_name": NAME})

    return factory


def is_another_dataset(folder: Path) -> bool:
    """Whether `folder` holds Parquet files that we did not write."""
    files = [*folder.glob("*.parquet"), *folder.glob("data/*.parquet")]
    foreign = any(not FOLD_FILE.fullmatch(file.name) for file in files)
    return foreign and not holds_manifest(folder)


# Many projects have a package of their own called `datasets`; it has no such function.
for module in map(sys.modules.get, ("datasets.load", "datasets.inspect")):
    if hasattr(module, FACTORY):
        setattr(module, FACTORY, answering_our_name(getattr(module, FACTORY)))
