"""The pose paper's experiments, on FDDB: `python -m benchmarks.cascade_poses [FIGURE_FOLDER]`.

It trains two cascades for each of the five splits. docs/leaderboard.md gives method and results.
"""

import sys
from pathlib import Path

import loky
import numpy as np
from matplotlib.figure import Figure

from benchmarks.cascade_trials import HALF_BAND, Split, Trial, rates
from benchmarks.measuring import folder_from, report
from fddb360_datasets.baselines.cascade.pose import Ellipsoid, turned
from fddb360_datasets.baselines.cascade.training import examples_of, train
from fddb360_datasets.detection.workers import worker_pool
from fddb360_datasets.fddb.source import open_source
from fddb360_datasets.store.splits import CROSS_VALIDATION

LEVELS = 14  # the whole cascade makes too few false positives to draw a curve with
GAIN_AT, CURVE = [50], range(201)  # false positives in each split
YAWS = (22.5, 45, 67.5)
HEADS = {"w": (24, 36, 48, 72, 96), "a": (0.55, 0.7, 0.85, 1.0)}

Trials = dict[tuple[float, object], list[Trial]]  # (yaw, detector) -> a trial for each split


def trials_on(name: str) -> dict[tuple[float, object], Trial]:
    parts = []
    for folds in CROSS_VALIDATION[name].values():
        with open_source(folder_from("FDDB360_TEST_FDDB"), folds=folds) as source:
            parts.append(examples_of(source.photos))
    split = Split(*parts)
    cascade = train(split.training, levels=LEVELS, workers=1)
    upright = split.trial(turned(cascade, 0), 0)
    trials: dict[tuple[float, object], Trial] = {(0, "plain"): upright}
    for yaw in YAWS:
        trials[yaw, "plain"] = split.trial(turned(cascade, 0), yaw, upright.false_positives)
        trials[yaw, "adapted"] = split.trial(turned(cascade, yaw), yaw)
    special = train(split.training, levels=LEVELS, yaws=(45 - HALF_BAND, 45 + HALF_BAND), workers=1)
    trials[45, "trained on the pose"] = split.trial(turned(special, 0), 45)
    trials[45, Ellipsoid()] = trials[45, "adapted"]
    for head in (Ellipsoid(**{key: value}) for key in HEADS for value in HEADS[key]):
        if (45, head) not in trials:
            trials[45, head] = split.trial(turned(cascade, 45, head=head), 45)
    return trials


def faces_in(trials: list[Trial]) -> str:
    return f"{sum(len(trial.faces.values) for trial in trials):,} faces"


def compare(what: str, after: list[Trial], before: list[Trial]) -> None:
    """Print the gain in detection rate, with its paired 95% interval."""
    gains = [rates(after, GAIN_AT, seed) - rates(before, GAIN_AT, seed) for seed in range(1000)]
    low, high = 100 * np.percentile(gains, [2.5, 97.5])
    new, old = (100 * rates(trials, GAIN_AT)[0] for trials in (after, before))
    gain = f"{new - old:+.1f} points ({low:+.1f} to {high:+.1f})"
    report(f"{what}, {faces_in(after)}", f"{old:.1f}% -> {new:.1f}%, {gain}")


def pose_study(trials: Trials) -> Figure:
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    upright = trials[0, "plain"]
    report(f"upright, {faces_in(upright)}", f"{rates(upright, GAIN_AT)[0]:.1%}")
    for ax, yaw in zip(figure.subplots(1, 3, sharey=True), YAWS, strict=True):
        plain = trials[yaw, "plain"]
        ax.plot(rates(upright, CURVE), "k:", label="upright faces")
        ax.plot(rates(plain, CURVE), "k", label="turned faces")
        for label in ("adapted", "trained on the pose"):
            if better := trials.get((yaw, label)):
                compare(f"{yaw}°, {label}", better, plain)
                compare("    cv_1 alone", better[:1], plain[:1])
                ax.plot(rates(better, CURVE), label=f"turned faces, {label}")
        ax.set(title=f"{yaw}°, {faces_in(plain)}", xlabel="False positives in each split")
        ax.set(xlim=(0, CURVE[-1]), ylim=(0, 1))
        ax.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Detection rate")
    figure.axes[1].legend(loc="lower right", fontsize="small")
    return figure


def ellipsoid_study(trials: Trials) -> Figure:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    plain = rates(trials[45, "plain"], CURVE).mean()
    report("area under the curve at 45°, not adapted", f"{plain:.3f}")
    for ax, (key, values) in zip(figure.subplots(1, 2, sharey=True), HEADS.items(), strict=True):
        areas = [rates(trials[45, Ellipsoid(**{key: value})], CURVE).mean() for value in values]
        for value, area in zip(values, areas, strict=True):
            report(f"area under the curve at 45°, {key} = {value}", f"{area:.3f}")
        ax.plot(values, areas, "o-", label="adapted")
        ax.axhline(plain, color="k", label="not adapted")
        ax.set(xlabel={"w": "w (pixels)", "a": "a, as a share of w / 2"}[key], xticks=values)
        ax.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Area under the ROC curve at 45°")
    figure.axes[1].legend(loc="lower right", fontsize="small")
    return figure


def main() -> None:
    folder_from("FDDB360_TEST_FDDB")
    with worker_pool(loky.cpu_count()) as pool:
        splits = list(pool.map(trials_on, CROSS_VALIDATION))
    trials = {key: [split[key] for split in splits] for key in splits[0]}
    for name, study in (("poses", pose_study), ("ellipsoid", ellipsoid_study)):
        figure = study(trials)
        if len(sys.argv) > 1:
            figure.savefig(Path(sys.argv[1]) / f"cascade-{name}.png", dpi=90)


if __name__ == "__main__":
    main()
