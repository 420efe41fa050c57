"""`fddb360 detect`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from fddb360_datasets.cli import options
from fddb360_datasets.store.splits import FOLDS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--detector",
        required=True,
        metavar="NAME|MODULE:FUNCTION",
        help="cascade, cascade-pose, cascade-lens, cascade-unwarp, a .safetensors file from "
        "`fddb360 experiment`, or your function from an RGB array to rows of x, y, w, h, score",
    )
    parser.add_argument(
        "--out",
        required=True,
        metavar="FILE",
        help="the .txt file to write; a .json goes beside it",
    )
    options.add_dataset(parser)
    parser.add_argument(
        "--split",
        help="all, fold_K or cv_K (default: the largest that the detector was not trained on, "
        "which for the shipped cascade is cv_1)",
    )
    parser.add_argument(
        "--model", metavar="FILE", help="a cascade from `train-cascade` (default: the shipped one)"
    )
    options.add_workers(parser)
    described = parser.add_argument_group("for the leaderboard")
    described.add_argument("--method", metavar="TEXT", help="(default: the detector's name)")
    described.add_argument("--link", metavar="URL", help="a paper or a repository")
    described.add_argument(
        "--training-folds",
        type=_folds,
        metavar="3,4",
        help="the folds that your function was trained on, or 'none' (default: not stated)",
    )


def run(args: Namespace) -> None:
    from fddb360_datasets.baselines.outputs import check_writable
    from fddb360_datasets.detection.datasets import detect
    from fddb360_datasets.scoring.submission import Description, checked_target, write_submission
    from fddb360_datasets.store.reading import open_store

    checked_target(args.out)
    check_writable(args.out)
    store = open_store(args.dataset)
    found = detect(
        store,
        args.detector,
        args.split,
        model=args.model,
        training_folds=args.training_folds,
        workers=args.workers,
    )
    digest = store.manifest.digest(store.folds_of(found.split))
    method = (args.method or "").strip() or found.method
    description = Description(method, found.split, args.link, found.training_folds, digest)
    write_submission(args.out, found.detections, description)

    count = sum(map(len, found.detections.values()))
    print(f"{args.out}: {count:,} detections in {len(found.detections):,} images of {found.split}")
    dataset = f' --dataset "{args.dataset}"' if args.dataset else ""
    print(f'Score them with: fddb360 evaluate "{args.out}" --split {found.split}{dataset}')


def _folds(text: str) -> list[int]:
    words = [] if text.lower() == "none" else text.replace(",", " ").split()
    if not all(word.isdecimal() and int(word) in FOLDS for word in words):
        raise ArgumentTypeError(f"expected folds from 1 to 10 such as 3,4, or none; not {text!r}")
    return [int(word) for word in words]
