"""Stage 3: matching detections with faces at every score threshold, in one pass."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fddb360_datasets.scoring.read import Detections
from fddb360_datasets.scoring.regions import HIT, Pairs, batches, best_overlaps, overlapping_pairs
from fddb360_datasets.scoring.truth import Truth

_HIT_BONUS = 1e-12  # of two matchings with equal sums, the one with more hits wins
_LEAST_GAIN = 1e-14  # rounding error never moves a face to a later detection


class Matches(NamedTuple):
    """Every change of a face's match as the threshold falls, by face and then in that order."""

    face: np.ndarray
    threshold: np.ndarray  # from this score down, until the face's next change ...
    detection: np.ndarray  # ... it is matched with this detection ...
    overlap: np.ndarray  # ... at this overlap

    def gains(self) -> tuple[np.ndarray, np.ndarray]:
        """What each change adds to the discrete and to the continuous true positives."""
        before = np.where(np.diff(self.face, prepend=-1) == 0, np.roll(self.overlap, 1), 0.0)
        return (self.overlap > HIT).astype(np.int64) - (before > HIT), self.overlap - before

    def at(self, threshold: float) -> "Matches":
        """The match that each face has at a threshold, for the faces that have one."""
        reached = np.flatnonzero(self.threshold >= threshold)
        latest = reached[np.diff(self.face[reached], append=-1) != 0]
        return Matches(*(column[latest] for column in self))


def on_ignored_regions(truth: Truth, detections: Detections) -> np.ndarray:
    """The rows of the detections that lie mostly in an ignored region, and on no face."""
    if not len(truth.ignored.image):
        return np.empty(0, np.int64)
    found = detections.as_shapes
    rows = np.flatnonzero(best_overlaps(truth.ignored, found, truth.sizes, of_detection=True) > 0.5)
    return rows[best_overlaps(truth.as_shapes, found.take(rows), truth.sizes) <= HIT]


def match(truth: Truth, detections: Detections, ignored: np.ndarray) -> Matches:
    """Match one to one, so that at each threshold the sum of overlaps is greatest.

    The `ignored` rows of the detections take no part.
    """
    counted = np.ones(len(detections.scores), bool)
    counted[ignored] = False
    bounds = np.arange(len(truth.names) + 1)
    first_face = np.searchsorted(truth.face_image, bounds)
    first_detection = np.searchsorted(detections.image, bounds)
    found = []
    for images in batches(np.diff(first_detection)):
        faces = slice(first_face[images.start], first_face[images.stop])
        rows = np.arange(first_detection[images.start], first_detection[images.stop])
        rows = rows[counted[rows]]
        rows = rows[np.lexsort((-detections.scores[rows], detections.image[rows]))]
        ranked = detections.as_shapes.take(rows)
        pairs = overlapping_pairs(truth.as_shapes.take(faces), ranked, truth.sizes)
        pair, cause = _changes(pairs, ranked.image)
        face, detection = pairs.face[pair] + faces.start, rows[pairs.detection[pair]]
        found.append((face, detections.scores[rows[cause]], detection, pairs.overlap[pair]))
    return Matches(*map(np.concatenate, zip(*found, strict=True)))


def _changes(pairs: Pairs, detection_image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair that becomes a match, and the detection whose arrival makes it one.

    If every face can simply keep its best detection so far, no matching is better. So the
    solver sees only images where two faces want one detection, and there only faces that share any.
    """
    # A running maximum of the overlap that restarts at each face, as complex numbers compare by
    # their real part first. Adding the face to the overlap instead would round away near ties.
    best_so_far = np.maximum.accumulate(pairs.face + 1j * pairs.overlap)
    is_record = np.diff(best_so_far, prepend=-1) != 0
    wanted_twice = np.flatnonzero(np.bincount(pairs.detection[is_record]) > 1)
    in_dispute = np.isin(detection_image, detection_image[wanted_twice])[pairs.detection]
    shared = np.bincount(pairs.detection)[pairs.detection] > 1
    contested = in_dispute & (np.bincount(pairs.face, shared) > 0)[pairs.face]

    easy, hard = np.flatnonzero(is_record & ~contested), np.flatnonzero(contested)
    solved, solved_cause = reassignments(Pairs(*(column[hard] for column in pairs)))
    pair = np.concatenate([easy, hard[solved]])
    cause = np.concatenate([pairs.detection[easy], solved_cause])
    order = np.argsort(pairs.face[pair], kind="stable")
    return pair[order], cause[order]


def reassignments(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Add the detections in ascending order, and list each change of a face's match.

    This is the Hungarian method, with one augmenting path for each detection. A library's solver
    would start again at each score.

    Returns the pair that took effect, and the detection whose arrival caused it.
    """
    order = np.lexsort((-pairs.overlap, pairs.detection))
    changes = list(_Assignment(Pairs(*(column[order] for column in pairs))).changes())
    pair, cause = np.array(changes, np.int64).reshape(-1, 2).T
    return order[pair], cause


class _Assignment:
    """Pairs are known by their place; a detection's pairs stand together, the best first."""

    def __init__(self, pairs: Pairs) -> None:
        self.face = pairs.face.tolist()
        self.detection = pairs.detection.tolist()
        self.worth = (pairs.overlap + _HIT_BONUS * (pairs.overlap > HIT)).tolist()
        self.first = np.searchsorted(pairs.detection, pairs.detection, "left").tolist()
        self.end = np.searchsorted(pairs.detection, pairs.detection, "right").tolist()
        self.match: dict[int, int] = {}  # face -> pair
        # The dual variables: a detection can only help if it outbids some face's price.
        self.price = [0.0] * (int(pairs.face.max(initial=-1)) + 1)

    def changes(self) -> Iterator[tuple[int, int]]:
        price, done = self.price, 0
        for pair, (face, worth) in enumerate(zip(self.face, self.worth, strict=True)):
            if worth > price[face] and pair >= done:
                done = self.end[pair]
                if pair == self.first[pair] and face not in self.match:
                    self.match[face] = pair  # its best face is free: nothing could gain more
                    yield pair, self.detection[pair]
                    continue
                for changed in self._add(pair):
                    yield changed, self.detection[pair]

    def _add(self, newcomer: int) -> list[int]:
        """Search, as Dijkstra does, for the chain of moves that gains most; then make them."""
        faces, worths, price, match = self.face, self.worth, self.price, self.match
        waiting: dict[int, float] = {}  # face -> the gain from a chain that takes it
        settled: dict[int, float] = {}
        route: dict[int, tuple[int, int | None]] = {}  # face -> new pair, and the face it leaves
        best, last = _LEAST_GAIN, None
        mover, left, gain = newcomer, None, 0.0
        while True:
            for pair in range(self.first[mover], self.end[mover]):
                face = faces[pair]
                bid = gain + worths[pair] - price[face]
                if bid > waiting.get(face, best) and face not in settled:
                    waiting[face], route[face] = bid, (pair, left)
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
            if gain > best:  # the chain may end here, with this face's detection unmatched
                best, last = gain, left

        for face, gain in settled.items():
            price[face] += gain - best
        moves = []
        while last is not None:
            pair, previous = route[last]
            match[last], last = pair, previous
            moves.append(pair)
        return moves
