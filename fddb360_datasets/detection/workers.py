"""Running a detector on many images, here or in processes that each hold a copy of it."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

import numpy as np
from loky.backend import reduction

from fddb360_datasets.detection.detector import Detector, UnusableOutputError, explained
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.detections.arrays import Detections
from fddb360_datasets.pools import on_processes
from fddb360_datasets.store.labels import decoded

Images = Sequence[tuple[str, bytes | np.ndarray]]  # names, with JPEG files or pixels

_pickled_detector = b""  # set in each worker


@contextmanager
def running(
    detector: Detector, tasks: Iterable[Images], workers: int, ahead: int = 4
) -> Iterator[Iterable[dict[str, Detections]]]:
    """Each task's detections, in order. A worker has at most `ahead` tasks waiting."""
    if workers == 1:
        yield (_detect_in(detector, images) for images in tasks)
        return
    try:
        pickled = bytes(reduction.dumps(detector))
    except Exception as error:  # each library's objects refuse in their own way
        raise Fddb360Error(
            f"{detector.name} cannot be sent to other processes ({error})",
            f"Use {argument('workers', 1)}.",
        ) from error
    with on_processes(workers, ahead * workers, setup=partial(_hold, pickled)) as mapped:
        yield mapped(_detect_in_worker, tasks)


def _detect_in(detector: Detector, images: Images) -> dict[str, Detections]:
    found = {}
    for name, image in images:
        try:  # a function may draw on its image, so it gets a copy
            found[name] = detector(decoded(image) if isinstance(image, bytes) else image.copy())
        except UnusableOutputError as error:
            raise Fddb360Error(
                f"{detector.name} gave unusable output for {name}: {error}"
            ) from None
        except (Exception, SystemExit) as error:
            raise Fddb360Error(f"{detector.name} failed on {name}: {explained(error)}") from error
    return found


def _detect_in_worker(images: Images) -> dict[str, Detections]:
    return _detect_in(_workers_detector(), images)


@cache
def _workers_detector() -> Detector:
    """Loaded by the first task, since an error in an initializer never reaches the parent."""
    return pickle.loads(_pickled_detector)


def _hold(pickled_detector: bytes) -> None:
    global _pickled_detector
    _pickled_detector = pickled_detector
