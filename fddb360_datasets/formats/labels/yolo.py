"""YOLO: a text file of labels for each photo, and Ultralytics' data.yaml or Darknet's lists."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import located, write_new
from fddb360_datasets.formats.labels.draft import Draft, Photo, class_name
from fddb360_datasets.formats.labels.finder import Finder, inner_path, without_suffix
from fddb360_datasets.formats.labels.folders import (
    PHOTO_SUFFIXES,
    Tree,
    any_split,
    files_of,
    opening,
    split_in,
)
from fddb360_datasets.formats.labels.shapes import float32
from fddb360_datasets.formats.labels.tally import FAULTY, OBJECTS, OTHER_SPLIT, UNLISTED, USED
from fddb360_datasets.formats.text import numbered_lines, small_file, small_text
from fddb360_datasets.geometry.labels import Classes, Labels
from fddb360_datasets.geometry.polygons import bridged, polygons_of, rotated_boxes

NAME = "YOLO"
IMAGES = "images"
_YAML = (".yaml", ".yml")
_TEXT = (".txt",)
_SPLITS = ("train", "val", "valid", "validation", "test")
_FIRST_ROW = re.compile(r"\s*\d+(\.0*)?([ \t]+[-+.\deE]+){4,}[ \t]*$", re.M)
_NAMES = r"\b(names|nc)\W*:"
_CLASS_LISTS = ("classes.txt", "_darknet.labels", "labels.txt")
_CREDIT = {
    "project": "description",
    "workspace": "creator",
    "url": "url",
    "version": "version",
    "license": "licence",
}
_OTHER_SIDE = {"left": "right", "right": "left"}
_SLACK = 0.5  # how far outside 0–1 a number may lie before it is taken for pixels


def find(tree: Tree) -> list[Path]:
    """Each data.yaml, each list of photos, and the files of each folder that has label rows."""
    configs = [file for file in files_of(tree, *_YAML) if _is_config(opening(file))]
    lists: list[Path] = []
    texts: dict[Path, list[Path]] = {}
    for folder, names in tree.items():
        names = [name for name in names if name.lower().endswith(_TEXT) and _may_be_labels(name)]
        listing = [name for name in names if split_in(name) and _is_list(folder / name)]
        lists += [folder / name for name in listing]
        texts[folder] = [folder / name for name in names if name not in listing]
    with_rows = [f for f in texts if any(_FIRST_ROW.match(opening(file)) for file in texts[f])]
    # Another split's folder may have only damaged files, and any neighbour only empty ones.
    patterns, parents = set(map(any_split, with_rows)), {folder.parent for folder in with_rows}
    labels = []
    for folder, files in texts.items():
        is_neighbour = folder.parent in parents
        if any_split(folder) in patterns or (is_neighbour and not any(map(opening, files))):
            labels += files
    is_one_file = sum(map(len, tree.values())) == 1 and len(tree) == 1
    return configs + lists + labels if configs or labels or is_one_file else []


def _is_config(text: str) -> bool:
    return bool(re.search(_NAMES, text) and re.search(r"\b(train|val)\W*:", text))


def _is_list(file: Path) -> bool:
    """Whether a file holds a photo's path on each line."""
    first, second, *_ = f"{opening(file).strip()}\n".split("\n", 2)
    return first.strip().lower().endswith(PHOTO_SUFFIXES) and not second.strip().isdecimal()


def _may_be_labels(name: str) -> bool:
    name = name.lower().rpartition("/")[2]
    return name not in _CLASS_LISTS and not name.startswith("readme.")


def read(files: list[Path], draft: Draft) -> None:
    """The splits are those of data.yaml; else Darknet's lists; else the folders of label files."""
    draft.relative = True
    configs = [file for file in files if file.name.lower().endswith(_YAML)]
    lists = list(takewhile(_is_list, files[len(configs) :]))  # `find` puts them second
    draft.label_files |= dict.fromkeys(configs + lists)
    labels = files[len(configs) + len(lists) :]
    reader = _Reader(draft, labels)
    if configs:
        config, *others = [file for file in configs if file.name == "data.yaml"] or configs
        if others:
            raise Fddb360Error(f"both {config} and {others[0]} describe a dataset", "Name one.")
        reader.read_by_config(config)
    else:
        reader.read_without_config(lists, list(dict.fromkeys(file.parent for file in labels)))
    reader.finish()


