"""Run a detector over a split of a built dataset."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import loky
import numpy as np
from tqdm import tqdm

from fddb360_datasets import limits
from fddb360_datasets.detection.workers import detect_in, introduce, worker_pool
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.pools import map_ahead
from fddb360_datasets.store.reading import Store
from fddb360_datasets.store.splits import FOLDS, PATCHES, SPLITS


@dataclass(frozen=True)
class Run:
    detections: dict[str, np.ndarray]  # image name -> N × 5: x, y, w, h, score
    method: str
    split: str
    training_folds: tuple[int, ...] | None  # of this dataset; None if unknown


def detect(
    store: Store,
    detector: str,
    split: str | None = None,
    *,
    model: str | None = None,
    training_folds: Iterable[int] | None = None,
    workers: int | None = None,
) -> Run:
    """Run `detector` (see `load_detector`) on `split`, by default the largest it never trained on.

    `training_folds` declares those of a user's function; the built-in detectors know their own.
    """
    if split is not None:
        store.folds_of(split)
    workers = workers or loky.cpu_count()
    custom_source = store.manifest.custom_source
    try:
        with worker_pool(workers) as pool:
            method, learnt = pool.submit(introduce, detector, model, custom_source).result()
            seen = {*(training_folds or ()), *(learnt or ())}
            split = _unseen_split(split, seen, method)
            folds = store.folds_of(split)
            work, photos = partial(detect_in, detector, model), _by_photo(store.rows(folds))
            images = sum(store.manifest.folds[fold].images for fold in folds)
            detections = _gathered(map_ahead(pool, work, photos, 4 * workers), images, method)
    except loky.BrokenProcessPool as error:
        raise Fddb360Error(
            f"a process running {detector} crashed or was killed, and nothing was written. "
            "If memory ran out, try fewer --workers."
        ) from error
    known = learnt is not None or training_folds is not None
    return Run(detections, method, split, tuple(sorted(seen)) if known else None)


def _unseen_split(split: str | None, seen: set[int], method: str) -> str:
    fair = [name for name, folds in SPLITS.items() if seen.isdisjoint(folds)]
    best = max(fair, key=lambda name: len(SPLITS[name]), default=None)
    if best is not None and (split is None or split in fair):
        return split or best
    overlap = sorted(seen.intersection(SPLITS[split] if split else FOLDS))
    raise Fddb360Error(
        f"{method} was trained on fold {', '.join(map(str, overlap))}, so a score on "
        f"{split or 'any split'} would flatter it. "
        + (f"Use --split {best}, or a model trained for the split." if best else "Hold a fold out.")
    )


def _gathered(
    parts: Iterable[dict[str, np.ndarray]], images: int, method: str
) -> dict[str, np.ndarray]:
    detections, count = {}, 0
    with tqdm(total=images, desc=method, unit="image", leave=False, disable=None) as progress:
        for part in parts:
            detections.update(part)
            progress.update(len(part))
            count += sum(map(len, part.values()))
            if count > limits.DETECTIONS:
                raise Fddb360Error(
                    f"{method} passed the limit of {limits.DETECTIONS:,} detections after "
                    f"{len(detections):,} images. Keep only each image's best few hundred."
                )
    return detections


def _by_photo(rows: Iterator[dict]) -> Iterator[list[tuple[str, bytes]]]:
    while jpegs := [(row["name"], row["image"]) for row in islice(rows, PATCHES)]:
        yield jpegs
