"""The parts of an export, and the samples that go to each."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.objects import Objects, Sample
from fddb360_datasets.store.protocols import tight_boxes
from fddb360_datasets.store.reading import Store
from fddb360_datasets.store.records import Part
from fddb360_datasets.store.samples import batch_samples
from fddb360_datasets.store.splits import CROSS_VALIDATION, checked_share, held_out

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


def samples_of(store: Store, part: ExportPart, tight: bool = False) -> Iterator[Sample]:
    """A part's images, a few at a time. A sample's key is the stem of its files."""
    cut_ids = count(_FIRST_CUT_FACE)
    for batch in store.batches(part.stored):
        cut_faces = batch["cut_faces"].field("bbox").to_pylist() if tight else []
        for row, sample in enumerate(batch_samples(batch, part.name)):
            if part.image_ids is None or sample.id in part.image_ids:
                if tight:
                    sample = replace(
                        sample, objects=_tight(sample.objects, cut_faces[row], cut_ids)
                    )
                yield sample


def _tight(faces: Objects, cut_boxes: list[list[float]], cut_ids: Iterator[int]) -> Objects:
    """The faces with the boxes of their outlines, then the cut faces as ignored regions."""
    assert faces.outlines is not None
    cut = np.reshape(cut_boxes, (-1, 4))
    ignored = np.arange(len(faces) + len(cut)) >= len(faces)
    return Objects(
        np.concatenate([tight_boxes(faces.outlines), cut]),
        ignored=ignored,
        visible=np.r_[faces.visible, np.zeros(len(cut))],
        segments=[*([outline] for outline in faces.outlines), *([] for _ in cut)],
        attributes={"id": np.array([*faces.attributes["id"], *(next(cut_ids) for _ in cut)], int)},
    )
