"""Exporting a split: a folder for each part, with the JPEG files and one format's annotations."""

import json
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from fddb360_datasets.errors import Fddb360Error, argument, counted
from fddb360_datasets.files import StrPath, check_output, local_path, refilling, write_new
from fddb360_datasets.formats.labels import coco, fddb, voc, yolo
from fddb360_datasets.geometry.labels import Classes, Labels
from fddb360_datasets.pools import map_ahead
from fddb360_datasets.store.naming import file_stem
from fddb360_datasets.store.reading import Store, open_store
from fddb360_datasets.store.records import Part
from fddb360_datasets.store.splits import CROSS_VALIDATION, FOLDS, checked_share, held_out

Writer = Callable[[Path, Iterable[Labels], Classes, str], None]
# Format -> the folder of a part's images, and the writer of its labels.
FORMATS: dict[str, tuple[str, Writer]] = {
    "coco": (coco.IMAGES, coco.write),
    **{name: (yolo.IMAGES, partial(yolo.write, rows=rows)) for name, rows in yolo.ROWS.items()},
    "voc": (voc.IMAGES, voc.write),
    "fddb": (fddb.IMAGES, fddb.write),
}
_HOLD_IGNORED_REGIONS = ("coco", "voc")
_BATCHES_AHEAD = 3


class _Folder(NamedTuple):
    """One folder of an export, such as `train`."""

    name: str
    part: Part  # where its images are stored
    image_ids: set[int] | None = None  # which of them it holds; None for all


def export(
    format: str,
    out: StrPath,
    dataset: StrPath | None = None,
    split: str = "all",
    *,
    val: float | None = None,
    protocol: str | None = None,
) -> Path:
    """Write a dataset's images and labels in another tool's format.

    The folder appears whole or not at all. It replaces an earlier export only if no file in that
    was added or changed. YOLO and FDDB text cannot hold ignored regions, so a warning counts them.

    Args:
        format: `coco`, `yolo`, `voc` or `fddb`; or for YOLO's other tasks, `yolo-seg` (masks),
            `yolo-pose` (keypoints) or `yolo-obb` (rotated boxes).
        out: A new or empty folder, or an earlier export.
        dataset: The folder of a built or converted dataset. By default ./fddb360, else the one in
            the home.
        split: `all` or `fold_K`, which give one part of that name; or `cv_K`, which gives
            `train` and `test`. For a converted dataset, one of its splits, or `all` for each.
        val: For a custom dataset, the share of its photos, between 0 and 1, that go to a `val`
            part. The others go to `train`.
        protocol: For a built dataset, `paper` (the default) or `tight`: the boxes of the faces'
            outlines, with cut faces as ignored regions.

    Returns:
        The export's folder, which holds a folder for each part.

    Example:
        >>> folder = export("yolo", "fddb360-yolo", split="fold_1")
        >>> sorted(path.name for path in (folder / "fold_1").iterdir())
        ['images', 'labels']
    """
    if format not in FORMATS:
        raise Fddb360Error(f"unknown format {format!r}", f"Use one of {', '.join(FORMATS)}.")
    images, write_labels = FORMATS[format]
    store, target = open_store(dataset), local_path(out).resolve()
    folders, label = _folders(store, split, val), store.manifest.label
    # FDDB-360's one class is category 1 in COCO.
    classes = store.classes if store.converted else replace(store.classes, ids=(1,))
    _check_options(store, format, protocol)
    check_output(out, [store.folder], folder=True)
    if target == Path.cwd().resolve() or os.path.ismount(target):
        raise Fddb360Error(
            f"{target} is the current folder or a mount point",
            f"Give {argument('out')} a new folder.",
        )
    total = sum(len(folder.image_ids or ()) or store.count(folder.part) for folder in folders)
    left_out: Counter[str] = Counter()

    def copied(folder: _Folder, place: Path) -> Iterator[Labels]:
        """Write a folder's images, and yield the labels of each batch."""
        place.mkdir(parents=True)
        for labels in _copy_images(store, folder, protocol, place, writer):
            if format not in _HOLD_IGNORED_REGIONS and (ignored := labels.objects.ignored).any():
                left_out[folder.name] += int(ignored.sum())
                labels = labels.with_only(~ignored)
            progress.update(len(labels.keys))
            yield labels

    progress = tqdm(total=total, desc="Exporting", unit="image", delay=1)
    # The writer ends first, so that nothing writes in a draft that a failure removes.
    with refilling(target) as draft, progress, ThreadPoolExecutor(1) as writer:
        for folder in folders:
            place = draft / folder.name
            write_labels(place, copied(folder, place / images), classes, label)
        if format in yolo.ROWS:
            named = classes if format == "yolo-pose" else replace(classes, keypoints=())
            names = [folder.name for folder in folders]
            # `cv_K` has no third part, but a source's `test` must stay unseen.
            yolo.write_data_yaml(draft, names, named, test_as_val=split in CROSS_VALIDATION)
        record = {
            "dataset": label,
            "split": split,
            "digests": {folder.name: store.manifest.digest(folder.part) for folder in folders},
            "format": format,
            "val": val and float(val),
            "protocol": protocol,
            "ignored_regions_left_out": left_out,
        }
        text = json.dumps({key: value for key, value in record.items() if value}, indent=2)
        (draft / "export.json").write_bytes(text.encode())
    if left_out:
        warnings.warn(
            f"left out {counted(left_out.total(), 'ignored region')}, such as crowds and cut or "
            "tiny objects. A trainer takes them for background; only coco and voc can hold them",
            stacklevel=2,
        )
    return target


