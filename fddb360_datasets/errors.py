"""The one exception that this package raises for a user's mistake."""


class Fddb360Error(ValueError):
    """Bad input. The message names the cause, the place and, where there is one, the remedy."""


def some_of(faults: list[str], most: int = 10) -> str:
    """The first faults as indented lines, then a count of the rest."""
    rest = [f"… and {len(faults) - most:,} more"] if len(faults) > most else []
    return "\n".join(f"  {line}" for line in faults[:most] + rest)
