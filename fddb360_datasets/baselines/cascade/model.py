"""A trained cascade: one row a weak learner, in the order they are applied."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from fddb360_datasets.baselines.cascade.descriptor import channels_of, congruence
from fddb360_datasets.baselines.cascade.features import GREY, MIRROR_FEATURE, MIRROR_SIGN, WINDOW


@dataclass(frozen=True, eq=False)
class Cascade:
    """A window's score is the sum of its learners' outputs, and runs on from level to level."""

    subwindows: np.ndarray  # K × 4: left, top, right, bottom
    subsets: np.ndarray  # K × 3: the features whose covariance the learner takes
    whitenings: np.ndarray  # K × 3 × 3: the inverse square root of the tangent point
    weights: np.ndarray  # K × (SIZE + 1): the regression on the descriptor, then its intercept
    floors: np.ndarray  # K: the least score that passes; -inf except at the end of a level

    def __len__(self) -> int:
        return len(self.floors)

    @property
    def levels(self) -> int:
        return int(np.isfinite(self.floors).sum())

    @cached_property
    def compiled(self) -> tuple[np.ndarray, ...]:
        """The arrays that the scanning loop reads."""
        return (
            self.subsets.astype(np.int64),
            np.ascontiguousarray(channels_of(self.subsets), np.int64),
            congruence(self.whitenings),
            self.weights.astype(np.float32),
            self.floors.astype(np.float32),
        )

    def first_levels(self, levels: int) -> "Cascade":
        end = np.flatnonzero(np.isfinite(self.floors))[:levels][-1] + 1
        return Cascade(*(getattr(self, field.name)[:end] for field in fields(self)))

    def mirrored(self, chosen: np.ndarray) -> "Cascade":
        """Make the chosen learners (K booleans) read the other half of the face, as in a mirror."""
        subwindows, subsets = self.subwindows.copy(), self.subsets.copy()
        whitenings, weights = self.whitenings.copy(), self.weights.copy()
        subwindows[chosen, 0::2] = WINDOW - subwindows[chosen, 2::-2]
        whitenings[chosen] *= MIRROR_SIGN[subsets[chosen]][:, None, :]
        subsets[chosen] = MIRROR_FEATURE[subsets[chosen]]
        of_means = weights[chosen, 6:-1]
        weights[chosen, 6:-1] = (of_means * MIRROR_SIGN[GREY:])[:, MIRROR_FEATURE[GREY:] - GREY]
        return replace(
            self, subwindows=subwindows, subsets=subsets, whitenings=whitenings, weights=weights
        )


def joined(parts: list[Cascade]) -> Cascade:
    columns = ([getattr(part, field.name) for part in parts] for field in fields(Cascade))
    return Cascade(*map(np.concatenate, columns))
