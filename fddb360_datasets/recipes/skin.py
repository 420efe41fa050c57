"""The parts of a photo that its margins must not copy: faces and skin."""

import cv2
import numpy as np

# Skin tones differ in lightness far more than in hue and saturation, so the rule uses those two.
# Each range is (lowest, highest) in OpenCV's HSV, with red and blue swapped so that red is at 120.
ORANGE_SKIN = ((102, 30, 20), (118, 230, 255))  # hues from 4° to 36°
PINK_SKIN = ((119, 25, 20), (131, 170, 255))  # from -22° to 2°, where strong colour means cloth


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
