"""Where every interface looks for the dataset."""

from pathlib import Path

from fddb360_datasets.files import StrPath, local_path
from fddb360_datasets.home import default_home
from fddb360_datasets.store.manifest import holds_manifest

NAME = "fddb360"


def dataset_folder(path: StrPath | None = None) -> Path:
    """The path given, else ./fddb360 if it holds our manifest, else the one in the home."""
    if path is not None:
        return local_path(path).resolve()
    return Path(NAME).resolve() if holds_manifest(Path(NAME)) else home_dataset()


def home_dataset() -> Path:
    return (default_home() / NAME).resolve()
