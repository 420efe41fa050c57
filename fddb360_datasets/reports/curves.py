"""A leaderboard's curves and published ones, as a figure for one column of a paper."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath, local_path, replacing
from fddb360_datasets.formats.detections.curves import read_curve
from fddb360_datasets.reports.escaping import printable
from fddb360_datasets.reports.leaderboard import Leaderboard
from fddb360_datasets.scoring import plots

MOST_CURVES = 12  # of the best entries; more could not be told apart
_WIDTH, _AXES_HEIGHT, _LEGEND_ROW = 3.25, 2.3, 0.14  # inches; the width is CVPR's column
_HALF_WIDTH = 25  # characters in a label, if the legend is to have two columns
_SAVING: Any = {
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "fddb360",
}
_NO_DATE = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}, ".png": {}}


def draw_board(ax: Axes, board: Leaderboard, kind: str, curves: Mapping[str, StrPath]) -> None:
    if curves and kind not in ("roc", "continuous"):
        raise Fddb360Error(f"published curves are ROC curves, and cannot go on a plot of {kind}")
    results = {}
    for entry, result in zip(board.data["entries"][:MOST_CURVES], board.results, strict=False):
        results[entry["file"] if entry["method"] in results else entry["method"]] = result
    plots.draw(ax, kind, results)
    most = ax.get_xlim()[1]
    for place, (name, file) in enumerate(curves.items()):
        if ("ContROC" if kind == "roc" else "DiscROC") in Path(file).name:
            other = "continuous" if kind == "roc" else "roc"
            raise Fddb360Error(
                f"{file} is, by its name, not this kind of curve",
                f"Plot it with {argument('kind', other)}.",
            )
        false_positives, rates = read_curve(local_path(file))
        shown = np.searchsorted(false_positives, most, "right") + 1
        grey = str(0.3 * (place // 4 % 3))
        label = f"{printable(name):.27} (published)"
        plots.add_line(ax, label, false_positives[:shown], rates[:shown], color=grey)
    if curves:
        plots.finish(ax, most)


def column_figure(board: Leaderboard, kind: str, curves: Mapping[str, StrPath]) -> Figure:
    """Draw the board at a paper column's width, with 7 and 8 point text and the legend below."""
    with rc_context({"font.size": 8, "lines.linewidth": 1.1, "axes.linewidth": 0.6}):
        figure = plots.NotebookFigure(layout="constrained", dpi=150)
        draw_board(ax := figure.subplots(), board, kind, curves)
        ax.legend().remove()
        ax.tick_params(labelsize=7)
        data = board.data
        title = data["scored_on"].replace(f", digest {data['digest']}", "")
        if kind == "continuous":
            ax.set_ylabel("Continuous true positive rate")
        elif kind == "radius":
            ax.set_ylabel(f"Recall at {data['false_positives']} false positives")
        ax.set_title(plots.as_label(title), fontsize=7, wrap=True)
        lines, labels = ax.get_legend_handles_labels()
        columns = 2 if max(map(len, labels)) <= _HALF_WIDTH else 1
        figure.legend(
            lines,
            labels,
            loc="outside lower center",
            ncols=columns,
            fontsize=7,
            frameon=False,
            columnspacing=0.8,
            labelspacing=0.3,
            handletextpad=0.4,
            borderpad=0,
        )
        figure.set_size_inches(_WIDTH, _AXES_HEIGHT + _LEGEND_ROW * -(-len(labels) // columns))
    return figure


def save(figure: Figure, path: Path) -> None:
    """Write a figure as PDF, SVG or PNG, with the same bytes each time."""
    suffix = path.suffix.lower()
    with replacing(path) as draft, rc_context(_SAVING), warnings.catch_warnings():
        warnings.filterwarnings("once", "Glyph .* missing from")
        figure.savefig(draft, format=suffix[1:], dpi=600, metadata=_NO_DATE[suffix])
