"""Checking what a reader found, in any format, and giving each photo and object its fate."""

from collections import Counter

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument, counted, some_of
from fddb360_datasets.formats.box_formats import BOX_FORMATS
from fddb360_datasets.formats.labels.draft import FAULTY, OTHER_SPLIT, Draft, Photo
from fddb360_datasets.formats.labels.finder import inner_path, shared_depth, without_suffix
from fddb360_datasets.formats.labels.folders import PHOTO_SUFFIXES
from fddb360_datasets.formats.labels.packed import Packed, mask_size
from fddb360_datasets.formats.labels.photos import (
    Frames,
    MapPhotos,
    checked_frames,
    fits_in,
    photo_path,
    settle_rotation,
)
from fddb360_datasets.formats.labels.source import Source
from fddb360_datasets.formats.labels.table import classes_of, objects_of
from fddb360_datasets.formats.labels.tally import IGNORED, OBJECTS, PHOTOS, USED
from fddb360_datasets.geometry.boxes import readings, to_xywh
from fddb360_datasets.geometry.labels import Labels

_BLOCK = 2**16  # objects checked at once
_LARGEST = 1e9  # a coordinate beyond this counts as infinite
_SAMPLE = 20_000  # boxes that show how a source writes them
_ORDINARY = 0.9  # a way to write boxes is ordinary if this share of them then fit their photos


def checked(draft: Draft, map_photos: MapPhotos | None) -> Source:
    """The draft without what is left out. Unless `skip_bad` is set, any fault is an error."""
    owners = np.asarray(draft.owners)
    _leave_out_unlabelled_splits(draft)
    frames = checked_frames(draft, map_photos)
    rows = np.flatnonzero(np.append(frames.upright.all(axis=1), False)[owners])  # -1: no photo
    _read_boxes(draft, frames, rows)
    settle_rotation(draft, frames, rows)
    _check_classes(draft, rows)
    _check_shapes(draft, frames, rows)
    has_area, extents = np.zeros(len(owners), bool), frames.extents
    for block in np.split(rows, range(_BLOCK, len(rows), _BLOCK)):
        has_area[block] = _check_boxes(draft, block, extents[owners[block]])
    if not draft.request.skip_bad:
        skip = f", or give {argument('skip_bad', True)} to go on without what they spoil"
        _refuse_faults(draft, f"Mend them{skip if draft.request.for_pixels else ''}.")

    _leave_out_repeats(draft)
    used = np.array([photo.fate == USED for photo in draft.photos], bool)
    in_used_photo = np.append(used, False)[owners]
    if not (in_used_photo & has_area).any():
        _refuse_faults(draft, "No labelled photo is left.")
        raise Fddb360Error(f"{draft.top} holds no labelled object")
    source = _source(draft, frames, used, in_used_photo, has_area)
    _count_left_out(draft, in_used_photo, has_area)
    ignored = source.labels.objects.ignored
    draft.tally.decide(PHOTOS, USED, len(source))
    draft.tally.decide(OBJECTS, USED, (~ignored).sum())
    draft.tally.decide(OBJECTS, IGNORED, ignored.sum())
    draft.tally.check()
    return source


def _refuse_faults(draft: Draft, remedy: str) -> None:
    if not draft.faults:
        return
    if any(photo.fate == FAULTY and photo.folder and not photo.file for photo in draft.photos):
        option = draft.request.images_argument
        remedy += f" If the photos are in another folder, name it with {option}."
    faults = list(draft.faults)
    raise Fddb360Error(
        f"the source has {counted(len(faults), 'fault')}:\n{some_of(faults, 20)}", remedy
    )


def _leave_out_unlabelled_splits(draft: Draft) -> None:
    """A test set whose labels are withheld must not pass for background."""
    owners = np.unique(draft.owners)
    labelled = {draft.photos[position].split for position in owners[owners >= 0].tolist()}
    labelled |= {photo.split for photo in draft.photos if photo.fate == FAULTY}
    for photo in draft.photos:
        if photo.split not in labelled:
            photo.fate = f"the split {photo.split or 'train'} has no labels"


