"""The demo's folder and dataset, made from the portrait that Matplotlib ships.

The portrait shows Grace Hopper. It is a work of the United States Navy, in the public domain.
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.fddb.naming import list_name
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
from fddb360_datasets.formats.labels.fddb import format_regions
from fddb360_datasets.store.manifest import holds_manifest, read_manifest
from fddb360_datasets.store.reading import NAME, Store, home_dataset
from fddb360_datasets.store.splits import FOLDS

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

# The face as an FDDB row, model-labelled: radii, angle and centre.
FACE = (138.0, 95.0, np.pi / 2, 264.0, 204.0)

# Each photo is a crop (left, top, right, bottom), a height, and how many copies stand in a row.
FRAMINGS = [
    ((0, 0, 512, 600), 300, 1),
    ((60, 0, 460, 600), 300, 1),  # narrow, so it gets the other layout
    ((0, 20, 512, 420), 240, 1),
    ((40, 0, 500, 600), 240, 2),
]


def make_source(folder: Path, photos_per_fold: int = 2) -> Path:
    """Write ten folds of photos and their lists, laid out as FDDB's archives unpack."""
    portrait = np.array(Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)))
    (folder / "FDDB-folds").mkdir(parents=True, exist_ok=True)
    (folder / "originalPics" / "demo").mkdir(parents=True, exist_ok=True)
    for fold in FOLDS:
        listed = {}
        for number in range((fold - 1) * photos_per_fold, fold * photos_per_fold):
            name = f"demo/portrait_{number + 1}"
            photo, ellipses = _photo(portrait, number)
            Image.fromarray(photo).save(folder / "originalPics" / f"{name}.jpg", quality=95)
            listed[name] = np.column_stack([ellipses.round(4), np.ones(len(ellipses))])
        (folder / "FDDB-folds" / list_name(fold)).write_text(format_regions(listed), "utf-8")
    return folder


def _photo(portrait: np.ndarray, number: int) -> tuple[np.ndarray, np.ndarray]:
    (left, top, right, bottom), height, copies = FRAMINGS[number % len(FRAMINGS)]
    variation = number // len(FRAMINGS)
    height -= 12 * (variation % 5)
    scale = height / (bottom - top)
    width = round((right - left) * scale)
    tile = cv2.resize(portrait[top:bottom, left:right], (width, height), None, 0, 0, cv2.INTER_AREA)
    major, minor, angle, x, y = FACE
    x, y = (x - left) * scale, (y - top) * scale
    tiles, ellipses = [], []
    for copy in range(copies):
        mirrored = (variation + copy) % 2 == 1
        tiles.append(tile[:, ::-1] if mirrored else tile)
        centre = copy * width + (width - x if mirrored else x)
        ellipses.append([major * scale, minor * scale, angle, centre, y])
    return np.hstack(tiles), np.array(ellipses)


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
