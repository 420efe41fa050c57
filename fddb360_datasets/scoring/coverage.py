"""The diagnosis of a run that did not cover the images being scored.

FDDB's lists are in random order, so there a strict detector leaves images empty at random. A
stretch or a fold with nothing is refused where chance cannot explain it. Other data has an order
of its own, in which a detector may well find nothing for a stretch. There the result
only counts the images that were left out.
"""

from collections.abc import Collection, Iterator, Sequence
from math import exp, lgamma

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.detections.run import Frames, Run
from fddb360_datasets.scoring.names import OUTSIDE
from fddb360_datasets.scoring.read import among, rows_of_names
from fddb360_datasets.scoring.truth import Truth
from fddb360_datasets.store.splits import SPLITS

_NOT_CHANCE = 1e-8
_LEAST_STRIDES = 28  # so many images lie at even steps with a chance under `_NOT_CHANCE`
_LEFT_OUT = 0.05  # the share of images that a source may omit though it lists empty ones


def covered_images(truth: Truth, frames: Sequence[Frames], *, resized: bool) -> np.ndarray:
    """The truth's images that a run's description lists. Their sizes must agree."""
    covered = np.zeros(len(truth.names), bool)
    for stretch in frames:
        for name in stretch.names():
            image = truth.index.find(name)
            if image is None or image == OUTSIDE:
                continue
            covered[image] = True
            labelled = tuple(truth.sizes[image].tolist())
            if labelled != stretch.upright_size and not resized:
                raise _other_size(name, stretch.upright_size, labelled)
    if not covered.any():
        name = frames[0].names()[0]
        raise Fddb360Error(
            f"the run covered no image of {truth.title}",
            f"Its first is {name!r:.200}: {truth.index.why_unknown(name)}. "
            "A video's frames take its file's name.",
        )
    return np.flatnonzero(covered)


def _other_size(name: str, size: tuple[int, int], labelled: tuple[int, ...]) -> Fddb360Error:
    cause = "{!r:.200} had {} × {} pixels in the run, and has {} × {} in the labels"
    option = argument("resized_to", "{}x{}".format(*size))
    remedy = f"If the run's frames are scaled copies, pass {option}."
    if size == labelled[::-1]:
        remedy = f"If it has an EXIF rotation, name the photos' folder with {argument('photos')}."
    return Fddb360Error(cause.format(name, *size, *labelled), remedy)


def check_coverage(
    run: Run, truth: Truth, images: np.ndarray, training_folds: Collection[int]
) -> None:
    """Refuse a run that has none of the images, or that plainly missed some of FDDB's."""
    has_rows = rows_of_names(run) > 0
    listed, detected = among(images, truth), among(images[has_rows], truth)
    if detected.all():
        return
    outside = images == OUTSIDE
    folds = _unlisted_folds(truth, listed, run.lists_empty_images)
    if folds or not listed.any():
        missing = _fold_names(folds) if folds else "the images being scored"
        remedy = _advice(run, truth, listed, outside, training_folds)
        raise Fddb360Error(f"{run.source}: has nothing for {missing}", remedy)
    if folds := _empty_folds(truth, detected):
        remedy = _advice(run, truth, detected, outside & has_rows, training_folds)
        raise Fddb360Error(f"{run.source}: has no detection for {_fold_names(folds)}", remedy)
    if truth.folds.any() and (sign := next(_signs_of_a_broken_run(truth, listed, detected), None)):
        remedy = "The run seems to be incomplete. If it was made in parts, join them all."
        raise Fddb360Error(f"{run.source}: {sign}", f"{remedy} {_on_subsets(truth)}")


def _unlisted_folds(truth: Truth, listed: np.ndarray, lists_empty_images: bool) -> list[int]:
    """The folds of which a run names no image, unless it names so few that chance explains it."""
    folds, found, rest, chance = _missing_folds(truth, listed)
    is_sparse = found < rest / 2 and len(set(truth.folds[listed].tolist())) > 1 and chance > 1e-6
    return [] if is_sparse and not lists_empty_images else folds


def _empty_folds(truth: Truth, detected: np.ndarray) -> list[int]:
    """The folds in which a run has no detection, unless chance explains it."""
    folds, found, rest, chance = _missing_folds(truth, detected)
    # A small dataset cannot reach `_NOT_CHANCE`, even if every other photo has a detection.
    return folds if found and chance < (1e-3 if found == rest else _NOT_CHANCE) else []


