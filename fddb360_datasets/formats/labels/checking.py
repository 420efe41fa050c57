"""Checking what a reader found, in any format, and giving each photo and object its fate."""

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument, counted, some_of
from fddb360_datasets.formats.box_formats import BOX_FORMATS
from fddb360_datasets.formats.labels.draft import Draft
from fddb360_datasets.formats.labels.photos import (
    check_photos,
    check_rotation,
    fits_in,
    is_sideways,
)
from fddb360_datasets.formats.labels.shapes import LARGEST
from fddb360_datasets.formats.labels.source import Source, source_of
from fddb360_datasets.formats.labels.tally import (
    FAULTY,
    IGNORED,
    OBJECTS,
    OTHER_SPLIT,
    PHOTOS,
    USED,
)
from fddb360_datasets.geometry.boxes import readings, to_xywh
from fddb360_datasets.pools import Map

_SHOWN = ("class_id", "box", "probe", "keypoints")  # the fields that an object's fault may show
_BLOCK = 2**16  # objects checked at once
_SAMPLE = 20_000  # boxes that show how a source writes them
_ORDINARY = 0.9  # a way to write boxes is ordinary if this share of them then fit their photos


def checked(draft: Draft, skip_bad: bool, map_photos: Map) -> Source:
    """The draft without what is left out. Unless `skip_bad` is set, any fault is an error."""
    objects = draft.objects
    records = check_photos(draft, _check_counts(draft), map_photos)
    extents = records["extent"]
    if draft.box_formats and (box_format := _box_format(draft, records)) != "xywh":
        written = objects[~objects["derived"]]
        boxes = to_xywh(written["box"], box_format, extents[written["photo"]])
        objects["box"][~objects["derived"]] = boxes
    check_rotation(draft, records)
    blocks = np.array_split(objects, len(objects) // _BLOCK + 1)
    has_area = np.concatenate([_check_objects(draft, b, extents[b["photo"]]) for b in blocks])
    if not skip_bad:
        skip = f", or give {argument('skip_bad', True)} to go on without what they spoil"
        _refuse_faults(draft, f"Mend them{skip if draft.for_pixels else ''}.")

    for photo in draft.photos:
        photo.fate = photo.fate if draft.asked_for(photo.split) else OTHER_SPLIT
        draft.tally.decide(PHOTOS, photo.fate)
    is_used = np.array([*(photo.fate == USED for photo in draft.photos), False])
    in_used_photo = is_used[objects["photo"]]
    if not (kept := in_used_photo & has_area).any():
        _refuse_faults(draft, "No labelled photo is left.")
        raise Fddb360Error(f"{draft.top} holds no labelled object")
    draft.tally.decide(OBJECTS, "no area in the photo", (in_used_photo & ~has_area).sum())
    elsewhere = np.array([*(photo.fate == OTHER_SPLIT for photo in draft.photos), False])
    in_other_split = elsewhere[objects["photo"]]
    draft.tally.decide(OBJECTS, OTHER_SPLIT, in_other_split.sum())
    draft.tally.decide(OBJECTS, "their photo is left out", (~in_used_photo & ~in_other_split).sum())
    source = source_of(draft, records, is_used, kept)
    ignored = source.labels.objects.ignored
    draft.tally.decide(OBJECTS, USED, (~ignored).sum())
    draft.tally.decide(OBJECTS, IGNORED, ignored.sum())
    draft.tally.check()
    return source


def _refuse_faults(draft: Draft, remedy: str) -> None:
    if not (faults := list(draft.faults)):
        return
    if any(photo.fate == FAULTY and photo.folder and not photo.file for photo in draft.photos):
        option = argument(draft.images_argument)
        remedy += f" If the photos are in another folder, name it with {option}."
    raise Fddb360Error(
        f"the source has {counted(len(faults), 'fault')}:\n{some_of(faults, 20)}", remedy
    )


def _check_counts(draft: Draft) -> np.ndarray:
    """Apply the limits, leave out splits with no objects, and return each photo's count of them."""
    if len(draft.classes) > limits.CLASSES:
        raise Fddb360Error(f"{draft.top}: more classes than the limit of {limits.CLASSES:,}")
    counts = np.bincount(draft.objects["photo"] + 1, minlength=len(draft.photos) + 1)[1:]
    for position in np.flatnonzero(counts > limits.OBJECTS_PER_PHOTO).tolist():
        cause = f"more objects than the limit of {limits.OBJECTS_PER_PHOTO:,}"
        draft.photo_fault(draft.photos[position], cause)
    pairs = zip(draft.photos, counts.tolist(), strict=True)
    splits = {photo.split for photo, count in pairs if count or photo.fate == FAULTY}
    for photo in draft.photos:
        if photo.split not in splits:  # a test set whose labels are withheld is no background
            photo.fate = f"the split {photo.split or 'train'} has no labels"
    return counts


def _box_format(draft: Draft, records: np.ndarray) -> str:
    """The format's own layout, unless another fits far better; with none, the one that fits."""
    objects, extents = draft.objects, records["extent"]
    telling = (extents[:, 0] > 0)[objects["photo"]] & objects["box"].any(axis=1)
    rows = np.flatnonzero(telling & ~objects["derived"])
    if draft.box_format or not len(rows):
        return draft.box_format or "xywh"
    objects = objects[rows[:: len(rows) // _SAMPLE + 1]]
    owners = objects["photo"]
    extents, sideways = extents[owners], is_sideways(records["orientation"][owners])
    fits = {
        name: np.mean(fits_in(boxes, extents) | sideways & fits_in(boxes, extents[:, ::-1]))
        for name, boxes in readings(objects["box"], extents).items()
    }
    ordinary = [name for name in fits if fits[name] >= _ORDINARY]

    if len(draft.box_formats) == 1:
        (own,) = draft.box_formats
        misfits = (1 - fits.get(own, 0)) * len(objects)
        if own in fits and (misfits < max(0.3 * len(objects), 5) or not ordinary):
            return own
        doubt, ordinary = f"its boxes do not fit the photos as {own}", [*ordinary, own]
    elif len(ordinary) == 1:
        draft.tally.settled.append(f"Boxes are read as {ordinary[0]}, which alone fits the photos.")
        return ordinary[0]
    else:
        doubt = "it does not say how its boxes are written, and their numbers do not tell"
    option = draft.box_format_argument
    choices = (f"\n  {argument(option, name)}: {BOX_FORMATS[name]}" for name in ordinary or fits)
    raise Fddb360Error(
        f"{draft.photos[owners[0]].where}: {doubt}; the first is {objects['box'][0].tolist()}",
        f"Say which they are:{''.join(choices)}",
    )


def _check_objects(draft: Draft, objects: np.ndarray, extents: np.ndarray) -> np.ndarray:
    """Note each object's faults, and flag those with area. For pixels, trim boxes to the photo."""
    finite = (abs(objects["box"]) < LARGEST).all(axis=1)
    low, sides = np.hsplit(np.where(np.c_[finite], objects["box"], 0), 2)
    high, is_solid = low + sides, (sides > 0).all(axis=1)
    # A box that only touches the edge from outside was cut to nothing there.
    outside = ((low > extents * 1.01) | (high < extents * -0.01)).any(axis=1)
    # A moved object's box follows its polygons, so those in other units would lose the object.
    slack = sides.max(axis=1, keepdims=True) / 2 + 3
    probes, masked = objects["probe"], objects["masked"]
    far = ~masked & ((probes < low - slack) | (probes > high + slack)).any(axis=1)
    in_shares = ~masked & ((probes > 0) & (probes < 1)).all(axis=1) & (low > 3).any(axis=1)
    misfit = masked & (probes != extents).any(axis=1)
    unknown = ~np.isin(objects["class_id"], list(draft.classes))
    causes = {
        f"class {{class_id}} is not among the {len(draft.classes)} declared": unknown,
        "the box {box} is not four finite numbers": ~finite,
        "the box {box} has a negative width or height": (sides < 0).any(axis=1),
        "the box {box} lies outside its photo": outside & is_solid & ~objects["ignored"],
        "its polygon starts far from its box, {box}": far & is_solid & ~in_shares,
        "its polygon or keypoints run from 0 to 1, but its box {box} is in pixels": in_shares,
        "the mask has {probe[0]:g} × {probe[1]:g} pixels, which is not its photo's size": misfit,
        "its {keypoints} numbers do not fit its class's keypoints": _misposed(draft, objects),
    }
    for cause, bad in causes.items():
        for entry in objects[bad & extents.all(axis=1)]:
            fields = {n: entry[n].round(4).tolist() for n in _SHOWN}
            draft.object_fault(draft.photos[entry["photo"]], entry["place"], cause.format(**fields))

    inner_low, inner_high = low.clip(0, extents), high.clip(0, extents)
    has_area = (inner_high > inner_low).all(axis=1)
    past = has_area & ((low < 0) | (high > extents * (1 + 1e-9))).any(axis=1)
    draft.tally.notes["Boxes past the photo's edge"] += int(past.sum())
    if draft.for_pixels:
        objects["box"][past] = np.hstack([inner_low, inner_high - inner_low])[past]
    return has_area


def _misposed(draft: Draft, objects: np.ndarray) -> np.ndarray:
    """Flag objects with another count of keypoints than their class, or its first object, has."""
    lengths, wrong = objects["keypoints"], np.zeros(len(objects), bool)
    for class_id in np.unique(objects["class_id"][lengths > 0]).tolist():
        own = (objects["class_id"] == class_id) & (lengths > 0)
        names = draft.keypoints.setdefault(class_id, [*map(str, range(lengths[own][0] // 3))])
        wrong |= own & (lengths != 3 * len(names))
    return wrong
