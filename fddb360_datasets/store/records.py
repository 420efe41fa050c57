"""What the manifests of both stored formats have in common."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar

MANIFEST = "manifest.json"
FORMAT = "fddb360"

Part = str | Iterable[int]  # a split's name; or, in format 1, fold numbers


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

    protocols: ClassVar[tuple[str, ...]]  # the first is the default

    @property
    @abstractmethod
    def label(self) -> str:
        """What people should call the dataset."""

    @abstractmethod
    def records(self, part: Part | None = None) -> Sequence[FileRecord]:
        """The files of a split or of some folds; by default all."""

    @abstractmethod
    def repair_advice(self, folder: Path) -> str:
        """A sentence that says how to make damaged files again."""

    @property
    def files(self) -> list[str]:
        """The shards, relative to the dataset's folder."""
        return [record.file for record in self.records()]

    def digest(self, part: Part | None = None) -> str:
        """Stands for the pixels and labels of a split or of some folds; by default of all."""
        records = self.records(part if part is None or isinstance(part, str) else sorted(part))
        return short_hash([[record.image_digest, record.annotation_digest] for record in records])

    def to_json(self) -> str:
        """The text of manifest.json."""
        fields = {"format": FORMAT, "label": self.label, **asdict(self)}
        fields = json.loads(json.dumps(fields))
        return json.dumps({**fields, "checksum": short_hash(fields)}, indent=2) + "\n"


def short_hash(value: object) -> str:
    """Sixteen hex digits that stand for JSON data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
