"""Run a detector over a split of a built or converted dataset."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, islice

import numpy as np
from tqdm import tqdm

from fddb360_datasets.checks import checked_workers
from fddb360_datasets.detection.detector import Detector, DetectorFunction, as_detector
from fddb360_datasets.detection.frames import ClassFilter
from fddb360_datasets.detection.unwarping import lens_of, paper_window
from fddb360_datasets.detection.workers import running
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath
from fddb360_datasets.formats.detections.arrays import Detections, check_one_class, read_mapping
from fddb360_datasets.formats.detections.run import Run, check_count
from fddb360_datasets.geometry.boxes import bounding_boxes
from fddb360_datasets.geometry.ellipses import OUTLINE_POINTS
from fddb360_datasets.scoring.diagnose import diagnose
from fddb360_datasets.scoring.submission import Description
from fddb360_datasets.scoring.truth import only_split, plain_truth
from fddb360_datasets.store.reading import Store, open_store
from fddb360_datasets.store.splits import PATCHES, SPLITS, checked_folds


def detect(
    detector: Detector | DetectorFunction,
    dataset: StrPath | None = None,
    split: str | None = None,
    *,
    training_folds: Iterable[int] | None = None,
    class_name: str | Sequence[str] | None = None,
    workers: int | None = 1,
) -> Run:
    """Run a detector over a split. One that holds photos that it has seen is refused.

    Args:
        detector: A `Detector`, or any function that one takes.
        dataset: The dataset's folder. By default ./fddb360, else the one in the home.
        split: `all`, `fold_K` or `cv_K`. By default, the largest that the detector has not seen.
            For a converted dataset, one of its own splits.
        training_folds: The dataset's folds that it was trained on; `[]` for none. The built-in
            detectors know their own.
        class_name: The detector's classes to keep, as `evaluate` takes them; by default, all.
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
    split, lens = description.split or "all", lens_of(detector)
    if lens and store.camera and not lens.camera:
        raise Fddb360Error(
            f"{detector.name} undoes FDDB-360's lens, and {store.folder} has a camera of its own",
            "Give through_lens the dataset's camera.",
        )
    if lens and not store.converted and not detector.fitted_folds:  # a fit has probed it already
        probe(detector, list(islice(store.rows(split), 0, 420, 7)), workers)
    found, classes, chosen = {}, set[object](), ClassFilter(class_name, detector.name)
    for name, detections in _detections(detector, store.rows(split), store.count(split), workers):
        found[name] = detections = chosen.kept(detections)
        if detections.classes is not None and not store.converted:
            classes.update(detections.classes.tolist())
            check_one_class(classes, detector.name)
    description = replace(description, warnings=tuple(chosen.warnings()))
    return replace(read_mapping(found), description=description)


def _detections(
    detector: Detector, rows: Iterable[dict], count: int, workers: int | None
) -> Iterator[tuple[str, Detections]]:
    """The name and the detections of each of a dataset's `count` rows."""
    named = ((row["name"], row["image"]) for row in rows)
    photos = iter(lambda: list(islice(named, PATCHES)), [])  # a photo's images have one size
    total = 0
    with (
        running(detector, photos, checked_workers(workers)) as parts,
        tqdm(total=count, desc=detector.name, unit="image", leave=False, disable=None) as progress,
    ):
        for part in parts:
            check_count(detector.name, total := total + sum(map(len, part.values())))
            yield from part.items()
            progress.update(len(part))


def describe_run(
    detector: Detector,
    store: Store,
    split: str | None,
    training_folds: Iterable[int] | None = None,
    *,
    spare_a_fold: bool = False,
) -> Description:
    """What a run would state. With `spare_a_fold`, the default split leaves one to fit boxes on."""
    trained = detector.training_folds
    if store.converted:  # it has no folds. Those of FDDB are stated, as it may hold FDDB's photos
        trained = None if detector.training_photos.custom_source else trained
    elif trained is not None:
        trained = detector.training_photos.folds_in(store, trained)
    if training_folds is not None:
        trained = (*(trained or ()), *checked_folds(training_folds, argument("training_folds")))
    if store.converted:
        split = split or only_split(store.splits, store.folder)
        store.require(split)
        digest, fitted_folds = store.manifest.digest(split), detector.fitted_folds or None
        return Description(detector.name, split, None, trained, digest, fitted_folds=fitted_folds)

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


def probe(
    detector: Detector, rows: Sequence[dict], workers: int | None
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The detections and the uncut faces of each row, in the frame that the function sees.

    Boxes in another format or frame are refused, as `evaluate` would refuse them. Once a wrapper
    has moved them, it no longer could.
    """
    lens = lens_of(detector)
    if lens and lens.camera:
        raise Fddb360Error(
            f"{detector.name} looks through a camera, and the dataset's images have the paper's "
            "lens",
            f"Call through_lens without {argument('camera')}.",
        )
    bare = replace(detector, function=partial(_in_paper_window, lens.flat)) if lens else detector
    found, faces, sizes = dict(_detections(bare, rows, len(rows), workers)), {}, {}
    shape, count = ("outline", OUTLINE_POINTS) if detector.protocol == "tight" else ("polygon", 8)
    for row in rows:
        name, objects = row["name"], row["objects"]
        uncut = compress(objects[shape], np.equal(objects["visible"], 1))
        points = np.reshape([*uncut], (-1, count, 2))
        sizes[name] = row["width"], row["height"]
        if lens:
            window = paper_window(*sizes[name])
            points, sizes[name] = window.to_flat(points), window.size
        faces[name] = bounding_boxes(points)
    run = replace(read_mapping(found), source=detector.name)
    try:
        diagnose(run, plain_truth(faces, sizes), np.arange(len(found)))
    except Fddb360Error as error:  # its own remedy is an argument that only `evaluate` has
        remedy = "Return x, y, width and height in the pixels of the image that the function gets."
        raise Fddb360Error(error.cause, remedy) from None
    return [each.rows for each in found.values()], [*faces.values()]


def _in_paper_window(flat: Detector, frame: np.ndarray) -> Detections:
    return flat(paper_window(len(frame), len(frame)).cut(frame))
