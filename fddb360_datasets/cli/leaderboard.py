"""`fddb360 leaderboard`."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from fddb360_datasets.cli.evaluate import add_bootstrap, add_truth, truth_from
from fddb360_datasets.errors import Fddb360Error


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="FOLDER", help="holds a file or a folder for each submission")
    add_truth(parser, "all")
    add(
        "--out",
        action="append",
        default=[],
        metavar="FILE",
        help="write the table as .md, .tex, .csv, .json or .html, or the curves as .pdf, .svg or "
        ".png; may be repeated",
    )
    add(
        "--plot",
        choices=("roc", "continuous", "pr", "radius"),
        default="roc",
        help="what a .pdf, .svg or .png shows (default: roc)",
    )
    add(
        "--curve",
        type=_named_file,
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="also draw this published DiscROC.txt or ContROC.txt; may be repeated",
    )
    add("--json", action="store_true", help="print JSON instead of the table")
    add("--rank-by", choices=("tpr", "ap"), help="(default: tpr, but ap on your own labels)")
    add("--coco", action="store_true", help="also give mAP, by COCO's rules")
    add_bootstrap(parser, "resamples for the intervals and the paired tests")


def _named_file(text: str) -> tuple[str, str]:
    name, _, file = text.partition("=")
    if not name or not file:
        raise ArgumentTypeError(f"expected NAME=FILE, such as MTCNN=DiscROC.txt, not {text!r}")
    return name, file


def run(args: Namespace) -> None:
    from fddb360_datasets.files import local_path
    from fddb360_datasets.reports import leaderboard, tables

    folder, outputs = local_path(args.folder), list(map(local_path, args.out))
    curves, suffixes = dict(args.curve), {path.suffix.lower() for path in outputs}
    if len(curves) < len(args.curve):
        raise Fddb360Error("each --curve needs a name of its own")
    if (curves or args.plot != "roc") and suffixes.isdisjoint(leaderboard.FIGURE_SUFFIXES):
        raise Fddb360Error("--curve and --plot need a figure, such as --out curves.pdf")
    inputs = [
        *leaderboard.find_submissions(folder),
        *map(local_path, curves.values()),
        args.truth,
        args.camera,
    ]
    for path in outputs:
        leaderboard.checked_output(path, inputs)
        inside = path.resolve().is_relative_to(folder.resolve())
        if inside and path.suffix.lower() not in leaderboard.PAGE_SUFFIXES:
            raise Fddb360Error(f"--out {path} would pass for a submission", "Write it elsewhere.")
    board = leaderboard.rank(
        folder,
        by=args.rank_by,
        coco=args.coco,
        resamples=args.resamples,
        seed=args.seed,
        **truth_from(args),
    )
    for path in outputs:
        board.write(path, args.plot, curves=curves)
        print(f"Wrote {path}", file=sys.stderr)
    print(tables.as_json(board) if args.json else tables.as_text(board), end="")
    if refused := board.data["refused"]:
        reasons = "".join("\n  {file}: {reason}".format(**refusal) for refusal in refused)
        raise Fddb360Error(f"refused, and left out of the ranking:{reasons}")
