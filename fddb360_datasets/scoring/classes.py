"""Pairing the detections' classes with the labels', which ends the diagnosis."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.text import is_number
from fddb360_datasets.scoring.read import Detections, Reading
from fddb360_datasets.scoring.regions import HIT, Shapes, overlapping_pairs
from fddb360_datasets.scoring.truth import Truth

_NO_CLASS = -1
_SAMPLE = 2000
_LEAST_HITS = 10


def chosen_class(truth: Truth, name: str | None) -> int | None:
    """The place of the class with this name, or else this id."""
    if name is None:
        return None
    if not truth.classes:
        raise Fddb360Error(f"{truth.label} has only faces; leave out {argument('class_name')}")
    place = _by_name(truth).get(_spelling(name), _by_id(truth).get(_number(name)))
    if place is None:
        raise Fddb360Error(f"{truth.label} has no class {name!r:.80}, but {_listed(truth)}")
    if not truth.as_shapes.of_class(place).any():
        raise Fddb360Error(f"{truth.title} has no label of the class {name!r}")
    return place


def with_classes(reading: Reading, chosen: int | None) -> tuple[Detections, list[str]]:
    """The detections with their places in the truth's classes, or those of the chosen class alone.

    Also returns what the result should say of it.
    """
    truth, listing, found = reading.truth, reading.listing, reading.detections
    if listing.classes is None or not len(found.scores):
        if chosen is None and len(truth.classes) > 1 and len(found.scores):
            raise Fddb360Error(
                f"{listing.source}: its detections have no class, and the labels have "
                f"{_listed(truth)}. Say which they are with {argument('class_name')}."
            )
        return found._replace(classes=np.zeros(len(found.scores), np.int64)), []

    given: dict[Hashable, int] = {}
    labels = listing.classes[reading.scored_rows].tolist()
    kind = np.array([given.setdefault(label, len(given)) for label in labels])
    place_of_kind, by_number = _places(list(given), reading)
    notes = []
    lone_number = by_number and len(given) == 1
    met = _classes_met(reading, kind) if by_number else np.empty((0, 2), np.int64)
    if lone_number and chosen is not None and place_of_kind[0] != chosen:
        on_chosen, on_its_own = (np.count_nonzero(met[:, 1] == c) for c in (chosen, *place_of_kind))
        if place_of_kind[0] == _NO_CLASS or on_chosen > on_its_own:
            place_of_kind[0] = chosen
            notes.append(f"The detections' one class, {_shown(labels[0])}, is taken for this class")
    elif by_number and place_of_kind.tolist() != [_NO_CLASS]:  # whose own error has the remedy
        _check_numbering(reading, list(given), met, place_of_kind)
    places = place_of_kind[kind]
    # The chosen class may be among the unknown ones, under another name.
    if _NO_CLASS in place_of_kind and chosen not in place_of_kind.tolist():
        row = int((places == _NO_CLASS).argmax())
        remedy = f"To score one class and leave the others out, pass {argument('class_name')}"
        raise Fddb360Error(
            f"{listing.place_of_row(int(reading.scored_rows[row]))}: the class "
            f"{_shown(labels[row])} fits no label. The labels have {_listed(truth)}. "
            f"{remedy if chosen is None else 'No detection is of the chosen class'}."
        )
    assert truth.face_class is not None
    scored = np.unique(truth.face_class) if chosen is None else [chosen]
    if missed := [list(truth.classes.values())[c] for c in scored if c not in place_of_kind]:
        notes.append(
            f"No detection is of these classes, which score 0: {', '.join(missed[:20])}"
            + ", …" * (len(missed) > 20)
            + f". {argument('class_name')} scores one class alone" * (chosen is None)
        )
    if chosen is None:
        return found._replace(classes=places), notes
    kept = places == chosen
    if not kept.all():
        notes.append(f"Detections of other classes, left out: {np.count_nonzero(~kept):,}")
    image, shapes, scores = found.image[kept], found.shapes[kept], found.scores[kept]
    classes = np.zeros(len(image), np.int64)
    return found._replace(image=image, shapes=shapes, scores=scores, classes=classes), notes


def _places(labels: list[Any], reading: Reading) -> tuple[np.ndarray, bool]:
    """Each label's class, and whether they are numbers. All are read the same way."""
    truth, numbers = reading.truth, reading.listing.class_numbers
    by_name, as_numbers = _by_name(truth), list(map(_number, labels))
    named = [by_name.get(_spelling(label), _NO_CLASS) for label in labels]
    are_names = numbers is None and _NO_CLASS not in named and isinstance(labels[0], str)
    if are_names or None in as_numbers:
        return np.array(named), None not in as_numbers
    # A converted dataset's `category` column counts its classes from 0, as YOLO does.
    counted = numbers == "places" or (numbers != "ids" and truth.store is not None)
    table: dict[Any, int] = (
        {place: place for place in _by_id(truth).values()} if counted else _by_id(truth)
    )
    return np.array([table.get(number, _NO_CLASS) for number in as_numbers]), True


