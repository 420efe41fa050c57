"""Figures of where a detector fails. Each function draws on Matplotlib axes."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.scoring.measure import FALSE_POSITIVES_A_FOLD, CrossValidation
from fddb360_datasets.scoring.plots import finish
from fddb360_datasets.scoring.regions import bounds, centres
from fddb360_datasets.scoring.result import Result


def missed_centres(result: Result, false_positives: int | None = None) -> np.ndarray:
    """The missed faces' centres on the unit disc, y down. One outside moves onto the circle."""
    truth = result.truth
    if truth.radius is None:
        raise Fddb360Error("only a result on fisheye images has a disc to draw")
    missed = ~result.found(false_positives)
    boxes, sizes = bounds(truth.faces[missed]), truth.sizes[truth.face_image[missed]]
    camera = truth.origin.camera
    axis = camera.project([0, 0, 1]) / camera.size if camera else 0.5  # in shares of the image
    offsets = centres(boxes) - sizes * axis
    scale = np.minimum(truth.radius[missed], 1) / np.maximum(np.hypot(*offsets.T), 1e-9)
    return offsets * scale[:, None]


def draw_missed_faces(ax: Axes, result: Result) -> None:
    """Mark where on the disc the missed objects lie, as the paper's figure 7 does."""
    points = missed_centres(result)
    size = float(np.clip(8000 / max(len(points), 1), 1.5, 20))
    ax.scatter(points[:, 0], points[:, 1], s=size, c="C3", alpha=0.55, lw=0, rasterized=True)
    for radius in (*result.radius_edges, 1):
        ax.add_patch(Circle((0, 0), radius, fill=False, color="0.4", ls=":" if radius < 1 else "-"))
    ticks = [-1, -0.5, 0, 0.5, 1]
    ax.set(xlim=(-1.05, 1.05), ylim=(1.05, -1.05), xticks=ticks, yticks=ticks, aspect="equal")
    ax.set_title(f"Missed {result.truth.noun}s: {len(points):,} of {len(result.truth.faces):,}")
    ax.spines[:].set_visible(False)


def draw_causes(ax: Axes, counts: Mapping[str, int]) -> None:
    ax.bar_label(ax.barh(list(counts), list(counts.values()), color="C1"), padding=3)
    ax.set(title="False positives by cause", xticks=[], xlim=(0, 1.15 * max(*counts.values(), 1)))
    ax.invert_yaxis()
    ax.spines[["top", "right", "bottom"]].set_visible(False)


def draw_cross_validation(ax: Axes, splits: CrossValidation) -> None:
    most = 4 * FALSE_POSITIVES_A_FOLD
    for curve in splits.curves.values():
        (each,) = ax.plot(curve.roc(most), color="0.7", lw=1, drawstyle="steps-post")
    each.set_label("each split")
    ax.plot(splits.mean_roc(most), color="C0", drawstyle="steps-post", label="mean")
    ax.set(title="The five test splits", xlabel="False positives", ylabel="True positive rate")
    finish(ax, most)
