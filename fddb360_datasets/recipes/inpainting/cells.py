"""A photo reduced to square cells, the unit in which patches are compared and placed."""

from dataclasses import dataclass

import cv2
import numpy as np

from fddb360_datasets.kernels import kernel

WINDOW = 8  # a patch is a square of this many cells
STRIDE = WINDOW // 2  # patches overlap by half
FULL = 16  # shares of a cell are counted in sixteenths
HEAD_GROWTH = 0.25  # ears, hair and neck lie within this share of a face's size from its box
# Grain is the mean second difference of green, so a blurred edge has none. Each difference counts
# up to the cap, so a sharp edge has little.
GRAIN_CAP = 14
GRAIN_GAIN = 7
AROUND = np.ones((3, 3), np.uint8)  # a cell and its neighbours
FRAME_WIDTH = 4  # pixels; the widest frame line that is recognised
# Skin tones differ in lightness far more than in hue and saturation, so the rule uses those two.
# Each range is (lowest, highest) in OpenCV's HSV, with red and blue swapped so that red is at 120.
ORANGE_SKIN = ((102, 30, 20), (118, 230, 255))  # hues from 4° to 36°
PINK_SKIN = ((119, 25, 20), (131, 170, 255))  # from -22° to 2°, where strong colour means cloth


@dataclass(frozen=True, eq=False)
class Cells:
    """Everything that inpainting may know of a photo. None of it depends on a face's pixels."""

    size: int  # a cell's side, in pixels
    pixels: np.ndarray  # the photo with black faces, its edges repeated to fill whole cells
    hidden: np.ndarray  # for each of those pixels, 1 if it is in a face
    looks: np.ndarray  # rows × columns × 4: red, green, blue and grain
    face: np.ndarray  # rows × columns: 1 if a cell touches a face
    skin: np.ndarray  # the share of a cell that has the colour of skin
    head: np.ndarray  # the share of a cell that is close to a face


def read_cells(photo: np.ndarray, boxes: np.ndarray, size: int) -> Cells:
    """Hide the faces in xywh `boxes`, then reduce the photo to cells of `size` pixels."""
    height, width = photo.shape[:2]
    hidden: np.ndarray = face_mask(boxes, width, height).view(np.uint8)
    head: np.ndarray = face_mask(boxes, width, height, growth=HEAD_GROWTH).view(np.uint8)
    pixels = cv2.copyTo(photo, 1 - hidden)
    left, right = _frame_width(pixels), _frame_width(pixels[:, ::-1])
    border = (0, -height % (STRIDE * size), left, right + -width % size)
    pixels, hidden, head = (
        cv2.copyMakeBorder(layer[:, left : width - right], *border, cv2.BORDER_REPLICATE)
        for layer in (pixels, hidden, head)
    )
    grid = len(pixels) // size, pixels.shape[1] // size
    looks, shares = np.empty((*grid, 4), np.uint8), np.empty((3, *grid), np.uint8)
    _average(pixels, hidden, skin_mask(pixels), head, size, looks, shares)
    face, skin, head = shares
    # The edge of a black box is not grain.
    grain = np.where(cv2.dilate(face, AROUND), 0, looks[..., 3])
    looks[..., 3] = cv2.GaussianBlur(grain, (5, 5), 0)
    return Cells(size, pixels, hidden, looks, face, skin, head)


def skin_mask(photo: np.ndarray) -> np.ndarray:
    """H × W booleans: where an RGB uint8 photo has the colour of skin."""
    hsv = cv2.cvtColor(photo, cv2.COLOR_BGR2HSV)
    either = cv2.bitwise_or(cv2.inRange(hsv, *ORANGE_SKIN), cv2.inRange(hsv, *PINK_SKIN))
    return cv2.medianBlur(either, 5) > 0


def face_mask(boxes: np.ndarray, width: int, height: int, *, growth: float = 0) -> np.ndarray:
    """H × W booleans: the xywh boxes, each grown by a pixel and by `growth` times its size."""
    mask = np.zeros((height, width), bool)
    # Rounded, or the last bit of a cosine could move an edge that falls on a whole pixel.
    boxes = np.round(boxes[(boxes[:, 2:] > 0).all(axis=1)], 3)
    border = 1 + growth * boxes[:, 2:]
    low, high = np.floor(boxes[:, :2] - border), np.ceil(boxes[:, :2] + boxes[:, 2:] + border)
    for left, top, right, bottom in np.hstack([low, high]).clip(0).astype(int).tolist():
        mask[top:bottom, left:right] = True
    return mask


def window_sums(values: np.ndarray) -> np.ndarray:
    """The sum of uint8 cell values under each patch, indexed by the patch's top-left cell."""
    total = cv2.integral(np.ascontiguousarray(values)).astype(np.int64)
    rows = total[WINDOW:] - total[:-WINDOW]
    return rows[:, WINDOW:] - rows[:, :-WINDOW]


def _frame_width(pixels: np.ndarray) -> int:
    """The width of a frame line along the left edge, which must not spread into the margin."""
    if pixels.shape[1] <= 4 * FRAME_WIDTH:
        return 0
    brightness = pixels[:, : 2 * FRAME_WIDTH + 1].sum(axis=2, dtype=np.int32)
    steps = np.sort(np.abs(np.diff(brightness, axis=1)), axis=0)[len(pixels) // 2]
    sharp = np.flatnonzero(steps[:FRAME_WIDTH] > 9 + 3 * steps[FRAME_WIDTH:].min())
    return int(sharp[-1]) + 1 if len(sharp) else 0


@kernel
def _average(
    pixels: np.ndarray,
    hidden: np.ndarray,
    skin: np.ndarray,
    head: np.ndarray,
    size: int,
    looks: np.ndarray,
    shares: np.ndarray,
) -> None:
    last_y, last_x, area = pixels.shape[0] - 1, pixels.shape[1] - 1, size * size
    for row in range(looks.shape[0]):
        for column in range(looks.shape[1]):
            red = green = blue = grain = in_face = in_skin = in_head = np.int64(0)
            for y in range(row * size, (row + 1) * size):
                for x in range(column * size, (column + 1) * size):
                    here = np.int64(pixels[y, x, 1])
                    red, green, blue = red + pixels[y, x, 0], green + here, blue + pixels[y, x, 2]
                    before, after = pixels[y, max(x - 1, 0), 1], pixels[y, min(x + 1, last_x), 1]
                    above, below = pixels[max(y - 1, 0), x, 1], pixels[min(y + 1, last_y), x, 1]
                    grain += min(abs(2 * here - before - after), GRAIN_CAP)
                    grain += min(abs(2 * here - above - below), GRAIN_CAP)
                    in_face += hidden[y, x]
                    in_skin += skin[y, x]
                    in_head += head[y, x]
            for k, total in enumerate((red, green, blue, GRAIN_GAIN * grain)):
                looks[row, column, k] = (total + area // 2) // area
            shares[0, row, column] = in_face > 0
            shares[1, row, column] = FULL * in_skin // area
            shares[2, row, column] = FULL * in_head // area
