"""The options that describe a camera."""

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fddb360_datasets.cli.options import positive
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import StrPath

if TYPE_CHECKING:
    from fddb360_datasets.lenses.camera import Camera

CAMERA_OPTIONS = "mount", "size", "disc", "fov", "camera_name", "window_fov", "window_side"


def add_camera(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("camera")
    group.add_argument(
        "--camera",
        metavar="FILE|MODEL:FOV",
        help="a calibration file; or equidistant, equisolid, stereographic or orthographic "
        "with its field in degrees, such as equidistant:180",
    )
    group.add_argument(
        "--mount",
        help="wall, ceiling, table, or degrees above the horizon (default: the FILE's; else wall, "
        "but detect needs it)",
    )
    group.add_argument(
        "--size", type=_size, metavar="WxH", help="the frame's size (default: the calibration's)"
    )
    group.add_argument(
        "--disc",
        type=_disc,
        metavar="X,Y,R",
        help="for MODEL:FOV, the image circle in pixels (default: the frames'; else inscribed)",
    )
    group.add_argument(
        "--fov",
        type=float,
        metavar="DEGREES",
        help="for a FILE, the lens's field (default: 190, or more if the frames show more)",
    )
    group.add_argument("--camera-name", metavar="NAME", help="which camera, if a FILE has several")


def add_windows(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("windows")
    group.add_argument(
        "--window-fov",
        type=float,
        metavar="DEGREES",
        help="degrees across each tile of the panorama, or 360 for whole strips (default: 80, but "
        "360 for yunet or a CNN)",
    )
    group.add_argument(
        "--window-side",
        type=positive,
        metavar="PIXELS",
        help="pixels across each tile, or across 90° of a whole strip (default: by the frame's "
        "detail)",
    )


def camera_from(
    args: Namespace, frame_size: tuple[int, int] | None = None, frames: Sequence[StrPath] = ()
) -> "Camera | None":
    """The camera that the options describe.

    Args:
        args: With the options of `add_camera`.
        frame_size: The size to resize it to; by default, that of the first of `frames`.
        frames: Its images, videos or folders. They give the disc, or a calibration's field, unless
            the options or the file do.
    """
    if args.camera is None:
        refuse_options(args, CAMERA_OPTIONS, "needs --camera")
        return None
    from fddb360_datasets.formats.frames import find_files, read_frames
    from fddb360_datasets.lenses.camera import Camera
    from fddb360_datasets.lenses.disc import with_lit_field

    first = next(read_frames(find_files(frames))) if frames else None
    frame_size = frame_size or (first.size if first else None)
    if re.fullmatch(r"[A-Za-z-]{2,}(:[^/\\]*)?", args.camera) and not Path(args.camera).exists():
        camera = _ideal(args, frame_size or (1024, 1024), frames)
    else:
        refuse_options(args, ["disc"], "is for MODEL:FOV; bound a calibration's field with --fov")
        given = {name: getattr(args, name) for name in ("mount", "fov", "size", "camera_name")}
        camera = Camera.from_file(args.camera, **given)
    with first.fitting() if first else nullcontext():
        camera = camera.resized(frame_size) if frame_size else camera
    lit = with_lit_field(camera, frames)
    if lit.fov > camera.fov:
        print(f"The frames are lit past the default field: --fov {lit.fov:g}", file=sys.stderr)
    return lit


def _ideal(args: Namespace, frame_size: tuple[int, int], frames: Sequence[StrPath]) -> "Camera":
    from fddb360_datasets.lenses.camera import Camera
    from fddb360_datasets.lenses.disc import disc_through_corners, find_disc
    from fddb360_datasets.lenses.projections import IDEAL

    model, _, degrees = args.camera.lower().partition(":")
    if model not in IDEAL or not re.fullmatch(r"\d+(\.\d*)?°?", degrees):
        raise Fddb360Error(
            f"--camera {args.camera} is neither a file nor MODEL:FOV, such as equidistant:180",
            f"The models are {', '.join(IDEAL)}.",
        )
    refuse_options(args, ["fov", "camera_name"], "is for a calibration file")
    size, disc = args.size or frame_size, args.disc
    if frames and disc is None:
        disc, how = find_disc(frames), "Found the disc"
        if disc is None:
            disc = disc_through_corners(frame_size)
            how = "Found no round border, so the field is taken to span the frame's diagonal"
        disc = [round(number * size[0] / frame_size[0], 1) for number in disc]
        print("{}: --disc {:g},{:g},{:g}".format(how, *disc), file=sys.stderr)
    camera = Camera.ideal(model, float(degrees.rstrip("°")), size, disc=disc, mount=args.mount)
    return replace(camera, source=f"--camera {args.camera} --size {size[0]}x{size[1]}")


def refuse_options(args: Namespace, names: Sequence[str], reason: str) -> None:
    """Refuse the first of these options that was given."""
    for name in names:
        value = getattr(args, name, None)
        if value is not None and value is not False:
            raise Fddb360Error(f"--{name.replace('_', '-')} {reason}")


def _size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"(\d+) *[xX×,] *(\d+)", text.strip())):
        raise ArgumentTypeError(f"expected a width and height such as 1920x1080, not {text!r}")
    return int(sides[1]), int(sides[2])


def _disc(text: str) -> tuple[float, float, float]:
    try:
        x, y, radius = map(float, text.replace(",", " ").split())
    except ValueError:
        raise ArgumentTypeError(f"expected X,Y,R such as 960,540,520, not {text!r}") from None
    return x, y, radius
