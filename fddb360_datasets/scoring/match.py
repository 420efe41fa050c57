"""Stage 3: matching detections with targets, the objects to find, at every score in one pass."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from fddb360_datasets.formats.detections.run import Run
from fddb360_datasets.scoring.regions import (
    HIT,
    Pairs,
    Shapes,
    batches,
    best_overlaps,
    overlapping_pairs,
)
from fddb360_datasets.scoring.truth import Truth

_HIT_BONUS = 1e-12  # of two matchings with equal sums, the one with more hits wins
_LONGEST_CHAIN = 20  # of targets that are linked one by one
_ROUNDING = 1e-6  # far more than is lost when an overlap is added to an index
_LEAST_GAIN = 1e-14  # rounding error never moves a target to a later detection


class Matches(NamedTuple):
    """Every change of a target's match as the threshold falls, by target and then in that order."""

    target: np.ndarray
    threshold: np.ndarray  # from this score down, until the target's next change ...
    detection: np.ndarray  # ... it is matched with this detection ...
    overlap: np.ndarray  # ... at this overlap

    def gains(self) -> tuple[np.ndarray, np.ndarray]:
        """What each change adds to the discrete and to the continuous true positives."""
        before = np.where(np.diff(self.target, prepend=-1) == 0, np.roll(self.overlap, 1), 0.0)
        return (self.overlap > HIT).astype(np.int64) - (before > HIT), self.overlap - before

    def at(self, threshold: float) -> "Matches":
        """The match that each target has at a threshold, for the targets that have one."""
        reached = np.flatnonzero(self.threshold >= threshold)
        latest = reached[np.diff(self.target[reached], append=-1) != 0]
        return Matches(*(column[latest] for column in self))


def counted_detections(truth: Truth, detections: Run) -> np.ndarray:
    """Flag the detections that count: all but those in ignored regions that hit no target."""
    counted, found = np.ones(len(detections.scores), bool), Shapes.of(detections)
    if len(truth.ignored.image):
        inside = best_overlaps(truth.ignored, found, truth.sizes, of_detection=True) > 0.5
        counted[inside] = best_overlaps(truth.targets, found.take(inside), truth.sizes) > HIT
    return counted


def match(truth: Truth, detections: Run, counted: np.ndarray) -> Matches:
    """Match the counted detections one to one, for the greatest sum of overlaps at each score."""
    found = []
    for images in batches(np.bincount(detections.image, minlength=len(truth.names))):
        ends = [images.start, images.stop]
        targets = slice(*truth.targets.image.searchsorted(ends))
        rows = np.arange(*detections.image.searchsorted(ends))
        rows = rows[counted[rows]]
        # By image, then by falling score. One whole number sorts three times as fast as two keys.
        _, rank = np.unique(-detections.scores[rows], return_inverse=True)
        rows = rows[np.argsort(detections.image[rows] * len(rows) + rank, kind="stable")]
        ranked = Shapes.of(detections).take(rows)
        pairs = overlapping_pairs(truth.targets.take(targets), ranked, truth.sizes)
        pairs = _without_hopeless(_without_hopeless(pairs))  # the first pass lets more go
        pair, cause = _changes(pairs)
        target, detection = pairs.target[pair] + targets.start, rows[pairs.detection[pair]]
        found.append((target, detections.scores[rows[cause]], detection, pairs.overlap[pair]))
    return Matches(*map(np.concatenate, zip(*found, strict=True)))


def _without_hopeless(pairs: Pairs) -> Pairs:
    """Drop pairs that are in no best matching, which leaves the solver far less to do.

    A target can always take an earlier detection, and the other targets then lose at most that
    detection's overlaps with them. A later pair that offers less than the difference is hopeless.
    """
    with_others = np.bincount(pairs.detection, pairs.overlap)[pairs.detection] - pairs.overlap
    assured = np.maximum(pairs.overlap - with_others, 0)
    offset = 2 * pairs.target  # so that the running maximum starts again at each target
    kept = offset + pairs.overlap > np.maximum.accumulate(offset + assured) - _ROUNDING
    return Pairs(*(column[kept] for column in pairs))


