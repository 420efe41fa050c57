"""A submission: detections, and beside them a description of how they were made."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fddb360_datasets.checks import check_format_version
from fddb360_datasets.errors import Fddb360Error, argument, errors_at
from fddb360_datasets.files import StrPath, local_path
from fddb360_datasets.formats.box_formats import BOX_FORMATS
from fddb360_datasets.formats.detections.run import Frames, checked_frames
from fddb360_datasets.formats.detections.sources import Source
from fddb360_datasets.formats.resizing import parse_resizing
from fddb360_datasets.scoring.truth import Truth
from fddb360_datasets.store.protocols import PROTOCOLS
from fddb360_datasets.store.splits import SPLITS, checked_folds

if TYPE_CHECKING:
    from fddb360_datasets.lenses.camera import Camera

FORMAT_VERSION = 2
_FILE_BYTES = 2**28  # enough for the names of two million photos
# Other JSON, such as COCO's or a run's metrics, may have a description's file name too.
_DESCRIPTION = re.compile(
    r"\s*\{(\s*\}|.*?\b(format_version|method|split|link|\w{0,20}folds|dataset_digest|box_format"
    r"|resized_to|notes)[\"']?\s*:)",
    re.DOTALL,
)


@dataclass(frozen=True)
class Description:
    """How a submission was made. `describe` makes one with the digest filled in.

    Attributes:
        method: The name that a leaderboard shows.
        split: The split that the detector was run on.
        link: A paper or a repository.
        training_folds: The folds used to train or tune. None states nothing, and () states none.
        dataset_digest: That of the split's folds, as every result prints it.
        box_format: As `evaluate` takes it.
        resized_to: As `evaluate` takes it.
        fitted_folds: The folds on which the boxes' shape was fitted, if any.
        fitted_protocol: The protocol whose boxes that fit used, if not `paper`.
        frames: The photos and videos that the run covered, with their sizes, if it is no split's.
        camera: The camera that it looked through, with its disc and mount.
        warnings: What a result should say of the run, such as which frames were damaged.
    """

    method: str
    split: str | None = "all"
    link: str | None = None
    training_folds: tuple[int, ...] | None = None
    dataset_digest: str | None = None
    box_format: str | None = None
    resized_to: int | str | None = None
    fitted_folds: tuple[int, ...] | None = None
    fitted_protocol: str | None = None
    frames: tuple[Frames, ...] | None = field(default=None, repr=False)
    camera: "Camera | None" = None
    warnings: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        for key in ("method", "split", "link", "dataset_digest", "box_format"):
            value = getattr(self, key)
            if not isinstance(value, str) and (value is not None or key == "method"):
                raise Fddb360Error(f"{key} must be text, not {value!r:.80}")
        if not self.method.strip():
            raise Fddb360Error("method must not be empty")
        if self.fitted_protocol not in (None, *PROTOCOLS):
            raise Fddb360Error(f"fitted_protocol must be one of {', '.join(PROTOCOLS)}")
        if self.box_format not in (None, *BOX_FORMATS):
            raise Fddb360Error(f"box_format must be one of {', '.join(BOX_FORMATS)}")
        parse_resizing(self.resized_to, "resized_to")
        for key in ("training_folds", "fitted_folds"):
            if (folds := getattr(self, key)) is not None:
                object.__setattr__(self, key, checked_folds(folds, key))
        if not isinstance(self.warnings, list | tuple | None):
            raise Fddb360Error("warnings must be a list")
        object.__setattr__(self, "warnings", tuple(map(str, self.warnings or ())) or None)

    def as_json(self) -> bytes:
        """The bytes of the description's file. Its checksum shows whether a person changed it."""
        values = {"format_version": FORMAT_VERSION, **vars(self)}
        stated = {key: value for key, value in values.items() if value is not None}
        if self.camera:
            stated["camera"] = self.camera.to_dict()
        if self.frames:
            stated["frames"] = [frames.to_dict() for frames in self.frames]
        stated["checksum"] = hashlib.sha256(json.dumps(stated).encode()).hexdigest()[:16]
        lines = [f'  "{key}": {json.dumps(value)}' for key, value in stated.items()]
        return ("{\n" + ",\n".join(lines) + "\n}\n").encode()

    @property
    def seen_folds(self) -> set[int]:
        """The folds on which it may not be scored."""
        return {*(self.training_folds or ()), *(self.fitted_folds or ())}

    def frame_names(self) -> list[str]:
        """The name that results give each photo and video frame in `frames`."""
        return [name for stretch in self.frames or () for name in stretch.names()]

    def check(self, truth: Truth, *, part: bool = False) -> None:
        """Refuse a score on this truth if it would contradict what is stated.

        Args:
            truth: The described split, or some of its folds or images.
            part: Whether other files hold the detections for the truth's other folds.
        """
        if truth.own_labels:
            self._check_labels(truth)
        elif self.split not in (None, *SPLITS):
            raise Fddb360Error(f"split must be all, fold_K or cv_K, not {self.split!r:.80}")
        scored = set(truth.folds.tolist()) - {0}
        described = set(SPLITS.get(self.split or "", scored))
        trained = self.seen_folds
        if seen := sorted(trained & scored & described):
            raise Fddb360Error(f"it was trained on its test folds: {', '.join(map(str, seen))}")
        if not part and not scored <= described:
            can_be_scored = truth.store and trained.isdisjoint(described)
            raise Fddb360Error(
                f"it is for split {self.split}, and fold {min(scored - described)} is being scored",
                f"Use {argument('split', self.split)}." if can_be_scored else "",
            )
        if truth.store and self.dataset_digest is not None and not truth.own_labels:
            manifest, split = truth.store.manifest, self.split or truth.split
            built = described.intersection(truth.store.folds_of())
            if built == described or (split == "all" and manifest.custom_source):
                digest = manifest.digest(built) if self.split else truth.digest
                if self.dataset_digest != digest:
                    raise Fddb360Error(
                        f"its dataset digest is {self.dataset_digest:.40}, "
                        f"but this dataset's split {split} has {digest}"
                    )

    def _check_labels(self, truth: Truth) -> None:
        if truth.folds.any():
            return  # these are FDDB's photos, labelled anew, and the folds decide
        if self.split not in (None, "all", truth.split):
            raise Fddb360Error(f"it is for split {self.split!r:.80}, and {truth.title} is scored")
        digest = truth.store.manifest.digest(self.split or truth.split) if truth.store else None
        if self.dataset_digest not in (None, truth.digest, digest):
            raise Fddb360Error(
                f"its dataset digest is {self.dataset_digest:.40}, and {truth.title} is scored"
            )

    def remarks(self, truth: Truth) -> list[str]:
        """Notes on the submission, for a result on this truth."""
        fitted = self.fitted_protocol or ("paper" if self.fitted_folds else None)
        remarks = [f"In the run: {warning:.300}".rstrip(".") for warning in self.warnings or ()]
        if fitted and truth.protocol and fitted != truth.protocol:
            remarks.append(f"The boxes were fitted for the {fitted} protocol, and not for this one")
        return remarks


