"""Stage 2: refusing detections that were plainly not meant to be read as they were.

A table of other readings is tried on the highest-scoring boxes. All face one test: does that
reading find far more faces? The best is named, and nothing is converted.
"""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.box_formats import BOX_FORMATS, ELLIPSE, NOT_RESIZED, RESIZINGS
from fddb360_datasets.formats.resizing import Resizing, boxes_in_image
from fddb360_datasets.scoring.coverage import check_coverage
from fddb360_datasets.scoring.read import UNKNOWN, Reading
from fddb360_datasets.scoring.regions import HIT, Shapes, best_overlaps, bounds, corners
from fddb360_datasets.scoring.truth import Truth

_SAMPLE = 1000
_PAIRS = 50_000  # of a sampled box and a face in its image; crowds make the sample smaller
_LEAST_GAIN = 0.1  # of the sample, for another reading to count
_HABIT_SHIFT = 0.3  # of a face's size; a centre that is read as a corner is off by 0.5
_NORMALISED_REACH = 2  # 0–1 coordinates stay below this, even for boxes past the edge
_USUAL_SIDES = np.array([*range(96, 673, 32), 300, 500, 600, 720, 768, 800, 896, 960, 1024])
_USUAL_SIDES = np.append(_USUAL_SIDES, [1080, 1280, 1333, 1536, 1920, 2048])
# What the numbers seem to be: the columns that then hold the box, and their layout.
_COLUMN_ORDERS = {
    "y, x, height, width": ([1, 0, 3, 2], "xywh"),
    "top, right, bottom, left": ([3, 0, 1, 2], "xyxy"),
    "left, right, top, bottom": ([0, 2, 1, 3], "xyxy"),
}
# What a rotated box's angle seems to be: the factor and the term that make it degrees clockwise.
_ANGLES = {
    "anticlockwise": (-1, 0),
    "in radians": (180 / np.pi, 0),
    "in radians, anticlockwise": (-180 / np.pi, 0),
    "a quarter turn off": (1, 90),
}


class _Other(NamedTuple):
    """Another reading, with each sampled box's best overlap under it and as it was given."""

    advice: str | None  # None: the caller has ruled this reading out
    sample: "_Sample"
    boxes: np.ndarray
    overlap: np.ndarray
    given: np.ndarray


def diagnose(reading: Reading, training_folds: Collection[int] = ()) -> list[str]:
    """Refuse a misread or incomplete source. Returns what the result should say about the rest."""
    source = reading.listing.source
    sample = _Sample(reading, reading.image_of_row, reading.listing.rows[:, -1])
    hits = int(np.count_nonzero(sample.as_given > HIT))
    if hits <= (1 - _LEAST_GAIN) * len(sample.rows):
        table = [_other_ids, _neighbours, _other_formats_and_frames, _other_columns]
        better = [other for rows in table for other in rows(sample) if _finds_far_more(other)]
        # Readings are listed from the simplest, which wins a tie.
        most = max((other.overlap.mean() for other in better), default=0)
        best = next((other for other in better if other.overlap.mean() > 0.995 * most), None)
        if best and best.advice and not _is_a_habit(sample, best):
            raise Fddb360Error(f"{source}: {best.advice}")
        if reading.named_format is None and (box_format := _only_format_that_fits(sample)):
            raise Fddb360Error(f"{source}: {_advice(reading, box_format, reading.resizing)}")
    _check_ids_are_known(reading)
    _check_angles(sample)
    check_coverage(reading, training_folds)
    _check_not_annotations(reading)
    return list(_remarks(reading, sample, hits))


def _remarks(reading: Reading, sample: "_Sample", hits: int) -> Iterator[str]:
    truth, listing = reading.truth, reading.listing
    if len(sample.rows) >= 50 and not sample.beats_chance(sample.boxes, hits):
        yield (
            f"No better than chance: these boxes find about as many {truth.noun}s in other images "
            "as in their own. Check the images' names or ids"
        )
    elif truth.own_labels and hits < _LEAST_GAIN * len(sample.rows):
        yield (
            f"Only {hits} of the best {len(sample.rows):,} boxes lie on a label. Check the images' "
            "names or ids"
        )
    if listing.incomplete is not None:
        yield f"The run is marked as incomplete: {listing.incomplete!r:.300}"
    if truth.protocol == "rotated" and listing.rotated is None:
        yield (
            "The labels are rotated boxes, and the detections upright ones. "
            f"{argument('protocol', 'upright')} scores them against the labels' upright bounds"
        )


