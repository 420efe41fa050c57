"""Running a conversion's tasks: on local threads or processes, or on a Dask cluster."""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager
from functools import partial
from itertools import islice

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.pipeline.shards import one_opencv_thread
from fddb360_datasets.pipeline.tasks import Task
from fddb360_datasets.pools import process_pool
from fddb360_datasets.store.conversion import ShardRecord

Runner = Callable[[Iterable[Task]], Iterable[ShardRecord]]  # the records come in any order

WORTH_PROCESSES = 1000  # photos × views; a smaller job ends before processes repay their start
_GO_ON = "Finished shards are kept: run it again to go on."


@contextmanager
def local_runner(workers: int, work: int, in_memory: bool) -> Iterator[Runner]:
    """Processes for a large job, since moving labels holds the GIL; threads for a small one.

    Args:
        work: The photos × the views.
        in_memory: Whether a file is on fsspec's `memory://`, which other processes cannot see.
    """
    if workers == 1:
        yield partial(map, Task.run)
    elif in_memory or work < WORTH_PROCESSES:
        with one_opencv_thread(), ThreadPoolExecutor(workers) as threads:
            yield partial(_run, threads, lambda: workers)
    else:
        try:
            with process_pool(workers) as processes:
                yield partial(_run, processes, lambda: 2 * workers)
        except BrokenExecutor as error:
            raise Fddb360Error(
                f"a worker crashed or was killed. If memory ran out, lower {argument('workers')}. "
                f"{_GO_ON}"
            ) from error


@contextmanager
def dask_runner(address: str) -> Iterator[Runner]:
    """A client of the scheduler. Dask itself runs a task again if its worker is lost."""
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise Fddb360Error(
            f"{argument('scheduler')} needs Dask. Run `pip install 'fddb360-datasets[dask]'`."
        ) from error
    if not isinstance(address, str) or not address.strip():  # else Dask would start a cluster
        raise Fddb360Error(
            f"{argument('scheduler')} takes an address like tcp://HOST:8786, not {address!r:.80}."
        )
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Fddb360Error(f"cannot reach a Dask scheduler at {address}: {error}") from error

    def room() -> int:
        """Asked anew after each task, since a cluster may grow."""
        try:
            return 2 * sum(client.nthreads().values()) + 8
        except OSError as error:
            raise CancelledError from error

    with client:
        if not client.nthreads():
            print(f"{address} has no workers yet; the tasks will wait.", file=sys.stderr)
        try:
            yield partial(_run, client.get_executor(pure=False), room)
        except KilledWorker as error:
            raise Fddb360Error(
                f"one shard killed several workers, which may lack memory. {_GO_ON}"
            ) from error
        except CancelledError as error:
            raise Fddb360Error(f"the scheduler at {address} was lost. {_GO_ON}") from error


def _run(pool: Executor, room: Callable[[], int], tasks: Iterable[Task]) -> Iterator[ShardRecord]:
    """Keeps `room()` tasks submitted, so that the labels of the others are not yet copied."""
    pending: set[Future[ShardRecord]] = set()
    most, rest = room(), iter(tasks)
    while True:
        pending |= {pool.submit(task.run) for task in islice(rest, max(most - len(pending), 0))}
        if not pending:
            return
        done, pending = wait(pending, timeout=5, return_when=FIRST_COMPLETED)
        yield from (future.result() for future in done)
        most = room()
