"""Made-up photos, in integers so that they are the same everywhere."""

import hashlib

import numpy as np


def noise(width, height):
    data = hashlib.shake_128(b"noise").digest(width * height * 3)
    return np.frombuffer(data, np.uint8).reshape(height, width, 3)


def scene(width, height):
    """A blue sky that darkens downwards, over grainy green ground with stripes."""
    y, x = np.mgrid[:height, :width]
    sky = np.dstack([90 - 40 * y // height, 150 - 60 * y // height, 220 + 0 * x])
    ground = np.dstack([30 + 0 * x, 110 + 25 * ((x + y) // 9 % 2), 40 + 0 * x])
    is_ground = (y >= height // 2)[..., None]
    grain = noise(width, height) // np.where(is_ground, 10, 64)
    return (np.where(is_ground, ground, sky) + grain).astype(np.uint8)
