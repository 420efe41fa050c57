"""`fddb360 export`."""

from argparse import ArgumentParser, Namespace

from fddb360_datasets.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--format", required=True, type=str.lower, metavar="coco|yolo|voc|fddb")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder")
    options.add_dataset(parser)
    options.add_split(parser)
    parser.add_argument(
        "--val",
        type=float,
        metavar="SHARE",
        help="for a custom dataset: put this share of the photos in val, and the rest in train",
    )


def run(args: Namespace) -> None:
    from fddb360_datasets.exports.export import export

    folder = export(args.format, args.out, args.dataset, args.split, val=args.val)
    names = sorted(path.name for path in folder.glob("[!.]*"))
    print(f"Wrote {folder}: {', '.join(names)}")
    if args.format != "fddb" and "train" not in names:
        print("For a training part too, give --split cv_1, or for a custom dataset --val 0.2.")
