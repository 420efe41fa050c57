"""A leaderboard submission: detections, and a small JSON file that says where they came from."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import StrPath, replacing
from fddb360_datasets.formats.fddb import format_regions
from fddb360_datasets.scoring.box_formats import BOX_FORMATS
from fddb360_datasets.scoring.detections import check_finite
from fddb360_datasets.scoring.readers.arrays import read_arrays
from fddb360_datasets.store.reading import open_store
from fddb360_datasets.store.splits import FOLDS, SPLITS

FORMAT_VERSION = 1
_FILE_BYTES = 2**16


@dataclass(frozen=True)
class Description:
    method: str
    split: str | None = "all"
    link: str | None = None
    training_folds: tuple[int, ...] | None = None  # None: not stated. Empty: trained on none.
    dataset_digest: str | None = None  # of the split's folds, as every result prints it
    box_format: str | None = None
    fitted_folds: tuple[int, ...] | None = None  # those that `--fit-boxes` used

    def __post_init__(self) -> None:
        for field in ("method", "split", "link", "dataset_digest", "box_format"):
            value = getattr(self, field)
            if not isinstance(value, str) and (value is not None or field == "method"):
                raise Fddb360Error(f"{field} must be text, not {value!r:.80}")
        if not self.method.strip():
            raise Fddb360Error("method must not be empty")
        if self.split not in (None, *SPLITS):
            raise Fddb360Error(f"split must be all, fold_K or cv_K, not {self.split!r:.80}")
        if self.box_format not in (None, *BOX_FORMATS):
            raise Fddb360Error(f"box_format must be one of {', '.join(BOX_FORMATS)}")
        if (folds := self.training_folds) is not None:
            if not isinstance(folds, list | tuple) or any(
                type(fold) is not int or fold not in FOLDS for fold in folds
            ):
                raise Fddb360Error(
                    f"training_folds must be a list of numbers from 1 to 10, not {folds!r:.80}"
                )
            object.__setattr__(self, "training_folds", tuple(folds))


def describe(
    method: str,
    dataset: StrPath | None = None,
    split: str = "all",
    *,
    link: str | None = None,
    training_folds: Iterable[int] | None = None,
) -> Description:
    """A description with the digest of the dataset's split filled in.

    `training_folds=[]` states that the method saw none of FDDB; leaving it out states nothing.
    """
    store = open_store(dataset)
    digest = store.manifest.digest(store.folds_of(split))
    folds = None if training_folds is None else tuple(map(int, training_folds))
    return Description(method, split, link, folds, digest)


def description_path(submission: Path) -> Path:
    """`x.json` describes `x.txt`, `x.csv` or the folder `x`; `x.meta.json` describes `x.json`."""
    if submission.is_dir():
        return submission.with_name(f"{submission.name}.json")
    return submission.with_suffix(".meta.json" if submission.suffix.lower() == ".json" else ".json")


def checked_target(path: StrPath) -> Path:
    """Refuse a place where a submission cannot go. A long run can ask before it starts."""
    path = Path(path).expanduser()
    if path.is_dir() or path.suffix.lower() in (".json", ".csv", ".tsv"):
        raise Fddb360Error(f"a submission is written as FDDB text: name a .txt file, not {path}")
    if (beside := description_path(path)).exists():
        try:
            read_description(beside)
        except Fddb360Error as error:
            raise Fddb360Error(
                f"the description of {path} would replace {beside}, which seems to be something "
                "else. Move that file, or choose another name."
            ) from error
    return path


def write_submission(
    path: StrPath, detections: Mapping[str, Any], description: Description
) -> None:
    """Write {name: N × 5 of x, y, w, h, score} as FDDB text, with its description beside it."""
    path = checked_target(path)
    listing = read_arrays(detections, description.box_format)
    check_finite(listing)
    if not all(isinstance(name, str) for name in listing.names):
        raise Fddb360Error("FDDB text lists images by name, so key the detections by name, not id")
    counts = np.bincount(listing.name_of_row, minlength=len(listing.names))
    tables = np.split(listing.rows, counts.cumsum()[:-1])
    fields = {"format_version": FORMAT_VERSION, **asdict(description)}
    stated = {field: value for field, value in fields.items() if value is not None}
    beside = description_path(path)
    with replacing(beside) as description_draft, replacing(path) as draft:
        with draft.open("w", encoding="utf-8", newline="\n") as file:
            for name, rows in zip(listing.names, tables, strict=False):
                file.write(format_regions({str(name): rows}))
        description_draft.write_bytes(json.dumps(stated, indent=2).encode() + b"\n")
        # If we stop between the two moves, no old description vouches for the new detections.
        beside.unlink(missing_ok=True)


def read_description(path: Path) -> Description:
    """Read a description. A key that we do not know is refused, as it may be a misspelt one."""
    if path.stat().st_size > _FILE_BYTES:
        raise Fddb360Error(
            f"{path}: too large for a description; the limit is {_FILE_BYTES:,} bytes"
        )
    try:
        fields = json.loads(path.read_bytes(), object_pairs_hook=_each_key_once)
    except (ValueError, RecursionError) as error:
        raise Fddb360Error(f"{path}: not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise Fddb360Error(f"{path}: a description is one JSON object")
    version = fields.pop("format_version", FORMAT_VERSION)
    if type(version) is not int:
        raise Fddb360Error(f"{path}: format_version must be a whole number, not {version!r:.20}")
    if version > FORMAT_VERSION:
        raise Fddb360Error(
            f"{path}: has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade fddb360-datasets."
        )
    fields.pop("notes", None)
    known = dict.fromkeys(Description.__dataclass_fields__)
    if unknown := [field for field in fields if field not in known]:
        raise Fddb360Error(f"{path}: unknown key {unknown[0]!r:.80}; use {', '.join(known)}, notes")
    try:
        return Description(**{**known, "method": path.stem.removesuffix(".meta"), **fields})
    except Fddb360Error as error:
        raise Fddb360Error(f"{path}: {error}") from None


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a key is given twice")
    return fields
