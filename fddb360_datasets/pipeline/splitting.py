"""The final splits of a conversion. No photo, or copy of one, may be in two of them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.images import Readable
from fddb360_datasets.formats.labels.source import Source
from fddb360_datasets.formats.labels.tally import IGNORED, OBJECTS, PHOTOS, USED, Tally
from fddb360_datasets.pools import Map
from fddb360_datasets.store.splits import held_out, photo_groups

COPY = "an equal photo is in another split"  # a cause in the tally


def with_final_splits(
    source: Source, val: float | None, groups: str | None, mapped: Map
) -> tuple[Source, Tally]:
    """The photos to convert, in the splits that the dataset will have, and the tally so far."""
    tally, first_equal = Tally.from_dict(source.tally.to_dict()), _first_equal(source, val, mapped)
    # `datasets` keeps the name `all` for the union of the splits, and so do we.
    names = [f"{name}_" if name.lower() == "all" else name for name in source.split_names]
    photos = source.photos.copy()
    is_copy = photos["split"] != photos["split"][first_equal]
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
        return source, tally
    ignored = source.labels.objects.ignored[is_copy[source.labels.owners]]
    tally.move(PHOTOS, COPY, is_copy.sum())
    tally.move(OBJECTS, COPY, (~ignored).sum(), was=USED)
    tally.move(OBJECTS, COPY, ignored.sum(), was=IGNORED)
    return source.subset(np.flatnonzero(~is_copy)), tally


def _held_out(
    source: Source, training: np.ndarray, first_equal: np.ndarray, share: float, rule: str | None
) -> list[int]:
    """The places of the training photos that go to `val`. Whole groups go."""
    originals = source.originals
    names = [originals[place] for place in training]
    groups, _ = photo_groups(names, source.sizes[training].tolist(), rule)
    group_of = dict(zip(training.tolist(), groups, strict=True))
    joined = _joined((group, group_of[first_equal[place]]) for place, group in group_of.items())
    if len({*joined.values()}) < 2:
        raise Fddb360Error(
            f"{argument('val')} keeps related photos together, and all are in one group, "
            f"{groups[0]!r}",
            f"If they are separate photos and no video, give {argument('groups', 'image')}.",
        )
    chosen = held_out(joined.values(), share)
    return [place for place, group in group_of.items() if joined[group] in chosen]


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
    alike = defaultdict(list)
    for place, shape in zip(order.tolist(), map(tuple, shapes.tolist()), strict=True):
        alike[shape].append(place)
    suspects = [
        place
        for places in alike.values()
        if len(places) > 1 and (val is not None or splits[places[0]] != splits[places[-1]])
        for place in places
    ]
    first_equal, first_with = np.arange(len(source)), dict[str, int]()
    for place, sha256 in zip(suspects, photo_hashes(source, suspects, mapped), strict=True):
        if sha256:
            first_equal[place] = first_with.setdefault(sha256, place)
    return first_equal


def photo_hashes(source: Source, places: Iterable[int], mapped: Map = map) -> list[str]:
    """Each photo's SHA-256, or "" if it cannot be read. Decoding it will name that fault."""
    files = (source.folders[place].joinpath(source.files[place]) for place in places)
    return list(mapped(_hash, files))


def _hash(photo: Readable) -> str:
    with suppress(OSError), photo.open("rb") as file:
        return hashlib.sha256(file.read()).hexdigest()
    return ""
