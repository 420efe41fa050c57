"""Train a cascade on plain photos."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from fddb360_datasets.baselines.cascade import samples
from fddb360_datasets.baselines.cascade.boosting import fit_level
from fddb360_datasets.baselines.cascade.features import WINDOW
from fddb360_datasets.baselines.cascade.merging import detections
from fddb360_datasets.baselines.cascade.model import Cascade, joined
from fddb360_datasets.baselines.cascade.samples import Example
from fddb360_datasets.baselines.cascade.scanning import upright_layout
from fddb360_datasets.baselines.cascade.search import flat_windows
from fddb360_datasets.checks import checked_seed, checked_workers
from fddb360_datasets.detection.fitting import matched_shapes
from fddb360_datasets.errors import Fddb360Error, counted
from fddb360_datasets.geometry.ellipses import ellipse_boxes
from fddb360_datasets.geometry.objects import Sample

POSITIVES, NEGATIVES = 4000, 8000  # for each level
UPRIGHT = (-11.25, 11.25)  # degrees of yaw
SMALLEST_FACE = WINDOW * 0.75  # pixels across its window
PASSES = 3  # over the photos; by default, training ends when these give too few negatives
SEARCHES_AT_ONCE = 16
BOX_PHOTOS = 300  # to fit the box's shape on


def examples_of(photos: Iterable[Sample]) -> list[Example]:
    """FDDB's photos in grey, each face with its model-labelled yaw."""
    with Path(__file__).with_name("poses.csv").open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(line for line in file if not line.startswith("#"))
        yaws = {(row["photo"], int(row["face"])): float(row["yaw_degrees"]) for row in rows}
    examples = []
    for photo in photos:
        grey = cv2.cvtColor(photo.image.pixels(), cv2.COLOR_RGB2GRAY)
        ellipses = photo.objects.attributes["ellipse"]
        known = [yaws.get((photo.key, face), np.nan) for face in range(len(ellipses))]
        examples.append(Example(grey, ellipses, np.array(known)))
    return examples


def train(
    examples: Sequence[Example],
    *,
    levels: int | None = None,
    yaws: tuple[float, float] = UPRIGHT,
    seed: int = 0,
    workers: int | None = None,
) -> Cascade:
    """A cascade for faces with a yaw in this range. The number of workers does not change it."""
    random = np.random.RandomState(checked_seed(seed))  # unlike Generator, its stream is frozen
    crops = _face_crops(examples, yaws)
    searches = iter(
        [
            (examples[i], random.randint(2**31))
            for _ in range(PASSES)
            for i in random.permutation(len(examples))
        ]
    )
    cascade: Cascade | None = None
    others = np.empty((0, samples.PATCH, samples.PATCH), np.uint8)
    with (
        ThreadPoolExecutor(checked_workers(workers)) as pool,
        tqdm(total=levels, desc="training", unit=" levels", leave=False, disable=None) as progress,
    ):
        while cascade is None or cascade.levels != levels:
            others = _negatives(others, cascade, searches, pool)
            if len(others) < NEGATIVES:
                break
            patches = np.concatenate([_positives(crops, cascade, random), others[:NEGATIVES]])
            level = fit_level(patches, samples.score_patches(cascade, patches), POSITIVES, random)
            cascade = level if cascade is None else joined([cascade, level])
            progress.set_postfix(learners=len(cascade), refresh=False)
            progress.update()
    if cascade is None:
        raise Fddb360Error(f"{counted(len(examples), 'photo')} cannot give {NEGATIVES:,} negatives")
    return cascade


def fit_box(cascade: Cascade, examples: Sequence[Example]) -> np.ndarray:
    """The face box that suits the cascade's windows, in shares of a window."""
    found, faces = [], []
    for example in examples[:: max(len(examples) // BOX_PHOTOS, 1)]:
        (windows,) = flat_windows(cascade, [upright_layout(cascade)], example.grey, zoom=0.5)
        found.append(detections(windows))
        faces.append(ellipse_boxes(example.ellipses, *example.grey.shape[::-1]))
    return np.median(matched_shapes(found, faces), axis=0)


def _face_crops(examples: Sequence[Example], yaws: tuple[float, float]) -> list[np.ndarray]:
    """The faces in the range, and the mirror images that fall in it."""
    crops = []
    for example in examples:
        for window, yaw in zip(samples.face_windows(example.ellipses), example.yaws, strict=True):
            for sign in (1, -1):
                if yaws[0] < sign * yaw < yaws[1] and window[2] >= SMALLEST_FACE:
                    crops.append(samples.face_crop(example.grey, window)[:, ::sign].copy())
    if not crops:
        raise Fddb360Error(f"no face has a yaw from {yaws[0]}° to {yaws[1]}°")
    return crops


def _positives(
    crops: list[np.ndarray], cascade: Cascade | None, random: np.random.RandomState
) -> np.ndarray:
    """Faces that reach the next level. Each level gets new jitter, so none is learnt by heart."""
    faces: list[np.ndarray] = []
    while len(faces) < POSITIVES:
        chosen = random.permutation(len(crops))[: POSITIVES - len(faces)]
        patches = np.array([samples.jittered(crops[i], random) for i in chosen])
        faces.extend(patches[np.isfinite(samples.score_patches(cascade, patches))])
    return np.array(faces)


def _negatives(
    others: np.ndarray,
    cascade: Cascade | None,
    searches: Iterator[tuple[Example, int]],
    pool: Executor,
) -> np.ndarray:
    """The negatives that still pass, and newly mined ones until there are enough."""
    parts = [others[np.isfinite(samples.score_patches(cascade, others))]]
    while sum(map(len, parts)) < NEGATIVES and (batch := list(islice(searches, SEARCHES_AT_ONCE))):
        parts.extend(pool.map(partial(samples.mine, cascade), *zip(*batch, strict=True)))
    return np.concatenate(parts)
