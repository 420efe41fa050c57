"""Worker processes that each hold one detector. A user's function need not be thread-safe."""

import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from io import BytesIO
from multiprocessing.connection import Connection

import loky
import numpy as np
from loky.backend import get_context
from PIL import Image

from fddb360_datasets.baselines.detectors import load_detector, run_detector

# The workers share the cores, so the libraries inside each must not start a thread for every core.
THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)

_loaded = cache(load_detector)


@contextmanager
def worker_pool(workers: int) -> Iterator[loky.ProcessPoolExecutor]:
    """Processes that end with the block, or with this process if it is killed."""
    threads = str(max(loky.cpu_count() // workers, 1))
    environment = {name: os.environ.get(name, threads) for name in THREAD_COUNTS}
    lifeline, held_end = get_context().Pipe(duplex=False)
    pool = loky.ProcessPoolExecutor(
        workers, initializer=_follow_parent, initargs=(lifeline,), env=environment
    )
    with lifeline, held_end:
        try:
            yield pool
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise
        pool.shutdown()


def _follow_parent(lifeline: Connection) -> None:
    def leave_when_it_closes() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=leave_when_it_closes, daemon=True).start()


def introduce(
    spec: str, model: str | None, custom_source: str | None
) -> tuple[str, tuple[int, ...] | None]:
    """The detector's name, and the folds of this source (None for FDDB) that it was trained on."""
    detector = _loaded(spec, model)
    if detector.training_folds and detector.custom_source != custom_source:
        return detector.name, ()
    return detector.name, detector.training_folds


def detect_in(
    spec: str, model: str | None, jpegs: Sequence[tuple[str, bytes]]
) -> dict[str, np.ndarray]:
    return {name: run_detector(_loaded(spec, model), decoded(jpeg), name) for name, jpeg in jpegs}


def decoded(jpeg: bytes) -> np.ndarray:
    return np.array(Image.open(BytesIO(jpeg)).convert("RGB"))
