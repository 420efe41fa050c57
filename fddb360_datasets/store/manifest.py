"""manifest.json: what a built dataset holds, and what it was made from."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from fddb360_datasets.checks import check_format_version
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.store.splits import CONFIGS, fold_number

MANIFEST = "manifest.json"
FORMAT = "fddb360"
FORMAT_VERSION = 1  # of the folder's layout and schema
DATASET_VERSION = "1.0.0"  # of the pixels and boxes
FOLD_FILE = re.compile(r"(fold_(?:[1-9]|10))-[0-9a-f]{16}\.parquet")


@dataclass(frozen=True)
class FoldRecord:
    """One fold's file, digests and counts."""

    file: str  # relative to the dataset's folder
    size: int
    sha256: str
    image_digest: str
    annotation_digest: str
    photos: int
    images: int
    faces: int
    cut_faces: int
    empty_images: int
    faces_by_radius: list[int]


@dataclass(frozen=True)
class Manifest:
    """What a dataset holds. docs/format.md explains the fields."""

    format_version: int
    dataset_version: str
    seed: int
    custom: bool
    source_digest: str
    folds: dict[int, FoldRecord]

    @property
    def files(self) -> list[str]:
        """The shards, relative to the dataset's folder."""
        return [record.file for record in self.folds.values()]

    @property
    def marks(self) -> list[str]:
        """The reasons why this is not the official FDDB-360; none if it is."""
        marks = ["custom source"] if self.custom else []
        if self.seed != 0:
            marks.append(f"seed {self.seed}")
        if off := [str(fold) for fold, record in self.folds.items() if self.misses(fold, record)]:
            marks.append(f"digests differ from the pinned ones in fold {', '.join(off)}")
        return marks

    @property
    def label(self) -> str:
        """Such as `FDDB-360 1.0.0`, or `not FDDB-360 (seed 1)`."""
        marks = self.marks
        return f"not FDDB-360 ({'; '.join(marks)})" if marks else f"FDDB-360 {self.dataset_version}"

    @property
    def custom_source(self) -> str | None:
        """Whose photos the fold numbers stand for: a custom source's digest, or None for FDDB."""
        return self.source_digest if self.custom else None

    def misses(self, fold: int, record: FoldRecord) -> bool:
        """Whether a fold differs from what is pinned. No seed changes the annotations."""
        pinned = _pins().get(self.dataset_version, {}).get(str(fold), {})
        return not self.custom and (
            record.annotation_digest != pinned.get("annotations")
            or (self.seed == 0 and record.image_digest != pinned.get("images"))
        )

    def digest(self, folds: Iterable[int] | None = None) -> str:
        """Stands for the pixels and boxes of these folds (default: all that are built)."""
        records = [self.folds[fold] for fold in sorted(self.folds if folds is None else folds)]
        return _short_hash([[record.image_digest, record.annotation_digest] for record in records])

    def configs(self) -> dict[str, dict[str, tuple[int, ...]]]:
        """The split table, less the splits that lack a fold."""
        complete = {
            config: {name: folds for name, folds in splits.items() if set(folds) <= {*self.folds}}
            for config, splits in CONFIGS.items()
        }
        return {config: splits for config, splits in complete.items() if splits}

    def file_name(self, fold: int, image_digest: str, annotation_digest: str) -> str:
        """A fold's file. The name vouches for the content and its origin, and defeats caches."""
        origin = [self.dataset_version, self.seed, self.source_digest, fold]
        return f"data/fold_{fold}-{_short_hash([*origin, image_digest, annotation_digest])}.parquet"

    def build_command(self, folder: Path) -> str:
        """The command that repairs this dataset, or adds to it."""
        seed = f" --seed {self.seed}" if self.seed else ""
        return f'fddb360 build --source PATH --out "{folder}"{seed}{" --custom" * self.custom}'

    def to_json(self) -> str:
        fields = {"format": FORMAT, "label": self.label, **asdict(self)}
        fields = json.loads(json.dumps(fields))
        return json.dumps({**fields, "checksum": _short_hash(fields)}, indent=2) + "\n"


def holds_manifest(folder: Path) -> bool:
    """Whether the folder has a manifest of ours, sound or not."""
    return has_marked_manifest(folder) or (
        (folder / MANIFEST).is_file() and bool(shard_files(folder / "data"))
    )


def has_marked_manifest(folder: Path) -> bool:
    """Whether the folder's manifest names our format."""
    path = folder / MANIFEST
    return path.is_file() and f'"format": "{FORMAT}"'.encode() in path.read_bytes()


def shard_files(folder: Path) -> dict[Path, str]:
    """The files in a folder that are named as we name shards, with their splits."""
    matches = {path: FOLD_FILE.fullmatch(path.name) for path in sorted(folder.glob("*.parquet"))}
    return {path: match[1] for path, match in matches.items() if match}


def fold_files(folder: Path) -> dict[Path, int]:
    return {path: fold_number(split) for path, split in shard_files(folder).items()}


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    damaged = Fddb360Error(
        f"{path} is damaged or was edited. Repair it by running the `fddb360 build` that made it "
        f'again, with --out "{folder}".'
    )
    try:
        fields = json.loads(path.read_bytes())
        version = fields["format_version"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged from error
    check_format_version(version, FORMAT_VERSION, path)
    try:
        sound = fields.pop("checksum") == _short_hash(fields)
        del fields["format"], fields["label"]
        folds = {int(fold): FoldRecord(**record) for fold, record in fields.pop("folds").items()}
        manifest = Manifest(**fields, folds=folds)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged from error
    if not sound or any(
        record.file != manifest.file_name(fold, record.image_digest, record.annotation_digest)
        for fold, record in folds.items()
    ):
        raise damaged
    return manifest


def _short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@cache
def _pins() -> dict[str, dict[str, dict[str, str]]]:
    """Dataset version -> fold -> the digests of its images and annotations at seed 0."""
    return json.loads(Path(__file__).with_name("pins.json").read_bytes())
