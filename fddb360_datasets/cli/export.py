"""`fddb360 export`."""

from argparse import ArgumentParser, Namespace

from fddb360_datasets.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--format", required=True, type=str.lower, metavar="coco|yolo|voc|fddb")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder")
    options.add_dataset(parser)
    options.add_split(parser)


def run(args: Namespace) -> None:
    from fddb360_datasets.exports.export import export

    folder = export(args.format, args.out, args.dataset, args.split)
    print(f"Wrote {folder}: {', '.join(sorted(path.name for path in folder.iterdir()))}")
