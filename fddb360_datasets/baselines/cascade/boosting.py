"""Fit one level of the cascade with LogitBoost."""

from dataclasses import replace

import numpy as np

from fddb360_datasets.baselines.cascade.descriptor import (
    COLUMN,
    LEFT,
    LIGHTING_CHANNELS,
    ROW,
    SIZE,
    SUMS,
    WORK,
    channels_of,
    congruence,
    describe,
    measure_lighting,
    to_tangent,
)
from fddb360_datasets.baselines.cascade.features import (
    CHANNELS,
    COUNT,
    GRID,
    WINDOW,
    grey_and_gradients,
    integrate,
    vectorised,
)
from fddb360_datasets.baselines.cascade.model import Cascade, joined
from fddb360_datasets.baselines.cascade.scanning import LARGEST_VOTE

KEEP_FACES = 0.998
REJECT_OTHERS = 0.4
MOST_LEARNERS = 200  # in a level; more would mean that faces and others cannot be told apart

CELLS = WINDOW // GRID
RANDOM_TRIES, NEARBY_TRIES = 150, 150  # subwindows tried for each learner
LARGEST_RESPONSE = 4.0  # LogitBoost's usual bound on the working response

Candidate = tuple[np.ndarray, np.ndarray]  # a subwindow in grid cells, and three features


def fit_level(
    patches: np.ndarray, scores: np.ndarray, faces: int, random: np.random.RandomState
) -> Cascade:
    """Add learners until the level keeps KEEP_FACES and rejects REJECT_OTHERS.

    The first `faces` patches are faces. `scores` are what the earlier levels gave them.
    """
    samples = _Samples(patches, faces)
    is_face = np.arange(len(patches)) < faces
    offset = _balancing_offset(scores, faces)
    scores = scores.astype(np.float64)
    learners = []
    while True:
        chance = _sigmoid(scores + offset)
        errors = is_face - chance
        # Bounding the response through the weight keeps the pull of the worst-scored faces.
        weights = np.maximum(chance * (1 - chance), np.abs(errors) / LARGEST_RESPONSE) + 1e-12
        responses = errors / weights
        learner, outputs = _best_learner(samples, weights, responses, random)
        learners.append(learner)
        scores += outputs.clip(-LARGEST_VOTE, LARGEST_VOTE)
        floor = np.sort(scores[:faces])[int(faces * (1 - KEEP_FACES))] - 1e-3
        if np.mean(scores[faces:] < floor) >= REJECT_OTHERS or len(learners) == MOST_LEARNERS:
            return joined([*learners[:-1], replace(learner, floors=np.array([floor]))])


def _sigmoid(scores: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(scores / 2)) / 2


def _balancing_offset(scores: np.ndarray, faces: int) -> float:
    """The constant that turns the scores so far into log-odds for this level's mix of samples."""
    low, high = -float(scores.max()) - 20, -float(scores.min()) + 20
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if _sigmoid(scores + middle).sum() < faces else (low, middle)
    return low


class _Samples:
    """The patches' integral images at the grid's corners, with the patch as the last axis."""

    def __init__(self, patches: np.ndarray, faces: int) -> None:
        self.faces, self.count = faces, len(patches)
        self.integrals = np.empty((CELLS + 1, CHANNELS, CELLS + 1, self.count), np.int32)
        for start in range(0, self.count, 64):
            block = [
                integrate(*grey_and_gradients(patch), GRID) for patch in patches[start : start + 64]
            ]
            self.integrals[..., start : start + 64] = np.moveaxis(np.array(block), 0, -1)
        self.sums = np.empty((SUMS, self.count), np.int32)
        self.work = np.empty((WORK, self.count), np.float32)
        self.lighting = np.empty((3, self.count), np.float32)
        self._add_up(np.array([0, 0, CELLS, CELLS]), LIGHTING_CHANNELS)
        measure_lighting(self.sums, self.count, self.lighting)

    def _add_up(self, cells: np.ndarray, channels: np.ndarray) -> None:
        _add_up(self.integrals, cells, channels, self.sums)
        self.sums[LEFT:] = GRID * np.append(cells[:2], cells[2:] - cells[:2])[:, None]

    def describe(self, candidate: Candidate, out: np.ndarray) -> None:
        cells, subset = candidate
        self._add_up(cells, channels_of(subset))
        describe(self.sums, self.lighting, subset, self.count, self.work, out)


@vectorised
def _add_up(
    integrals: np.ndarray, cells: np.ndarray, channels: np.ndarray, sums: np.ndarray
) -> None:
    left, top, right, bottom = cells
    for row, channel in enumerate(channels):
        upper, lower = integrals[top, channel], integrals[bottom, channel]
        for i in range(sums.shape[1]):
            sums[row, i] = lower[right, i] - lower[left, i] - upper[right, i] + upper[left, i]


