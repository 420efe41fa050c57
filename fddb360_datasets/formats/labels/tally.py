"""What became of each label file, photo and object of a source."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fddb360_datasets.errors import counted

FILES, PHOTOS, OBJECTS = KINDS = "label file", "photo", "object"
USED, IGNORED = "used", "kept as ignored regions"
FAULTY, OTHER_SPLIT, UNLISTED = "a fault", "in another split", "in no split's list"


@dataclass
class Tally:
    """Things are counted when they are found, and again when their fate is decided.

    Attributes:
        found: For each of `KINDS`, how many the source has.
        fates: For each kind, how many are `USED`, `IGNORED`, or left out for each cause. A cause
            follows the words "left out:", as "no area" does.
        notes: How often each thing occurs that loses nothing, but may surprise.
        settled: A sentence for each thing that the format leaves open for a whole source.

    Example:
        >>> tally = Tally()
        >>> tally.find(OBJECTS, 3)
        >>> tally.decide(OBJECTS, USED, 3)
        >>> tally.move(OBJECTS, "no area", 1)
        >>> tally.lines()
        ['3 objects: 2 used', '  1 left out: no area']
    """

    found: Counter[str] = field(default_factory=Counter)
    fates: dict[str, Counter[str]] = field(default_factory=lambda: {k: Counter() for k in KINDS})
    notes: Counter[str] = field(default_factory=Counter)
    settled: list[str] = field(default_factory=list)

    def find(self, kind: str, count: int = 1) -> None:
        self.found[kind] += int(count)

    def decide(self, kind: str, fate: str, count: int = 1) -> None:
        """Give a fate to things that have none yet."""
        self.fates[kind][fate] += int(count)

    def move(self, kind: str, fate: str, count: int = 1, was: str = USED) -> None:
        """Give another fate to things that have one."""
        self.fates[kind][was] -= int(count)
        self.fates[kind][fate] += int(count)

    def check(self) -> None:
        """Raise unless each thing that was found has one fate. A failure is our own bug."""
        for kind, fates in self.fates.items():
            if fates.total() != self.found[kind] or min(fates.values(), default=0) < 0:
                found = counted(self.found[kind], kind)
                raise RuntimeError(f"the tally does not balance: {found}, but {dict(fates)}")

    def left_out(self, kind: str) -> dict[str, int]:
        """How many things of this kind were left out, for each cause that occurred."""
        fates = self.fates[kind].items()
        return {cause: count for cause, count in fates if count and cause not in (USED, IGNORED)}

    def lines(self) -> list[str]:
        """The summary: a line for each kind and each cause, and then the notes."""
        lines = []
        for kind in filter(self.found.get, KINDS):
            fates = self.fates[kind]
            ignored = f", {fates[IGNORED]:,} {IGNORED}" if fates[IGNORED] else ""
            lines.append(f"{counted(self.found[kind], kind)}: {fates[USED]:,} used{ignored}")
            for cause, count in self.left_out(kind).items():
                lines.append(f"  {count:,} left out: {cause}")
        return lines + self.remarks()

    def remarks(self) -> list[str]:
        """A line for each note, and for each thing that was settled."""
        return [f"{note}: {count:,}" for note, count in self.notes.items() if count] + self.settled

    def to_dict(self) -> dict[str, Any]:
        """As JSON holds it. It is checked first."""
        self.check()
        kinds = {
            kind: {"found": self.found[kind], "fates": dict(+self.fates[kind])} for kind in KINDS
        }
        return kinds | {"notes": dict(+self.notes), "settled": list(self.settled)}

    @staticmethod
    def from_dict(stored: Mapping[str, Any]) -> "Tally":
        return Tally(
            Counter({kind: stored[kind]["found"] for kind in KINDS}),
            {kind: Counter(stored[kind]["fates"]) for kind in KINDS},
            Counter(stored["notes"]),
            list(stored["settled"]),
        )
