"""Pascal VOC: JPEGImages/, Annotations/ and ImageSets/Main/."""

import re
from collections.abc import Iterable
from html import escape
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import write_new
from fddb360_datasets.formats.labels.coco import stated_size
from fddb360_datasets.formats.labels.draft import Draft, class_name
from fddb360_datasets.formats.labels.folders import (
    Tree,
    inner_path,
    opening,
    split_in,
    without_suffix,
)
from fddb360_datasets.formats.text import numbered_lines, small_file
from fddb360_datasets.geometry.labels import Classes, Labels

NAME = "Pascal VOC"
IMAGES = "JPEGImages"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")

_IMAGE = """\
<annotation>
  <filename>{}.jpg</filename>
  <source><database>{}</database></source>
  <size><width>{}</width><height>{}</height><depth>3</depth></size>
{}</annotation>
"""
_OBJECT = """\
  <object>
    <name>{}</name>
    <pose>Unspecified</pose>
    <truncated>{:d}</truncated>
    <difficult>{:d}</difficult>
    <bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>
  </object>
"""


def find(tree: Tree) -> list[Path]:
    found = []
    for folder, names in tree.items():
        files = [folder / name for name in names if name.lower().endswith(".xml")]
        if any(re.search(r"<annotation[\s>]", opening(file)) for file in files[:5]):
            found += files
    return found


def read(files: list[Path], draft: Draft) -> None:
    draft.object_place = "{}: object {}"
    folders: dict[Path, dict[str, Path]] = {}
    for file in files:
        folders.setdefault(file.parent, {})[file.stem] = file
    names: dict[str, int] = {}
    for folder in sorted(folders, key=lambda folder: "train" not in str(draft.split_of(folder))):
        for split, listed in _splits(folder, folders[folder], len(files) > 1, draft).items():
            if draft.wants(split):
                first = len(draft.photos)
                stated = [_read_file(file, split, names, draft) for file in listed]
                _find_photos(first, stated, [folder, folder.parent], draft)
    draft.name_classes(names)

    # VOC counts pixels from 1 and includes both ends. A 0 shows a tool that counts from 0.
    boxes = np.asarray(draft.boxes).reshape(-1, 4)
    if (boxes[:, :2] == 0).any():
        draft.oddities["boxes read as counted from 0, since one starts there"] += len(boxes)
    else:
        boxes[:, :2] -= 1
    boxes[:, 2:] -= boxes[:, :2]


def _splits(
    folder: Path, files: dict[str, Path], listed: bool, draft: Draft
) -> dict[str | None, list[Path]]:
    """The files of each list in ImageSets/Main; with no list, all."""
    sets = folder.parent / "ImageSets" / "Main"
    stems = [name[:-4] for name in draft.folders.listing(sets)[0] if name.endswith(".txt")]
    lists = [stem for stem in stems if listed and split_in(stem) == stem]  # not `cat_train`
    if {"train", "val"} <= {*lists} and "trainval" in lists:
        lists.remove("trainval")
    if not lists:
        return {draft.split_of(folder): list(files.values())}
    splits: dict[str | None, list[Path]] = {}
    # A photo stays in the first list that has it, and trainval has all of val's.
    for split in sorted(lists, key=lambda name: (name == "test", name == "trainval", name)):
        where, found = str(sets / f"{split}.txt"), splits.setdefault(split, [])
        for line, name in numbered_lines(sets / f"{split}.txt", where):
            if file := files.get(name) or files.get(
                without_suffix(inner_path(name).split("/")[-1])
            ):
                found.append(file)
            elif draft.wants(split):
                draft.fault(f"{where}:{line}: {name}.xml is not in {folder}")
    unlisted = {*files.values()}.difference(*splits.values())
    draft.oddities["labelled photos that are in no split's list, left out"] += len(unlisted)
    return splits


