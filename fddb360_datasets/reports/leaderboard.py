"""Scoring a folder of submissions, and ranking them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tqdm import tqdm

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath, check_output, local_path, write_text
from fddb360_datasets.reports.escaping import printable
from fddb360_datasets.reports.tables import FORMATS, as_text
from fddb360_datasets.scoring import bootstrap
from fddb360_datasets.scoring.bootstrap import Samples
from fddb360_datasets.scoring.evaluation import evaluate_on, find_truth
from fddb360_datasets.scoring.measure import checked_bands
from fddb360_datasets.scoring.result import Result
from fddb360_datasets.scoring.submission import (
    Description,
    description_path,
    descriptions_of,
    find_description,
)
from fddb360_datasets.scoring.truth import Truth

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from fddb360_datasets.lenses.camera import Camera

FORMAT_VERSION = 1
FIGURE_SUFFIXES = (".pdf", ".svg", ".png")
# Never submissions, so they may stand in the folder.
PAGE_SUFFIXES = (".md", ".html", ".tex", *FIGURE_SUFFIXES)


@dataclass(frozen=True, repr=False)
class Leaderboard:
    """What `rank` returns. It prints as the table of `fddb360 leaderboard`.

    Attributes:
        data: What the JSON output holds, with the ranked `entries` and the `refused` files.
        results: Each entry's result, from the best down.
    """

    data: dict[str, Any]
    results: list[Result]

    def plot(
        self,
        kind: str = "roc",
        *,
        ax: "Axes | None" = None,
        curves: Mapping[str, StrPath] | None = None,
    ) -> "Figure":
        """The first twelve entries in one plot, as wide as a paper's column.

        Args:
            kind: `roc`, `continuous`, `pr` or `radius`.
            ax: Axes of your own to draw on instead.
            curves: Published curves to draw too: each name's `DiscROC.txt` or `ContROC.txt`.
        """
        from fddb360_datasets.reports.curves import column_figure, draw_board

        if ax is None:
            return column_figure(self, kind, curves or {})
        draw_board(ax, self, kind, curves or {})
        return ax.figure.figure

    def write(
        self, path: StrPath, kind: str = "roc", *, curves: Mapping[str, StrPath] | None = None
    ) -> None:
        """Write the table as .md, .tex, .csv, .json or .html, or `plot` as .pdf, .svg or .png."""
        inputs = [file for result in self.results for file in result.inputs]
        path = checked_output(path, [*inputs, *(curves or {}).values()])
        if path.suffix.lower() in FIGURE_SUFFIXES:
            from fddb360_datasets.reports.curves import save

            save(self.plot(kind, curves=curves), path)
        else:
            write_text(path, FORMATS[path.suffix.lower()](self))

    def __repr__(self) -> str:
        refused = ["Refused {file}: {reason}".format(**each) for each in self.data["refused"]]
        return "\n".join([as_text(self).rstrip("\n"), *refused])


def rank(
    folder: StrPath,
    dataset: StrPath | None = None,
    split: str | None = None,
    *,
    by: Literal["tpr", "ap"] | None = None,
    coco: bool = False,
    resamples: int = bootstrap.RESAMPLES,
    seed: int = 0,
    protocol: str | None = None,
    radius_bands: Sequence[float] | None = None,
    truth: Any = None,
    photos: StrPath | None = None,
    class_name: str | Sequence[str] | None = None,
    camera: "Camera | None" = None,
    groups: str | None = None,
    truth_box_format: str | None = None,
) -> Leaderboard:
    """Score every submission in a folder by one protocol, and rank those that are not refused.

    The arguments that are not listed here are those of `evaluate`. With FDDB's lists as `truth`,
    it ranks results on plain FDDB.

    Args:
        folder: Holds a file or a folder for each submission, with its description beside it.
        split: `all` (the default), `fold_K` or `cv_K`; for other data, one of its own splits.
        by: `tpr`, at the split's headline count of false positives, or `ap`. By default `tpr`,
            but `ap` on your own labels and on a converted dataset.
        coco: Also give COCO's metrics. The tables show mAP.
        resamples: For the intervals and the paired tests.
        seed: Of the resampling.

    Example:
        >>> print(rank("submissions", split="cv_1"))  # doctest: +SKIP
    """
    if by not in (None, "tpr", "ap"):
        raise Fddb360Error(f"{argument('by')} takes tpr or ap, not {by!r}")
    paths, bands = find_submissions(local_path(folder)), checked_bands(radius_bands)
    if truth is not None and camera is None:
        camera = _common_camera(paths)
    about_labels = {"camera": camera, "groups": groups, "truth_box_format": truth_box_format}
    truth = find_truth(dataset, split, protocol, truth, (), photos=photos, **about_labels)
    by = by or ("ap" if truth.own_labels else "tpr")
    no_intervals = bootstrap.why_no_intervals(truth)
    entries, refused = [], []
    for path in tqdm(paths, "Scoring", unit="submission", leave=False, disable=None):
        try:
            description = _checked_description(path, paths, truth)
            result = evaluate_on(truth, path, class_name=class_name, radius_bands=bands)
            if (covered := len(result.truth.names)) < len(truth.names):
                raise Fddb360Error(f"it covers only {covered:,} of the {len(truth.names):,} images")
        except (Fddb360Error, OSError) as error:
            refused.append({"file": printable(path.name), "reason": _reason(error, path)})
        else:
            samples = None if no_intervals else bootstrap.resample(result, None, resamples, seed)
            entries.append((_row(path.name, description, result, samples, coco), result, samples))
    if not entries:
        reasons = "".join("\n  {file}: {reason}".format(**refusal) for refusal in refused)
        raise Fddb360Error(f"every submission in {folder} was refused:{reasons}")

    entries.sort(key=lambda entry: -entry[0][by]["value"])
    rows, results, drawn = zip(*entries, strict=True)
    values = [row[by]["value"] for row in rows]
    leads = [*(_lead(*pair, by) for pair in pairwise(drawn)), None]
    data = {
        "format_version": FORMAT_VERSION,
        **results[0].truth.provenance(),
        "false_positives": results[0].headline,
        "ranked_by": by,
        "bootstrap": {"resamples": resamples, "seed": seed},
        "no_intervals": no_intervals,
        "entries": [
            {"rank": values.index(value) + 1, **row, "versus_next": lead}
            for value, row, lead in zip(values, rows, leads, strict=True)
        ],
        "refused": refused,
    }
    return Leaderboard(data, list(results))


def checked_output(path: StrPath, inputs: Sequence[StrPath | None]) -> Path:
    """Refuse a place where a leaderboard cannot go. A command can ask before it scores."""
    path, suffixes = local_path(path), [*FORMATS, *FIGURE_SUFFIXES]
    if path.suffix.lower() not in suffixes:
        raise Fddb360Error(f"cannot write {path}: the name must end in {', '.join(suffixes)}")
    check_output(path, inputs)
    return path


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


def _common_camera(paths: list[Path]) -> "Camera | None":
    """The camera that the descriptions name, if they name just one."""
    cameras = set()
    for path in paths:
        with suppress(Fddb360Error, OSError):  # that entry is refused when it is scored
            description, _ = descriptions_of(path)
            if description and description.camera:
                cameras.add(description.camera)
    return cameras.pop() if len(cameras) == 1 else None


def _checked_description(path: Path, others: list[Path], truth: Truth) -> Description | None:
    """A submission's description. To be ranked, it may have only one, for this very split."""
    description, files = descriptions_of(path)
    beside = description_path(path)
    if description is None:
        if files:
            raise Fddb360Error(
                f"{next(iter(files)).name} describes only a part of it",
                f"Describe the whole folder in {beside.name}, beside it.",
            )
        return None
    if twins := [other for other in others if other != path and description_path(other) == beside]:
        raise Fddb360Error(
            f"{beside.name} may describe it or {twins[0].name}", "Rename one of them."
        )
    if description.split not in (None, split := truth.split or "all"):
        raise Fddb360Error(f"it is for split {description.split}, and this leaderboard for {split}")
    return description