def describe(
    method: str,
    dataset: StrPath | None = None,
    split: str = "all",
    *,
    link: str | None = None,
    training_folds: Iterable[int] | None = None,
    box_format: str | None = None,
    resized_to: int | str | None = None,
) -> Description:
    """A `Description` with the digest of the dataset's split filled in.

    `training_folds=[]` states that the method saw none of FDDB; leaving it out states nothing.

    Example:
        >>> describe("Mine", split="cv_1", training_folds=[3, 4]).training_folds
        (3, 4)
    """
    from fddb360_datasets.store.reading import open_store  # `fddb-evaluate` never loads Arrow

    store = open_store(dataset)
    store.count(split)  # refuses a split that it lacks
    digest = store.manifest.digest(split)
    folds = None if training_folds is None else checked_folds(training_folds, "training_folds")
    return Description(method, split, link, folds, digest, box_format, resized_to)


def description_path(submission: Path) -> Path:
    """`x.json` describes `x.txt` or the folder `x`, and `x.meta.json` describes `x.json`.

    `x.csv.json` describes `x.csv`, as `x.json` may be other results; failing that, `x.json` does.
    """
    if submission.is_dir():
        folder = submission if submission.name not in ("", "..") else submission.resolve()
        return folder.parent / f"{folder.name}.json"
    suffix, plain = submission.suffix.lower(), submission.with_suffix(".json")
    if suffix == ".csv":
        own = submission.with_name(f"{submission.name}.json")
        return plain if _is_description(plain) and not own.exists() else own
    return submission.with_suffix(".meta.json") if suffix == ".json" else plain


def find_description(submission: Path) -> Path | None:
    """The file that describes a submission, if there is one."""
    beside = description_path(submission)
    return beside if _is_description(beside) else None


def _is_description(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(2**16)
    return bool(_DESCRIPTION.match(start.decode(json.detect_encoding(start), "replace")))


def descriptions_of(source: Source) -> tuple[Description | None, dict[Path, Description]]:
    """Return the description of the whole source, and all its description files by path.

    A folder of runs, such as one for each test split, may have one beside each run.
    """
    if not isinstance(source, str | os.PathLike):
        attached = getattr(source, "description", None)  # as the result of `detect` has
        return attached if isinstance(attached, Description) else None, {}
    path = local_path(source)
    runs = [inner.with_suffix(".txt") for inner in sorted(path.glob("*.json"))]
    files = map(find_description, [path, *(run for run in runs if run.is_file())])
    found = {file: read_description(file) for file in files if file}
    return found.get(description_path(path)), found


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
    check_format_version(fields.pop("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
    fields = {key: value for key, value in fields.items() if key not in ("notes", "checksum")}
    known = dict.fromkeys(Description.__dataclass_fields__)
    if unknown := [key for key in fields if key not in known]:
        raise Fddb360Error(
            f"{path}: unknown key {unknown[0]!r:.80}", f"Use {', '.join(known)} or notes."
        )
    with errors_at(path):
        if fields.get("frames") is not None:
            fields["frames"] = checked_frames(fields["frames"])
        if fields.get("camera") is not None:
            fields["camera"] = _camera(fields["camera"])
        method = path.stem.removesuffix(".meta").removesuffix(".csv")
        return Description(**{**known, "method": method, **fields})


def _camera(values: Any) -> "Camera":
    from fddb360_datasets.lenses.camera import Camera

    if not isinstance(values, dict):
        raise Fddb360Error("camera must be what Camera.to_dict() gives")
    return Camera.from_dict(values)


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a key is given twice")
    return fields
