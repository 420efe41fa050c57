"""The options that describe a camera."""

import math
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
from fddb360_datasets.files import StrPath, local_path

if TYPE_CHECKING:
    from fddb360_datasets.lenses.camera import Camera
    from fddb360_datasets.lenses.disc import Disc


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
        help="degrees across each tile of the panorama, or 360 for whole strips (default: 90, but "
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
        _refuse(args, ["mount", "size", "disc", "fov", "camera_name"], "needs --camera")
        return None
    from fddb360_datasets.formats.frames import find_files, read_frames

    first = next(read_frames(find_files(frames))) if frames else None
    frame_size = frame_size or (first.size if first else None)
    is_model = re.fullmatch(r"[A-Za-z-]{2,}(:[^/\\]*)?", args.camera)
    if is_model and not Path(args.camera).exists():
        camera = _ideal(args, frame_size or (1024, 1024), frames)
    else:
        camera = _calibrated(args, frame_size, frames)
    with first.fitting() if first else nullcontext():
        return camera.resized(frame_size) if frame_size else camera


def _ideal(args: Namespace, frame_size: tuple[int, int], frames: Sequence[StrPath]) -> "Camera":
    from fddb360_datasets.lenses.camera import Camera
    from fddb360_datasets.lenses.projections import IDEAL

    model, _, degrees = args.camera.lower().partition(":")
    if model not in IDEAL or not re.fullmatch(r"\d+(\.\d*)?°?", degrees):
        raise Fddb360Error(
            f"--camera {args.camera} is neither a file nor MODEL:FOV, such as equidistant:180",
            f"The models are {', '.join(IDEAL)}.",
        )
    _refuse(args, ["fov", "camera_name"], "is for a calibration file")
    size, disc = args.size or frame_size, args.disc
    if frames and disc is None:
        (x, y, radius), how = _lit_disc(frames, frame_size, size)
        print(f"{how}: --disc {x:g},{y:g},{radius:g}", file=sys.stderr)
        disc = x, y, radius
    camera = Camera.ideal(model, float(degrees.rstrip("°")), size, disc=disc, mount=args.mount)
    return replace(camera, source=f"--camera {args.camera} --size {size[0]}x{size[1]}")


def _calibrated(
    args: Namespace, frame_size: tuple[int, int] | None, frames: Sequence[StrPath]
) -> "Camera":
    from fddb360_datasets.lenses.calibration import read_calibration
    from fddb360_datasets.lenses.camera import Camera
    from fddb360_datasets.lenses.disc import lit_field

    _refuse(args, ["disc"], "is for MODEL:FOV; bound a calibration's field with --fov")
    path, size, name = local_path(args.camera), args.size, args.camera_name
    camera = Camera.from_file(path, mount=args.mount, fov=args.fov, size=size, camera_name=name)
    if frames and frame_size and not (args.fov or read_calibration(path, size, name).get("fov")):
        disc, how = _lit_disc(frames, frame_size, camera.size)
        if (fov := lit_field(camera, disc)) > camera.fov + 1:
            print(f"{how}: --fov {fov:g}", file=sys.stderr)
            return replace(camera, fov=fov)
    return camera


def _lit_disc(
    frames: Sequence[StrPath], frame_size: tuple[int, int], size: tuple[int, int]
) -> tuple["Disc", str]:
    """The frames' disc in the pixels of `size`, and how it was found."""
    from fddb360_datasets.lenses.disc import find_disc

    disc, how = find_disc(frames), "Found the disc"
    if disc is None:
        disc = frame_size[0] / 2, frame_size[1] / 2, math.hypot(*frame_size) / 2
        how = "Found no dark border, so the field is taken to span the frame's diagonal"
    x, y, radius = (round(number * size[0] / frame_size[0], 1) for number in disc)
    return (x, y, radius), how


def _refuse(args: Namespace, names: list[str], reason: str) -> None:
    for name in names:
        if getattr(args, name) is not None:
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
