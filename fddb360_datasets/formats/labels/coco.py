"""COCO's JSON: images, annotations and categories."""

import json
import math
import re
import shutil
import tempfile
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec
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
from fddb360_datasets.geometry.polygons import polygons_of

NAME = "COCO"
IMAGES = "images"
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
_WANTED = {"image_id": "a number or a string", "bbox": "a list of numbers", "area": "a number"}
Digits = Annotated[str, msgspec.Meta(pattern=r"^-?\d{1,18}$")]
ClassId = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | Digits
Category = msgspec.defstruct("Category", [("id", ClassId)])


class Pose(msgspec.Struct, gc=False):
    """What is read of an annotation in a file of keypoints."""

    image_id: int | float | str
    bbox: tuple[float, ...] | None = None
    keypoints: Any = None


class Annotation(Pose, kw_only=True):
    """Its shapes may be anything until they are used, since scoring does without them."""

    category_id: ClassId
    segmentation: Any = None
    area: float | None = None
    iscrowd: Any = None
    ignore: Any = None
    score: Any = None
    attributes: Any = None  # CVAT's


def as_kind(entry: Any, kind: Any) -> Any:
    """An entry with its fields' types checked. Numbers may be text."""
    try:
        return msgspec.convert(entry, kind, strict=False)
    except msgspec.ValidationError as error:
        if not (found := re.search(r"(?:at `\$\.|field `)(\w+)", str(error))):
            raise ValueError(f"it is {entry!r:.60}, not an object") from None
        wanted = _WANTED.get(name := found[1], "a whole number of up to 18 digits")
        raise ValueError(f"its {name} is {entry[name]!r:.60}, not {wanted}") from None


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
        first = len(draft.photos)
        _File(file, split, draft).read(others if draft.for_pixels else [])
        draft.find_photos(draft.photos[first:], [file.parent, file.parent.parent])


def _has_shapes(file: Path) -> bool:
    annotations = (entries for _, entries in _lists(file, annotations=Any))
    return any(
        isinstance(entry, dict) and (entry.get("bbox") or entry.get("segmentation"))
        for entry in chain.from_iterable(annotations)
    )


def _lists(file: Path, **kinds: Any) -> Iterator[tuple[str, Iterable[Any]]]:
    """The name and entries of each list that `kinds` names. An object is a list of one."""
    stream = JsonStream(text_chunks(file, str(file)), str(file))
    for key in stream.keys():  # noqa: SIM118
        is_list = stream.peek() == "["
        entries = stream.items(kinds.get(key, Any)) if is_list else filter(None, [stream.value()])
        if key in kinds:
            yield key, entries
        deque(entries, maxlen=0)  # passes over those that were not read
    stream.finish()


