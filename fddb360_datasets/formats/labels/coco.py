"""COCO's JSON: images, annotations and categories."""

import json
import math
import re
import shutil
import tempfile
from array import array
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import count, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.json_stream import JsonStream
from fddb360_datasets.formats.labels.draft import Draft, class_name
from fddb360_datasets.formats.labels.folders import Tree, openings
from fddb360_datasets.formats.text import text_chunks
from fddb360_datasets.geometry import masks
from fddb360_datasets.geometry.labels import Classes, Labels
from fddb360_datasets.geometry.objects import Objects
from fddb360_datasets.geometry.polygons import polygons_of

NAME = "COCO"
IMAGES = "images"
BAD_ENTRY = (KeyError, TypeError, ValueError, AttributeError, OverflowError, RuntimeError)
_LISTS = ("images", "annotations", "categories", "licenses")
_OPENING = re.compile(r'(?!\s*\[).*?"(images|annotations|categories)"\s*:\s*\[', re.DOTALL)
_OTHER_TASKS = ("captions", "image_info", "stuff", "panoptic")
_CREDIT = {
    "description": "description",
    "contributor": "creator",
    "url": "url",
    "version": "version",
    "year": "year",
}

_Keypoints = dict[tuple, list[tuple[int, bytes]]]  # image and box -> each one's entry and points


def find(tree: Tree) -> list[Path]:
    files = [
        file
        for file, text in openings(tree, ".json")
        # Label Studio's YOLO export has a short file of categories alone.
        if _OPENING.match(text) and (len(text) > 2**16 or '"images"' in text or '"bbox"' in text)
    ]
    return [file for file in files if not file.name.startswith(_OTHER_TASKS)] or files


def read(files: list[Path], draft: Draft) -> None:
    draft.photo_place, draft.object_place = "{}: images[{}]", "{}: annotations[{}]"
    draft.box_formats = ["xywh"]
    # A file of keypoints adds to the instances of its split, if there are any.
    main = [file for file in files if "keypoints" not in file.name]
    splits = {draft.split_of(file) for file in main}
    main += [file for file in files if draft.split_of(file) not in splits]
    for split, file in draft.by_split(
        sorted(main, key=lambda file: "train" not in str(draft.split_of(file)))
    ):
        others = [f for f in files if f not in main and draft.split_of(f) == split]
        _read_file(file, split, others if draft.for_pixels else [], draft)
    if draft.shapes["corners"].rows:
        draft.box_formats = ()
    name_keypoints(draft)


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


