"""Pascal VOC: JPEGImages/, Annotations/ and ImageSets/Main/."""

import math
import re
from collections.abc import Iterable
from html import escape
from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import write_new
from fddb360_datasets.formats.labels.draft import Draft, Photo, class_name, stated_size
from fddb360_datasets.formats.labels.finder import inner_path, without_suffix
from fddb360_datasets.formats.labels.folders import Tree, files_of, opening, split_in
from fddb360_datasets.formats.labels.tally import FAULTY, OBJECTS, OTHER_SPLIT, UNLISTED, USED
from fddb360_datasets.formats.text import numbered_lines, small_file
from fddb360_datasets.geometry.labels import Classes, Labels

NAME = "Pascal VOC"
IMAGES = "JPEGImages"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ROTATED = ("cx", "cy", "w", "h", "angle")  # roLabelImg's; the angle is in radians, clockwise
_SECOND_PATH = re.compile(r"(?i)(?:(?<=\.jpg)|(?<=\.jpeg)|(?<=\.png))\s.*\.xml$")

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
    """All XML files of each folder in which one is VOC's."""
    found = []
    for folder, names in tree.items():
        files = list(files_of({folder: names}, ".xml"))
        if any(re.search(r"<annotation[\s>]", opening(file)) for file in files):
            found += files
    return found


def read(files: list[Path], draft: Draft) -> None:
    draft.object_place = "{}: object {}"
    roots: dict[Path, dict[str, Path]] = {}  # each folder's files, by their names there
    for folder, own in groupby(files, lambda file: file.parent):
        root = _root(folder, draft)
        prefix = "".join(f"{part}/" for part in folder.parts[len(root.parts) :])
        roots.setdefault(root, {}).update({prefix + file.stem: file for file in own})
    classes: dict[str, int] = {}
    for root in draft.training_first(roots):
        labelled = roots[root]
        draft.label_files |= dict.fromkeys(labelled.values(), UNLISTED)
        for split, names in _splits(root, labelled, draft).items():
            if not draft.wants(split):
                unread = (labelled[n] for n in names if draft.label_files[labelled[n]] == UNLISTED)
                draft.label_files |= dict.fromkeys(unread, OTHER_SPLIT)
                continue
            photos = [Photo(name, split, str(labelled[name])) for name in names]
            stated = [_read_file(labelled[photo.name], photo, classes, draft) for photo in photos]
            _find_photos(photos, stated, root, draft)
    draft.number_classes(classes)
    _settle_corners(draft)


def _settle_corners(draft: Draft) -> None:
    """VOC counts pixels from 1 and includes both ends. A 0 shows a tool that counts from 0."""
    boxes, upright = draft.objects["box"], ~draft.objects["rotated"]
    if (boxes[upright, :2] == 0).any():
        draft.tally.settled.append("Corners count from 0, since a box starts there.")
    elif upright.any():
        draft.tally.settled.append("Corners count from 1, since no box starts at 0.")
        boxes[upright, :2] -= 1
    boxes[upright, 2:] -= boxes[upright, :2]


def _is_annotations(folder: Path) -> bool:
    return folder.name.lower() == "annotations"


def _root(folder: Path, draft: Draft) -> Path:
    """Where the lists' names start. CVAT's name the folders below Annotations/ too."""
    for above in () if draft.split_of(folder) else folder.parents:
        if _is_annotations(above) and above.is_relative_to(draft.top) and _lists(above, draft):
            return above
    return folder


def _lists(root: Path, draft: Draft) -> dict[str, Path]:
    """Each split's list, in ImageSets/Main. Two or more may be in ImageSets, or beside `root`."""
    main = root.parent / "ImageSets" / "Main"
    beside = [root.parent] if _is_annotations(root) and root != draft.top else []
    for folder in [main, main.parent, *beside] if draft.walked else ():
        names = draft.folders.files(folder)
        own = [name for name in names if name.lower() == f"{split_in(name)}.txt"]  # not cat_val.txt
        if len(own) >= (1 if folder == main else 2):
            return {name[:-4].lower(): folder / name for name in own}
    return {}


