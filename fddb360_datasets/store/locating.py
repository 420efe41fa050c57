"""Where every interface looks for the dataset."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import StrPath, is_address, local_path, located
from fddb360_datasets.home import default_home
from fddb360_datasets.store.manifest import holds_manifest

NAME = "fddb360"
WITH_BUCKETS = ("s3", "s3a", "gs", "gcs", "az", "abfs")


def dataset_folder(path: StrPath | None = None) -> Path:
    """The path given, else ./fddb360 if it holds our manifest, else the one in the home."""
    if path is not None:
        return local_path(path).resolve()
    return Path(NAME).resolve() if holds_manifest(Path(NAME)) else home_dataset()


def home_dataset() -> Path:
    return (default_home() / NAME).resolve()


def reached(path: StrPath | None) -> Path:
    """As `dataset_folder`, but it may be an address, whose file system and bucket must answer."""
    if path is None or not is_address(path):
        return dataset_folder(path)
    folder: Any = located(path)
    forget_listings(folder)
    try:
        # `exists` would hide the cause. A user may be allowed in only a part of a bucket.
        with suppress(PermissionError):
            if folder.protocol in WITH_BUCKETS:
                folder.fs.info(folder.drive)
    except FileNotFoundError:
        raise Fddb360Error(f"the bucket of {folder} does not exist", "Check its name.") from None
    except Exception as error:  # each file system has errors of its own
        raise Fddb360Error(
            f"cannot reach {folder}: {error}", "Check the address, and give its credentials."
        ) from error
    return folder


def forget_listings(path: Path) -> None:
    """fsspec caches the listings of remote folders, which other processes may have changed."""
    if not isinstance(path, Path):
        path.fs.invalidate_cache()