def _finds_far_more(other: _Other) -> bool:
    """The one test. A weak detector or a lucky guess is no evidence, so chance must fail it."""
    hits, given = other.overlap > HIT, other.given > HIT
    # Few boxes land on a face by luck when read as corners, so a small file is judged too.
    least = 3 if other.sample.could_be_corners and not given.any() else 10
    return _gains_far_more(hits, given, least) and other.sample.beats_chance(
        other.boxes, int(hits.sum())
    )


def _gains_far_more(hits: np.ndarray, given: np.ndarray, least: int) -> bool:
    gained, lost = np.count_nonzero(hits & ~given), np.count_nonzero(given & ~hits)
    return bool(gained - lost >= max(_LEAST_GAIN * len(hits), least) and gained > 4 * lost)


def _is_a_habit(sample: "_Sample", other: _Other) -> bool:
    """Whether the boxes only have another shape: reshaped, they fit as well as `other`'s."""
    return sample.reshaped_overlap(sample.boxes) > 0.98 * other.sample.reshaped_overlap(other.boxes)


def _other_formats_and_frames(sample: "_Sample") -> Iterator[_Other]:
    reading = sample.reading
    formats = [sample.box_format] if reading.box_format == ELLIPSE else sample.likely_formats
    tries = [(box_format, reading.resizing) for box_format in formats]
    if reading.resized_to != NOT_RESIZED and not sample.is_normalised:
        tries += [(box_format, None) for box_format in formats if reading.resizing]
        tries += [(f, frame) for f in formats for frame in _fitted_frames(sample, f)]
    for box_format, frame in tries:
        if (box_format, frame) != (sample.box_format, reading.resizing):
            ruled_out = reading.named_format and frame == reading.resizing
            advice = None if ruled_out else _advice(reading, box_format, frame)
            yield sample.read_as(advice, sample.numbers, box_format, frame)


def _other_columns(sample: "_Sample") -> Iterator[_Other]:
    reading, rows = sample.reading, sample.reading.listing.rows
    if reading.box_format == ELLIPSE or not len(sample.rows):
        return
    scale = "_norm" * sample.is_normalised
    if reading.named_format is None:
        for meaning, (columns, layout) in _COLUMN_ORDERS.items():
            advice = f"the boxes seem to be {meaning}. Write them as x, y, width, height."
            yield sample.read_as(
                advice, sample.numbers[:, columns], layout + scale, reading.resizing
            )
    if 0 <= rows[:, 0].min() <= rows[:, 0].max() <= 1:
        by_first = _Sample(reading, reading.image_of_row, rows[:, 0])
        advice = (
            "the score or the class seems to stand before the box. Write the box, then the score."
        )
        for box_format in dict.fromkeys([reading.box_format, "xyxy"]):
            yield by_first.read_as(advice, rows[by_first.rows, 1:], box_format, reading.resizing)


def _other_ids(sample: "_Sample") -> Iterator[_Other]:
    """Ids that a program counted for itself, along some list of the images."""
    reading, truth = sample.reading, sample.reading.truth
    names = reading.listing.names
    if truth.image_ids is None or not all(
        type(name) is int and 0 <= name < 2**62 for name in names
    ):
        return
    ids, own = np.array(names), np.arange(len(truth.names))
    lists: dict[str, Callable[[], np.ndarray]] = {
        "the images in their own order": lambda: own,
        "a sorted list of the images' files": lambda: truth.by_name,
    }
    if truth.store and truth.split != "all":
        lists["the whole dataset in its own order"] = lambda: _whole_dataset(truth, 1)
        lists["a sorted list of the whole dataset's files"] = lambda: _whole_dataset(truth, 0)

    def moved_to(image_of_name: np.ndarray, seem: str) -> _Other:
        labels = "labels' own ids" if truth.store is None else "dataset's image_id column"
        advice = f"the image ids seem to {seem}. Use the {labels}, or the images' names."
        return _in_other_images(reading, image_of_name, advice)

    if truth.own_labels and truth.numbered.keys() >= set(names):
        by_name = np.array([truth.numbered[number] for number in ids.tolist()])
        yield moved_to(by_name, "be the numbers that name the images' files")
    for order, images_of in lists.items():
        # Reading the whole dataset's names takes time, which a sound reading need not pay.
        if "whole" in order and np.count_nonzero(sample.as_given > HIT) > len(sample.rows) / 2:
            return
        images, start = images_of(), int(truth.image_ids.min())
        for first in dict.fromkeys([0, 1, start, start + 1]):
            if first <= ids.min() and ids.max() < first + len(images):
                image_of_name = images[ids - first]
                if not np.array_equal(image_of_name, reading.image_of_name):
                    yield moved_to(image_of_name, f"count from {first} along {order}")