class _File:
    """Reads one split. Its lists may come in any order, so objects get their photos at the end."""

    def __init__(self, file: Path, split: str | None, draft: Draft) -> None:
        self.file, self.where, self.split, self.draft = file, str(file), split, draft
        self.slots: dict[str, int] = {}  # an image's id -> what its objects have as their photo
        self.positions = array("i")  # by slot, the photo's position in the draft, or -1
        self.faults: list[tuple[str, int, str, str]] = []  # file, annotation, image's id, cause
        # Tools number each file's annotations anew, so the image and box tell which object has
        # which keypoints. By a hash of those, their numbers in the spool.
        self.poses: dict[int, tuple[int, ...]] = {}
        self.spool = Spool()  # each one's file, annotation, image's id and points

    def read(self, keypoint_files: list[Path]) -> None:
        draft = self.draft
        first_row = draft.object_count
        for file in keypoint_files:
            self._read_keypoints(file)
        kinds = dict.fromkeys(["images", "categories", "info", "licenses"], Any)
        for key, entries in _lists(self.file, annotations=Annotation, **kinds):
            if key == "annotations":
                self._add_annotations(entries)
            elif key == "images":
                for place, entry in enumerate(entries):
                    self._add_image(entry, place)
            elif key == "categories":
                for place, entry in enumerate(entries):
                    self._add_category(entry, f"{self.where}: {key}[{place}]")
            else:
                draft.credit = _credit(key, entries) | draft.credit
        self._join(first_row)

    def _slot(self, image: str) -> int:
        if (slot := self.slots.get(image)) is None:
            slot = self.slots[image] = len(self.positions)
            self.positions.append(-1)
        return slot

    def _add_annotations(self, entries: Iterable[Any]) -> None:
        draft, poses, place = self.draft, self.poses, -1
        for place, entry in enumerate(entries):
            try:
                entry = entry if type(entry) is Annotation else as_kind(entry, Annotation)
                image, pose = _id(entry.image_id), b""
                if poses and (numbers := poses.pop(key := hash((image, entry.bbox)), None)):
                    pose = self.spool[numbers[0]][-1]
                    if numbers[1:]:
                        poses[key] = numbers[1:]
                add_annotation(entry, self._slot(image), place, draft, pose)
            except BAD_ENTRY as error:
                self.faults.append((self.where, place, _image_of(entry), draft.drop_object(error)))
        draft.tally.find(OBJECTS, place + 1)

    def _add_image(self, entry: Any, place: int) -> None:
        draft = self.draft
        try:
            name = entry.get("file_name") or "/".join(entry.get("coco_url", "").split("/")[-2:])
            if not name or not isinstance(name, str):
                raise KeyError("file_name")
            number = entry["id"] if isinstance(entry["id"], str) else int(entry["id"])
            image, size = _id(entry["id"]), stated_size(entry.get("width"), entry.get("height"))
        except BAD_ENTRY as error:
            draft.tally.find(PHOTOS)
            draft.tally.decide(PHOTOS, FAULTY)
            draft.fault(f"{self.where}: images[{place}]: {cause_of(error)}", self.split)
            return
        position = draft.add_photo(Photo(name, self.split, self.where, place, size, number))
        if (earlier := self.positions[slot := self._slot(image)]) < 0:
            self.positions[slot] = position
        else:
            text = f"{self.where}: images[{place}]: {draft.photos[earlier]} has the id {image} too"
            draft.spoil(draft.photos[earlier], text)
            draft.spoil(draft.photos[position], text)

    def _add_category(self, entry: Any, place: str) -> None:
        draft = self.draft
        try:
            if entry["name"] is None:
                raise KeyError("name")
            number, name = int(as_kind(entry, Category).id), class_name(str(entry["name"]))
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
        for key, entries in _lists(file, categories=Any, annotations=Pose):
            for place, entry in enumerate(entries):
                if key == "categories":
                    self._add_category(entry, f"{where}: {key}[{place}]")
                    continue
                try:
                    entry = entry if type(entry) is Pose else as_kind(entry, Pose)
                    image, points = _id(entry.image_id), entry.keypoints or []
                    pose = float32(points) if any(points) else b""
                    known = hash((image, entry.bbox))
                    number = self.spool.add(where, place, image, pose)
                    self.poses[known] = (*self.poses.get(known, ()), number)
                except BAD_ENTRY as error:
                    self.faults.append((where, place, _image_of(entry), cause_of(error)))

    def _join(self, first_row: int) -> None:
        """Give each object its photo, or -1 if it has none, and report the faults."""
        draft, faults, images = self.draft, self.faults, list(self.slots)
        objects = draft.objects[first_row:]
        owners = np.array(self.positions)[objects["photo"]]
        for slot, place in objects[owners < 0][["photo", "place"]].tolist():
            faults.append((self.where, place, images[slot], f"no image has the id {images[slot]}"))
        objects["photo"] = owners
        unmatched = f"no object of {self.file.name} has this image and box"
        for number in chain.from_iterable(self.poses.values()):
            where, place, image, _ = self.spool[number]
            faults.append((where, place, image, unmatched))
        for where, place, image, cause in sorted(faults):
            text = f"{where}: annotations[{place}]: {cause}"
            if (position := self.positions[self._slot(image)]) >= 0:
                draft.spoil(draft.photos[position], text)
            else:
                draft.fault(text, self.split)


def _credit(key: str, entries: Iterable[Any]) -> dict[str, str]:
    """What a file's `info` or `licenses` says."""
    stated = [entry for entry in entries if isinstance(entry, dict)]
    if key == "licenses":
        names = [str(entry["name"]) for entry in stated if entry.get("name")]
        return {"licence": "; ".join(names)} if names else {}
    return {
        ours: str(info[its]) for info in stated for its, ours in _CREDIT.items() if info.get(its)
    }


