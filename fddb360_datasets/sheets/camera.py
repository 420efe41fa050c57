"""A camera's field, angles and windows, for checking that its calibration was read rightly."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fddb360_datasets.lenses.camera import MOUNTS, Camera
from fddb360_datasets.lenses.camera_window import CameraWindow
from fddb360_datasets.lenses.covering import covering_windows
from fddb360_datasets.sheets.drawing import CUT_FACE, FACE, GUIDE, TILE, sheet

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
    windows = covering_windows(camera)
    field = _field(camera, frame, windows)
    views = [
        (Image.fromarray(window.cut(frame)).resize((TILE, TILE)), f"window {number}")
        for number, window in enumerate(windows, 1)
        if frame is not None
    ]
    below = sheet([views[at : at + 4] for at in range(0, len(views), 4)] or [[]], _KEY)
    page = Image.new(
        "RGB", (_SIDE + 16, 40 + field.height + (below.height if views else 30)), "#16181d"
    )
    ImageDraw.Draw(page).text((8, 8), title, font=ImageFont.load_default(16))
    page.paste(field, ((page.width - field.width) // 2, 36))
    page.paste(below, (0, 40 + field.height))
    return page


def _field(camera: Camera, frame: np.ndarray | None, windows: list[CameraWindow]) -> Image.Image:
    scale = _SIDE / max(camera.size)
    size = max(round(camera.size[0] * scale), 1), max(round(camera.size[1] * scale), 1)
    picture = Image.new("RGB", size, "#4a4f59") if frame is None else Image.fromarray(frame)
    pixels = np.stack(np.meshgrid(*map(np.arange, size)), axis=-1) + 0.5
    brightness = np.where(camera.radius(pixels / scale) > 1, 0.5, 1)[..., None]
    picture = Image.fromarray((np.asarray(picture.resize(size)) * brightness).astype(np.uint8))
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(16)

    def line(rays: np.ndarray, colour: str, width: int = 1) -> None:
        points = camera.project(rays) * scale
        for piece in np.hstack([points[:-1], points[1:]]).tolist():
            if not math.isnan(sum(piece)):
                pen.line(piece, colour, width)

    def label(rays: np.ndarray, text: str, colour: str) -> None:
        """At the first ray that is well inside the picture."""
        for x, y in (camera.project(rays) * scale).tolist():
            if 20 < x < size[0] - 20 and 10 < y < size[1] - 10:
                pen.text((x, y), text, colour, font, "mm", stroke_width=2, stroke_fill="black")
                return

    for number, window in enumerate(windows, 1):
        line(window.rays(window.border()), _WINDOW)
        middle = np.divide(window.size, 2)
        label(window.rays([middle, *(middle + window.border()) / 2]), str(number), _WINDOW)
    edge = camera.fov / 2
    for degrees in [*range(15, math.ceil(edge - 4), 15), edge]:
        across, forward = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
        turns = _TURNS - 0.35  # its label starts clear of the horizon and the windows' numbers
        ring = np.stack([across * np.cos(turns), across * np.sin(turns), 0 * turns + forward], 1)
        line(ring, *((FACE, 3) if degrees == edge else (GUIDE, 1)))
        label(ring, f"{degrees:.0f}°", FACE if degrees == edge else GUIDE)
    level = np.array([[1, 0, 0], np.cross([1, 0, 0], camera.down)])
    line(np.stack([np.cos(_TURNS), np.sin(_TURNS)], axis=1) @ level, CUT_FACE)
    return picture