def _neighbours(sample: "_Sample") -> Iterator[_Other]:
    """Names and outputs that a loop paired one step apart."""
    reading, images = sample.reading, sample.reading.image_of_name
    if np.count_nonzero(sample.as_given > HIT) < len(sample.rows) / 2:
        for step, side in ((1, "before"), (-1, "after")):
            advice = f"each image's boxes seem to be those of the image that is listed {side} it."
            yield _in_other_images(reading, np.roll(images, step), advice)


def _in_other_images(reading: Reading, image_of_name: np.ndarray, advice: str) -> _Other:
    image = image_of_name[reading.listing.name_of_row]
    moved = _Sample(reading, image, reading.listing.rows[:, -1])
    return _Other(advice, moved, moved.boxes, moved.overlaps(moved.boxes), moved.as_given)


def _whole_dataset(truth: Truth, column: int) -> np.ndarray:
    """Every known image, sorted by name (0) or id (1), as its index in the truth or −1."""
    known = sorted(truth.known_images, key=lambda image: image[column] or 0)
    return np.array([truth.index.exact.get(image.name, -1) for image in known])


def _fitted_frames(sample: "_Sample", box_format: str) -> Iterator[Resizing]:
    """For each kind of resizing, the amount that puts most boxes on faces."""
    box, faces = sample.pairs
    sizes = sample.sizes[box]
    boxes = boxes_in_image(sample.numbers, box_format, sample.sizes)[box]
    square = bool((sizes[:, 0] == sizes[:, 1]).all())
    for kind in RESIZINGS:
        if square and kind in ("long", "letterbox", "short"):
            continue  # each equals `stretch`
        # A centre in the frame is linear in the amount, so each pair of box and face suggests one.
        at_0, at_1 = (Resizing(kind, (n, n)).transform(sizes) for n in (0, 1))
        start = _centres(faces) * at_0[0] + at_0[1]
        slope = _centres(faces) * at_1[0] + at_1[1] - start
        along, length = (_centres(boxes) - start) * slope, slope**2
        if kind != "stretch":
            along, length = along + along[:, ::-1], length + length[:, ::-1]
        with np.errstate(all="ignore"):
            amounts = along / length
            fits = (
                _overlap(boxes_in_image(boxes, "xywh", sizes, Resizing(kind, amounts)), faces) > HIT
            )
        if np.count_nonzero(fits) < max(_LEAST_GAIN * len(sample.rows), 3):
            continue
        x, y = np.sort(amounts[fits], axis=0)[np.count_nonzero(fits) // 2].tolist()
        if abs(x - y) < 0.08 * abs(x):
            x = y = (x + y) / 2
        frame = Resizing(kind, (_rounded(kind, x), _rounded(kind, y)))
        scale, offset = frame.transform(sample.sizes)
        # A slight change would only correct a detector's habits of drawing boxes.
        changed = (np.abs(scale - 1) > 0.07) | (offset >= 12)
        if min(frame.amount) > 0 and changed.mean() > _LEAST_GAIN:
            yield frame


def _rounded(kind: str, amount: float) -> float:
    """The likeliest true value: a detector's habits move the estimate by a few percent."""
    if kind == "scale":
        usual = np.array([0.25, 0.5, 0.75, 1.5, 2, 2.5, 3, 4])
    else:
        usual = np.array([16, 20, 32, 40, 50, 64, 100, 128]) if kind == "border" else _USUAL_SIDES
    # Large inputs are mostly multiples of 32, so 512 is likelier than 500.
    weight = np.where((usual > 300) & (usual % 32 > 0), 3, 1)
    nearest = float(usual[(np.abs(usual - amount) * weight).argmin()])
    if abs(nearest - amount) < 0.04 * nearest:
        return nearest
    return round(amount, 2 if kind == "scale" else 0)


def _only_format_that_fits(sample: "_Sample") -> str | None:
    """With no faces to go by: numbers on the wrong scale, or boxes that fit only as corners."""
    usual, frame = sample.box_format, sample.reading.resizing
    if not len(sample.rows) or sample.reading.box_format == ELLIPSE:
        return None
    boxes = {
        f: boxes_in_image(sample.numbers, f, sample.sizes, frame) for f in sample.likely_formats
    }

    def hits(box_format: str) -> int:
        return int(np.count_nonzero(sample.overlaps(boxes[box_format]) > HIT))

    def past_edge(box_format: str) -> float:
        xywh = boxes[box_format]
        return float((xywh[:, 2:] > 1.1 * sample.sizes - xywh[:, :2]).any(axis=1).mean())

    if usual not in boxes:
        return max(boxes, key=hits) if sample.is_normalised != usual.endswith("_norm") else None
    xyxy = "xyxy" + "_norm" * sample.is_normalised
    if xyxy in boxes and len(sample.rows) >= 50 and past_edge(usual) > 0.25:
        return xyxy if past_edge(xyxy) < 0.1 and hits(xyxy) >= hits(usual) else None
    return None


def _advice(reading: Reading, box_format: str, frame: Resizing | None) -> str:
    seems, remedy, denial = [], [], []
    if box_format != reading.box_format != ELLIPSE:
        seems.append(f"{BOX_FORMATS[box_format]}, not {BOX_FORMATS[reading.box_format]}")
        remedy.append(argument("box_format", box_format))
        denial.append(argument("box_format", reading.box_format))
    if frame != reading.resizing:
        seems.append(
            f"for images {frame}, by estimate" if frame else "for images at their own size"
        )
        remedy.append(argument("resized_to", frame.spelling if frame else NOT_RESIZED))
        denial = [] if reading.resizing else [argument("resized_to", NOT_RESIZED)]
    otherwise = f"; if they are not, pass {denial[0]}" if denial else ""
    return (
        f"the boxes seem to be {', and '.join(seems)}. "
        f"Pass {' and '.join(remedy)} to score them so{otherwise}."
    )


def _check_angles(sample: "_Sample") -> None:
    truth, rotated = sample.reading.truth, sample.reading.listing.rotated
    if rotated is None or truth.protocol != "rotated" or sample.reading.resizing:
        return
    if rotated.shape[1] == 8:  # corners have no convention of angles
        return
    order = np.argsort(sample.image, kind="stable")
    order = order[np.isfinite(rotated[sample.rows[order]]).all(axis=1)]
    boxes = rotated[sample.rows[order]]

    def hits(factor: float, added: float) -> np.ndarray:
        turned = corners(np.column_stack([boxes[:, :4], boxes[:, 4] * factor + added]))
        return (
            best_overlaps(truth.as_shapes, Shapes(sample.image[order], turned), truth.sizes) > HIT
        )

    given, others = hits(1, 0), {seem: hits(*how) for seem, how in _ANGLES.items()}
    seem = max(others, key=lambda seem: others[seem].sum())
    if _gains_far_more(others[seem], given, 10):
        raise Fddb360Error(
            f"{sample.reading.listing.source}: the rotated boxes' angles seem to be {seem}. "
            "Write them in degrees clockwise, where 0 has the width along x."
        )


def _check_ids_are_known(reading: Reading) -> None:
    if (unknown := reading.image_of_name == UNKNOWN).any():
        place, truth = int(unknown.argmax()), reading.truth
        remedy = "use the dataset's own ids, as the COCO export has them, or"
        if truth.store is None:
            remedy = "use" if truth.image_ids is None else "use the labels' own ids, or"
        raise Fddb360Error(
            f"{reading.listing.place_of_name(place)}: unknown image "
            f"{reading.listing.names[place]!r:.200}: {remedy} the images' names"
        )


def _check_not_annotations(reading: Reading) -> None:
    if not reading.listing.scores_are_marks:
        return
    truth, found = reading.truth, reading.detections
    faces = truth.faces[np.isin(truth.face_image, found.image)]
    if (
        len(faces)
        and faces.shape == found.shapes.shape
        and np.allclose(faces, found.shapes, atol=0.01)
    ):
        raise Fddb360Error(
            f"{reading.listing.source}: this seems to be the annotation list, not detections: it "
            "holds the true faces, each marked 1. To score them anyway, write each score as 1.0."
        )


class _Sample:
    """The highest-ranking rows that `image_of_row` puts on the truth's images.

    Ellipses are replaced by their bounds, and pixels by exact areas: that is close enough here.
    """

    def __init__(self, reading: Reading, image_of_row: np.ndarray, rank: np.ndarray) -> None:
        truth, all_rows = reading.truth, reading.listing.rows
        rows = np.flatnonzero(image_of_row >= 0)
        size = min(_SAMPLE, max(len(truth.faces) // 2, 50))
        if len(rows) > size:
            rows = rows[np.argpartition(-rank[rows], size)[:size]]
        # Some detectors pad their output with zeros, and an absurd number would overflow.
        reach = np.abs(all_rows[rows, :4]).max(axis=1)
        rows = rows[(reach > 0) & (reach < 1e9)]
        self._first_face = np.searchsorted(truth.face_image, np.arange(len(truth.names) + 1))
        rows = rows[np.diff(self._first_face)[image_of_row[rows]].cumsum() <= _PAIRS]
        self.reading, self.rows, self.image = reading, rows, image_of_row[rows]
        self.sizes, self.numbers = truth.sizes[self.image], bounds(all_rows[rows, :-1])
        self.box_format = "xywh" if reading.box_format == ELLIPSE else reading.box_format
        self.boxes = boxes_in_image(self.numbers, self.box_format, self.sizes, reading.resizing)

    @cached_property
    def as_given(self) -> np.ndarray:
        """Each box's best overlap with a face of the image that the source names."""
        image = self.reading.image_of_row[self.rows]
        if np.array_equal(image, self.image):
            return self.overlaps(self.boxes)
        return self.overlaps(self.boxes, np.maximum(image, 0)) * (image >= 0)

    @cached_property
    def is_normalised(self) -> bool:
        small = np.abs(self.numbers).max(axis=1) < _NORMALISED_REACH
        return bool(np.count_nonzero(small) > len(small) / 2)

    @cached_property
    def could_be_corners(self) -> bool:
        ordered = (self.numbers[:, 2:] >= self.numbers[:, :2]).all(axis=1)
        return bool(np.count_nonzero(ordered) >= 0.95 * len(self.rows))

    @property
    def likely_formats(self) -> list[str]:
        layouts = ["xywh", "cxcywh", *(["xyxy", "yxyx"] if self.could_be_corners else [])]
        return [layout + "_norm" * self.is_normalised for layout in layouts]

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each box's index, once for each face of its image, and those faces."""
        return self._pairs(self.image)

    def overlaps(self, boxes: np.ndarray, image: np.ndarray | None = None) -> np.ndarray:
        """Each box's best overlap with a face, in its own image or in the one given."""
        box, faces = self.pairs if image is None else self._pairs(image)
        best = np.zeros(len(boxes))
        np.maximum.at(best, box, _overlap(boxes[box], faces))
        return best

    def read_as(
        self, advice: str | None, numbers: np.ndarray, box_format: str, frame: Resizing | None
    ) -> _Other:
        boxes = boxes_in_image(numbers, box_format, self.sizes, frame)
        return _Other(advice, self, boxes, self.overlaps(boxes), self.as_given)

    def reshaped_overlap(self, boxes: np.ndarray) -> float:
        """The mean overlap, once all boxes are shifted and scaled by the median to their faces."""
        box, faces = self.pairs
        overlap = _overlap(boxes[box], faces)
        near = (overlap == self.overlaps(boxes)[box]) & (overlap > 0.1)
        if not near.any():
            return 0.0
        own, faces = boxes[box[near]], faces[near]
        sides = boxes[:, 2:] * np.median(faces[:, 2:] / own[:, 2:], axis=0)
        shift = np.median((_centres(faces) - _centres(own)) / faces[:, 2:], axis=0)
        centres = _centres(boxes) + sides * shift.clip(-_HABIT_SHIFT, _HABIT_SHIFT)
        return float(self.overlaps(np.hstack([centres - sides / 2, sides])).mean())

    def beats_chance(self, boxes: np.ndarray, hits: int) -> bool:
        """Whether the boxes find clearly more faces in their own images than in others'."""
        truth = self.reading.truth
        # In one video, a box may well fit the other frames too.
        scenes = self.image if truth.stated_groups is None else truth.groups[self.image]
        if len(set(scenes.tolist())) < 20:
            return True  # too few to tell
        shuffled = np.argsort(np.arange(len(boxes)) * 0.618034 % 1)  # a fixed, even shuffle
        moved = boxes * np.tile(self.sizes[shuffled] / self.sizes, 2)
        chance = np.count_nonzero(self.overlaps(moved, self.image[shuffled]) > HIT)
        return bool(hits > 1.25 * chance + 3 * (chance + 1) ** 0.5)

    def _pairs(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first = self._first_face[image]
        counts = self._first_face[image + 1] - first
        face = np.arange(counts.sum()) + np.repeat(first - (counts.cumsum() - counts), counts)
        return np.repeat(np.arange(len(image)), counts), bounds(self.reading.truth.faces[face])


def _centres(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, :2] + boxes[:, 2:] / 2


def _overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The intersection over union of each `x y w h` box with its counterpart."""
    (ax, ay, aw, ah), (bx, by, bw, bh) = a.T, b.T
    width = np.maximum(np.minimum(ax + aw, bx + bw) - np.maximum(ax, bx), 0)
    shared = width * np.maximum(np.minimum(ay + ah, by + bh) - np.maximum(ay, by), 0)
    return shared / np.maximum(aw * ah + bw * bh - shared, 1e-9)
