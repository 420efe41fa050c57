"""Planning a dataset's files, and making them. The source, recipe and columns are arguments."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import cv2
import pyarrow as pa
from tqdm import tqdm

from fddb360_datasets.objects import Frame, Sample
from fddb360_datasets.pools import map_ahead
from fddb360_datasets.store.parquet import write_shard
from fddb360_datasets.synthesis.recipe import Recipe

Row = dict[str, Any]
Group = Sequence[Sample]  # what one call of a recipe takes
Mapper = Callable[[Callable[[Group], list[Row]], Iterable[Group]], Iterable[list[Row]]]


@dataclass(frozen=True)
class Job:
    """How samples become stored rows. It can be pickled."""

    recipe: Recipe
    seed: int
    schema: pa.Schema
    to_rows: Callable[[Group, list[Frame]], list[Row]]

    def rows(self, group: Group) -> list[Row]:
        return self.to_rows(group, self.recipe(group, self.seed))


@dataclass(frozen=True)
class Shard:
    """The samples that make one file, all of one split. It can be pickled."""

    split: str
    groups: Sequence[Group]


def plan_shards(groups: Iterable[Group]) -> list[Shard]:
    """One shard for each split, with its groups in the order given."""
    splits: dict[str, list[Group]] = {}
    for group in groups:
        splits.setdefault(group[0].split, []).append(group)
    return [Shard(split, members) for split, members in splits.items()]


def make_shard(job: Job, shard: Shard, file: IO[bytes], mapper: Mapper = map) -> None:
    """Write one shard. Its bytes depend on `job` and `shard` alone; `mapper` must keep order."""
    rows = chain.from_iterable(mapper(job.rows, shard.groups))
    write_shard(file, job.schema, rows)


def make_shards(
    job: Job, shards: Sequence[Shard], draft: Path, workers: int
) -> Generator[Shard, None, None]:
    """Write each shard to `draft` in turn, and yield it so that the caller can move the file."""
    photos = sum(len(group) for shard in shards for group in shard.groups)
    try:
        with _on_threads(workers, photos) as mapper:
            for shard in shards:
                with draft.open("wb") as file:
                    make_shard(job, shard, file, mapper)
                yield shard
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _on_threads(workers: int, photos: int) -> Iterator[Mapper]:
    """A mapper that shows progress, and whose workers run only a little ahead of the writer.

    The recipes' kernels release the GIL, and threads need no `fork`, no `__main__` guard and no
    second copy of the libraries, and cannot outlive the build.
    """

    def mapper(work: Callable[[Group], list[Row]], groups: Iterable[Group]) -> Iterator[list[Row]]:
        groups = list(groups)
        rest = iter(groups)
        made: Iterable[list[Row]] = map(work, rest)
        if workers > 1:
            first = pool.map(work, islice(rest, 1))  # one thread alone compiles the kernels
            made = chain(first, map_ahead(pool, work, rest, ahead=16 + workers))
        for group, rows in zip(groups, made, strict=True):
            progress.update(len(group))
            yield rows

    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # its own pool would only compete with ours
    pool = ThreadPoolExecutor(workers)
    try:
        with tqdm(desc="Building", total=photos, unit="photo") as progress:
            yield mapper
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(opencv_threads)
