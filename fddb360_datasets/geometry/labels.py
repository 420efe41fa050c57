"""The labels of many images as one table, their classes, and a user's choice among those."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument, nearest_name
from fddb360_datasets.geometry.objects import Objects


@dataclass(frozen=True)
class Classes:
    """What a dataset's labels mean. `Objects.classes` holds positions in `names`.

    Attributes:
        names: The classes' names.
        ids: The number that the source gives each, rising.
        keypoints: The keypoints' names.
        skeleton: Pairs of keypoints that are joined, counted from 0.
    """

    names: tuple[str, ...]
    ids: tuple[int, ...]
    keypoints: tuple[str, ...] = ()
    skeleton: tuple[tuple[int, int], ...] = ()

    @staticmethod
    def from_dict(stored: Mapping[str, Any]) -> "Classes":
        """The reverse of `dataclasses.asdict`, after a trip through JSON."""
        skeleton = tuple((start, end) for start, end in stored["skeleton"])
        return Classes(
            tuple(stored["names"]), tuple(stored["ids"]), tuple(stored["keypoints"]), skeleton
        )


FACES = Classes(("face",), (0,))
LEFT_OUT = -1  # the place of a class that is not chosen


class ClassChoice:
    """The classes that `class_name=` keeps. Each is `NAME`, or `NAME=OTHER,...` to merge others.

    Case, and `_` for a space, do not matter. A detector's class numbers count as names.
    With no `class_name` the choice is false, and the caller keeps every class.

    Attributes:
        names: The kept classes.
        others: For each, the spellings of the classes that are read as it.

    Example:
        >>> ClassChoice(["Bike=motorcycle,bicycle", "Car"]).places(["car", "bus", "bicycle"])
        array([ 1, -1,  0])
    """

    def __init__(self, class_name: str | Sequence[str] | None) -> None:
        choices = [class_name] if isinstance(class_name, str | int) else class_name or ()
        self.names: list[str] = []
        self.others: list[list[str]] = []
        self.place_of: dict[str, int] = {}  # by spelling
        for place, choice in enumerate(map(str, choices)):
            name, _, others = choice.partition("=")
            if not name.strip():
                raise Fddb360Error(f"{argument('class_name', choice)} names no class")
            self.names.append(name.strip())
            self.others.append(list(filter(None, map(spelling, others.split(",")))))
            for each in [spelling(name), *self.others[-1]]:
                if self.place_of.setdefault(each, place) != place:
                    raise Fddb360Error(
                        f"{argument('class_name', choice)} names a class a second time"
                    )

    def __bool__(self) -> bool:
        return bool(self.names)

    def places(self, classes: Iterable[object]) -> np.ndarray:
        """For each of these names or numbers, its place in `names`, or LEFT_OUT."""
        return np.array([self.place_of.get(spelling(each), LEFT_OUT) for each in classes], np.int64)

    def check(self, classes: Sequence[object], owner: str) -> None:
        """Refuse a kept class that is none of `owner`'s, under any of its names."""
        found, known = self.places(classes), list(map(str, classes))
        for place, name in enumerate(self.names):
            if place not in found:
                raise Fddb360Error(
                    f"{owner} has no class {name!r:.80}",
                    f"The nearest is {nearest_name(name, known)!r}. It has {some_names(known)}.",
                )

    def of_labels(self, classes: Classes, owner: str) -> tuple[Classes, np.ndarray]:
        """The kept classes in the labels' order, and each old class's place there, or LEFT_OUT.

        A NAME may also be a class's id. A class that is not renamed keeps the labels' spelling.
        """
        known, spellings = list(classes.names), set(map(spelling, classes.names))
        exact = {spelling(name) for name in self.names if name in known}
        own_names: dict[int, str] = {}
        for old, (number, name) in enumerate(zip(classes.ids, classes.names, strict=True)):
            if str(number) in self.names and str(number) not in spellings:
                known[old] = str(number)
            elif name not in self.names and spelling(name) in exact:
                known[old] = f"{name} (id {number})"  # such as `a`, where `A` is a class too
            place = self.place_of.get(spelling(known[old]))
            if place is not None and spelling(self.names[place]) == spelling(known[old]):
                own_names[place] = name
        self.check(known, owner)
        places = self.places(known).tolist()
        order = [place for place in dict.fromkeys(places) if place != LEFT_OUT]
        names = tuple(own_names.get(place, self.names[place]) for place in order)
        ids = tuple(classes.ids[places.index(place)] for place in order)
        new = [LEFT_OUT if place == LEFT_OUT else order.index(place) for place in places]
        return replace(classes, names=names, ids=ids), np.array(new, np.int64)


def spelling(name: object) -> str:
    """What all spellings of a class's name or number share."""
    text = str(int(name) if isinstance(name, float) and name.is_integer() else name)
    return " ".join(unicodedata.normalize("NFKC", text).replace("_", " ").casefold().split())


def some_names(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names if len(names) <= most else [*names[:most], "…"])


@dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """The labels of M images, which hold N objects in all.

    Attributes:
        keys: Each image's name; unique.
        ids: Each image's id, as COCO's files have them: numbers, or text.
        sizes: M × 2 widths and heights, in pixels.
        objects: The objects of all the images, image by image.
        owners: N, rising: each object's image, from 0 to M - 1.
        classes: What `objects.classes` counts through.
    """

    keys: Sequence[str]
    ids: Sequence[int | str]
    sizes: np.ndarray
    objects: Objects
    owners: np.ndarray
    classes: Classes = FACES

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def counts(self) -> np.ndarray:
        """M: each image's number of objects."""
        return np.bincount(self.owners, minlength=len(self))

    @property
    def object_sizes(self) -> np.ndarray:
        """N × 2: the width and height of each object's image."""
        return self.sizes[self.owners]

    def with_only(self, chosen: np.ndarray) -> "Labels":
        """The same images, with the objects whose flags are set."""
        return replace(self, objects=self.objects[chosen], owners=self.owners[chosen])

    def with_classes(self, classes: Classes, places: np.ndarray) -> "Labels":
        """The same images with other classes. `places` has each old one's place, or LEFT_OUT."""
        objects = replace(self.objects, classes=places[self.objects.classes])
        return replace(self, objects=objects, classes=classes).with_only(objects.classes >= 0)

    def subset(self, images: Sequence[int] | np.ndarray) -> "Labels":
        """The images at these places, in this order, with their objects."""
        chosen = np.asarray(images, np.int64)
        starts = self.owners.searchsorted(chosen)
        counts = self.owners.searchsorted(chosen, "right") - starts
        return Labels(
            [self.keys[image] for image in chosen.tolist()],
            [self.ids[image] for image in chosen.tolist()],
            self.sizes[chosen],
            self.objects[ranges(starts, counts)],
            np.arange(len(chosen)).repeat(counts),
            self.classes,
        )

    def by_image(self, texts: Iterable[str]) -> Iterator[tuple[str, int, str]]:
        """From a text for each object: each image's key, count of objects and joined text."""
        texts = iter(texts)
        for key, count in zip(self.keys, self.counts.tolist(), strict=True):
            yield key, count, "".join(islice(texts, count))


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`range(start, start + count)` for each pair, end to end."""
    return (starts - (counts.cumsum() - counts)).repeat(counts) + np.arange(counts.sum())
