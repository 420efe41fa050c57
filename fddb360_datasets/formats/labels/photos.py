"""Checking a draft's photos, and working out which pixels their labels are measured in."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from tqdm import tqdm

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.images import Header, read_header
from fddb360_datasets.formats.labels.draft import Draft, Photo
from fddb360_datasets.formats.labels.finder import folded, inner_path, without_suffix
from fddb360_datasets.formats.labels.tally import USED
from fddb360_datasets.pools import on_threads

MapPhotos = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
_BATCH = 500  # photos in one task of `map_photos`
_REMOTE_THREADS = 16


def check_photos(draft: Draft, map_photos: MapPhotos | None) -> None:
    """Give each photo its header. One that is missing, damaged or of another size gets a fault."""
    _check_namesakes(draft)
    photos = [photo for photo in draft.photos if photo.fate == USED]
    files = [(photo.folder, photo.file) for photo in photos if photo.file]
    batches = [files[start : start + _BATCH] for start in range(0, len(files), _BATCH)]
    headers = chain.from_iterable((map_photos or map)(partial(_headers, draft.for_pixels), batches))
    for photo in tqdm(photos, desc="Checking", unit="photo", delay=2):
        header = next(headers) if photo.file else f"the photo {photo} is not in {photo.folder}"
        if isinstance(header, str) and photo.size and not (draft.for_pixels or draft.images):
            header = Header(photo.size[0], photo.size[1], orientation=1, length=0)
        if isinstance(header, str):
            draft.photo_fault(photo, header)
        elif photo.size in (None, header.upright) or photo.size == header.stored:
            photo.header = header
        else:
            cause = "the labels are for {} × {} pixels, but {} has {} × {}"
            draft.photo_fault(photo, cause.format(*photo.size, photo, *header.upright))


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


def _check_namesakes(draft: Draft) -> None:
    """One file is not both `cam1/0.jpg` and `cam2/0.jpg`, and has one label file in a split."""
    first: dict[str, Photo] = {}
    for photo in draft.photos:
        other = first.setdefault(path, photo) if (path := photo.path) else photo
        if other.split == photo.split and other.where != photo.where:
            cause = f"{other.where} and {photo.where} both label {photo.file}"
        elif other.name != photo.name and not _may_be_one(other.name, photo.name):
            cause = f"{other} and {photo} both lead to the file {photo.file}"
        else:
            continue
        draft.photo_fault(other, cause)
        draft.photo_fault(photo, cause)


def _may_be_one(*names: str) -> bool:
    one, other = (f"/{folded(without_suffix(inner_path(name)))}" for name in names)
    return one.endswith(other) or other.endswith(one)


def settle_rotation(draft: Draft, counts: np.ndarray) -> None:
    """Decide whether each photo with an EXIF rotation was labelled before it or after.

    Its stated size tells. Where that cannot, the source's other photos do, if they agree.
    `counts` has each photo's number of objects.
    """
    before, doubtful = set(), []
    for position, photo in enumerate(draft.photos):
        if not (header := photo.header) or header.orientation == 1:
            continue
        if photo.size and header.stored != header.upright:
            photo.turn = header.orientation if photo.size == header.stored else 1
            before.add(photo.turn > 1)
        elif counts[position]:
            doubtful.append((photo, header.orientation))
    for photo, orientation in doubtful:
        photo.turn = orientation if any(before) else 1
        if len(before) > 1:
            draft.photo_fault(
                photo,
                f"the size of {photo} does not tell whether it was labelled before or after its "
                "EXIF rotation, and the source has photos of both kinds",
            )
    if doubtful:
        way = "before their rotation, as the others were" if any(before) else "upright"
        draft.tally.settled.append(
            f"Photos with an EXIF rotation and no size to tell by are taken as labelled {way}."
        )
    turned = sum(photo.turn > 1 for photo in draft.photos)
    draft.tally.notes["Photos labelled before their EXIF rotation"] += turned


def check_rotation(draft: Draft, extents: np.ndarray) -> None:
    """Boxes that fit a photo only the other way round show that its stated size is wrong.

    Then so may be those of the photos that are read in the same way, though their boxes fit.
    """
    sideways = [n for n, p in enumerate(draft.photos) if p.header and p.header.is_sideways]
    objects = draft.objects[np.isin(draft.objects["photo"], sideways)]
    boxes, owners = objects["box"], objects["photo"]
    as_read, swapped = fits_in(boxes, extents[owners]), fits_in(boxes, extents[owners, ::-1])
    misfits = set(np.setdiff1d(owners[~as_read], owners[~swapped]).tolist())
    wrong_ways = {draft.photos[position].turn > 1 for position in misfits}
    for position in np.unique(owners).tolist():
        photo = draft.photos[position]
        if position in misfits:
            size = "{:g} × {:g}".format(*extents[position])
            draft.photo_fault(
                photo,
                f"{photo} has an EXIF rotation, and its boxes do not fit {size} pixels but the "
                "other way round; state the size that they were drawn in",
            )
        elif (photo.turn > 1) in wrong_ways:
            draft.photo_fault(photo, f"{photo} has an EXIF rotation too, so its boxes are in doubt")


def fits_in(boxes: np.ndarray, extents: np.ndarray) -> np.ndarray:
    """Whether each box lies in its photo, give or take two pixels and 2% of the side."""
    low, sides, slack = boxes[:, :2], boxes[:, 2:], 2 + 0.02 * extents
    return ((sides >= 0) & (low >= -slack) & (low + sides <= extents + slack)).all(axis=1)
