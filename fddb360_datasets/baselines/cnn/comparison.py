"""The experiment's outcome: tables of scores, and the paper's figures 5, 6 and 7."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from fddb360_datasets.baselines.cnn.settings import ANY_ANGLE, CONTROL, FIRST, MIXED, RETRAINED, Arm
from fddb360_datasets.files import write_text
from fddb360_datasets.reports import figures
from fddb360_datasets.scoring import plots
from fddb360_datasets.scoring.bootstrap import difference
from fddb360_datasets.scoring.result import Result

Results = Mapping[Arm, Result]
COMPARISON_FILES = ("comparison.md", "curves.png", "missed-faces.png")

# The gain, the paper's own comparison, and its two open questions.
PAIRS = [(RETRAINED, CONTROL), (RETRAINED, FIRST), (ANY_ANGLE, RETRAINED), (MIXED, RETRAINED)]


def write_comparison(folder: Path, trials: Mapping[str, Results]) -> str:
    """Write comparison.md and the figures, and return the text. The first trial is FDDB-360."""
    fisheye = next(iter(trials.values()))
    for name, figure in _figures(fisheye):
        figure.savefig(folder / name, dpi=100)
    sections = [
        f"# {fisheye[FIRST].truth.title}",
        _scores(trials),
        _differences(trials),
        _recall(fisheye),
        _by_split(fisheye),
    ]
    text = "\n\n".join(filter(None, sections)) + "\n"
    write_text(folder / "comparison.md", text)
    return text


def _scores(trials: Mapping[str, Results]) -> str:
    arms = next(iter(trials.values()))
    rows = [[arm.title, *(f"{trial[arm].ap:.3f}" for trial in trials.values())] for arm in arms]
    return _table(["AP", *trials], rows)


def _differences(trials: Mapping[str, Results]) -> str:
    rows = []
    for a, b in PAIRS:
        if all(a in trial and b in trial for trial in trials.values()):
            gains = [difference(trial[a], trial[b])["ap"] for trial in trials.values()]
            cells = [f"{gain.value:+.3f} ({gain.low:+.3f} to {gain.high:+.3f})" for gain in gains]
            rows.append([f"{a.name} − {b.name}", *cells])
    return _table(["Difference in AP (95% interval)", *trials], rows)


def _recall(results: Results) -> str:
    first = results[FIRST]
    rows = []
    for arm, result in results.items():
        rates = [result.tpr_at(), *(band.recall for band in result.recall_by_radius())]
        rows.append([arm.title, *("no faces" if rate is None else f"{rate:.3f}" for rate in rates)])
    bands = [f"radius {band.label}" for band in first.recall_by_radius()]
    return _table([f"TPR at {first.headline} false positives", "all faces", *bands], rows)


def _by_split(results: Results) -> str:
    rows, names = [], []
    for arm, result in results.items():
        if splits := result.cross_validation():
            names = list(splits.curves)
            aps = [curve.ap for curve in splits.curves.values()]
            rows.append([arm.title, *(f"{ap:.3f}" for ap in [*aps, sum(aps) / len(aps)])])
    return _table(["AP by split", *names, "mean"], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Markdown, padded so that it reads in a terminal too; nothing if there are no rows."""
    cells = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells]
    return "\n".join(lines) if len(lines) > 2 else ""


def _figures(results: Results) -> Iterator[tuple[str, Figure]]:
    labelled = {arm.title: result for arm, result in results.items()}
    figure = Figure((15, 5), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    plots.draw_precision_recall(left, labelled)
    plots.draw_roc(middle, labelled, max_false_positives=5 * results[FIRST].headline)
    plots.draw_recall_by_radius(right, labelled)
    right.get_legend().remove()  # it would hide the bars
    yield "curves.png", figure

    shown = [arm for arm in (FIRST, CONTROL, RETRAINED) if arm in results]
    figure = Figure((4.5 * len(shown), 4.8), layout="constrained")
    for ax, arm in zip(figure.subplots(1, len(shown), squeeze=False).flat, shown, strict=True):
        figures.draw_missed_faces(ax, results[arm])
        ax.collections[0].set_sizes([3])  # alike in every panel
        ax.set_title(f"{arm.title}\n{ax.get_title()}")
    yield "missed-faces.png", figure
