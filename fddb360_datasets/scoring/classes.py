"""Pairing the detections' classes with the labels', and choosing among them.

A "kind" is one of the detector's classes: a place in the run's `class_names`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.detections.run import Run
from fddb360_datasets.geometry.labels import LEFT_OUT, ClassChoice, some_names, spelling
from fddb360_datasets.scoring.names import whole_number
from fddb360_datasets.scoring.regions import HIT, Shapes, overlapping_pairs
from fddb360_datasets.scoring.truth import Truth

_SAMPLE = 2000
_LEAST_HITS = 10
# COCO's 80 classes have these ids. Some models count the classes, and some give the ids.
_COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})


def with_classes(
    truth: Truth, run: Run, found: Run, choice: ClassChoice
) -> tuple[Truth, Run, list[str]]:
    """Give the labels and the detections one list of classes, and leave out all others.

    Args:
        truth: With all its classes.
        run: The detections as they were given, which says what their class numbers mean.
        found: The same, placed on the truth.
        choice: The classes to keep; if it is empty, the labels'.

    Returns:
        The truth and the detections with the kept classes, and notes for the result.
    """
    kept, new_places = _chosen(truth, choice)
    names, notes = list(kept.classes.values()), []
    if others := len(truth.targets.rows) - len(kept.targets.rows):
        notes.append(f"Labels of other classes, left out: {others:,}")
    if found.classes is None or not len(found.scores):
        if len(names) > 1 and len(found.scores):
            raise Fddb360Error(
                f"{run.source}: its detections have no class, and the labels have {_listed(kept)}",
                f"Say which they are with {argument('class_name')}.",
            )
        if len(truth.classes) > 1 and len(found.scores):
            notes.append(f"The detections have no class, so all are taken as {names[0]!r}")
        classes = np.zeros(len(found.scores), np.int64)
        return kept, replace(found, classes=classes, class_names=names), notes

    kinds = [str(kind).removesuffix(".0") for kind in run.class_names]
    kind_on_label, label_class = _best_on_each_label(truth, found)
    places, numbers = _places(kinds, truth, run)
    renamed = _renamed(kinds, choice, truth, kept)
    if numbers and (renamed != LEFT_OUT).any():  # the caller has mapped the detector's numbers
        places[:] = LEFT_OUT
    elif numbers:
        _check_numbering(truth, run.source, numbers, places, kind_on_label, label_class)
    new = np.where(renamed == LEFT_OUT, new_places[places], renamed)
    classes = new[found.classes]

    kept_class = new_places[label_class]
    labels_of_class = np.bincount(_target_classes(kept), minlength=len(names))
    scored = classes != LEFT_OUT
    # Roboflow's COCO files begin with a class that has no labels, and that its YOLO files lack.
    by_place = run.class_numbers == "places" and truth.origin.format == "COCO"
    scores_nothing = not (labels_of_class[classes[scored]] if by_place else scored).any()
    for place, name in enumerate(names):
        strays, count = _kinds_mostly_on(kept_class == place, kind_on_label, new != place)
        if not strays:
            continue
        confusion = f"of {some_names([kinds[kind] for kind in strays], 3)} lie mostly on {name!r}"
        option = argument("class_name", f"{name}={kinds[strays[0]]}")
        may_be_it = places[strays[0]] == LEFT_OUT or (numbers and len(kinds) == 1)
        if may_be_it and scores_nothing:
            raise Fddb360Error(
                f"{run.source}: no detection is of a class that is scored, and boxes {confusion}",
                f"The labels have {_listed(truth)}. If they are one class, pass {option}.",
            )
        explains_a_zero = place not in new and 2 * count >= labels_of_class[place]
        if count >= _LEAST_HITS or explains_a_zero:
            advice = f". If they are one class, pass {option}" if new[strays[0]] == LEFT_OUT else ""
            notes.append(f"Boxes {confusion}{advice}")
    if missed := [names[place] for place in np.setdiff1d(_target_classes(kept), classes)]:
        notes.append(f"No detection is of these classes, which score 0: {some_names(missed)}")
    known = set(map(spelling, [*kinds, *truth.classes.values(), *choice.names]))
    if unused := [name for name in choice.place_of if name not in known]:
        notes.append(f"No label or detection is of these classes: {some_names(unused)}")
    placed = replace(found, classes=classes, class_names=names)
    if not scored.all():
        counts = np.bincount(found.classes[~scored])
        listed = some_names([f"{kinds[kind]:.40}" for kind in _commonest(counts)], most=5)
        notes.append(f"Detections of other classes, left out: {counts.sum():,} ({listed})")
        placed = placed.take(scored)
    return kept, placed, notes


def _chosen(truth: Truth, choice: ClassChoice) -> tuple[Truth, np.ndarray]:
    """Keep the chosen classes. Return the new truth, and each old class's place in it.

    The places end in one for LEFT_OUT, so that it can be looked up like any other.
    """
    if not choice:
        return truth, np.append(np.arange(len(truth.classes)), LEFT_OUT)
    if not truth.classes:
        raise Fddb360Error(f"{truth.label} has only faces", f"Leave out {argument('class_name')}.")
    classes, places = choice.of_labels(truth.labels.classes, truth.label)
    kept = replace(truth, labels=truth.labels.with_classes(classes, places))
    if not len(kept.targets.rows):
        raise Fddb360Error(f"{truth.title} has no label of {some_names(classes.names)}")
    return kept, np.append(places, LEFT_OUT)


def _renamed(kinds: list[str], choice: ClassChoice, truth: Truth, kept: Truth) -> np.ndarray:
    """For each kind that `NAME=OTHER` lists as an OTHER, its kept class; else LEFT_OUT."""
    kept_place = {
        choice.place_of.get(spelling(name), choice.place_of.get(str(number))): place
        for place, (number, name) in enumerate(kept.classes.items())
    }
    of_labels = {*map(spelling, truth.classes.values()), *filter(str.isdecimal, choice.names)}
    chosen = choice.places(kinds).tolist()
    return np.array(
        [
            LEFT_OUT if place == LEFT_OUT or spelling(kind) in of_labels else kept_place[place]
            for kind, place in zip(kinds, chosen, strict=True)
        ]
    )


def _places(kinds: list[str], truth: Truth, run: Run) -> tuple[np.ndarray, list[Any]]:
    """Pair each kind with a class of the labels. Also return the kinds' numbers, if any."""
    names, counts = list(truth.classes.values()), np.bincount(_target_classes(truth))
    # Roboflow repeats a name for a class with no labels, so a class that has some wins.
    by_name = {spelling(name): place for place, name in enumerate(names)}
    exact = {names[place]: place for place in np.flatnonzero(counts).tolist()}
    by_name |= {spelling(name): place for name, place in exact.items()}
    named = np.array([exact.get(kind, by_name.get(spelling(kind), LEFT_OUT)) for kind in kinds])
    numbers = list(map(whole_number, kinds))
    is_text = run.class_numbers is None and isinstance(run.class_names[0], str)
    for kind, name in enumerate(run.class_names if None in numbers else ()):
        if not (isinstance(name, str) and name.strip()):
            row = int(np.argmax(run.classes == kind))
            raise Fddb360Error(f"{run.place_of_row(row)}: its class is missing, or has no name")
    if None in numbers:
        return named, []
    if is_text and LEFT_OUT not in named:  # the labels' classes are named by digits
        return named, numbers
    labels_format, table = truth.origin.format, _by_id(truth)
    labels_use_0 = table.get(0) in exact.values()
    if run.class_numbers == "places from 1" and labels_format == "COCO" and not labels_use_0:
        return _looked_up(numbers, table), numbers  # Ultralytics aims at COCO's ids
    # A converted dataset's `category` column counts from 0. In YOLO's labels, ids are places.
    counts_places = run.class_numbers in ("places", "places from 1")
    if (counts_places and labels_format != "YOLO") or (truth.store and run.class_numbers != "ids"):
        table = {place: place for place in table.values()}
    if run.class_numbers == "places from 1":
        table = {number + 1: place for number, place in table.items()}
    return _looked_up(numbers, table), numbers


