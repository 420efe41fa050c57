"""The parts of an export, and the images that go to each."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.geometry.labels import Labels
from fddb360_datasets.geometry.objects import Objects
from fddb360_datasets.pools import map_ahead
from fddb360_datasets.store.protocols import tight_boxes
from fddb360_datasets.store.reading import Store
from fddb360_datasets.store.records import Part
from fddb360_datasets.store.samples import batch_objects
from fddb360_datasets.store.schema import file_stem
from fddb360_datasets.store.splits import CROSS_VALIDATION, checked_share, held_out

_COLUMNS = ("name", "image_id", "width", "height")
_AHEAD = 3  # batches
_FIRST_CUT_FACE = 10**12  # its id; the faces' own are lower


class ExportPart(NamedTuple):
    name: str
    stored: Part  # where its images are
    image_ids: set[int] | None = None  # which of them; None for all


def parts_of(store: Store, split: str, val: float | None) -> list[ExportPart]:
    if store.converted:
        return _converted_parts(store, split, val)
    if val is not None:
        if not store.manifest.custom or split in CROSS_VALIDATION:
            raise Fddb360Error(
                f"{argument('val')} divides `all` or one fold of a custom dataset. For a fixed "
                f"training and test part, give {argument('split', 'cv_1')} without it."
            )
        return _divided(store, store.folds_of(split), checked_share(val))
    parts = CROSS_VALIDATION.get(split) or {split: store.folds_of(split)}
    folds = sorted(fold for part in parts.values() for fold in part)
    if store.manifest.custom and not store.manifest.folds.keys() >= {*folds}:
        raise Fddb360Error(
            f"{split} needs ten folds, and {store.folder} has {len(store.manifest.folds)}. For a "
            f"training and a validation part, give {argument('split', 'all')} "
            f"and {argument('val', 0.2)}."
        )
    store.require(folds)
    return [ExportPart(*part) for part in parts.items()]


def _converted_parts(store: Store, split: str, val: float | None) -> list[ExportPart]:
    if val is not None:
        raise Fddb360Error(
            f"the frames of a converted dataset share photos, so give {argument('val')} to "
            "`convert`, which divides the photos first."
        )
    store.records(split)  # refuses an unknown split
    names = list(store.splits) if split == "all" else [split]
    if not all(re.fullmatch(r"\w+", name) for name in names):
        raise Fddb360Error(f"{store.folder} has a split whose name cannot be a folder's: {names}")
    return [ExportPart(name, name) for name in names]


def _divided(store: Store, folds: Part, val: float) -> list[ExportPart]:
    """A photo's images stay together."""
    table = store.annotations(folds)
    sources = dict(zip(table["image_id"].to_pylist(), table["source"].to_pylist(), strict=True))
    photos = held_out(sources.values(), val)
    in_val = {number for number, source in sources.items() if source in photos}
    return [ExportPart("train", folds, sources.keys() - in_val), ExportPart("val", folds, in_val)]


def batches_of(store: Store, part: ExportPart, tight: bool) -> Iterator[tuple[Labels, list[bytes]]]:
    """A part's labels and JPEG files. The next ones are read and checked meanwhile."""
    stored, cut_faces = store.batches(part.stored), _FIRST_CUT_FACE
    with ThreadPoolExecutor(1) as pool:
        for rows in map_ahead(pool, lambda _: next(stored, None), count(), _AHEAD):
            if rows is None:
                return
            if part.image_ids is not None:
                rows = rows.filter([n in part.image_ids for n in rows["image_id"].to_pylist()])
            names, ids, *sizes = (rows[name].to_pylist() for name in _COLUMNS)
            objects, counts = batch_objects(rows)
            owners = np.arange(len(rows)).repeat(counts)
            batch = Labels([*map(file_stem, names)], ids, np.array(sizes, int).T, objects, owners)
            if tight:
                batch = _tight(batch, rows["cut_faces"].field("bbox").to_pylist(), cut_faces)
                cut_faces += batch.objects.ignored.sum()
            yield batch, rows["image"].field("bytes").to_pylist()


def _tight(batch: Labels, cut_boxes: list[list[list[float]]], first_id: int) -> Labels:
    """The faces with the boxes of their outlines, and each image's cut faces as ignored regions."""
    faces = batch.objects
    assert faces.outlines is not None
    cut = np.reshape([box for boxes in cut_boxes for box in boxes], (-1, 4))
    owners = np.r_[batch.owners, np.arange(len(cut_boxes)).repeat([*map(len, cut_boxes)])]
    objects = Objects(
        np.concatenate([tight_boxes(faces.outlines), cut]),
        ignored=np.arange(len(owners)) >= len(faces),
        visible=np.r_[faces.visible, np.zeros(len(cut))],
        segments=[*([outline] for outline in faces.outlines), *([] for _ in cut)],
        attributes={"id": np.r_[faces.attributes["id"], first_id + np.arange(len(cut))]},
    )
    order = np.argsort(owners, kind="stable")
    return replace(batch, objects=objects[order], owners=owners[order])
