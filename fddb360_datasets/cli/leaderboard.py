"""`fddb360 leaderboard`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fddb360_datasets.cli import options
from fddb360_datasets.cli.evaluate import add_bootstrap
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import check_output, write_text


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="holds a file or a folder for each submission")
    options.add_dataset(parser)
    options.add_split(parser)
    add(
        "--out",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="write the table as .md, .csv, .json or .html; may be repeated",
    )
    add("--json", action="store_true", help="print JSON instead of the table")
    add("--rank-by", choices=("tpr", "ap"), default="tpr", help="(default: tpr)")
    add_bootstrap(parser, "resamples for the intervals and the paired tests")


def run(args: Namespace) -> None:
    from fddb360_datasets.reports import tables
    from fddb360_datasets.reports.leaderboard import PAGE_SUFFIXES, find_submissions, rank

    for path in args.out:
        suffix, inside = path.suffix.lower(), path.resolve().is_relative_to(args.folder.resolve())
        if suffix not in tables.FORMATS:
            raise Fddb360Error(f"--out {path}: the name must end in {', '.join(tables.FORMATS)}")
        if inside and suffix not in PAGE_SUFFIXES:
            raise Fddb360Error(f"--out {path} would pass for a submission; write it elsewhere")
        check_output(path, find_submissions(args.folder))
    board = rank(
        args.folder,
        args.dataset,
        args.split,
        by=args.rank_by,
        resamples=args.resamples,
        seed=args.seed,
    )
    for path in args.out:
        write_text(path, tables.FORMATS[path.suffix.lower()](board))
        print(f"Wrote {path}", file=sys.stderr)
    print(tables.as_json(board) if args.json else tables.as_text(board), end="")
    if refused := board.data["refused"]:
        reasons = "".join("\n  {file}: {reason}".format(**refusal) for refusal in refused)
        raise Fddb360Error(f"refused, and left out of the ranking:{reasons}")
