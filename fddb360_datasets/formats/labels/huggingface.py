"""Hugging Face detection datasets: a column of images, and boxes with their classes."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.box_formats import BOX_FORMATS
from fddb360_datasets.formats.labels import coco
from fddb360_datasets.formats.labels.draft import Draft, class_name
from fddb360_datasets.formats.labels.folders import Tree, located

NAME = "Hugging Face"
_SAVED = ("dataset_dict.json", "state.json")  # by `save_to_disk`
_BOXES = ("bbox", "bboxes", "boxes", "box")
_CLASSES = (
    *("category", "categories", "category_id", "label", "labels", "class", "classes"),
    *("category_ids", "category_name", "class_id", "class_ids", "class_name", "class_labels"),
)
# COCO's fields, and the names that datasets have for them.
_FIELDS = {
    "bbox": _BOXES,
    "category_id": _CLASSES,
    "iscrowd": ("iscrowd", "is_crowd"),
    "ignore": ("ignore", "ignored", "difficult", "invalid"),
    "area": ("area",),
    "segmentation": ("segmentation",),
    "keypoints": ("keypoints",),
}


@dataclass(frozen=True, eq=False)
class _Images:
    """A dataset's undecoded images, as a folder whose files are named by their rows."""

    column: Any
    where: str

    def joinpath(self, name: str) -> "_Image":
        return _Image(self, int(name))


@dataclass(frozen=True)
class _Image:
    images: _Images
    row: int

    def __str__(self) -> str:
        return f"the image of {self.images.where}[{self.row}]"

    def open(self, mode: str) -> IO[bytes]:
        (image,) = self.images.column[self.row].values()
        if image and not image["bytes"] and image["path"]:
            return located(image["path"]).open("rb")
        return io.BytesIO(image["bytes"] if image else b"")


def is_dataset_or_name(source: Any) -> bool:
    """`owner/name` is on the Hub only if nothing here is called `owner`."""
    if isinstance(source, str):
        name = re.fullmatch(r"(\w[\w.-]*)/[\w.-]+", source)
        is_file = source.lower().endswith((".json", ".yaml", ".yml", ".txt", ".xml", ".parquet"))
        return bool(name and not is_file and not Path(name[1]).exists())
    return not isinstance(source, os.PathLike) and not hasattr(source, "protocol")


def find(tree: Tree) -> list[Path]:
    return [
        folder / name
        for folder, names in tree.items()
        for name in names
        if name.endswith(".parquet")
        or name in ("metadata.jsonl", "dataset_dict.json")
        or (name == "state.json" and "dataset_info.json" in names)
    ]


def read(files: list[Path], draft: Draft) -> None:
    import datasets

    top = str(draft.top)
    if files[0].name in _SAVED:
        _read(_loaded(top, datasets.load_from_disk, str(files[0].parent)), top, draft)
    elif files[0].name == "metadata.jsonl" and not isinstance(draft.top, Path):
        pattern = {"train": f"{top}/**"} if len(files) == 1 else None
        splits = pattern or {draft.split_of(file): f"{file.parent}/**" for file in files}
        _read(_loaded(top, datasets.load_dataset, "imagefolder", data_files=splits), top, draft)
    elif isinstance(draft.top, Path) and (len(files) > 1 or files[0].suffix != ".parquet"):
        _read(_loaded(top, datasets.load_dataset, top, trust_remote_code=False), top, draft)
    else:
        parts: dict[str, list[str]] = {}
        for file in files:
            parts.setdefault(draft.split_of(file) or "train", []).append(str(file))
        _read(_loaded(top, datasets.load_dataset, "parquet", data_files=parts), top, draft)


def read_dataset(source: Any, draft: Draft) -> None:
    """Read a `datasets` object, or the dataset that has this name on the Hub."""
    import datasets

    if isinstance(source, str):
        where = f"{source}, which is no folder here, from the Hub"
        dataset = _loaded(where, datasets.load_dataset, source, trust_remote_code=False)
        draft.credit["url"] = f"https://huggingface.co/datasets/{source}"
        _read(dataset, source, draft)
    else:
        _read(source, "dataset", draft)


def _loaded(where: str, load: Any, *arguments: Any, **options: Any) -> Any:
    try:
        return load(*arguments, **options)
    except Exception as error:  # `datasets` lets those of many libraries through
        raise Fddb360Error(f"cannot load {where}: {error.__cause__ or error}") from error


