"""The pose paper's experiments: `python -m benchmarks.cascade_poses HEAD_POSE [FIGURE_FOLDER]`.

HEAD_POSE holds Pointing'04's folders Person06 to Person10. docs/pose.md gives method and results.
"""

import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.cascade_trials import Finder, Trial, read_heads, read_photos, with_interval
from benchmarks.measuring import folder_from, report
from fddb360_datasets.baselines.cascade.detector import ZOOM
from fddb360_datasets.baselines.cascade.features import WINDOW
from fddb360_datasets.baselines.cascade.merging import detections
from fddb360_datasets.baselines.cascade.model import Cascade, joined, symmetric
from fddb360_datasets.baselines.cascade.model_file import SHIPPED, read_model
from fddb360_datasets.baselines.cascade.pose import PAPER, Ellipsoid, turned
from fddb360_datasets.baselines.cascade.scanning import as_layout, corners, upright_layout
from fddb360_datasets.baselines.cascade.search import flat_windows
from fddb360_datasets.baselines.cascade.training import examples_of, train
from fddb360_datasets.baselines.detectors import load_detector
from fddb360_datasets.detection.fitting import reshaped
from fddb360_datasets.fddb.source import open_source

MODEL = read_model(SHIPPED)
BOTH = symmetric(MODEL.cascade)
PANS = {22.5: (15, 30), 45: (45,), 67.5: (60, 75)}  # the paper's angles, and the nearest here
CURVE = range(41)  # false positives


def finder(cascade: Cascade, layout: np.ndarray) -> Finder:
    def find(image: np.ndarray) -> np.ndarray:
        (windows,) = flat_windows(cascade, [layout], cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), ZOOM)
        return detections(reshaped(windows, MODEL.box))

    return find


def paper_layout(cascade: Cascade, yaw: float) -> tuple[Cascade, np.ndarray]:
    """The paper's steps alone. A subwindow that turns out of sight is mirrored."""
    _, in_sight = PAPER.turn(corners(cascade.subwindows).mean(axis=1), yaw, 0)
    mirror = cascade.mirrored()
    cascade = joined([(cascade if seen else mirror)[k : k + 1] for k, seen in enumerate(in_sight)])
    moved, _ = PAPER.turn(corners(cascade.subwindows), yaw, 0)
    layout = upright_layout(cascade)
    layout[1:] = as_layout(moved.min(axis=1), moved.max(axis=1), 0, WINDOW)
    return cascade, layout


class Study:
    def __init__(self, head_pose: Path, fddb: Path) -> None:
        self.fddb, self.photos, self.heads = fddb, read_photos(fddb), read_heads(head_pose)
        level = [head for head in self.heads if head.tilt == 0 and abs(head.yaw) < 90]
        self.right, self.left = ([head.looking(side) for head in level] for side in (1, -1))
        self.adapted = cache(self._adapted)

    def trial(self, cascade: Cascade, layout: np.ndarray) -> Trial:
        """One layout, on heads that all look right."""
        return Trial.run(finder(cascade, layout), self.right, self.photos)

    def _adapted(self, yaw: float, head: Ellipsoid) -> Trial:
        return self.trial(BOTH, turned(BOTH, yaw, head=head)[0])

    def detectors(self) -> None:
        trials = {}
        for name in ("cascade", "cascade-pose"):
            find = load_detector(name).function
            trials[name] = trial = Trial.run(find, self.heads, self.photos)
            for pans in [*([pan] for pan in range(0, 91, 15)), [45, 60]]:
                report(f"{name}, pan {pans}", with_interval(trial.found(pans)))
            for tilt in (-15, 15):
                report(
                    f"{name}, pan [45, 60], tilt {tilt}", with_interval(trial.found([45, 60], tilt))
                )
            self.sides(name, find, trial)
        upright, adapted = (trial.found([45, 60]) for trial in trials.values())
        report("gain at pan [45, 60]", with_interval(adapted - upright))
        alone = finder(MODEL.cascade, upright_layout(MODEL.cascade))
        self.sides("without its mirror image", alone, Trial.run(alone, [], self.photos))

    def sides(self, name: str, find: Finder, trial: Trial) -> None:
        right, left = trial.on(find, self.right), trial.on(find, self.left)
        for pans in ([30], [45], [60], [75], [15, 30, 45, 60, 75]):
            rates = f"{right.found(pans).mean():.0%} and {left.found(pans).mean():.0%}"
            report(f"{name}, pan {pans}, looking right and left", rates)

    def angles(self) -> Figure:
        """The paper's figures 3 and 4."""
        figure = Figure(figsize=(12, 3.8), layout="constrained")
        upright = self.adapted(0, PAPER)
        for ax, (yaw, pans) in zip(figure.subplots(1, 3, sharey=True), PANS.items(), strict=True):
            ax.set_title(f"Layout for {yaw}°, pan {' and '.join(f'{pan}°' for pan in pans)}")
            draw(ax, upright, [0], "upright detector, upright faces", "k:")
            draw(ax, upright, pans, "upright detector", "k")
            draw(ax, self.trial(*paper_layout(BOTH, yaw)), pans, "the paper's layout")
            draw(ax, self.adapted(yaw, PAPER), pans, "our layout")
            if yaw == 45:
                draw(ax, self.trained_on_the_pose(), pans, "trained on turned faces")
        figure.axes[0].set_ylabel("Detection rate")
        return figure

    def trained_on_the_pose(self) -> Trial:
        with open_source(self.fddb, folds=MODEL.training_folds) as source:
            examples = examples_of(source.samples)
        cascade = train(examples, levels=14, yaws=(33.75, 56.25), workers=1)
        return self.trial(cascade, upright_layout(cascade))

    def ellipsoids(self) -> Figure:
        """The paper's figures 5 and 6."""
        figure = Figure(figsize=(9, 3.8), layout="constrained")
        sizes, radii = figure.subplots(1, 2, sharey=True)
        sizes.set(title="Frame size, pan 45° and 60°", ylabel="Detection rate")
        radii.set(title="Radius along x, pan 45° and 60°")
        for w in (24, 36, 48, 72, 96):
            draw(sizes, self.adapted(45, Ellipsoid(w=w)), [45, 60], f"w = {w}")
        for a in (0.55, 0.7, 0.85, 1.0):
            draw(radii, self.adapted(45, Ellipsoid(a=a)), [45, 60], f"a = {a} w/2")
        return figure


def draw(ax: Axes, trial: Trial, pans: Sequence[int], label: str, style: str = "-") -> None:
    rates = [trial.found(pans, 0, count).mean() for count in CURVE]
    report(f"pan {list(pans)}, {label}", f"{rates[10]:.0%}; mean of the curve {np.mean(rates):.3f}")
    ax.step(CURVE, rates, style, where="post", label=label)
    ax.set(xlabel="False positives in fold 1", xlim=(0, CURVE[-1]), ylim=(0, 1.02))
    ax.grid(alpha=0.3)
    ax.legend(loc="lower right", fontsize="small")


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    study = Study(Path(sys.argv[1]), folder_from("FDDB360_TEST_FDDB"))
    study.detectors()
    for name, figure_of in (("ellipsoid", study.ellipsoids), ("poses", study.angles)):
        figure = figure_of()
        if len(sys.argv) == 3:
            figure.savefig(Path(sys.argv[2]) / f"cascade-{name}.png", dpi=90)


if __name__ == "__main__":
    main()
