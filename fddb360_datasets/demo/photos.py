"""A source in FDDB's format, made from the portrait that Matplotlib ships.

The portrait shows Grace Hopper. It is a work of the United States Navy, in the public domain.
"""

from pathlib import Path

import cv2
import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image

from fddb360_datasets.fddb.naming import list_name
from fddb360_datasets.formats.labels.fddb import format_regions
from fddb360_datasets.store.splits import FOLDS

# The face as an FDDB row, model-labelled: radii, angle and centre.
FACE = (138.0, 95.0, np.pi / 2, 264.0, 204.0)

# Each photo is a crop (left, top, right, bottom), a height, and how many copies stand in a row.
FRAMINGS = [
    ((0, 0, 512, 600), 300, 1),
    ((60, 0, 460, 600), 300, 1),  # narrow, so it gets the other layout
    ((0, 20, 512, 420), 240, 1),
    ((40, 0, 500, 600), 240, 2),
]


def make_source(folder: Path, photos_per_fold: int = 2) -> Path:
    """Write ten folds of photos and their lists, laid out as FDDB's archives unpack."""
    portrait = np.array(Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)))
    (folder / "FDDB-folds").mkdir(parents=True, exist_ok=True)
    (folder / "originalPics" / "demo").mkdir(parents=True, exist_ok=True)
    for fold in FOLDS:
        listed = {}
        for number in range((fold - 1) * photos_per_fold, fold * photos_per_fold):
            name = f"demo/portrait_{number + 1}"
            photo, ellipses = _photo(portrait, number)
            Image.fromarray(photo).save(folder / "originalPics" / f"{name}.jpg", quality=95)
            listed[name] = np.column_stack([ellipses.round(4), np.ones(len(ellipses))])
        (folder / "FDDB-folds" / list_name(fold)).write_text(format_regions(listed), "utf-8")
    return folder


def _photo(portrait: np.ndarray, number: int) -> tuple[np.ndarray, np.ndarray]:
    (left, top, right, bottom), height, copies = FRAMINGS[number % len(FRAMINGS)]
    variation = number // len(FRAMINGS)
    height -= 12 * (variation % 5)
    scale = height / (bottom - top)
    width = round((right - left) * scale)
    tile = cv2.resize(portrait[top:bottom, left:right], (width, height), None, 0, 0, cv2.INTER_AREA)
    major, minor, angle, x, y = FACE
    x, y = (x - left) * scale, (y - top) * scale
    tiles, ellipses = [], []
    for copy in range(copies):
        mirrored = (variation + copy) % 2 == 1
        tiles.append(tile[:, ::-1] if mirrored else tile)
        centre = copy * width + (width - x if mirrored else x)
        ellipses.append([major * scale, minor * scale, angle, centre, y])
    return np.hstack(tiles), np.array(ellipses)
