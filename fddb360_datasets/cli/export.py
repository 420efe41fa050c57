"""`fddb360 export`."""

from argparse import ArgumentParser, Namespace

from fddb360_datasets.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        required=True,
        type=str.lower,
        help="coco, yolo, voc or fddb; or yolo-seg, yolo-pose or yolo-obb for masks, keypoints "
        "or rotated boxes",
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder")
    options.add_dataset(parser)
    options.add_split(parser)
    parser.add_argument(
        "--val",
        type=float,
        metavar="SHARE",
        help="for a custom dataset: put this share of the photos in val, and the rest in train",
    )
    parser.add_argument(
        "--protocol",
        metavar="paper|tight",
        help="for a built dataset: tight gives the boxes of the faces' outlines (default: paper)",
    )


def run(args: Namespace) -> None:
    from fddb360_datasets.exports import export
    from fddb360_datasets.store.reading import open_store

    folder = export(
        args.format, args.out, args.dataset, args.split, val=args.val, protocol=args.protocol
    )
    names = sorted(path.name for path in folder.glob("[!.]*"))
    print(f"Wrote {folder}: {', '.join(names)}")
    store = open_store(args.dataset)
    if store.converted:
        if args.split == "all" and {*store.splits} <= {"train", "test"}:
            print("For a validation part too, convert with --val 0.2.")
    elif args.format != "fddb" and "train" not in names:
        print("For a training part too, give --split cv_1, or for a custom dataset --val 0.2.")
