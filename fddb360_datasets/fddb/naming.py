"""Recognising a source's files by name."""

import re
import unicodedata

from fddb360_datasets.formats.labels.folders import PHOTO_SUFFIXES

_FOLD_LIST = re.compile(r"(?:^|/)FDDB-fold-(\d+)-ellipseList\.txt$", re.IGNORECASE)


def list_name(fold: int) -> str:
    return f"FDDB-fold-{fold:02}-ellipseList.txt"


def fold_of_list(path: str) -> int | None:
    match = _FOLD_LIST.search(path)
    return int(match[1]) if match else None


def photo_suffix(path: str) -> str:
    """A photo's extension in lower case, or "" if the path has none."""
    return path[path.rindex(".") :].lower() if path.lower().endswith(PHOTO_SUFFIXES) else ""


def photo_name(path: str) -> str:
    """One spelling for a photo's path or a list's entry: forward slashes and no extension."""
    name = path[: len(path) - len(photo_suffix(path))].replace("\\", "/").removeprefix("./")
    return unicodedata.normalize("NFC", name)
