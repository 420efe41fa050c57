"""YOLO: images/ and labels/ for each part, and one data.yaml."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from fddb360_datasets.files import write_new
from fddb360_datasets.objects import Sample

IMAGES = "images"


def write(folder: Path, samples: Sequence[Sample], classes: Sequence[str], label: str) -> None:
    labels = folder / "labels"
    labels.mkdir()
    for sample in samples:
        (width, height), objects = sample.size, sample.objects
        rows = zip(objects.classes.tolist(), objects.boxes.tolist(), strict=True)
        lines = (
            f"{category} {(x + w / 2) / width} {(y + h / 2) / height} {w / width} {h / height}\n"
            for category, (x, y, w, h) in rows
        )
        write_new(f"{labels}/{sample.key}.txt", "".join(lines).encode())


def write_data_yaml(root: Path, parts: Sequence[str], classes: Sequence[str]) -> None:
    """A split with no training part gets none here, so that nobody trains on what they test on."""
    *train, test = (f"{part}/{IMAGES}" for part in parts)
    data = {"train": train[0] if train else None, "val": test, "names": dict(enumerate(classes))}
    (root / "data.yaml").write_bytes(yaml.safe_dump(data, sort_keys=False).encode())
