"""The one exception that this package raises for a user's mistake."""


class Fddb360Error(ValueError):
    """Bad input. The message names the cause, the place and, where there is one, the remedy."""
