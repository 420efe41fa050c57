"""COCO's JSON: images, annotations and categories."""

import json
import marshal
import math
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.json_stream import JsonStream
from fddb360_datasets.formats.labels.draft import (
    BAD_ENTRY,
    Draft,
    Photo,
    cause_of,
    class_name,
    stated_size,
)
from fddb360_datasets.formats.labels.folders import Tree, files_of, opening
from fddb360_datasets.formats.labels.shapes import Spool, float32
from fddb360_datasets.formats.labels.tally import FAULTY, OBJECTS, OTHER_SPLIT, PHOTOS, USED
from fddb360_datasets.formats.text import text_chunks
from fddb360_datasets.geometry import masks
from fddb360_datasets.geometry.boxes import bounding_boxes
from fddb360_datasets.geometry.labels import Classes, Labels
from fddb360_datasets.geometry.objects import Objects
from fddb360_datasets.geometry.polygons import polygons_of

NAME = "COCO"
IMAGES = "images"
_LISTS = ("images", "annotations", "categories", "licenses")
_OPENING = re.compile(r'(?!\s*\[).*?"(images|annotations|categories)"\s*:\s*\[', re.DOTALL)
_POINT_BYTES = 8
_OTHER_TASKS = ("captions", "image_info", "stuff", "panoptic")
_CREDIT = {
    "description": "description",
    "contributor": "creator",
    "url": "url",
    "version": "version",
    "year": "year",
}


def find(tree: Tree) -> list[Path]:
    texts = ((file, opening(file)) for file in files_of(tree, ".json"))
    return [
        file
        for file, text in texts
        # Label Studio's YOLO export has a short file of categories alone.
        if _OPENING.match(text) and (len(text) > 2**16 or '"images"' in text or '"bbox"' in text)
    ]


def read(files: list[Path], draft: Draft) -> None:
    draft.photo_place, draft.object_place = "{}: images[{}]", "{}: annotations[{}]"
    draft.box_formats = ["xywh"]
    draft.label_files |= dict.fromkeys(files, "captions, tags, stuff or panoptic labels")
    files = [file for file in files if not file.name.startswith(_OTHER_TASKS)] or files
    main = [file for file in files if "keypoints" not in file.name]
    splits = [*map(draft.split_of, main)]
    # Tools export a split's image tags beside its objects, under any name.
    pairs = zip(main, splits, strict=True)
    tags = [file for file, split in pairs if splits.count(split) > 1 and not _has_shapes(file)]
    main = [file for file in main if file not in tags] or main
    # A file of keypoints adds to the instances of its split, if there are any.
    posed = [file for file in files if "keypoints" in file.name]
    main += [file for file in posed if draft.split_of(file) not in splits]
    for file in posed:
        fate = USED if draft.for_pixels else "keypoints, which are not scored"
        draft.label_files[file] = fate if draft.wants(draft.split_of(file)) else OTHER_SPLIT
    for split, file in draft.by_split(main):
        others = [other for other in posed if other not in main and draft.split_of(other) == split]
        _File(file, split, draft).read(others if draft.for_pixels else [])


def _has_shapes(file: Path) -> bool:
    annotations = (entry for key, _, entry in _entries(file) if key == "annotations")
    return any(
        isinstance(entry, dict) and (entry.get("bbox") or entry.get("segmentation"))
        for entry in annotations
    )


def _entries(file: Path) -> Iterator[tuple[str, int, Any]]:
    """Each entry of the file's lists, with the list's name and its place; also the `info`."""
    stream = JsonStream(text_chunks(file, str(file)), str(file))
    for key in stream.keys():  # noqa: SIM118
        if key in _LISTS and stream.peek() == "[":
            for place, entry in enumerate(stream.items()):
                yield key, place, entry
        elif key == "info":
            yield key, 0, stream.value()
        else:
            stream.skip()
    stream.finish()


