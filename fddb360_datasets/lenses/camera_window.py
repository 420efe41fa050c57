"""A camera's window: a pinhole picture inside its frame."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.lenses.window import border_points

if TYPE_CHECKING:
    from fddb360_datasets.lenses.camera import Camera
    from fddb360_datasets.lenses.footprints import Footprints, Lens  # it loads Numba

Bounds = tuple[int, int, int, int]  # left, top, right and bottom, in whole pixels
_BAND = 2**14  # pixels mapped at a time, so that NumPy's arrays stay small


@dataclass(frozen=True, eq=False)
class CameraWindow:
    """A `Window` of a camera, from `Camera.window`. Turning about a point needs no depth.

    Attributes:
        camera: Whose frame it lies in.
        axes: 3 × 3. Its rows are the picture's right, down and forward, as the camera's rays.
        focal: The picture's focal length in pixels.
        size: The picture's width and height.

    Example:
        >>> from fddb360_datasets import Camera
        >>> window = Camera.ideal("equidistant").window((1, 0, 1), fov=90, size=(320, 240))
        >>> window.to_frame([160, 120]).round().tolist()
        [768.0, 512.0]
        >>> window.cut(np.zeros((1024, 1024, 3), np.uint8)).shape
        (240, 320, 3)
    """

    camera: "Camera"
    axes: np.ndarray
    focal: float
    size: tuple[int, int]

    def __reduce__(self) -> tuple[Any, ...]:
        return CameraWindow, (self.camera, self.axes, self.focal, self.size)  # without its maps

    @property
    def frame_size(self) -> tuple[int, int]:
        return self.camera.size

    def rays(self, points: ArrayLike) -> np.ndarray:
        """The camera's rays (..., 3) through points (..., 2) of the picture. Lengths vary."""
        steps, top_left = self._ray_steps
        return np.asarray(points, np.float64) @ steps + top_left

    def to_frame(self, points: ArrayLike) -> np.ndarray:
        """Where points (..., 2) of the picture lie in the frame; NaN outside the field."""
        return self.camera.project(self.rays(points))

    def to_flat(self, points: ArrayLike) -> np.ndarray:
        """Where points (..., 2) of the frame lie on the picture's plane; NaN if they miss it."""
        return self.project(self.camera.unproject(points))

    def project(self, rays: np.ndarray) -> np.ndarray:
        """Where the camera's rays (..., 3) meet the picture's plane; NaN if they miss it."""
        flat = rays @ self._to_picture().T
        return flat[..., :2] / np.where(flat[..., 2:] > 1e-9, flat[..., 2:], np.nan)

    def border(self, part: Bounds | None = None) -> np.ndarray:
        """129 × 2 points once around the picture, or around a part of it."""
        return border_points(*part or (0, 0, *self.size))

    def extent(self, part: Bounds | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest x, y in the frame of the picture, or of a part of it."""
        outline = np.ascontiguousarray(self._outline(part).T)
        low, high = np.clip([outline.min(axis=1), outline.max(axis=1)], 0, self.frame_size)
        return low, high

    @cached_property
    def bounds(self) -> Bounds:
        """Left, top, right and bottom of the part of the frame that holds the picture."""
        return self._bounds_of(None)

    def paste(self, picture: np.ndarray) -> np.ndarray:
        """A black frame with this H × W × 3 uint8 picture in its place, antialiased."""
        frame = np.zeros((*self.frame_size[::-1], 3), np.uint8)
        self.paste_into(frame, picture)
        return frame

    def paste_into(self, frame: np.ndarray, picture: np.ndarray) -> np.ndarray:
        """Draw the picture over a frame, in place. Only the pixels near it cost time.

        Returns:
            H × W flags, as large as the frame: the pixels whose centres the picture covers.
        """
        from fddb360_datasets.lenses.footprints import draw_pinhole

        picture = _checked(picture, self.size, "picture")
        if _checked(frame, self.frame_size, "frame") is not frame or not frame.flags.writeable:
            raise Fddb360Error(
                "the frame must be a contiguous, writable array", "Pass a copy of it."
            )
        return draw_pinhole(picture, self._lens, frame, self._outline())

    def paste_mask(self, mask: np.ndarray) -> np.ndarray:
        """A frame of zeros with this H × W or H × W × C array of labels in its place, unblended."""
        from fddb360_datasets.lenses.footprints import pinhole_map

        if mask.shape[1::-1] != self.size:
            raise Fddb360Error(f"a mask of shape {mask.shape} does not fit a window of {self.size}")
        frame = np.zeros((*self.frame_size[::-1], *mask.shape[2:]), mask.dtype)
        rows = np.flatnonzero(mask.reshape(len(mask), -1).any(axis=1))
        if not len(rows):
            return frame
        marked = mask[rows[0] : rows[-1] + 1].any(axis=0)
        columns = np.flatnonzero(marked.reshape(self.size[0], -1).any(axis=1))
        left, top, right, bottom = self._bounds_of(
            (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1)
        )
        x, y, room = pinhole_map(self._lens, left + 0.5, top + 0.5, right - left, bottom - top)
        inside = (x >= 0) & (x < self.size[0]) & (y >= 0) & (y < self.size[1]) & (room > 0)
        places = y[inside].astype(np.int32) * self.size[0] + x[inside].astype(np.int32)
        frame[top:bottom, left:right][inside] = mask.reshape(-1, *mask.shape[2:]).take(places, 0)
        return frame

    def cut(self, frame: np.ndarray) -> np.ndarray:
        """The picture that an H × W × 3 uint8 frame shows, antialiased; black where it has none.

        The first call makes maps of 20 bytes a pixel, which the window keeps for later frames.
        """
        frame = _checked(frame, self.frame_size, "frame")
        return self._footprints_in_frame.drawn(frame)

    @cached_property
    def _footprints_in_frame(self) -> "Footprints":
        from fddb360_datasets.lenses.footprints import Footprints

        width, height = self.size
        corners = np.empty((3, height + 1, width + 1), np.float32)
        edge, step = math.cos(self.camera.curve.angles[-1]), max(_BAND // width, 1)
        for top in range(0, height + 1, step):
            rows = np.arange(top, min(top + step, height + 1))
            rays = self.rays(np.stack(np.meshgrid(np.arange(width + 1), rows), axis=-1))
            corners[:2, rows] = np.moveaxis(self.camera.project(rays, clamp=True), -1, 0)
            corners[2, rows] = rays[..., 2] / np.sqrt(np.einsum("...i,...i", rays, rays)) - edge
        return Footprints(corners, self.frame_size)

    @cached_property
    def _ray_steps(self) -> tuple[np.ndarray, np.ndarray]:
        """How a ray changes for a pixel across and down, and the ray of the top-left corner."""
        steps = self.axes[:2] / self.focal
        return steps, self.axes[2] - np.divide(self.size, 2) @ steps

    def _to_picture(self) -> np.ndarray:
        """3 × 3, from the camera's rays to the picture's homogeneous pixels."""
        (width, height), focal = self.size, self.focal
        return np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]]) @ self.axes

    @cached_property
    def _lens(self) -> "Lens":
        """The map from the frame to the picture, as the kernels take it."""
        curve = self.camera.curve
        edge, ((a, b, x), (c, d, y)) = curve.radii[-1], self.camera.matrix
        to_plane = np.array([[d, -b, b * y - d * x], [-c, a, c * x - a * y]])
        to_plane /= (a * d - b * c) * edge
        return to_plane, curve.depths, (self._to_picture() * (1, 1, 1 / edge)).astype(np.float32)

    def _outline(self, part: Bounds | None = None) -> np.ndarray:
        """Points once around the picture in the frame, or around a part of it."""
        corner = math.atan(math.hypot(*self.size) / 2 / self.focal)
        if -self.axes[2, 2] > math.cos(corner + 0.2):
            # Around the ray straight back, the border's image no longer encloses the picture's.
            return border_points(0, 0, *self.frame_size)
        return self.camera.project(self.rays(self.border(part)), clamp=True)

    def _bounds_of(self, part: Bounds | None) -> Bounds:
        """The `extent` in whole pixels, with room to spare."""
        low, high = self.extent(part)
        slack = 2 + (high - low).max() / 100  # for the bulge between two points of the border
        left, top = np.maximum(low - slack, 0).astype(int).tolist()
        right, bottom = np.minimum(high + slack, self.frame_size).astype(int).tolist()
        return left, top, right, bottom


def _checked(image: np.ndarray, size: tuple[int, int], name: str) -> np.ndarray:
    image = np.ascontiguousarray(image)
    if image.shape != (size[1], size[0], 3) or image.dtype != np.uint8:
        raise Fddb360Error(
            f"the {name} must be RGB uint8 of shape {(size[1], size[0], 3)}, not {image.dtype} of "
            f"shape {image.shape}",
            "For frames of another size, use camera.resized." if name == "frame" else "",
        )
    return image
