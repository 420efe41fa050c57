"""A camera's field, angles and windows, for checking that its calibration was read rightly."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fddb360_datasets.detection.unwarping import WindowOptions, covering_of
from fddb360_datasets.lenses.camera import MOUNTS, Camera
from fddb360_datasets.lenses.window import Window, border_points
from fddb360_datasets.sheets.drawing import CUT_FACE, FACE, GUIDE, Tile, boxed, sheet

_SIDE = 1000  # of the drawn frame, in pixels
_TURNS = np.linspace(0, 2 * np.pi, 721)
_WINDOW = "#ffe14c"
_KEY = "Green: the field's edge. Blue: degrees off the axis. Orange: the horizon. Yellow: windows."


def describe(camera: Camera) -> str:
    """One line with what was read."""
    (width, height), ((_, _, x), (_, _, y)) = camera.size, camera.matrix
    names = {pitch: name for name, pitch in MOUNTS.items()}
    mount = names.get(camera.pitch, f"{camera.pitch:g}°")
    return (
        f"{camera.model}, {width} x {height}, centre ({x:.1f}, {y:.1f}), field {camera.fov:.1f}°, "
        f"mount {mount}"
    )


def camera_sheet(camera: Camera, frame: np.ndarray | None = None) -> Image.Image:
    """The field, over an RGB frame of the camera's shape if there is one; then each window's view.

    If the calibration is right, straight lines are straight in the views. If the mount is right,
    the views are upright.
    """
    title = describe(camera)
    camera = camera if frame is None else camera.resized(frame.shape[1::-1])
    covering = covering_of(camera, camera.size, WindowOptions())
    field = _field(camera, frame)
    draw_windows(field, covering.windows)
    _draw_angles(field, camera)
    views = [] if frame is None else window_tiles(covering.cut(frame))
    below = sheet([views[at : at + 4] for at in range(0, len(views), 4)] or [[]], _KEY)
    page = Image.new(
        "RGB", (_SIDE + 16, 40 + field.height + (below.height if views else 30)), "#16181d"
    )
    ImageDraw.Draw(page).text((8, 8), title, font=ImageFont.load_default(16))
    page.paste(field, ((page.width - field.width) // 2, 36))
    page.paste(below, (0, 40 + field.height))
    return page


def window_tiles(pictures: Sequence[np.ndarray]) -> list[Tile]:
    """What each window shows, numbered from 1."""
    return [
        (boxed(Image.fromarray(picture), {}), f"window {number}")
        for number, picture in enumerate(pictures, 1)
    ]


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
    level = np.array([[1, 0, 0], np.cross([1, 0, 0], camera.down)])
    _line(picture, camera.project(circle @ level) * scale, CUT_FACE)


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
