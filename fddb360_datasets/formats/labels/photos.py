"""Checking a draft's photos, and working out which pixels their labels are measured in."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from tqdm import tqdm

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.images import (
    QUARTER_TURNS,
    Header,
    Readable,
    read_header,
    reduction_for,
    upright_points,
)
from fddb360_datasets.formats.labels.draft import Draft, Photo
from fddb360_datasets.formats.labels.finder import folded, inner_path, without_suffix
from fddb360_datasets.formats.labels.tally import USED
from fddb360_datasets.pools import map_ahead

MapPhotos = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
_REMOTE_THREADS = 16


@dataclass
class Frames:
    """For each photo, how its labels' units become the pixels that are read.

    Attributes:
        upright: N × 2, its width and height as a viewer shows it; zeros if it was not read.
        stored: N × 2, those of its stored pixels.
        orientation: Its EXIF orientation.
        stated: N × 2, the size that its labels state; zeros if they state none.
        bytes: Its file's length.
        reduction: The power of two by which its sides are divided on reading.
        on_stored: Whether its labels are for its stored pixels, and must be turned with them.
        relative: Whether all labels run from 0 to 1.
    """

    upright: np.ndarray
    stored: np.ndarray
    orientation: np.ndarray
    stated: np.ndarray
    bytes: np.ndarray
    reduction: np.ndarray
    on_stored: np.ndarray
    relative: bool

    @property
    def extents(self) -> np.ndarray:
        """N × 2: each photo's width and height in its labels' own units."""
        if self.relative:
            return np.ones(self.upright.shape)
        return np.where(self.on_stored[:, None], self.stored, self.upright).astype(float)

    @property
    def sizes(self) -> np.ndarray:
        """N × 2: each photo's width and height when it is read."""
        return -(-self.upright // self.reduction[:, None])

    @cached_property
    def scales(self) -> np.ndarray:
        """N × 2: what takes labels that are upright to those sizes."""
        units = self.upright if self.relative else np.ones(self.upright.shape)
        return units / self.reduction[:, None]

    @property
    def changed(self) -> np.ndarray:
        """Whether each photo's labels need `to_pixels`."""
        return self.on_stored | (self.reduction > 1) | self.relative

    def to_pixels(self, points: np.ndarray, photos: np.ndarray) -> np.ndarray:
        """Where M × 2 points of the labels, each in one of M photos, lie in the pixels."""
        points, turns = points.astype(float), self.orientation[photos] * self.on_stored[photos]
        for turn in np.unique(turns[turns > 1]).tolist():
            chosen = turns == turn
            points[chosen] = upright_points(points[chosen], turn, self.stored[photos[chosen]])
        return points * self.scales[photos]


def checked_frames(draft: Draft, map_photos: MapPhotos | None) -> Frames:
    """Read each photo's header. One that is missing, damaged or of another size gets a fault."""
    _check_namesakes(draft)
    count, for_pixels = len(draft.photos), draft.request.for_pixels
    headers = np.zeros((count, len(Header._fields)), np.int64)
    for position, header in _headers(draft, map_photos):
        if isinstance(header, str):
            draft.photo_fault(position, header)
        else:
            headers[position] = header
    upright, orientation, lengths = headers[:, :2], headers[:, 2], headers[:, 3]
    stated = np.array([photo.size or (0, 0) for photo in draft.photos], np.int64).reshape(-1, 2)
    stored = np.where(np.isin(orientation, QUARTER_TURNS)[:, None], upright[:, ::-1], upright)
    as_upright, as_stored = ((stated == size).all(axis=1) for size in (upright, stored))
    wrong = stated.all(axis=1) & upright.all(axis=1) & ~as_upright & ~as_stored
    for position in np.flatnonzero(wrong).tolist():
        said, real = ("{} × {}".format(*each[position]) for each in (stated, upright))
        name = draft.photos[position]
        draft.photo_fault(position, f"the labels are for {said} pixels, but {name} has {real}")
    upright[wrong], stored[wrong], orientation[wrong] = 0, 0, 0
    reduction = reduction_for(upright) if for_pixels else np.ones(count, np.int64)
    on_stored = as_stored & ~as_upright
    return Frames(
        upright, stored, orientation, stated, lengths, reduction, on_stored, draft.relative
    )


def header_or_cause(file: Readable, whole: bool) -> Header | str:
    """The check of one photo's file. It can run on any worker that sees the file."""
    try:
        return read_header(file, str(file), whole)
    except Fddb360Error as error:
        return error.cause


def _headers(draft: Draft, map_photos: MapPhotos | None) -> Iterator[tuple[int, Header | str]]:
    """The position of each photo that is still in use, and its header or its fault."""
    photos = [
        (position, photo) for position, photo in enumerate(draft.photos) if photo.fate == USED
    ]
    files = (p.folder.joinpath(p.file) for _, p in photos if p.folder and p.file)
    if map_photos is None:
        is_remote = any(getattr(p, "protocol", "") for p in (draft.top, draft.request.images))
        map_photos = _map_on_threads if is_remote else map
    results = iter(map_photos(partial(header_or_cause, whole=draft.request.for_pixels), files))
    needs_files = draft.request.for_pixels or draft.request.images
    for position, photo in tqdm(photos, desc="Checking", unit="photo", delay=2):
        header: Header | str = (
            next(results) if photo.file else f"the photo {photo} is not in {photo.folder}"
        )
        if isinstance(header, str) and photo.size and not needs_files:
            header = Header(photo.size[0], photo.size[1], orientation=1, length=0)
        yield position, header


def _map_on_threads(check: Callable[[Any], Any], files: Iterable[Any]) -> Iterator[Any]:
    with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
        yield from map_ahead(pool, check, files, 4 * _REMOTE_THREADS)


def photo_path(photo: Photo) -> str | None:
    """What tells a photo's file from all others, if it has one."""
    return f"{photo.folder}/{photo.file}" if photo.file else None


def _check_namesakes(draft: Draft) -> None:
    """One file is not both `cam1/0.jpg` and `cam2/0.jpg`, and has one label file in a split."""
    first: dict[str, int] = {}
    for position, photo in enumerate(draft.photos):
        path = photo_path(photo)
        if path and (earlier := first.setdefault(path, position)) != position:
            other = draft.photos[earlier]
            if other.split == photo.split and other.where != photo.where:
                cause = f"{other.where} and {photo.where} both label {photo.file}"
            elif other.name != photo.name and not _may_be_one(other.name, photo.name):
                cause = f"{other} and {photo} both lead to the file {photo.file}"
            else:
                continue
            draft.photo_fault(earlier, cause)
            draft.photo_fault(position, cause)


def _may_be_one(*names: str) -> bool:
    one, other = (f"/{folded(without_suffix(inner_path(name)))}" for name in names)
    return one.endswith(other) or other.endswith(one)


def settle_rotation(draft: Draft, frames: Frames, rows: np.ndarray) -> None:
    """Decide whether each photo with an EXIF rotation was labelled before it or after.

    Its stated size tells. Where that cannot, the source's other photos do, if they agree.
    """
    turned = frames.orientation > 1
    if not turned.any():
        return
    boxes, owners = draft.boxes[rows], np.asarray(draft.owners)[rows]
    sideways = (frames.stored != frames.upright).any(axis=1)
    told = turned & sideways & frames.stated.all(axis=1)
    labelled = np.bincount(owners, minlength=len(turned)) > 0
    before, after = told & frames.on_stored, told & ~frames.on_stored
    if (doubtful := turned & ~told & labelled).any():
        if before.any() and after.any():
            for position in np.flatnonzero(doubtful).tolist():
                draft.photo_fault(
                    position,
                    f"the size of {draft.photos[position]} does not tell whether it was labelled "
                    "before or after its EXIF rotation, and the source has photos of both kinds",
                )
        frames.on_stored |= doubtful & before.any()
        way = "before their rotation, as the others were" if before.any() else "upright"
        draft.tally.settled.append(
            f"Photos with an EXIF rotation and no size to tell by are taken as labelled {way}."
        )
    draft.tally.notes["Photos labelled before their EXIF rotation"] += int(frames.on_stored.sum())
    if not frames.relative:
        _check_rotation(draft, frames, boxes[sideways[owners]], owners[sideways[owners]])


def _check_rotation(draft: Draft, frames: Frames, boxes: np.ndarray, owners: np.ndarray) -> None:
    """Boxes that fit a photo only the other way round show that its stated size is wrong.

    Then so may be those of the photos that are read in the same way, though their boxes fit.
    """
    sizes = frames.extents
    extents = sizes[owners]
    misfits = np.setdiff1d(
        owners[~fits_in(boxes, extents)], owners[~fits_in(boxes, extents[:, ::-1])]
    )
    for position in misfits.tolist():
        size = "{:g} × {:g}".format(*sizes[position])
        draft.photo_fault(
            position,
            f"{draft.photos[position]} has an EXIF rotation, and its boxes do not fit {size} "
            "pixels but the other way round; state the size that they were drawn in",
        )
    alike = np.isin(frames.on_stored[owners], frames.on_stored[misfits])
    for position in np.setdiff1d(owners[alike], misfits).tolist():
        cause = "has an EXIF rotation too, so its boxes are in doubt"
        draft.photo_fault(position, f"{draft.photos[position]} {cause}")


def fits_in(boxes: np.ndarray, extents: np.ndarray) -> np.ndarray:
    """Whether each box lies in its photo, give or take two pixels and 2% of the side."""
    low, sides, slack = boxes[:, :2], boxes[:, 2:], 2 + 0.02 * extents
    return ((sides >= 0) & (low >= -slack) & (low + sides <= extents + slack)).all(axis=1)
