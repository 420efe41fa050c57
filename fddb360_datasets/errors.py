"""The one exception for a user's mistake, and the words that its messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_on_command_line = False
_OPTIONS = {"class_name": "--class", "kind": "--plot"}  # those not spelt as their arguments


class Fddb360Error(ValueError):
    """Bad input. Its message is the cause, and then the remedy.

    Attributes:
        cause: What is wrong and where, with no full stop at its end.
        remedy: What to do about it, in whole sentences. It may be empty.
    """

    def __init__(self, cause: str, remedy: str = "") -> None:
        separator = "\n" if "\n" in cause else ". "  # a cause of several lines ends in a list
        super().__init__(cause + separator + remedy if remedy else cause)
        self.cause, self.remedy = cause, remedy


@contextmanager
def errors_at(place: object) -> Iterator[None]:
    """Put a place, such as a file's name, before the cause of an error from the block."""
    try:
        yield
    except Fddb360Error as error:
        raise Fddb360Error(f"{place}: {error.cause}", error.remedy) from None


def argument(name: str, value: object = None) -> str:
    """An argument as this caller writes it: `--box-format xyxy`, or `box_format='xyxy'`."""
    if not _on_command_line:
        return f"{name}=" if value is None else f"{name}={value!r}"
    option = _OPTIONS.get(name, f"--{name.replace('_', '-')}")
    if isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    if value is None or value is True:
        return option
    return f'{option} "{value}"' if " " in str(value) else f"{option} {value}"


@contextmanager
def on_command_line() -> Iterator[None]:
    """Inside the block, `argument` names options."""
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Such as `1 image` or `2,845 images`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def some_of(faults: list[str], most: int = 10) -> str:
    """The first faults as indented lines, then a count of the rest."""
    rest = [f"… and {len(faults) - most:,} more"] if len(faults) > most else []
    return "\n".join(f"  {line}" for line in faults[:most] + rest)


def nearest_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that is most like `name`; None if there are none."""
    import re
    from difflib import get_close_matches

    # Comparing with every name is slow, so only those that share the most parts are compared.
    name, split = name[-200:], re.compile(r"[/\\_.]").split
    parts = set(split(name))
    likely = sorted(known, key=lambda other: -len(parts.intersection(split(other))))
    return next(iter(get_close_matches(name, likely[:200], n=1, cutoff=0)), None)
