"""The protocols: which of an object's shapes is the ground truth.

The command line lists them in its help, so this module imports no NumPy until it is used.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fddb360_datasets.errors import Fddb360Error, argument

if TYPE_CHECKING:
    import numpy as np

FDDB360_PROTOCOLS = ("paper", "tight")
LABEL_PROTOCOLS = ("upright", "rotated")  # for converted datasets, and for a user's own labels
PROTOCOLS = (*FDDB360_PROTOCOLS, *LABEL_PROTOCOLS)


def checked_protocol(protocol: str | None, offered: Sequence[str], labels: str) -> str:
    """One of those that the labels offer; by default, the first."""
    if protocol is not None and protocol not in offered:
        raise Fddb360Error(
            f"for {labels}, {argument('protocol')} takes {' or '.join(offered)}, not {protocol!r}"
        )
    return protocol or offered[0]


def tight_boxes(outlines: "np.ndarray") -> "np.ndarray":
    """The `tight` protocol's N × 4 `x y w h` boxes, from the faces' N × P × 2 outlines."""
    from fddb360_datasets.geometry.boxes import bounding_boxes

    return bounding_boxes(outlines)