def _read_file(file: Path, split: str | None, names: dict[str, int], draft: Draft) -> str:
    """Add a file's photo and objects, with corners for boxes. Returns the name that it states."""
    position = draft.add_photo(file.stem, split, str(file))
    photo = draft.photos[position]
    try:
        root = ElementTree.fromstring(small_file(file).lstrip())
        photo.size = stated_size(
            {side: _text(root, f"size/{side}") for side in ("width", "height")}
        )
    except DefusedXmlException:
        draft.photo_fault(position, "it declares XML entities, which are not read")
        return ""
    except Fddb360Error as error:
        draft.fault(str(error), position)
        return ""
    except (ParseError, ValueError, LookupError, OverflowError) as error:
        draft.photo_fault(position, f"not valid VOC XML: {error}")
        return ""
    for number, entry in enumerate(root.iterfind("object"), 1):
        try:
            corners = [float(_text(entry, f"bndbox/{tag}", True)) for tag in _CORNERS]
            name = class_name(_text(entry, "name", True))
            if float(_text(entry, "attributes/attribute[name='rotation']/value") or 0):
                raise ValueError("it has CVAT's rotation, which VOC cannot hold; export as COCO")
        except ValueError as error:
            draft.fault(f"{file}: object {number}: {error}", position)
        else:
            difficult = _text(entry, "difficult").lower() in ("1", "true")
            draft.add_object(
                position, number, corners, names.setdefault(name, len(names)), difficult
            )
    if database := _text(root, "source/database").replace("Unknown", ""):
        draft.credit.setdefault("description", database)
    return _text(root, "filename")


def _find_photos(first: int, stated: list[str], near: list[Path], draft: Draft) -> None:
    """A photo has its label file's stem. `<filename>` is often stale, so it comes second."""
    draft.find_photos(first, near)
    photos = draft.photos[first:]
    if photos and photos[0].folder and not any(photo.file for photo in photos):
        for photo, name in zip(photos, stated, strict=True):
            photo.name = name or photo.name
        draft.find_photos(first, near)
    for photo, name in zip(photos, stated, strict=True):
        if photo.file or without_suffix(name) == photo.name:
            photo.name = photo.file or name


def _text(element: Element, path: str, needed: bool = False) -> str:
    if not (text := (element.findtext(path) or "").strip()) and needed:
        raise ValueError(f"it has no <{path.split('/')[-1]}>")
    return text


def write(folder: Path, batches: Iterable[Labels], classes: Classes, label: str) -> None:
    """An ignored region is a difficult object, which VOC's rules count neither way."""
    annotations, sets = folder / "Annotations", folder / "ImageSets" / "Main"
    annotations.mkdir(parents=True)
    sets.mkdir(parents=True)
    names, database = [*map(_as_text, classes.names)], _as_text(label)
    with (sets / f"{folder.name}.txt").open("wb") as listed:
        for batch in batches:
            objects, sizes = batch.objects, batch.sizes.tolist()
            corners = _pixels(objects.boxes, batch.object_sizes).T.tolist()
            labels = [names[category] for category in objects.classes.tolist()]
            flags = (objects.visible < 1).tolist(), objects.ignored.tolist()
            texts = batch.by_image(map(_OBJECT.format, labels, *flags, *corners))
            for (key, _, text), size in zip(texts, sizes, strict=True):
                xml = _IMAGE.format(escape(key), database, *size, text)
                write_new(f"{annotations}/{key}.xml", xml.encode())
            listed.write("".join(f"{key}\n" for key in batch.keys).encode())


def _as_text(name: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return escape("".join(letter if letter.isprintable() else " " for letter in name))


def _pixels(boxes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each box's first and last pixel, counted from 1. It holds at least one of the image's."""
    first = (np.floor(boxes[:, :2] + 0.5) + 1).clip(1, sizes)
    last = np.floor(boxes[:, :2] + boxes[:, 2:] + 0.5).clip(first, sizes)
    return np.hstack([first, last]).astype(int)
