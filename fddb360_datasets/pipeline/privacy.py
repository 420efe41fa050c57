"""Keeping local paths and credentials out of a dataset, which its owner may publish."""

import os
import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any, TypeGuard

from fddb360_datasets.files import StrPath, is_address, located

_ADDRESS = re.compile(r"\w+://(?:\S*/)?")  # up to its last slash, so with any user and password
_QUERY = re.compile(r"\?\w[\w.-]*=\S*")
_ABSOLUTE = re.compile(r"(?<![\w.~-])(?:[A-Za-z]:)?(?:[/\\][^\s/\\]+)+[/\\]")


def is_place(source: Any) -> TypeGuard[StrPath]:
    """Whether it is a path, an address or a name, and not a dataset in memory."""
    return isinstance(source, str | os.PathLike) or hasattr(source, "protocol")


def source_name(source: Any) -> str:
    """What to call a source: the last part of its path, or its name on the Hub."""
    if not is_place(source):
        first = next(iter(source.values())) if isinstance(source, dict) else source
        name = first.info.dataset_name
    elif is_address(source):
        name = PurePosixPath(_QUERY.sub("", located(source).name)).stem
    elif (path := located(source)).exists():
        name = path.name if path.is_dir() else path.stem
    else:
        name = str(source)
    return "".join(filter(str.isprintable, name or ""))[:100].strip() or "a dataset"


def without_places(faults: list[str], places: Iterable[Any]) -> list[str]:
    """Messages whose paths start at the folder that holds one of `places`, or at their end."""
    if not faults:
        return []
    paths = [located(place) for place in places if is_place(place)]
    above = {str(parent) for path in paths for parent in path.parents if parent.name}
    # The longest first. Spaces in these are no trouble, as they are to `_ABSOLUTE`.
    known = "|".join(map(re.escape, sorted(above, key=len, reverse=True))) or "(?!)"
    patterns = [re.compile(rf"(?:{known})(?:[/\\]|(?![\w.-]))"), _QUERY, _ADDRESS, _ABSOLUTE]
    for pattern in patterns:
        faults = [pattern.sub("", fault) for fault in faults]
    return faults
