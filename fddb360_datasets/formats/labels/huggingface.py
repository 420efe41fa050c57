"""Hugging Face detection datasets: a column of images, and boxes with their classes."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import IO, Any

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import located
from fddb360_datasets.formats.box_formats import BOX_FORMATS
from fddb360_datasets.formats.json_stream import JsonStream
from fddb360_datasets.formats.labels import coco
from fddb360_datasets.formats.labels.draft import (
    BAD_ENTRY,
    Draft,
    Photo,
    cause_of,
    class_name,
    stated_size,
)
from fddb360_datasets.formats.labels.folders import Tree, files_of, split_in
from fddb360_datasets.formats.labels.tally import OBJECTS, OTHER_SPLIT, USED
from fddb360_datasets.formats.text import small_text, text_chunks

NAME = "Hugging Face"
_SAVED = ("dataset_dict.json", "state.json")  # by `save_to_disk`
_BOXES = ("bbox", "bboxes", "boxes", "box")
_METADATA = ("metadata.jsonl", "metadata.parquet")  # of an image folder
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
    """A dataset's undecoded images as a folder, or with a `row`, one of them as a file."""

    column: Any
    where: str
    row: int | None = None

    def __str__(self) -> str:
        return self.where

    def joinpath(self, name: str) -> "_Images":
        return _Images(self.column, f"the image of {self.where}[{name}]", int(name))

    def open(self, mode: str) -> IO[bytes]:
        (image,) = self.column[self.row].values()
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
    """Saved datasets, Parquet files and image folders' metadata."""
    saved = []
    for folder, names in tree.items():
        is_a_part = "dataset_dict.json" in tree.get(folder.parent, ())
        if "dataset_dict.json" in names:
            saved.append(folder / "dataset_dict.json")
        elif "state.json" in names and "dataset_info.json" in names and not is_a_part:
            saved.append(folder / "state.json")
    return saved + list(files_of(tree, ".parquet", "metadata.jsonl"))


def read(files: list[Path], draft: Draft) -> None:
    """Read the files of the same kind as the first. Any others stay unread, which is a fault."""
    import datasets

    top, reader = str(draft.top), _Reader(draft)
    listed, reader.stated = _loaded(f"the README of {top}", _card, draft.top)
    if files[0].name in _SAVED:
        draft.label_files[files[0]] = USED
        reader.read_splits(_loaded(top, datasets.load_from_disk, str(files[0].parent)), top)
    elif files[0].name in _METADATA:
        draft.every_split |= len(files) == 1  # its photos' folders may give the splits
        for split, file in draft.by_split([file for file in files if file.name in _METADATA]):
            rows = datasets.Dataset(_loaded(str(file), _table, file))
            reader.read_split(rows, split, str(file), file.parent)
    else:
        shards = _shards([file for file in files if file.name not in _METADATA], listed, draft)
        reader.read_splits(_loaded(top, datasets.load_dataset, "parquet", data_files=shards), top)
    reader.finish()


def _card(top: Path) -> tuple[dict[str, str], Mapping[str, Any]]:
    """Read each path's split, and the features, from the README here or just above."""
    from datasets.data_files import sanitize_patterns
    from datasets.info import DatasetInfosDict
    from huggingface_hub import DatasetCard

    for folder in (folder for folder in (top, top.parent) if (folder / "README.md").is_file()):
        card = DatasetCard(small_text(folder / "README.md"), ignore_metadata_errors=True).data
        config = (card.get("configs") or [{}])[0]
        splits = sanitize_patterns(config.get("data_files", {}))
        paths = {str(folder / path): split for split in splits for path in splits[split]}
        infos = DatasetInfosDict.from_dataset_card_data(card)
        info = infos.get(config.get("config_name")) or next(iter(infos.values()), None)
        return paths, (info and info.features) or {}
    return {}, {}


def _table(file: Path) -> Any:
    """An image folder's metadata. `datasets` would look for splits in the photos' names."""
    import pyarrow.parquet

    if file.suffix == ".parquet":
        return pyarrow.parquet.read_table(io.BytesIO(file.read_bytes()))
    stream, rows = JsonStream(text_chunks(file, str(file)), str(file)), []
    while stream.peek():
        rows.append(stream.value())
    return pyarrow.Table.from_struct_array(pyarrow.array(rows))


def _shards(files: list[Path], listed: dict[str, str], draft: Draft) -> dict[str, list[str]]:
    """Each split's Parquet files. Those of another folder are another set, and stay unread."""
    shards: dict[str, list[Path]] = {}
    for file in draft.training_first(files):
        stated = next((listed[path] for path in listed if fnmatch(str(file), path)), None)
        split = str(stated or draft.split_of(file) or "train")
        if shards.setdefault(split, [file])[0].parent == file.parent or stated:
            shards[split].append(file)
            draft.label_files[file] = USED if draft.wants(split) else OTHER_SPLIT
    return {split: [*map(str, dict.fromkeys(each))] for split, each in shards.items()}


def read_dataset(source: Any, draft: Draft) -> None:
    """Read a `datasets` object, or the dataset that has this name on the Hub."""
    import datasets

    draft.format, where, reader = NAME, "dataset", _Reader(draft)
    if isinstance(source, str):
        draft.credit["url"], where = f"https://huggingface.co/datasets/{source}", source
        on_hub = f"{source}, which is no folder here, from the Hub"
        source = _loaded(on_hub, datasets.load_dataset, source, trust_remote_code=False)
    reader.read_splits(source, where)
    reader.finish()


