"""Reading manifest.json, and the manifest of FDDB-360 and its variants: stored format 1."""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fddb360_datasets.checks import NewerFormatError, check_format_version
from fddb360_datasets.errors import Fddb360Error, argument, counted
from fddb360_datasets.files import is_dataset
from fddb360_datasets.store.conversion import CONVERTED_FORMAT, Conversion
from fddb360_datasets.store.parquet import count_by_radius, entries
from fddb360_datasets.store.protocols import FDDB360_PROTOCOLS
from fddb360_datasets.store.records import (
    DATA,
    MANIFEST,
    BaseManifest,
    FileRecord,
    Part,
    short_hash,
    split_of,
)
from fddb360_datasets.store.schema import ARROW_SCHEMA, CATEGORIES, FIELDS
from fddb360_datasets.store.splits import CONFIGS, CROSS_VALIDATION, PATCHES, fold_number, folds_of

FORMAT_VERSION = 1  # of the folder's layout and schema
DATASET_VERSION = "1.0.0"  # of the pixels and boxes


@dataclass(frozen=True)
class FoldRecord(FileRecord):
    """One fold's file, digests and counts."""

    faces: int
    cut_faces: int
    empty_images: int
    faces_by_radius: list[int]


@dataclass(frozen=True)
class Manifest(BaseManifest):
    """What FDDB-360, or a variant of it, holds. docs/format.md explains the fields.

    Attributes:
        custom: Whether it was built from other photos than FDDB's.
        source_digest: `fddb`, or a hash of a custom source.
        folds: Each built fold's file, digests and counts.
    """

    custom: bool
    source_digest: str
    folds: dict[int, FoldRecord]

    command = "build"
    file_pattern = re.compile(r"(fold_(?:[1-9]|10))-[0-9a-f]{16}\.parquet")
    protocols = FDDB360_PROTOCOLS
    schema = ARROW_SCHEMA
    fields = FIELDS
    camera = None  # the paper's lens
    has_masks = True  # the faces' outlines
    default_split = "all"

    @staticmethod
    def from_stored(fields: dict[str, Any]) -> "Manifest":
        """Read the stored fields. Raise ValueError, KeyError or TypeError if they do not fit."""
        folds = {int(fold): FoldRecord(**record) for fold, record in fields.pop("folds").items()}
        manifest = Manifest(**fields, folds=folds)
        for fold, record in folds.items():
            if record.file != manifest.file_name(fold, record):
                raise ValueError(f"{record.file} is not the name of fold {fold}")
        return manifest

    @property
    def classes(self) -> dict[str, Any]:
        """The one class, in the form in which a converted dataset lists its own."""
        return {"names": list(CATEGORIES), "ids": [0], "keypoints": [], "skeleton": []}

    @property
    def contents(self) -> str:
        """Such as `5,416 faces in folds 1, 2`."""
        faces = counted(sum(record.faces for record in self.folds.values()), "face")
        noun = "fold" if len(self.folds) == 1 else "folds"
        return f"{faces} in {noun} {', '.join(map(str, self.folds))}"

    @property
    def marks(self) -> list[str]:
        """The reasons why this is not the official FDDB-360; none if it is."""
        marks = ["custom source"] if self.custom else []
        if self.seed != 0:
            marks.append(f"seed {self.seed}")
        if off := [str(fold) for fold, record in self.folds.items() if self.misses_pins(record)]:
            marks.append(f"digests differ from the pinned ones in fold {', '.join(off)}")
        return marks

    @property
    def label(self) -> str:
        """Such as `FDDB-360 1.0.0`, or `not FDDB-360 (seed 1)`."""
        marks = self.marks
        return f"not FDDB-360 ({'; '.join(marks)})" if marks else f"FDDB-360 {self.dataset_version}"

    @property
    def custom_source(self) -> str | None:
        """The digest of a custom source, or None for FDDB."""
        return self.source_digest if self.custom else None

    def misses_pins(self, record: FileRecord) -> bool:
        """Whether a fold differs from what is pinned. No seed changes the annotations."""
        fold = fold_number(split_of(record.file))
        pinned = _pins().get(self.dataset_version, {}).get(str(fold), {})
        return not self.custom and (
            record.annotation_digest != pinned.get("annotations")
            or (self.seed == 0 and record.image_digest != pinned.get("images"))
        )

    def folds_of(self, part: Part | None) -> tuple[int, ...]:
        """A split's folds, built or not. None, or a custom source's `all`, means those built."""
        if part is None or (part == "all" and self.custom):
            return tuple(sorted(self.folds))
        return folds_of(part) if isinstance(part, str) else tuple(part)

    def require(self, part: Part | None, folder: Path) -> None:
        """Refuse folds that are not built, saying what to run."""
        if missing := [str(fold) for fold in self.folds_of(part) if fold not in self.folds]:
            raise Fddb360Error(
                f"{folder} lacks fold {', '.join(missing)}; it has {', '.join(self.splits)}",
                f"Choose one of those with {argument('split')}, or run "
                f"`{self.build_command(folder)} --folds {','.join(missing)}`.",
            )

    def records(self, part: Part | None = None) -> list[FoldRecord]:
        """The files of a split or of some folds, which must be built; by default all."""
        return [self.folds[fold] for fold in self.folds_of(part)]

    def parts(self, split: str) -> dict[str, Part]:
        """What a trainer gets of a split, by name: `train` and `test` of `cv_K`, else itself."""
        return dict(CROSS_VALIDATION.get(split) or {split: self.folds_of(split)})

    def configs(self) -> dict[str, dict[str, tuple[int, ...]]]:
        """What the loaders offer: config -> split -> folds, for the splits that are built."""
        complete = {
            config: {name: folds for name, folds in splits.items() if set(folds) <= {*self.folds}}
            for config, splits in CONFIGS.items()
        }
        return {config: splits for config, splits in complete.items() if splits}

    def file_name(self, fold: int, record: FileRecord) -> str:
        """A fold's file name. It hashes the content and origin, so no cache serves an old one."""
        origin = [self.dataset_version, self.seed, self.source_digest, fold]
        content = [record.image_digest, record.annotation_digest]
        return f"{DATA}/fold_{fold}-{short_hash(origin + content)}.parquet"

    def build_command(self, folder: Path) -> str:
        """The command that repairs this dataset, or adds to it."""
        seed = f" --seed {self.seed}" if self.seed else ""
        custom = " --custom" if self.custom else ""
        return f'fddb360 build --source PATH --out "{folder}"{seed}{custom}'

    def repair_advice(self, folder: Path) -> str:
        """A sentence that says how to make damaged files again."""
        return f"Repair it with `{self.build_command(folder)}`."

    def _counts(self, flat: pa.Table) -> dict[str, Any]:
        return {
            "photos": len(flat) // PATCHES,
            "faces": len(entries(flat, "objects.bbox")),
            "cut_faces": len(entries(flat, "cut_faces.bbox")),
            "empty_images": pc.list_value_length(flat["objects.bbox"]).to_pylist().count(0),
            "faces_by_radius": count_by_radius(flat),
        }


