"""The builder that Hugging Face `datasets` gets for the bare name "fddb360"."""

import copy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
from datasets.fingerprint import Hasher
from datasets.packaged_modules.parquet import parquet
from datasets.table import InMemoryTable, MemoryMappedTable, concat_tables
from filelock import FileLock

from fddb360_datasets.builders.catalog import (
    Splits,
    checked_source,
    current_store,
    named_splits,
    offered_splits,
    split_sizes,
    store_with,
)
from fddb360_datasets.cards.facts import HOMEPAGE, citation, summary
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import replacing
from fddb360_datasets.store.manifest import DATASET_VERSION
from fddb360_datasets.store.reading import Store
from fddb360_datasets.store.schema import ARROW_SCHEMA, CATEGORIES
from fddb360_datasets.store.splits import CONFIGS

Part = tuple[str, int, int]  # a split's name, and the range of its rows


def features() -> datasets.Features:
    columns = datasets.Features.from_arrow_schema(ARROW_SCHEMA)
    columns["image"] = datasets.Image()
    columns["objects"]["category"] = datasets.Sequence(datasets.ClassLabel(names=list(CATEGORIES)))
    return columns


def check_version(argument: str, wanted: object) -> None:
    """Refuse any version but the one that is served."""
    if wanted is not None and str(wanted) not in ("main", DATASET_VERSION):
        raise Fddb360Error(
            f"fddb360 has no {argument} {str(wanted)!r}; this release serves {DATASET_VERSION}",
            f"Pass {argument}={DATASET_VERSION!r}, or leave it out.",
        )


