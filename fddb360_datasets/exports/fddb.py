"""FDDB text: images/, list.txt and annotations.txt, as `fddb-evaluate` takes them."""

from pathlib import Path

import numpy as np

from fddb360_datasets.exports.entries import Entry
from fddb360_datasets.formats.fddb import format_regions

IMAGES = "images"


def write(folder: Path, entries: list[Entry], label: str) -> None:
    regions = {entry.stem: np.array([[*box, 1] for box in entry.boxes]) for entry in entries}
    (folder / "annotations.txt").write_bytes(format_regions(regions).encode())
    (folder / "list.txt").write_bytes("".join(f"{stem}\n" for stem in regions).encode())