def _read_file(file: Path, split: str | None, keypoint_files: list[Path], draft: Draft) -> None:
    """The lists may come in any order, so an annotation first gets a slot for its image's id."""
    where, first_photo, first_row = str(file), len(draft.photos), len(draft.owners)
    keypoints = {other: _keypoints(other, draft) for other in keypoint_files}
    slots: dict[str, int] = {}
    photos: dict[str, int] = {}
    faults: list[tuple[int, str, str]] = []  # an annotation's place, image and fault
    mask_sizes: dict[tuple[str, tuple[int, int]], int] = {}
    licences = []
    for key, place, entry in _entries(file):
        image = ""
        try:
            if key == "annotations":
                image = _id(entry["image_id"])
                if "score" in entry and entry["score"] not in (1, None):
                    draft.oddities["labels with a score, as detections have"] += 1
                slot = slots.setdefault(image, len(slots))
                if size := add_annotation(entry, slot, place, draft):
                    mask_sizes.setdefault((image, size), place)
                for waiting in keypoints.values():
                    same = waiting.get((image, *entry["bbox"]))
                    if same and (points := same.pop(0)[1]) and not entry.get("keypoints"):
                        draft.add_shape("keypoints", points)
            elif key == "images":
                name = entry.get("file_name") or "/".join(entry.get("coco_url", "").split("/")[-2:])
                image, size = _id(entry["id"]), stated_size(entry)
                if not name or not isinstance(name, str):
                    raise KeyError("file_name")
                if image in photos:
                    draft.bad_photos.add(photos[image])
                    raise ValueError(f"{draft.photos[photos[image]]} has the id {image} too")
                number = entry["id"] if isinstance(entry["id"], str) else int(entry["id"])
                photos[image] = draft.add_photo(name, split, where, place, size, number)
            elif key == "categories":
                _add_category(entry, where, draft)
            elif isinstance(entry, dict) and key == "info":
                stated = {ours: str(entry[its]) for its, ours in _CREDIT.items() if entry.get(its)}
                draft.credit = stated | draft.credit
            elif isinstance(entry, dict) and entry.get("name"):
                licences.append(str(entry["name"]))
        except Fddb360Error:
            raise
        except BAD_ENTRY as error:
            if key == "annotations":
                faults.append((place, image, cause_of(error)))
            else:
                draft.fault(f"{where}: {key}[{place}]: {cause_of(error)}")
    if licences:
        draft.credit.setdefault("licence", "; ".join(licences))
    if not slots and not faults:
        draft.oddities[f"photos left out, as {file.name} has no annotations"] += len(photos)
        del draft.photos[first_photo:]
        return

    owners = np.asarray(draft.owners)[first_row:]
    slot_names, slot_photos = list(slots), np.array([photos.get(image, -1) for image in slots], int)
    for row in np.flatnonzero(slot_photos[owners] < 0).tolist():
        image = slot_names[owners[row]]
        faults.append((draft.places[first_row + row], image, f"no image has the id {image}"))
    owners[:] = slot_photos[owners]
    for (image, size), place in mask_sizes.items():
        if image in photos:
            photo = draft.photos[photos[image]]
            photo.size = photo.size or size
            if size != photo.size:
                faults.append((place, image, wrong_mask(size, photo.size)))
    for place, image, cause in sorted(faults):
        draft.fault(f"{where}: annotations[{place}]: {cause}", photos.get(image))
    for other, waiting in keypoints.items():
        for (image, *_), left in waiting.items():
            for place, _ in left:
                cause = f"no object of {file.name} has this image and box"
                draft.fault(f"{other}: annotations[{place}]: {cause}", photos.get(image))
    draft.find_photos(first_photo, [file.parent, file.parent.parent])


def _keypoints(file: Path, draft: Draft) -> _Keypoints:
    """Tools number each file's annotations anew, so the box tells which object is meant."""
    found: _Keypoints = {}
    for key, place, entry in _entries(file):
        try:
            if key == "annotations":
                points = entry.get("keypoints") or []
                packed = array("f", points).tobytes() if any(points) else b""
                found.setdefault((_id(entry["image_id"]), *entry["bbox"]), []).append(
                    (place, packed)
                )
            elif key == "categories":
                _add_category(entry, str(file), draft)
        except Fddb360Error:
            raise
        except BAD_ENTRY as error:
            draft.fault(f"{file}: {key}[{place}]: {cause_of(error)}")
    return found


def _add_category(entry: Mapping[str, Any], where: str, draft: Draft) -> None:
    if entry["name"] is None:
        raise KeyError("name")
    number, name = _class_id(entry["id"]), class_name(str(entry["name"]))
    if draft.classes.setdefault(number, name) != name:
        raise Fddb360Error(
            f"{where}: category {number} is {name!r} here, and was {draft.classes[number]!r} "
            "before. Give each class one id."
        )
    if names := [*map(str, entry.get("keypoints") or [])]:
        draft.keypoints[number] = names
        pairs = [(int(start), int(end)) for start, end in entry.get("skeleton") or []]
        base = 0 if any(0 in pair for pair in pairs) else 1  # COCO counts from 1; some tools not
        named = dict(enumerate(names, base))
        draft.skeleton += [(named[a], named[b]) for a, b in pairs if a in named and b in named]


