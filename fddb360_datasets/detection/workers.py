"""Running a detector on many images, here or in processes that each hold a copy of it."""

import os
import pickle
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from io import BytesIO
from itertools import islice
from multiprocessing.connection import Connection

import loky
import numpy as np
from loky.backend import get_context, reduction
from PIL import Image
from tqdm import tqdm

from fddb360_datasets import limits
from fddb360_datasets.checks import checked_workers
from fddb360_datasets.detection.detector import Detector, UnusableOutputError, explained
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.arrays import Detections, check_one_class
from fddb360_datasets.pools import map_ahead
from fddb360_datasets.store.splits import PATCHES

# The workers share the cores, so the libraries inside each must not start a thread for every core.
THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)

Jpegs = Sequence[tuple[str, bytes]]  # images' names and files

_pickled_detector = b""  # set in each worker


def find_faces(
    detector: Detector, rows: Iterable[dict], count: int, workers: int | None
) -> dict[str, np.ndarray]:
    """Each image's name -> N × 5 detections, for a dataset's `count` rows. They have one class."""
    named = ((row["name"], row["image"]) for row in rows)
    photos = iter(lambda: list(islice(named, PATCHES)), [])  # a photo's images have one size
    faces, classes, total = {}, set[object](), 0
    with (
        _running(detector, photos, checked_workers(workers)) as parts,
        tqdm(total=count, desc=detector.name, unit="image", leave=False, disable=None) as progress,
    ):
        for part in parts:
            for name, found in part.items():
                faces[name] = found.rows
                total += len(found)
                classes.update(() if found.classes is None else found.classes.tolist())
            check_one_class(classes, detector.name)
            if total > limits.DETECTIONS:
                raise Fddb360Error(
                    f"{detector.name} passed the limit of {limits.DETECTIONS:,} detections after "
                    f"{len(faces):,} images. Keep only each image's best few hundred."
                )
            progress.update(len(part))
    return faces


def decoded(jpeg: bytes) -> np.ndarray:
    return np.array(Image.open(BytesIO(jpeg)).convert("RGB"))


@contextmanager
def _running(
    detector: Detector, tasks: Iterable[Jpegs], workers: int
) -> Iterator[Iterable[dict[str, Detections]]]:
    if workers == 1:
        yield (_detect_in(detector, jpegs) for jpegs in tasks)
        return
    try:
        pickled = bytes(reduction.dumps(detector))
    except Exception as error:  # each library's objects refuse in their own way
        raise Fddb360Error(
            f"{detector.name} cannot be sent to other processes ({error}). "
            f"Use {argument('workers', 1)}."
        ) from error
    try:
        with worker_pool(workers, pickled) as pool:
            yield map_ahead(pool, _detect_in_worker, tasks, 4 * workers)
    except loky.BrokenProcessPool as error:
        raise Fddb360Error(
            f"a process running {detector.name} crashed or was killed, and nothing was written. "
            f"If memory ran out, try {argument('workers', 1)}."
        ) from error


def _detect_in(detector: Detector, jpegs: Jpegs) -> dict[str, Detections]:
    found = {}
    for name, jpeg in jpegs:
        try:
            found[name] = detector(decoded(jpeg))
        except UnusableOutputError as error:
            raise Fddb360Error(
                f"{detector.name} gave unusable output for {name}: {error}"
            ) from None
        except (Exception, SystemExit) as error:
            raise Fddb360Error(f"{detector.name} failed on {name}: {explained(error)}") from error
    return found


def _detect_in_worker(jpegs: Jpegs) -> dict[str, Detections]:
    return _detect_in(_workers_detector(), jpegs)


@cache
def _workers_detector() -> Detector:
    """Loaded by the first task, since an error in an initializer never reaches the parent."""
    return pickle.loads(_pickled_detector)


@contextmanager
def worker_pool(workers: int, pickled_detector: bytes = b"") -> Iterator[loky.ProcessPoolExecutor]:
    """Processes that end with the block, or with this process if it is killed."""
    threads = str(max(checked_workers() // workers, 1))
    environment = {name: os.environ.get(name, threads) for name in THREAD_COUNTS}
    lifeline, held_end = get_context().Pipe(duplex=False)
    pool = loky.ProcessPoolExecutor(
        workers, initializer=_start_worker, initargs=(lifeline, pickled_detector), env=environment
    )
    with lifeline, held_end:
        try:
            yield pool
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise
        pool.shutdown()


def _start_worker(lifeline: Connection, pickled_detector: bytes) -> None:
    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    global _pickled_detector
    _pickled_detector = pickled_detector
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=exit_with_parent, daemon=True).start()
