"""`fddb360 detect`."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from fddb360_datasets.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--detector",
        required=True,
        metavar="NAME|MODULE:FUNCTION",
        help="yunet, cascade, cascade-pose, cascade-lens, cascade-unwarp, a .safetensors file from "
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
        "which for the shipped cascade or with --fit-boxes is cv_1)",
    )
    parser.add_argument(
        "--model",
        metavar="FILE",
        help="YuNet's .onnx file (default: from the Hugging Face Hub), or a cascade from "
        "`train-cascade` (default: the shipped one)",
    )
    parser.add_argument(
        "--unwarp",
        action="store_true",
        help="undo the lens, detect in the flat picture, and carry the boxes back",
    )
    parser.add_argument(
        "--fit-boxes",
        action="store_true",
        help="shift and scale the boxes to the dataset's shape, fitted outside the split",
    )
    options.add_workers(parser)
    described = parser.add_argument_group("for the leaderboard")
    described.add_argument("--method", metavar="TEXT", help="(default: the detector's name)")
    described.add_argument("--link", metavar="URL", help="a paper or a repository")
    described.add_argument(
        "--training-folds",
        type=options.numbers,
        metavar="3,4",
        help="the folds that your function was trained on, or 'none' (default: not stated)",
    )


def run(args: Namespace) -> None:
    from fddb360_datasets.baselines.detectors import load_detector
    from fddb360_datasets.detection.datasets import describe_run, run_described
    from fddb360_datasets.detection.fitting import fit_boxes
    from fddb360_datasets.detection.unwarping import through_lens
    from fddb360_datasets.files import check_output
    from fddb360_datasets.scoring.submission import checked_target, write_submission
    from fddb360_datasets.store.reading import open_store

    store, out = open_store(args.dataset), Path(args.out).expanduser()
    detector = load_detector(args.detector, args.model)
    check_output(out, detector.files)
    if args.unwarp:
        detector = through_lens(detector)
    about = describe_run(
        detector, store, args.split, args.training_folds, spare_a_fold=args.fit_boxes
    )
    if args.fit_boxes:
        detector = fit_boxes(detector, store.folder, str(about.split), workers=args.workers)
        about = describe_run(detector, store, about.split, args.training_folds)
    about = replace(about, method=(args.method or "").strip() or about.method, link=args.link)
    checked_target(out, detector.files, about)

    found = run_described(detector, store, about, args.workers)
    write_submission(out, found, about)
    print(f"{args.out}: {found}")
    dataset = f' --dataset "{args.dataset}"' if args.dataset else ""
    print(f'Score them with: fddb360 evaluate "{args.out}"{dataset}')
