"""Reading manifest.json, and the manifest of FDDB-360 and its variants: stored format 1."""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from fddb360_datasets.checks import NewerFormatError, check_format_version
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.store.conversion import CONVERTED_FORMAT, SHARD_FILE, Conversion, ShardRecord
from fddb360_datasets.store.protocols import FDDB360_PROTOCOLS
from fddb360_datasets.store.records import (
    FORMAT,
    MANIFEST,
    BaseManifest,
    FileRecord,
    Part,
    short_hash,
)
from fddb360_datasets.store.splits import CONFIGS, fold_number, folds_of

FORMAT_VERSION = 1  # of the folder's layout and schema
DATASET_VERSION = "1.0.0"  # of the pixels and boxes
FOLD_FILE = re.compile(r"(fold_(?:[1-9]|10))-[0-9a-f]{16}\.parquet")


@dataclass(frozen=True)
class FoldRecord(FileRecord):
    """One fold's file, digests and counts."""

    faces: int
    cut_faces: int
    empty_images: int
    faces_by_radius: list[int]


@dataclass(frozen=True)
class Manifest(BaseManifest):
    """What FDDB-360, or a variant of it, holds. docs/format.md explains the fields."""

    custom: bool
    source_digest: str
    folds: dict[int, FoldRecord]

    protocols = FDDB360_PROTOCOLS
    has_masks = True  # the faces' outlines
    default_split = "all"

    @property
    def splits(self) -> dict[str, int]:
        """The number of images in each fold that is built."""
        return {f"fold_{fold}": record.images for fold, record in self.folds.items()}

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

    def folds_of(self, part: Part | None) -> tuple[int, ...]:
        """A split's folds, built or not. None, and a custom source's `all`, mean those built."""
        if part is None or (part == "all" and self.custom):
            return tuple(sorted(self.folds))
        return folds_of(part) if isinstance(part, str) else tuple(part)

    def records(self, part: Part | None = None) -> list[FoldRecord]:
        """The files of a split or of some folds, which must be built; by default all."""
        return [self.folds[fold] for fold in self.folds_of(part)]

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
        return f"data/fold_{fold}-{short_hash([*origin, image_digest, annotation_digest])}.parquet"

    def build_command(self, folder: Path) -> str:
        """The command that repairs this dataset, or adds to it."""
        seed = f" --seed {self.seed}" if self.seed else ""
        return f'fddb360 build --source PATH --out "{folder}"{seed}{" --custom" * self.custom}'

    def repair_advice(self, folder: Path) -> str:
        """A sentence that says how to make damaged files again."""
        return f"Repair it with `{self.build_command(folder)}`."


AnyManifest = Manifest | Conversion


def holds_manifest(folder: Path) -> bool:
    """Whether the folder has a manifest of ours, sound or not."""
    return has_marked_manifest(folder) or (
        (folder / MANIFEST).is_file() and bool(shard_files(folder / "data"))
    )


def has_marked_manifest(folder: Path) -> bool:
    """Whether the folder's manifest names our format."""
    path = folder / MANIFEST
    return path.is_file() and f'"format": "{FORMAT}"'.encode() in path.read_bytes()


def shard_files(folder: Path, pattern: re.Pattern[str] | None = None) -> dict[Path, str]:
    """The files in a folder that are named as we name shards, with their splits."""
    return {
        path: match[1]
        for path in sorted(folder.glob("*.parquet"))
        for kind in ([pattern] if pattern else [FOLD_FILE, SHARD_FILE])
        if (match := kind.fullmatch(path.name))
    }


def fold_files(folder: Path) -> dict[Path, int]:
    return {path: fold_number(split) for path, split in shard_files(folder, FOLD_FILE).items()}


def read_manifest(folder: Path) -> AnyManifest:
    path = folder / MANIFEST
    try:
        fields = json.loads(path.read_bytes())
        version = fields["format_version"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise _damaged(folder) from error
    check_format_version(version, CONVERTED_FORMAT, path)
    try:
        sound = fields.pop("checksum") == short_hash(fields)
        del fields["format"], fields["label"]
        manifest, well_named = (_conversion if version == CONVERTED_FORMAT else _build)(fields)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise _damaged(folder) from error
    if not (sound and well_named):
        raise _damaged(folder)
    return manifest


def sound_manifest(folder: Path) -> AnyManifest | None:
    """The folder's manifest, or None if it is absent or damaged. A newer format is refused."""
    try:
        return read_manifest(folder) if holds_manifest(folder) else None
    except NewerFormatError:
        raise
    except Fddb360Error:
        return None


def with_folds(manifest: AnyManifest) -> Manifest:
    """The manifest, for code that needs folds. A converted dataset's is refused."""
    return manifest if isinstance(manifest, Manifest) else manifest.folds


def _build(fields: dict[str, Any]) -> tuple[Manifest, bool]:
    folds = {int(fold): FoldRecord(**record) for fold, record in fields.pop("folds").items()}
    manifest = Manifest(**fields, folds=folds)
    return manifest, all(
        record.file == manifest.file_name(fold, record.image_digest, record.annotation_digest)
        for fold, record in folds.items()
    )


def _conversion(fields: dict[str, Any]) -> tuple[Conversion, bool]:
    shards = [ShardRecord(**record) for record in fields.pop("shards")]
    names = [re.fullmatch(f"data/{SHARD_FILE.pattern}", shard.file) for shard in shards]
    well_named = [name and name[1] for name in names] == [shard.split for shard in shards]
    return Conversion(**fields, shards=shards), well_named


def _damaged(folder: Path) -> Fddb360Error:
    command = "convert" if shard_files(folder / "data", SHARD_FILE) else "build"
    return Fddb360Error(
        f"{folder / MANIFEST} is damaged or was edited. Repair it by running the "
        f'`fddb360 {command}` that made it again, with --out "{folder}".'
    )


@cache
def _pins() -> dict[str, dict[str, dict[str, str]]]:
    """Dataset version -> fold -> the digests of its images and annotations at seed 0."""
    return json.loads(Path(__file__).with_name("pins.json").read_bytes())
