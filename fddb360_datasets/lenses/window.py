"""What every lens offers: flat pictures inside its frame."""

from typing import Protocol

import numpy as np


class Window(Protocol):
    """A flat picture inside a fisheye frame. The paper's lens has one; a camera has any number.

    Points are (..., 2) arrays of x and y in continuous pixels. Sizes are width and height.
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
        """A black frame with this flat RGB uint8 picture in its place, antialiased."""

    def cut(self, frame: np.ndarray) -> np.ndarray:
        """The flat picture that a frame shows."""