class _File:
    """Reads one split. Its lists may come in any order, so objects get their photos at the end."""

    def __init__(self, file: Path, split: str | None, draft: Draft) -> None:
        self.file, self.where, self.split, self.draft = file, str(file), split, draft
        self.photos: dict[str, int] = {}  # an image's id -> its position in the draft
        self.slots: dict[str, int] = {}  # an image's id -> what its objects have as their owner
        self.faults: list[tuple[str, int, str, str]] = []  # file, annotation, image's id, cause
        # Tools number each file's annotations anew, so the image and box tell which object has
        # which keypoints. By a hash of those, their numbers in the spool.
        self.poses: dict[int, tuple[int, ...]] = {}
        self.spool = Spool()  # each one's file, annotation, image's id and points

    def read(self, keypoint_files: list[Path]) -> None:
        draft = self.draft
        first_photo, first_row = len(draft.photos), draft.object_count
        for file in keypoint_files:
            self._read_keypoints(file)
        found, licences = 0, []
        for key, place, entry in _entries(self.file):
            if key == "annotations":
                found += 1
                self._add_annotation(entry, place)
            elif key == "images":
                self._add_image(entry, place)
            elif key == "categories":
                self._add_category(entry, f"{self.where}: {key}[{place}]")
            elif key == "info" and isinstance(entry, dict):
                stated = {ours: str(entry[its]) for its, ours in _CREDIT.items() if entry.get(its)}
                draft.credit = stated | draft.credit
            elif isinstance(entry, dict) and entry.get("name"):
                licences.append(str(entry["name"]))
        draft.tally.find(OBJECTS, found)
        if licences:
            draft.credit.setdefault("licence", "; ".join(licences))
        self._join(first_row)
        draft.find_photos(draft.photos[first_photo:], [self.file.parent, self.file.parent.parent])

    def _add_annotation(self, entry: Any, place: int) -> None:
        image, pose = "", b""
        try:
            image = _id(entry["image_id"])
            if self.poses and (key := hash((image, *(entry.get("bbox") or ())))) in self.poses:
                numbers = self.poses.pop(key)
                pose = marshal.loads(self.spool[numbers[0]])[-1]
                if numbers[1:]:
                    self.poses[key] = numbers[1:]
            slot = self.slots.setdefault(image, len(self.slots))
            add_annotation(entry, slot, place, self.draft, pose)
        except BAD_ENTRY as error:
            self.faults.append((self.where, place, image, self.draft.drop_object(error)))

    def _add_image(self, entry: Any, place: int) -> None:
        draft = self.draft
        try:
            name = entry.get("file_name") or "/".join(entry.get("coco_url", "").split("/")[-2:])
            image, size = _id(entry["id"]), stated_size(entry.get("width"), entry.get("height"))
            if not name or not isinstance(name, str):
                raise KeyError("file_name")
            number = entry["id"] if isinstance(entry["id"], str) else int(entry["id"])
        except BAD_ENTRY as error:
            draft.tally.find(PHOTOS)
            draft.tally.decide(PHOTOS, FAULTY)
            draft.fault(f"{self.where}: images[{place}]: {cause_of(error)}", self.split)
            return
        position = draft.add_photo(Photo(name, self.split, self.where, place, size, number))
        if (earlier := self.photos.setdefault(image, position)) != position:
            text = f"{self.where}: images[{place}]: {draft.photos[earlier]} has the id {image} too"
            draft.spoil(draft.photos[earlier], text)
            draft.spoil(draft.photos[position], text)

    def _add_category(self, entry: Any, place: str) -> None:
        draft = self.draft
        try:
            if entry["name"] is None:
                raise KeyError("name")
            number, name = _class_id(entry["id"]), class_name(str(entry["name"]))
            keypoints = [*map(str, entry.get("keypoints") or [])]
            pairs = [(int(a), int(b)) for a, b in entry.get("skeleton") or [] if keypoints]
        except BAD_ENTRY as error:
            draft.fault(f"{place}: {cause_of(error)}", self.split)
            return
        if draft.classes.setdefault(number, name) != name:
            raise Fddb360Error(
                f"{place}: category {number} is {name!r} here, and was {draft.classes[number]!r}",
                "Give each class one id.",
            )
        if keypoints:
            draft.keypoints[number] = keypoints
            base = 0 if any(0 in pair for pair in pairs) else 1  # some tools count from 0
            named = dict(enumerate(keypoints, base))
            draft.skeleton += [(named[a], named[b]) for a, b in pairs if a in named and b in named]

    def _read_keypoints(self, file: Path) -> None:
        where = str(file)
        for key, place, entry in _entries(file):
            if key == "categories":
                self._add_category(entry, f"{where}: {key}[{place}]")
            elif key == "annotations":
                image = ""
                try:
                    image, points = _id(entry["image_id"]), entry.get("keypoints") or []
                    pose = float32(points) if any(points) else b""
                    known = hash((image, *entry["bbox"]))
                    number = self.spool.add(where, place, image, pose)
                    self.poses[known] = (*self.poses.get(known, ()), number)
                except BAD_ENTRY as error:
                    self.faults.append((where, place, image, cause_of(error)))

    def _join(self, first_row: int) -> None:
        """Give each object its photo, or -1 if it has none, and report the faults."""
        draft, faults, images = self.draft, self.faults, list(self.slots)
        objects = draft.objects[first_row:]
        owners = np.array([self.photos.get(image, -1) for image in images], int)[objects["photo"]]
        for slot, place in objects[owners < 0][["photo", "place"]].tolist():
            faults.append((self.where, place, images[slot], f"no image has the id {images[slot]}"))
        objects["photo"] = owners
        unmatched = f"no object of {self.file.name} has this image and box"
        for number in chain.from_iterable(self.poses.values()):
            where, place, image, _ = marshal.loads(self.spool[number])
            faults.append((where, place, image, unmatched))
        for where, place, image, cause in sorted(faults):
            text = f"{where}: annotations[{place}]: {cause}"
            if image in self.photos:
                draft.spoil(draft.photos[self.photos[image]], text)
            else:
                draft.fault(text, self.split)


