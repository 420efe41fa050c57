"""`fddb360 evaluate`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import Any

from fddb360_datasets.cli import options
from fddb360_datasets.cli.camera import add_camera, camera_from
from fddb360_datasets.cli.official import add_reading
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.store.protocols import PROTOCOLS


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "detections",
        metavar="DETECTIONS",
        help="FDDB text, COCO results or CSV (- for a pipe), or a folder of FDDB or YOLO files",
    )
    add_truth(parser, "the description's, else all")
    add("--images", metavar="LIST", help="a file that lists the only images to score")
    add_reading(parser)
    add("--coco", action="store_true", help="also give mAP, AP50, AP75 and so on, by COCO's rules")
    add("--json", action="store_true", help="print every metric as one JSON object")
    add("--roc", metavar="PREFIX", help="write PREFIXDiscROC.txt and PREFIXContROC.txt")
    add("--report", metavar="HTML", help="write a page with curves, errors and the worst images")
    add_bootstrap(parser, "resamples for the intervals, or 0 for none")


def add_truth(parser: ArgumentParser, default_split: str) -> None:
    """The options that say what to score against."""
    options.add_dataset(parser)
    add = parser.add_argument
    add("--split", help=f"all, fold_K, cv_K, or a split of other data (default: {default_split})")
    add(
        "--protocol",
        choices=PROTOCOLS,
        help="which boxes are the truth: on FDDB-360 paper (default) or tight; on other data "
        "upright or rotated (default: as labelled)",
    )
    add(
        "--radius-bands",
        type=lambda text: text.replace(",", " ").split(),
        metavar="R,R",
        help="the edges between the bands of radius (default: 0.5,0.75)",
    )
    own_labels = parser.add_argument_group("your own labels")
    add = own_labels.add_argument
    add("--truth", metavar="LABELS", help="score on these, in any format that `convert` reads")
    add("--photos", metavar="DIR", help="their photos' folder, if not where the format has it")
    options.add_class(own_labels, "score")
    add(
        "--groups",
        choices=("image", "folder"),
        help="what the intervals resample (default: each photo, and each video as a whole)",
    )
    add("--truth-box-format", metavar="F", help="as --box-format, if the labels leave it open")
    add_camera(parser)


def truth_from(args: Namespace) -> dict[str, Any]:
    """Those options, as the arguments that `evaluate` and `rank` share."""
    names = "dataset split protocol radius_bands photos truth class_name groups truth_box_format"
    # `MODEL:FOV` with no `--size` takes the size of the labelled frames, which is known later.
    camera = partial(camera_from, args) if args.camera else camera_from(args)
    return {name: getattr(args, name) for name in names.split()} | {"camera": camera}


def add_bootstrap(parser: ArgumentParser, resamples_help: str) -> None:
    parser.add_argument(
        "--resamples", type=int, default=1000, metavar="N", help=f"{resamples_help} (default: 1000)"
    )
    options.add_seed(parser, "of the resampling")


def run(args: Namespace) -> None:
    from fddb360_datasets.files import check_output
    from fddb360_datasets.scoring.evaluation import evaluate
    from fddb360_datasets.scoring.measure import roc_paths
    from fddb360_datasets.scoring.printing import result_table

    if args.report and Path(args.report).suffix.lower() not in (".html", ".htm"):
        raise Fddb360Error(f"--report takes the name of an .html file, not {args.report}")
    source = "/dev/stdin" if args.detections == "-" else args.detections
    for path in filter(None, [args.report, *(() if args.roc is None else roc_paths(args.roc))]):
        check_output(path, [source, args.images, args.photos, args.truth, args.camera])
    result = evaluate(
        source,
        images=args.images,
        box_format=args.box_format,
        resized_to=args.resized_to,
        **truth_from(args),
    )
    metrics = result.to_dict(resamples=args.resamples, seed=args.seed, coco=args.coco)
    written = [] if args.roc is None else list(result.write_roc(args.roc))
    if args.report:
        from fddb360_datasets.reports.report import write_report

        write_report(result, args.report, Path(args.detections).resolve().name, metrics=metrics)
        written.append(args.report)
    print(json.dumps(metrics) if args.json else result_table(metrics, result.truth.noun))
    for path in written:
        print(f"Wrote {path}", file=sys.stderr)
