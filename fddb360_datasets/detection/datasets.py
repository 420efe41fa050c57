"""Run a detector over a split of a built dataset."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from fddb360_datasets.detection.detector import Detector, DetectorFunction, as_detector
from fddb360_datasets.detection.fitting import probe
from fddb360_datasets.detection.unwarping import lens_of
from fddb360_datasets.detection.workers import find_faces
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath
from fddb360_datasets.formats.detections.run import Run
from fddb360_datasets.scoring.submission import Description
from fddb360_datasets.store.reading import Store, open_store
from fddb360_datasets.store.splits import SPLITS, checked_folds


def detect(
    detector: Detector | DetectorFunction,
    dataset: StrPath | None = None,
    split: str | None = None,
    *,
    training_folds: Iterable[int] | None = None,
    workers: int | None = 1,
) -> Run:
    """Run a detector over a split. One that holds photos that it has seen is refused.

    Args:
        detector: A `Detector`, or any function that one takes.
        dataset: The dataset's folder. By default ./fddb360, else the one in the home.
        split: `all`, `fold_K` or `cv_K`. By default, the largest that the detector has not seen.
        training_folds: The dataset's folds that it was trained on; `[]` for none. The built-in
            detectors know their own.
        workers: How many processes run it; None for one a core. With 1, it runs in this process.
            With more, each gets a pickled copy, so it need not be thread-safe.

    Returns:
        The detections, which `evaluate` takes as they are.

    Example:
        >>> run = detect(lambda image: [[40, 30, 50, 60, 1]], training_folds=range(3, 11))
        >>> evaluate(run).truth.split
        'cv_1'
    """
    detector, store = as_detector(detector), open_store(dataset)
    description = describe_run(detector, store, split, training_folds)
    return run_described(detector, store, description, workers)


def run_described(
    detector: Detector,
    store: Store,
    description: Description,
    workers: int | None,
    class_name: str | Sequence[str] | None = None,
) -> Run:
    folds = store.folds_of(description.split or "all")
    if lens_of(detector) and not detector.fitted_folds:  # a fit has looked at its boxes already
        probe(detector, list(islice(store.rows(folds), 0, 420, 7)), workers)
    found = find_faces(detector, store.rows(folds), store.count(folds), workers)
    rows = np.concatenate([*found.values()])
    image = np.arange(len(found)).repeat([*map(len, found.values())])
    return Run(list(found), image, rows[:, :4], rows[:, 4], description=description)


def describe_run(
    detector: Detector,
    store: Store,
    split: str | None,
    training_folds: Iterable[int] | None = None,
    *,
    spare_a_fold: bool = False,
) -> Description:
    """What a run would state. With `spare_a_fold`, the default split leaves one to fit boxes on."""
    trained = None
    if detector.training_folds is not None:
        trained = detector.training_photos.folds_in(store, detector.training_folds)
    if training_folds is not None:
        trained = (*(trained or ()), *checked_folds(training_folds, argument("training_folds")))
    fitted = detector.fitted_photos.folds_in(store, detector.fitted_folds) or ()
    seen = {*(trained or ()), *fitted}

    built = set(store.folds_of())
    offered = {name: set(folds) for name, folds in SPLITS.items() if built.issuperset(folds)}
    if store.manifest.custom_source:  # its `all` is whichever folds it has
        offered = {"all": built, **offered}
    unseen = [name for name, folds in offered.items() if seen.isdisjoint(folds)]
    best = max(
        unseen,
        key=lambda name: (spare_a_fold and offered[name] < built, len(offered[name])),
        default=None,
    )
    chosen = split or best
    folds = store.folds_of(chosen) if chosen else tuple(built)
    if overlap := sorted(seen.intersection(folds)):
        how = "trained" if set(overlap) - set(fitted) else "fitted"
        remedy = f"Use {argument('split', best)}, or a model {how} for the split."
        raise Fddb360Error(
            f"{detector.name} was {how} on fold {', '.join(map(str, overlap))}, so a score on "
            f"{split or 'any split'} would flatter it",
            remedy if best else "Hold a fold out.",
        )
    return Description(
        detector.name,
        chosen,
        training_folds=None if trained is None else tuple(sorted(seen)),
        dataset_digest=store.manifest.digest(folds),
        fitted_folds=fitted or None,
        fitted_protocol=detector.protocol,
    )
