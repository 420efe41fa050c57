"""The demo's folder, and the dataset that is built in it."""

import tempfile
from pathlib import Path

from fddb360_datasets.demo.photos import make_source
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.fddb.preset import build
from fddb360_datasets.fddb.source import open_source
from fddb360_datasets.files import (
    StrPath,
    check_folder,
    check_output,
    filling,
    is_dataset,
    is_ours,
    local_path,
)
from fddb360_datasets.store.manifest import holds_manifest, read_manifest
from fddb360_datasets.store.reading import NAME, Store, home_dataset

OUTPUTS = [
    "source",
    "faces.txt",
    "sheet.png",
    "cascade-lens.txt",
    "cascade-lens.json",
    "report.html",
    "ceiling.png",
    "found.json",
    "drawn",
]


def demo_folder(out: StrPath) -> Path:
    """Take a folder that is new, empty, or an earlier demo's whose outputs are unchanged."""
    folder = local_path(out).resolve()
    if folder.name.lower() == NAME or folder.is_relative_to(home_dataset()):
        raise Fddb360Error(f"the name {NAME} would find the demo in {out}", "Give another --out.")
    check_output(folder, folder=True)
    if folder.is_dir() and any(folder.iterdir()) and (is_dataset(folder) or not is_ours(folder)):
        raise Fddb360Error(
            f"{out} holds files that are not the demo's", "Move it away, or give a new --out."
        )
    check_folder(folder, OUTPUTS)
    return folder


def build_demo(folder: Path) -> Store:
    """Write the source and build it. A dataset that the user built in its place is refused."""
    source, dataset = folder / "source", folder / "dataset"
    with filling(folder) as draft:
        lists = sorted(make_source(draft / source.name).rglob("*.txt"))
        (draft / "faces.txt").write_bytes(b"".join(map(Path.read_bytes, lists)))
    with open_source(source, custom=True) as made:
        if holds_manifest(dataset) and read_manifest(dataset).custom_source != made.digest:
            raise Fddb360Error(f"{dataset} is not the demo's", "Move it away, or give a new --out.")
    return build(source, dataset, custom=True)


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
