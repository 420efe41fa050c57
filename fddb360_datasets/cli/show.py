"""`fddb360 show`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fddb360_datasets.cli import options
from fddb360_datasets.cli.camera import add_camera, add_windows, camera_from


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="images, or photos for their images; one photo alone shows each stage of the "
        "recipe, if the source is at hand (default: a sample); with --camera, its images or "
        "videos, of which the first frame is drawn",
    )
    options.add_dataset(parser)
    parser.add_argument(
        "--out", default="fddb360-sheet.png", metavar="PNG", help="default: %(default)s"
    )
    options.add_source(parser)
    add_camera(parser)
    add_windows(parser)


def run(args: Namespace) -> None:
    if args.camera is None:
        camera_from(args)  # refuses a camera's other options
        _show_dataset(args)
    else:
        _show_camera(args)
    print(f"Wrote {args.out}")


def _show_camera(args: Namespace) -> None:
    from fddb360_datasets.files import check_output
    from fddb360_datasets.formats.frames import find_files, read_frames
    from fddb360_datasets.lenses.covering import covering_windows
    from fddb360_datasets.sheets.camera import camera_sheet, describe
    from fddb360_datasets.sheets.drawing import save

    files = find_files(args.names) if args.names else []
    check_output(args.out, [args.camera, *(file.path for file in files)])
    camera = camera_from(args, frames=args.names)
    assert camera is not None
    frame = next(read_frames(files)).pixels if files else None
    windows = covering_windows(camera, args.window_fov, args.window_side)
    save(camera_sheet(camera, frame, windows), args.out)
    print(describe(camera))
    if args.fov is None and Path(args.camera).is_file():
        print("If the green edge is not on the image circle, give the field in degrees with --fov.")


def _show_dataset(args: Namespace) -> None:
    from fddb360_datasets.fddb.source import is_at_hand, named_places
    from fddb360_datasets.files import check_output
    from fddb360_datasets.sheets.drawing import save
    from fddb360_datasets.sheets.views import contact_sheet, select
    from fddb360_datasets.store.reading import open_store

    check_output(args.out, named_places(args.source))
    store = open_store(args.dataset)
    chosen = select(store, args.names)
    one_photo = len(args.names) == 1 and len(chosen) > 1 and not store.converted
    if one_photo and (args.source if store.manifest.custom else is_at_hand(args.source)):
        from fddb360_datasets.sheets.stages import stage_sheet

        save(stage_sheet(store, chosen.photos[0][0], args.source), args.out)
    else:
        save(contact_sheet(store, chosen), args.out)
        if one_photo:
            print("Add --source to see each stage of the recipe too.")
