"""`fddb360 convert`."""

from argparse import ArgumentParser, Namespace

from fddb360_datasets.cli import options
from fddb360_datasets.cli.camera import add_camera, camera_from
from fddb360_datasets.errors import some_of
from fddb360_datasets.files import is_address


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a folder or label file in COCO's, YOLO's, Pascal VOC's, WIDER FACE's or FDDB's "
        "format, or a Hugging Face dataset",
    )
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="a new or empty folder, or an fsspec address"
    )
    parser.add_argument(
        "--images", metavar="DIR", help="the photos, if they are not where the format has them"
    )
    options.add_class(parser, "keep")
    parser.add_argument(
        "--views",
        type=options.positive,
        default=1,
        metavar="N",
        help="how many times each photo is shown (default: 1)",
    )
    parser.add_argument(
        "--val",
        type=float,
        metavar="SHARE",
        help="the share of the training photos that go to `val`, if the source has no such split",
    )
    parser.add_argument(
        "--groups",
        choices=["image", "folder"],
        help="what --val keeps together (default: copies of a photo, and the frames of a video)",
    )
    options.add_seed(parser, "for other places and margins")
    parser.add_argument(
        "--skip-bad",
        action="store_true",
        help="go on without missing, damaged or wrongly labelled photos, and list them in the "
        "manifest",
    )
    parser.add_argument(
        "--box-format",
        metavar="NAME",
        help="how a Hugging Face or COCO source writes boxes, such as xyxy, if that is in doubt",
    )
    options.add_workers(parser)
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on this Dask cluster, not on local cores"
    )
    add_camera(parser)


def run(args: Namespace) -> None:
    from fddb360_datasets.pipeline.convert import convert
    from fddb360_datasets.store.conversion import Conversion

    store = convert(
        args.source,
        args.out,
        camera=camera_from(args),
        images=args.images,
        class_name=args.class_name,
        views=args.views,
        val=args.val,
        groups=args.groups,
        seed=args.seed,
        skip_bad=args.skip_bad,
        box_format=args.box_format,
        workers=args.workers,
        scheduler=args.scheduler,
    )
    manifest = store.manifest
    assert isinstance(manifest, Conversion)
    print(f"Read as {manifest.source['format']}:")
    print(*(f"  {line}" for line in manifest.tally.lines()), sep="\n")
    if faults := manifest.left_out:
        print(f"Left out for these faults, which manifest.json lists:\n{some_of(faults, 5)}")
    print(f"{store.summary()}\n\n`fddb360 show` draws it. Load it with:\n")
    print("    from datasets import load_dataset")
    folder, split = str(store.folder), next(iter(store.splits))
    if is_address(folder):
        print(f"    load_dataset('parquet', data_files={f'{folder}/data/{split}-*'!r})")
    else:
        print(f"    load_dataset({folder!r}, split={split!r})")
