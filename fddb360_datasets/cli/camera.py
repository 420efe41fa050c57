"""The options that describe a camera."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from fddb360_datasets.errors import Fddb360Error

if TYPE_CHECKING:
    from fddb360_datasets.lenses.camera import Camera


def add_camera(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("camera")
    group.add_argument(
        "--camera",
        metavar="FILE|MODEL:FOV",
        help="a calibration from OpenCV, ROS, Kalibr or OCamCalib; or equidistant, equisolid, "
        "stereographic or orthographic with its field in degrees, such as equidistant:180",
    )
    group.add_argument(
        "--mount", help="wall, ceiling, table, or degrees above the horizon (default: wall)"
    )
    group.add_argument(
        "--size", type=_size, metavar="WxH", help="the frame's size (default: the calibration's)"
    )
    group.add_argument(
        "--disc", type=_disc, metavar="X,Y,R", help="for MODEL:FOV, the image circle in pixels"
    )
    group.add_argument(
        "--fov",
        type=float,
        metavar="DEGREES",
        help="for a FILE, the lens's field (default: 190, or what the frame suggests)",
    )
    group.add_argument("--camera-name", metavar="NAME", help="which camera, if a FILE has several")


def camera_from(args: Namespace, frame_size: tuple[int, int] | None = None) -> "Camera | None":
    """The camera that the options describe, resized to frames of `frame_size` if that is given."""
    if args.camera is None:
        _refuse(args, ["mount", "size", "disc", "fov", "camera_name"], "needs --camera")
        return None
    from dataclasses import replace

    from fddb360_datasets.lenses.camera import Camera
    from fddb360_datasets.lenses.projections import IDEAL

    model, _, degrees = args.camera.partition(":")
    if Path(args.camera).exists() or not re.fullmatch(r"[A-Za-z-]{2,}(:[^/\\]*)?", args.camera):
        _refuse(args, ["disc"], "is for MODEL:FOV; bound a calibration's field with --fov")
        camera = Camera.from_file(
            args.camera,
            mount=args.mount,
            fov=args.fov,
            size=args.size,
            camera_name=args.camera_name,
        )
    elif model.lower() in IDEAL and re.fullmatch(r"\d+(\.\d*)?°?", degrees):
        _refuse(args, ["fov", "camera_name"], "is for a calibration file")
        size = args.size or frame_size or (1024, 1024)
        fov, mount = float(degrees.rstrip("°")), args.mount or "wall"
        camera = Camera.ideal(model.lower(), fov, size, disc=args.disc, mount=mount)
        camera = replace(camera, source=f"--camera {args.camera} --size {size[0]}x{size[1]}")
    else:
        raise Fddb360Error(
            f"--camera {args.camera} is neither a file nor MODEL:FOV, such as equidistant:180",
            f"The models are {', '.join(IDEAL)}.",
        )
    return camera if frame_size is None else camera.resized(frame_size)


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
