"""A real or ideal fisheye camera: rays to pixels and back."""

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fddb360_datasets.errors import Fddb360Error, argument, errors_at
from fddb360_datasets.files import StrPath
from fddb360_datasets.geometry.arrays import checked_size, finite_numbers
from fddb360_datasets.lenses import projections
from fddb360_datasets.lenses.calibration import calibration_of, read_calibration
from fddb360_datasets.lenses.camera_window import CameraWindow

Mount = str | float
MOUNTS = {"wall": 0.0, "ceiling": -90.0, "table": 90.0}
USUAL_FOV = 190.0  # degrees; the image circle of most fisheye lenses ends here or just before
_LEAST_FOV = 10  # less is taken for radians
_SAVED = "model", "coefficients", "matrix", "size"


@dataclass(frozen=True)
class Camera:
    """A fisheye camera. Make one with `from_file`, `from_opencv` or `ideal`.

    Rays have OpenCV's axes: x right, y down, z forward. Pixel (0, 0) is the top-left corner of the
    first pixel, so a calibration's principal point is moved by a half.

    Attributes:
        model: An ideal projection, "kannala-brandt", "woodscape", "unified", "extended-unified",
            "double-sphere" or "ocamcalib". It gives a ray's radius.
        coefficients: The model's numbers; none for an ideal projection.
        matrix: The 2 × 3 affine map from the model's plane to pixels.
        size: The frame's width and height in pixels.
        fov: The whole field of view in degrees. The frame may cut it.
        pitch: Degrees by which the axis points above the horizon; −90 under a ceiling.
        mount_stated: Whether an argument or the file gave the pitch. If not, it is a wall's 0.
        fov_stated: Whether an argument or the file gave the field. If not, detection widens it to
            what the frames show.
        dropped: The most pixels by which tangential terms, which are left out, moved a point.
        source: What messages call the camera, such as its file.

    Example:
        >>> camera = Camera.ideal("equidistant", fov=180, size=(1024, 1024), mount="ceiling")
        >>> camera.project([[0, 0, 1], [1, 0, 1]]).round().tolist()
        [[512.0, 512.0], [768.0, 512.0]]
    """

    model: str
    coefficients: tuple[float, ...]
    matrix: tuple[tuple[float, ...], ...]
    size: tuple[int, int]
    fov: float
    pitch: float = 0.0
    mount_stated: bool = field(default=True, compare=False)
    fov_stated: bool = field(default=True, compare=False, repr=False)
    dropped: float = field(default=0.0, compare=False, repr=False)
    source: str = field(default="the camera", compare=False, repr=False)

    @classmethod
    def from_file(
        cls,
        path: StrPath,
        *,
        mount: Mount | None = None,
        fov: float | None = None,
        size: Sequence[int] | None = None,
        camera_name: str | None = None,
    ) -> "Camera":
        """Read a calibration in a layout that docs/cameras.md lists, or `to_dict`'s JSON.

        Args:
            path: The calibration file.
            mount: "wall" (the default), "ceiling", "table", or a pitch in degrees, upward.
            fov: The field in degrees. By default 190, or more if the frame holds a wider circle
                whole, or if detection finds a wider disc in the frames. It never passes the frame's
                corners, or where the model turns back.
            size: Width and height to resize to. If the file has no size, the calibrated one.
            camera_name: Which camera, if the file has several.
        """
        with errors_at(path):
            camera = _calibrated(read_calibration(path, size, camera_name), mount, fov)
        camera = replace(camera, source=str(path))
        return camera if size is None else camera.resized(size)

    @classmethod
    def from_opencv(
        cls,
        K: ArrayLike,
        D: ArrayLike,
        size: Sequence[int],
        *,
        mount: Mount | None = None,
        fov: float | None = None,
    ) -> "Camera":
        """From `cv2.fisheye.calibrate`: its 3 × 3 `K`, four `D`, and the images' width and height.

        `mount` and `fov` are as in `from_file`.
        """
        k, d = finite_numbers(K, "the camera matrix", 9), finite_numbers(D, "the distortion")
        values = ChainMap({"k": list(k), "d": list(d), "size": list(checked_size(size))})
        return _calibrated(calibration_of(values, size), mount, fov)

    @classmethod
    def ideal(
        cls,
        model: str,
        fov: float = 180,
        size: Sequence[int] = (1024, 1024),
        *,
        disc: Sequence[float] | None = None,
        mount: Mount | None = None,
    ) -> "Camera":
        """A camera with no calibration.

        Args:
            model: "equidistant", "equisolid", "stereographic" or "orthographic".
            fov: Degrees across the disc.
            size: The frame's width and height.
            disc: The image circle's x, y and radius in pixels; by default the inscribed one.
            mount: "wall" (the default), "ceiling", "table", or a pitch in degrees, upward.
        """
        if model not in projections.IDEAL:
            raise Fddb360Error(
                f"an ideal camera is one of {', '.join(projections.IDEAL)}; not {model!r:.80}"
            )
        width, height = size = checked_size(size)
        inscribed = width / 2, height / 2, min(size) / 2
        x, y, radius = inscribed if disc is None else finite_numbers(disc, argument("disc"), 3)
        if radius <= 1 or not (0 <= x <= width and 0 <= y <= height):
            raise Fddb360Error(
                f"{argument('disc')} takes a centre inside the {width} × {height} frame and a "
                f"radius above 1, in pixels, not {x:g}, {y:g}, {radius:g}"
            )
        fov = _checked_fov(fov)
        widest = {"orthographic": 180, "stereographic": 340}.get(model, 360)
        if fov > widest:
            raise Fddb360Error(f"the {model} projection spans at most {widest}°, not {fov:g}°")
        focal = radius / float(projections.curve(model, (), fov).radii[-1])
        return _mounted(cls(model, (), ((focal, 0.0, x), (0.0, focal, y)), size, fov), mount)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Camera":
        """The camera that `to_dict` described."""
        return _calibrated(values)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, which `from_dict` and `from_file` read back."""
        names = [*_SAVED, "fov", "pitch"] if self.mount_stated else [*_SAVED, "fov"]
        return {name: np.asarray(getattr(self, name)).tolist() for name in names}

    @property
    def curve(self) -> projections.Curve:
        """The lens's tables, which resized and cropped cameras share."""
        return projections.curve(self.model, self.coefficients, self.fov)

    @property
    def down(self) -> np.ndarray:
        """The unit ray along gravity."""
        pitch = math.radians(self.pitch)
        return np.array([0, math.cos(pitch), -math.sin(pitch)])

    @property
    def focal(self) -> float:
        """Pixels a radian, on the axis."""
        (a, b, _), (c, d, _) = self.matrix
        return float(math.sqrt(a * d - b * c) * self.curve.radii[1] / self.curve.angles[1])

    def resized(self, size: Sequence[int]) -> "Camera":
        """The same camera for frames of this width and height, which must have the same shape."""
        (width, height), (new_width, new_height) = self.size, checked_size(size)
        if abs(new_width * height - new_height * width) > max(width, height):  # past rounding
            raise Fddb360Error(
                f"{self.source} is for frames of {width} × {height}, and {new_width} × "
                f"{new_height} is another shape",
                "Use frames that are not cropped, padded or turned, or calibrate at this size.",
            )
        return self.cropped((0, 0, width, height), (new_width, new_height))

    def cropped(self, box: Sequence[float], size: tuple[int, int]) -> "Camera":
        """The camera whose frame is this x, y, width, height box of ours, scaled to `size`."""
        scales = size[0] / float(box[2]), size[1] / float(box[3])
        matrix = tuple(
            (a * scale, b * scale, (centre - float(start)) * scale)
            for (a, b, centre), start, scale in zip(self.matrix, box[:2], scales, strict=True)
        )
        return replace(self, matrix=matrix, size=size, dropped=self.dropped * max(scales))

    def project(self, rays: ArrayLike, *, clamp: bool = False) -> np.ndarray:
        """The pixels (..., 2) of rays (..., 3) of any length. They may lie outside the frame.

        A ray outside the field gives NaN or, with `clamp`, the nearest point of the field's edge.
        """
        x, y, z = _columns(rays, 3, "rays")
        curve, across = self.curve, np.sqrt(x * x + y * y)
        angle = np.arctan2(across, z)
        scale = np.interp(angle, curve.angles, curve.radii) / np.maximum(across, 1e-300)
        if not clamp:
            scale = np.where(angle <= curve.angles[-1] + 1e-9, scale, np.nan)
        x, y = x * scale, y * scale
        pixels = np.empty((*x.shape, 2))
        for axis, (a, b, centre) in enumerate(self.matrix):
            pixels[..., axis] = a * x + b * y + centre
        return pixels

    def unproject(self, pixels: ArrayLike) -> np.ndarray:
        """The unit rays (..., 3) of pixels (..., 2); NaN outside the field."""
        (x, y), curve = self._on_plane(pixels), self.curve
        radius = np.sqrt(x * x + y * y)
        angle = np.interp(radius, curve.radii, curve.angles)
        angle = np.where(radius <= curve.radii[-1] * (1 + 1e-9), angle, np.nan)
        scale = np.sin(angle) / np.maximum(radius, 1e-300)
        return np.stack([x * scale, y * scale, np.cos(angle)], axis=-1)

    def sees(self, rays: ArrayLike) -> np.ndarray:
        """Whether rays (..., 3) are inside both the field and the frame."""
        pixels = self.project(rays)
        return np.asarray(((pixels >= 0) & (pixels <= self.size)).all(axis=-1))

    def radius(self, pixels: ArrayLike) -> np.ndarray:
        """How far out pixels (..., 2) are: 0 on the axis and 1 at the field's edge."""
        return np.hypot(*self._on_plane(pixels)) / self.curve.radii[-1]

    def window(
        self, direction: ArrayLike, fov: float, size: Sequence[int], roll: float = 0
    ) -> CameraWindow:
        """A pinhole view from this camera's place, upright to gravity.

        Args:
            direction: The ray through its centre. Straight up or down, its top is the frame's.
            fov: Degrees across its longer side, under 180.
            size: Its width and height in pixels.
            roll: Degrees by which it is turned clockwise in the frame.
        """
        size = checked_size(size)
        x, y, z = finite_numbers(direction, "a window's direction", 3)
        if not (length := math.hypot(x, y, z)):
            raise Fddb360Error("a window's direction must not be 0, 0, 0")
        fov, roll = finite_numbers((fov, roll), "a window's fov and roll", 2)
        if not 0 < fov < 180:
            raise Fddb360Error(f"a window has a fov between 0 and 180 degrees, not {fov:g}")
        forward = x / length, y / length, z / length
        right = _cross(self.down.tolist(), forward)
        length = math.hypot(*right)
        right = [part / length for part in right] if length > 1e-6 else [1, 0, 0]
        cos, sin = math.cos(math.radians(roll)), math.sin(math.radians(roll))
        turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        axes = turn @ np.array([right, _cross(forward, right), forward])
        return CameraWindow(self, axes, max(size) / 2 / math.tan(math.radians(fov / 2)), size)

    def _on_plane(self, pixels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        (a, b, centre_x), (c, d, centre_y) = self.matrix
        x, y = _columns(pixels, 2, "pixels")
        x, y = (x - centre_x) / (a * d - b * c), (y - centre_y) / (a * d - b * c)
        return d * x - b * y, a * y - c * x


def _calibrated(values: Mapping[str, Any], mount: Mount | None = None, fov: Any = None) -> Camera:
    """Check a calibration. `mount` and `fov` replace its own; see `Camera.from_file`."""
    for name in _SAVED:
        if values.get(name) is None:
            raise Fddb360Error(f"the camera has no {name}", "Save it again with to_dict().")
    model = values["model"]
    coefficients = projections.checked_coefficients(model, values["coefficients"])
    a, b, x, c, d, y = finite_numbers(values["matrix"], "the matrix", 6)
    width, height = size = checked_size(values["size"])
    if min(a, d) < 1e-6 or not 0 < a * d - b * c < math.inf:
        raise Fddb360Error(f"fx and fy must be above 0, not {a:g} and {d:g}", "Calibrate again.")
    if not (0 < x < width and 0 < y < height):
        raise Fddb360Error(
            f"the principal point ({x:.0f}, {y:.0f}) is outside the frame of {width} × {height}",
            "Give the width, then the height, of the images that were calibrated.",
        )
    widest = math.floor(math.degrees(projections.rising_part(model, coefficients)[0][-1]) * 200)
    camera = Camera(model, coefficients, ((a, b, x), (c, d, y)), size, widest / 100)
    fov = values.get("fov") if fov is None else fov
    camera = replace(camera, fov=_field(camera, fov), fov_stated=fov is not None)
    camera = camera.cropped(*values.get("crop", ((0, 0, *size), size)))
    if any(tangential := values.get("tangential", ())):
        camera = replace(camera, dropped=_tangential_shift(camera, *tangential))
    if camera.dropped > 1:
        cause = f"its tangential terms move pixels by up to {camera.dropped:.2f}, and 1 is the most"
        raise Fddb360Error(cause, "Calibrate without them, as with Kalibr's ds-none.")
    return _mounted(camera, values.get("pitch") if mount is None else mount)


def _field(camera: Camera, fov: float | None) -> float:
    """The stated field or the default, for a camera whose own is the most that its model covers."""
    (width, height), ((_, _, x), (_, _, y)), widest = camera.size, camera.matrix, camera.fov
    angles, radii = projections.rising_part(camera.model, camera.coefficients)
    corners = np.hypot(*camera._on_plane([(0, 0), (width, 0), (0, height), (width, height)]))
    sides = np.hypot(*camera._on_plane([(0, y), (width, y), (x, 0), (x, height)]))
    least, most = 2 * np.interp([sides.min(), corners.max()], radii, angles)
    # A pinhole of the same focal length and field would fill under a quarter of the frame's side.
    if least < 1e-3 or (least < 1 and np.tan(least / 2) * radii[1] / angles[1] < sides.min() / 4):
        raise Fddb360Error(
            f"its distortion gives a field of {math.degrees(most):.0f}°, which at its focal "
            "length leaves nearly all of the frame unseen",
            f"Check that the numbers are those of the {camera.model} model, or calibrate again.",
        )
    if fov is None:
        usual = np.clip(USUAL_FOV, math.degrees(least), max(math.degrees(most), _LEAST_FOV))
        return min(math.ceil(usual * 10) / 10, widest)
    if fov != widest and _checked_fov(fov) > widest and widest < 359:
        raise Fddb360Error(
            f"the model turns back at a field of {widest:.1f}°, inside the stated {fov:g}°",
            f"Give {argument('fov', int(widest))} or less, or calibrate with boards at the rim.",
        )
    return float(fov)


def _tangential_shift(camera: Camera, p1: float, p2: float) -> float:
    """The most pixels by which OpenCV's tangential terms move a ray that the camera sees."""
    angles, turns = np.meshgrid(camera.curve.angles[::-16], np.radians(np.arange(360)))
    ways = np.cos(turns), np.sin(turns)
    seen = camera.sees(np.stack([*(np.sin(angles) * ways), np.cos(angles)], axis=-1))
    # The terms act on the radius from before the radial distortion, k1 and so on.
    terms = zip(projections.TERMS[camera.model], camera.coefficients, strict=True)
    bare = [0 if name.startswith("k") else value for name, value in terms]
    x, y = projections.RADII[camera.model][0](angles, *bare) * ways
    shifts = p1 * 2 * x * y + p2 * (3 * x * x + y * y), p2 * 2 * x * y + p1 * (x * x + 3 * y * y)
    lengths = np.hypot(*np.tensordot(np.array(camera.matrix)[:, :2], shifts, 1))
    return float(lengths[seen].max(initial=0))


def _mounted(camera: Camera, mount: Mount | None) -> Camera:
    if mount is None:
        return replace(camera, mount_stated=False)
    try:
        pitch = float(MOUNTS.get(str(mount).lower(), mount))
    except (TypeError, ValueError):
        pitch = math.nan
    if not -90 <= pitch <= 90:
        raise Fddb360Error(
            f"{argument('mount')} takes wall, ceiling, table, or a pitch from -90 (down) to 90 "
            f"(up) degrees, not {mount!r:.80}"
        )
    return replace(camera, pitch=pitch)


def _checked_fov(fov: Any) -> float:
    if not isinstance(fov, Real) or not _LEAST_FOV <= float(fov) <= 360:
        raise Fddb360Error(f"a field of view is from 10 to 360 degrees, not {fov!r:.80}")
    return float(fov)


def _cross(a: Sequence[float], b: Sequence[float]) -> list[float]:
    """The cross product, for which `np.cross` takes 30 µs."""
    return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]


def _columns(values: ArrayLike, count: int, name: str) -> list[np.ndarray]:
    array = np.asarray(values, np.float64)
    if array.shape == (0,):
        array = array.reshape(0, count)
    if array.shape[-1:] != (count,):
        raise Fddb360Error(f"{name} must have shape N × {count}, not {array.shape}")
    return [array[..., column] for column in range(count)]