def add_annotation(entry: dict, photo: int, place: int, draft: Draft, pose: bytes = b"") -> None:
    """Add one object, or raise one of `BAD_ENTRY`. `pose` serves if it has no keypoints."""
    outline, cvat, area = entry.get("segmentation"), entry.get("attributes"), entry.get("area")
    if isinstance(outline, list) and outline and not isinstance(outline[0], list):
        outline = [outline]
    box, derived = _box(entry.get("bbox"), outline, cvat)
    class_id, area = _class_id(entry["category_id"]), math.nan if area is None else float(area)
    ignored, crowd = int(entry.get("ignore") or 0) != 0, int(entry.get("iscrowd") or 0) != 0
    if crowd and isinstance(outline, dict) and isinstance(cvat, dict):
        crowd = False
        draft.tally.notes["Masks that CVAT marks as crowds, read as objects"] += 1
    if entry.get("score") not in (1, None):
        draft.tally.notes["Labels with a score, as detections have"] += 1
    polygons, mask = [], None
    if draft.for_pixels:
        if (points := entry.get("keypoints")) and any(own := float32(points)):
            pose = own
        if isinstance(outline, dict):
            mask, outline = _checked_mask(outline), None
        for polygon in map(float32, outline or ()):
            if len(polygon) % _POINT_BYTES:
                raise ValueError("a polygon has an odd count of numbers")
            if len(polygon) >= 3 * _POINT_BYTES:
                polygons.append(polygon)
            else:
                draft.tally.notes["Polygons of under three points, passed over"] += 1
    draft.add_object(
        photo, place, box, class_id, ignored, crowd, area, derived, polygons, mask, pose
    )


def _box(bbox: Any, outline: Any, cvat: Any) -> tuple[list[float], bool]:
    """An upright or rotated box, and whether it is the outline's for want of one with an area."""
    box = [*map(float, bbox or ())]
    if not box or (outline and len(box) == 4 and not (box[2] and box[3])):
        if not outline:
            raise KeyError("bbox")
        if isinstance(outline, dict):
            return masks.box_of(_checked_mask(outline)), True
        points = np.concatenate(outline, axis=None).astype(float).reshape(1, -1, 2)
        return bounding_boxes(points)[0].tolist(), True
    if len(box) not in (4, 5):
        raise ValueError(f"a bbox has four numbers, or five if it is rotated, not {len(box)}")
    if isinstance(cvat, dict) and not outline and (turn := float(cvat.get("rotation") or 0)):
        left, top, width, height = box
        box = [left + width / 2, top + height / 2, width, height, turn]
    return box, False


def _checked_mask(rle: Mapping[str, Any]) -> dict[str, Any]:
    height, width = map(int, rle["size"])
    if not (min(height, width) > 0 and height * width <= limits.PHOTO_PIXELS):
        raise ValueError(f"a mask cannot have {width} × {height} pixels")
    counts = rle["counts"]
    checked = {"size": [height, width], "counts": counts}
    if not isinstance(counts, list):
        masks.decoded(checked)  # raises if they do not add up
    elif sum(counts) != height * width or min(counts) < 0:
        raise ValueError(f"the mask's counts do not add up to {width} × {height} pixels")
    return checked | {"counts": masks.packed(checked)}


def _id(value: Any) -> str:
    """One spelling for 7, 7.0 and "7"."""
    if type(value) in (int, str):
        return str(value)
    if not isinstance(value, float):
        raise ValueError(f"an id is a number or a string, not {value!r:.40}")
    return str(value).removesuffix(".0")


def _class_id(value: Any) -> int:
    if type(value) is not int and not re.fullmatch(r"-?\d+", value := _id(value)):
        raise ValueError(f"a category's id is a whole number, not {value!r:.40}")
    if abs(number := int(value)) >= 2**63:
        raise ValueError(f"the category's id {number} is too large")
    return number


