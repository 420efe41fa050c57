"""`fddb360 show`."""

from argparse import ArgumentParser, Namespace

from fddb360_datasets.cli import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="images, or photos for their six images; one photo alone shows each stage of the "
        "recipe, if the source is at hand (default: a sample)",
    )
    options.add_dataset(parser)
    parser.add_argument(
        "--out", default="fddb360-sheet.png", metavar="PNG", help="default: %(default)s"
    )
    options.add_source(parser)


def run(args: Namespace) -> None:
    from fddb360_datasets.fddb.source import is_at_hand, named_places
    from fddb360_datasets.files import check_output
    from fddb360_datasets.sheets.drawing import save
    from fddb360_datasets.sheets.views import contact_sheet, select
    from fddb360_datasets.store.reading import open_store

    check_output(args.out, named_places(args.source))
    store = open_store(args.dataset)
    chosen = select(store, args.names)
    one_photo = len(args.names) == 1 and len(chosen) > 1
    if one_photo and (args.source if store.manifest.custom else is_at_hand(args.source)):
        from fddb360_datasets.sheets.stages import stage_sheet

        save(stage_sheet(store, chosen["source"][0].as_py(), args.source), args.out)
    else:
        save(contact_sheet(store, chosen), args.out)
        if one_photo:
            print("Add --source to see each stage of the recipe too.")
    print(f"Wrote {args.out}")
