"""The `fddb-evaluate` command, a drop-in for FDDB's own evaluator."""

import argparse
import gc
import os
from collections.abc import Sequence

from fddb360_datasets.cli.exit_status import run_for_user
from fddb360_datasets.errors import Fddb360Error, counted
from fddb360_datasets.formats.box_formats import BOX_FORMATS, ELLIPSE


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="fddb-evaluate",
        description="Score detections by FDDB's rules, and write the official ROC files.",
    )
    add = parser.add_argument
    add("-a", required=True, metavar="ANNOTATIONS", help="ellipses or rectangles, in FDDB text")
    add("-d", required=True, metavar="DETECTIONS", help="FDDB text, COCO, CSV or a YOLO folder")
    add("-f", type=int, choices=(0, 1), help="detections are rectangles (0, default) or ellipses")
    add("-i", metavar="IMAGES", help="the folder of images; not needed for FDDB's own photos")
    add(
        "-l",
        "--images",
        dest="l",
        metavar="LIST",
        help="the images to score (default: all that are annotated)",
    )
    add("-r", default="temp", metavar="PREFIX", help="of the two output files (default: temp)")
    add("-s", action="store_true", help="accepted, as the official program does; shows nothing")
    add("-z", metavar="EXTENSION", help="of the images (default: .ppm if they are, else .jpg)")
    add_reading(parser)
    args = parser.parse_args(argv)
    if argv is None:
        # The process is ours and brief: spare it the collector, and thread pools it never uses.
        gc.disable()
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    status = run_for_user(_run, args)
    if argv is None:
        gc.freeze()  # else the interpreter still collects everything as it exits
    return status


def add_reading(parser: argparse.ArgumentParser) -> None:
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
        "scale:N, pad:N, border:N, stored (before the EXIF rotation), or none",
    )


def _run(args: argparse.Namespace) -> None:
    from fddb360_datasets.files import check_output
    from fddb360_datasets.scoring.annotations import annotations_truth
    from fddb360_datasets.scoring.evaluation import evaluate_on
    from fddb360_datasets.scoring.measure import roc_paths

    if args.f is not None and args.box_format and bool(args.f) != (args.box_format == ELLIPSE):
        raise Fddb360Error(f"-f {args.f} contradicts --box-format {args.box_format}")
    for path in roc_paths(args.r):
        check_output(path, [args.a, args.d, args.l])
    truth = annotations_truth(args.a, args.l, args.i, args.z)
    box_format = ELLIPSE if args.f else args.box_format
    result = evaluate_on(truth, args.d, box_format=box_format, resized_to=args.resized_to)
    paths, curve, found = result.write_roc(args.r), result.curve, result.detections

    counts = {"image": len(truth.names), "face": curve.faces, "detection": len(found.scores)}
    print(", ".join(counted(count, noun) for noun, count in counts.items()))
    for note in result.notes():
        print(note)
    rates = curve.tpr_at(1000), curve.tpr_at(1000, continuous=True)
    print("TPR at 1000 false positives: {:.4f} discrete, {:.4f} continuous".format(*rates))
    print("Wrote {} and {}".format(*paths))
