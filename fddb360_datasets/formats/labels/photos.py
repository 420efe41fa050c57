"""Checking a draft's photos, and working out which pixels their labels are measured in."""

from collections import defaultdict
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from tqdm import tqdm

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.images import QUARTER_TURNS, Header, read_header, reduction_for
from fddb360_datasets.formats.labels.draft import Draft, Photo
from fddb360_datasets.formats.labels.finder import folded, inner_path, without_suffix
from fddb360_datasets.formats.labels.folders import PHOTO_SUFFIXES
from fddb360_datasets.formats.labels.tally import PHOTOS, USED
from fddb360_datasets.pools import Map, on_threads

BATCH = 500  # photos in one task of `map_photos`
_REMOTE_THREADS = 16
_RECORD = [
    ("size", "2i4"),  # when it is upright; zero unless it has passed its check
    ("orientation", "i1"),
    ("bytes", "i8"),
    ("sha256", "V32"),  # of its file, if it is read for its pixels
    ("turn", "i1"),  # the EXIF orientation by which its labels are turned
    ("extent", "2f8"),  # its width and height in its labels' units, before that turn
    ("reduction", "i4"),  # by which its sides are divided on reading
    ("scale", "2f8"),  # from its labels' units to the pixels that are read
    ("id", "i4"),  # as a sample
    ("split", "i4"),  # a place in the source's `split_names`, or -1 once it is left out
]


def match_files(draft: Draft) -> None:
    """Settle the files that are listed twice, and count the photos that are not listed."""
    listed: dict[str, dict[str, Photo]] = defaultdict(dict)  # by folder and name
    for photo in sorted(draft.photos, key=lambda photo: not draft.asked_for(photo.split)):
        if photo.file:
            inner, _, name = photo.file.rpartition("/")
            first = listed[f"{photo.folder}/{inner}".rstrip("/")].setdefault(name, photo)
            if first is not photo:
                _settle_repeat(draft, first, photo)
    holders = {photo.folder for photo in draft.photos if photo.file}
    for folder in {*draft.walked, *(each for each in holders if hasattr(each, "parts"))}:
        names = draft.folders.files_under(folder, PHOTO_SUFFIXES, deep=False)
        unnamed = len(set(names).difference(listed[str(folder).rstrip("/")]))
        draft.tally.find(PHOTOS, unnamed)
        draft.tally.decide(PHOTOS, "not named by the labels that were read", unnamed)


def _settle_repeat(draft: Draft, first: Photo, again: Photo) -> None:
    """Decide between two photos that lead to one file: it is a repeat, or else a fault."""
    one, other = (f"/{folded(without_suffix(inner_path(each.name)))}" for each in (first, again))
    cause = None
    if first.split == again.split and first.where != again.where:
        cause = f"{first.where} and {again.where} both label {again.file}"
    elif not (one.endswith(other) or other.endswith(one)):
        cause = f"{first} and {again} both lead to the file {again.file}"
    if cause:
        draft.photo_fault(first, cause)
        draft.photo_fault(again, cause)
    elif first.split != again.split:  # it would leak from one into the other
        again.fate = f"listed in {again.split}, and already in {first.split}"
    else:
        draft.tally.notes["Photos that one split lists again"] += 1


def check_photos(draft: Draft, counts: np.ndarray, map_photos: Map) -> np.ndarray:
    """A record for each photo. One that is missing, damaged or of another size is a fault.

    `counts` has each one's number of objects. A last, empty record serves objects of the photo −1.
    """
    files = [(each.folder, each.file) for each in draft.photos if each.fate == USED and each.file]
    tasks = [files[start : start + BATCH] for start in range(0, len(files), BATCH)]
    read = chain.from_iterable(map_photos(partial(_headers, draft.for_pixels), tasks))
    records = np.zeros(len(draft.photos) + 1, _RECORD)
    headers = records[["size", "orientation", "bytes", "sha256", "turn"]]
    for position, photo in enumerate(tqdm(draft.photos, desc="Checking", unit="photo", delay=2)):
        if photo.fate != USED:
            continue
        header = next(read) if photo.file else f"the photo {photo} is not in {photo.folder}"
        if isinstance(header, str) and photo.size and not (draft.for_pixels or draft.images):
            header = Header(photo.size[0], photo.size[1], orientation=1, length=0)
        if isinstance(header, str):
            draft.photo_fault(photo, header)
            continue
        upright = header[:2]
        stored = upright[::-1] if header.orientation in QUARTER_TURNS else upright
        if photo.size is None or photo.size in (upright, stored):
            headers[position] = upright, *header[2:], 1
        else:
            cause = "the labels are for {} × {} pixels, but {} has {} × {}"
            draft.photo_fault(photo, cause.format(*photo.size, photo, *upright))

    _settle_rotation(draft, records, counts)
    sizes = records["size"]
    extents = np.where(is_sideways(records["turn"])[:, None], sizes[:, ::-1], sizes)
    records["extent"] = extents.clip(max=1) if draft.relative else extents
    records["reduction"] = reduction_for(sizes) if draft.for_pixels else 1
    records["scale"] = (sizes if draft.relative else 1) / records["reduction"][:, None]
    return records


