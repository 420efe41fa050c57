"""95% intervals, from drawing the truth's groups of images again with replacement.

A photo's six views show the same faces, so they are a group. Results on one truth get the
same draws from the same seed, which makes their differences paired.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fddb360_datasets.checks import checked_seed
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.scoring.measure import Curve, Scores, by_radius

RESAMPLES = 1000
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
        raise Fddb360Error("a paired difference needs two results on the same images and faces")
    of_a, of_b = (resample(result, false_positives, resamples, seed) for result in (a, b))
    return intervals_of({measure: of_a[measure] - of_b[measure] for measure in of_a})


def p_value(differences: np.ndarray) -> float:
    """Two-sided: how often the resampled difference falls on the rarer side of zero."""
    draws = differences[1:]
    rarer = min(np.count_nonzero(draws <= 0), np.count_nonzero(draws >= 0))
    return min(1.0, 2 * (int(rarer) + 1) / (len(draws) + 1))


def resample(result: Scores, false_positives: int | None, resamples: int, seed: int) -> Samples:
    """`ap`, `tpr`, `continuous_tpr` and each radius band's recall. Each draw has its own curve."""
    from scipy.sparse import csr_array

    if resamples < 1:
        raise Fddb360Error(f"intervals need {argument('resamples')} of 1 or more, not {resamples}")
    seed = checked_seed(seed)
    k = result.headline if false_positives is None else false_positives
    truth, matches = result.truth, result.matches
    groups, face_group = int(truth.groups.max()) + 1, truth.groups[truth.face_image]

    # Only scores at which some match changes can raise a rate, so the others are merged away.
    levels, level = np.unique(-matches.threshold, return_inverse=True)
    detection_level = np.searchsorted(levels, -result.detections.scores)
    hits, overlap = matches.gains()

    def tally(values: np.ndarray, level: np.ndarray, group: np.ndarray) -> csr_array:
        return csr_array((values, (level, group)), shape=(len(levels) + 1, groups))[:-1]

    tallies = [
        tally(result.counted.astype(float), detection_level, truth.groups[result.detections.image]),
        tally(hits.astype(float), level, face_group[matches.face]),
        tally(overlap, level, face_group[matches.face]),
    ]
    grouping = by_radius(truth)
    labels, band = grouping or (["all"], np.zeros(len(truth.faces), np.int64))
    faces = np.zeros((len(labels), groups))
    np.add.at(faces, (band, face_group), 1)
    by_level = np.argsort(level)
    hit_cell = (band * groups + face_group)[matches.face[by_level]]
    hit_level, hits = levels[level[by_level]], hits[by_level]

    rows = []
    for draws in _draws(groups, resamples, seed):
        sums = [np.ascontiguousarray((tally @ draws.T).T).cumsum(axis=1) for tally in tallies]
        for weights, *columns in zip(draws, *sums, strict=True):
            in_band = (faces * weights).sum(axis=1)
            curve = Curve(-levels, columns[0], columns[1], columns[2], int(in_band.sum()))
            reached = np.searchsorted(hit_level, -curve.threshold_at(k), "right")
            found = np.bincount(hit_cell[:reached], hits[:reached], faces.size).reshape(faces.shape)
            recall = (found * weights).sum(axis=1) / np.maximum(in_band, 1)
            rows.append([curve.ap, curve.tpr_at(k), curve.tpr_at(k, continuous=True), *recall])
    measures = ["ap", "tpr", "continuous_tpr", *(labels if grouping else [])]
    return dict(zip(measures, np.array(rows).T, strict=False))


def _draws(groups: int, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """How often each group is drawn, a row for each draw. The first row is the real sample."""
    yield np.ones((1, groups))
    random = np.random.RandomState(seed)  # unlike Generator, its stream is fixed for good
    for done in range(0, resamples, _DRAWS_AT_ONCE):
        shape = min(_DRAWS_AT_ONCE, resamples - done), groups
        picks = random.randint(groups, size=shape, dtype=np.int64)
        yield np.array([np.bincount(row, minlength=groups) for row in picks], float)
