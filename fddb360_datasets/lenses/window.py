"""What every lens offers: flat pictures inside its frame."""

from typing import Protocol

import numpy as np

_ALONG = np.linspace(0, 4, 129)
_BORDER = np.stack([np.interp(_ALONG, range(5), x) for x in ([0, 1, 1, 0, 0], [0, 0, 1, 1, 0])], 1)


def border_points(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    """129 × 2 points once around a rectangle, clockwise from its top left and back to it."""
    return _BORDER * (right - left, bottom - top) + (left, top)


class Window(Protocol):
    """A flat picture inside a fisheye frame. The paper's lens has one; a camera has any number.

    Points are (..., 2) arrays of x and y in continuous pixels. Sizes are width and height. A
    class that inherits from this one gets `paste_mask` from its maps.
    """

    @property
    def size(self) -> tuple[int, int]:
        """Of the flat picture."""

    @property
    def frame_size(self) -> tuple[int, int]:
        """Of the fisheye frame."""

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        """Where points of the flat picture lie in the frame; NaN where the lens does not see."""

    def to_flat(self, points: np.ndarray) -> np.ndarray:
        """Where points of the frame lie in the flat picture; NaN where they have no place."""

    def paste(self, picture: np.ndarray) -> np.ndarray:
        """A black frame with this flat RGB uint8 picture in its place."""

    def cut(self, frame: np.ndarray) -> np.ndarray:
        """The flat picture that a frame shows."""

    def paste_mask(self, mask: np.ndarray) -> np.ndarray:
        """A frame of zeros with this H × W or H × W × C array of labels in its place, unblended."""
        width, height = self.frame_size
        centres = np.dstack(np.meshgrid(np.arange(width), np.arange(height))) + 0.5
        flat = self.to_flat(centres)
        returns = (abs(self.to_frame(flat) - centres) < 0.5).all(axis=-1)
        inside = returns & ((flat >= 0) & (flat < self.size)).all(axis=-1)
        columns, rows = flat[inside].astype(int).T
        frame = np.zeros((height, width, *mask.shape[2:]), mask.dtype)
        frame[inside] = mask[rows, columns]
        return frame
