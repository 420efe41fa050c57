"""`fddb360 build`."""

from argparse import ArgumentParser, Namespace

from fddb360_datasets.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_source(parser)
    parser.add_argument(
        "--out",
        metavar="DIR",
        help="the dataset's folder (default: ./fddb360 if built, else $FDDB360_HOME/fddb360)",
    )
    parser.add_argument(
        "--folds", type=options.numbers, metavar="1,2", help="the folds to add (default: all)"
    )
    parser.add_argument(
        "--seed",
        type=int,
        metavar="N",
        help="for other margins; needs --out (default: that of the dataset in --out, else 0)",
    )
    options.add_workers(parser)
    parser.add_argument(
        "--custom", action="store_true", help="accept any source in FDDB's format; needs --out"
    )


def run(args: Namespace) -> None:
    from fddb360_datasets.fddb.preset import build
    from fddb360_datasets.store.reading import dataset_folder

    store = build(
        args.source,
        args.out,
        folds=args.folds,
        seed=args.seed,
        workers=args.workers,
        custom=args.custom,
    )
    split = next(iter(store.splits))
    print(f"{store.summary()}\n\nLoad it with:\n")
    name = str(store.folder)
    if store.folder == dataset_folder():
        name = "fddb360"
        print("    import fddb360_datasets")
    print(f"    from datasets import load_dataset\n    load_dataset({name!r}, split={split!r})")
