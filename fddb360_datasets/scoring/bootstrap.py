"""95% intervals, from drawing the truth's groups of images again with replacement.

A photo's six views show the same faces, so they are a group, as are a video's frames. Results on
one truth get the same draws from the same seed, which makes their differences paired.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fddb360_datasets.checks import checked_seed
from fddb360_datasets.errors import Fddb360Error, argument, counted
from fddb360_datasets.scoring.measure import average_precision
from fddb360_datasets.scoring.truth import Truth

if TYPE_CHECKING:
    from fddb360_datasets.scoring.result import Result

RESAMPLES = 1000
LEAST_GROUPS = 10


class Interval(NamedTuple):
    """A measure on the real sample, and the middle 95% of its resamples."""

    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        """For a difference: whether it is significant."""
        return self.low > 0 or self.high < 0


# For each measure: its value on the real sample, then on each resample.
Samples = dict[str, np.ndarray]


def interval_of(values: np.ndarray) -> Interval:
    return Interval(float(values[0]), *np.percentile(values[1:], [2.5, 97.5]).tolist())


def difference(
    a: "Result",
    b: "Result",
    *,
    false_positives: int | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> dict[str, Interval]:
    """Paired intervals of a − b, with the keys of `Result.intervals`.

    Args:
        a: A result.
        b: Another, on the same images and faces.
        false_positives: The count at which rates are read; by default the headline count.
        resamples: How often the photos are drawn again.
        seed: Of the draws.

    Example:
        >>> lead = difference(evaluate("new.txt"), evaluate("old.txt"))["ap"]  # doctest: +SKIP
        >>> print(lead.value, lead.excludes_zero)  # doctest: +SKIP
    """
    if a.truth.names != b.truth.names or not np.array_equal(a.truth.faces, b.truth.faces):
        raise Fddb360Error(
            "a paired difference needs two results on the same images and faces, by one protocol"
        )
    if not np.array_equal(a.truth.groups, b.truth.groups):
        raise Fddb360Error(
            "a paired difference needs two results whose images are grouped alike",
            f"Score both with the same {argument('groups')}.",
        )
    of_a, of_b = (resample(result, false_positives, resamples, seed) for result in (a, b))
    return {name: interval_of(of_a[name] - of_b[name]) for name in of_a if name in of_b}


def p_value(differences: np.ndarray) -> float:
    """Two-sided: how often the resampled difference falls on the rarer side of zero."""
    draws = differences[1:]
    rarer = min(np.count_nonzero(draws <= 0), np.count_nonzero(draws >= 0))
    return min(1.0, 2 * (int(rarer) + 1) / (len(draws) + 1))


def why_no_intervals(truth: Truth) -> str | None:
    """A sentence, if the truth's stated groups are too few for resampling to mean anything."""
    if truth.stated_groups is None:
        return None
    images = np.bincount(truth.groups)
    # Kish's effective number: one long video beside a few photos is still about one group.
    if images.sum() ** 2 >= LEAST_GROUPS * (images**2).sum():
        return None
    note = (
        f"No intervals: resampling needs {LEAST_GROUPS} independent groups of like size, and has "
        f"{len(images):,} in {counted(int(images.sum()), 'image')}"
    )
    return note if len(images) < LEAST_GROUPS else f"{note}, of which one holds {images.max():,}"


