"""Checking what a reader found, and placing it on the images being scored."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.scoring.box_formats import BOX_FORMATS, ELLIPSE
from fddb360_datasets.scoring.boxes import (
    ids_are_one_high,
    likelier_format,
    sample_of,
    score_comes_first,
    to_xywh,
)
from fddb360_datasets.scoring.names import OUTSIDE, name_key
from fddb360_datasets.scoring.readers.listing import Listing
from fddb360_datasets.scoring.truth import Truth

# OpenCV draws in 32-bit fixed point with 16 bits of fraction, and walks every row of an ellipse.
ELLIPSE_REACH = 16_000
_ROWS_A_STEP = 2**16


class Detections(NamedTuple):
    """Ordered by image, and within an image as they were given."""

    image: np.ndarray  # index into the truth's images
    shapes: np.ndarray  # N × 4 `x y w h`, or N × 5 `major minor angle x y`
    scores: np.ndarray
    unlisted_images: int  # being scored, but never named
    ignored_images: int  # named, but outside the split
    ignored_detections: int

    @property
    def images_with_detections(self) -> int:
        return int(np.count_nonzero(np.bincount(self.image)))

    def notes(self) -> list[str]:
        """What was left out, in words."""
        notes = []
        if self.unlisted_images:
            notes.append(
                f"Images left out, and scored as having no detection: {self.unlisted_images:,}"
            )
        if self.ignored_images:
            notes.append(
                f"Images outside the split, left out: {self.ignored_images:,} "
                f"(with {self.ignored_detections:,} detections)"
            )
        if repeats := self._repeats():
            notes.append(f"Detections that exactly repeat another, and are scored too: {repeats:,}")
        return notes

    def _repeats(self) -> int:
        """Counted on a 64-bit hash of each row, as sorting millions of whole rows is slow."""
        hashes = self.image.astype(np.uint64)
        for column in (*self.shapes.T, self.scores):
            hashes = (hashes ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> np.uint64(32)
        return int(np.count_nonzero(np.diff(np.sort(hashes)) == 0))


def place_detections(listing: Listing, truth: Truth, box_format: str | None) -> Detections:
    """With no `box_format`, the source's usual one holds, unless the boxes are plainly not."""
    check_finite(listing)
    image_of_name = _find_images(listing, truth)
    listed = np.zeros(len(truth.names), bool)
    listed[image_of_name[image_of_name != OUTSIDE]] = True
    _check_folds(listing, truth, listed, image_of_name)

    image = image_of_name[listing.name_of_row]
    ignored = int(np.count_nonzero(image == OUTSIDE))
    rows = np.argsort(image, kind="stable")[ignored:]
    image, scores = image[rows], listing.rows[:, -1][rows]
    counts = np.bincount(image, minlength=1)
    if counts.max() > limits.DETECTIONS_PER_IMAGE:
        raise Fddb360Error(
            f"{listing.source}: {truth.names[counts.argmax()]!r} has {counts.max():,} detections, "
            f"more than the limit of {limits.DETECTIONS_PER_IMAGE:,} an image"
        )

    if box_format == ELLIPSE:
        shapes = listing.rows[rows, :5]
    else:
        if box_format is None and len(rows):
            _check_format(listing, rows, image, truth)
        shapes = np.empty((len(rows), 4))
        for start in range(0, len(rows), _ROWS_A_STEP):
            step = slice(start, start + _ROWS_A_STEP)
            boxes, sizes = listing.rows[rows[step], :4], truth.sizes[image[step]]
            shapes[step] = to_xywh(boxes, box_format or listing.box_format, sizes)
    if fault := first_bad_shape(shapes):
        raise Fddb360Error(f"{listing.place_of_row(int(rows[fault[0]]))}: {fault[1]}")
    if isinstance(listing.names[0], int) and len(rows):
        top = sample_of(scores, truth)
        if box_format != ELLIPSE and ids_are_one_high(shapes[top], image[top], truth):
            raise Fddb360Error(
                f"{listing.source}: the image ids seem to count from 1, but the dataset's count "
                "from 0. Use its image_id column, or the images' names."
            )
    unlisted, outside = np.count_nonzero(~listed), np.count_nonzero(image_of_name == OUTSIDE)
    return Detections(image, shapes, scores, int(unlisted), int(outside), ignored)


