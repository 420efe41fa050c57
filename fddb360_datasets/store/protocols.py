"""How labels are scored: which of an object's shapes is the truth, and the bands of radius."""

from collections.abc import Sequence

from fddb360_datasets.errors import Fddb360Error, argument

FDDB360_PROTOCOLS = ("paper", "tight")
LABEL_PROTOCOLS = ("upright", "rotated")  # for converted datasets, and for a user's own labels
PROTOCOLS = (*FDDB360_PROTOCOLS, *LABEL_PROTOCOLS)
RADIUS_BANDS = (0.5, 0.75)  # the edges between centre, middle and rim


def checked_protocol(protocol: str | None, offered: Sequence[str], labels: str) -> str:
    """One of those that the labels offer; by default, the first."""
    if protocol is not None and protocol not in offered:
        raise Fddb360Error(
            f"for {labels}, {argument('protocol')} takes {' or '.join(offered)}, not {protocol!r}"
        )
    return protocol or offered[0]
