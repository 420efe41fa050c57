"""Planning a dataset's files, and making them. The source, recipe and columns are arguments."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
import pyarrow as pa
from tqdm import tqdm

from fddb360_datasets.geometry.objects import Sample
from fddb360_datasets.pools import map_ahead
from fddb360_datasets.recipes.recipe import Recipe, encode_jpeg
from fddb360_datasets.store.parquet import write_shard
from fddb360_datasets.store.schema import file_stem

Row = dict[str, Any]
Group = Sequence[Sample]  # what one call of a recipe takes
Work = Callable[[Group], Iterable[Row]]
Mapper = Callable[[Work, Iterable[Group]], Iterable[Iterable[Row]]]


def image_columns(image_id: int, name: str, pixels: np.ndarray) -> Row:
    """The columns that begin a row in every stored format."""
    return {
        "image_id": image_id,
        "name": name,
        "image": {"bytes": encode_jpeg(pixels), "path": f"{file_stem(name)}.jpg"},
        "width": pixels.shape[1],
        "height": pixels.shape[0],
    }


@dataclass(frozen=True)
class Job:
    """How samples become stored rows. It can be pickled."""

    recipe: Recipe
    seed: int
    schema: pa.Schema
    to_rows: Callable[[Group, Iterable[Any]], Iterable[Row]]  # takes the recipe's frames

    def rows(self, group: Group) -> Iterable[Row]:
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

    def mapper(work: Work, groups: Iterable[Group]) -> Iterator[Iterable[Row]]:
        groups = list(groups)
        rest = iter(groups)
        made: Iterable[Iterable[Row]] = map(work, rest)
        if workers > 1:
            first = pool.map(work, islice(rest, 1))  # one thread alone compiles the kernels
            made = chain(first, map_ahead(pool, work, rest, ahead=16 + workers))
        for group, rows in zip(groups, made, strict=True):
            progress.update(len(group))
            yield rows

    pool = ThreadPoolExecutor(workers)
    with one_opencv_thread(), tqdm(desc="Building", total=photos, unit="photo") as progress:
        try:
            yield mapper
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def one_opencv_thread() -> Iterator[None]:
    """OpenCV's own pool would only compete with our workers."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)