def _read(dataset: Any, where: str, draft: Draft) -> None:
    import datasets

    splits = dataset if isinstance(dataset, Mapping) else {None: dataset}
    if len(splits) == 1 and "train" in splits:  # what `datasets` calls data with no splits
        splits = {None: splits["train"]}
    draft.photo_place = draft.object_place = "{}[{}]"
    draft.box_formats = list(BOX_FORMATS)
    names: dict[str, int] = {}
    for split, rows in splits.items():
        if not isinstance(rows, datasets.Dataset):
            raise Fddb360Error(
                "a source is a path, an address, a Hub name, or a Dataset or DatasetDict that does "
                f"not stream; not {type(rows).__name__}."
            )
        name = split and re.sub(r"\W", "_", str(split))
        if draft.wants(name):
            photos, objects, faults = len(draft.photos), len(draft.owners), len(draft.faults)
            _read_split(rows, name, f"{where}[{name!r}]" if name else where, names, draft)
            if (objects, faults) == (len(draft.owners), len(draft.faults)):
                draft.oddities[f"photos left out, as {name} has no labels"] += len(rows)
                del draft.photos[photos:]
            stated = {"url": rows.info.homepage, "licence": rows.info.license}
            draft.credit = {key: text for key, text in stated.items() if text} | draft.credit
    if names:
        draft.name_classes(names)
    elif not draft.classes:
        draft.classes = {number: str(number) for number in set(draft.class_ids)}
    coco.name_keypoints(draft)


def _read_split(
    rows: Any, split: str | None, where: str, names: dict[str, int], draft: Draft
) -> None:
    import datasets

    images = [name for name, kind in rows.features.items() if isinstance(kind, datasets.Image)]
    holder, fields, kinds = _object_fields(rows.features)
    if not images or "bbox" not in fields:
        raise Fddb360Error(
            f"{where} needs a column of images, and boxes under one of the names "
            f"{', '.join(_BOXES)}. Its columns are {', '.join(rows.features)}."
        )
    image = "image" if "image" in images else images[0]
    if "category_id" not in fields:
        draft.classes = {0: "face" if holder == "faces" else "object"}
        if holder != "faces":
            draft.oddities["photos with no `category` field, so all is one class"] += len(rows)
    elif listed := getattr(_item(kinds[fields["category_id"]]), "names", None):
        if draft.classes not in ({}, dict(enumerate(listed))):
            raise Fddb360Error(f"{where} has other classes than the split before it.")
        draft.classes = dict(enumerate(listed))
    rows = rows.with_format(None).cast_column(image, datasets.Image(decode=False))
    folder = _Images(rows.select_columns(image), where)
    wanted = {"image_id", "width", "height", *([holder] if holder else fields.values())}
    for number, (row, path) in enumerate(_rows(rows, image, wanted)):
        name = re.split(r"[/\\]", path.partition("::")[0])[-1] if path else str(number)
        position = draft.add_photo(name, split, where, number, id=row.get("image_id"))
        photo = draft.photos[position]
        photo.folder, photo.file = folder, str(number)
        try:
            photo.size = coco.stated_size(row)
            for entry in _entries(row[holder] if holder else row, fields):
                if isinstance(label := entry.setdefault("category_id", 0), str):
                    entry["category_id"] = names.setdefault(class_name(label), len(names))
                if mask_size := coco.add_annotation(entry, position, number, draft):
                    photo.size = photo.size or mask_size
                    if mask_size != photo.size:
                        raise ValueError(coco.wrong_mask(mask_size, photo.size))
        except coco.BAD_ENTRY as error:
            draft.photo_fault(position, coco.cause_of(error))


def _object_fields(features: Mapping[str, Any]) -> tuple[str | None, dict[str, str], Any]:
    """The column that holds the objects, or None for the row; its fields by COCO's; their types."""
    for holder, kinds in [
        *((name, _item(kind)) for name, kind in features.items()),
        (None, features),
    ]:
        if isinstance(kinds, Mapping) and any(name in kinds for name in _BOXES):
            fields = {
                field: name
                for field, names in _FIELDS.items()
                for name in names[::-1]
                if name in kinds
            }
            if holder and "name" in kinds:  # in a row itself, that is the image's
                fields.setdefault("category_id", "name")
            return holder, fields, kinds
    return None, {}, {}


def _item(kind: Any) -> Any:
    """The type of a list's items, or any other type itself."""
    return kind[0] if isinstance(kind, list) else getattr(kind, "feature", kind)


def _rows(rows: Any, image: str, wanted: Iterable[str]) -> Iterator[tuple[dict, str | None]]:
    """Each row's wanted columns and its image's path, with no copy of the image."""
    columns = [name for name in wanted if name in rows.features]
    for batch in rows.with_format("arrow").iter(1000):
        paths = batch.select([image]).flatten()[f"{image}.path"].to_pylist()
        yield from zip(batch.select(columns).to_pylist(), paths, strict=True)


def _entries(objects: Any, fields: dict[str, str]) -> list[dict[str, Any]]:
    """A list of objects, or a list for each field, as COCO's annotations."""
    if not isinstance(objects, Mapping):
        return [{field: each[name] for field, name in fields.items()} for each in objects or []]
    columns = {field: objects[name] for field, name in fields.items() if objects[name]}
    if len({*map(len, columns.values())}) > 1:
        raise ValueError(f"the lists {', '.join(fields.values())} differ in length")
    return [
        dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)
    ]