def _splits(root: Path, labelled: dict[str, Path], draft: Draft) -> dict[str | None, list[str]]:
    """The names in each split's list. With no list, or for one named file, all."""
    lists = _lists(root, draft)
    if "train" in lists and "val" in lists:
        lists.pop("trainval", None)
    if not lists:
        return {draft.split_of(root): list(labelled)}
    splits: dict[str | None, list[str]] = {}
    # A photo stays in the first list that has it, and trainval has all of val's.
    for split in sorted(lists, key=lambda name: (name == "test", name == "trainval", name)):
        where, splits[split] = str(lists[split]), []
        for line, text in numbered_lines(lists[split], where):
            # A line may be a photo's path, which PaddleDetection follows with its label file's.
            parts = without_suffix(inner_path(_SECOND_PATH.sub("", text))).split("/")
            endings = ("/".join(parts[first:]) for first in range(len(parts)))
            if name := next((each for each in (text, *endings) if each in labelled), None):
                splits[split].append(name)
            else:
                draft.fault(f"{where}:{line}: {text}.xml is not in {root}", split)
    return splits


def _read_file(file: Path, photo: Photo, classes: dict[str, int], draft: Draft) -> str:
    """Add a file's photo and objects, with corners for boxes. Returns the name that it states."""
    position = draft.add_photo(photo)
    try:
        root, photo.size = _parsed(file)
    except Fddb360Error as error:
        draft.label_files[file] = FAULTY
        draft.spoil(photo, error.cause)
        return ""
    draft.label_files[file] = USED
    entries = root.findall("object")
    draft.tally.find(OBJECTS, len(entries))
    for number, entry in enumerate(entries, 1):
        try:
            box, label = _box(entry), class_name(_text(entry, "name", needed=True))
        except ValueError as error:
            draft.object_fault(photo, number, draft.drop_object(error))
            continue
        difficult = _text(entry, "difficult").lower() in ("1", "true")
        draft.add_object(position, number, box, classes.setdefault(label, len(classes)), difficult)
    if database := _text(root, "source/database").replace("Unknown", ""):
        draft.credit.setdefault("description", database)
    return _text(root, "filename")


def _parsed(file: Path) -> tuple[Element, tuple[int, int] | None]:
    """A file's root, and the size that it states."""
    data = small_file(file).lstrip()
    try:
        root = ElementTree.fromstring(data)
        return root, stated_size(_text(root, "size/width"), _text(root, "size/height"))
    except DefusedXmlException:
        cause = "it declares XML entities, which are not read"
    except (ParseError, ValueError, LookupError, OverflowError) as error:
        cause = f"not valid VOC XML: {error}"
        if declared := re.match(rb"<\?xml[^>]*encoding=.(?!utf)([\w-]+)", data, re.IGNORECASE):
            cause = f"its encoding is {declared[1].decode()} ({error}); save it as UTF-8"
        elif data.decode(errors="ignore").encode() != data:
            cause += "; its encoding is not UTF-8"
    raise Fddb360Error(f"{file}: {cause}")


def _box(entry: Element) -> list[float]:
    """An upright box's corners, or a rotated box."""
    if (rotated := entry.find("robndbox")) is not None:
        *box, angle = (float(_text(rotated, tag, needed=True)) for tag in _ROTATED)
        return [*box, math.degrees(angle)]
    if float(_text(entry.find("attributes"), "attribute[name='rotation']/value") or 0):
        raise ValueError("it has CVAT's rotation, which VOC cannot hold; export as COCO")
    upright = entry.find("bndbox")
    return [float(_text(upright, tag, needed=True)) for tag in _CORNERS]


def _find_photos(photos: list[Photo], stated: list[str], root: Path, draft: Draft) -> None:
    """A photo has its label file's stem. `<filename>` is often stale, so it comes second."""
    near = [root, root.parent]
    if _is_annotations(root.parent):
        near.append(root.parent.parent)
    draft.find_photos(photos, near)
    if not any(photo.file for photo in photos):
        for photo, name in zip(photos, stated, strict=True):
            photo.name = name or photo.name
        draft.find_photos(photos, near)


def _text(element: Element | None, path: str, needed: bool = False) -> str:
    text = "" if element is None else element.findtext(path, "").strip()
    if needed and not text:
        raise ValueError(f"it has no <{path}>")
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