def _best_on_each_label(truth: Truth, found: Run) -> tuple[np.ndarray, np.ndarray]:
    """For each label that a high-scoring box hits: that box's kind, and the label's class."""
    assert found.classes is not None
    rows = np.sort(np.argsort(-found.scores, kind="stable")[:_SAMPLE])
    best = Shapes(found.image[rows], found.shapes[rows])
    pairs = overlapping_pairs(truth.targets, best, truth.sizes)
    rows, targets = rows[pairs.detection[pairs.overlap > HIT]], pairs.target[pairs.overlap > HIT]
    order = np.argsort(-found.scores[rows], kind="stable")
    targets, first = np.unique(targets[order], return_index=True)
    return found.classes[rows[order[first]]], _target_classes(truth)[targets]


def _check_numbering(
    truth: Truth,
    source: str,
    numbers: list[int],
    places: np.ndarray,
    kind: np.ndarray,
    label_class: np.ndarray,
) -> None:
    """Refuse class numbers if another usual numbering puts far more boxes on their own class."""
    given = places[kind] == label_class
    agreements = {
        meaning: _looked_up(numbers, table)[kind] == label_class
        for meaning, table in _numberings(truth).items()
    }
    meaning = max(agreements, key=lambda meaning: agreements[meaning].sum())
    gained, lost = agreements[meaning] & ~given, np.count_nonzero(given & ~agreements[meaning])
    moved = np.unique(kind[gained])
    fit_labels = LEFT_OUT not in places[moved]
    if len(moved) == 1 and fit_labels:
        return  # a detector may well take one class for another
    least = _LEAST_HITS if fit_labels or lost else 3
    if gained.sum() - lost >= max(least, len(kind) / 10) and gained.sum() > 4 * lost:
        first = int(gained.argmax())
        name, number = list(truth.classes.values())[label_class[first]], numbers[kind[first]]
        raise Fddb360Error(
            f"{source}: its classes are numbered unlike the labels', and seem to be {meaning}",
            "Give the classes by name, title a table's numbers class_id, or map each, as with "
            f"{argument('class_name', f'{name}={number}')}.",
        )