def add_annotation(
    entry: Annotation, photo: int, place: int, draft: Draft, pose: bytes = b""
) -> None:
    """Add one object, or raise one of `BAD_ENTRY`. `pose` serves if it has no keypoints."""
    box, outline, cvat = entry.bbox or (), entry.segmentation, entry.attributes
    if outline and type(outline) is list and type(outline[0]) is not list:
        outline = [outline]
    derived = not box or bool(outline and len(box) == 4 and not (box[2] and box[3]))
    if derived:
        box = tuple(_box_of(outline))
    elif len(box) not in (4, 5):
        raise ValueError(f"a bbox has four numbers, or five if it is rotated, not {len(box)}")
    elif type(cvat) is dict and not outline and (turn := float(cvat.get("rotation") or 0)):
        left, top, width, height = box
        box = left + width / 2, top + height / 2, width, height, turn
    ignored, crowd = int(entry.ignore or 0) != 0, int(entry.iscrowd or 0) != 0
    if crowd and type(outline) is dict and type(cvat) is dict:
        crowd = False
        draft.tally.notes["Masks that CVAT marks as crowds, read as objects"] += 1
    if entry.score not in (None, 1):
        draft.tally.notes["Labels with a score, as detections have"] += 1
    polygons, mask = [], None
    if draft.for_pixels:
        if entry.keypoints and any(own := float32(entry.keypoints)):
            pose = own
        if type(outline) is dict:
            mask, outline = _checked_mask(outline), None
        for numbers in outline or ():
            if len(polygon := float32(numbers)) % _POINT_BYTES:
                raise ValueError("a polygon has an odd count of numbers")
            if len(polygon) >= 3 * _POINT_BYTES:
                polygons.append(polygon)
            else:
                draft.tally.notes["Polygons of under three points, passed over"] += 1
    class_id, area = int(entry.category_id), math.nan if entry.area is None else entry.area
    draft.add_object(
        photo, place, box, class_id, ignored, crowd, area, derived, polygons, mask, pose
    )


def _box_of(outline: Any) -> list[float]:
    """The bounds of a mask or of polygons, for an object that states no box with an area."""
    if not outline:
        raise KeyError("bbox")
    if isinstance(outline, dict):
        return masks.box_of(_checked_mask(outline))
    points = np.concatenate(outline, axis=None).astype(float).reshape(1, -1, 2)
    return bounding_boxes(points)[0].tolist()


def _checked_mask(rle: Mapping[str, Any]) -> dict[str, Any]:
    height, width = map(int, rle["size"])
    if not (min(height, width) > 0 and height * width <= limits.PHOTO_PIXELS):
        raise ValueError(f"a mask cannot have {width} × {height} pixels")
    counts = [*map(int, stated)] if isinstance(stated := rle["counts"], list) else stated
    checked = {"size": [height, width], "counts": counts}
    if not isinstance(counts, list):
        masks.decoded(checked)  # raises if they do not add up
    elif sum(counts) != height * width or min(counts) < 0:
        raise ValueError(f"the mask's counts do not add up to {width} × {height} pixels")
    return checked | {"counts": masks.packed(checked)}


def _id(value: int | float | str) -> str:
    """One spelling for 7, 7.0 and "7"."""
    return str(value).removesuffix(".0") if type(value) is float else str(value)


def _image_of(entry: Any) -> str:
    """The id that an annotation with a fault gives its image."""
    image = entry.get("image_id") if isinstance(entry, dict) else getattr(entry, "image_id", None)
    return "" if image is None else _id(image)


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
            rows = zip(batch.keys, batch.ids, batch.sizes.tolist(), strict=True)
            images = [
                {"id": number, "file_name": f"{key}.jpg", "width": width, "height": height}
                for key, number, (width, height) in rows
            ]
            # Unlike msgspec, `json` writes names in ASCII, which pycocotools reads in any locale.
            _append(file, start, json.dumps(images).encode())
            _append(later, 0, msgspec.json.encode(list(_annotations(batch, classes, numbers))))
        file.write(b'], "annotations": [')
        later.seek(0)
        shutil.copyfileobj(later, file)
        file.write(b"]}")


def _append(file: IO[bytes], start: int, entries: bytes) -> None:
    """Add a JSON list's entries to the list whose first entry is at `start`."""
    if entries != b"[]":
        file.writelines([b"," if file.tell() > start else b"", entries[1:-1]])


def _annotations(batch: Labels, classes: Classes, numbers: Iterator[int]) -> Iterator[dict]:
    objects, shapes = batch.objects, polygons_of(batch.objects)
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
    )
    for row, entry in enumerate(zip(*columns, strict=True)):
        number, image, category, box, area, ignored, parts = entry
        annotation = {
            "id": number,
            "image_id": batch.ids[image],
            "category_id": classes.ids[category],
            "bbox": box,
            "area": area,
            "iscrowd": int(ignored),
            "segmentation": masks.from_polygons(parts, batch.sizes[image].tolist())
            if ignored
            else [(np.rint(part.ravel() * 16) / 16).tolist() for part in parts],
        }
        if classes.keypoints and objects.keypoints is not None:
            points = objects.keypoints[row].tolist()
            flat = [value or 0 for x, y, flag in points for value in (x, y, int(flag))]
            annotation |= {"keypoints": flat, "num_keypoints": sum(map(bool, flat[2::3]))}
        yield annotation
