"""The diagnosis of a run that did not cover the images being scored.

A strict detector also leaves most images without a detection, but at random. So a stretch or a
fold with nothing is refused only where chance cannot explain it.
"""

from collections.abc import Collection
from math import exp, lgamma

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.scoring.names import OUTSIDE, NameIndex
from fddb360_datasets.scoring.read import Reading
from fddb360_datasets.store.splits import CROSS_VALIDATION, SPLITS

_NOT_CHANCE = 1e-8
_LEAST_STRIDES = 28  # so many images lie at even steps with a chance under `_NOT_CHANCE`
_LEFT_OUT = 0.05  # the share of images that a source may omit though it lists empty ones


def check_coverage(reading: Reading, training_folds: Collection[int]) -> None:
    truth, listing, listed = reading.truth, reading.listing, reading.listed
    image = reading.image_of_row
    detected = np.bincount(image[image >= 0], minlength=len(listed)) > 0
    if detected.all():
        return
    for covered, what in ((listed, "nothing"), (detected, "no detection")):
        if missing := _missing_folds(reading, covered, covered is listed):
            advice = _advice_on_folds(reading, covered, training_folds)
            raise Fddb360Error(f"{listing.source}: has {what} for {missing}. {advice}")

    _check_no_stride(reading, detected)
    # FDDB's lists are in random order. In other data, a detector may well fail on a whole stretch.
    _check_no_gap(reading, listed, np.arange(len(listed)), "")
    if not listed.all():
        _check_no_gap(reading, listed, truth.by_name, " in order of name")
    if _has_gap(detected) and truth.fddb_folds.all():
        _check_no_gap(reading, detected, np.arange(len(listed)), "")
    if (listed & ~detected).any() and np.count_nonzero(~listed) > max(_LEFT_OUT * len(listed), 20):
        raise Fddb360Error(
            f"{listing.source}: lists images with no detection, yet leaves out "
            f"{np.count_nonzero(~listed):,} of {len(listed):,}, such as "
            f"{truth.names[listed.argmin()]!r}. The run seems to be incomplete. {_subset(reading)}"
        )


def _missing_folds(reading: Reading, covered: np.ndarray, by_listing: bool) -> str | None:
    truth = reading.truth
    if covered.all():
        return None
    present = np.bincount(truth.folds[covered], minlength=truth.folds.max() + 1) > 0
    missing = [fold for fold in truth.whole_folds if not present[fold]]
    words = f"fold {', '.join(map(str, missing))}" if missing else "the images being scored"
    if not covered.any():
        return words if by_listing else None
    if not missing:
        return None
    groups, absent, found = (
        len(set(truth.groups[images].tolist()))
        for images in (slice(None), np.isin(truth.folds, missing), covered)
    )
    chance = _chance_of_avoiding(groups, absent, found)
    if by_listing:
        sparse = found < (groups - absent) / 2 and present.sum() > 1 and chance > 1e-6
        return None if sparse and not reading.listing.lists_empty_images else words
    # A small dataset cannot reach `_NOT_CHANCE`, even if every other photo has a detection.
    return words if chance < (1e-3 if found == groups - absent else _NOT_CHANCE) else None


def _check_no_stride(reading: Reading, detected: np.ndarray) -> None:
    """Refuse the share of one process of several, each of which took every k-th image."""
    if not _LEAST_STRIDES <= np.count_nonzero(detected) <= (len(detected) + 1) / 2:
        return
    truth = reading.truth
    for order in (np.arange(len(detected)), truth.by_name):
        stride = _stride(detected[order])
        if stride > 1 and _stride(np.isin(order, truth.face_image)) % stride:
            raise Fddb360Error(
                f"{reading.listing.source}: has detections for only one image in every {stride}. "
                f"It seems to be one process's share of a run; join them all. {_subset(reading)}"
            )


def _stride(flags: np.ndarray) -> int:
    return int(np.gcd.reduce(np.diff(np.flatnonzero(flags))))


