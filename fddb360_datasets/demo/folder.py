"""The demo's folder, and the dataset in it."""

import tempfile
from pathlib import Path

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import StrPath
from fddb360_datasets.store.locating import NAME, home_dataset
from fddb360_datasets.store.reading import Store

MARKER = ".fddb360-demo"


def claim(out: StrPath) -> Path:
    """Take a folder that is new, empty or an earlier demo's."""
    folder = Path(out).expanduser().resolve()
    if folder.name.lower() == NAME or folder.is_relative_to(home_dataset()):
        raise Fddb360Error(f"the name {NAME} would find the demo in {out}. Give another --out.")
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir()) and not _is_ours(folder)):
        raise Fddb360Error(f"{out} holds files that are not the demo's. Give a new --out.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()
    return folder


def _is_ours(folder: Path) -> bool:
    return (folder / MARKER).exists()


def loaded_by_datasets(store: Store) -> str:
    """Load the first fold as a user would, leaving nothing in their cache, and describe it."""
    import datasets

    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        fold = datasets.load_dataset(str(store.folder), split="fold_1", cache_dir=cache)
        row = fold[0]
        width, height = row["image"].size
        return (
            f"{len(fold)} images; {row['name']} is {width} × {height}, "
            f"with boxes {row['objects']['bbox']}"
        )
