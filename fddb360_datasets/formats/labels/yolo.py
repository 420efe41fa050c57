"""YOLO: a text file of labels for each photo, and Ultralytics' data.yaml or Darknet's lists."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import write_new
from fddb360_datasets.formats.labels.draft import Draft, Shapes, class_name
from fddb360_datasets.formats.labels.folders import (
    PHOTO_SUFFIXES,
    Tree,
    inner_path,
    located,
    opening,
    openings,
    split_in,
    without_suffix,
)
from fddb360_datasets.formats.text import numbered_lines, small_text
from fddb360_datasets.geometry.labels import Classes, Labels
from fddb360_datasets.geometry.polygons import bridged, polygons_of, rotated_boxes

NAME = "YOLO"
IMAGES = "images"
_YAML = (".yaml", ".yml")
_TEXT = (".txt",)
_SPLITS = ("train", "val", "valid", "validation", "test")
_ROW = re.compile(r"\s*\d+(\.0*)?([ \t]+[-+.\deE]+){4}")
_NAMES = r"\b(names|nc)\W*:"
_CLASS_LISTS = ("classes.txt", "_darknet.labels", "labels.txt")
_NOT_LABELS = {
    *_CLASS_LISTS,
    "readme.dataset.txt",
    "readme.roboflow.txt",
    *(f"{s}.txt" for s in _SPLITS),
}
_CREDIT = {
    "project": "description",
    "workspace": "creator",
    "url": "url",
    "version": "version",
    "license": "licence",
}
_OTHER_SIDE = {"left": "right", "right": "left"}
_POSES = "polygons that may be a box with keypoints"
_SLACK = 0.5  # how far outside 0–1 a number may lie before it is taken for pixels

# A photo's name, and its label file if it has one.
_Listed = list[tuple[str, Path | None]]


def find(tree: Tree) -> list[Path]:
    """A data.yaml; else Darknet's lists of photos; else the folders of label files."""
    configs = [
        file
        for file, text in openings(tree, *_YAML)
        if re.search(_NAMES, text) and re.search(r"\b(train|val)\W*:", text)
    ]
    if configs:
        return [file for file in configs if file.name == "data.yaml"] or configs
    lists, folders = [], []
    for folder, names in tree.items():
        texts = [name for name in names if name.lower().endswith(_TEXT)]
        for name in {f"{split}.txt" for split in _SPLITS}.intersection(texts):
            if (
                opening(folder / name)
                .lstrip()
                .split("\n")[0]
                .strip()
                .lower()
                .endswith(PHOTO_SUFFIXES)
            ):
                lists.append(folder / name)
        inside = any(above in folders for above in folder.parents)
        probes = texts[:: len(texts) // 50 + 1]
        if not inside and any(_ROW.match(opening(folder / name)) for name in probes):
            folders.append(folder)
    return sorted(lists, key=lambda file: _SPLITS.index(file.stem)) or folders


def read(found: list[Path], draft: Draft) -> None:
    draft.relative, keypoints = True, (0, 0)
    parts: list[tuple[str | None, Path]]
    if found[0].name.lower().endswith(_YAML):
        if len(found) > 1:
            raise Fddb360Error(f"both {found[0]} and {found[1]} describe a dataset. Name one.")
        config = _config(found[0])
        keypoints = _read_config(config, found[0], draft)
        parts = list(_config_parts(config, found[0], draft))
    else:
        keypoints = _read_class_list(found[0], draft)
        found = sorted(found, key=lambda path: draft.split_of(path) != "train")
        parts = [(draft.split_of(path), path) for path in found]
    for split, path in parts:
        if not draft.wants(split):
            continue
        listed, near = (
            _from_list(path, draft)
            if path.name.endswith(_TEXT)
            else _from_folder(path, split, draft)
        )
        if not any(file for _, file in listed):
            draft.oddities[f"photos left out, as {split or path.name} has no label files"] += len(
                listed
            )
            continue
        first = len(draft.photos)
        for name, file in listed:
            position = draft.add_photo(name, split, str(file or path))
            if file is None:
                draft.oddities["photos with no label file, taken as empty"] += 1
            else:
                _read_file(file, position, keypoints, draft)
        draft.find_photos(first, near)
        for photo in draft.photos[first:]:
            if photo.file and without_suffix(photo.file) == photo.name:
                photo.name = photo.file
    if 2 * draft.oddities[_POSES] > len(draft.owners):
        raise Fddb360Error(
            f"{found[0]}: the rows seem to be boxes with keypoints, and not polygons. Give their "
            "`kpt_shape`, such as [5, 2], in a data.yaml."
        )
    draft.classes = draft.classes or {number: str(number) for number in set(draft.class_ids)}
    _tell_rotated_boxes(draft)


def _config(file: Path) -> dict[str, Any]:
    """Every value as text, so that the classes `no` and `010` keep their names."""
    try:
        config = yaml.load(small_text(file), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise Fddb360Error(f"{file}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(config, dict):
        raise Fddb360Error(f"{file}: expected the keys train, val and names")
    return {key: value for key, value in config.items() if value not in ("", "null", "~")}


def _read_config(config: dict[str, Any], file: Path, draft: Draft) -> tuple[int, int]:
    """Take the classes and the credit. Returns the count of keypoints, and of numbers for each."""
    try:
        names = config.get("names") or [
            *map(str, range(min(int(config["nc"]), limits.CLASSES + 1)))
        ]
        if isinstance(names, str):
            raise TypeError
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        draft.classes = {int(number): class_name(name) for number, name in pairs}
        count, depth = map(int, config.get("kpt_shape", (0, 0)))
        if count and (depth not in (2, 3) or not 0 < count <= limits.LINE_LENGTH):
            raise ValueError
        named = config.get("kpt_names", {})
        for number, name in draft.classes.items() if count and draft.for_pixels else []:
            own = named.get(str(number)) or named.get(name) or map(str, range(count))
            draft.keypoints[number] = [keypoint.strip() for keypoint in own]
    except (KeyError, TypeError, ValueError, AttributeError):
        raise Fddb360Error(
            f"{file}: `names` must be a list, or a map from whole numbers to names; "
            "and `kpt_shape`, if there is one, a count followed by 2 or 3."
        ) from None
    if isinstance(roboflow := config.get("roboflow"), dict):
        for its, ours in _CREDIT.items():
            if isinstance(roboflow.get(its), str):
                draft.credit[ours] = roboflow[its]
    return count, depth


def _config_parts(config: dict[str, Any], file: Path, draft: Draft) -> Iterator[tuple[str, Path]]:
    """Each split's folders and lists."""
    bases = [file.parent]
    if isinstance(config.get("path"), str):
        bases.insert(0, _joined(file.parent, config["path"]))
    for split in (split for split in _SPLITS if split in config and draft.wants(split)):
        for entry in config[split] if isinstance(config[split], list) else [config[split]]:
            if not isinstance(entry, str):
                raise Fddb360Error(f"{file}: `{split}` must be a path or a list of paths.")
            tried = _meanings(entry, bases)
            if path := next((p for p in tried if p.exists() or _label_folder(p).exists()), None):
                yield split, path
            elif split == "test":  # Roboflow lists one even if there is none
                draft.oddities["test folders that data.yaml names, but that do not exist"] += 1
            else:
                draft.fault(f"{file}: {split}: {entry} does not exist")


def _meanings(entry: str, bases: list[Path]) -> Iterator[Path]:
    """Roboflow writes ../train/images for train/images, and paths outlive their machines."""
    for spelling in dict.fromkeys(
        [entry, re.sub(r"\bval\b", "valid", entry), re.sub(r"\bvalid\b", "val", entry)]
    ):
        parts = inner_path(spelling).split("/")
        yield from (base.joinpath(*parts) for base in bases)
        yield from (_joined(base, spelling) for base in bases)
        yield from (
            bases[-1].joinpath(*parts[n:])
            for n in range(1, len(parts) - (not entry.endswith(_TEXT)))
        )


def _joined(base: Path, path: str) -> Path:
    whole: Any = base / path.replace("\\", "/")
    return located(whole) if isinstance(whole, Path) else whole.resolve()


def _read_class_list(found: Path, draft: Draft) -> tuple[int, int]:
    """As `_read_config`, from a list of names or a data.yaml that names no splits."""
    for folder in [found, *found.parents][: max(len(found.parts) - len(draft.top.parts), 1) + 1]:
        for name in draft.folders.listing(folder)[0]:
            if name == "data.yaml" and re.search(_NAMES, opening(folder / name)):
                return _read_config(_config(folder / name), folder / name, draft)
            if name.endswith(".names") or name in _CLASS_LISTS:
                names = small_text(folder / name).strip().split("\n")
                draft.classes = dict(enumerate(map(class_name, names)))
                return 0, 0
    return 0, 0


def _swapped(path: Path, old: str, new: str) -> Path:
    """The path with its last part `old` as `new`."""
    for folder in [path, *path.parents]:
        if folder.name == old:
            return folder.parent.joinpath(new, *path.parts[len(folder.parts) :])
    return path


def _label_folder(photos: Path) -> Path:
    return _swapped(photos, IMAGES, "labels")


def _from_folder(folder: Path, split: str | None, draft: Draft) -> tuple[_Listed, list[Path]]:
    """Those of a folder of photos or labels, and where the photos are."""
    files_under = draft.folders.files_under
    if folder.name != IMAGES and {IMAGES, "labels"} <= {*draft.folders.listing(folder)[1]}:
        folder = folder / IMAGES
    labels = _label_folder(folder) if files_under(_label_folder(folder), _TEXT) else folder
    photos = folder if files_under(folder, PHOTO_SUFFIXES) else _swapped(folder, "labels", IMAGES)
    files = {name[:-4]: labels / name for name in files_under(labels, _TEXT)}
    if draft.images:
        tops = draft.folders.photo_folders([draft.images], split)
        photos = draft.folders.start(list(files), tops).folder
    # A folder that the user named may hold the photos of other splits too.
    shared = draft.images and split and not split_in(*photos.parts[-2:])
    names = [] if shared else files_under(photos, PHOTO_SUFFIXES)
    stems = [*map(without_suffix, names)]
    unpaired = {
        stem for stem in files.keys() - {*stems} if f"{stem.lower()}.txt" not in _NOT_LABELS
    }
    # A label file may be spelled another way than its photo: `A.txt` or `a.jpg.txt` for `a.jpg`.
    spelled = {draft.folders.find(photos, stem): stem for stem in sorted(unpaired)}
    stems = [
        s if s in files else spelled.get(name, s) for name, s in zip(names, stems, strict=True)
    ]
    listed = [(name, files.get(stem)) for name, stem in zip(names, stems, strict=True)]
    unpaired -= {*stems}
    if unpaired and not any(file for _, file in listed):  # the photos lie deeper, or are missing
        listed = []
    return listed + [(stem, files[stem]) for stem in sorted(unpaired)], [photos, photos.parent]


def _from_list(file: Path, draft: Draft) -> tuple[_Listed, list[Path]]:
    """Those of a text file with a photo's path on each line."""
    names = [name for _, name in numbered_lines(file, str(file))]
    near = list(dict.fromkeys([file.parent, draft.top, file.parent.parent]))
    tops = near + ([_label_folder(draft.images), draft.images] if draft.images else [])
    beside = [f"{without_suffix(inner_path(name))}.txt" for name in names]
    apart = [re.sub(r"^(.*/|)images/", r"\1labels/", path) for path in beside]
    best: list[Path | None] = []
    for paths in (apart, beside) if apart != beside else (beside,):
        start = draft.folders.start(paths, tops, _TEXT)
        found = (draft.folders.find(start.folder, start.relative(path), _TEXT) for path in paths)
        best = [start.folder / path if path else None for path in found]
        if any(best):
            break
    return list(zip(names, best, strict=True)), near


def _read_file(file: Path, photo: int, keypoints: tuple[int, int], draft: Draft) -> None:
    try:
        lines = small_text(file).split("\n")
    except Fddb360Error as error:
        draft.fault(str(error), photo)
        return
    seen = set()
    for number, line in enumerate(lines, 1):
        try:
            if row := tuple(map(float, line.split())):
                if row in seen:
                    draft.oddities["repeated rows, left out"] += 1
                else:
                    _add_row(row, photo, number, keypoints, draft)
                seen.add(row)
        except Fddb360Error:
            raise
        except ValueError as error:
            draft.fault(f"{file}:{number}: {str(error)[:200]}", photo)


def _add_row(
    row: tuple[float, ...], photo: int, line: int, keypoints: tuple[int, int], draft: Draft
) -> None:
    (label, *numbers), (count, depth) = row, keypoints
    if not (label.is_integer() and 0 <= label < 2**31):
        raise ValueError(f"a class is a whole number from 0, not {label:g}")
    is_polygon = not count and len(numbers) >= 6 and len(numbers) % 2 == 0
    if not is_polygon and len(numbers) not in (4, 4 + count * depth):
        raise ValueError(
            f"expected a class, a box and {count} keypoints, but found {len(row)} numbers"
            if count
            else f"expected a class and a box or a polygon, but found {len(row)} numbers; "
            "labels have no score, and poses need `kpt_shape` in data.yaml"
        )
    shape = numbers if is_polygon else numbers[:4]
    if not (min(shape) >= -_SLACK and max(shape) <= 1 + _SLACK):
        raise ValueError(f"coordinates run from 0 to 1, but these reach {max(shape, key=abs):g}")
    if is_polygon:
        draft.oddities[_POSES] += _is_pose(*shape)
        left, top = min(shape[::2]), min(shape[1::2])
        box = [left, top, max(shape[::2]) - left, max(shape[1::2]) - top]
    else:
        x, y, width, height = shape
        box = [x - width / 2, y - height / 2, width, height]
    draft.add_object(photo, line, box, int(label))
    if is_polygon and draft.for_pixels:
        draft.add_shape("segments", shape)
    if is_polygon and len(shape) == 8:
        draft.add_shape("corners", shape)
    if not is_polygon and numbers[4:] and draft.for_pixels:
        points = np.reshape(numbers[4:], (count, depth))
        if depth == 2:  # 0, 0 or a negative number stands for none
            points = np.c_[points, 2 * (points.any(axis=1) & (points >= 0).all(axis=1))]
        draft.add_shape("keypoints", points.ravel().tolist())


def _is_pose(x: float, y: float, width: float, height: float, *rest: float) -> bool:
    """As a polygon, a pose has its second point alone outside the box that its first two give."""

    def in_box(u: float, v: float) -> bool:
        return abs(u - x) <= 0.6 * width and abs(v - y) <= 0.6 * height

    points = zip(rest[::2], rest[1::2], strict=True)
    return (
        len(rest) > 2
        and not in_box(width, height)
        and all(in_box(u, v) or max(u, v) <= 0 for u, v in points)
    )


def _tell_rotated_boxes(draft: Draft) -> None:
    """Rows of four points are rotated boxes if all rows are, and masks unless they are regular."""
    if len(draft.shapes["corners"].rows) < len(draft.owners):
        draft.shapes["corners"] = Shapes("d")
        return
    first, second, third, fourth = np.reshape(draft.shapes["corners"].values, (-1, 4, 2)).transpose(
        1, 0, 2
    )
    skewed = (abs(first + third - second - fourth) > 0.002).any(axis=1)
    if 2 * skewed.sum() <= len(skewed):
        draft.shapes["segments"] = Shapes("f")


def _box_rows(batch: Labels) -> list[list[float]]:
    low, sides = np.hsplit(batch.objects.boxes.astype(float), 2)
    return (np.hstack([low + sides / 2, sides]) / np.tile(batch.object_sizes, 2)).tolist()


def _mask_rows(batch: Labels) -> list[list[float]]:
    pairs = zip(polygons_of(batch.objects), batch.object_sizes, strict=True)
    return [(bridged(*parts) / size).clip(0, 1).round(6).ravel().tolist() for parts, size in pairs]


def _pose_rows(batch: Labels) -> list[list[float]]:
    assert batch.objects.keypoints is not None
    points = batch.objects.keypoints.astype(float)
    points[..., :2] /= batch.object_sizes[:, None]
    pairs = zip(_box_rows(batch), points.round(6), strict=True)
    return [box + each.ravel().tolist() for box, each in pairs]


def _rotated_rows(batch: Labels) -> list[list[float]]:
    """Corners may lie outside the image, unless Ultralytics would then refuse the whole image."""
    corners = rotated_boxes(batch.objects) / batch.object_sizes[:, None]
    low, high = corners.min(axis=1, keepdims=True), corners.max(axis=1, keepdims=True)
    fits = ((high - low <= 1) & (low + high >= 0) & (low + high <= 2)).all(axis=2, keepdims=True)
    return np.where(fits, corners, corners.clip(0, 1)).round(6).reshape(-1, 8).tolist()


# An export's format -> the numbers that follow each object's class.
ROWS = {
    "yolo": _box_rows,
    "yolo-seg": _mask_rows,
    "yolo-pose": _pose_rows,
    "yolo-obb": _rotated_rows,
}


def write(
    folder: Path,
    batches: Iterable[Labels],
    classes: Classes,
    label: str,
    rows: Callable[[Labels], list[list[float]]] = _box_rows,
) -> None:
    labels = folder / "labels"
    labels.mkdir(parents=True)
    prefix = f"{labels}/"
    for batch in batches:
        pairs = zip(batch.objects.classes.tolist(), rows(batch), strict=True)
        lines = (f"{category} {' '.join(map(repr, row))}\n" for category, row in pairs)
        for key, _, text in batch.by_image(lines):
            write_new(f"{prefix}{key}.txt", text.encode())


def write_data_yaml(root: Path, parts: Sequence[str], classes: Classes) -> None:
    """No part is both for training and for testing. So a lone part leaves the other key empty."""
    train = [part for part in parts if "train" in part]
    test = [part for part in parts if part.startswith("test")]
    val = [part for part in parts if part not in train + test]
    data: dict[str, Any] = {}
    for key, named in (
        {"train": train, "val": val, "test": test}
        if val and test
        else {"train": train, "val": val + test}
    ).items():
        paths = [f"{part}/{IMAGES}" for part in named]
        data[key] = paths if len(paths) > 1 else next(iter(paths), None)
    data["names"] = dict(enumerate(classes.names))
    if names := list(classes.keypoints):
        data["kpt_shape"] = [len(names), 3]
        data["kpt_names"] = dict.fromkeys(data["names"], names)
        mirrored = [re.sub("left|right", lambda side: _OTHER_SIDE[side[0]], name) for name in names]
        if mirrored != names and sorted(mirrored) == sorted({*names}):
            data["flip_idx"] = [*map(names.index, mirrored)]
    (root / "data.yaml").write_bytes(yaml.safe_dump(data, sort_keys=False).encode())