def _headers(whole: bool, batch: list[tuple[Any, str]]) -> list[Header | str]:
    """Each photo's header, or its fault. This can run on any worker that sees the files."""

    def header(file: Any) -> Header | str:
        try:
            return read_header(file, str(file), whole)
        except Fddb360Error as error:
            return error.cause

    threads = _REMOTE_THREADS if getattr(batch[0][0], "protocol", "") else 1
    with on_threads(threads, 4 * threads) as mapped:
        return list(mapped(header, (folder.joinpath(name) for folder, name in batch)))


def is_sideways(orientations: np.ndarray) -> np.ndarray:
    return np.isin(orientations, QUARTER_TURNS)


def _settle_rotation(draft: Draft, records: np.ndarray, counts: np.ndarray) -> None:
    """Give each photo its `turn`: whether it was labelled before its EXIF rotation, or after.

    Its stated size tells. Where that cannot, the source's other photos do, if they agree.
    """
    before, doubtful = set(), []
    for position in np.flatnonzero(records["orientation"] > 1).tolist():
        record, stated = records[position], draft.photos[position].size
        if stated and stated[0] != stated[1] and record["orientation"] in QUARTER_TURNS:
            record["turn"] = 1 if stated[0] == record["size"][0] else record["orientation"]
            before.add(record["turn"] > 1)
        elif counts[position]:
            doubtful.append(position)
    if any(before):
        records["turn"][doubtful] = records["orientation"][doubtful]
    for position in doubtful if len(before) > 1 else ():
        draft.photo_fault(
            photo := draft.photos[position],
            f"the size of {photo} does not tell whether it was labelled before or after its "
            "EXIF rotation, and the source has photos of both kinds",
        )
    if doubtful:
        way = "before their rotation, as the others were" if any(before) else "upright"
        draft.tally.settled.append(
            f"Photos with an EXIF rotation and no size to tell by are taken as labelled {way}."
        )
    turned = int((records["turn"] > 1).sum())
    draft.tally.notes["Photos labelled before their EXIF rotation"] += turned


def check_rotation(draft: Draft, records: np.ndarray) -> None:
    """Boxes that fit a photo only the other way round show that its stated size is wrong.

    Then so may be those of the photos that are read in the same way, though their boxes fit.
    """
    objects = draft.objects[is_sideways(records["orientation"])[draft.objects["photo"]]]
    boxes, owners, extents = objects["box"], objects["photo"], records["extent"]
    as_read, swapped = fits_in(boxes, extents[owners]), fits_in(boxes, extents[owners, ::-1])
    misfits = set(np.setdiff1d(owners[~as_read], owners[~swapped]).tolist())
    wrong_ways = {records["turn"][position] > 1 for position in misfits}
    for position in np.unique(owners).tolist():
        photo = draft.photos[position]
        if position in misfits:
            size = "{:g} × {:g}".format(*extents[position])
            draft.photo_fault(
                photo,
                f"{photo} has an EXIF rotation, and its boxes do not fit {size} pixels but the "
                "other way round; state the size that they were drawn in",
            )
        elif (records["turn"][position] > 1) in wrong_ways:
            draft.photo_fault(photo, f"{photo} has an EXIF rotation too, so its boxes are in doubt")


def fits_in(boxes: np.ndarray, extents: np.ndarray) -> np.ndarray:
    """Whether each box lies in its photo, give or take two pixels and 2% of the side."""
    low, sides, slack = boxes[:, :2], boxes[:, 2:], 2 + 0.02 * extents
    return ((sides >= 0) & (low >= -slack) & (low + sides <= extents + slack)).all(axis=1)
