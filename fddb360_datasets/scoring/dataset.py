"""The ground truth of one split of a dataset that was built or converted."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fddb360_datasets.files import StrPath
from fddb360_datasets.scoring.regions import Shapes
from fddb360_datasets.scoring.truth import KnownImage, Truth, axis_of, fddb_images, only_split
from fddb360_datasets.store.protocols import (
    FDDB360_PROTOCOLS,
    LABEL_PROTOCOLS,
    checked_protocol,
    tight_boxes,
)
from fddb360_datasets.store.reading import Store, open_store

_COLUMNS = ["image_id", "name", "width", "height", "objects.bbox", "objects.radius"]
_BUILT_COLUMNS = [*_COLUMNS, "fold", "objects.outline", "cut_faces.bbox"]
_CONVERTED_COLUMNS = [
    *_COLUMNS,
    *("group", "objects.area", "objects.category", "objects.polygon"),
    *("ignored.bbox", "ignored.category", "ignored.polygon"),
]
_REMEMBERED_SPLITS = 8
_remembered: dict[object, Truth] = {}


def dataset_truth(
    dataset: StrPath | None = None, split: str | None = None, protocol: str | None = None
) -> Truth:
    """Read a split's annotations. They are kept for later calls while its files stay the same."""
    store = open_store(dataset)
    offered = LABEL_PROTOCOLS if store.converted else FDDB360_PROTOCOLS
    protocol = checked_protocol(protocol, offered, store.manifest.label)
    split = split or (only_split(store.splits, store.folder) if store.converted else "all")
    if not isinstance(store.folder, Path):  # an address has no cheap test of change
        return _read(store, split, protocol)
    stats = [path.stat() for path in store.files(split) if path.is_file()]
    versions = tuple((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats)
    key = store.folder.resolve(), split, protocol, repr(store.manifest), versions
    if key not in _remembered:
        if len(_remembered) >= _REMEMBERED_SPLITS:
            del _remembered[next(iter(_remembered))]
        _remembered[key] = _read(Store(key[0], store.manifest), split, protocol)
    return _remembered[key]


def _read(store: Store, split: str, protocol: str) -> Truth:
    # Masks and keypoints are dropped shard by shard, as all of them may not fit in memory.
    columns = _CONVERTED_COLUMNS if store.converted else _BUILT_COLUMNS
    shards = [shard.flatten().select(columns) for shard in store.annotation_tables(split)]
    table = pa.concat_tables(shards).combine_chunks()

    def shapes(kind: str) -> Shapes:
        member = {"tight": "outline", "rotated": "polygon"}.get(protocol, "bbox")
        lists = table[f"{kind}.{'bbox' if kind == 'cut_faces' else member}"].combine_chunks()
        counts = np.diff(np.from_dlpack(lists.offsets))
        rows = _numbers(lists.flatten()).reshape(-1, lists.type.value_type.list_size)
        if kind == "objects" and protocol == "tight":
            rows = tight_boxes(rows.reshape(-1, rows.shape[1] // 2, 2))
        classes = each(f"{kind}.category").astype(np.int64) if store.converted else None
        return Shapes(np.repeat(np.arange(len(counts)), counts), rows, classes)

    def each(column: str) -> np.ndarray:
        return _numbers(table[column].combine_chunks())

    def per_image(column: str) -> np.ndarray:
        return np.from_dlpack(table[column].combine_chunks()).astype(np.int64)

    faces = shapes("objects")
    more: dict[str, Any]
    if store.converted:
        more = {
            "classes": dict(zip(store.classes.ids, store.classes.names, strict=True)),
            "ignored": shapes("ignored"),
            "areas": each("objects.area"),
            "axis": axis_of(store.camera),
            "stated_folds": np.zeros(len(table), np.int64),
            "stated_groups": per_image("group").tolist(),
        }
    else:
        cut = shapes("cut_faces")
        more = {"cut": cut, "stated_folds": per_image("fold")}
        more |= {"ignored": cut} if protocol == "tight" else {}
    return Truth(
        label=store.manifest.label,
        names=table["name"].to_pylist(),
        sizes=np.column_stack([per_image("width"), per_image("height")]),
        face_image=faces.image,
        faces=faces.rows,
        face_class=faces.classes,
        radius=each("objects.radius"),
        image_ids=per_image("image_id"),
        store=store,
        split=split,
        digest=store.manifest.digest(split),
        protocol=protocol,
        official=not store.manifest.marks,
        pictures=store.images,
        other_images=partial(_all_images, store),
        **more,
    )


def _all_images(store: Store) -> list[KnownImage]:
    if not store.manifest.custom:
        return fddb_images(fisheye=True)
    keys = ("name", "image_id") if store.converted else ("name", "image_id", "fold")
    return [
        image
        for shard in store.annotation_tables("all")
        for image in map(KnownImage, *(shard[key].to_pylist() for key in keys))
    ]


def _numbers(lists: pa.Array) -> np.ndarray:
    # Arrow's own `to_numpy` would import pandas, which takes longer than the scoring.
    return np.from_dlpack(lists.flatten()).astype(np.float64)
