"""A trained cascade: one row a weak learner, in the order they are applied."""

import math
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from fddb360_datasets.baselines.cascade.descriptor import (
    LIGHTING_CHANNELS,
    SIZE,
    channels_of,
    congruence,
)
from fddb360_datasets.baselines.cascade.features import GREY, MIRROR_FEATURE, MIRROR_SIGN, WINDOW

SCREEN = 0.55  # the share of the levels in the screen; about one window in 300 passes them
SLACK = 3.0  # by which `symmetric` lowers the last floor of each half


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
    def level_ends(self) -> np.ndarray:
        """How many learners have run by the end of each level."""
        return np.flatnonzero(np.isfinite(self.floors)) + 1

    @property
    def levels(self) -> int:
        return len(self.level_ends)

    @cached_property
    def screen(self) -> "Cascade":
        """The first levels, which pick the places in an image that are worth a close search."""
        return self.first_levels(math.ceil(self.levels * SCREEN))

    @cached_property
    def compiled(self) -> tuple[np.ndarray, ...]:
        """What the scanning loop reads. As in a layout, the channels start with the window's."""
        channels = np.vstack([np.resize(LIGHTING_CHANNELS, SIZE), channels_of(self.subsets)])
        return (
            self.subsets.astype(np.int64),
            np.ascontiguousarray(channels, np.int64),
            congruence(self.whitenings),
            self.weights.astype(np.float32),
            self.floors.astype(np.float32),
        )

    def __getitem__(self, learners: slice) -> "Cascade":
        return Cascade(*(getattr(self, field.name)[learners] for field in fields(self)))

    def first_levels(self, levels: int) -> "Cascade":
        return self[: self.level_ends[:levels][-1]]

    def mirrored(self) -> "Cascade":
        """The cascade whose learners read the other half of the face, as in a mirror."""
        subwindows, weights = self.subwindows.copy(), self.weights.copy()
        subwindows[:, 0::2] = WINDOW - subwindows[:, 2::-2]
        weights[:, 6:-1] = (weights[:, 6:-1] * MIRROR_SIGN[GREY:])[:, MIRROR_FEATURE[GREY:] - GREY]
        whitenings = self.whitenings * MIRROR_SIGN[self.subsets][:, None, :]
        return Cascade(subwindows, MIRROR_FEATURE[self.subsets], whitenings, weights, self.floors)


def symmetric(cascade: Cascade) -> Cascade:
    """The cascade whose score is the sum of this one's and its mirror image's.

    Boosting picks different learners for the two halves of a face, so a cascade alone finds faces
    that look one way better than the other. The mirror image joins in after the screen, which few
    windows pass. Two cascades seldom share a false positive, so the floors can be lower.
    """
    mirror = cascade.mirrored()
    ends = cascade.level_ends
    later = ends[min(cascade.screen.levels, len(ends) - 1) :]
    start = ends[ends < later[0]].max(initial=0)
    parts, mirror_start = [cascade[:start]], 0
    for number, end in enumerate(later, 1):
        level = joined([cascade[start:end], mirror[mirror_start:end]])
        level.floors[:] = -np.inf
        level.floors[-1] = 2 * (cascade.floors[end - 1] - SLACK * number / len(later))
        parts.append(level)
        start = mirror_start = end
    return joined(parts)


def joined(parts: list[Cascade]) -> Cascade:
    columns = ([getattr(part, field.name) for part in parts] for field in fields(Cascade))
    return Cascade(*map(np.concatenate, columns))
