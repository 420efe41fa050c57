"""Turning a command's outcome into a message and an exit status."""

import io
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable

from fddb360_datasets.errors import Fddb360Error, on_command_line


def run_for_user(command: Callable[[Namespace], None], args: Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack a name's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with on_command_line(), warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: print(f"warning: {text}", file=sys.stderr)
            command(args)
    except (Fddb360Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("error: out of memory; free some, or use fewer --workers", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return 0
