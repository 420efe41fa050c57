"""`fddb360 demo`: the four tasks in turn, through the commands that a user would type."""

import shlex
from argparse import ArgumentParser, Namespace
from contextlib import chdir
from pathlib import Path

from fddb360_datasets.cli.main import parse

CAMERA = "--camera", "equidistant:180", "--mount", "ceiling"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        default="fddb360-demo",
        metavar="DIR",
        help="the folder to write in (default: %(default)s)",
    )


def run(args: Namespace) -> None:
    from fddb360_datasets.demo.folder import build_demo, demo_folder, loaded_by_datasets

    out = demo_folder(args.out)
    print("1. Load it: a small dataset, built from a public-domain portrait. A first run compiles.")
    store = build_demo(out)
    print(f"{store.summary()}\nload_dataset gives fold_1: {loaded_by_datasets(store)}")
    _show(out, "show", "--dataset", store.folder, "--out", "sheet.png")

    print("\n2. Score on it.")
    found, dataset = "cascade-lens.txt", ("--dataset", store.folder)
    _show(out, "detect", "--detector", "cascade-lens", *dataset, "--out", found)
    _show(out, "evaluate", out / found, *dataset, "--report", "report.html")

    print("\n3. Make your own: the same photos, as a ceiling camera would see them.")
    photos, converted = ("--images", out / "source"), out / "ceiling"
    _show(out, "convert", out / "faces.txt", *photos, *CAMERA, "--out", converted)
    _show(out, "show", "--dataset", converted, "--out", "ceiling.png")
    _show(out, "export", "--format", "coco", "--dataset", converted, "--out", out / "frames")

    print("\n4. Use your camera: those frames stand in for a real one's.")
    frames, camera = out / "frames" / "train", (*CAMERA, "--disc", "512,512,512")
    outputs = "--window-side", "320", "--out", "found.json", "--draw", "drawn"
    _show(out, "detect", frames / "images", "--detector", "cascade", *camera, *outputs)
    _show(out, "evaluate", out / "found.json", "--truth", frames, "--groups", "image")

    print("\nLook at:")
    for name in ("sheet.png", "report.html", "ceiling.png", "drawn"):
        print(f"  {out / name}")


def _show(out: Path, *words: str | Path) -> None:
    """Print a command as it is typed in `out`, and run it.

    What it writes under a relative name replaces only the demo's own earlier output.
    """
    from fddb360_datasets.files import filling

    shown = (word.relative_to(out).as_posix() if isinstance(word, Path) else word for word in words)
    print(f"\n$ fddb360 {shlex.join(shown)}", flush=True)
    command, args = parse([*map(str, words)])
    with filling(out) as draft, chdir(draft):
        command(args)