def resample(result: "Result", false_positives: int | None, resamples: int, seed: int) -> Samples:
    """`ap`, `tpr`, `continuous_tpr` and each radius band's recall. Each draw has its own curve."""
    if resamples < 1:
        raise Fddb360Error(f"intervals need {argument('resamples')} of 1 or more, not {resamples}")
    if reason := why_no_intervals(result.truth):
        raise Fddb360Error(reason)
    seed, k = checked_seed(seed), result.headline if false_positives is None else false_positives
    result.tpr_at(k)  # refuses a rate
    truth, matches = result.truth, result.matches
    bands, band_of_face = [], np.zeros(len(truth.faces), np.int64)
    if truth.radius is not None:
        bands = [band.label for band in result.recall_by_radius()]
        band_of_face = np.digitize(truth.radius, result.radius_edges)
    groups, face_group = int(truth.groups.max()) + 1, truth.groups[truth.face_image]
    faces = np.zeros((len(bands) or 1, groups), np.int64)
    np.add.at(faces, (band_of_face, face_group), 1)

    false, point = _false_positives(result)
    points, (hits, gain) = len(false.ends), matches.gains()
    group, band = face_group[matches.target], band_of_face[matches.target]
    true, overlap, *true_in_band = (
        _Tally(values, point, group, points)
        for values in (hits, gain, *(hits * (band == each) for each in range(len(bands))))
    )
    steps = np.flatnonzero(np.diff(true.ends, prepend=0))  # AP depends on no other point

    rows = []
    for draw in _draws(groups, resamples, seed):
        in_band = faces @ draw
        total = max(in_band.sum(), 1)
        wrong, found = false.curve(draw), true.curve(draw)
        precision = found[steps] / np.maximum(found[steps] + wrong[steps], 1)
        ap = average_precision(found[steps] / total, precision)
        allowed = np.flatnonzero(wrong <= k)[::-1]
        best = allowed[found[allowed].argmax()]
        # The sum of overlaps never falls, so the last allowed point has the highest.
        rates = found[best] / total, overlap.at(allowed[0], draw) / total
        recalls = [tally.at(best, draw) for tally in true_in_band] / np.maximum(in_band, 1)
        rows.append([ap, *rates, *recalls])
    return dict(zip(["ap", "tpr", "continuous_tpr", *bands], np.array(rows).T, strict=True))


class _Tally:
    """What each group of images adds to a curve at each of its points."""

    def __init__(self, values: np.ndarray, point: np.ndarray, group: np.ndarray, points: int):
        groups = int(group.max(initial=0)) + 1
        cells, cell = np.unique(point * groups + group, return_inverse=True)
        sums = np.bincount(cell, values).astype(np.result_type(values, np.int64))
        cells = cells[sums != 0]
        self.values, self.group = sums[sums != 0], cells % groups
        self.ends = cells.searchsorted(groups * np.arange(1, points + 1))  # of each point's entries
        has_entries = np.diff(self.ends, prepend=0) > 0
        self._starts, self._reached = (
            np.append(0, self.ends)[:-1][has_entries],
            has_entries.cumsum(),
        )
        self._terms = np.empty(len(cells), np.int64)  # fresh memory for each draw doubles the time

    def curve(self, draw: np.ndarray) -> np.ndarray:
        """The running count at each point, given how often each group is drawn."""
        terms = draw.take(self.group, out=self._terms, mode="clip")  # the default mode copies
        terms *= self.values
        return np.append(0, np.add.reduceat(terms, self._starts)).cumsum()[self._reached]

    def at(self, point: int, draw: np.ndarray) -> float:
        """One point of `curve`."""
        end = self.ends[point]
        return (draw[self.group[:end]] * self.values[:end]).sum()


def _false_positives(result: "Result") -> tuple[_Tally, np.ndarray]:
    """Their tally, and the point of the curve at which each match changes. Point 0 is the origin.

    Only points that can be a corner of some draw's curve are kept, which is about a fifth.
    """
    truth, matches = result.truth, result.matches
    # Only scores at which some match changes can raise a rate.
    levels, level = np.unique(-matches.threshold, return_inverse=True)
    false_level = np.append(np.searchsorted(levels, -result.detections.scores), level)
    group = truth.groups[np.append(result.detections.image, truth.face_image[matches.target])]
    false = np.append(result.counted, -matches.gains()[0].astype(np.int8))
    # A level that adds no false positive betters the point before it in every draw.
    starts = np.diff(_Tally(false, false_level, group, len(levels)).ends, prepend=0) > 0
    starts[:1] = True
    point = np.append(starts, True).cumsum()
    return _Tally(false, point[false_level], group, point[-1]), point[level]


def _draws(groups: int, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """For each draw, how often each group is drawn. The first is the real sample."""
    yield np.ones(groups, np.int64)
    random = np.random.RandomState(seed)  # unlike Generator, its stream is fixed for good
    for _ in range(resamples):
        yield np.bincount(random.randint(groups, size=groups, dtype=np.int64), minlength=groups)
