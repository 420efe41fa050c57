"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, _ArgumentGroup


def add_dataset(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--dataset",
        metavar="DIR",
        help="a built or converted dataset (default: ./fddb360, else $FDDB360_HOME/fddb360)",
    )


def add_split(parser: ArgumentParser, default: str = "all") -> None:
    parser.add_argument(
        "--split",
        default=default,
        help="all, fold_K, cv_K or a converted split (default: %(default)s)",
    )


def add_class(parser: ArgumentParser | _ArgumentGroup, verb: str) -> None:
    parser.add_argument(
        "--class",
        dest="class_name",
        action="append",
        metavar="NAME[=OTHER,...]",
        help=f"{verb} this class, and read each OTHER as it; may be repeated (default: all)",
    )


def add_source(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--source",
        action="append",
        metavar="PATH_OR_URL",
        help="FDDB as a folder or an archive; repeat it if the photos and the folds are apart "
        "(default: $FDDB360_SOURCE, else a download)",
    )


def add_workers(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--workers", type=positive, metavar="N", help="how many cores to use (default: all)"
    )


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a whole number of 1 or more, not {text!r}")
    return int(text)


def add_seed(parser: ArgumentParser, purpose: str) -> None:
    parser.add_argument("--seed", type=int, default=0, metavar="N", help=f"{purpose} (default: 0)")


def numbers(text: str) -> list[int]:
    """A list such as `1,2`, or `none`."""
    try:
        return [] if text.lower() == "none" else [*map(int, text.replace(",", " ").split())]
    except ValueError:
        raise ArgumentTypeError(f"expected numbers such as 1,2, not {text!r}") from None
