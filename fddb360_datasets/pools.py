"""Ordered work on a pool, with a bound on what is in memory; and a pool of processes."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TypeVar

from fddb360_datasets.checks import checked_workers

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

# The workers share the cores, so the libraries inside each must not start a thread for every core.
THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def map_ahead(
    pool: Executor, work: Callable[[Item], Outcome], items: Iterable[Item], ahead: int
) -> Iterator[Outcome]:
    """As `pool.map`, which would start every item at once, but only `ahead` of the reader."""
    pending: deque[Future[Outcome]] = deque()
    for item in items:
        pending.append(pool.submit(work, item))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


@contextmanager
def process_pool(workers: int, setup: Callable[[], None] | None = None) -> Iterator[Executor]:
    """Processes that end with the block, or with this process if it is killed.

    Each first calls `setup`. They need no `fork` and no `__main__` guard.
    """
    import loky

    threads = str(max(checked_workers() // workers, 1))
    environment = {name: os.environ.get(name, threads) for name in THREAD_COUNTS}
    lifeline, held_end = loky.backend.get_context().Pipe(duplex=False)
    pool = loky.ProcessPoolExecutor(
        workers, initializer=_start_worker, initargs=(lifeline, setup), env=environment
    )
    with lifeline, held_end:
        try:
            yield pool
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise
        pool.shutdown()


def _start_worker(lifeline: "Connection", setup: Callable[[], None] | None) -> None:
    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=exit_with_parent, daemon=True).start()
    if setup:
        setup()
