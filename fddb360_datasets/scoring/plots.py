"""ROC and precision–recall curves, drawn on Matplotlib axes."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fddb360_datasets.scoring.measure import Scores

_LABEL_LENGTH = 40
_RECALLS = np.linspace(0, 1, 1001)


class _NotebookFigure(Figure):
    """Shows itself in a notebook, even one that has not imported pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def overview(result: Scores) -> Figure:
    figure = _NotebookFigure(figsize=(13, 4.2), layout="constrained")
    discrete, continuous, precision = figure.subplots(1, 3)
    draw_roc(discrete, {"": result})
    draw_roc(continuous, {"": result}, continuous=True)
    draw_precision_recall(precision, {"": result})
    figure.suptitle(result.truth.title, parse_math=False)
    return figure


def draw_roc(
    ax: Axes,
    results: Mapping[str, Scores],
    continuous: bool = False,
    max_false_positives: int | None = None,
) -> None:
    """One line for each labelled result. By default they reach twice the headline count."""
    most = max_false_positives or 2 * max(result.headline for result in results.values())
    for index, result in enumerate(results.values()):
        ax.step(
            np.arange(most + 1), result.curve.roc(most, continuous), where="post", **_style(index)
        )
    kind = "Continuous" if continuous else "Discrete"
    ax.set(title=f"{kind} ROC", xlabel="False positives", ylabel="True positive rate")
    finish(ax, most, list(results), ax.lines[-len(results) :])


def draw_precision_recall(ax: Axes, results: Mapping[str, Scores]) -> None:
    """The interpolated curves, whose areas are the APs."""
    for index, result in enumerate(results.values()):
        recall, precision = result.curve.interpolated()
        reached = np.append(_RECALLS[recall.max(initial=0) > _RECALLS], recall[-1:])
        at = precision[np.searchsorted(recall, reached)]
        ax.plot(np.append(reached, reached[-1:]), np.append(at, 0 * at[-1:]), **_style(index))
    ax.set(title="Precision–recall", xlabel="Recall", ylabel="Precision")
    finish(ax, 1, list(results), ax.lines[-len(results) :])


def finish(ax: Axes, right: float | None, labels: list[str], artists: Any) -> None:
    """Give axes of rates the common look, and a legend in which labels stay plain text."""
    ax.set(xlim=None if right is None else (0, right), ylim=(0, 1.02), axisbelow=True)
    if right is not None:
        ax.locator_params(axis="x", nbins=5)
    ax.grid(color="0.9")
    ax.spines[["top", "right"]].set_visible(False)
    if any(labels):
        legend = ax.legend(
            artists,
            ["-"] * len(labels),
            fontsize="small",
            loc="lower left" if right is None else "best",
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            short = label if len(label) <= _LABEL_LENGTH else label[: _LABEL_LENGTH - 1] + "…"
            text.set(text=short, parse_math=False)


def _style(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "linestyle": ("-", "--", ":", "-.")[index // 10 % 4]}
