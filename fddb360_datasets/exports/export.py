"""Exporting a split: a folder for each part, with the JPEG files and one format's annotations."""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.exports.samples import part_folds, samples_of
from fddb360_datasets.files import StrPath, check_output, refilling, write_new
from fddb360_datasets.formats import coco, voc, yolo
from fddb360_datasets.formats.fddb import format_regions
from fddb360_datasets.objects import Sample
from fddb360_datasets.store.parquet import batches, open_fold
from fddb360_datasets.store.reading import open_store
from fddb360_datasets.store.schema import CATEGORIES


def _write_fddb(folder: Path, samples: Sequence[Sample], classes: object, label: str) -> None:
    """list.txt and annotations.txt, as `fddb-evaluate` takes them."""
    regions = {s.key: np.array([[*box, 1] for box in s.objects.boxes.tolist()]) for s in samples}
    (folder / "annotations.txt").write_bytes(format_regions(regions).encode())
    (folder / "list.txt").write_bytes("".join(f"{key}\n" for key in regions).encode())


# Format -> the folder of a part's images, and the writer of its labels.
FORMATS = {
    "coco": (coco.IMAGES, coco.write),
    "yolo": (yolo.IMAGES, yolo.write),
    "voc": (voc.IMAGES, voc.write),
    "fddb": ("images", _write_fddb),
}


def export(
    format: str,
    out: StrPath,
    dataset: StrPath | None = None,
    split: str = "all",
    *,
    val: float | None = None,
) -> Path:
    """Write a built dataset's images and labels in another tool's format.

    The folder appears whole or not at all. It replaces an earlier export only if no file in that
    was added or changed.

    Args:
        format: `coco`, `yolo`, `voc` or `fddb`.
        out: A new or empty folder, or an earlier export.
        dataset: The built dataset's folder. By default ./fddb360, else the one in the home.
        split: `all` or `fold_K`, which give one part of that name; or `cv_K`, which gives
            `train` and `test`.
        val: For a custom dataset, the share of its photos, between 0 and 1, that go to a `val`
            part. The others go to `train`.

    Returns:
        The export's folder, which holds a folder for each part.

    Example:
        >>> folder = export("yolo", "fddb360-yolo", split="fold_1")
        >>> sorted(path.name for path in (folder / "fold_1").iterdir())
        ['images', 'labels']
    """
    if format not in FORMATS:
        raise Fddb360Error(f"unknown format {format!r}; use one of {', '.join(FORMATS)}")
    images, write_labels = FORMATS[format]
    store, target = open_store(dataset), Path(out).expanduser().resolve()
    parts = part_folds(store, split, val)
    check_output(out, [store.folder], folder=True)
    if target == Path.cwd().resolve() or os.path.ismount(target):
        raise Fddb360Error(
            f"{target} is the current folder or a mount point. Give {argument('out')} a new folder."
        )
    folds, label = sorted({fold for part in parts.values() for fold in part}), store.manifest.label
    with refilling(target) as draft, ThreadPoolExecutor(1) as pool:
        # The files are hashed while they are copied. A mismatch still discards the draft.
        checks = pool.map(store.checked_file, folds)
        samples = samples_of(store, parts, val)
        for part in parts:
            (draft / part / images).mkdir(parents=True)
        shown = tqdm(samples, desc="Exporting", unit="image")
        for sample, jpeg in zip(shown, _jpegs(store.files(folds)), strict=False):
            write_new(f"{draft}/{sample.split}/{images}/{sample.key}.jpg", jpeg)
        list(checks)
        for part in parts:
            write_labels(draft / part, [s for s in samples if s.split == part], CATEGORIES, label)
        if format == "yolo":
            yolo.write_data_yaml(draft, list(parts), CATEGORIES)
        digests = {part: store.manifest.digest(parts[part]) for part in parts}
        record: dict[str, object] = {
            "dataset": label,
            "split": split,
            "digests": digests,
            "format": format,
        }
        if val is not None:
            record["val"] = float(val)
        (draft / "export.json").write_bytes(json.dumps(record, indent=2).encode())
    return target


def _jpegs(files: list[Path]) -> Iterator[bytes]:
    for path in files:
        with open_fold(path) as file:
            for batch in batches(file, ["image.bytes"]):
                yield from (jpeg or b"" for jpeg in batch["image"].field("bytes").to_pylist())
