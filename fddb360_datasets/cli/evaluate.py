"""`fddb360 evaluate`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fddb360_datasets.cli import options
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.boxes import BOX_FORMATS


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "detections",
        metavar="DETECTIONS",
        help="FDDB text, COCO results or CSV (- for a pipe), or a folder of FDDB or YOLO files",
    )
    options.add_dataset(parser)
    add("--split", help="all, fold_K or cv_K (default: the description's, else all)")
    add(
        "--images", metavar="LIST", help="score only the images in this file, one name or id a line"
    )
    add_reading(parser)
    add("--json", action="store_true", help="print every metric as one JSON object")
    add("--roc", metavar="PREFIX", help="write PREFIXDiscROC.txt and PREFIXContROC.txt")
    add("--report", metavar="HTML", help="write a page with curves, errors and the worst images")
    add_bootstrap(parser, "resamples for the intervals, or 0 for none")


def add_reading(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--box-format",
        choices=BOX_FORMATS,
        metavar="F",
        help=f"{', '.join(BOX_FORMATS)} (default: xywh; for YOLO files, cxcywh_norm)",
    )
    parser.add_argument(
        "--resized-to",
        metavar="N",
        help="the boxes are for images resized to N x N; also WxH, long:N, letterbox:N, short:N, "
        "scale:N, pad:N, border:N, or none",
    )


def add_bootstrap(parser: ArgumentParser, resamples_help: str) -> None:
    parser.add_argument(
        "--resamples", type=int, default=1000, metavar="N", help=f"{resamples_help} (default: 1000)"
    )
    options.add_seed(parser, "of the resampling")


def run(args: Namespace) -> None:
    from fddb360_datasets.files import check_output
    from fddb360_datasets.scoring.evaluation import evaluate
    from fddb360_datasets.scoring.measure import roc_paths
    from fddb360_datasets.scoring.result import as_text

    if args.report and Path(args.report).suffix.lower() not in (".html", ".htm"):
        raise Fddb360Error(f"--report takes the name of an .html file, not {args.report}")
    source = "/dev/stdin" if args.detections == "-" else args.detections
    for path in filter(None, [args.report, *(() if args.roc is None else roc_paths(args.roc))]):
        check_output(path, [source, args.images])
    result = evaluate(
        source,
        args.dataset,
        args.split,
        box_format=args.box_format,
        resized_to=args.resized_to,
        images=args.images,
    )
    metrics = result.to_dict(resamples=args.resamples, seed=args.seed)
    written = [] if args.roc is None else list(result.write_roc(args.roc))
    if args.report:
        from fddb360_datasets.reports.report import write_report

        write_report(result, args.report, Path(args.detections).resolve().name, metrics=metrics)
        written.append(args.report)
    print(json.dumps(metrics) if args.json else as_text(metrics))
    for path in written:
        print(f"Wrote {path}", file=sys.stderr)
