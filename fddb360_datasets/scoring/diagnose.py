"""Stage 2: refusing detections that were plainly not meant to be read as they were.

Other readings are tried on the highest-scoring boxes. Each gets the same test: does it find far
more objects? The best is named, and nothing is converted.

`images` has the truth's image for each of a run's names, as `read` returns it.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.box_formats import (
    BOX_FORMATS,
    ELLIPSE,
    NOT_RESIZED,
    RESIZINGS,
    STORED,
)
from fddb360_datasets.formats.detections.run import Run
from fddb360_datasets.formats.resizing import Resizing, boxes_in_image
from fddb360_datasets.geometry.boxes import iou, readings, rotated_corners
from fddb360_datasets.geometry.labels import ranges
from fddb360_datasets.scoring.read import UNKNOWN, resizing_of
from fddb360_datasets.scoring.regions import HIT, Shapes, best_overlaps, bounds, centres
from fddb360_datasets.scoring.truth import Truth

_SAMPLE = 1000
_PAIRS = 50_000  # of a sampled box and an object in its image; crowds make the sample smaller
_LEAST_GAIN = 0.1  # of the sample, for another reading to count
_LARGEST_BIAS = 0.3  # of an object's size; a centre that is read as a corner is off by 0.5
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

Advice = tuple[str, str]  # an error's cause and remedy


class _Alternative(NamedTuple):
    """Another reading of a sample: its boxes, and each one's best overlap."""

    advice: Advice | None  # None: the caller has ruled this reading out
    sample: "_Sample"
    boxes: np.ndarray
    overlap: np.ndarray


def diagnose(run: Run, truth: Truth, images: np.ndarray) -> list[str]:
    """Refuse a run that is plainly misread. Otherwise, return notes for its result."""
    sample = _Sample(run, truth, images)
    if sample.hits <= (1 - _LEAST_GAIN) * len(sample.rows) and (advice := _better_reading(sample)):
        raise Fddb360Error(f"{run.source}: {advice[0]}", advice[1])
    _check_ids_are_known(run, truth, images)
    _check_angles(sample)
    return list(_notes(sample))


def check_not_annotations(run: Run, truth: Truth, found: Run) -> None:
    """Refuse the labels in place of detections. `found` is the run, placed on the truth."""
    if not run.scores_are_marks:
        return
    rows = truth.targets.rows[np.isin(truth.targets.image, found.image)]
    if (
        len(rows)
        and rows.shape == found.shapes.shape
        and np.allclose(rows, found.shapes, atol=0.01)
    ):
        raise Fddb360Error(
            f"{run.source}: this seems to be the annotation list, not detections: it holds the "
            "true faces, each marked 1",
            "To score them anyway, write each score as 1.0.",
        )


def _better_reading(sample: "_Sample") -> Advice | None:
    """The advice for the reading that explains the boxes far better, if there is one."""
    kinds = _other_ids, _neighbours, _other_formats_and_frames, _other_columns
    better = [other for kind in kinds for other in kind(sample) if _finds_far_more(other)]
    # Readings are listed from the simplest, which wins a tie.
    most = max((other.overlap.mean() for other in better), default=0)
    best = next((other for other in better if other.overlap.mean() > 0.995 * most), None)
    if best and best.advice and not _is_only_biased(sample, best):
        return best.advice
    if sample.run.stated_format is None and (box_format := _only_format_that_fits(sample)):
        return _advice(sample.run, box_format, sample.resizing)
    return None


def _notes(sample: "_Sample") -> Iterator[str]:
    run, truth = sample.run, sample.truth
    if len(sample.rows) >= 50 and not sample.beats_chance(sample.boxes, sample.hits):
        yield (
            f"No better than chance: these boxes find about as many {truth.noun}s in other images "
            "as in their own. Check the images' names or ids"
        )
    elif truth.own_labels and sample.hits < _LEAST_GAIN * len(sample.rows):
        yield (
            f"Only {sample.hits} of the best {len(sample.rows):,} boxes lie on a label. Check the "
            "images' names or ids"
        )
    if run.incomplete is not None:
        yield f"The run is marked as incomplete: {run.incomplete!r:.300}"
    if truth.protocol == "rotated" and run.rotated is None:
        yield (
            "The labels are rotated boxes, and the detections upright ones. "
            f"{argument('protocol', 'upright')} scores them against the labels' upright bounds"
        )


