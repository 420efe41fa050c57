"""Pairing the detections' classes with the labels', and choosing among them."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument, nearest_name
from fddb360_datasets.formats.detections.run import Run
from fddb360_datasets.formats.text import is_number
from fddb360_datasets.geometry.labels import Classes
from fddb360_datasets.scoring.regions import HIT, Shapes, overlapping_pairs
from fddb360_datasets.scoring.truth import Truth

_NO_CLASS = -1
_SAMPLE = 2000
_LEAST_HITS = 10


def with_classes(
    truth: Truth, run: Run, found: Run, choices: Sequence[str]
) -> tuple[Truth, Run, list[str]]:
    """Give the labels and the detections one list of classes.

    Args:
        truth: With all its classes.
        run: The detections as they were given, which says what their class numbers mean.
        found: The same, placed on the truth.
        choices: Each keeps a class, as `NAME` or `NAME=OTHER,...`. With none, all are kept.

    Returns:
        The truth and the detections with the kept classes, and notes for the result.
    """
    kept, new_place, aliases = _chosen(truth, choices)
    names = list(kept.classes.values())
    if found.classes is None or not len(found.scores):
        if len(names) > 1 and len(found.scores):
            raise Fddb360Error(
                f"{run.source}: its detections have no class, and the labels have {_listed(kept)}",
                f"Say which they are with {argument('class_name')}.",
            )
        classes = np.zeros(len(found.scores), np.int64)
        return kept, replace(found, classes=classes, class_names=names), []

    # From here on, a "kind" is one of the classes that the placed detections have.
    present, kind = np.unique(found.classes, return_inverse=True)
    labels = [found.class_names[place] for place in present.tolist()]
    places, by_number = _places(labels, truth, run)
    aliased = np.array([aliases.get(_spelling(label), _NO_CLASS) for label in labels])
    notes = []
    if by_number and (aliased != _NO_CLASS).any():  # the caller has mapped the detector's numbers
        places[:] = _NO_CLASS
    elif by_number and len(labels) == len(choices) == 1 and new_place[places[0]] == _NO_CLASS:
        met = _classes_met(truth, found, kind)[:, 1]
        if places[0] == _NO_CLASS or (new_place[met] == 0).sum() > (met == places[0]).sum():
            aliased[0] = 0
            notes.append(f"The detections' one class, {_shown(labels[0])}, is taken for this class")
    elif by_number and places.tolist() != [_NO_CLASS]:  # whose own error has the remedy
        _check_numbering(truth, run.source, labels, _classes_met(truth, found, kind), places)
    new = np.where(aliased == _NO_CLASS, new_place[places], aliased)

    # A chosen class that no detection has may be among the unknown ones, under another name.
    unknown = np.flatnonzero((places == _NO_CLASS) & (aliased == _NO_CLASS))
    if len(unknown) and not (choices and (new != _NO_CLASS).any()):
        row = int(np.argmax(run.classes == present[unknown[0]]))
        remedy = f"To choose the classes to score, or to rename one, pass {argument('class_name')}."
        if choices:
            renaming = argument("class_name", f"{names[0]}={_spelling(labels[unknown[0]])}")
            remedy = f"No detection is of a chosen class. To read it as one, pass {renaming}."
        raise Fddb360Error(
            f"{run.place_of_row(row)}: the class {_shown(labels[unknown[0]])} fits no label",
            f"The labels have {_listed(truth)}. {remedy}",
        )
    if missed := [names[place] for place in np.setdiff1d(_target_classes(kept), new)]:
        notes.append(f"No detection is of these classes, which score 0: {_some(missed)}")
    known = {*map(_spelling, [*labels, *truth.classes.values(), *names])}
    if unused := [alias for alias in aliases if alias not in known]:
        notes.append(f"No label or detection is of these classes: {_some(unused)}")
    classes = new[kind]
    found = replace(found, classes=classes, class_names=names)
    if others := np.count_nonzero(classes == _NO_CLASS):
        notes.append(f"Detections of other classes, left out: {others:,}")
        found = found.take(classes != _NO_CLASS)
    return kept, found, notes


def _chosen(truth: Truth, choices: Sequence[str]) -> tuple[Truth, np.ndarray, dict[str, int]]:
    """The truth with the kept classes, each class's new place, and that of each name in a choice.

    The new places end in one for `_NO_CLASS`, so that it can be looked up like any other.
    """
    ids, names = list(truth.classes), list(truth.classes.values())
    if not choices:
        return truth, np.append(np.arange(len(ids)), _NO_CLASS), {}
    if not ids:
        raise Fddb360Error(f"{truth.label} has only faces", f"Leave out {argument('class_name')}.")
    by_name, by_id = _by_name(truth), _by_id(truth)
    new_place, kept = np.full(len(ids) + 1, _NO_CLASS), {}
    aliases: dict[str, int] = {}
    for number, choice in enumerate(map(str, choices)):
        name, _, rest = (choice, "", "") if _spelling(choice) in by_name else choice.partition("=")
        own = by_name.get(_spelling(name), by_id.get(_number(name)))
        name = name.strip() if own is None else names[own]
        others = [_spelling(other) for other in rest.split(",") if other.strip()]
        places = [place for place in (own, *map(by_name.get, others)) if place is not None]
        if not places:
            raise Fddb360Error(
                f"{truth.label} has no class {name!r:.80}",
                f"The nearest is {nearest_name(name, names)!r}. It has {_listed(truth)}.",
            )
        if not np.isin(places, _target_classes(truth)).any():
            raise Fddb360Error(f"{truth.title} has no label of the class {name!r}")
        if (new_place[places] != _NO_CLASS).any() or not aliases.keys().isdisjoint(others):
            raise Fddb360Error(f"{argument('class_name', choice)} names a class a second time")
        new_place[places], kept[ids[places[0]]] = number, name
        aliases |= dict.fromkeys(others if own is not None else [_spelling(name), *others], number)
    classes = Classes(tuple(kept.values()), tuple(kept))
    return truth.with_classes(new_place, classes), new_place, aliases


def _places(labels: list[Any], truth: Truth, run: Run) -> tuple[np.ndarray, bool]:
    """Each label's class, and whether they are numbers. All are read the same way."""
    by_name, numbers = _by_name(truth), list(map(_number, labels))
    named = [by_name.get(_spelling(label), _NO_CLASS) for label in labels]
    are_names = run.class_numbers is None and _NO_CLASS not in named and isinstance(labels[0], str)
    if are_names or None in numbers:
        return np.array(named), None not in numbers
    table = _by_id(truth)
    # A converted dataset's `category` column counts its classes from 0, as YOLO does.
    if run.class_numbers == "places" or (run.class_numbers != "ids" and truth.store):
        table = {place: place for place in table.values()}
    return np.array([table.get(number, _NO_CLASS) for number in numbers]), True


