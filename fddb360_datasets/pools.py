"""One ordered map, on threads, processes or a Dask cluster, with a bound on what is in memory.

Each `on_…` function is a context manager. It gives a function that is called as `map` is.
"""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from fddb360_datasets.checks import checked_workers
from fddb360_datasets.errors import Fddb360Error, argument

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
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


class WorkerLostError(Fddb360Error):
    """A process or a cluster ended before its work did."""


def map_ahead(
    pool: futures.Executor, work: Callable[[Item], Outcome], items: Iterable[Item], ahead: int
) -> Iterator[Outcome]:
    """As `pool.map`, which would start every item at once, but only `ahead` of the reader."""
    pending: deque[futures.Future[Outcome]] = deque()
    for item in items:
        pending.append(pool.submit(work, item))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def map_busily(
    pool: futures.Executor,
    work: Callable[[Item], Outcome],
    items: Iterable[Item],
    at_once: Callable[[], int],
) -> Iterator[Outcome]:
    """As `map_ahead`, for small outcomes: they wait for a slow item, and the workers go on.

    `at_once` says how many items may be unfinished. It is asked often, since a pool may grow.
    """
    pending: deque[futures.Future[Outcome]] = deque()
    running: set[futures.Future[Outcome]] = set()
    rest = iter(items)
    while True:
        for item in islice(rest, max(at_once() - len(running), 0)):
            pending.append(pool.submit(work, item))
            running.add(pending[-1])
        if not pending:
            return
        running = futures.wait(running, 5, futures.FIRST_COMPLETED).not_done
        while pending and pending[0] not in running:
            yield pending.popleft().result()


@contextmanager
def on_threads(workers: int, ahead: int) -> Iterator[Map]:
    """For work that releases the GIL. One worker is the caller's own thread."""
    pool = futures.ThreadPoolExecutor(workers)
    try:
        yield map if workers == 1 else partial(map_ahead, pool, ahead=ahead)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def on_processes(
    workers: int, ahead: int, setup: Callable[[], None] | None = None
) -> Iterator[Map]:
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

    def mapped(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        try:
            yield from map_ahead(pool, work, items, ahead)
        except futures.BrokenExecutor as error:
            raise WorkerLostError(
                "a worker crashed or was killed", f"If memory ran out, lower {argument('workers')}."
            ) from error

    with lifeline, held_end:
        try:
            yield mapped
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


@contextmanager
def on_cluster(address: str) -> Iterator[Map]:
    """A Dask scheduler's workers, for small outcomes. Dask runs a lost worker's items again."""
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise Fddb360Error(
            f"{argument('scheduler')} needs Dask", "Run `pip install 'fddb360-datasets[dask]'`."
        ) from error
    if not isinstance(address, str) or not address.strip():  # else Dask would start a cluster
        raise Fddb360Error(
            f"{argument('scheduler')} takes an address like tcp://HOST:8786, not {address!r:.80}"
        )
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Fddb360Error(f"cannot reach a Dask scheduler at {address}: {error}") from error

    def at_once() -> int:
        """Enough to keep every thread busy, in a cluster that may grow."""
        try:
            return 2 * sum(client.nthreads().values()) + 8
        except OSError as error:
            raise futures.CancelledError from error

    def mapped(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        try:
            yield from map_busily(client.get_executor(pure=False), work, items, at_once)
        except KilledWorker as error:
            raise WorkerLostError(
                "one task killed several workers, which may lack memory"
            ) from error
        except futures.CancelledError as error:
            raise WorkerLostError(f"the scheduler at {address} was lost") from error

    with client:
        if not client.nthreads():
            print(f"{address} has no workers yet; the tasks will wait.", file=sys.stderr)
        yield mapped
