"""Stage 1: reading detections, and placing them on the images being scored."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.box_formats import BOX_FORMATS, ELLIPSE
from fddb360_datasets.formats.detections.listing import Listing
from fddb360_datasets.formats.detections.sources import Source, read_listing
from fddb360_datasets.formats.resizing import (
    Resizing,
    boxes_in_image,
    ellipses_in_image,
    parse_resizing,
)
from fddb360_datasets.scoring.names import OUTSIDE, name_key
from fddb360_datasets.scoring.regions import Shapes, corners, first_bad_shape
from fddb360_datasets.scoring.truth import Truth

UNKNOWN = -2  # an id that no image has; the diagnosis may explain it
_ID = re.compile(r"(\d{1,18})(\.0)?")
_ROWS_A_STEP = 2**16


class Detections(NamedTuple):
    """Ordered by image, and within an image as they were given."""

    image: np.ndarray  # index into the truth's images
    shapes: np.ndarray  # as `Shapes.rows`
    scores: np.ndarray
    unlisted_images: int  # being scored, but never named
    outside_images: int  # named, but not being scored
    outside_detections: int
    classes: np.ndarray | None = None  # places in the truth's `classes`

    @property
    def as_shapes(self) -> Shapes:
        return Shapes(self.image, self.shapes, self.classes)

    @property
    def images_with_detections(self) -> int:
        return int(np.count_nonzero(np.bincount(self.image)))

    def repeats(self) -> int:
        """Rows that equal another. A 64-bit hash stands for each, as sorting rows is slow."""
        hashes = self.image.astype(np.uint64)
        classes = () if self.classes is None else (self.classes,)
        for column in (*self.shapes.T, self.scores, *classes):
            hashes = (hashes ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> np.uint64(32)
        return int(np.count_nonzero(np.diff(np.sort(hashes)) == 0))


@dataclass(frozen=True, eq=False)
class Reading:
    """A source as it was given, and how the caller said to read it."""

    truth: Truth
    listing: Listing
    image_of_name: np.ndarray  # for each of the listing's names: an index, OUTSIDE or UNKNOWN
    named_format: str | None
    resized_to: int | str | None
    resizing: Resizing | None

    @property
    def box_format(self) -> str:
        return self.named_format or self.listing.box_format

    @cached_property
    def image_of_row(self) -> np.ndarray:
        return self.image_of_name[self.listing.name_of_row]

    @cached_property
    def listed(self) -> np.ndarray:
        """Whether the source names each of the truth's images."""
        images = self.image_of_name[self.image_of_name >= 0]
        return np.bincount(images, minlength=len(self.truth.names)) > 0

    @cached_property
    def scored_rows(self) -> np.ndarray:
        """The listing's row of each of `detections`."""
        outside = np.count_nonzero(self.image_of_row < 0)
        return np.argsort(self.image_of_row, kind="stable")[outside:]

    @cached_property
    def detections(self) -> Detections:
        """Those on the truth's images, in its pixels. A shape that cannot be drawn is refused."""
        listing, truth, rows = self.listing, self.truth, self.scored_rows
        image, outside = self.image_of_row[rows], len(listing.rows) - len(rows)
        if self.box_format == ELLIPSE:
            shapes = listing.rows[rows, :5]
            if self.resizing:
                shapes = ellipses_in_image(shapes, truth.sizes[image], self.resizing)
        else:
            shapes = np.empty((len(rows), 4))
            for start in range(0, len(rows), _ROWS_A_STEP):  # so that copies stay small
                step = slice(start, start + _ROWS_A_STEP)
                boxes, sizes = listing.rows[rows[step], :4], truth.sizes[image[step]]
                shapes[step] = boxes_in_image(boxes, self.box_format, sizes, self.resizing)
        if fault := first_bad_shape(shapes):
            raise Fddb360Error(f"{listing.place_of_row(int(rows[fault[0]]))}: {fault[1]}")
        if truth.protocol == "rotated":
            shapes = corners(shapes) if listing.rotated is None else self._rotated(listing.rotated)
        unlisted, others = int((~self.listed).sum()), int((self.image_of_name < 0).sum())
        return Detections(image, shapes, listing.rows[:, -1][rows], unlisted, others, outside)

    def _rotated(self, given: np.ndarray) -> np.ndarray:
        rows = self.scored_rows
        boxes = given[rows]
        if boxes.shape[1] == 8:
            return boxes * np.tile(self.truth.sizes[self.image_of_row[rows]], 4)
        if (bad := (boxes[:, 2:4] < 0).any(axis=1) | ~np.isfinite(boxes).all(axis=1)).any():
            raise Fddb360Error(
                f"{self.listing.place_of_row(int(rows[bad.argmax()]))}: the rotated box has a "
                "negative side, or a number that is not finite"
            )
        if not self.resizing:
            return corners(boxes)
        scale, offset = self.resizing.transform(self.truth.sizes[self.image_of_row[rows]])
        return (corners(boxes) - np.tile(offset, 4)) / np.tile(scale, 4)