def _numberings(truth: Truth) -> dict[str, dict[int, int]]:
    """The usual ways to number classes, each as a table from a number to the labels' class."""
    by_id, places = _by_id(truth), range(len(truth.classes))
    coco = {count: by_id[its_id] for count, its_id in enumerate(_COCO_IDS) if its_id in by_id}
    return {
        "the labels' ids": by_id,
        "places in the labels' list, from 0": {place: place for place in places},
        "places in the labels' list, from 1": {place + 1: place for place in places},
        "the labels' ids less 1": {its_id - 1: place for its_id, place in by_id.items()},
        "the labels' ids plus 1": {its_id + 1: place for its_id, place in by_id.items()},
        "COCO's 80 classes, from 0": coco,
        "COCO's 80 classes, from 1": {count + 1: place for count, place in coco.items()},
        "COCO's ids, up to 90": {
            its_id: by_id[count] for count, its_id in enumerate(_COCO_IDS) if count in by_id
        },
    }


def _kinds_mostly_on(
    of_class: np.ndarray, kind: np.ndarray, among: np.ndarray
) -> tuple[list[int], int]:
    """Find the kinds flagged in `among` whose boxes mostly hit the labels `of_class`.

    The commonest comes first. Also returns how many of those labels they lie on.
    """
    on_class, on_any = (np.bincount(each, minlength=len(among)) for each in (kind[of_class], kind))
    counts = on_class * (among & (on_class > on_any / 2))
    return _commonest(counts), int(counts.sum())


def _commonest(counts: np.ndarray) -> list[int]:
    """The places of the counts above 0, from the largest count down."""
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()


def _looked_up(keys: Iterable[Any], table: Mapping[Any, int]) -> np.ndarray:
    return np.array([table.get(key, LEFT_OUT) for key in keys], np.int64)


def _target_classes(truth: Truth) -> np.ndarray:
    assert truth.targets.classes is not None
    return truth.targets.classes


def _by_id(truth: Truth) -> dict[int, int]:
    return {number: place for place, number in enumerate(truth.classes)}


def _listed(truth: Truth) -> str:
    return some_names([f"{name} (id {number})" for number, name in truth.classes.items()])
