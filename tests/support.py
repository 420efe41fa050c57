"""Running the commands as a user does, and looking at what they leave."""

import subprocess
import sys

from fddb360_datasets.cli.main import main

FDDB360 = [sys.executable, "-m", "fddb360_datasets"]


def fddb360(*args):
    """Run a command in this process; return its exit status."""
    return main([str(arg) for arg in args])


def refusal(capsys, *args):
    """Run a command that must fail cleanly; return its message."""
    capsys.readouterr()
    assert fddb360(*args) == 1
    message = capsys.readouterr().err
    assert "error: " in message
    return message


def run_after(preamble, *args):
    """Run a command in a new process, after some Python that sets a fault up."""
    script = f"{preamble}\nfrom fddb360_datasets.cli.main import main\nraise SystemExit(main())"
    return subprocess.run(
        [sys.executable, "-c", script, *map(str, args)], capture_output=True, text=True, timeout=300
    )


def die_at_step(step, folder):
    """A preamble: end without cleaning up, just before the `step`-th change under `folder`."""
    return f"""
import os, sys
steps = 0
def hook(event, args):
    global steps
    writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
    if (writes or event in ("os.rename", "os.remove")) and str(args[0]).startswith({str(folder)!r}):
        steps += 1
        if steps == {step}:
            os._exit(9)
sys.addaudithook(hook)
"""


def resource_limit(name, size):
    """A preamble: RLIMIT_FSIZE stands in for a full disk, RLIMIT_DATA for little memory."""
    return f"""
import resource, sys
sys.dont_write_bytecode = True  # Python would keep a .pyc that the limit had cut short
resource.setrlimit(resource.{name}, ({size}, {size}))
"""


def contents(folder):
    """Relative path -> bytes, for every file but a lock."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