def _classes_met(truth: Truth, found: Run, kind: np.ndarray) -> np.ndarray:
    """For each of the highest-scoring boxes that lies on a label: its kind, and that class."""
    rows = np.sort(np.argsort(-found.scores, kind="stable")[:_SAMPLE])
    best = Shapes(found.image[rows], found.shapes[rows])
    pairs = overlapping_pairs(truth.targets, best, truth.sizes)
    hits = pairs.overlap > HIT
    classes = _target_classes(truth)[pairs.target[hits]]
    return np.column_stack([kind[rows[pairs.detection[hits]]], classes])


def _check_numbering(
    truth: Truth, source: str, labels: list[Any], met: np.ndarray, places: np.ndarray
) -> None:
    """Refuse numbers from another list of classes: some then lie steadily on another class.

    Pairs are one to one, so a weak model that takes everything for the commonest class passes.
    """
    cells, counts = np.unique(met, axis=0, return_counts=True)
    hits_of_kind = np.bincount(cells[:, 0], counts)
    pairing: dict[int, int] = {}
    wrong, misplaced = [], 0
    for cell in np.argsort(-counts, kind="stable"):
        (kind, place), count = cells[cell].tolist(), counts[cell]
        if kind not in pairing and place not in pairing.values():
            pairing[kind] = place
            if place != places[kind] and count > max(0.7 * hits_of_kind[kind], 2):
                wrong.append(kind)
                misplaced += count
    if misplaced >= _LEAST_HITS:
        classes, place = list(truth.classes.items()), pairing[wrong[0]]
        (number, name), taken = classes[place], places[wrong[0]]
        read_as = "fit no class" if taken == _NO_CLASS else f"are read as {classes[taken][1]!r}"
        raise Fddb360Error(
            f"{source}: its classes seem to be numbered unlike the labels'",
            f"Boxes of class {_shown(labels[wrong[0]])} {read_as}, and lie mostly on {name!r}, "
            f"whose id is {number} and whose place is {place}. Give the classes by name.",
        )


def _target_classes(truth: Truth) -> np.ndarray:
    assert truth.targets.classes is not None
    return truth.targets.classes


def _by_name(truth: Truth) -> dict[str, int]:
    """Of two classes with one name, that which has labels: Roboflow repeats it for an empty one."""
    names = list(truth.classes.values())
    order = np.argsort(np.bincount(_target_classes(truth), minlength=len(names)), kind="stable")
    return {_spelling(names[place]): place for place in order.tolist()}


def _by_id(truth: Truth) -> dict[int | None, int]:
    return {number: place for place, number in enumerate(truth.classes)}


def _spelling(label: object) -> str:
    """What all spellings of a class's name or number share."""
    text = str(label if _number(label) is None or isinstance(label, str) else _number(label))
    return " ".join(unicodedata.normalize("NFKC", text).replace("_", " ").casefold().split())


def _number(label: object) -> int | None:
    return int(float(text)) if is_number(text := str(label)) and float(text).is_integer() else None


def _shown(label: object) -> str:
    return f"{label!r:.80}" if _number(label) is None else str(_number(label))


def _listed(truth: Truth) -> str:
    return _some([f"{name} (id {number})" for number, name in truth.classes.items()])


def _some(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 20 else [*names[:20], "…"])
