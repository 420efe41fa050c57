"""How stored images are named and numbered, and the keys under which names are compared."""

import re

from fddb360_datasets.formats.labels.folders import PHOTO_SUFFIXES
from fddb360_datasets.store.splits import PATCHES

_VIEW = "_fisheye_"


def image_id(position: int, patch: int) -> int:
    """The id of an image of FDDB-360. `position` counts photos from 0, and `patch` from 1."""
    return PATCHES * position + patch - 1


def image_name(photo: str, patch: int) -> str:
    return f"{photo}{_VIEW}{patch}"


def is_view(name: str) -> bool:
    """Whether the name is like those of FDDB-360's images."""
    return _VIEW in name


def without_view(name: str) -> str:
    """The name of the photo that an image of FDDB-360 was made from. Any other name is kept."""
    return name.rsplit(_VIEW, 1)[0]


def file_stem(name: str) -> str:
    """A name as one file name. Base names alone would not do: FDDB repeats them."""
    return name.replace("/", "_").replace("\\", "_")


def name_key(name: str) -> str:
    """What all spellings of a name share: no extension, and `_` between folders."""
    if "." in name and name.lower().endswith(PHOTO_SUFFIXES):
        name = name.rpartition(".")[0]
    return file_stem(name)


def base_key(name: str) -> str:
    """The key of a name without its folders."""
    return name_key(re.split(r"[/\\]", name)[-1])