class _Reader:
    def __init__(self, draft: Draft, found: list[Path]) -> None:
        self.draft, self.found = draft, {str(file): file for file in found}
        self.label_finder = Finder(draft.folders, _TEXT)
        self.keypoints = 0, 0  # how many each object has, and how many numbers each has
        self.class_ids: dict[Path, list[int]] = {}  # by each folder's own numbers, if they differ
        self.polygons_like_poses = 0

    def read_by_config(self, file: Path) -> None:
        config, bases = self._read_config(file), [file.parent]
        if isinstance(config.get("path"), str):
            bases.insert(0, _joined(file.parent, config["path"]))
        for split in _SPLITS:
            if split in config and self.draft.wants(split):
                entries = config[split] if isinstance(config[split], list) else [config[split]]
                if not all(isinstance(entry, str) for entry in entries):
                    raise Fddb360Error(f"{file}: `{split}` must be a path or a list of paths")
                photos = [entry for entry in entries if entry.lower().endswith(PHOTO_SUFFIXES)]
                self._read_names(photos, split, file, bases)
                for entry in entries:
                    if not entry.lower().endswith(PHOTO_SUFFIXES):
                        self._read_entry(entry, split, file, bases)

    def _read_config(self, file: Path) -> dict[str, Any]:
        """Take the classes, keypoints and credit of a data.yaml, and return all its values."""
        draft = self.draft
        try:  # every value is text, so that the classes `no` and `010` keep their names
            config = yaml.load(small_text(file), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise Fddb360Error(f"{file}: not valid YAML: {' '.join(str(error).split())}") from None
        try:
            config = {key: value for key, value in config.items() if value not in ("", "null", "~")}
            names = config.get("names") or map(str, range(int(config["nc"])))
            if isinstance(names, str):
                raise TypeError
            pairs = (
                names.items()
                if isinstance(names, dict)
                else enumerate(islice(names, limits.CLASSES + 1))
            )
            draft.classes = {int(number): class_name(name) for number, name in pairs}
            count, depth = map(int, config.get("kpt_shape", (0, 0)))
            self.keypoints = count, depth
            if count and (depth not in (2, 3) or not 0 < count <= limits.LINE_LENGTH):
                raise ValueError
            named = config.get("kpt_names", {})
            for number, name in draft.classes.items() if count and draft.for_pixels else []:
                own = named.get(str(number)) or named.get(name) or map(str, range(count))
                draft.keypoints[number] = [keypoint.strip() for keypoint in own]
        except (KeyError, TypeError, ValueError, AttributeError):
            raise Fddb360Error(
                f"{file}: `names` must be a list, or a map from whole numbers to names; "
                "and `kpt_shape`, if there is one, a count followed by 2 or 3"
            ) from None
        if isinstance(roboflow := config.get("roboflow"), dict):
            for its, ours in _CREDIT.items():
                if isinstance(roboflow.get(its), str):
                    draft.credit[ours] = roboflow[its]
        return config

    def _read_entry(self, entry: str, split: str, config: Path, bases: list[Path]) -> None:
        """Read the folder or the list that data.yaml gives a split."""
        meanings = _meanings(entry, bases)
        path = next((p for p in meanings if p.exists() or _label_folder(p).exists()), None)
        if path is None and split == "test":  # Roboflow lists one even if there is none
            self.draft.tally.notes["Test folders that data.yaml names, but that do not exist"] += 1
        elif path is None:
            self.draft.fault(f"{config}: {split}: {entry} does not exist", split)
        elif path.name.lower().endswith(_TEXT):
            self._read_list(path, split)
        else:
            if path.name != IMAGES and {IMAGES, "labels"} <= {*self.draft.folders.folders(path)}:
                path = path / IMAGES
            apart = self.draft.folders.files_under(_label_folder(path), _TEXT)
            self._read_folder(_label_folder(path) if apart else path, split, deep=True)

    def read_without_config(self, lists: list[Path], folders: list[Path]) -> None:
        """Read the lists of photos, or else the folders of label files. Names give the splits."""
        draft = self.draft
        beside_lists = _class_list(lists[0], draft) if lists else None
        places = draft.training_first(folders) or lists
        self._name_classes({path: _class_list(path, draft) or beside_lists for path in places})
        for path in draft.training_first(lists or folders):
            if not draft.wants(split := draft.split_of(path)):
                continue
            if lists:
                self._read_list(path, split)
            else:
                self._read_folder(path, split, deep=False)

    def _name_classes(self, class_lists: dict[Path, Path | None]) -> None:
        """Take the classes from each folder's list. Lists that differ are joined by name."""
        draft, names = self.draft, {}
        for folder, file in class_lists.items():
            draft.classes = {}
            if file and file.name == "data.yaml":
                self._read_config(file)
            elif file:
                lines = small_text(file).strip().split("\n")
                draft.classes = dict(enumerate(map(class_name, lines)))
            names[folder] = tuple(draft.classes.values())
        if len({*names.values()}) == 1:
            return
        if bare := [folder for folder in names if not names[folder]]:
            raise Fddb360Error(
                f"{bare[0]} has no list of classes, while other folders of labels do",
                "Give it a classes.txt, or name the folder to read.",
            )
        joined = list(dict.fromkeys(name for each in names.values() for name in each))
        draft.classes = dict(enumerate(joined))
        draft.tally.notes["Folders with classes of their own, joined by name"] += len(names)
        self.class_ids = {folder: [*map(joined.index, each)] for folder, each in names.items()}

    def _read_folder(self, labels: Path, split: str | None, deep: bool) -> None:
        """Read a folder's label files. Their photos are beside them, or in its twin `images`."""
        draft, files_under = self.draft, self.draft.folders.files_under
        files: dict[Photo, Path] = {}
        for name in filter(_may_be_labels, files_under(labels, _TEXT, deep)):
            # Making each path anew would add a tenth to the time.
            file = self.found.get(f"{labels}/{name}") or labels / name
            if draft.label_files.get(file, USED):  # and so is no list of photos
                files[Photo(name[:-4], split, str(file))] = file
        photos, is_beside = list(files), bool(files_under(labels, PHOTO_SUFFIXES, deep))
        usual = labels if is_beside else _swapped(labels, "labels", IMAGES)
        folder = draft.find_photos(photos, [usual, usual.parent])
        for photo in photos:
            photo.name = photo.file or photo.name
        labelled = {without_suffix(photo.file) for photo in photos if photo.file}
        # Another folder may hold the photos of other splits too. The usual one then says which.
        is_own = labelled and (not split or split_in(*folder.parts[-2:]))
        own = set(files_under(folder if is_own else usual, PHOTO_SUFFIXES, deep))
        for name in files_under(folder, PHOTO_SUFFIXES, deep):
            if name in own and without_suffix(name) not in labelled:
                photos.append(Photo(name, split, str(labels), folder=folder, file=name))
        for photo in sorted(photos, key=lambda photo: photo.name):
            self._add(photo, files.get(photo))

    def _read_list(self, file: Path, split: str | None) -> None:
        self.draft.label_files[file] = None
        names = [name for _, name in numbered_lines(file, str(file))]
        self._read_names(names, split, file, [file.parent, self.draft.top, file.parent.parent])

    def _read_names(
        self, names: list[str], split: str | None, where: Path, near: list[Path]
    ) -> None:
        """Read the label files of listed photos: in `labels` for `images`, or beside them."""
        photos = [Photo(name, split, str(where)) for name in names]
        folder = self.draft.find_photos(photos, near)
        beside = [f"{without_suffix(inner_path(name))}.txt" for name in names]
        apart = [re.sub(r"^(.*/|)images/", r"\1labels/", path) for path in beside]
        for paths in (apart, beside):
            places = [_label_folder(folder), folder, *near]
            labels, found = self.label_finder.find_all(paths, places, split)
            if any(found):
                break
        for photo, label in zip(photos, found, strict=True):
            file = labels / label if label else None
            photo.where = str(file or where)
            self._add(photo, file)

    def _add(self, photo: Photo, file: Path | None) -> None:
        draft, position, seen = self.draft, self.draft.add_photo(photo), set()
        if file is None:
            draft.tally.notes["Photos with no label file"] += 1
            return
        try:
            lines = enumerate(_label_text(file).splitlines(), 1)
        except Fddb360Error as error:
            draft.label_files[file] = FAULTY
            draft.spoil(photo, error.cause)
            return
        draft.label_files[file] = USED
        rows = [(number, fields) for number, line in lines if (fields := line.split())]
        draft.tally.find(OBJECTS, len(rows))
        count, depth = self.keypoints
        with_track = (6 + count * depth,) if count else (6, 10)  # as CVAT ends all but polygons
        for number, fields in rows:
            if len(fields) in with_track and fields[-1].isdecimal():
                draft.tally.notes["Rows that end in a track id"] += 1
                fields.pop()
            try:
                if (row := tuple(map(float, fields))) in seen:
                    draft.tally.decide(OBJECTS, "a repeated row")
                else:
                    self._add_row(row[1:], self._class_id(row[0], file), position, number)
                    seen.add(row)
            except ValueError as error:
                draft.object_fault(photo, number, draft.drop_object(error))

    def _add_row(self, row: tuple[float, ...], class_id: int, photo: int, line: int) -> None:
        draft, (count, depth) = self.draft, self.keypoints
        is_polygon = not count and len(row) >= 6 and len(row) % 2 == 0
        if not is_polygon and len(row) not in (4, 4 + count * depth):
            expected = f"a box and {count} keypoints" if count else "a box or a polygon"
            raise ValueError(
                f"expected a class and {expected}, but found {len(row) + 1} numbers; labels "
                "have no score, a track id is whole, and poses need `kpt_shape` in data.yaml"
            )
        shape = row if is_polygon else row[:4]
        if min(shape) < -_SLACK or max(shape) > 1 + _SLACK:
            raise ValueError(f"coordinates run from 0 to 1, not to {max(shape, key=abs):g}")
        if is_polygon:
            left, top = min(row[::2]), min(row[1::2])
            box = left, top, max(row[::2]) - left, max(row[1::2]) - top
            polygons, corners = [float32(row)], row if len(row) == 8 else ()
            polygons = polygons if draft.for_pixels else []
            draft.add_object(photo, line, box, class_id, polygons=polygons, corners=corners)
            self.polygons_like_poses += _is_pose(*row)
            return
        (x, y, width, height), pose = shape, b""
        if len(row) > 4 and draft.for_pixels:
            points = np.reshape(row[4:], (count, depth))
            if depth == 2:  # 0, 0 or a negative number stands for none
                points = np.c_[points, 2 * (points.any(axis=1) & (points >= 0).all(axis=1))]
            pose = float32(points.ravel().tolist())
        box = x - width / 2, y - height / 2, width, height
        draft.add_object(photo, line, box, class_id, keypoints=pose)

    def _class_id(self, label: float, file: Path) -> int:
        if not (label.is_integer() and 0 <= label < 2**31):
            raise ValueError(f"a class is a whole number from 0, not {label:g}")
        if not self.class_ids:
            return int(label)
        if label >= len(ids := self.class_ids.get(file.parent, [])):
            raise ValueError(f"class {label:g} is not among the {len(ids)} declared")
        return ids[int(label)]

    def finish(self) -> None:
        draft = self.draft
        if 2 * self.polygons_like_poses > draft.object_count:
            raise Fddb360Error(
                f"{draft.top}: the rows seem to be boxes with keypoints, and not polygons",
                "Give their `kpt_shape`, such as [5, 2], in a data.yaml.",
            )
        draft.name_classes_by_id()
        _settle_four_points(draft)
        # A list may pick from a folder. A whole folder that no split leads to stays a fault.
        fates = draft.label_files
        unread = [file for file in self.found.values() if file not in fates]
        picked_from = {file.parts[:-1] for file in fates if fates[file]} if unread else ()
        skipped_a_split = not all(map(draft.wants, list(draft.splits_seen)))
        for file in unread:
            if skipped_a_split or file.parts[:-1] in picked_from:
                fates[file] = OTHER_SPLIT if skipped_a_split else UNLISTED


def _label_text(file: Path) -> str:
    """Most label files are plain numbers, and skipping the decoder saves a tenth of all reading."""
    data = small_file(file)
    return data.decode() if re.fullmatch(rb"[-.\d \r\n]*", data) else small_text(file)


def _settle_four_points(draft: Draft) -> None:
    """Rows of four points are rotated boxes if all rows are. A skewed one is a mask as well."""
    objects = draft.objects
    if not objects["rotated"].all():
        del draft.corners[:]
    elif len(objects):
        draft.tally.settled.append("Rows are rotated boxes, since each has four points.")
        points = np.reshape(draft.corners, (-1, 4, 2))
        diagonals_apart = points[:, 0] + points[:, 2] - points[:, 1] - points[:, 3]
        is_plain = (abs(diagonals_apart) <= 0.002).all(axis=1)
        objects["shapes"][is_plain], objects["probe"][is_plain] = 0, np.nan


def _meanings(entry: str, bases: list[Path]) -> Iterator[Path]:
    """The places that a path in data.yaml may stand for, the likeliest first.

    Roboflow writes ../train/images for train/images, and a path may start on another machine.
    """
    parts = inner_path(entry).split("/")
    yield from (base.joinpath(*parts) for base in bases)
    yield from (_joined(base, entry) for base in bases)
    least = 1 if entry.endswith(_TEXT) else 2  # `images` alone may be another split's
    yield from (bases[-1].joinpath(*parts[n:]) for n in range(1, len(parts) - least + 1))


def _joined(base: Path, path: str) -> Path:
    whole: Any = base / path.replace("\\", "/")
    return located(whole) if isinstance(whole, Path) else whole.resolve()


def _class_list(path: Path, draft: Draft) -> Path | None:
    """The nearest list of names or data.yaml, in the source or in the dataset that holds it."""
    for folder in [path, *path.parents]:
        names = draft.folders.files(folder)
        if "data.yaml" in names and re.search(_NAMES, opening(folder / "data.yaml")):
            return folder / "data.yaml"
        lists = [folder / name for name in names if name.endswith(".names") or name in _CLASS_LISTS]
        if len({tuple(small_text(file).split()) for file in lists}) > 1:
            raise Fddb360Error(
                f"{folder} has lists of classes that differ: {', '.join(f.name for f in lists)}",
                "Keep only the right one there, or give its names in a data.yaml.",
            )
        if lists:
            return lists[0]
        if "data.yaml" in names and folder.is_relative_to(draft.top):
            raise Fddb360Error(
                f"{folder / 'data.yaml'} names no classes", "Give it `names`, or delete it."
            )
        is_a_part = folder.name.lower() in ("labels", split_in(folder.name))
        if not (folder == path or draft.top in folder.parents or is_a_part):
            break
    return None


def _swapped(path: Path, old: str, new: str) -> Path:
    """The path with its last part `old` as `new`."""
    for folder in [path, *path.parents]:
        if folder.name == old:
            return folder.parent.joinpath(new, *path.parts[len(folder.parts) :])
    return path


def _label_folder(photos: Path) -> Path:
    return _swapped(photos, IMAGES, "labels")


def _is_pose(x: float, y: float, width: float, height: float, *rest: float) -> bool:
    """Whether a polygon's numbers make more sense as a box with keypoints inside it."""

    def in_box(u: float, v: float) -> bool:
        return abs(u - x) <= 0.6 * width and abs(v - y) <= 0.6 * height

    points = zip(rest[::2], rest[1::2], strict=True)
    return (
        len(rest) > 2
        and not in_box(width, height)
        and all(in_box(u, v) or max(u, v) <= 0 for u, v in points)
    )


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


def write_data_yaml(
    root: Path, parts: Sequence[str], classes: Classes, test_as_val: bool = True
) -> None:
    """Write data.yaml. With `test_as_val`, test parts serve for validation if no other does."""
    train = [part for part in parts if "train" in part]
    test = [part for part in parts if part.startswith("test")]
    val = [part for part in parts if part not in train + test]
    if test_as_val and not val:
        val, test = test, []
    data: dict[str, Any] = {}
    for key, named in [("train", train), ("val", val), *([("test", test)] if test else [])]:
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