def _read_boxes(draft: Draft, frames: Frames, rows: np.ndarray) -> None:
    """Make x, y, width and height of boxes whose format leaves their layout open."""
    if not draft.box_formats:
        return
    owners, boxes = np.asarray(draft.owners), draft.boxes
    rows = rows[~np.asarray(draft.derived).view(bool)[rows]]
    box_format = draft.request.box_format or _box_format(draft, frames, rows)
    if box_format != "xywh":
        boxes[rows] = to_xywh(boxes[rows], box_format, frames.extents[owners[rows]])


def _box_format(draft: Draft, frames: Frames, rows: np.ndarray) -> str:
    """The format's own layout, unless another fits far better; with none, the one that fits."""
    rows = rows[:: len(rows) // _SAMPLE + 1]
    rows = rows[draft.boxes[rows].any(axis=1)]
    if not len(rows):
        return "xywh"
    photos = np.asarray(draft.owners)[rows]
    extents, turned = frames.extents[photos], frames.orientation[photos] > 1
    fits, same_area = {}, []
    for name, boxes in readings(draft.boxes[rows], extents).items():
        fits[name] = np.mean(fits_in(boxes, extents) | turned & fits_in(boxes, extents[:, ::-1]))
        agrees = np.isclose(boxes[:, 2] * boxes[:, 3], np.asarray(draft.areas)[rows], rtol=0.02)
        if agrees.mean() >= _ORDINARY:
            same_area.append(name)
    ordinary = [name for name in same_area or fits if fits[name] >= _ORDINARY]

    if len(draft.box_formats) == 1:
        (own,) = draft.box_formats
        misfits = (1 - fits.get(own, 0)) * len(rows)
        if own in fits and (misfits < max(0.3 * len(rows), 5) or not ordinary):
            return own
        doubt, ordinary = f"its boxes do not fit the photos as {own}", [*ordinary, own]
    elif len(ordinary) == 1:
        draft.tally.settled.append(f"Boxes are read as {ordinary[0]}, which alone fits the photos.")
        return ordinary[0]
    else:
        doubt = "it does not say how its boxes are written, and their numbers do not tell"
    option = draft.request.box_format_argument
    choices = (f"\n  {argument(option, name)}: {BOX_FORMATS[name]}" for name in ordinary or fits)
    raise Fddb360Error(
        f"{draft.photos[photos[0]].where}: {doubt}; the first is {draft.boxes[rows[0]].tolist()}",
        f"Say which they are:{''.join(choices)}",
    )


def _check_classes(draft: Draft, rows: np.ndarray) -> None:
    if len(draft.classes) > limits.CLASSES:
        raise Fddb360Error(f"{draft.top}: more classes than the limit of {limits.CLASSES:,}")
    ids = np.asarray(draft.class_ids)
    for row in rows[~np.isin(ids[rows], list(draft.classes))].tolist():
        draft.object_fault(row, f"class {ids[row]} is not among the {len(draft.classes)} declared")
    counts = np.bincount(np.asarray(draft.owners)[rows])
    for position in np.flatnonzero(counts > limits.OBJECTS_PER_PHOTO).tolist():
        limit = f"the limit is {limits.OBJECTS_PER_PHOTO:,}"
        draft.photo_fault(position, f"the photo has {counts[position]:,} objects; {limit}")


def _check_shapes(draft: Draft, frames: Frames, rows: np.ndarray) -> None:
    shapes = {kind: draft.packed(kind) for kind in draft.shapes}
    for kind, each in shapes.items():
        if not each.values.min(initial=0) > -_LARGEST or each.values.max(initial=0) > _LARGEST:
            wild = np.flatnonzero(~(abs(each.values) < _LARGEST))
            parts = each.spans[:, 1].searchsorted(wild, "right")
            for row in np.intersect1d(each.owners[parts], rows).tolist():
                draft.object_fault(row, f"its {kind} are not all finite numbers")
    if keypoints := shapes.get("keypoints"):
        for row, length in zip(keypoints.owners.tolist(), keypoints.lengths.tolist(), strict=True):
            if draft.class_ids[row] not in draft.keypoints:
                draft.keypoints[draft.class_ids[row]] = [*map(str, range(length // 3))]
            count = len(draft.keypoints[draft.class_ids[row]])
            if length != 3 * count and draft.owners[row] >= 0:
                draft.object_fault(
                    row, f"it has {length} numbers for its class's {count} keypoints"
                )
    if masks := shapes.get("masks"):
        extents = frames.extents
        for row in np.intersect1d(masks.owners, rows).tolist():
            size, extent = mask_size(masks[row][0])[::-1], extents[draft.owners[row]].tolist()
            if size != extent:
                cause = "the mask has {} × {} pixels, and its photo {:g} × {:g}"
                draft.object_fault(row, cause.format(*size, *extent))
    if polygons := shapes.get("segments"):
        outlined = rows[np.diff(polygons.first)[rows] > 0]
        for block in np.split(outlined, range(_BLOCK, len(outlined), _BLOCK)):
            _check_polygons(draft, block, polygons)


def _check_polygons(draft: Draft, rows: np.ndarray, polygons: Packed) -> None:
    """A moved object's box follows its polygons, so those in other units would lose the object."""
    points = polygons.values[polygons.spans[polygons.first[rows], :1] + np.arange(2)]
    low, sides = np.hsplit(draft.boxes[rows], 2)
    slack = sides.max(axis=1, keepdims=True) / 2 + 3
    far = ((points < low - slack) | (points > low + sides + slack)).any(axis=1)
    for row in rows[far & (sides > 0).all(axis=1)].tolist():
        draft.object_fault(row, f"its polygon starts far from its box, {draft.boxes[row].tolist()}")


def _check_boxes(draft: Draft, rows: np.ndarray, extents: np.ndarray) -> np.ndarray:
    """Which of these objects have some area in their photo. For pixels, trim boxes to it."""
    finite = (abs(draft.boxes[rows]) < _LARGEST).all(axis=1)
    low, sides = np.hsplit(np.where(finite[:, None], draft.boxes[rows], 0), 2)
    high = low + sides
    # A box that only touches the edge from outside was cut to nothing there.
    apart = ((low > extents * 1.01) | (high < extents * -0.01)).any(axis=1)
    ignored = np.asarray(draft.ignored).view(bool)[rows]
    causes = {
        "is not four finite numbers": ~finite,
        "has a negative width or height": (sides < 0).any(axis=1),
        "lies outside its photo": apart & (sides > 0).all(axis=1) & ~ignored,
    }
    for cause, bad in causes.items():
        for row in rows[bad].tolist():
            draft.object_fault(row, f"the box {draft.boxes[row].round(4).tolist()} {cause}")
    inner_low, inner_high = low.clip(0, extents), high.clip(0, extents)
    has_area = (inner_high > inner_low).all(axis=1)
    past = has_area & ((low < 0) | (high > extents * (1 + 1e-9))).any(axis=1)
    draft.tally.notes["Boxes past the photo's edge"] += int(past.sum())
    if draft.request.for_pixels:
        draft.boxes[rows[past]] = np.hstack([inner_low, inner_high - inner_low])[past]
    return has_area


def _leave_out_repeats(draft: Draft) -> None:
    """A photo that an earlier split has would leak from one into the other."""
    first: dict[str, Photo] = {}
    for photo in draft.photos:
        if not draft.asked_for(photo.split):
            photo.fate = OTHER_SPLIT
        elif path := photo_path(photo):
            earlier = first.setdefault(path, photo)
            if earlier.split != photo.split:
                photo.fate = f"listed in {photo.split}, and already in {earlier.split}"
            elif earlier is not photo:
                draft.tally.notes["Photos that one split lists again"] += 1


def _count_left_out(draft: Draft, in_used_photo: np.ndarray, has_area: np.ndarray) -> None:
    tally = draft.tally
    for photo in draft.photos:
        if photo.fate != USED:
            tally.decide(PHOTOS, photo.fate)
    tally.decide(OBJECTS, "no area in the photo", (in_used_photo & ~has_area).sum())
    tally.decide(OBJECTS, "their photo is left out", (~in_used_photo).sum())

    named = {photo_path(photo) for photo in draft.photos}
    holders = {photo.folder for photo in draft.photos if photo.file}
    for folder in {*draft.walked, *(each for each in holders if hasattr(each, "parts"))}:
        names = draft.folders.files_under(folder, PHOTO_SUFFIXES, deep=False)  # type: ignore[arg-type]
        unnamed = sum(f"{folder}/{name}" not in named for name in names)
        tally.find(PHOTOS, unnamed)
        tally.decide(PHOTOS, "not named by the labels that were read", unnamed)
    ours = [folder for folder in draft.folders.ours if folder.parent in draft.walked]
    tally.notes["Folders that this package wrote, passed over"] += len(ours)


def _source(
    draft: Draft, frames: Frames, used: np.ndarray, in_used_photo: np.ndarray, has_area: np.ndarray
) -> Source:
    photos = [photo for photo in draft.photos if photo.fate == USED]
    splits = list(dict.fromkeys(photo.split for photo in photos))
    if len(splits) > 1 and None in splits:
        stray = next(photo.where for photo in photos if not photo.split)
        raise Fddb360Error(
            f"{stray} belongs to no split, while other labels do",
            "Name the folder or file to read.",
        )
    records = np.zeros(
        len(photos), [(name, "<i8") for name in ("id", "split", "reduction", "bytes")]
    )
    records["id"], records["split"] = range(len(photos)), [splits.index(p.split) for p in photos]
    records["reduction"], records["bytes"] = frames.reduction[used], frames.bytes[used]

    owners = np.asarray(draft.owners)
    rows = np.flatnonzero(in_used_photo)
    rows = rows[np.argsort(owners[rows], kind="stable")]
    index = np.arange(len(rows)) - owners[rows].searchsorted(owners[rows])
    rows, index = rows[has_area[rows]], index[has_area[rows]]
    keys, classes = _keys(photos), classes_of(draft)
    labels = Labels(
        keys,
        [key if photo.id is None else photo.id for photo, key in zip(photos, keys, strict=True)],
        frames.sizes[used],
        objects_of(draft, frames, classes, rows, index),
        (used.cumsum() - 1)[owners[rows]],
        classes,
    )
    return Source(
        draft.format,
        labels,
        [photo.folder or draft.top for photo in photos],
        [photo.file or inner_path(photo.name) for photo in photos],
        records,
        [name or "train" for name in splits],
        None not in splits,
        draft.credit,
        draft.tally,
        list(draft.faults),
    )


def _keys(photos: list[Photo]) -> list[str]:
    """Each photo's path in its folder, with no extension.

    Keys that clash get their split, or within one split their folder, and then a number. Keys are
    published, so they lack the folders that a label file names on its author's machine.
    """
    keys = []
    folders: dict[str | None, set[tuple[str, ...]]] = {}
    for photo in photos:
        is_file = photo.file and hasattr(photo.folder, "parts")
        keys.append(without_suffix(photo.file if is_file else inner_path(photo.name)))  # type: ignore[arg-type]
        folders.setdefault(photo.split, set()).add(getattr(photo.folder, "parts", ()))
    shared = {split: shared_depth(paths) for split, paths in folders.items()}
    counts = Counter(keys)
    copies: Counter[str] = Counter()
    for position, (photo, key) in enumerate(zip(photos, keys, strict=True)):
        if counts[key] > 1:
            own = getattr(photo.folder, "parts", ())[shared[photo.split] :]
            key = stem = "/".join(filter(None, [photo.split, *own, key]))
            while key in counts:
                copies[stem] += 1
                key = f"{stem}~{copies[stem]}"
            keys[position], counts[key] = key, 1
    return [key.encode(errors="backslashreplace").decode() for key in keys]
