"""The best one-to-one matching of faces and detections, kept up as each detection arrives.

This is the Hungarian method, one augmenting path for each detection. A library's solver would
start again at each score.
"""

from collections.abc import Iterator

import numpy as np

from fddb360_datasets.scoring.pairs import HIT, Pairs

_HIT_BONUS = 1e-12  # of two matchings with equal sums, the one with more hits wins
_LEAST_GAIN = 1e-14  # rounding error never moves a face to a later detection


def reassignments(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Add the detections in ascending order, and list each change of a face's match.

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
