"""A conversion's classes and splits. No photo, or copy of one, may be in two splits."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import chain
from typing import Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument, counted
from fddb360_datasets.formats.images import Readable
from fddb360_datasets.formats.labels.source import Source
from fddb360_datasets.formats.labels.tally import IGNORED, OBJECTS, PHOTOS, USED
from fddb360_datasets.geometry.labels import ClassChoice, spelling
from fddb360_datasets.pools import Map
from fddb360_datasets.store.splits import held_out, photo_groups

PHOTOS_A_TASK = 500  # when workers only check or hash them
# Causes in the tally.
COPY, OTHER_CLASS = "an equal photo is in another split", "its class was not chosen"
RELATED = "Photos outside train that seem to be copies of a training photo, or frames of its video"


def with_chosen_classes(source: Source, choice: ClassChoice) -> Source:
    """The same photos, with only the chosen classes' objects. The others go into the tally."""
    if not choice:
        return source
    classes, places = choice.of_labels(source.classes, "the source")
    for name, place in choice.place_of.items():
        if name != spelling(choice.names[place]):  # an OTHER, which may be mistyped
            ClassChoice(name).check(source.classes.names, "the source")
    _leave_out(source, places[source.labels.objects.classes] < 0, OTHER_CLASS)
    return replace(source, labels=source.labels.with_classes(classes, places))


def with_final_splits(source: Source, val: float | None, groups: str | None, mapped: Map) -> Source:
    """The photos to convert, in the splits that the dataset will have."""
    first_equal = _first_equal(source, val, mapped)
    # `datasets` keeps the name `all` for the union of the splits, and so do we.
    names = [f"{name}_" if name.lower() == "all" else name for name in source.split_names]
    photos = source.photos.copy()
    is_copy = photos["split"] != photos["split"][first_equal]
    source.tally.notes[RELATED] = _count_related(source, ~is_copy)
    if val is not None:
        if len(source.splits) == 1:
            names, photos["split"] = ["train"], 0
        elif "train" not in source.splits or any(n.lower().startswith("val") for n in names):
            raise Fddb360Error(
                f"{argument('val')} makes `val` from `train`, but the source has the splits "
                f"{', '.join(source.splits)}",
                "Leave it out, or name the labels of one split as the source.",
            )
        training = np.flatnonzero(photos["split"] == names.index("train"))
        photos["split"][_held_out(source, training, first_equal, val, groups)] = len(names)
        names.append("val")
    source = replace(source, split_names=names, photos=photos)
    if not is_copy.any():
        return source
    source.tally.move(PHOTOS, COPY, is_copy.sum())
    _leave_out(source, is_copy[source.labels.owners], COPY)
    kept = source.subset(np.flatnonzero(~is_copy))
    return replace(kept, tally=source.tally)


def _count_related(source: Source, kept: np.ndarray) -> int:
    """How many kept photos of the source's other splits are in a group with a training photo."""
    splits = source.splits
    if "train" not in splits or len(splits) == 1:
        return 0
    groups, _ = photo_groups(source.originals, source.sizes.tolist(), None)
    trained_on = {groups[place] for place in splits.pop("train")}
    others = np.concatenate(list(splits.values()))
    return sum(groups[place] in trained_on for place in others[kept[others]])


def _leave_out(source: Source, objects: np.ndarray, cause: str) -> None:
    """Give the objects whose flags are set this fate in the source's tally."""
    ignored = source.labels.objects.ignored[objects]
    source.tally.move(OBJECTS, cause, (~ignored).sum(), was=USED)
    source.tally.move(OBJECTS, cause, ignored.sum(), was=IGNORED)


def _held_out(
    source: Source, training: np.ndarray, first_equal: np.ndarray, share: float, rule: str | None
) -> np.ndarray:
    """The places of the training photos that go to `val`. Whole groups go."""
    originals = source.originals
    names = [originals[place] for place in training]
    groups, videos = photo_groups(names, source.sizes[training].tolist(), rule)
    firsts = training.searchsorted(first_equal[training])
    copies = np.flatnonzero(firsts != np.arange(len(training)))
    joined = _joined((groups[copy], groups[firsts[copy]]) for copy in copies)
    groups = [joined.get(group, group) for group in groups]
    count = len(set(groups))
    chosen = held_out(groups, share) if count > 1 else set()
    places = training[[group in chosen for group in groups]]
    taken = f"numbered photos of one size, such as {videos[0]!r}, are a video" if videos else ""
    if not chosen or (videos and not share / 2 <= len(places) / len(training) <= 2 * share):
        raise Fddb360Error(
            f"{argument('val')} cannot hold out about {share:.0%} of "
            f"{counted(len(training), 'photo')} that form {counted(count, 'group')}"
            + (f", since {taken}" if videos else ""),
            f"If they are separate photos, give {argument('groups', 'image')}. A video's frames "
            f"need a second video, or a folder for each part and {argument('groups', 'folder')}.",
        )
    source.tally.settled.append(
        f"val has {len(places):,} of the {len(training):,} training photos, in "
        f"{len(chosen):,} of their {count:,} groups{f'; {taken}' if videos else ''}."
    )
    return places


def _joined(links: Iterable[tuple[str, str]]) -> dict[str, str]:
    """For each linked name, the least name that any chain of links reaches."""
    parent: dict[str, str] = {}

    def root(name: str) -> str:
        while parent.setdefault(name, name) != name:
            parent[name] = parent[parent[name]]
            name = parent[name]
        return name

    for one, other in links:
        low, high = sorted([root(one), root(other)])
        parent[high] = low
    return {name: root(name) for name in list(parent)}


def _first_equal(source: Source, val: float | None, mapped: Map) -> np.ndarray:
    """For each photo, the place of the first whose file is equal; training photos come first.

    Only photos that match in size and length are read, and only if they could end in two splits.
    """
    splits = source.photos["split"]
    is_training = np.array([name == "train" for name in source.split_names])[splits]
    order = np.lexsort([splits, ~is_training])
    shapes = np.column_stack([source.sizes, source.photos["bytes"]])[order]
    _, first_alike, kinds = np.unique(shapes, axis=0, return_index=True, return_inverse=True)
    kinds = kinds.ravel()
    may_part = splits[order] != splits[order[first_alike[kinds]]]
    if val is not None:
        may_part |= first_alike[kinds] != np.arange(len(order))
    suspects = order[np.isin(kinds, kinds[may_part])].tolist()

    first_equal, first_with = np.arange(len(source)), dict[str, int]()
    files = [(source.folders[place], source.files[place]) for place in suspects]
    tasks = [files[start : start + PHOTOS_A_TASK] for start in range(0, len(files), PHOTOS_A_TASK)]
    for place, sha256 in zip(suspects, chain.from_iterable(mapped(_hashes, tasks)), strict=True):
        if sha256:
            first_equal[place] = first_with.setdefault(sha256, place)
    return first_equal


def _hashes(files: list[tuple[Any, str]]) -> list[str]:
    return [HashedPhoto(folder.joinpath(file)).sha256() for folder, file in files]


@dataclass
class HashedPhoto:
    """A photo's file that is hashed when it is first opened, so that one reading serves both."""

    path: Readable
    _sha256: str = ""

    def open(self, mode: str = "rb") -> BytesIO:
        with self.path.open("rb") as file:
            data = file.read()
        self._sha256 = self._sha256 or hashlib.sha256(data).hexdigest()
        return BytesIO(data)

    def sha256(self) -> str:
        """Empty if the file cannot be read. Decoding it will name that fault."""
        if not self._sha256:
            with suppress(OSError):
                self.open()
        return self._sha256
