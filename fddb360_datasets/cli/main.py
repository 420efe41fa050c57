"""The `fddb360` command."""

import argparse
import atexit
import gc
import signal
from collections.abc import Callable, Sequence
from importlib import import_module

from fddb360_datasets import __version__
from fddb360_datasets.cli.exit_status import run_for_user

# Each command is a module of this package with `add_arguments(parser)` and `run(args)`.
COMMANDS = {
    "demo": "show every task on made-up photos; needs no FDDB and no download",
    "build": "make FDDB-360 from FDDB",
    "convert": "make a fisheye dataset from any labelled photos, for any camera",
    "verify": "check a dataset against its manifest, and FDDB-360 against the pinned digests",
    "show": "draw images with their boxes, the stages of the recipe, or a camera",
    "evaluate": "score detections",
    "leaderboard": "rank a folder of submissions",
    "export": "write the dataset as COCO, YOLO, Pascal VOC or FDDB text",
    "push": "upload a dataset to the Hugging Face Hub",
    "detect": "run a detector over a split, or over your own images and videos",
    "train-cascade": "train the covariance cascade on a split's training folds",
    "experiment": "train a CNN on plain photos, retrain it on FDDB-360, and compare",
}


def parse(
    argv: Sequence[str] | None,
) -> tuple[Callable[[argparse.Namespace], None], argparse.Namespace]:
    """The chosen command, and its arguments."""
    parser = argparse.ArgumentParser(
        prog="fddb360",
        description="Build and score FDDB-360, make fisheye datasets, and detect in real frames.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    chosen, rest = parser.parse_known_args(argv)

    # Only the chosen command is imported.
    command = import_module(f"fddb360_datasets.cli.{chosen.command.replace('-', '_')}")
    parser = argparse.ArgumentParser(
        prog=f"fddb360 {chosen.command}", description=COMMANDS[chosen.command]
    )
    command.add_arguments(parser)
    return command.run, parser.parse_args(rest)


def main(argv: Sequence[str] | None = None) -> int:
    command, args = parse(argv)
    if argv is None:  # the process is ours
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up, as on Ctrl-C
        # Collecting garbage while importing and at exit would slow every command.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    return run_for_user(command, args)