def _finds_far_more(other: _Alternative) -> bool:
    """Whether another reading hits far more objects than the given one, and more than chance."""
    sample, hits = other.sample, other.overlap > HIT
    given = sample.as_given > HIT
    # Few boxes land on an object by luck when read as corners, so a small file is judged too.
    least = 3 if sample.could_be_corners and not given.any() else 10
    if not _gains_far_more(hits, given, least):
        return False
    # Among a user's few labels, a weak detector's boxes may all land on one by luck.
    if sample.truth.own_labels and sample.objects_hit(other.boxes) < least:
        return False
    return sample.beats_chance(other.boxes, int(hits.sum()))


def _gains_far_more(hits: np.ndarray, given: np.ndarray, least: int) -> bool:
    gained, lost = np.count_nonzero(hits & ~given), np.count_nonzero(given & ~hits)
    return bool(gained - lost >= max(_LEAST_GAIN * len(hits), least) and gained > 4 * lost)


def _is_only_biased(sample: "_Sample", other: _Alternative) -> bool:
    """Whether the boxes' format is right: with their bias removed, they fit as well as `other`."""
    return sample.unbiased_overlap(sample.boxes) > 0.98 * other.sample.unbiased_overlap(other.boxes)


def _has_formats(run: Run) -> bool:
    """Whether the boxes may be in another format. Ellipses and rotated boxes have only one."""
    return run.box_format != ELLIPSE and run.rotated is None


def _other_formats_and_frames(sample: "_Sample") -> Iterator[_Alternative]:
    """Read the numbers in each likely box format, and as boxes of resized images."""
    run, resizing = sample.run, sample.resizing
    formats = sample.likely_formats if _has_formats(run) else [sample.box_format]
    tries = [(box_format, resizing) for box_format in formats]
    in_pixels = not sample.norm if _has_formats(run) else not run.box_format.endswith("_norm")
    if run.resized_to not in (NOT_RESIZED, STORED) and in_pixels:
        tries += [(box_format, None) for box_format in formats if resizing]
        tries += [(f, frame) for f in formats for frame in _fitted_frames(sample, f)]
    for box_format, frame in tries:
        if (box_format, frame) != (sample.box_format, resizing):
            ruled_out = run.stated_format and frame == resizing
            advice = None if ruled_out else _advice(run, box_format, frame)
            yield sample.read_as(advice, sample.numbers, box_format, frame)


def _other_columns(sample: "_Sample") -> Iterator[_Alternative]:
    """Read the numbers with their columns in other usual orders."""
    run = sample.run
    if not _has_formats(run) or not len(sample.rows):
        return
    if run.stated_format is None:
        for meaning, (columns, layout) in _COLUMN_ORDERS.items():
            advice = f"the boxes seem to be {meaning}", "Write them as x, y, width, height."
            numbers = sample.numbers[:, columns]
            yield sample.read_as(advice, numbers, layout + sample.norm, sample.resizing)
    first = run.shapes[:, 0]
    if 0 <= first.min() <= first.max() <= 1:
        by_first = _Sample(run, sample.truth, sample.images, rank=first)
        numbers = np.column_stack([run.shapes[by_first.rows, 1:], run.scores[by_first.rows]])
        advice = (
            "the score or the class seems to stand before the box",
            "Write the box, then the score.",
        )
        for box_format in dict.fromkeys([run.box_format, "xyxy"]):
            yield by_first.read_as(advice, numbers, box_format, sample.resizing)


def _other_ids(sample: "_Sample") -> Iterator[_Alternative]:
    """Read the image ids as places in some list of the images, or as their files' names."""
    truth, names = sample.truth, sample.run.names
    if truth.image_ids is None or not names:
        return
    if not all(type(n) is int and 0 <= n < 2**62 for n in names):
        return
    ids, start = np.array(names), int(truth.image_ids.min())
    remedy = _on_ids(truth)
    if truth.own_labels and truth.image_of_number.keys() >= set(names):
        images = np.array([truth.image_of_number[number] for number in names])
        cause = "the image ids seem to be the numbers that name the images' files"
        yield sample.moved_to((cause, remedy), images)
    for order, listed in _image_lists(sample):
        for first in dict.fromkeys([0, 1, start, start + 1]):
            if first <= ids.min() and ids.max() < first + len(listed):
                images = listed[ids - first]
                if not np.array_equal(images, sample.images):
                    cause = f"the image ids seem to count from {first} along {order}"
                    yield sample.moved_to((cause, remedy), images)