def check_finite(listing: Listing) -> None:
    if not np.isfinite(listing.rows).all():
        row = int(np.isfinite(listing.rows).all(axis=1).argmin())
        raise Fddb360Error(
            f"{listing.place_of_row(row)}: expected finite numbers, "
            f"but found {listing.rows[row].tolist()}"
        )


def first_bad_shape(shapes: np.ndarray) -> tuple[int, str] | None:
    """The first box or ellipse that cannot be drawn, and why."""
    if shapes.shape[1] == 4:
        faults = {
            "the box's width or height is negative": shapes[:, 2:] < 0,
            "the box is too large to work with": ~np.isfinite(shapes),
        }
    else:
        faults = {
            "the ellipse has a negative radius": shapes[:, :2] < 0,
            f"the ellipse has a number past the limit of {ELLIPSE_REACH:,}": (
                np.abs(shapes) > ELLIPSE_REACH
            ),
        }
    for fault, bad in faults.items():
        if bad.any():
            return int(bad.any(axis=1).argmax()), fault
    return None


def _find_images(listing: Listing, truth: Truth) -> np.ndarray:
    """For each name, the index of its image, or OUTSIDE."""
    exact: Mapping[Any, int] = truth.index.exact
    images = list(map(exact.get, listing.names))
    if None in images:
        images = [_find_image(listing, place, truth) for place in range(len(images))]
    found = np.array(images, np.int64)

    # An image in two files, or under two folders, would have each detection counted twice.
    for image in np.flatnonzero(np.bincount(found[found != OUTSIDE]) > 1):
        places = np.flatnonzero(found == image).tolist()
        if listing.names_once or len({name_key(str(listing.names[at])) for at in places}) > 1:
            first, second = map(listing.place_of_name, places[:2])
            raise Fddb360Error(
                f"{second}: {truth.names[image]!r} is listed twice; it was first at {first}"
            )
    return found


def _find_image(listing: Listing, place: int, truth: Truth) -> int:
    given = listing.names[place]
    name = truth.name_of_id(given) if isinstance(given, int) else given
    image = truth.index.find(str(given) if name is None else name)
    if image is None:
        why = (
            "use the dataset's own ids, as the COCO export has them, or the images' names"
            if name is None
            else truth.index.why_unknown(name)
        )
        raise Fddb360Error(f"{listing.place_of_name(place)}: unknown image {given!r:.200}: {why}")
    return image


def _check_folds(listing: Listing, truth: Truth, listed: np.ndarray, images: np.ndarray) -> None:
    if not listing.names:
        raise Fddb360Error(f"{listing.source}: names no image, so there is nothing to score")
    if listed.all():
        return
    present = sorted(set(truth.folds[listed].tolist()))
    missing = sorted(set(truth.folds.tolist()) - {0, *present})
    if missing or not present:
        what = f"fold {', '.join(map(str, missing))}" if missing else "the images being scored"
        outside = [listing.names[place] for place in np.flatnonzero(images == OUTSIDE).tolist()]
        raise Fddb360Error(
            f"{listing.source}: has nothing for {what}. {truth.how_to_score(present, outside)}"
        )


def _check_format(listing: Listing, rows: np.ndarray, image: np.ndarray, truth: Truth) -> None:
    usual, first = listing.box_format, listing.rows[:, 0][rows]
    if 0 <= first.min() <= first.max() <= 1:
        top = sample_of(first, truth)
        if score_comes_first(listing.rows[rows[top]], image[top], usual, truth):
            raise Fddb360Error(
                f"{listing.source}: the score seems to stand before the box, and must follow it. "
                f"If it does follow, pass --box-format {usual}."
            )
    top = sample_of(listing.rows[:, -1][rows], truth)
    if likelier := likelier_format(listing.rows[rows[top], :4], image[top], usual, truth):
        raise Fddb360Error(
            f"{listing.source}: the boxes seem to be {BOX_FORMATS[likelier]}, where "
            f"{BOX_FORMATS[usual]} are expected. If so, pass --box-format {likelier} "
            f"(in Python, box_format={likelier!r}); if not, pass --box-format {usual}."
        )
