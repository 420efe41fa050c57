"""An image at every scale, and the windows of each."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from fddb360_datasets.baselines.cascade.features import WINDOW

STEP = 2 ** (1 / 4)  # from one scale to the next
STRIDE = 2  # pixels between windows
MARGIN = 6  # pixels by which a window may hang over the edge, as a face may
LARGEST = 768  # pixels a side; a larger image is shrunk, which keeps sums within 32 bits


@dataclass(frozen=True)
class Scale:
    """`grey` has a border of MARGIN + 1 repeated pixels. Gradients use up the outermost one."""

    grey: np.ndarray
    width: int
    height: int


def scales(grey: np.ndarray, zoom: float = 1.0) -> Iterator[Scale]:
    """From about `zoom` times the image down to one window high. All images share the heights."""
    full_height, full_width = grey.shape
    tallest = full_height * min(zoom * STEP**0.5, LARGEST / max(grey.shape))
    sizes, exact = [], float(WINDOW)
    while (height := round(exact)) <= tallest:
        width = round(full_width * height / full_height)
        if width >= WINDOW - MARGIN:
            sizes.append((width, height))
        exact *= STEP
    sources = [grey]
    for width, height in reversed(sizes):
        # Shrinking takes time by the source's area; one of twice the height is sharp enough.
        source = next((s for s in reversed(sources) if len(s) >= 2 * height - 1), grey)
        method = cv2.INTER_AREA if height < full_height else cv2.INTER_LINEAR
        sources.append(cv2.resize(source, (width, height), interpolation=method))
        edge = MARGIN + 1
        padded = cv2.copyMakeBorder(sources[-1], edge, edge, edge, edge, cv2.BORDER_REPLICATE)
        yield Scale(padded, width, height)


def grid(width: int, height: int) -> np.ndarray:
    """A scale's windows, rows × columns × 3: each one's top left corner, and layout 0."""
    lefts, tops = (np.arange(0, side + 2 * MARGIN - WINDOW + 1, STRIDE) for side in (width, height))
    windows = np.zeros((len(tops), len(lefts), 3), np.int32)
    windows[..., 0], windows[..., 1] = lefts, tops[:, None]
    return windows


def window_boxes(windows: np.ndarray, scale: Scale, shape: tuple[int, ...]) -> np.ndarray:
    """The xywh boxes of a scale's windows in the image of this shape."""
    pixel = np.array([shape[1] / scale.width, shape[0] / scale.height])
    corners = (windows[:, :2] - MARGIN) * pixel
    return np.hstack([corners, np.zeros_like(corners) + WINDOW * pixel])