def _classes_met(reading: Reading, kind: np.ndarray) -> np.ndarray:
    """For each of the best boxes that lies on a label: the box's kind, and the label's class."""
    truth, found = reading.truth, reading.detections
    rows = np.sort(np.argsort(-found.scores, kind="stable")[:_SAMPLE])
    best = Shapes(found.image[rows], found.shapes[rows])
    pairs = overlapping_pairs(truth.as_shapes, best, truth.sizes)
    hits = pairs.overlap > HIT
    assert truth.face_class is not None
    return np.column_stack([kind[rows[pairs.detection[hits]]], truth.face_class[pairs.face[hits]]])


def _check_numbering(
    reading: Reading, labels: list[Any], met: np.ndarray, place_of_kind: np.ndarray
) -> None:
    """Refuse numbers from another list of classes: some then lie steadily on another class.

    Pairs are one to one, so a weak model that takes everything for the commonest class passes.
    """
    cells, counts = np.unique(met, axis=0, return_counts=True)
    hits_of_kind = np.bincount(cells[:, 0], counts)
    pairing: dict[int, int] = {}
    wrong, misplaced = [], 0
    for cell in np.argsort(-counts, kind="stable"):
        (its_kind, place), count = cells[cell].tolist(), counts[cell]
        if its_kind not in pairing and place not in pairing.values():
            pairing[its_kind] = place
            if place != place_of_kind[its_kind] and count > max(0.7 * hits_of_kind[its_kind], 2):
                wrong.append(its_kind)
                misplaced += count
    if misplaced >= _LEAST_HITS:
        classes, place = list(reading.truth.classes.items()), pairing[wrong[0]]
        (number, name), taken = classes[place], place_of_kind[wrong[0]]
        read_as = "fit no class" if taken == _NO_CLASS else f"are read as {classes[taken][1]!r}"
        raise Fddb360Error(
            f"{reading.listing.source}: its classes seem to be numbered unlike the labels'. "
            f"Boxes of class {_shown(labels[wrong[0]])} {read_as}, and lie mostly on {name!r}, "
            f"whose id is {number} and whose place is {place}. Give the classes by name."
        )


def _by_name(truth: Truth) -> dict[str, int]:
    """Of two classes with one name, that which has labels: Roboflow repeats it for an empty one."""
    assert truth.face_class is not None
    names = list(truth.classes.values())
    order = np.argsort(np.bincount(truth.face_class, minlength=len(names)), kind="stable")
    return {_spelling(names[place]): place for place in order.tolist()}


def _by_id(truth: Truth) -> dict[int | None, int]:
    return {number: place for place, number in enumerate(truth.classes)}


def _spelling(label: object) -> str:
    return " ".join(str(label).replace("_", " ").casefold().split())


def _number(label: object) -> int | None:
    return int(float(text)) if is_number(text := str(label)) and float(text).is_integer() else None


def _shown(label: object) -> str:
    return f"{label!r:.80}" if _number(label) is None else str(_number(label))


def _listed(truth: Truth) -> str:
    shown = [f"{name} (id {number})" for number, name in list(truth.classes.items())[:20]]
    return ", ".join(shown) + ", …" * (len(truth.classes) > 20)
