"""Curves and recall by radius, drawn on Matplotlib axes."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.scoring.result import Result

_LABEL_LENGTH = 40
_RECALLS = np.linspace(0, 1, 1001)
_DASHES = ("-", (0, (4, 1.2)), (0, (1, 1)), (0, (4, 1, 1, 1)))  # so that grey prints can be read


class NotebookFigure(Figure):
    """Shows itself in a notebook, even one that has not imported pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def draw(ax: Axes, kind: str, results: Mapping[str, Result]) -> None:
    if kind in ("roc", "continuous"):
        draw_roc(ax, results, continuous=kind == "continuous")
    elif kind == "pr":
        draw_precision_recall(ax, results)
    elif kind == "radius":
        draw_recall_by_radius(ax, results)
    else:
        raise Fddb360Error(f"{argument('kind')} takes roc, continuous, pr or radius, not {kind!r}")


def draw_roc(
    ax: Axes,
    results: Mapping[str, Result],
    continuous: bool = False,
    max_false_positives: int | None = None,
) -> None:
    """One line for each labelled result. By default they reach twice the headline count."""
    most = max_false_positives or 2 * max(result.headline for result in results.values())
    for label, result in results.items():
        rates = result.curve.roc(most, continuous)
        add_line(ax, label, np.arange(most + 1), rates, drawstyle="steps-post")
    kind = "Continuous" if continuous else "Discrete"
    ax.set(title=f"{kind} ROC", xlabel="False positives", ylabel="True positive rate")
    finish(ax, most)


def draw_precision_recall(ax: Axes, results: Mapping[str, Result]) -> None:
    """The interpolated curves, whose areas are the APs."""
    for label, result in results.items():
        recall, precision = result.curve.interpolated()
        reached = np.append(_RECALLS[recall.max(initial=0) > _RECALLS], recall[-1:])
        at = precision[np.searchsorted(recall, reached)]
        add_line(ax, label, np.append(reached, reached[-1:]), np.append(at, 0 * at[-1:]))
    ax.set(title="Precision–recall", xlabel="Recall", ylabel="Precision")
    finish(ax, 1)


def draw_recall_by_radius(ax: Axes, results: Mapping[str, Result]) -> None:
    """A line for each result, through the recall in each band."""
    for label, result in results.items():
        bands = result.recall_by_radius()
        recalls = np.array([band.recall for band in bands], float)  # an empty band leaves a gap
        add_line(ax, label, np.arange(len(bands)), recalls, marker="o", markersize=3.5)
    names = [band.label for band in bands]
    if len(bands) > 4:
        names = [name.replace(" ", "\n", 1) for name in names]
    ax.set_xticks(range(len(bands)), names)
    ax.set(xlabel="Distance from the centre (1 is the rim)", ylabel="Recall")
    ax.set(title="Recall by radius", xlim=(-0.3, len(bands) - 0.7))
    finish(ax, None)


def add_line(ax: Axes, label: str, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    """Each line on the axes gets another colour and dash, also across calls."""
    index = len(ax.lines)
    usual: dict[str, Any] = {"color": f"C{index % 10}", "linestyle": _DASHES[index % len(_DASHES)]}
    short = label if len(label) <= _LABEL_LENGTH else label[: _LABEL_LENGTH - 1] + "…"
    ax.plot(x, y, **usual | style)[0].set_label(as_label(short))


def as_label(text: str) -> str:
    """Matplotlib would take `$…$` for a formula, and hide a label that begins with `_`."""
    text = text.replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text


def finish(ax: Axes, right: float | None) -> None:
    """Give axes of rates the common look, and a legend if any line has a label."""
    ax.set(xlim=None if right is None else (0, right), ylim=(0, 1.02), axisbelow=True)
    if right is not None:
        ax.locator_params(axis="x", nbins=5, integer=right > 1)
    ax.grid(color="0.9")
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[1]:
        ax.legend(fontsize="small")
