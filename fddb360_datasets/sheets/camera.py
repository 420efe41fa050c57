"""A camera's field, angles and windows, for checking that its calibration was read rightly."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fddb360_datasets.lenses.camera import MOUNTS, Camera
from fddb360_datasets.lenses.panorama import CoveringWindow, cut_all, level_axes
from fddb360_datasets.lenses.window import Window, border_points
from fddb360_datasets.sheets.drawing import CUT_FACE, FACE, GUIDE, TILE, Tile, boxed, sheet

_SIDE = 1000  # of the drawn frame, in pixels
_TURNS = np.linspace(0, 2 * np.pi, 721)
_WINDOW = "#ffe14c"
_KEY = "Green: the field's edge. Blue: degrees off the axis. Orange: the horizon. Yellow: windows."


def describe(camera: Camera) -> str:
    """One line with what was read."""
    (width, height), ((_, _, x), (_, _, y)) = camera.size, camera.matrix
    names = {pitch: name for name, pitch in MOUNTS.items()}
    mount = names.get(camera.pitch, f"{camera.pitch:g}°")
    note = f", tangential terms of up to {camera.dropped:.2g} px dropped" if camera.dropped else ""
    return (
        f"{camera.model}, {width} x {height}, centre ({x:.1f}, {y:.1f}), field {camera.fov:.1f}°, "
        f"mount {mount}{note}"
    )


def camera_sheet(
    camera: Camera, frame: np.ndarray | None, windows: list[CoveringWindow]
) -> Image.Image:
    """The field, over an RGB frame of the camera's size if there is one; then each window's view.

    If the calibration and the mount are right, upright edges are straight and upright in the
    panorama.
    """
    field = _field(camera, frame)
    draw_windows(field, windows)
    _draw_angles(field, camera)
    rows: list[list[Tile]] = [[]]
    for tile in [] if frame is None else window_tiles(cut_all(windows, frame)):
        if sum(picture.width for picture, _ in [*rows[-1], tile]) > _SIDE:
            rows.append([])
        rows[-1].append(tile)
    below = sheet(rows, _KEY)
    height = 40 + field.height + (30 if frame is None else below.height)
    page = Image.new("RGB", (max(_SIDE + 16, below.width), height), "#16181d")
    ImageDraw.Draw(page).text((8, 8), describe(camera), font=ImageFont.load_default(16))
    page.paste(field, ((page.width - field.width) // 2, 36))
    page.paste(below, (0, 40 + field.height))
    return page


def window_tiles(pictures: Sequence[np.ndarray]) -> list[Tile]:
    """What each window shows, at one scale, with its number from 1 and its size."""
    most_height, most_width = np.max([picture.shape[:2] for picture in pictures], axis=0)
    scale = min(TILE / most_height, _SIDE / most_width)
    tiles = []
    for number, picture in enumerate(pictures, 1):
        height, width = picture.shape[:2]
        small = boxed(Image.fromarray(picture), {}, max(int(height * scale), 1))
        tiles.append((small, f"window {number}, {width} x {height}"))
    return tiles


def draw_windows(picture: Image.Image, windows: Sequence[Window]) -> None:
    """Draw each window's border and number on a picture of its frame, of any scale."""
    for number, window in enumerate(windows, 1):
        scale, border = picture.width / window.frame_size[0], border_points(0, 0, *window.size)
        middle = np.divide(window.size, 2)
        places = np.vstack([middle, (middle + border) / 2])
        _line(picture, window.to_frame(border) * scale, _WINDOW)
        _label(picture, window.to_frame(places) * scale, str(number), _WINDOW)


def _field(camera: Camera, frame: np.ndarray | None) -> Image.Image:
    """The frame, or else grey, darkened outside the field."""
    scale = _SIDE / max(camera.size)
    size = max(round(camera.size[0] * scale), 1), max(round(camera.size[1] * scale), 1)
    picture = Image.new("RGB", size, "#4a4f59") if frame is None else Image.fromarray(frame)
    pixels = np.stack(np.meshgrid(*map(np.arange, size)), axis=-1) + 0.5
    brightness = np.where(camera.radius(pixels / scale) > 1, 0.5, 1)[..., None]
    return Image.fromarray((np.asarray(picture.resize(size)) * brightness).astype(np.uint8))


def _draw_angles(picture: Image.Image, camera: Camera) -> None:
    """A ring for every 15° off the axis, the field's edge, and the horizon."""
    scale, edge = _SIDE / max(camera.size), camera.fov / 2
    turns = _TURNS - 0.35  # a ring's label starts clear of the horizon and the windows' numbers
    circle = np.column_stack([np.cos(turns), np.sin(turns)])
    for degrees in [*range(15, math.ceil(edge - 4), 15), edge]:
        angle = math.radians(degrees)
        rays = np.column_stack([circle * math.sin(angle), np.full(len(circle), math.cos(angle))])
        ring, colour = camera.project(rays) * scale, FACE if degrees == edge else GUIDE
        _line(picture, ring, colour, width=3 if degrees == edge else 1)
        _label(picture, ring, f"{degrees:.0f}°", colour)
    _line(picture, camera.project(circle @ level_axes(camera)[::2]) * scale, CUT_FACE)


def _line(picture: Image.Image, points: np.ndarray, colour: str, width: int = 1) -> None:
    """A line through the points, with gaps where they are NaN."""
    pen = ImageDraw.Draw(picture)
    for piece in np.hstack([points[:-1], points[1:]]).tolist():
        if not math.isnan(sum(piece)):
            pen.line(piece, colour, width)


def _label(picture: Image.Image, places: np.ndarray, text: str, colour: str) -> None:
    """Write at the first place that is well inside the picture."""
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(16)
    for x, y in places.tolist():
        if 20 < x < picture.width - 20 and 10 < y < picture.height - 10:
            pen.text((x, y), text, colour, font, "mm", stroke_width=2, stroke_fill="black")
            return