def _image_lists(sample: "_Sample") -> Iterator[tuple[str, np.ndarray]]:
    """Yield the lists that ids may count along: each entry's image in the truth, or −1."""
    truth = sample.truth
    yield "the images in their own order", np.arange(len(truth.names))
    yield "a sorted list of the images' files", truth.by_name
    # Reading the whole dataset's names takes time, which a sound reading need not pay.
    if truth.store and truth.split != "all" and sample.hits <= len(sample.rows) / 2:
        whole = truth.wholes[-1]
        images = np.array([truth.index.exact.get(name, -1) for name in whole.names])
        yield "the whole dataset in its own order", images[np.argsort(whole.labels.ids)]
        yield "a sorted list of the whole dataset's files", images[whole.by_name]


def _neighbours(sample: "_Sample") -> Iterator[_Alternative]:
    """Read each image's boxes as those of the image that is listed before or after it."""
    if sample.hits < len(sample.rows) / 2:
        for step, side in ((1, "before"), (-1, "after")):
            cause = f"each image's boxes seem to be those of the image that is listed {side} it"
            remedy = "Pair each name with its own image's output."
            yield sample.moved_to((cause, remedy), np.roll(sample.images, step))


def _fitted_frames(sample: "_Sample", box_format: str) -> Iterator[Resizing]:
    """For each kind of resizing, estimate the size that puts most boxes on objects."""
    box, targets = sample.pairs
    sizes = sample.sizes[box]
    boxes = boxes_in_image(sample.numbers, box_format, sample.sizes)[box]
    square = bool((sizes[:, 0] == sizes[:, 1]).all())
    for kind in RESIZINGS:
        if square and kind in ("long", "letterbox", "short"):
            continue  # each equals `stretch`
        # A centre in the frame is linear in the amount, so each box and object suggest one.
        at_0, at_1 = (Resizing(kind, (n, n)).transform(sizes) for n in (0, 1))
        start = centres(targets) * at_0[0] + at_0[1]
        slope = centres(targets) * at_1[0] + at_1[1] - start
        along, length = (centres(boxes) - start) * slope, slope**2
        if kind != "stretch":
            along, length = along + along[:, ::-1], length + length[:, ::-1]
        with np.errstate(all="ignore"):
            amounts = along / length
            fits = iou(boxes_in_image(boxes, "xywh", sizes, Resizing(kind, amounts)), targets) > HIT
        if np.count_nonzero(fits) < max(_LEAST_GAIN * len(sample.rows), 3):
            continue
        x, y = np.sort(amounts[fits], axis=0)[np.count_nonzero(fits) // 2].tolist()
        if abs(x - y) < 0.08 * abs(x):
            x = y = (x + y) / 2
        frame = Resizing(kind, (_rounded(kind, x), _rounded(kind, y)))
        scale, offset = frame.transform(sample.sizes)
        # A slight change would only correct a detector's bias.
        changed = (np.abs(scale - 1) > 0.07) | (offset >= 12)
        if min(frame.amount) > 0 and changed.mean() > _LEAST_GAIN:
            yield frame


def _rounded(kind: str, amount: float) -> float:
    """Round an estimated size to a usual one, since a detector's bias moves it a little."""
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
    """Another box format, if the images' sizes alone rule out the given one."""
    usual, frame = sample.box_format, sample.resizing
    if not len(sample.rows) or not _has_formats(sample.run):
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
        return max(boxes, key=hits) if bool(sample.norm) != usual.endswith("_norm") else None
    xyxy = "xyxy" + sample.norm
    if xyxy in boxes and len(sample.rows) >= 50 and past_edge(usual) > 0.25:
        return xyxy if past_edge(xyxy) < 0.1 and hits(xyxy) >= hits(usual) else None
    return None


def _advice(run: Run, box_format: str, frame: Resizing | None) -> Advice:
    """Word what the boxes seem to be, and the options that would score them so."""
    seems, options, denial, resizing = [], [], None, resizing_of(run)
    if box_format != run.box_format != ELLIPSE:
        seems.append(f"{BOX_FORMATS[box_format]}, not {BOX_FORMATS[run.box_format]}")
        options.append(argument("box_format", box_format))
        denial = argument("box_format", run.box_format)
    if frame != resizing:
        seems.append(
            f"for images {frame}, by estimate" if frame else "for images at their own size"
        )
        options.append(argument("resized_to", frame.spelling if frame else NOT_RESIZED))
        denial = None if resizing else argument("resized_to", NOT_RESIZED)
    otherwise = f"; if they are not, pass {denial}" if denial else ""
    return (
        f"the boxes seem to be {', and '.join(seems)}",
        f"Pass {' and '.join(options)} to score them so{otherwise}.",
    )


def _check_angles(sample: "_Sample") -> None:
    """Refuse rotated boxes that hit far more objects if their angles are read another way."""
    truth, rotated = sample.truth, sample.run.rotated
    if rotated is None or truth.protocol != "rotated" or sample.resizing:
        return
    if rotated.shape[1] == 8:  # corners have no convention of angles
        return
    order = np.argsort(sample.image, kind="stable")
    order = order[np.isfinite(rotated[sample.rows[order]]).all(axis=1)]
    boxes = rotated[sample.rows[order]]

    def hits(factor: float, added: float) -> np.ndarray:
        corners = rotated_corners(np.column_stack([boxes[:, :4], boxes[:, 4] * factor + added]))
        shapes = Shapes(sample.image[order], corners.reshape(-1, 8))
        return best_overlaps(truth.targets, shapes, truth.sizes) > HIT

    given, others = hits(1, 0), {seem: hits(*how) for seem, how in _ANGLES.items()}
    seem = max(others, key=lambda seem: others[seem].sum())
    if _gains_far_more(others[seem], given, 10):
        raise Fddb360Error(
            f"{sample.run.source}: the rotated boxes' angles seem to be {seem}",
            "Write them in degrees clockwise, where 0 has the width along x.",
        )


def _check_ids_are_known(run: Run, truth: Truth, images: np.ndarray) -> None:
    if (unknown := images == UNKNOWN).any():
        place = int(unknown.argmax())
        raise Fddb360Error(
            f"{run.place_of_name(place)}: unknown image {run.names[place]!r:.200}", _on_ids(truth)
        )


def _on_ids(truth: Truth) -> str:
    if truth.image_ids is None:
        return "Use the images' names."
    ids = "dataset's image_id column" if truth.store else "labels' own ids"
    return f"Use the {ids}, or the images' names."


class _Sample:
    """A run's highest-ranking boxes on the truth's images. They rank by score, or by `rank`.

    Ellipses are replaced by their bounds, and pixels by exact areas: that is close enough here.
    `given` is the run's own pairing with the images, if `images` is another.
    """

    def __init__(
        self,
        run: Run,
        truth: Truth,
        images: np.ndarray,
        rank: np.ndarray | None = None,
        given: np.ndarray | None = None,
    ) -> None:
        self.run, self.truth, self.images, self._given = run, truth, images, given
        rank = run.scores if rank is None else rank
        rows = np.flatnonzero((images >= 0)[run.image])
        size = min(_SAMPLE, max(len(truth.targets.rows) // 2, 50))
        if len(rows) > size:
            rows = rows[np.argpartition(-rank[rows], size)[:size]]
        # Some detectors pad their output with zeros, and an absurd number would overflow.
        reach = np.abs(run.shapes[rows, :4]).max(axis=1)
        rows = rows[(reach > 0) & (reach < 1e9)]
        self._counts = np.bincount(truth.targets.image, minlength=len(truth.names))
        self._starts = self._counts.cumsum() - self._counts
        self.rows = rows[self._counts[images[run.image[rows]]].cumsum() <= _PAIRS]
        self.image = images[run.image[self.rows]]
        self.sizes, self.numbers = truth.sizes[self.image], bounds(run.shapes[self.rows])
        self.box_format = "xywh" if run.box_format == ELLIPSE else run.box_format
        self.resizing = resizing_of(run)
        self.boxes = boxes_in_image(self.numbers, self.box_format, self.sizes, self.resizing)

    @cached_property
    def as_given(self) -> np.ndarray:
        """Each box's best overlap with an object of the image that the run names."""
        if self._given is None:
            return self.overlaps(self.boxes)
        image = self._given[self.run.image[self.rows]]
        return self.overlaps(self.boxes, np.maximum(image, 0)) * (image >= 0)

    @cached_property
    def hits(self) -> int:
        """How many boxes lie on an object, as they were given."""
        return int(np.count_nonzero(self.as_given > HIT))

    @cached_property
    def could_be_corners(self) -> bool:
        ordered = (self.numbers[:, 2:] >= self.numbers[:, :2]).all(axis=1)
        return bool(np.count_nonzero(ordered) >= 0.95 * len(self.rows))

    @cached_property
    def norm(self) -> str:
        """`_norm` if the numbers run from 0 to 1, as a format's name then ends; else empty."""
        return "" if "xywh" in readings(self.numbers, self.sizes) else "_norm"

    @property
    def likely_formats(self) -> list[str]:
        layouts = ["xywh", "cxcywh", *(["xyxy", "yxyx"] if self.could_be_corners else [])]
        return [layout + self.norm for layout in layouts]

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each box's index, once for each object of its image, and those objects' boxes."""
        return self._pairs(self.image)

    def overlaps(self, boxes: np.ndarray, image: np.ndarray | None = None) -> np.ndarray:
        """Each box's best overlap with an object, in its own image or in the one given."""
        box, targets = self.pairs if image is None else self._pairs(image)
        best = np.zeros(len(boxes))
        np.maximum.at(best, box, iou(boxes[box], targets))
        return best

    def objects_hit(self, boxes: np.ndarray) -> int:
        """How many objects are the best match of some box."""
        box, targets = self.pairs
        overlap = iou(boxes[box], targets)
        best = (overlap == self.overlaps(boxes)[box]) & (overlap > HIT)
        return len(np.unique(np.column_stack([self.image[box], targets])[best], axis=0))

    def read_as(
        self, advice: Advice | None, numbers: np.ndarray, box_format: str, frame: Resizing | None
    ) -> _Alternative:
        boxes = boxes_in_image(numbers, box_format, self.sizes, frame)
        return _Alternative(advice, self, boxes, self.overlaps(boxes))

    def moved_to(self, advice: Advice, images: np.ndarray) -> _Alternative:
        """The reading in which the run's names stand for these images."""
        moved = _Sample(self.run, self.truth, images, given=self.images)
        return _Alternative(advice, moved, moved.boxes, moved.overlaps(moved.boxes))

    def unbiased_overlap(self, boxes: np.ndarray) -> float:
        """The mean overlap, once all boxes get the median shift and scale to their objects."""
        box, targets = self.pairs
        overlap = iou(boxes[box], targets)
        near = (overlap == self.overlaps(boxes)[box]) & (overlap > 0.1)
        if not near.any():
            return 0.0
        own, targets = boxes[box[near]], targets[near]
        sides = boxes[:, 2:] * np.median(targets[:, 2:] / own[:, 2:], axis=0)
        shift = np.median((centres(targets) - centres(own)) / targets[:, 2:], axis=0)
        middles = centres(boxes) + sides * shift.clip(-_LARGEST_BIAS, _LARGEST_BIAS)
        return float(self.overlaps(np.hstack([middles - sides / 2, sides])).mean())

    def beats_chance(self, boxes: np.ndarray, hits: int) -> bool:
        """Whether the boxes find clearly more objects in their own images than in others."""
        # In one video, a box may well fit the other frames too.
        scenes = self.image if self.truth.stated_groups is None else self.truth.groups[self.image]
        if len(set(scenes.tolist())) < 20:
            return True  # too few to tell
        shuffled = np.argsort(np.arange(len(boxes)) * 0.618034 % 1)  # a fixed, even shuffle
        moved = boxes * np.tile(self.sizes[shuffled] / self.sizes, 2)
        chance = np.count_nonzero(self.overlaps(moved, self.image[shuffled]) > HIT)
        return bool(hits > 1.25 * chance + 3 * (chance + 1) ** 0.5)

    def _pairs(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts = self._counts[image]
        targets = self.truth.targets.rows[ranges(self._starts[image], counts)]
        return np.repeat(np.arange(len(image)), counts), bounds(targets)