class Fddb360(parquet.Parquet):
    """Serves every split from one cached copy of each fold, building the folds that are missing.

    `data_dir` is FDDB. Streaming, and options that change the rows (`columns`, `filters`,
    `features`), go to the stock Parquet builder, once the files have been checked.
    """

    BUILDER_CONFIGS = [  # noqa: RUF012
        parquet.ParquetConfig(name=name, version=datasets.Version(DATASET_VERSION))
        for name in CONFIGS
    ]
    DEFAULT_CONFIG_NAME = "default"

    def __init__(
        self,
        *,
        config_name: str | None = None,
        data_dir: str | Path | None = None,
        data_files: object = None,
        **options: Any,
    ) -> None:
        if data_files is not None:
            raise Fddb360Error("fddb360 takes no data_files", "Choose folds with split=.")
        check_version("version", options.get("version"))
        store = current_store()
        self.manifest = store.manifest if store else None
        self.splits = offered_splits(self.manifest, config_name or "default")
        self.source = None if data_dir is None else checked_source(str(data_dir))
        self.options = options
        self.preparation: dict[str, Any] = {}
        # `datasets` 3 takes any other module for a script, and writes a lock file beside it.
        self.__module__ = parquet.Parquet.__module__
        super().__init__(config_name=config_name, **options)

    def _info(self) -> datasets.DatasetInfo:
        splits = datasets.SplitDict()
        for name, size in split_sizes(self.manifest, self.splits).items():
            splits.add(datasets.SplitInfo(name, num_examples=size))
        columns = self.config.features or features()
        if unknown := [key for key in self.config.columns or () if key not in columns]:
            raise Fddb360Error(
                f"fddb360 has no column {unknown[0]!r}", f"Use {', '.join(columns)}."
            )
        return datasets.DatasetInfo(
            description=summary(self.manifest),
            citation=citation(),
            homepage=HOMEPAGE,
            features=datasets.Features(
                {key: columns[key] for key in self.config.columns or columns}
            ),
            splits=splits,
        )

    def download_and_prepare(self, output_dir: str | None = None, **options: Any) -> None:
        self.preparation = options
        if output_dir is not None:
            self._stock(self.splits).download_and_prepare(output_dir, **options)
        # `load_dataset` always gives this option. It names its split later, so the work waits.
        elif "verification_mode" not in options:
            self.as_dataset()

    def as_dataset(self, split: Any = None, in_memory: bool = False, **_: Any) -> Any:
        if split is None:
            split = {name: name for name in self.splits}
        if isinstance(split, dict):
            return datasets.DatasetDict(
                {key: self.as_dataset(each, in_memory) for key, each in split.items()}
            )
        if isinstance(split, list | tuple):
            return type(split)(self.as_dataset(each, in_memory) for each in split)
        instruction, parts = self._parse(split)
        wanted = {name: self.splits[name] for name, _, _ in parts}
        if self.config.columns or self.config.features or self.config.filters is not None:
            stock = self._stock(wanted)
            stock.download_and_prepare(**self.preparation)
            return stock.as_dataset(instruction, in_memory=in_memory)

        store = self._store_with(wanted)
        tables = [
            self._table(store, wanted[name], in_memory).slice(start, max(stop - start, 0))
            for name, start, stop in parts
        ]
        hashes = [record.sha256 for folds in wanted.values() for record in store.records(folds)]
        return datasets.Dataset(
            concat_tables(tables),
            info=self.info,
            split=datasets.Split(str(instruction)),
            fingerprint=Hasher.hash([hashes, parts]),
        )

    def as_streaming_dataset(self, split: Any = None, base_path: str | None = None) -> Any:
        if split is None:
            return self._stock(self.splits).as_streaming_dataset()
        if isinstance(split, dict | list | tuple):
            raise Fddb360Error("a stream takes one split", "Join several as in fold_1+fold_2.")
        streams = [self._stream(*part) for part in self._parse(split)[1]]
        if len(streams) == 1:
            return streams[0]
        return datasets.concatenate_datasets(streams, info=streams[0].info)

    def _stream(self, name: str, start: int, stop: int) -> datasets.IterableDataset:
        splits, options = {name: self.splits[name]}, {}
        if stop - start < self.info.splits[name].num_examples:
            if self.config.filters is not None:
                raise Fddb360Error(
                    "a filtered stream cannot be sliced", "Filter on image_id instead."
                )
            # By id, because `skip` and `take` are shared out among a DataLoader's workers.
            ids = self._store_with(splits).annotations(splits[name])["image_id"].to_pylist()
            first, last = (ids[start], ids[stop - 1]) if start < stop else (0, -1)
            options["filters"] = [("image_id", ">=", first), ("image_id", "<=", last)]
        return self._stock(splits, **options).as_streaming_dataset(name)

    def _parse(self, split: Any) -> tuple[datasets.ReadInstruction, list[Part]]:
        """Read a split such as `fold_1[:10%]+fold_2`, before anything is built for it."""
        sizes = {name: info.num_examples for name, info in self.info.splits.items()}
        if not isinstance(split, datasets.ReadInstruction):
            names = named_splits(str(split), self.config.name, self.splits)
            spec = "+".join(names) if str(split) == "all" else str(split)
            split = datasets.ReadInstruction.from_spec(spec)
        return split, [(part.splitname, part.from_, part.to) for part in split.to_absolute(sizes)]

    def _store_with(self, splits: Splits) -> Store:
        store = store_with([fold for folds in splits.values() for fold in folds], self.source)
        sizes = split_sizes(store.manifest, splits)
        if any(size != self.info.splits[name].num_examples for name, size in sizes.items()):
            raise Fddb360Error(
                f"{store.folder} was rebuilt since this builder was made", "Load it anew."
            )
        self.info.description = summary(store.manifest)
        return store

    def _table(self, store: Store, folds: tuple[int, ...], in_memory: bool) -> Any:
        root = self.options.get("cache_dir") or datasets.config.HF_DATASETS_CACHE
        cache = Path(root).expanduser().absolute() / "fddb360" / "folds"
        refresh = self.preparation.get("download_mode") not in (
            None,
            datasets.DownloadMode.REUSE_DATASET_IF_EXISTS,
        )
        kind = InMemoryTable if in_memory else MemoryMappedTable
        with ThreadPoolExecutor(2) as pool:
            files = list(pool.map(lambda f: _cached_fold(store, f, cache, refresh=refresh), folds))
        return concat_tables([kind.from_file(str(file)) for file in files])

    def _stock(self, splits: Splits, **more: Any) -> parquet.Parquet:
        """The stock Parquet builder for these splits' files, after checking them."""
        store = self._store_with(splits)
        files = {
            name: datasets.data_files.DataFilesList(
                [store.checked_file(fold).as_posix() for fold in folds],
                origin_metadata=[(record.sha256,) for record in store.records(folds)],
            )
            for name, folds in splits.items()
        }
        info = copy.deepcopy(self.info)
        info.splits = None  # filters may change the counts
        options = {**self.options, **more, "info": info, "config_name": self.config.name}
        options["hash"] = store.manifest.digest()
        return parquet.Parquet(data_files=datasets.data_files.DataFilesDict(files), **options)


def _cached_fold(store: Store, fold: int, cache: Path, *, refresh: bool) -> Path:
    """The fold as an Arrow file, which `datasets` can map into memory. All configs share it.

    Its name holds the Parquet file's hash, so it is never stale.
    """
    (record,) = store.records([fold])
    target, images = cache / f"fold_{fold}-{record.sha256[:16]}.arrow", record.images
    if refresh or _rows_in(target) != images:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if refresh or _rows_in(target) != images:
                with (
                    pq.ParquetFile(store.checked_file(fold)) as reader,
                    replacing(target) as draft,
                    pa.ipc.new_stream(str(draft), reader.schema_arrow) as writer,
                ):
                    for batch in reader.iter_batches(batch_size=1000):
                        writer.write_batch(batch)
    return target


def _rows_in(arrow: Path) -> int:
    """The number of rows in an Arrow file, or 0 if it is absent or unreadable."""
    try:
        with pa.memory_map(str(arrow)) as file:
            return sum(map(len, pa.ipc.open_stream(file)))
    except (OSError, pa.ArrowInvalid):
        return 0