def read(
    source: Source, truth: Truth, box_format: str | None, resized_to: int | str | None
) -> Reading:
    """Read a source, and refuse what is wrong with it under any reading of its numbers."""
    if box_format is not None and box_format not in BOX_FORMATS:
        raise Fddb360Error(
            f"{argument('box_format')} takes {', '.join(BOX_FORMATS)}; not {box_format!r}"
        )
    resizing = parse_resizing(resized_to, argument("resized_to"))
    listing = read_listing(source, box_format)
    if not listing.names:
        raise Fddb360Error(f"{listing.source}: names no image, so there is nothing to score")
    if box_format == ELLIPSE and listing.rows.shape[1] != 6:
        raise Fddb360Error(f"{listing.source}: only FDDB's text format can hold ellipses")
    if truth.protocol == "rotated" and box_format == ELLIPSE:
        raise Fddb360Error(f"to score ellipses, pass {argument('protocol', 'upright')}")
    if listing.rotated is not None and box_format not in (None, "xywh"):
        raise Fddb360Error(
            f"{listing.source}: rotated boxes have one format; leave out {argument('box_format')}"
        )
    if listing.rotated is not None and listing.rotated.shape[1] == 8 and resizing:
        raise Fddb360Error(
            f"{listing.source}: YOLO's rotated boxes are in shares of the image's own size; "
            f"leave out {argument('resized_to')}"
        )
    if not truth.subset_of:
        listing.check_complete(f", or name the images that it reached with {argument('images')}")
    listing.check_finite()
    if not truth.classes:
        listing.check_one_class()

    exact: Mapping[Any, int] = truth.index.exact
    images: list[Any] = list(map(exact.get, listing.names))
    if truth.own_labels and (settled := _ids_or_names(listing, truth)):
        images = settled
    elif None in images or truth.text_ids:
        listing = listing._replace(names=[_name_or_id(name, truth) for name in listing.names])
        images = [_find_image(listing, place, truth) for place in range(len(images))]
    reading = Reading(truth, listing, np.array(images, np.int64), box_format, resized_to, resizing)
    _check_each_image_once(reading)
    counts = np.bincount(reading.image_of_row[reading.image_of_row >= 0], minlength=1)
    if counts.max() > limits.DETECTIONS_PER_IMAGE:
        raise Fddb360Error(
            f"{listing.source}: {truth.names[counts.argmax()]!r} has {counts.max():,} detections, "
            f"more than the limit of {limits.DETECTIONS_PER_IMAGE:,} an image"
        )
    return reading


def _ids_or_names(listing: Listing, truth: Truth) -> list[Any] | None:
    """Where one image's id is another's name, all keys are read one way. Else None."""
    keys, are_names = listing.names, listing.image_numbers == "names"
    by_id: list[Any] = [truth.image_of_id.get(str(key)) for key in keys]
    by_name: list[Any] = [
        _numbered(key, truth) if isinstance(key, int) else truth.index.find(key) for key in keys
    ]
    if are_names:  # a spreadsheet drops a name's leading zeros
        by_name = [
            _numbered(key, truth) if image is None else image
            for key, image in zip(keys, by_name, strict=True)
        ]
        if None not in by_name:
            return by_name
    clashes = (at for at, pair in enumerate(zip(by_id, by_name, strict=True)) if None not in pair)
    if (clash := next((at for at in clashes if by_id[at] != by_name[at]), None)) is None:
        return None
    outside = [truth.find(key) == OUTSIDE for key in keys]
    by_id, by_name = (
        [
            (OUTSIDE if out else UNKNOWN) if i is None else i
            for i, out in zip(way, outside, strict=True)
        ]
        for way in (by_id, by_name)
    )
    if are_names:
        return by_name
    if isinstance(keys[clash], int):
        return by_id
    if by_id.count(UNKNOWN) == by_name.count(UNKNOWN):
        raise Fddb360Error(
            f"{listing.place_of_name(clash)}: {keys[clash]!r} is the name of one image and the id "
            "of another. Write names with their extension, or ids as numbers in COCO results"
        )
    return min(by_id, by_name, key=lambda way: way.count(UNKNOWN))


def _numbered(key: str | int, truth: Truth) -> int | None:
    digits = _ID.fullmatch(str(key))
    return truth.numbered.get(int(digits[1])) if digits else None


def _name_or_id(given: str | int, truth: Truth) -> str | int:
    """Digits are an id, unless an image has them as its name."""
    if isinstance(given, str) and truth.image_ids is not None:
        digits = _ID.fullmatch(given)
        if digits and truth.find(given) is None:
            return int(digits[1])
    return given


def _find_image(listing: Listing, place: int, truth: Truth) -> int:
    given = listing.names[place]
    image = truth.find(given)
    if image is None and isinstance(given, str):
        raise Fddb360Error(
            f"{listing.place_of_name(place)}: unknown image {given!r:.200}: "
            f"{truth.index.why_unknown(given)}"
        )
    return UNKNOWN if image is None else image


def _check_each_image_once(reading: Reading) -> None:
    """An image in two files, or under two folders, would have each detection counted twice."""
    listing, found = reading.listing, reading.image_of_name
    for image in np.flatnonzero(np.bincount(found[found >= 0]) > 1):
        places = np.flatnonzero(found == image).tolist()
        if listing.names_once or len({name_key(str(listing.names[at])) for at in places}) > 1:
            first, second = map(listing.place_of_name, places[:2])
            raise Fddb360Error(
                f"{second}: {reading.truth.names[image]!r} is listed twice; it was first at {first}"
            )
