"""YOLO: images/ and labels/ for each part, and one data.yaml."""

from pathlib import Path

import yaml

from fddb360_datasets.exports.entries import Entry
from fddb360_datasets.files import write_new
from fddb360_datasets.store.schema import CATEGORIES

IMAGES = "images"


def write(folder: Path, entries: list[Entry], label: str) -> None:
    labels = folder / "labels"
    labels.mkdir()
    for entry in entries:
        width, height = entry.width, entry.height
        lines = (
            f"0 {(x + w / 2) / width} {(y + h / 2) / height} {w / width} {h / height}\n"
            for x, y, w, h in entry.boxes
        )
        write_new(f"{labels}/{entry.stem}.txt", "".join(lines).encode())


def write_data_yaml(root: Path, parts: list[str]) -> None:
    """A split with no training part gets none here, so that nobody trains on what they test on."""
    *train, test = (f"{part}/{IMAGES}" for part in parts)
    data = {"train": train[0] if train else None, "val": test, "names": dict(enumerate(CATEGORIES))}
    (root / "data.yaml").write_bytes(yaml.safe_dump(data, sort_keys=False).encode())
