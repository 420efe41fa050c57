"""Run a detector over a split of a built dataset."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import loky
import numpy as np
from tqdm import tqdm

from fddb360_datasets import limits
from fddb360_datasets.baselines.workers import detect_in, introduce, worker_pool
from fddb360_datasets.errors import Fddb360Error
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
    try:
        with worker_pool(workers) as pool:
            method, learnt = pool.submit(introduce, detector, model).result()
            # The built-in detectors learnt from FDDB, and a custom dataset's folds are not FDDB's.
            seen = {*(training_folds or ()), *(() if store.manifest.custom else learnt or ())}
            split = _unseen_split(split, seen, method)
            folds = store.folds_of(split)
            detections: dict[str, np.ndarray] = {}
            total, count = sum(store.manifest.folds[fold].images for fold in folds), 0
            with tqdm(total=total, desc=method, unit="image", leave=False) as progress:
                for found in _by_photo(pool, workers, detector, model, store.rows(folds)):
                    detections.update(found)
                    progress.update(len(found))
                    if (count := count + sum(map(len, found.values()))) > limits.DETECTIONS:
                        raise Fddb360Error(
                            f"{method} passed the limit of {limits.DETECTIONS:,} detections after "
                            f"{len(detections):,} images. Keep only each image's best few hundred."
                        )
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


def _by_photo(
    pool: loky.ProcessPoolExecutor, workers: int, spec: str, model: str | None, rows: Iterator[dict]
) -> Iterator[dict[str, np.ndarray]]:
    """Detections in order, a photo's views at a time. Only a few photos a worker are in memory."""
    pending: deque[loky.Future] = deque()
    while jpegs := [(row["name"], row["image"]) for row in islice(rows, PATCHES)]:
        pending.append(pool.submit(detect_in, spec, model, jpegs))
        if len(pending) > 4 * workers:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