AnyManifest = Manifest | Conversion
FORMATS = (Manifest, Conversion)


class DamagedManifestError(Fddb360Error):
    """The command that made the dataset can write its manifest again."""


def holds_manifest(folder: Path) -> bool:
    """Whether the folder has a manifest of ours, sound or not."""
    if is_dataset(folder):
        return True
    return (folder / MANIFEST).is_file() and any(kind.files_in(folder) for kind in FORMATS)


def read_manifest(folder: Path) -> AnyManifest:
    path = folder / MANIFEST
    try:
        fields = json.loads(path.read_bytes())
        check_format_version(fields["format_version"], CONVERTED_FORMAT, path)
        if fields.pop("checksum") != short_hash(fields):
            raise ValueError("the checksum differs")
        del fields["format"], fields["label"]
        kind = Manifest if fields["format_version"] == FORMAT_VERSION else Conversion
        return kind.from_stored(fields)
    except NewerFormatError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        command = Conversion.command if Conversion.files_in(folder) else Manifest.command
        raise DamagedManifestError(
            f"{path} is damaged or was edited",
            f"Repair it by running the `fddb360 {command}` that made it again, "
            f'with --out "{folder}".',
        ) from error


@cache
def _pins() -> dict[str, dict[str, dict[str, str]]]:
    """Dataset version -> fold -> the digests of its images and annotations at seed 0."""
    return json.loads(Path(__file__).with_name("pins.json").read_bytes())