def _loaded(where: str, load: Any, *arguments: Any, **options: Any) -> Any:
    try:
        return load(*arguments, **options)
    except Exception as error:  # `datasets` lets those of many libraries through
        raise Fddb360Error(f"cannot load {where}: {error.__cause__ or error}") from error


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.names: dict[str, int] = {}  # of the classes, if the rows give names
        self.stated: Mapping[str, Any] = {}  # the features that a README states
        draft.photo_place = draft.object_place = "{}[{}]"
        draft.box_formats = list(BOX_FORMATS)

    def read_splits(self, dataset: Any, where: str) -> None:
        import datasets

        splits = dataset if isinstance(dataset, Mapping) else {None: dataset}
        if list(splits) == ["train"]:  # what `datasets` calls data with no splits
            splits = {None: splits["train"]}
        for split, rows in splits.items():
            if not isinstance(rows, datasets.Dataset):
                raise Fddb360Error(
                    "a source is a path, an address, a Hub name, or a Dataset or DatasetDict that "
                    f"does not stream; not {type(rows).__name__}"
                )
            name = split and re.sub(r"\W", "_", str(split))
            if self.draft.wants(name):
                self.read_split(rows, name, f"{where}[{name!r}]" if name else where)
                credit = {"url": rows.info.homepage, "licence": rows.info.license}
                stated = {key: text for key, text in credit.items() if text}
                self.draft.credit = stated | self.draft.credit

    def read_split(
        self, rows: Any, split: str | None, where: str, folder: Path | None = None
    ) -> None:
        """Read rows that hold their images, or that give a `file_name` in `folder`."""
        import datasets

        draft, first = self.draft, len(self.draft.photos)
        images = [name for name, kind in rows.features.items() if isinstance(kind, datasets.Image)]
        if folder:
            images = [name for name in rows.features if name.endswith("file_name")]
        holder, fields, kinds = _object_fields(rows.features)
        if not images or "bbox" not in fields:
            raise Fddb360Error(
                f"{where} needs a column of images or `file_name`, and boxes under a name of "
                f"{', '.join(_BOXES)}. Its columns are {', '.join(rows.features)}"
            )
        self._name_classes(holder, kinds, fields.get("category_id"), where)
        image = next((name for name in ("image", "file_name") if name in images), images[0])
        if not folder:
            rows = rows.with_format(None).cast_column(image, datasets.Image(decode=False))
        held = _Images(rows.select_columns(image), where)
        wanted = {"image_id", "width", "height", *([holder] if holder else fields.values())}
        for number, (row, path) in enumerate(_rows(rows, image, wanted)):
            photo = Photo(str(path), split, where, number, id=row.get("image_id"))
            if folder and not split:  # one file may serve the folders of all splits
                photo.split = split_in(*Path(photo.name).parts[:-1][:1])
                draft.wants(photo.split)
            elif not folder:
                name = re.split(r"[/\\]", (path or str(number)).partition("::")[0])[-1]
                photo.name, photo.folder, photo.file = name, held, str(number)
            self._add_row(row, row[holder] if holder else row, fields, photo)
        if folder:
            draft.find_photos(draft.photos[first:], [folder])

    def _name_classes(self, holder: str | None, kinds: Any, field: str | None, where: str) -> None:
        """Take the names from the type of the field of classes, in the rows or in the README."""
        draft, types = self.draft, (kinds.get(field), _object_fields(self.stated)[2].get(field))
        own, stated = (getattr(_item(kind), "names", None) for kind in types)
        if field is None:
            draft.classes = {0: "face" if holder == "faces" else "object"}
            if holder != "faces":
                draft.tally.notes["Splits with no `category` field, so all is one class"] += 1
        elif listed := dict(enumerate(own or stated or ())):
            if draft.classes not in ({}, listed):
                raise Fddb360Error(f"{where} has other classes than the split before it")
            draft.classes, self.names = listed, {class_name(name): n for n, name in listed.items()}

    def _add_row(self, row: dict, objects: Any, fields: dict[str, str], photo: Photo) -> None:
        draft, names, position = self.draft, self.names, self.draft.add_photo(photo)
        try:
            photo.size = stated_size(row.get("width"), row.get("height"))
            entries = _entries(objects, fields)
        except BAD_ENTRY as error:
            draft.photo_fault(photo, cause_of(error))
            return
        draft.tally.find(OBJECTS, len(entries))
        for entry in entries:
            if isinstance(label := entry.setdefault("category_id", 0), str):
                number = max(len(names), len(draft.classes))
                entry["category_id"] = names.setdefault(class_name(label), number)
            try:
                annotation = coco.as_kind(entry | {"image_id": 0}, coco.Annotation)
                coco.add_annotation(annotation, position, photo.place or 0, draft)
            except BAD_ENTRY as error:
                draft.photo_fault(photo, draft.drop_object(error))

    def finish(self) -> None:
        if self.names and not self.draft.classes:
            self.draft.number_classes(self.names)
        self.draft.name_classes_by_id()


def _object_fields(features: Mapping[str, Any]) -> tuple[str | None, dict[str, str], Any]:
    """The column that holds the objects, or None for the row; its fields by COCO's; their types."""
    columns = [(name, _item(kind)) for name, kind in features.items()]
    for holder, kinds in [*columns, (None, features)]:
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
        flat = batch.select([image]).flatten()
        paths = flat[image if image in flat.column_names else f"{image}.path"].to_pylist()
        yield from zip(batch.select(columns).to_pylist(), paths, strict=True)


def _entries(objects: Any, fields: dict[str, str]) -> list[dict[str, Any]]:
    """A list of objects, or a list for each field, as COCO's annotations."""
    if not isinstance(objects, Mapping):
        return [{field: each[name] for field, name in fields.items()} for each in objects or []]
    columns = {field: objects[name] for field, name in fields.items() if objects[name]}
    if len({*map(len, columns.values())}) > 1:
        raise ValueError(f"the lists {', '.join(fields.values())} differ in length")
    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, values, strict=True)) for values in rows]