def _best_learner(
    samples: _Samples, weights: np.ndarray, responses: np.ndarray, random: np.random.RandomState
) -> tuple[Cascade, np.ndarray]:
    """The weighted least-squares fit that explains most of the responses, and its outputs."""
    # Rows: the descriptor, ones for the intercept, the responses.
    rows = np.ones((SIZE + 2, samples.count), np.float32)
    rows[-1] = responses
    weights = (weights / weights.sum()).astype(np.float32)
    face_weights = weights[: samples.faces] / weights[: samples.faces].sum()
    ridge = 1e-4 * np.eye(SIZE + 1)

    def fit(candidate: Candidate, mean_steps: int) -> tuple[float, np.ndarray, np.ndarray]:
        samples.describe(candidate, rows[:SIZE])
        whitening = mean_whitening(rows[:6, : samples.faces], face_weights, mean_steps)
        to_tangent(rows, congruence(whitening), samples.count, samples.work)
        moments = np.zeros((len(rows), len(rows)))
        _add_moments(rows, weights, np.empty(512, np.float32), moments)
        slopes = np.linalg.solve(moments[:-1, :-1] + ridge, moments[-1, :-1])
        return float(slopes @ moments[-1, :-1]), whitening, slopes

    best, best_gain = _random_candidate(random), -np.inf
    for attempt in range(RANDOM_TRIES + NEARBY_TRIES):
        candidate = _random_candidate(random) if attempt < RANDOM_TRIES else _near(best, random)
        if (gain := fit(candidate, mean_steps=0)[0]) > best_gain:
            best, best_gain = candidate, gain

    _, whitening, slopes = fit(best, mean_steps=5)
    slopes = slopes.astype(np.float32)
    cells, subset = best
    parts = (GRID * cells, subset, whitening.astype(np.float32), slopes, np.array(-np.inf))
    return Cascade(*(part[None] for part in parts)), slopes @ rows[:-1]


@vectorised
def _add_moments(
    rows: np.ndarray, weights: np.ndarray, weighted: np.ndarray, moments: np.ndarray
) -> None:
    """Add the weighted sum of each product of two rows. `weighted` is a working array."""
    for start in range(0, len(weights), 512):  # in pieces that stay in the CPU's cache
        share = weights[start : start + 512]
        for j in range(len(rows)):
            first = rows[j, start : start + 512]
            for i in range(len(share)):
                weighted[i] = share[i] * first[i]
            for k in range(j + 1):
                second, total = rows[k, start : start + 512], np.float32(0)
                for i in range(len(share)):
                    total += weighted[i] * second[i]
                moments[k, j] = moments[j, k] = moments[j, k] + total


def mean_whitening(covariances: np.ndarray, weights: np.ndarray, steps: int) -> np.ndarray:
    """The inverse square root of the covariances' (6 × N) weighted mean.

    Each step moves from the arithmetic mean towards the Riemannian (Karcher) one.
    """
    mean = _matrix(covariances @ weights)
    for _ in range(steps):
        values, vectors = np.linalg.eigh(mean)
        root = vectors * np.sqrt(values) @ vectors.T
        tangents = covariances.copy()
        to_tangent(tangents, congruence(np.linalg.inv(root)), len(weights), tangents.copy())
        values, vectors = np.linalg.eigh(_matrix(tangents @ weights))
        mean = root @ (vectors * np.exp(values) @ vectors.T) @ root
    values, vectors = np.linalg.eigh(mean)
    return vectors / np.sqrt(values) @ vectors.T


def _matrix(entries: np.ndarray) -> np.ndarray:
    matrix = np.empty((3, 3))
    matrix[ROW, COLUMN] = matrix[COLUMN, ROW] = entries
    return matrix


def _random_candidate(random: np.random.RandomState) -> Candidate:
    size = random.randint(2, CELLS * 2 // 3 + 1, 2)
    corner = random.randint(0, CELLS - size + 1)
    return np.concatenate([corner, corner + size]), random.permutation(COUNT)[:3]


def _near(candidate: Candidate, random: np.random.RandomState) -> Candidate:
    """The candidate with one feature swapped, or with its edges moved by a cell."""
    cells, subset = candidate
    if random.randint(2):
        others = [feature for feature in range(COUNT) if feature not in subset]
        return cells, np.append(random.permutation(subset)[:2], random.choice(others))
    moved = (cells + random.choice([-1, 0, 0, 1], 4)).clip(0, CELLS)
    return (moved, subset) if (moved[2:] - moved[:2] >= 2).all() else _near(candidate, random)