def _missing_folds(truth: Truth, covered: np.ndarray) -> tuple[list[int], int, int, float]:
    """The whole folds in which no image is covered.

    Also returns the groups that are covered, the groups outside those folds, and the chance that
    so many covered groups miss those folds.
    """
    present = np.bincount(truth.folds[covered], minlength=truth.folds.max() + 1) > 0
    missing = [fold for fold in truth.whole_folds if not present[fold]]
    if not missing:
        return [], 0, 0, 1
    groups, absent, found = (
        len(set(truth.groups[images].tolist()))
        for images in (slice(None), np.isin(truth.folds, missing), covered)
    )
    return missing, found, groups - absent, _chance_of_avoiding(groups, absent, found)


def _signs_of_a_broken_run(truth: Truth, listed: np.ndarray, detected: np.ndarray) -> Iterator[str]:
    """Yield a phrase for each pattern in the run that an interrupted or split job leaves."""
    own_order = np.arange(len(listed))
    # One process of several takes every k-th image.
    if _LEAST_STRIDES <= np.count_nonzero(detected) <= (len(detected) + 1) / 2:
        for order in (own_order, truth.by_name):
            stride = _stride(detected[order])
            if stride > 1 and _stride(np.isin(order, truth.targets.image)) % stride:
                yield f"has detections for only one image in every {stride}"
    if not listed.all():
        yield from _gap(truth, listed, own_order, "")
        yield from _gap(truth, listed, truth.by_name, " in order of name")
    if truth.fddb_folds.all():
        yield from _gap(truth, detected, own_order, "")
    unlisted = np.count_nonzero(~listed)
    if (listed & ~detected).any() and unlisted > max(_LEFT_OUT * len(listed), 20):
        yield (
            f"lists images with no detection, yet leaves out {unlisted:,} of {len(listed):,}, "
            f"such as {truth.names[listed.argmin()]!r}"
        )


def _stride(flags: np.ndarray) -> int:
    """The greatest number that divides all the distances between set flags."""
    return int(np.gcd.reduce(np.diff(np.flatnonzero(flags))))


def _gap(truth: Truth, covered: np.ndarray, order: np.ndarray, how: str) -> Iterator[str]:
    """Describe the longest stretch of `order` with no covered image, unless it is chance."""
    if not covered.any():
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
    start = before[-1] + 1 if len(before) else 0
    stop = starts[end] if end < len(starts) else len(order)
    place = f"stops after {truth.names[order[start - 1]]!r}" if start else "starts late"
    yield (
        f"{place}, and has nothing for the {stop - start:,} images "
        f"from {truth.names[order[start]]!r} on{how}"
    )


def _chance_of_avoiding(total: int, avoided: int, drawn: int) -> float:
    """The chance that `drawn` of `total` things, taken at random, miss `avoided` given ones."""
    rest = total - avoided
    if drawn > rest:
        return 1.0  # some group lies on both sides, so nothing can be told
    return exp(
        lgamma(rest + 1) - lgamma(rest - drawn + 1) - lgamma(total + 1) + lgamma(total - drawn + 1)
    )


def _advice(
    run: Run,
    truth: Truth,
    covered: np.ndarray,
    outside: np.ndarray,
    training_folds: Collection[int],
) -> str:
    """The remedy for a run that lacks images, from the folds that it does cover.

    It names a split only if the run covers just that one, as more folds may be training folds.
    """
    if truth.own_labels and not covered.any():
        return f"Its images are of another {argument('split')} or another dataset."
    if truth.store is None or truth.subset_of or truth.own_labels:
        return _on_subsets(truth)
    folds = set(truth.folds[covered].tolist())
    if names := [run.names[place] for place in np.flatnonzero(outside).tolist()]:
        whole = truth.wholes[-1]
        folds.update(whole.folds[np.array(whole.find(names, run.source, are_names=False))].tolist())
    covers = f"It covers {_fold_names(folds)}"
    for split, its_folds in SPLITS.items():
        if folds == set(its_folds) and folds.isdisjoint(training_folds):
            return f"{covers}. Unless the model was trained there, use {argument('split', split)}."
    return f"{covers}. Run the detector on every fold of {truth.split}. {_on_subsets(truth)}"


def _fold_names(folds: Collection[int]) -> str:
    return f"fold {', '.join(map(str, sorted(folds)))}"


def _on_subsets(truth: Truth) -> str:
    flag = "" if truth.protocol else " (-l in fddb-evaluate)"
    return f"To score only some images, name them with {argument('images')}{flag}."
