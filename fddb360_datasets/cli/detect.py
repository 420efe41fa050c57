"""`fddb360 detect`."""

import math
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from fddb360_datasets.cli import options
from fddb360_datasets.cli.camera import (
    CAMERA_OPTIONS,
    add_camera,
    add_windows,
    camera_from,
    refuse_options,
)
from fddb360_datasets.errors import Fddb360Error, counted
from fddb360_datasets.store.protocols import FDDB360_PROTOCOLS

if TYPE_CHECKING:
    from fddb360_datasets.detection.detector import Detector

_FOR_DATASET = "dataset", "split", "fit_boxes", "protocol", "method", "link", "training_folds"
_FOR_PATHS = "camera", "draw", "min_score", *CAMERA_OPTIONS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="your own images, videos, or folders of them (default: a split of the dataset)",
    )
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
        help=".json (COCO), .csv or .txt (FDDB text); a description goes beside it",
    )
    options.add_dataset(parser)
    parser.add_argument(
        "--split",
        help="all, fold_K, cv_K or a converted split (default: the largest that the detector was "
        "not trained on, which for the shipped cascade or with --fit-boxes is cv_1)",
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
        help="undo the dataset's lens, detect in flat pictures, and carry the boxes back",
    )
    parser.add_argument(
        "--fit-boxes",
        action="store_true",
        help="shift and scale the boxes to the dataset's shape, fitted outside the split",
    )
    parser.add_argument(
        "--protocol",
        choices=FDDB360_PROTOCOLS,
        help="whose boxes --unwarp and --fit-boxes aim at (default: paper)",
    )
    parser.add_argument(
        "--batched",
        action="store_true",
        help="your function takes a list of images, such as a frame's windows, and returns a list",
    )
    options.add_class(parser, "keep")
    options.add_workers(parser)
    add_camera(parser)
    add_windows(parser)
    frames = parser.add_argument_group("for PATH")
    frames.add_argument(
        "--draw", metavar="PATH", help="a folder for the marked images and videos, or one file"
    )
    frames.add_argument(
        "--min-score",
        type=_score,
        metavar="S",
        help="drop lower scores (default: write all, and draw those from 0.5)",
    )
    described = parser.add_argument_group("for the leaderboard")
    described.add_argument("--method", metavar="TEXT", help="(default: the detector's name)")
    described.add_argument("--link", metavar="URL", help="a paper or a repository")
    described.add_argument(
        "--training-folds",
        type=options.numbers,
        metavar="3,4",
        help="the folds that your function was trained on, or 'none' (default: not stated)",
    )


def _score(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(score := float(text)):
            return score
    raise ArgumentTypeError(f"expected a number such as 0.5, not {text!r}")


def run(args: Namespace) -> None:
    from fddb360_datasets.baselines.detectors import load_detector

    if args.paths:
        refuse_options(args, _FOR_DATASET, "goes with a dataset's split, not with PATH")
    else:
        refuse_options(args, _FOR_PATHS, "goes with your own frames, as PATH")
    if args.protocol and not (args.unwarp or args.fit_boxes):
        raise Fddb360Error("--protocol goes with --unwarp or --fit-boxes")
    detector = load_detector(args.detector, args.model)
    if args.batched:
        if ":" not in args.detector:
            raise Fddb360Error(f"--batched is for your own function, not for {args.detector}")
        detector = replace(detector, batched=True)
    if args.paths:
        _run_on_frames(args, detector)
    else:
        _run_on_split(args, detector)


def _run_on_frames(args: Namespace, detector: "Detector") -> None:
    from fddb360_datasets.detection.frames import LEAST_DRAWN, detect_frames
    from fddb360_datasets.detection.unwarping import lens_of, through_lens
    from fddb360_datasets.scoring.writing import checked_target
    from fddb360_datasets.sheets.camera import describe

    checked_target(args.out, [args.camera])
    if camera := camera_from(args, frames=args.paths):
        if detector.flat_function:
            _say(f"{detector.name} is built for FDDB-360's lens; its plain form runs in windows")
        windows = {"window_fov": args.window_fov, "window_side": args.window_side}
        detector = through_lens(detector, camera, **windows)
        _say(f"Camera: {describe(camera)}")
        if lens := lens_of(detector):
            sizes = [window.size for window in lens.windows(camera.size)]
            _say(f"Windows: {len(sizes)}, the first of {sizes[0][0]} × {sizes[0][1]} pixels")
    elif args.unwarp:
        detector = through_lens(detector)
    start = time.perf_counter()
    names = "out", "draw", "class_name", "min_score", "workers"
    found = detect_frames(detector, args.paths, **{name: getattr(args, name) for name in names})
    _say(*found.description.warnings or ())
    counts = f"{counted(len(found.scores), 'detection')} in {counted(len(found.names), 'frame')}"
    rate = len(found.names) / (time.perf_counter() - start)
    print(f"{args.out}: {counts}, at {rate:.3g} frames a second")
    if args.draw:
        least = LEAST_DRAWN if args.min_score is None else args.min_score
        print(f"{args.draw}: drawn with those that score {least:g} or more")


def _run_on_split(args: Namespace, detector: "Detector") -> None:
    from fddb360_datasets.detection.datasets import describe_run, detect
    from fddb360_datasets.detection.fitting import fit_boxes
    from fddb360_datasets.detection.unwarping import through_lens
    from fddb360_datasets.files import check_output
    from fddb360_datasets.scoring.writing import checked_target, write_submission
    from fddb360_datasets.store.reading import open_store

    store = open_store(args.dataset)
    check_output(args.out, detector.files)
    if args.out.lower().endswith(".txt") and len(args.class_name or store.classes.names) > 1:
        raise Fddb360Error(
            f"{args.out} would be FDDB text, which holds one class",
            "End its name with .json or .csv, or choose one class with --class.",
        )
    if args.unwarp:
        detector = through_lens(detector, store.camera, protocol=args.protocol)
    about = describe_run(
        detector, store, args.split, args.training_folds, spare_a_fold=args.fit_boxes
    )
    if args.fit_boxes:
        detector = fit_boxes(
            detector, store.folder, str(about.split), protocol=args.protocol, workers=args.workers
        )
        about = describe_run(detector, store, about.split, args.training_folds)
    about = replace(about, method=(args.method or "").strip() or about.method, link=args.link)
    checked_target(args.out, detector.files, about)

    chosen = {name: getattr(args, name) for name in ("training_folds", "class_name", "workers")}
    found = detect(detector, store.folder, about.split, **chosen)
    write_submission(args.out, found, replace(about, warnings=found.description.warnings))
    _say(*found.description.warnings or ())
    print(f"{args.out}: {found}")
    dataset = f' --dataset "{args.dataset}"' if args.dataset else ""
    protocol = " --protocol tight" if detector.protocol == "tight" else ""
    print(f'Score them with: fddb360 evaluate "{args.out}"{dataset}{protocol}')


def _say(*sentences: str) -> None:
    for sentence in sentences:
        print(f"{sentence}.", file=sys.stderr)
