"""Finding the image that a name stands for, however a tool has spelled it."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property

from fddb360_datasets.errors import nearest_name
from fddb360_datasets.store.naming import file_stem, image_name, is_view, name_key, without_view

OUTSIDE = -1  # a real image, but not one of those being scored
_DIGITS = re.compile(r"(\d{1,18})(\.0)?")


def whole_number(key: str | int) -> int | None:
    """The number that a name or an id spells, as `7`, `007` and `7.0` do."""
    digits = _DIGITS.fullmatch(str(key))
    return int(digits[1]) if digits else None


class NameIndex:
    """The images being scored. `others` lists the other real ones, and is called only if needed."""

    def __init__(
        self, names: list[str], others: Callable[[], Iterable[str]], *, by_ending: bool = False
    ) -> None:
        """With `by_ending`, a name's first folders may be left out, if the rest is unique."""
        self.exact = dict(zip(names, range(len(names)), strict=True))
        self._fisheye = any(map(is_view, names[:1]))
        self._others, self._by_ending = others, by_ending

    def find(self, name: str) -> int | None:
        """The image's index, OUTSIDE, or None. Folders may stand before the whole name."""
        if name in self.exact:
            return self.exact[name]
        folders = re.split(r"[/\\]+", name.strip())
        for first in range(len(folders)):
            key = name_key("/".join(folders[first:]))
            if key in self._by_key:
                return self._by_key[key]
            if key in self._other_keys:
                return OUTSIDE
        return self._endings.get(name_key("/".join(folders))) if self._by_ending else None

    def why_unknown(self, name: str) -> str:
        """What is wrong with a name that `find` does not know, and the remedy."""
        if self._fisheye and self.find(image_name(name_key(name), 1)) is not None:
            return (
                "it is a plain photo's name, and FDDB-360's end in _fisheye_1 to _fisheye_6. "
                "To score detections on plain FDDB, use fddb-evaluate"
            )
        if not self._fisheye and is_view(name) and self.find(without_view(name)) is not None:
            return "it is a name from FDDB-360. To score detections on that, use `fddb360 evaluate`"
        key = name_key(name[-200:])
        name_of = {name_key(known): known for known in self.exact}
        if longer := [known for its_key, known in name_of.items() if its_key.endswith(f"_{key}")]:
            return f"folders may repeat base names, so give the whole name, such as {longer[0]!r}"
        nearest = nearest_name(key, name_of)
        return f"the nearest name is {name_of[nearest]!r}" if nearest else "there are no images"

    @cached_property
    def _by_key(self) -> dict[str, int | None]:
        """A name may have lost its extension already, and still end as a photo does: `a.png`."""
        stripped = _unique((name_key(name), image) for name, image in self.exact.items())
        return stripped | _unique((file_stem(name), image) for name, image in self.exact.items())

    @cached_property
    def _endings(self) -> dict[str, int | None]:
        return _unique(
            (name_key(name[slash.end() :]), image)
            for name, image in self.exact.items()
            for slash in re.finditer("/", name)
        )

    @cached_property
    def _other_keys(self) -> set[str]:
        return set(map(name_key, self._others()))


def _unique(keys: Iterable[tuple[str, int]]) -> dict[str, int | None]:
    """Each key's image. A key that two images share gets None."""
    by_key: dict[str, int | None] = {}
    for key, image in keys:
        by_key[key] = None if key in by_key else image
    return by_key
