"""Checking what a reader found, against itself and against the photos, for any format."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.box_formats import BOX_FORMATS
from fddb360_datasets.formats.images import QUARTER_TURNS, Header, read_header, reduction_for
from fddb360_datasets.formats.labels.draft import Draft, Photo
from fddb360_datasets.formats.labels.folders import inner_path, without_suffix
from fddb360_datasets.formats.labels.source import PHOTO, Ragged, Source
from fddb360_datasets.geometry.boxes import to_xywh
from fddb360_datasets.geometry.labels import Classes
from fddb360_datasets.pools import map_ahead

_REMOTE_THREADS = 16
_BLOCK = 2**20  # objects checked at once
_LARGEST = 1e9


def checked(
    draft: Draft, format: str, box_format: str | None, box_format_argument: str, skip_bad: bool
) -> Source:
    """The draft without its bad photos. Unless `skip_bad` is set, any fault is an error."""
    classes, keypoint_places = _classes(draft)
    photos = _photo_rows(draft)
    owners, boxes = np.asarray(draft.owners), np.asarray(draft.boxes).reshape(-1, 4)
    usable = np.append(photos["size"].all(axis=1), False)[owners]  # -1 stands for no photo
    if draft.box_formats:
        box_format = box_format or _box_format(draft, photos, usable, box_format_argument)
    shapes = {kind: each.ragged(len(owners)) for kind, each in draft.shapes.items() if each.rows}
    numbers = _class_numbers(draft, classes, usable)
    _check_shapes(draft, shapes, usable)
    kept = np.zeros(len(owners), bool)
    for start in range(0, len(owners), _BLOCK):
        rows = start + np.flatnonzero(usable[start : start + _BLOCK])
        extents = photos["extent"][owners[rows]]
        if box_format:
            boxes[rows] = to_xywh(boxes[rows], box_format, extents)
        if "segments" in shapes:
            _check_polygons(draft, rows, boxes, shapes["segments"])
        kept[rows] = _check_boxes(draft, rows, boxes, extents)
    counts = np.bincount(owners[usable], minlength=len(photos))
    for position in np.flatnonzero(counts > limits.OBJECTS_PER_PHOTO).tolist():
        limit = f"the limit is {limits.OBJECTS_PER_PHOTO:,}"
        draft.photo_fault(position, f"the photo has {counts[position]:,} objects; {limit}")
    if not skip_bad:
        skip = f", or give {argument('skip_bad', True)} to go on without their photos"
        draft.refuse_faults(f"Mend them{skip if draft.for_pixels else ''}.")

    good = _first_listings(draft)
    good[list(draft.bad_photos)] = False
    order = np.flatnonzero(usable)
    order = order[np.argsort(owners[order], kind="stable")]
    index = np.arange(len(order), dtype=np.int32) - (counts.cumsum() - counts).repeat(counts)
    chosen = kept[order] & good[owners[order]]
    order, index = order[chosen], index[chosen].astype(np.int32)
    if not len(order):
        draft.refuse_faults("No labelled photo is left.")
        raise Fddb360Error(f"{draft.top} holds no labelled object.")
    photos["count"] = np.bincount(owners[order], minlength=len(photos))
    photos = photos[good]
    photos["id"] = np.arange(len(photos))
    entries = [photo for photo, keep in zip(draft.photos, good.tolist(), strict=True) if keep]
    splits = {name: n for n, name in enumerate(dict.fromkeys(photo.split for photo in entries))}
    if len(splits) > 1 and None in splits:
        raise Fddb360Error(
            f"{next(photo.where for photo in entries if not photo.split)} belongs to no split, "
            "while other labels do. Name the folder or file to read."
        )
    photos["split"] = [splits[photo.split] for photo in entries]
    keys = _keys(entries)
    _count_copies(draft, entries, photos["bytes"].tolist())
    return Source(
        format,
        classes,
        [name or "train" for name in splits],
        None not in splits,
        draft.credit,
        dict(+draft.oddities),
        draft.faults,
        keys,
        [photo.name for photo in entries],
        [key if photo.id is None else photo.id for photo, key in zip(entries, keys, strict=True)],
        [photo.folder or draft.top for photo in entries],
        [photo.file or inner_path(photo.name) for photo in entries],
        photos,
        {
            "box": boxes[order],
            "class": numbers[order],
            "index": index,
            "ignored": np.asarray(draft.ignored).view(bool)[order],
            "crowd": np.asarray(draft.crowds).view(bool)[order],
            "area": np.asarray(draft.areas)[order],
        },
        {kind: ragged.taken(order) for kind, ragged in shapes.items()},
        keypoint_places,
    )


def _classes(draft: Draft) -> tuple[Classes, dict[int, list[int]]]:
    """The classes, with the keypoints of all in one list, and the places of each one's in it."""
    if len(draft.classes) > limits.CLASSES:
        raise Fddb360Error(f"{draft.top}: more classes than the limit of {limits.CLASSES:,}")
    ids, places = sorted(draft.classes), {}
    known: dict[tuple[str, int], int] = {}  # a name may occur twice in one class
    for number, class_id in enumerate(ids):
        if names := draft.keypoints.get(class_id):
            keys = [(name, names[:place].count(name)) for place, name in enumerate(names)]
            places[number] = [known.setdefault(key, len(known)) for key in keys]
    pairs = ((known.get((start, 0)), known.get((end, 0))) for start, end in draft.skeleton)
    skeleton = dict.fromkeys((a, b) for a, b in pairs if a is not None and b is not None)
    class_names, keypoints = (draft.classes[i] for i in ids), (name for name, _ in known)
    return Classes(tuple(class_names), tuple(ids), tuple(keypoints), tuple(skeleton)), places


