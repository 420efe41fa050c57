"""Turning a command's outcome into a message and an exit status."""

import sys
from argparse import Namespace
from collections.abc import Callable

from fddb360_datasets.errors import Fddb360Error


def run_for_user(command: Callable[[Namespace], None], args: Namespace) -> int:
    try:
        command(args)
    except (Fddb360Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return 0
