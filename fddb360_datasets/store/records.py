"""The interface of a manifest, and of its record of one file. Each stored format fills it in."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

import pyarrow as pa

from fddb360_datasets.files import sha256_of
from fddb360_datasets.store.parquet import batches, digest_of, opened

MANIFEST = "manifest.json"
DATA = "data"
FORMAT = "fddb360"

Part = str | Iterable[int]  # a split's name; or, in a built dataset, fold numbers


@dataclass(frozen=True)
class FileRecord:
    """One Parquet file, with its digests and counts."""

    file: str  # relative to the dataset's folder
    size: int
    sha256: str
    image_digest: str
    annotation_digest: str
    photos: int
    images: int


@dataclass(frozen=True)
class BaseManifest(ABC):
    """What a dataset holds. docs/format.md explains the fields."""

    format_version: int
    dataset_version: str
    seed: int

    command: ClassVar[str]  # that makes such a dataset
    file_pattern: ClassVar[re.Pattern[str]]  # of its Parquet files; the first group is the split
    protocols: ClassVar[tuple[str, ...]]  # the first is the default

    @property
    @abstractmethod
    def label(self) -> str:
        """What people should call the dataset."""

    @property
    @abstractmethod
    def schema(self) -> pa.Schema:
        """Its columns."""

    @abstractmethod
    def records(self, part: Part | None = None) -> Sequence[FileRecord]:
        """The files of a split or of some folds; by default all."""

    @abstractmethod
    def _counts(self, flat: pa.Table) -> dict[str, Any]:
        """The counts in a record, from the file's flattened annotations."""

    @property
    def annotation_schema(self) -> pa.Schema:
        """Every column but `image`."""
        return self.schema.remove(self.schema.get_field_index("image"))

    @property
    def files(self) -> list[str]:
        """The Parquet files, relative to the dataset's folder."""
        return [record.file for record in self.records()]

    @property
    def splits(self) -> dict[str, int]:
        """Each split's number of images. A built dataset's splits are its folds."""
        images: dict[str, int] = {}
        for record in self.records():
            split = split_of(record.file)
            images[split] = images.get(split, 0) + record.images
        return images

    def digest(self, part: Part | None = None) -> str:
        """Stands for the pixels and labels of a split or of some folds; by default of all."""
        records = self.records(part if part is None or isinstance(part, str) else sorted(part))
        return short_hash([[record.image_digest, record.annotation_digest] for record in records])

    def misses_pins(self, record: FileRecord) -> bool:
        """Whether digests are pinned for this file, and it has others."""
        return False

    def measure(self, path: Path) -> tuple[dict[str, Any], pa.Table]:
        """Read a whole file. Return its record's digests and counts, and its flat annotations."""
        annotations, rest = self.annotation_schema, []

        def images() -> Iterator[pa.RecordBatch]:
            """One pass serves both digests, since the file may be remote."""
            with opened(path, self.schema) as file:
                for batch in batches(file):
                    rest.append(batch.select(annotations.names))
                    yield batch.select(["image"])

        measured = {
            "image_digest": digest_of(images()),
            "annotation_digest": digest_of(rest),
            "size": path.stat().st_size,
            "sha256": sha256_of(path),
        }
        flat = pa.Table.from_batches(rest, annotations).flatten()
        return measured | {"images": len(flat)} | self._counts(flat), flat

    def to_json(self) -> str:
        """The text of manifest.json."""
        fields = as_json({"format": FORMAT, "label": self.label, **asdict(self)})
        return json.dumps({**fields, "checksum": short_hash(fields)}, indent=2) + "\n"

    @classmethod
    def files_in(cls, folder: Path) -> list[str]:
        """The files in a dataset's folder that are named as this format names its own."""
        names = sorted(path.name for path in (folder / DATA).glob("*.parquet"))
        return [f"{DATA}/{name}" for name in names if cls.file_pattern.fullmatch(name)]


def split_of(file: str) -> str:
    """The split that a Parquet file belongs to."""
    return PurePosixPath(file).name.partition("-")[0]


def short_hash(value: object) -> str:
    """Sixteen hex digits that stand for JSON data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def as_json(value: Any) -> Any:
    """The value as it will be read back: with lists for tuples, and text for keys."""
    return json.loads(json.dumps(value))