def _check_options(store: Store, format: str, protocol: str | None) -> None:
    """Refuse a format or a protocol that needs what the dataset lacks."""
    if store.converted and protocol is not None:
        raise Fddb360Error(
            f"{argument('protocol')} is for a built dataset",
            f"A converted one has tight boxes, and {argument('format', 'yolo-obb')} gives its "
            "rotated ones.",
        )
    store.checked_protocol(protocol)
    if format == "yolo-seg" and not store.manifest.has_masks:
        cause = "no masks"
    elif format == "yolo-pose" and not store.classes.keypoints:
        cause = "no keypoints"
    elif format == "fddb" and len(store.classes.names) > 1:
        cause = "several classes, and FDDB's text has none"
    else:
        return
    raise Fddb360Error(f"{store.folder} has {cause}", f"Give {argument('format', 'yolo')} or coco.")


def _folders(store: Store, split: str, val: float | None) -> list[_Folder]:
    if val is not None:
        return _train_and_val(store, split, checked_share(val))
    parts = store.manifest.parts(split)
    if split in CROSS_VALIDATION and store.manifest.custom and len(store.splits) < len(FOLDS):
        raise Fddb360Error(
            f"{split} needs ten folds, and {store.folder} has {len(store.splits)}",
            f"For a training and a validation part, give {argument('split', 'all')} and "
            f"{argument('val', 0.2)}.",
        )
    for part in parts.values():
        store.require(part)
    return [_Folder(name, part) for name, part in parts.items()]


def _train_and_val(store: Store, split: str, share: float) -> list[_Folder]:
    """Divide a custom dataset. A photo's images stay together."""
    if store.converted:
        raise Fddb360Error(
            "the frames of a converted dataset share photos",
            f"Give {argument('val')} to `convert`, which divides the photos first.",
        )
    if not store.manifest.custom or split in CROSS_VALIDATION:
        raise Fddb360Error(
            f"{argument('val')} divides `all` or one fold of a custom dataset",
            f"For a fixed training and test part, give {argument('split', 'cv_1')} without it.",
        )
    table = store.annotations(split)
    photos = dict(zip(table["image_id"].to_pylist(), table["source"].to_pylist(), strict=True))
    chosen = held_out(set(photos.values()), share)
    in_val = {image_id for image_id, photo in photos.items() if photo in chosen}
    return [_Folder("train", split, photos.keys() - in_val), _Folder("val", split, in_val)]


def _copy_images(
    store: Store, folder: _Folder, protocol: str | None, place: Path, writer: Executor
) -> Iterator[Labels]:
    """Write a folder's JPEG files, and yield each batch's labels, keyed by the files' stems.

    A thread reads and checks the next batches, while `writer` writes their files.
    """

    def write(batch: tuple[Labels, list[bytes]]) -> Labels:
        labels, jpegs = batch
        if folder.image_ids is not None:
            rows = [row for row, each in enumerate(labels.ids) if each in folder.image_ids]
            labels, jpegs = labels.subset(rows), [jpegs[row] for row in rows]
        stems = [file_stem(key) for key in labels.keys]
        for stem, jpeg in zip(stems, jpegs, strict=True):
            write_new(f"{place}/{stem}.jpg", jpeg)
        return replace(labels, keys=stems)

    stored = store.labelled_batches(folder.part, protocol)
    with ThreadPoolExecutor(1) as reader:
        ahead = map_ahead(reader, lambda _: next(stored, None), count(), _BATCHES_AHEAD)
        yield from map_ahead(writer, write, iter(ahead.__next__, None), _BATCHES_AHEAD)
