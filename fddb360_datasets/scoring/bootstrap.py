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
    """The two-sided p of a paired test: how often the draws fall on the rarer side of zero."""
    draws = differences[1:]
    rarer = min(np.count_nonzero(draws <= 0), np.count_nonzero(draws >= 0))
    return min(1.0, 2 * (int(rarer) + 1) / (len(draws) + 1))


def why_no_intervals(truth: Truth) -> str | None:
    """The reason that the truth has too few groups to resample, or None if it has enough."""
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
    """Compute `ap`, `tpr`, `continuous_tpr` and each radius band's recall for every draw."""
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

    # The discrete figures depend only on the scores at which a face's hit is gained or lost.
    hits, overlap_gains = matches.gains()
    changes = hits != 0
    hits, face = hits[changes], matches.target[changes]
    ranking = _Ranking(result, overlap_gains)
    spans, false, point = _corners(ranking, -matches.threshold[changes], face_group[face], hits)
    true, *true_in_band = (
        _Tally(values, point, face_group[face], len(spans))
        for values in (hits, *(hits * (band_of_face[face] == each) for each in range(len(bands))))
    )

    rows = []
    for draw in _draws(groups, resamples, seed):
        in_band = faces @ draw
        total = max(in_band.sum(), 1)
        wrong, found = false.curve(draw), true.curve(draw)
        ap = average_precision(found / total, found / np.maximum(found + wrong, 1))
        allowed = np.flatnonzero(wrong <= k)[::-1]
        best, last = allowed[found[allowed].argmax()], allowed[0]
        overlap = ranking.overlap_sum(draw, spans[last], spare=k - wrong[last])
        recalls = [tally.at(best, draw) for tally in true_in_band] / np.maximum(in_band, 1)
        rows.append([ap, found[best] / total, overlap / total, *recalls])
    return dict(zip(["ap", "tpr", "continuous_tpr", *bands], np.array(rows).T, strict=True))


class _Ranking:
    """The detections and the changes of matches, sorted by level: the negated score."""

    def __init__(self, result: "Result", overlap_gains: np.ndarray) -> None:
        truth, matches, scores = result.truth, result.matches, result.detections.scores
        order = np.argsort(-scores)
        order = order[result.counted[order]]
        self.level, self._group = -scores[order], truth.groups[result.detections.image[order]]
        order = np.argsort(-matches.threshold, kind="stable")
        self._match_level, self._gain = -matches.threshold[order], overlap_gains[order]
        self._match_group = truth.groups[truth.face_image[matches.target[order]]]

    def counts(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Count the detections that each level adds to each group: level, group and count."""
        groups = int(self._group.max(initial=0)) + 1
        added = np.diff(self.level.searchsorted(levels, "right"), prepend=0)
        cells = (groups * np.arange(len(levels))).repeat(added)
        cells += self._group[: len(cells)]
        cells, counts = np.unique(cells, return_counts=True)
        return cells // groups, cells % groups, counts

    def overlap_sum(self, draw: np.ndarray, span: np.ndarray, spare: float) -> float:
        """A draw's sum of overlaps, at the lowest score in `span` with `spare` detections more.

        The span's end is not part of it.
        """
        start, end = self.level.searchsorted(span, "right")
        too_many = start + draw[self._group[start:end]].cumsum().searchsorted(spare, "right")
        limit = self.level[too_many] if too_many < end else span[1]
        reached = slice(self._match_level.searchsorted(limit))
        return (draw[self._match_group[reached]] * self._gain[reached]).sum()


class _Tally:
    """What each group of images adds to a count at each point of a curve."""

    def __init__(self, values: np.ndarray, point: np.ndarray, group: np.ndarray, points: int):
        groups = int(group.max(initial=0)) + 1
        cells, cell = np.unique(point * groups + group, return_inverse=True)
        sums = np.bincount(cell, values).astype(np.int64)
        cells = cells[sums != 0]
        self.values, self.group = sums[sums != 0], cells % groups
        self.ends = cells.searchsorted(groups * np.arange(1, points + 1))  # of each point's entries
        has_entries = np.diff(self.ends, prepend=0) > 0
        self._starts = np.append(0, self.ends)[:-1][has_entries]
        self._reached = has_entries.cumsum()
        self._terms = np.empty(len(cells), np.int64)  # fresh memory for each draw doubles the time

    def curve(self, draw: np.ndarray) -> np.ndarray:
        """The running count at each point, given how often each group is drawn."""
        terms = draw.take(self.group, out=self._terms, mode="clip")  # the default mode copies
        terms *= self.values
        return np.append(0, np.add.reduceat(terms, self._starts)).cumsum()[self._reached]

    def at(self, point: int, draw: np.ndarray) -> int:
        """One point of `curve`."""
        end = self.ends[point]
        return (draw[self.group[:end]] * self.values[:end]).sum()


def _corners(
    ranking: _Ranking, hit_level: np.ndarray, hit_group: np.ndarray, hits: np.ndarray
) -> tuple[np.ndarray, _Tally, np.ndarray]:
    """Find the scores at which some draw's curve can have a corner. Point 0 is the origin.

    Returns:
        Each point's level and the next at which a hit may change; the tally of false positives;
        and the point of each change of a hit.
    """
    # The levels at ranks 1, 2, 4 and so on keep each span short, for `overlap_sum` to search.
    doubling = ranking.level[2 ** np.arange(len(ranking.level).bit_length()) - 1]
    levels = np.unique(np.concatenate([hit_level, doubling]))
    of_hit = levels.searchsorted(hit_level)
    of_count, count_group, counts = ranking.counts(levels)
    level, group = np.append(of_count, of_hit), np.append(count_group, hit_group)
    false = np.append(counts, -hits)
    # A level that adds no false positive betters the point before it in every draw.
    starts = np.diff(_Tally(false, level, group, len(levels)).ends, prepend=0) > 0
    starts[:1] = True
    point, edges = starts.cumsum(), np.concatenate([[-np.inf], levels, [np.inf]])
    last = np.flatnonzero(np.append(starts, True))
    spans = np.column_stack([edges[last], edges[last + 1]])
    return spans, _Tally(false, point[level], group, len(spans)), point[of_hit]


def _draws(groups: int, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """For each draw, how often each group is drawn. The first is the real sample."""
    yield np.ones(groups, np.int64)
    random = np.random.RandomState(seed)  # unlike Generator, its stream is fixed for good
    for _ in range(resamples):
        yield np.bincount(random.randint(groups, size=groups, dtype=np.int64), minlength=groups)
