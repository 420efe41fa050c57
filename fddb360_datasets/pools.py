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
from itertools import chain, islice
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
    pool: futures.Executor,
    work: Callable[[Item], Outcome],
    items: Iterable[Item],
    ahead: int | Callable[[], int],
) -> Iterator[Outcome]:
    """As `pool.map`, which would start every item at once, but only `ahead` of the reader.

    If `ahead` is a function, it is asked again after each item and every few seconds.
    """
    pending: deque[futures.Future[Outcome]] = deque()
    rest = iter(items)
    while True:
        room = 1 + (ahead() if callable(ahead) else ahead) - len(pending)
        pending.extend(pool.submit(work, item) for item in islice(rest, max(room, 0)))
        if not pending:
            return
        if not callable(ahead) or futures.wait([pending[0]], timeout=5).done:
            yield pending.popleft().result()


def in_batches(mapped: Map, size: int) -> Map:
    """The same map, for items that are too small to be a task each."""

    def batched(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        rest = iter(items)
        batches = iter(lambda: list(islice(rest, size)), [])
        return chain.from_iterable(mapped(partial(_map_batch, work), batches))

    return batched


def _map_batch(work: Callable[[Item], Outcome], batch: list[Item]) -> list[Outcome]:
    return [work(item) for item in batch]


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
    """The workers of a Dask scheduler. Dask itself runs an item again if its worker is lost."""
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

    def ahead() -> int:
        """Enough to keep every thread busy, in a cluster that may grow."""
        try:
            return 2 * sum(client.nthreads().values()) + 8
        except OSError as error:
            raise futures.CancelledError from error

    def mapped(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        try:
            yield from map_ahead(client.get_executor(pure=False), work, items, ahead)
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
