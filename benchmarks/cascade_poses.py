"""The pose paper's experiments, on FDDB: `python -m benchmarks.cascade_poses [FIGURE_FOLDER]`.

docs/leaderboard.md gives the method and the results.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.measuring import folder_from, report
from fddb360_datasets.baselines.cascade.boxes import fit_shape, merged, overlaps, reshaped
from fddb360_datasets.baselines.cascade.model import Cascade
from fddb360_datasets.baselines.cascade.pose import Ellipsoid, turned
from fddb360_datasets.baselines.cascade.samples import Example, face_windows, surroundings
from fddb360_datasets.baselines.cascade.search import flat_windows
from fddb360_datasets.baselines.cascade.storing import SHIPPED, read_model
from fddb360_datasets.baselines.cascade.training import examples_of, train
from fddb360_datasets.fddb.source import open_source
from fddb360_datasets.synthesis.ellipses import ellipse_boxes

LEVELS = 14  # the whole cascade makes too few false positives to draw a curve with
FALSE_POSITIVES, LONGEST = 50, 200  # where gains are read, and where the curves end
HALF_BAND = 11.25  # degrees
CROP = 96  # pixels, for three windows' width around a face

Pose = tuple[Cascade, np.ndarray]


@dataclass(frozen=True)
class Face:
    photo: int
    crop: np.ndarray  # mirrored where needed, so that every face looks to the right
    box: np.ndarray  # 1 × 4, in the crop


@dataclass(frozen=True)
class Scores:
    values: np.ndarray
    photos: np.ndarray


@dataclass(frozen=True)
class Trial:
    faces: Scores  # -1 for a face that was missed
    false_positives: Scores  # highest first

    def rates(self, counts: np.ndarray | int, weights: np.ndarray) -> np.ndarray:
        """The detection rate at each count of false positives, with each photo weighted."""
        so_far = weights[self.false_positives.photos].cumsum()
        floors = np.append(self.false_positives.values, 0)[np.searchsorted(so_far, counts, "right")]
        found = self.faces.values > np.asarray(floors)[..., None]
        return np.average(found, axis=-1, weights=weights[self.faces.photos])


class Study:
    def __init__(self, examples: list[Example], held_out: np.ndarray) -> None:
        self.examples, self.held_out = examples, held_out
        self.everyone = np.ones(len(examples))

    def faces(self, yaw: float, chosen: np.ndarray) -> list[Face]:
        faces = []
        for photo in np.flatnonzero(chosen):
            example = self.examples[photo]
            windows = face_windows(example.ellipses)
            for window, box, own in zip(windows, _boxes(example), example.yaws, strict=True):
                if abs(abs(own) - yaw) < HALF_BAND and window[2] >= 24:
                    crop = surroundings(example.grey, window, 3, CROP)
                    box = (box - [*(window[:2] - window[2]), 0, 0]) * CROP / 3 / window[2]
                    if own < 0:
                        crop, box[0] = crop[:, ::-1].copy(), CROP - box[0] - box[2]
                    faces.append(Face(photo, crop, box[None]))
        return faces

    def false_positives(self, pose: Pose) -> Scores:
        """The detections in the held-out photos that are clear of every face."""
        rows = []
        for photo in np.flatnonzero(self.held_out):
            found = _detections(pose, self.examples[photo].grey, zoom=0.5)
            clear = overlaps(found, _boxes(self.examples[photo])).max(axis=1) < 0.1
            rows += [(score, photo) for score in found[clear, 4]]
        values, photos = np.array(sorted(rows, reverse=True)).T
        return Scores(values, photos.astype(int))

    def trial(self, pose: Pose, yaw: float, false_positives: Scores | None = None) -> Trial:
        """Fit the detector's box to this band on training photos, then score the band's faces."""
        fitting = self.faces(yaw, ~self.held_out)[:100]
        shape = fit_shape([_detections(pose, f.crop) for f in fitting], [f.box for f in fitting])
        faces = self.faces(yaw, self.held_out if yaw < 60 else self.everyone)
        values = []
        for face in faces:
            found = reshaped(_detections(pose, face.crop), shape)
            values.append(found[overlaps(face.box, found)[0] > 0.5, 4].max(initial=-1))
        scores = Scores(np.array(values), np.array([face.photo for face in faces]))
        return Trial(scores, false_positives or self.false_positives(pose))

    def compare(self, what: str, trial: Trial, base: Trial) -> None:
        """Print the gain in detection rate, with a paired 95% interval from resampling photos."""
        random, gains = np.random.RandomState(0), []
        for _ in range(1000):
            weights = np.zeros(len(self.examples))
            for group in map(np.flatnonzero, (self.held_out, ~self.held_out)):
                np.add.at(weights, random.choice(group, len(group)), 1)
            gains.append(np.subtract(*(t.rates(FALSE_POSITIVES, weights) for t in (trial, base))))
        low, high = 100 * np.percentile(gains, [2.5, 97.5])
        after, before = (100 * t.rates(FALSE_POSITIVES, self.everyone) for t in (trial, base))
        gain = f"{after - before:+.1f} points ({low:+.1f} to {high:+.1f})"
        report(f"{what}, {len(trial.faces.values)} faces", f"{before:.1f}% -> {after:.1f}%, {gain}")

    def curve(self, trial: Trial) -> np.ndarray:
        return trial.rates(np.arange(LONGEST + 1), self.everyone)


def _boxes(example: Example) -> np.ndarray:
    return ellipse_boxes(example.ellipses, *example.grey.shape[::-1])


def _detections(pose: Pose, grey: np.ndarray, zoom: float = 1.0) -> np.ndarray:
    return merged(flat_windows([pose], grey, zoom)[0])


def pose_study(study: Study, cascade: Cascade) -> Figure:
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    upright = turned(cascade, 0)
    frontal = study.trial(upright, 0)
    rate = frontal.rates(FALSE_POSITIVES, study.everyone)
    report(f"upright, {len(frontal.faces.values)} faces", f"{rate:.1%}")
    for ax, yaw in zip(figure.subplots(1, 3, sharey=True), (22.5, 45, 67.5), strict=True):
        plain = study.trial(upright, yaw, frontal.false_positives)
        trials = {
            "adapted": study.trial(turned(cascade, yaw), yaw),
            "adapted, mirroring only past 90°": study.trial(
                turned(cascade, yaw, out_of_sight=90), yaw
            ),
        }
        if yaw == 45:
            training = [study.examples[i] for i in np.flatnonzero(~study.held_out)]
            special = train(training, levels=LEVELS, yaws=(yaw - HALF_BAND, yaw + HALF_BAND))
            trials["trained on the pose"] = study.trial(turned(special, 0), yaw)
        ax.plot(study.curve(frontal), "k:", label="upright faces")
        ax.plot(study.curve(plain), "k", label="turned faces")
        for label, trial in trials.items():
            study.compare(f"{yaw}°, {label}", trial, plain)
            ax.plot(study.curve(trial), label=f"turned faces, {label}")
        ax.set(title=f"{yaw}°, {len(plain.faces.values)} faces", xlabel="False positives")
        ax.set(xlim=(0, LONGEST), ylim=(0, 1.01))
        ax.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Detection rate")
    figure.axes[1].legend(loc="lower right", fontsize="small")
    return figure


def ellipsoid_study(study: Study, cascade: Cascade) -> Figure:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    plain = study.curve(study.trial(turned(cascade, 0), 45)).mean()
    report("area under the curve at 45°, not adapted", f"{plain:.3f}")
    settings = {"w": (24, 36, 48, 72, 96), "a": (0.55, 0.7, 0.85, 1.0)}
    for ax, (name, values) in zip(
        figure.subplots(1, 2, sharey=True), settings.items(), strict=True
    ):
        areas = []
        for value in values:
            pose = turned(cascade, 45, head=Ellipsoid(**{name: value}))
            areas.append(study.curve(study.trial(pose, 45)).mean())
            report(f"area under the curve at 45°, {name} = {value}", f"{areas[-1]:.3f}")
        ax.plot(values, areas, "o-", label="adapted")
        ax.axhline(plain, color="k", label="not adapted")
        ax.set(xlabel={"w": "w (pixels)", "a": "a, as a share of w / 2"}[name], xticks=values)
        ax.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Area under the ROC curve at 45°")
    figure.axes[1].legend(loc="lower right", fontsize="small")
    return figure


def main() -> None:
    model = read_model(SHIPPED)
    with open_source(folder_from("FDDB360_TEST_FDDB")) as source:
        held_out = np.array([photo.fold not in model.training_folds for photo in source.photos])
        study = Study(examples_of(source.photos), held_out)
    for name, experiment in (("poses", pose_study), ("ellipsoid", ellipsoid_study)):
        figure = experiment(study, model.cascade.first_levels(LEVELS))
        if len(sys.argv) > 1:
            figure.savefig(Path(sys.argv[1]) / f"cascade-{name}.png", dpi=90)


if __name__ == "__main__":
    main()
