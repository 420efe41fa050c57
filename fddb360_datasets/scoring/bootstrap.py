"""95% intervals, from drawing the source photos again with replacement.

A photo's six views show the same faces, so they are drawn together. Results on one truth get the
same draws from the same seed, which makes their differences paired.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.scoring.bands import by_radius
from fddb360_datasets.scoring.curves import Curve

if TYPE_CHECKING:
    from fddb360_datasets.scoring.result import Result

RESAMPLES = 1000
_DRAWS_AT_ONCE = 32


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


# For each measure: its value on the real sample, then on each resample.
Samples = dict[str, np.ndarray]


def intervals_of(samples: Samples) -> dict[str, Interval]:
    return {
        measure: Interval(float(values[0]), *np.percentile(values[1:], [2.5, 97.5]).tolist())
        for measure, values in samples.items()
    }


def difference(
    a: "Result",
    b: "Result",
    *,
    false_positives: int | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> dict[str, Interval]:
    """Paired intervals of a − b, with the keys of `Result.intervals`."""
    if a.truth.names != b.truth.names or not np.array_equal(a.truth.faces, b.truth.faces):
        raise Fddb360Error("a paired difference needs two results on the same images and faces")
    of_a, of_b = (resample(result, false_positives, resamples, seed) for result in (a, b))
    return intervals_of({measure: of_a[measure] - of_b[measure] for measure in of_a})


def p_value(differences: np.ndarray) -> float:
    """Two-sided: how often the resampled difference falls on the rarer side of zero."""
    draws = differences[1:]
    rarer = min(np.count_nonzero(draws <= 0), np.count_nonzero(draws >= 0))
    return min(1.0, 2 * (int(rarer) + 1) / (len(draws) + 1))


def resample(result: "Result", false_positives: int | None, resamples: int, seed: int) -> Samples:
    """`ap`, `tpr`, `continuous_tpr` and each radius band's recall. Each draw has its own curve."""
    from scipy.sparse import csr_array

    if resamples < 1 or not 0 <= seed < 2**32:
        raise Fddb360Error("intervals need 1 or more resamples, and a seed from 0 to 2**32 - 1")
    k = result.headline if false_positives is None else false_positives
    truth, matches = result.truth, result.matches
    photos, face_photo = int(truth.photos.max()) + 1, truth.photos[truth.face_image]

    # Only scores at which some match changes can raise a rate, so the others are merged away.
    levels, level = np.unique(-matches.threshold, return_inverse=True)
    detection_level = np.searchsorted(levels, -result.detections.scores)
    hits, overlap = matches.gains()

    def tally(values: np.ndarray, level: np.ndarray, photo: np.ndarray) -> csr_array:
        return csr_array((values, (level, photo)), shape=(len(levels) + 1, photos))[:-1]

    tallies = [
        tally(
            np.ones(len(detection_level)), detection_level, truth.photos[result.detections.image]
        ),
        tally(hits.astype(float), level, face_photo[matches.face]),
        tally(overlap, level, face_photo[matches.face]),
    ]
    grouping = by_radius(truth)
    labels, band = grouping or (["all"], np.zeros(len(truth.faces), np.int64))
    faces = np.zeros((len(labels), photos))
    np.add.at(faces, (band, face_photo), 1)
    by_level = np.argsort(level)
    hit_cell = (band * photos + face_photo)[matches.face[by_level]]
    hit_level, hits = levels[level[by_level]], hits[by_level]

    rows = []
    for draws in _draws(photos, resamples, seed):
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


def _draws(photos: int, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """How often each photo is drawn, a row for each draw. The first row is the real sample."""
    yield np.ones((1, photos))
    random = np.random.RandomState(seed)  # unlike Generator, its stream is fixed for good
    for done in range(0, resamples, _DRAWS_AT_ONCE):
        shape = min(_DRAWS_AT_ONCE, resamples - done), photos
        picks = random.randint(photos, size=shape, dtype=np.int64)
        yield np.array([np.bincount(row, minlength=photos) for row in picks], float)
