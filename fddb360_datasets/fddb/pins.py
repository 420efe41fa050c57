"""What the real FDDB holds: each photo's fold, size and hashes, in the order of the fold lists."""

import os
from functools import cache
from typing import NamedTuple


class PhotoPin(NamedTuple):
    fold: int
    width: int
    height: int
    sha256: str  # of the JPEG file
    ellipses: str  # `ellipse_digest` of its annotations


@cache
def photo_pins() -> dict[str, PhotoPin]:
    # Plain `os.path` here: `fddb-evaluate` reads this table, and its start-up time counts.
    path = os.path.join(os.path.dirname(__file__), "photos.tsv")  # noqa: PTH118, PTH120
    with open(path, encoding="ascii") as table:  # noqa: PTH123
        _header, *rows = map(str.split, table)
    return {
        name: PhotoPin(int(fold), int(width), int(height), sha256, ellipses)
        for name, fold, width, height, sha256, ellipses in rows
    }


def duplicate_photos() -> list[tuple[str, ...]]:
    """The names under which FDDB holds one and the same file."""
    names: dict[str, list[str]] = {}
    for name, pin in photo_pins().items():
        names.setdefault(pin.sha256, []).append(name)
    return [tuple(group) for group in names.values() if len(group) > 1]