def _changes(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Each pair that becomes a match, and the detection whose arrival makes it one.

    If every target can simply keep its best detection so far, no matching is better. So the
    solver sees only the targets that want one detection, and those linked to them by others.
    """
    # A running maximum of the overlap that restarts at each target, as complex numbers compare by
    # their real part first. Adding the target to the overlap instead would round away near ties.
    best_so_far = np.maximum.accumulate(pairs.target + 1j * pairs.overlap)
    is_record = np.diff(best_so_far, prepend=-1) != 0
    wanted_twice = np.bincount(pairs.detection, is_record) > 1
    contested = _linked(pairs, wanted_twice[pairs.detection] & is_record)

    easy, hard = np.flatnonzero(is_record & ~contested), np.flatnonzero(contested)
    solved, solved_cause = reassignments(Pairs(*(column[hard] for column in pairs)))
    pair = np.concatenate([easy, hard[solved]])
    cause = np.concatenate([pairs.detection[easy], solved_cause])
    order = np.argsort(pairs.target[pair], kind="stable")
    return pair[order], cause[order]


def _linked(pairs: Pairs, chosen: np.ndarray) -> np.ndarray:
    """Flag the pairs of the chosen pairs' targets, and of all that those could displace."""
    shared = np.flatnonzero(np.bincount(pairs.detection)[pairs.detection] > 1)
    target, detection = pairs.target[shared], pairs.detection[shared]
    is_linked = np.bincount(pairs.target, chosen) > 0
    for _ in range(_LONGEST_CHAIN):
        reached = np.bincount(detection, is_linked[target])[detection] > 0
        if is_linked[target[reached]].all():
            break
        is_linked[target[reached]] = True
    else:
        is_linked[target] = True  # a superset is as right, and only slower to solve
    return is_linked[pairs.target]


def reassignments(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Add the detections in ascending order, and list each change of a target's match.

    This is the Hungarian method, with one augmenting path for each detection. A library's solver
    would start again at each score.

    Returns the pair that took effect, and the detection whose arrival caused it.
    """
    order = np.lexsort((-pairs.overlap, pairs.detection))
    changes = _Assignment(Pairs(*(column[order] for column in pairs))).changes()
    pair, cause = np.fromiter(chain.from_iterable(changes), np.int64).reshape(-1, 2).T
    return order[pair], cause


class _Assignment:
    """Pairs are known by their place; a detection's pairs stand together, the best first."""

    def __init__(self, pairs: Pairs) -> None:
        self.target = pairs.target.tolist()
        self.detection = pairs.detection.tolist()
        self.worth = (pairs.overlap + _HIT_BONUS * (pairs.overlap > HIT)).tolist()
        self.first = np.searchsorted(pairs.detection, pairs.detection, "left").tolist()
        self.end = np.searchsorted(pairs.detection, pairs.detection, "right").tolist()
        self.match: dict[int, int] = {}  # target -> pair
        # The dual variables: a detection can only help if it outbids some target's price.
        self.price = [0.0] * (int(pairs.target.max(initial=-1)) + 1)

    def changes(self) -> Iterator[tuple[int, int]]:
        price, done = self.price, 0
        for pair, (target, worth) in enumerate(zip(self.target, self.worth, strict=True)):
            if worth > price[target] and pair >= done:
                done = self.end[pair]
                if pair == self.first[pair] and target not in self.match:
                    self.match[target] = pair  # its best target is free: nothing could gain more
                    yield pair, self.detection[pair]
                    continue
                for changed in self._add(pair):
                    yield changed, self.detection[pair]

    def _add(self, newcomer: int) -> list[int]:
        """Search, as Dijkstra does, for the chain of moves that gains most; then make them."""
        targets, worths, price, match = self.target, self.worth, self.price, self.match
        waiting: dict[int, float] = {}  # target -> the gain from a chain that takes it
        settled: dict[int, float] = {}
        route: dict[int, tuple[int, int | None]] = {}  # target -> new pair, and the target left
        best, last = _LEAST_GAIN, None
        mover, left, gain = newcomer, None, 0.0
        while True:
            for pair in range(self.first[mover], self.end[mover]):
                target = targets[pair]
                bid = gain + worths[pair] - price[target]
                if bid > waiting.get(target, best) and target not in settled:
                    waiting[target], route[target] = bid, (pair, left)
            if not waiting:
                break
            left = max(waiting, key=waiting.__getitem__)
            gain = waiting.pop(left)
            if gain <= best:
                break
            settled[left] = gain
            if left not in match:
                best, last = gain, left
                break
            mover = match[left]
            gain -= worths[mover] - price[left]
            if gain > best:  # the chain may end here, with this target's detection unmatched
                best, last = gain, left

        for target, gain in settled.items():
            price[target] += gain - best
        moves = []
        while last is not None:
            pair, previous = route[last]
            match[last], last = pair, previous
            moves.append(pair)
        return moves