def write(folder: Path, batches: Iterable[Labels], classes: Classes, label: str) -> None:
    """Write annotations.json. An object's id is its `id` attribute, or counts from 1."""
    categories: list[dict[str, Any]] = [
        {"id": number, "name": name, "supercategory": "person" if name == "face" else name}
        for number, name in zip(classes.ids, classes.names, strict=True)
    ]
    if classes.keypoints:
        skeleton = [[start + 1, end + 1] for start, end in classes.skeleton]
        for category in categories:
            category.update(keypoints=classes.keypoints, skeleton=skeleton)
    head = json.dumps({"info": {"description": label}, "licenses": [], "categories": categories})
    folder.mkdir(parents=True, exist_ok=True)
    numbers = count(1)
    with (
        tempfile.TemporaryFile(dir=folder) as later,
        (folder / "annotations.json").open("wb") as file,
    ):
        file.write(f'{head.removesuffix("}")}, "images": ['.encode())
        start = file.tell()
        for batch in batches:
            images = (
                f'{{"id": {number}, "file_name": {json.dumps(f"{key}.jpg")}, '
                f'"width": {width}, "height": {height}}}'
                for key, number, (width, height) in zip(
                    batch.keys, batch.ids, batch.sizes.tolist(), strict=True
                )
            )
            _append(file, start, images)
            _append(later, 0, _annotations(batch, classes, numbers))
        file.write(b'], "annotations": [')
        later.seek(0)
        shutil.copyfileobj(later, file)
        file.write(b"]}")


def _append(file: IO[bytes], start: int, entries: Iterable[str]) -> None:
    """Add to the list whose first entry is at `start`."""
    if text := ", ".join(entries):
        file.writelines([b", " if file.tell() > start else b"", text.encode()])


def _annotations(batch: Labels, classes: Classes, numbers: Iterator[int]) -> Iterator[str]:
    objects, shapes = batch.objects, polygons_of(batch.objects)
    texts = iter(_polygon_texts([polygon for parts in shapes for polygon in parts]))
    areas = objects.attributes.get("area") if objects.segments else None
    columns = (
        objects.attributes["id"].tolist()
        if "id" in objects.attributes
        else islice(numbers, len(objects)),
        batch.owners.tolist(),
        objects.classes.tolist(),
        objects.boxes.tolist(),
        (objects.boxes[:, 2:].prod(axis=1, dtype=float) if areas is None else areas).tolist(),
        objects.ignored.tolist(),
        shapes,
        _keypoint_texts(objects, classes),
    )
    for number, image, category, box, area, ignored, parts, more in zip(*columns, strict=True):
        mask = f"[[{'], ['.join(islice(texts, len(parts)))}]]"
        if ignored:
            mask = json.dumps(masks.from_polygons(parts, batch.sizes[image].tolist()))
        yield (
            f'{{"id": {number}, "image_id": {batch.ids[image]}, '
            f'"category_id": {classes.ids[category]}, "bbox": {box}, '
            f'"area": {area}, "iscrowd": {ignored:d}, "segmentation": {mask}{more}}}'
        )


def _keypoint_texts(objects: Objects, classes: Classes) -> Iterator[str]:
    if not classes.keypoints or objects.keypoints is None:
        yield from [""] * len(objects)
        return
    for points in objects.keypoints.tolist():
        flat = [value or 0 for x, y, flag in points for value in (x, y, int(flag))]
        yield f', "keypoints": {flat}, "num_keypoints": {sum(map(bool, flat[2::3]))}'


def _polygon_texts(polygons: list[np.ndarray]) -> list[str]:
    """Each P × 2 polygon's "x1,y1,x2,y2,…", to a sixteenth of a pixel, as datasets store them.

    `json` would take longer over these numbers than the rest of an export does.
    """
    if not polygons:
        return []
    sixteenths = np.rint(np.concatenate(polygons).ravel() * 16).astype(np.int64)
    reach = 2 ** int(abs(sixteenths).max()).bit_length()
    places = sixteenths + reach
    places[np.cumsum([*map(len, polygons)]) * 2 - 1] += 2 * reach
    return _sixteenths(reach).take(places).tobytes().translate(None, b"\0").decode().split()


@cache
def _sixteenths(reach: int) -> np.ndarray:
    """The texts from -`reach` on, with a comma; then again with the space that ends a polygon."""
    texts = np.array([*map(repr, (np.arange(-reach, reach) / 16).tolist())], "S")
    return np.char.add(texts, [[b","], [b" "]]).ravel()