def add_annotation(
    entry: Mapping[str, Any], photo: int, place: int, draft: Draft
) -> tuple[int, int] | None:
    """Add one object, or raise one of `BAD_ENTRY`. Returns its mask's width and height, if any."""
    box, outline, corners = entry.get("bbox"), entry.get("segmentation"), None
    if isinstance(outline, list) and outline and not isinstance(outline[0], list):
        outline = [outline]
    box = [*map(float, box)] if box and (any(box) or not outline) else _bounds(outline)
    more = entry.get("attributes")  # CVAT's
    if isinstance(more, dict) and more.get("rotation") and not outline:
        left, top, width, height = box
        box = [left + width / 2, top + height / 2, width, height, float(more["rotation"])]
    if len(box) == 5:
        corners = _rotated_corners(*box)
        box = _bounds([corners])
    elif len(box) != 4:
        raise ValueError(f"a bbox has four numbers, or five if it is rotated, not {len(box)}")
    area, crowd, ignored = entry.get("area"), entry.get("iscrowd"), entry.get("ignore")
    draft.add_object(
        photo,
        place,
        box,
        _class_id(entry["category_id"]),
        bool(ignored and int(ignored)),
        bool(crowd and int(crowd)),
        math.nan if area is None else float(area),
    )
    if corners:
        draft.add_shape("corners", corners)
    if not draft.for_pixels:
        return None
    if points := entry.get("keypoints"):
        points = np.ravel(points).tolist() if isinstance(points[0], list) else points
        if any(points):
            draft.add_shape("keypoints", points)
    if isinstance(outline, Mapping):
        return _add_mask(outline, draft)
    for polygon in outline or []:
        if polygon and isinstance(polygon[0], list):
            polygon = np.ravel(polygon).tolist()
        if len(polygon) % 2:
            raise ValueError("a polygon has an odd count of numbers")
        if len(polygon) >= 6:
            draft.add_shape("segments", polygon)
        else:
            draft.oddities["polygons of under three points, left out"] += 1
    return None


def _add_mask(rle: Mapping[str, Any], draft: Draft) -> tuple[int, int]:
    height, width = map(int, rle["size"])
    if not (min(height, width) > 0 and height * width <= limits.PHOTO_PIXELS):
        raise ValueError(f"a mask cannot have {width} × {height} pixels")
    counts = rle["counts"]
    if isinstance(counts, list):
        if sum(counts) != height * width or min(counts) < 0:
            raise ValueError(f"the mask's counts do not add up to {width} × {height} pixels")
    else:
        masks.decoded(rle)  # raises if they do not
    draft.add_shape("masks", masks.packed(rle))
    return width, height


def _bounds(outline: Any) -> list[float]:
    """The box of an object that states none."""
    if not outline:
        raise KeyError("bbox")
    if isinstance(outline, Mapping):
        return masks.box_of(outline)
    points = np.concatenate(outline, dtype=float).reshape(-1, 2)
    return [*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist()]


def _rotated_corners(
    x: float, y: float, width: float, height: float, degrees: float
) -> list[float]:
    """From the centre, the size and a clockwise turn, as in CEPDOF."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (width / 2, height / 2)
    return (offsets @ [[cos, sin], [-sin, cos]] + (x, y)).ravel().tolist()


def name_keypoints(draft: Draft) -> None:
    """Number the keypoints of each class that has some and names none."""
    shapes = draft.shapes["keypoints"]
    for row, length in zip(shapes.rows, np.diff(shapes.ends).tolist(), strict=True):
        if draft.class_ids[row] not in draft.keypoints:
            draft.keypoints[draft.class_ids[row]] = [*map(str, range(length // 3))]


def stated_size(entry: Mapping[str, Any]) -> tuple[int, int] | None:
    width, height = (round(float(entry.get(side) or 0)) for side in ("width", "height"))
    if max(width, height) > limits.PHOTO_PIXELS:
        raise ValueError(f"a photo cannot have {width} × {height} pixels")
    return (width, height) if min(width, height) > 0 else None


def wrong_mask(size: tuple[int, int], photo_size: tuple[int, int]) -> str:
    return "the mask has {} × {} pixels, and its photo {} × {}".format(*size, *photo_size)


def cause_of(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"it has no {error.args[0]}"
    if isinstance(error, TypeError | AttributeError | OverflowError):
        return f"a field has the wrong type ({error})"
    return str(error)[:200]


def _id(value: Any) -> str:
    """One spelling for 7, 7.0 and "7"."""
    if not isinstance(value, int | str | float):
        raise ValueError(f"an id is a number or a string, not {value!r:.40}")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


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
        categories = [
            {**c, "keypoints": classes.keypoints, "skeleton": skeleton} for c in categories
        ]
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
        file.writelines([b", " * (file.tell() > start), text.encode()])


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
