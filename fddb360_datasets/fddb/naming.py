"""Recognising a source's files by name, under any prefix."""

import re
import unicodedata
from collections.abc import Container

_FOLD_LIST = re.compile(r"(?:^|/)FDDB-fold-(\d+)-ellipseList\.txt$", re.IGNORECASE)
_PHOTO_SUFFIX = re.compile(r"\.(jpe?g|png)$", re.IGNORECASE)


def list_name(fold: int) -> str:
    return f"FDDB-fold-{fold:02}-ellipseList.txt"


def fold_of_list(path: str) -> int | None:
    match = _FOLD_LIST.search(path)
    return int(match[1]) if match else None


def is_photo(path: str) -> bool:
    return bool(_PHOTO_SUFFIX.search(path))


def photo_name(path: str) -> str:
    """One spelling for a photo's path or a list's entry: forward slashes and no extension."""
    name = _PHOTO_SUFFIX.sub("", path.replace("\\", "/")).removeprefix("./")
    return unicodedata.normalize("NFC", name)


def listed_name(path: str, names: Container[str]) -> str | None:
    """The longest of `names` that this photo's path ends with."""
    tail = photo_name(path) if is_photo(path) else ""
    while tail and tail not in names:
        tail = tail.partition("/")[2]
    return tail or None