def _has_gap(covered: np.ndarray) -> bool:
    """No gap of under three images is told from chance, so most runs need not be grouped."""
    return not (covered[2:] | covered[1:-1] | covered[:-2]).all()


def _check_no_gap(reading: Reading, covered: np.ndarray, order: np.ndarray, how: str) -> None:
    """Refuse a stretch of groups, in this order of the images, in which none is covered."""
    truth = reading.truth
    if truth.own_labels:  # they may end in a stretch of backgrounds, which a list cannot name
        order = order[np.isin(order, truth.face_image) | covered[order]]
    if not covered.any() or not _has_gap(covered[order]):
        return
    group_is_covered = np.bincount(truth.groups, covered) > 0
    groups = truth.groups[order]
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    if len(starts) > len(group_is_covered):
        return  # this order mixes the groups
    found = np.flatnonzero(group_is_covered[groups[starts]])
    edges = np.concatenate([[-1], found, [len(starts)]])
    gap = int(np.diff(edges).argmax())
    first, end = int(edges[gap]) + 1, int(edges[gap + 1])
    if len(starts) * _chance_of_avoiding(len(starts), end - first, len(found)) >= _NOT_CHANCE:
        return
    before = np.flatnonzero(covered[order[: starts[first]]])
    start, stop = before[-1] + 1 if len(before) else 0, [*starts, len(order)][end]
    place = f"stops after {truth.names[order[start - 1]]!r}" if start else "starts late"
    raise Fddb360Error(
        f"{reading.listing.source}: {place}, and has nothing for the {stop - start:,} images "
        f"from {truth.names[order[start]]!r} on{how}. The run seems to be incomplete. "
        + _subset(reading)
        + " If the detector found nothing there, list them as empty." * (not truth.fddb_folds.all())
    )


def _chance_of_avoiding(total: int, avoided: int, drawn: int) -> float:
    """That `drawn` of `total` things, taken at random, include none of `avoided` given ones."""
    rest = total - avoided
    if drawn > rest:
        return 1.0  # some group lies on both sides, so nothing can be told
    return exp(
        lgamma(rest + 1) - lgamma(rest - drawn + 1) - lgamma(total + 1) + lgamma(total - drawn + 1)
    )


def _advice_on_folds(reading: Reading, covered: np.ndarray, training_folds: Collection[int]) -> str:
    """Name a split only if the source covers just that one: more folds may be training folds."""
    truth = reading.truth
    if truth.own_labels and not covered.any():
        return f"Its images are of another {argument('split')} or another dataset."
    if truth.store is None or truth.subset_of or truth.own_labels:
        return _subset(reading)
    folds = set(truth.folds[covered].tolist())
    if len(outside := np.flatnonzero(reading.image_of_name == OUTSIDE)):
        known = truth.known_images
        index = NameIndex([image.name for image in known], list)
        fold_of_id = {image.image_id: image.fold for image in known}
        rows = np.bincount(reading.listing.name_of_row, minlength=len(reading.listing.names))
        for place in outside if covered is reading.listed else outside[rows[outside] > 0]:
            given = reading.listing.names[place]
            by_id = isinstance(given, int) and fold_of_id.get(given)
            folds.add(by_id or known[index.find(str(given)) or 0].fold)
    covers = f"It covers fold {', '.join(map(str, sorted(folds)))}"
    for name, parts in CROSS_VALIDATION.items():
        if folds == set(parts["train"]):
            return f"{covers}, the training part of {name}. Run the detector on its test part."
    for split, its_folds in SPLITS.items():
        if folds == set(its_folds) and folds.isdisjoint(training_folds):
            return f"{covers}. Unless the model was trained there, use {argument('split', split)}."
    return f"{covers}. Run the detector on every fold of {truth.split}. {_subset(reading)}"


def _subset(reading: Reading) -> str:
    flag = "" if reading.truth.protocol else " (-l in fddb-evaluate)"
    return f"To score only some images, name them with {argument('images')}{flag}."
