"""Exporting a split: a folder for each part, with the JPEG files and one format's annotations."""

import hashlib
import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

from tqdm import tqdm

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.exports import fddb
from fddb360_datasets.exports.entries import entries_of
from fddb360_datasets.files import StrPath, discard_drafts, replacing, write_new
from fddb360_datasets.formats import coco, voc, yolo
from fddb360_datasets.store.parquet import batches, open_fold
from fddb360_datasets.store.reading import Store, open_store
from fddb360_datasets.store.splits import CROSS_VALIDATION

FORMATS = {"coco": coco, "yolo": yolo, "voc": voc, "fddb": fddb}
RECEIPT = "export.json"


def export(format: str, out: StrPath, dataset: StrPath | None = None, split: str = "all") -> Path:
    """Write `all`, `fold_K`, or both parts of `cv_K` into a new folder, and return that.

    The folder appears whole or not at all. It replaces an earlier export only if nothing in
    that has been added or changed.
    """
    if format not in FORMATS:
        raise Fddb360Error(f"unknown format {format!r}; use one of {', '.join(FORMATS)}")
    store, writer, target = open_store(dataset), FORMATS[format], Path(out).expanduser().resolve()
    parts = CROSS_VALIDATION.get(split) or {split: store.folds_of(split)}
    folds = [fold for part in parts.values() for fold in part]
    store.require(folds)
    _refuse_occupied(target)
    discard_drafts(target)
    total = sum(store.manifest.folds[fold].images for fold in folds)
    with (
        replacing(target, whole_folder=True) as draft,
        tqdm(desc="Exporting", total=total, unit="image") as progress,
    ):
        draft.mkdir()
        for part, part_folds in parts.items():
            (draft / part).mkdir()
            _write_part(store, part_folds, writer, draft / part, progress)
        if writer is yolo:
            yolo.write_data_yaml(draft, list(parts))
        receipt = {
            "dataset": store.manifest.label,
            "split": split,
            "digests": {part: store.manifest.digest(parts[part]) for part in parts},
            "format": format,
            "listing": _listing(draft),
        }
        (draft / RECEIPT).write_bytes(json.dumps(receipt, indent=2).encode())
    return target


def _write_part(
    store: Store, folds: tuple[int, ...], writer: ModuleType, folder: Path, progress: tqdm
) -> None:
    images = folder / writer.IMAGES
    images.mkdir()
    # The files are hashed while they are copied. A mismatch still stops the export, as a draft.
    with ThreadPoolExecutor(1) as pool:
        checks = pool.map(store.checked_file, folds)
        entries = entries_of(store.annotations(folds))
        for entry, jpeg in zip(entries, _jpegs(store.files(folds)), strict=False):
            write_new(f"{images}/{entry.stem}.jpg", jpeg)
            progress.update()
        list(checks)
    writer.write(folder, entries, store.manifest.label)


def _jpegs(files: list[Path]) -> Iterator[bytes]:
    for path in files:
        with open_fold(path) as file:
            for batch in batches(file, ["image.bytes"]):
                yield from (jpeg or b"" for jpeg in batch["image"].field("bytes").to_pylist())


def _refuse_occupied(target: Path) -> None:
    if target == Path.cwd().resolve() or target.is_file() or os.path.ismount(target):
        raise Fddb360Error(
            f"{target} is the current folder, a mount point or a file. Give --out a new folder."
        )
    if target.is_dir() and any(target.iterdir()):
        receipt = target / RECEIPT
        if not receipt.is_file() or _listing(target).encode() not in receipt.read_bytes():
            raise Fddb360Error(
                f"{target} holds files that an export did not write, or that were changed since. "
                "Give --out a new or empty folder."
            )


def _listing(root: Path) -> str:
    """A hash of the names, sizes and times of all files but the receipt."""
    lines, folders = [], [str(root)]
    for folder in folders:
        for entry in os.scandir(folder):
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
            elif entry.name != RECEIPT:
                stat = entry.stat(follow_symlinks=False)
                lines.append((entry.path.removeprefix(folders[0]), stat.st_size, stat.st_mtime_ns))
    return hashlib.sha256(ascii(sorted(lines)).encode()).hexdigest()
