"""Exporting a split: a folder for each part, with the JPEG files and one format's annotations."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from tqdm import tqdm

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.exports.parts import ExportPart, batches_of, parts_of
from fddb360_datasets.files import StrPath, check_output, refilling, write_new
from fddb360_datasets.formats.labels import coco, fddb, voc, yolo
from fddb360_datasets.geometry.labels import Classes, Labels
from fddb360_datasets.store.protocols import FDDB360_PROTOCOLS, checked_protocol
from fddb360_datasets.store.reading import Store, open_store

Writer = Callable[[Path, Iterable[Labels], Classes, str], None]
# Format -> the folder of a part's images, and the writer of its labels.
FORMATS: dict[str, tuple[str, Writer]] = {
    "coco": (coco.IMAGES, coco.write),
    **{name: (yolo.IMAGES, partial(yolo.write, rows=rows)) for name, rows in yolo.ROWS.items()},
    "voc": (voc.IMAGES, voc.write),
    "fddb": (fddb.IMAGES, fddb.write),
}
_HOLD_IGNORED_REGIONS = ("coco", "voc")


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
    was added or changed.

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
        raise Fddb360Error(f"unknown format {format!r}; use one of {', '.join(FORMATS)}")
    images, write_labels = FORMATS[format]
    store, target = open_store(dataset), Path(out).expanduser().resolve()
    parts, label = parts_of(store, split, val), store.manifest.label
    # FDDB-360's one class is category 1 in COCO.
    classes = store.classes if store.converted else replace(store.classes, ids=(1,))
    _check_format(format, store)
    if store.converted and protocol is not None:
        raise Fddb360Error(
            f"{argument('protocol')} is for a built dataset. A converted one has tight boxes, and "
            f"{argument('format', 'yolo-obb')} gives its rotated ones."
        )
    tight = checked_protocol(protocol, FDDB360_PROTOCOLS, label) == "tight"
    check_output(out, [store.folder], folder=True)
    if target == Path.cwd().resolve() or os.path.ismount(target):
        raise Fddb360Error(
            f"{target} is the current folder or a mount point. Give {argument('out')} a new folder."
        )
    total = sum(len(part.image_ids or ()) or store.count(part.stored) for part in parts)
    left_out: Counter[str] = Counter()

    def copied(part: ExportPart, folder: Path) -> Iterator[Labels]:
        """The part's labels, each batch once its images are written."""
        folder.mkdir(parents=True)
        prefix = f"{folder}/"
        for batch, jpegs in batches_of(store, part, tight):
            for key, jpeg in zip(batch.keys, jpegs, strict=True):
                if "\\" in key:  # a folder on Windows
                    raise Fddb360Error(f"{store.folder}: {key!r} cannot be a file's name")
                write_new(f"{prefix}{key}.jpg", jpeg)
            if format not in _HOLD_IGNORED_REGIONS and (ignored := batch.objects.ignored).any():
                left_out[part.name] += int(ignored.sum())
                batch = batch.with_only(~ignored)
            progress.update(len(jpegs))
            yield batch

    with refilling(target) as draft, tqdm(total=total, desc="Exporting", unit="image") as progress:
        for part in parts:
            folder = draft / part.name
            write_labels(folder, copied(part, folder / images), classes, label)
        if format in yolo.ROWS:
            named = classes if format == "yolo-pose" else replace(classes, keypoints=())
            yolo.write_data_yaml(draft, [part.name for part in parts], named)
        record = {
            "dataset": label,
            "split": split,
            "digests": {part.name: store.manifest.digest(part.stored) for part in parts},
            "format": format,
            "val": val and float(val),
            "protocol": protocol,
            "ignored_regions_left_out": left_out,
        }
        text = json.dumps({key: value for key, value in record.items() if value}, indent=2)
        (draft / "export.json").write_bytes(text.encode())
    return target


def _check_format(format: str, store: Store) -> None:
    """Refuse a format that needs what the dataset lacks."""
    has_masks = not store.converted or any(shard.masks for shard in store.records())  # type: ignore[attr-defined]
    if format == "yolo-seg" and not has_masks:
        cause = "no masks"
    elif format == "yolo-pose" and not store.classes.keypoints:
        cause = "no keypoints"
    elif format == "fddb" and len(store.classes.names) > 1:
        cause = "several classes, and FDDB's text has none"
    else:
        return
    raise Fddb360Error(f"{store.folder} has {cause}. Give {argument('format', 'yolo')} or coco.")
