"""A conversion's classes and splits. No photo, or copy of one, may be in two splits."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument, counted
from fddb360_datasets.formats.labels.source import Source
from fddb360_datasets.formats.labels.tally import IGNORED, OBJECTS, PHOTOS, USED
from fddb360_datasets.geometry.labels import ClassChoice
from fddb360_datasets.store.splits import held_out, photo_groups

# Causes in the tally.
COPY, OTHER_CLASS = "an equal photo is in another split", "its class was not chosen"
RELATED = "Photos outside train that seem to be copies of a training photo, or frames of its video"


def with_chosen_classes(source: Source, choice: ClassChoice) -> Source:
    """The same photos, with only the chosen classes' objects. The others go into the tally."""
    if not choice:
        return source
    classes, places = choice.of_labels(source.classes, "the source")
    for other in chain(*choice.others):  # it may be mistyped
        ClassChoice(other).check(source.classes.names, "the source")
    _leave_out(source, places[source.labels.objects.classes] < 0, OTHER_CLASS)
    return replace(source, labels=source.labels.with_classes(classes, places))


def with_final_splits(source: Source, val: float | None, groups: str | None) -> Source:
    """The photos in the splits that the dataset will have. A copy of an earlier one is in none."""
    first_equal = _first_equal(source)
    # `datasets` keeps the name `all` for the union of the splits, and so do we.
    names = [f"{name}_" if name.lower() == "all" else name for name in source.split_names]
    photos = source.photos  # changed in place, as the tally is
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
    photos["split"][is_copy] = -1
    source.tally.move(PHOTOS, COPY, is_copy.sum())
    _leave_out(source, is_copy[source.labels.owners], COPY)
    return replace(source, split_names=names)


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


def _first_equal(source: Source) -> np.ndarray:
    """For each photo, the place of the first whose file is equal; training photos come first."""
    splits = source.photos["split"]
    is_training = np.array([name == "train" for name in source.split_names])[splits]
    order = np.lexsort([splits, ~is_training])
    _, firsts, files = np.unique(
        source.photos["sha256"][order], return_index=True, return_inverse=True
    )
    return order[firsts[files]][order.argsort()]
