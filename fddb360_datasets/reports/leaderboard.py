"""Scoring a folder of submissions, and ranking them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tqdm import tqdm

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath
from fddb360_datasets.reports.escaping import printable
from fddb360_datasets.reports.tables import as_text
from fddb360_datasets.scoring import bootstrap
from fddb360_datasets.scoring.dataset import dataset_truth
from fddb360_datasets.scoring.evaluation import evaluate_on
from fddb360_datasets.scoring.result import Result
from fddb360_datasets.scoring.submission import (
    Description,
    description_path,
    descriptions_of,
    find_description,
)
from fddb360_datasets.scoring.truth import Truth

FORMAT_VERSION = 1
PAGE_SUFFIXES = (".md", ".html")  # never submissions, so they may stand in the folder
_CHECKED = ("dataset_digest", "split", "training_folds")


@dataclass(frozen=True)
class Entry:
    file: str
    description: Description | None
    result: Result
    samples: bootstrap.Samples


@dataclass(frozen=True, repr=False)
class Leaderboard:
    """What `rank` returns. It prints as the table of `fddb360 leaderboard`.

    Attributes:
        data: What the JSON output holds, with the ranked `entries` and the `refused` files.
        results: Each entry's result, from the best down.
    """

    data: dict[str, Any]
    results: list[Result]

    def __repr__(self) -> str:
        refused = ["Refused {file}: {reason}".format(**each) for each in self.data["refused"]]
        return "\n".join([as_text(self).rstrip("\n"), *refused])


def rank(
    folder: StrPath,
    dataset: StrPath | None = None,
    split: str = "all",
    *,
    by: Literal["tpr", "ap"] = "tpr",
    resamples: int = bootstrap.RESAMPLES,
    seed: int = 0,
) -> Leaderboard:
    """Score every submission in a folder, and rank those that are not refused.

    Args:
        folder: Holds a file or a folder for each submission, with its description beside it.
        dataset: The dataset's folder, as for `evaluate`.
        split: `all`, `fold_K` or `cv_K`.
        by: `tpr`, at the split's headline count of false positives, or `ap`.
        resamples: For the intervals and the paired tests.
        seed: Of the resampling.

    Example:
        >>> print(rank("submissions", split="cv_1"))  # doctest: +SKIP
    """
    if by not in ("tpr", "ap"):
        raise Fddb360Error(f"{argument('by')} takes tpr or ap, not {by!r}")
    paths, truth = find_submissions(Path(folder).expanduser()), dataset_truth(dataset, split)
    entries, refused = [], []
    for path in tqdm(paths, "Scoring", unit="submission", leave=False, disable=None):
        try:
            description = _checked_description(path, paths, truth)
            result = evaluate_on(truth, path)
        except (Fddb360Error, OSError) as error:
            # The table may be published, so it does not say where the folder is.
            reason = str(error).replace(str(path.with_name("_"))[:-1], "")
            refused.append({"file": printable(path.name), "reason": printable(reason)})
        else:
            samples = bootstrap.resample(result, None, resamples, seed)
            entries.append(Entry(path.name, description, result, samples))
    if not entries:
        reasons = "".join("\n  {file}: {reason}".format(**refusal) for refusal in refused)
        raise Fddb360Error(f"every submission in {folder} was refused:{reasons}")

    entries.sort(key=lambda entry: -entry.samples[by][0])
    values = [entry.samples[by][0] for entry in entries]
    rows = [
        {"rank": values.index(value) + 1, **_row(entry), "versus_next": _versus(entry, below, by)}
        for value, entry, below in zip(values, entries, [*entries[1:], None], strict=True)
    ]
    data = {
        "format_version": FORMAT_VERSION,
        **truth.provenance(),
        "scored_on": truth.title,
        "false_positives": entries[0].result.headline,
        "ranked_by": by,
        "bootstrap": {"resamples": resamples, "seed": seed},
        "entries": rows,
        "refused": refused,
    }
    return Leaderboard(data, [entry.result for entry in entries])


def find_submissions(folder: Path) -> list[Path]:
    """Every file and folder in it but descriptions, pages and hidden files."""
    if not folder.is_dir():
        raise Fddb360Error(f"{folder} is not a folder of submissions")
    paths = [
        path
        for path in sorted(folder.iterdir())
        if not path.name.startswith(".") and path.suffix.lower() not in PAGE_SUFFIXES
    ]
    descriptions = {find_description(path) for path in paths}
    if submissions := [path for path in paths if path not in descriptions]:
        return submissions
    raise Fddb360Error(f"{folder} holds no submissions")


def _checked_description(path: Path, others: list[Path], truth: Truth) -> Description | None:
    """A ranked entry needs more than `evaluate` does: one description, of this very split."""
    description, files = descriptions_of(path)
    beside = description_path(path)
    if description is None:
        if files:
            raise Fddb360Error(
                f"{next(iter(files)).name} describes only a part of it; "
                f"describe the whole folder in {beside.name}, beside it"
            )
        return None
    if twins := [other for other in others if other != path and description_path(other) == beside]:
        raise Fddb360Error(f"{beside.name} may describe it or {twins[0].name}; rename one of them")
    if description.split not in (None, truth.split):
        raise Fddb360Error(
            f"it is for split {description.split}, and this leaderboard is for {truth.split}"
        )
    return description


def _row(entry: Entry) -> dict[str, Any]:
    description = entry.description or Description(entry.file, None)
    unstated = [field for field in _CHECKED if getattr(description, field) is None]
    intervals = bootstrap.intervals_of(entry.samples)
    return {
        "method": printable(description.method),
        "file": printable(entry.file),
        "link": description.link and printable(description.link),
        "status": "unverified" if unstated else "verified",
        "unstated": unstated,
        "training_folds": description.training_folds,
        "detections": len(entry.result.detections.scores),
        "notes": entry.result.notes(),
        **{name: intervals[name]._asdict() for name in ("tpr", "continuous_tpr", "ap")},
        "recall_by_radius": [band._asdict() for band in entry.result.recall_by_radius()],
    }


def _versus(entry: Entry, below: Entry | None, by: str) -> dict[str, Any] | None:
    """The paired test of an entry's lead over the next."""
    if below is None:
        return None
    leads = entry.samples[by] - below.samples[by]
    interval, p = bootstrap.intervals_of({by: leads})[by], bootstrap.p_value(leads)
    return {**interval._asdict(), "p_value": p, "differs": p < 0.05}