def _reason(error: Fddb360Error | OSError, submission: Path) -> str:
    """Why a submission was refused. The table may be published, so its folder is not named."""
    if isinstance(error, OSError):
        error = Fddb360Error(f"cannot read {submission.name}: {error.strerror}")
    folder = str(submission).removesuffix(submission.name)
    return printable(str(Fddb360Error(error.cause.replace(folder, ""), error.remedy)))


def _row(
    file: str, description: Description | None, result: Result, samples: Samples | None, coco: bool
) -> dict[str, Any]:
    """A submission's entry in the leaderboard's JSON, without its rank."""
    description, truth = description or Description(file, None), result.truth
    stateable = {
        "dataset_digest": truth.digest,
        "split": truth.split,
        "training_folds": truth.folds.any(),
    }
    if description.frames and truth.own_labels:  # they say what it was run on, and were checked
        del stateable["dataset_digest"], stateable["split"]
    unstated = [
        key for key, there in stateable.items() if there and getattr(description, key) is None
    ]
    rates = {
        "tpr": result.tpr_at(),
        "continuous_tpr": result.tpr_at(continuous=True),
        "ap": result.ap,
    }
    measures = {name: {"value": rate, "low": None, "high": None} for name, rate in rates.items()}
    if samples:
        measures = {name: bootstrap.interval_of(samples[name])._asdict() for name in rates}
    bands = result.recall_by_radius() if truth.radius is not None else []
    return {
        "method": printable(description.method),
        "file": printable(file),
        "link": description.link and printable(description.link),
        "status": "unverified" if unstated else "verified",
        "unstated": unstated,
        "training_folds": description.training_folds,
        "detections": len(result.detections.scores),
        "notes": result.notes(coco=coco),
        **measures,
        "best_f1": result.best_f1._asdict(),
        "coco": result.coco() if coco else None,
        "recall_by_radius": [band._asdict() for band in bands],
    }


def _lead(above: Samples | None, below: Samples | None, by: str) -> dict[str, Any] | None:
    """The paired test of an entry's lead over the next."""
    if not above or not below:
        return None
    leads = above[by] - below[by]
    interval, p = bootstrap.interval_of(leads), bootstrap.p_value(leads)
    return {**interval._asdict(), "p_value": p, "differs": p < 0.05}
