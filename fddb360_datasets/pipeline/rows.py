"""From photos to rows of the dataset, on several cores."""

import warnings
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any

import cv2
import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.fddb.photo import Photo
from fddb360_datasets.pools import map_ahead
from fddb360_datasets.store import schema
from fddb360_datasets.synthesis.ellipses import ellipse_boxes
from fddb360_datasets.synthesis.patches import PATCHES
from fddb360_datasets.synthesis.recipe import View, encode_jpeg, make_views, photo_seed

Row = dict[str, Any]


def rows_by_photo(photos: Iterable[Photo], seed: int, workers: int) -> Generator[list[Row]]:
    """Each photo's six rows, in order. The workers run a little ahead, and no further.

    The workers are threads: the recipe's kernels release the GIL, and threads need no `fork`,
    no `__main__` guard and no second copy of the libraries, and cannot outlive the build.
    """
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # its own pool would only compete with ours
    pool = ThreadPoolExecutor(workers)
    work = partial(photo_rows, seed=seed)
    try:
        if workers == 1:
            yield from map(work, photos)
        else:
            photos = iter(photos)
            yield from pool.map(work, islice(photos, 1))  # one thread alone compiles the kernels
            yield from map_ahead(pool, work, photos, ahead=16 + workers)
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(opencv_threads)


def photo_rows(photo: Photo, seed: int) -> list[Row]:
    pixels = photo.pixels()
    _check_faces(photo, *pixels.shape[:2])
    try:
        views = make_views(pixels, photo.ellipses, photo_seed(seed, photo.name))
    except Fddb360Error as error:
        raise Fddb360Error(f"{photo.where}: {error}") from error
    return [_row(photo, patch, view) for patch, view in enumerate(views, 1)]


def _check_faces(photo: Photo, height: int, width: int) -> None:
    """Let no face of a custom source vanish without a word."""
    sizes = ellipse_boxes(photo.ellipses, width, height)[:, 2:]
    if not sizes.all():
        raise Fddb360Error(
            f"{photo.where} is {width} × {height} pixels, and its ellipse "
            f"{sizes.all(axis=1).argmin() + 1} lies outside it. Correct the fold list."
        )
    if 1.4 * width > PATCHES * height:
        warnings.warn(f"{photo.where} is too wide for six patches to cover it", stacklevel=1)


def _row(photo: Photo, patch: int, view: View) -> Row:
    name = schema.image_name(photo.name, patch)
    image_id = schema.image_id(photo.position, patch)
    return {
        "image_id": image_id,
        "name": name,
        "image": {"bytes": encode_jpeg(view.image), "path": f"{schema.file_stem(name)}.jpg"},
        "width": view.image.shape[1],
        "height": view.image.shape[0],
        "fold": photo.fold,
        "source": photo.name,
        "patch": patch,
        "objects": {
            "id": list(schema.face_ids(image_id, len(view.boxes))),
            "bbox": view.boxes.tolist(),
            "area": np.prod(view.boxes[:, 2:], axis=1, dtype=float).tolist(),
            "category": [0] * len(view.boxes),
            "polygon": view.polygons.reshape(-1, 16).tolist(),
            "outline": view.outlines.reshape(-1, 64).tolist(),
            "radius": view.radius.tolist(),
            "visible": view.visible.tolist(),
        },
        "cut_faces": {"bbox": view.cut_boxes.tolist(), "visible": view.cut_visible.tolist()},
    }
