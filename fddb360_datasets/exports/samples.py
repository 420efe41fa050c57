"""A dataset's rows as the samples of an export, and the part that each goes to."""

import hashlib
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pyarrow as pa

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.objects import Objects, Sample
from fddb360_datasets.store.reading import Store
from fddb360_datasets.store.schema import file_stem
from fddb360_datasets.store.splits import CROSS_VALIDATION


@dataclass(slots=True)
class StoredImage:
    store: Store
    name: str

    def __str__(self) -> str:
        return self.name

    def pixels(self) -> np.ndarray:
        import cv2

        jpeg = np.frombuffer(self.store.images([self.name])[self.name], np.uint8)
        return np.ascontiguousarray(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))[..., ::-1])


def part_folds(store: Store, split: str, val: float | None) -> dict[str, tuple[int, ...]]:
    """Each part of an export, with the folds that its images come from."""
    if val is not None:
        if not store.manifest.custom or split in CROSS_VALIDATION:
            raise Fddb360Error(
                f"{argument('val')} divides `all` or one fold of a custom dataset. For a fixed "
                f"training and test part, give {argument('split', 'cv_1')} without it."
            )
        if not isinstance(val, Real) or not 0 < val < 1:
            raise Fddb360Error(f"{argument('val')} takes a share between 0 and 1, not {val!r}.")
        return dict.fromkeys(["train", "val"], store.folds_of(split))
    parts = CROSS_VALIDATION.get(split) or {split: store.folds_of(split)}
    folds = sorted(fold for part in parts.values() for fold in part)
    if store.manifest.custom and not store.manifest.folds.keys() >= {*folds}:
        raise Fddb360Error(
            f"{split} needs ten folds, and {store.folder} has {len(store.manifest.folds)}. For a "
            f"training and a validation part, give {argument('split', 'all')} "
            f"and {argument('val', 0.2)}."
        )
    store.require(folds)
    return parts


def samples_of(store: Store, parts: dict[str, tuple[int, ...]], val: float | None) -> list[Sample]:
    """The parts' images in the order of their folds. A sample's key is the stem of its files."""
    part_of = {fold: part for part, folds in parts.items() for fold in folds}
    table = store.annotations(sorted(part_of)).flatten()
    if val is None:
        splits = [part_of[fold] for fold in table["fold"].to_pylist()]
    else:
        splits = _divided(table["source"].to_pylist(), val)
    boxes = _values(table["objects.bbox"]).reshape(-1, 4)
    outlines = _values(table["objects.outline"]).reshape(-1, 32, 2)
    ids, classes, visible = (_values(table[f"objects.{c}"]) for c in ("id", "category", "visible"))
    ignored, index = np.zeros(len(boxes), bool), np.arange(len(boxes))
    ends = table["objects.id"].combine_chunks().offsets.to_pylist()[1:]
    columns = (table[column].to_pylist() for column in ("name", "width", "height", "image_id"))
    samples = []
    for start, end, split, name, width, height, number in zip(
        [0, *ends], ends, splits, *columns, strict=False
    ):
        rows = slice(start, end)
        objects = Objects(
            boxes[rows],
            classes[rows],
            ignored[rows],
            visible[rows],
            index[: end - start],
            outlines=outlines[rows],
            attributes={"id": ids[rows]},
        )
        image = StoredImage(store, name)
        samples.append(Sample(file_stem(name), split, image, objects, (width, height), number))
    return samples


def _divided(sources: list[str], val: float) -> list[str]:
    """The part of each image. A photo's images stay together, and its name's hash decides."""
    photos = sorted({*sources}, key=lambda name: hashlib.sha256(name.encode()).digest())
    if len(photos) < 2:
        raise Fddb360Error("one photo cannot make both a training and a validation part")
    held_out = set(photos[: min(max(round(val * len(photos)), 1), len(photos) - 1)])
    return ["val" if source in held_out else "train" for source in sources]


def _values(column: pa.ChunkedArray) -> np.ndarray:
    """All the numbers in a whole column of nested lists."""
    values = column.combine_chunks()
    while pa.types.is_nested(values.type):
        values = values.values
    return np.from_dlpack(values)  # `to_numpy` imports pandas, which takes a fifth of an export
