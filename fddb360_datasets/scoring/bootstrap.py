"""95% intervals, from drawing the truth's groups of images again with replacement.

A photo's six views show the same faces, so they are a group, as are a video's frames. Results on
one truth get the same draws from the same seed, which makes their differences paired.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fddb360_datasets.checks import checked_seed
from fddb360_datasets.errors import Fddb360Error, argument, counted
from fddb360_datasets.scoring.measure import Scores, average_precision
from fddb360_datasets.scoring.truth import Truth

RESAMPLES = 1000
LEAST_GROUPS = 10
_DRAWS_AT_ONCE = 32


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


def intervals_of(samples: Samples) -> dict[str, Interval]:
    return {
        measure: Interval(float(values[0]), *np.percentile(values[1:], [2.5, 97.5]).tolist())
        for measure, values in samples.items()
    }


def difference(
    a: Scores,
    b: Scores,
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
    return intervals_of(
        {measure: of_a[measure] - of_b[measure] for measure in of_a if measure in of_b}
    )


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


def resample(result: Scores, false_positives: int | None, resamples: int, seed: int) -> Samples:
    """`ap`, `tpr`, `continuous_tpr` and each radius band's recall. Each draw has its own curve."""
    if resamples < 1:
        raise Fddb360Error(f"intervals need {argument('resamples')} of 1 or more, not {resamples}")
    if reason := why_no_intervals(result.truth):
        raise Fddb360Error(reason)
    seed, k = checked_seed(seed), result.headline if false_positives is None else false_positives
    result.tpr_at(k)  # refuses a rate
    truth, bands = result.truth, result.by_radius
    labels, band = bands or (["all"], np.zeros(len(truth.faces), np.int64))
    faces = np.zeros((len(labels), int(truth.groups.max()) + 1), np.int64)
    np.add.at(faces, (band, truth.groups[truth.face_image]), 1)
    false, true, overlap, *true_in_band = _tallies(result, band, len(labels))
    steps = np.flatnonzero(np.diff(true.ends, prepend=0))  # AP depends on no other point

    rows = []
    for draws in _draws(faces.shape[1], resamples, seed):
        in_band = faces @ draws.T
        total = np.maximum(in_band.sum(axis=0), 1)
        wrong, found = false.counts(draws), true.counts(draws)
        hits, others = found.take(steps, axis=1), wrong.take(steps, axis=1)
        ap = average_precision(hits / total[:, None], hits / np.maximum(hits + others, 1))

        allowed = wrong <= k
        allowed = allowed[:, : np.flatnonzero(allowed.any(axis=0))[-1] + 1]
        points = allowed.shape[1]
        found = np.where(allowed, found[:, :points], -1)
        last_best = np.arange(len(draws)), points - 1 - found[:, ::-1].argmax(axis=1)
        continuous = (overlap.curves(draws, points) * allowed).max(axis=1)
        recalls = [tally.counts(draws, points)[last_best] for tally in true_in_band]
        rates = [found[last_best] / total, continuous / total, *(recalls / np.maximum(in_band, 1))]
        rows.append(np.array([ap, *rates]))
    measures = ["ap", "tpr", "continuous_tpr", *(labels if bands else [])]
    return dict(zip(measures, np.hstack(rows), strict=False))


class _Tally:
    """What each group of images adds to a curve at each of its points."""

    def __init__(self, values: np.ndarray, point: np.ndarray, group: np.ndarray, points: int):
        groups = int(group.max(initial=0)) + 1
        cells = point * groups + group
        # Counts add up alike in any order. Overlaps need the slower, stable sort for that.
        order = np.argsort(cells, kind="stable" if values.dtype == float else None)
        cells.sort()
        first = np.flatnonzero(np.diff(cells, prepend=-1))
        sums = np.add.reduceat(values[order], first, dtype=np.result_type(values, np.int64))
        del order
        cells = cells[first[sums != 0]]
        self.values, self.group = sums[sums != 0], cells % groups
        self.ends = cells.searchsorted(groups * np.arange(1, points + 1))  # of each point's entries

    def curves(self, draws: np.ndarray, points: int | None = None) -> np.ndarray:
        """Return the first `points` running sums of each draw, as draws × points."""
        ends = self.ends[:points]
        group, values = self.group[: ends[-1]], self.values[: ends[-1]]
        sums = np.zeros(len(values) + 1, values.dtype)
        curves = np.empty((len(draws), len(ends)), values.dtype)
        for times_drawn, curve in zip(draws.astype(values.dtype), curves, strict=True):
            terms = times_drawn.take(group, out=sums[1:], mode="clip")  # "clip" needs no buffer
            terms *= values
            np.add.accumulate(terms, out=terms)
            sums.take(ends, out=curve, mode="clip")
        return curves

    def counts(self, draws: np.ndarray, points: int | None = None) -> np.ndarray:
        """As `curves`, for counts. Two draws share each 64-bit number, which halves the time."""
        half = (len(draws) + 1) // 2
        both = self.curves(draws[:half] + (draws[-half:] << 32), points)
        low, high = both.astype(np.int32), (both >> 32).astype(np.int32)
        return np.vstack([low, high[2 * half - len(draws) :]])


def _tallies(result: Scores, band: np.ndarray, bands: int) -> list[_Tally]:
    """What each group adds at each point of the curve. Point 0 is the origin.

    They are the false positives, the true ones, the overlap, and the true ones of each band.
    Only points that can be a corner of some draw's curve are kept, which is about a fifth.
    """
    truth, matches = result.truth, result.matches
    hit_group = truth.groups[truth.face_image[matches.target]]
    hits, overlap = matches.gains()

    # Only scores at which some match changes can raise a rate.
    levels, level = np.unique(-matches.threshold, return_inverse=True)
    false_level = np.append(np.searchsorted(levels, -result.detections.scores), level)
    false_group = np.append(truth.groups[result.detections.image], hit_group)
    false = np.append(result.counted, -hits.astype(np.int8))
    # A level that adds no false positive betters the point before it in every draw.
    starts = np.diff(_Tally(false, false_level, false_group, len(levels)).ends, prepend=0) > 0
    starts[:1] = True
    point = np.append(starts, True).cumsum()
    by_match = [hits, overlap, *(hits * (band[matches.target] == each) for each in range(bands))]
    return [
        _Tally(false, point[false_level], false_group, point[-1]),
        *(_Tally(values, point[level], hit_group, point[-1]) for values in by_match),
    ]


def _draws(groups: int, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """How often each group is drawn, a row for each draw. The first row is the real sample."""
    yield np.ones((1, groups), np.int64)
    random = np.random.RandomState(seed)  # unlike Generator, its stream is fixed for good
    for done in range(0, resamples, _DRAWS_AT_ONCE):
        shape = min(_DRAWS_AT_ONCE, resamples - done), groups
        picks = random.randint(groups, size=shape, dtype=np.int64)
        yield np.array([np.bincount(row, minlength=groups) for row in picks])