def _class_numbers(draft: Draft, classes: Classes, usable: np.ndarray) -> np.ndarray:
    ids = np.asarray(draft.class_ids)
    for row in np.flatnonzero(usable & ~np.isin(ids, classes.ids)).tolist():
        draft.object_fault(row, f"class {ids[row]} is not among the {len(classes.ids)} declared")
    return np.searchsorted(classes.ids, ids).astype(np.int32)


def _photo_rows(draft: Draft) -> np.ndarray:
    """A `PHOTO` for each photo. That of a photo which cannot be read has no size."""
    rows = np.zeros(len(draft.photos), PHOTO)
    stated = np.array([photo.size or (0, 0) for photo in draft.photos], np.int64).reshape(-1, 2)
    found = np.zeros((len(rows), 4), np.int64)
    for position, header in enumerate(_headers(draft)):
        if isinstance(header, str):
            draft.photo_fault(position, header)
        else:
            found[position] = header
    upright, orientation, rows["bytes"] = found[:, :2], found[:, 2], found[:, 3]
    sideways = np.isin(orientation, QUARTER_TURNS)
    stored = np.where(sideways[:, None], upright[:, ::-1], upright)
    as_upright, as_stored = ((stated == size).all(axis=1) for size in (upright, stored))
    wrong = stated.all(axis=1) & upright.all(axis=1) & ~as_upright & ~as_stored
    for position in np.flatnonzero(wrong).tolist():
        sizes = ("{} × {}".format(*each[position]) for each in (stated, upright))
        name = draft.photos[position]
        draft.photo_fault(
            position, "the labels are for {} pixels, but {name} has {}".format(*sizes, name=name)
        )
    upright[wrong] = 0

    # Where the size cannot tell, a photo is taken to be labelled as those for which it can.
    turned, told = orientation > 1, as_upright != as_stored
    stored_is_usual = (told & as_stored).sum() > (told & as_upright).sum()
    on_stored = turned & np.where(told, as_stored, stored_is_usual)
    draft.oddities["photos labelled before their EXIF rotation"] += int(on_stored.sum())
    draft.oddities["photos with an EXIF rotation, taken as labelled upright"] += int(
        (turned & ~told & ~on_stored).sum()
    )
    reduction = reduction_for(upright) if draft.for_pixels else np.ones(len(rows), int)
    rows["turn"], rows["reduction"] = np.where(on_stored, orientation, 1), reduction
    rows["size"] = -(-upright // reduction[:, None])
    rows["extent"] = 1 if draft.relative else np.where(on_stored[:, None], stored, upright)
    rows["scale"] = (upright if draft.relative else 1) / reduction[:, None]
    return rows


def _headers(draft: Draft) -> Iterator[Header | str]:
    """Each photo's header, or its fault."""

    def header(photo: Photo) -> Header | str:
        if photo.size and not (draft.for_pixels or draft.images):
            return Header(*photo.size, 1, 0)
        if photo.folder is None or photo.file is None:
            return f"the photo {photo} is not in {photo.folder}"
        file = photo.folder.joinpath(photo.file)
        try:
            return read_header(file, str(file), whole=draft.for_pixels)
        except Fddb360Error as error:
            return str(error).removesuffix(". Replace it.")

    photos = tqdm(draft.photos, desc="Checking", unit="photo", delay=2)
    if not any(getattr(place, "protocol", "") for place in (draft.top, draft.images)):
        yield from map(header, photos)
        return
    with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
        yield from map_ahead(pool, header, photos, 4 * _REMOTE_THREADS)


def _box_format(draft: Draft, photos: np.ndarray, usable: np.ndarray, option: str) -> str | None:
    """The format's own way of writing boxes, if they fit it; if it has none, the one that fits."""
    rows = np.flatnonzero(usable)
    rows = rows[:: len(rows) // 20_000 + 1]
    boxes = np.asarray(draft.boxes).reshape(-1, 4)[rows]
    rows, boxes = rows[boxes.any(axis=1)], boxes[boxes.any(axis=1)]
    if not len(rows):
        return None
    extents, areas = photos["extent"][np.asarray(draft.owners)[rows]], np.asarray(draft.areas)[rows]
    normalised, slack = (abs(boxes) <= 1.5).all(axis=1).mean() > 0.9, 2 + 0.02 * extents
    fits, same_area = {}, []
    for name in BOX_FORMATS:
        if name != "ellipse" and name.endswith("_norm") == normalised:
            low, sides = np.hsplit(to_xywh(boxes, name, extents), 2)
            inside = (sides >= 0) & (low >= -slack) & (low + sides <= extents + slack)
            fits[name] = inside.all(axis=1).mean()
            if np.isclose(sides.prod(axis=1), areas, rtol=0.02).mean() > 0.9:
                same_area.append(name)
    fitting = [name for name in same_area or fits if fits[name] >= max(fits.values()) - 0.1]
    if len(draft.box_formats) == 1:
        (usual,) = draft.box_formats
        fitting = [name for name in fitting if fits[name] > 0.98]
        share = fits.get(usual, 0)
        if not normalised and (share > 0.7 or (1 - share) * len(rows) < 5 or not fitting):
            return None
        doubt, fitting = f"its boxes do not fit the photos as {usual}", [*fitting, usual]
    elif len(fitting) == 1 and fits[fitting[0]] > 0.9:
        draft.oddities[f"boxes read as {fitting[0]}, which alone fits the photos"] += len(usable)
        return fitting[0]
    else:
        doubt = "it does not say how its boxes are written, and their numbers do not tell"
    choices = (f"\n  {argument(option, name)}: {BOX_FORMATS[name]}" for name in fitting or fits)
    raise Fddb360Error(
        f"{draft.photos[0].where}: {doubt}. The first is {boxes[0].tolist()}. Say which they are:"
        + "".join(choices)
    )


def _check_boxes(
    draft: Draft, rows: np.ndarray, all_boxes: np.ndarray, extents: np.ndarray
) -> np.ndarray:
    """Which of these objects have a box in their photo. For pixels, boxes are trimmed to it."""
    boxes = all_boxes[rows]
    finite = (abs(boxes) < _LARGEST).all(axis=1)
    low, sides = np.hsplit(np.where(finite[:, None], boxes, 0), 2)
    inner_low, inner_high = low.clip(0, extents), (low + sides).clip(0, extents)
    negative, has_area = (sides < 0).any(axis=1), (sides > 0).all(axis=1)
    shows = (inner_high > inner_low).all(axis=1)
    ignored = np.asarray(draft.ignored).view(bool)[rows]
    # A box that only touches the edge from outside was cut to nothing there.
    apart = has_area & ((low > extents * 1.01) | (low + sides < extents * -0.01)).any(axis=1)
    causes = {
        "is not four finite numbers": ~finite,
        "has a negative width or height": negative,
        "lies outside its photo": apart & ~ignored,
    }
    for cause, bad in causes.items():
        for row in rows[bad].tolist():
            draft.object_fault(row, f"the box {all_boxes[row].round(4).tolist()} {cause}")
    faulty = np.any(list(causes.values()), axis=0)
    draft.oddities["boxes with no area, left out"] += int((~shows & ~faulty).sum())
    past = shows & ((low < 0) | (low + sides > extents * (1 + 1e-9))).any(axis=1)
    draft.oddities["boxes past the photo's edge"] += int(past.sum())
    if draft.for_pixels:
        all_boxes[rows[past]] = np.hstack([inner_low, inner_high - inner_low])[past]
    return shows


def _check_polygons(draft: Draft, rows: np.ndarray, boxes: np.ndarray, polygons: Ragged) -> None:
    """A moved object's box follows its polygons, so those in other units would lose the object."""
    rows = rows[polygons.first[rows + 1] > polygons.first[rows]]
    points = polygons.values[polygons.spans[polygons.first[rows], :1] + (0, 1)]
    low, sides = np.hsplit(boxes[rows], 2)
    slack = sides.max(axis=1, keepdims=True) / 2 + 3
    far = ((points < low - slack) | (points > low + sides + slack)).any(axis=1)
    for row in rows[far & (sides > 0).all(axis=1)].tolist():
        draft.object_fault(row, f"its polygon starts far from its box, {boxes[row].tolist()}")


def _check_shapes(draft: Draft, shapes: dict[str, Ragged], usable: np.ndarray) -> None:
    for kind, ragged in shapes.items():
        rows = np.asarray(draft.shapes[kind].rows)
        if not ragged.values.min(initial=0) > -_LARGEST or ragged.values.max(initial=0) > _LARGEST:
            wild = np.flatnonzero(~(abs(ragged.values) < _LARGEST))
            bad = np.unique(rows[ragged.spans[:, 1].searchsorted(wild, "right")])
            for row in bad[usable[bad]].tolist():
                draft.object_fault(row, f"its {kind} are not all finite numbers")
        if kind == "keypoints":
            for row, length in zip(
                rows.tolist(), np.diff(ragged.spans)[:, 0].tolist(), strict=True
            ):
                count = len(draft.keypoints.get(draft.class_ids[row], ()))
                if usable[row] and length != 3 * count:
                    cause = f"it has {length} numbers for its class's {count} keypoints"
                    draft.object_fault(row, cause)


def _first_listings(draft: Draft) -> np.ndarray:
    """False for a photo that an earlier split has, which would leak from one into the other."""
    first: dict[object, Photo] = {}
    good = np.ones(len(draft.photos), bool)
    for position, photo in enumerate(draft.photos):
        if photo.file and isinstance(photo.folder, Path):
            earlier = first.setdefault(f"{photo.folder}/{photo.file}", photo)
        else:
            earlier = first.setdefault((photo.folder, photo.file or position), photo)
        if earlier.split != photo.split:
            good[position] = False
            draft.oddities[f"photos of {photo.split} left out, as {earlier.split} has them"] += 1
        elif earlier is not photo:
            draft.oddities["photos that are listed again"] += 1
    return good


def _count_copies(draft: Draft, photos: list[Photo], lengths: list[int]) -> None:
    """A script that divides photos anew often leaves the old copies behind."""
    first: dict[tuple[str, int], str | None] = {}
    for photo, length in zip(photos, lengths, strict=True):
        split = first.setdefault((inner_path(photo.name).rpartition("/")[2], length), photo.split)
        if length and split != photo.split:
            draft.oddities[f"photos of {photo.split} that seem to be copies from {split}"] += 1


def _keys(photos: list[Photo]) -> list[str]:
    """Each photo's path in its folder, with no extension. Clashes get their split, then a number.

    Keys are published, so they lack the folders that a label file names on its author's machine.
    """
    paths = (
        photo.file if photo.file and hasattr(photo.folder, "parts") else None for photo in photos
    )
    names = (path or inner_path(photo.name) for path, photo in zip(paths, photos, strict=True))
    keys = [without_suffix(name).encode(errors="backslashreplace").decode() for name in names]
    counts = Counter(keys)
    copies: Counter[str] = Counter()
    for position, (photo, key) in enumerate(zip(photos, keys, strict=True)):
        if counts[key] > 1:
            key = stem = f"{photo.split}/{key}" if photo.split else key
            while key in counts:
                copies[stem] += 1
                key = f"{stem}~{copies[stem]}"
            keys[position], counts[key] = key, 1
    return keys
