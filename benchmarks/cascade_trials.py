"""Detection rate on Pointing'04's heads, against false positives in FDDB's photos."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from fddb360_datasets.fddb.source import open_source
from fddb360_datasets.geometry.boxes import overlaps

PEOPLE = range(6, 11)  # the settings were chosen on people 1 to 5
FALSE_POSITIVES = 10  # where a rate is stated
CLEAR = 0.1  # a false positive overlaps every face by less

Finder = Callable[[np.ndarray], np.ndarray]  # RGB image -> N × 5 detections


@dataclass(frozen=True)
class Head:
    person: int
    yaw: int  # positive faces the image's right, which is Pointing'04's negative pan
    tilt: int  # positive looks up
    image: np.ndarray
    centre: np.ndarray

    def looking(self, side: int) -> "Head":
        """The head, mirrored if it does not face the right (1) or the left (-1)."""
        if side * self.yaw >= 0:
            return self
        centre = np.array([self.image.shape[1] - self.centre[0], self.centre[1]])
        return replace(self, yaw=-self.yaw, image=self.image[:, ::-1].copy(), centre=centre)


def read_heads(folder: Path) -> list[Head]:
    heads = []
    for person in PEOPLE:
        for file in sorted(folder.glob(f"Person{person:02}/*.jpg")):
            tilt, pan = map(int, re.findall(r"[+-]\d+", file.stem))
            centre = np.array(file.with_suffix(".txt").read_text().split()[-4:-2], float)
            image = _halved(cv2.cvtColor(cv2.imread(str(file)), cv2.COLOR_BGR2RGB))
            heads.append(Head(person, -pan, tilt, image, centre / 2))
    return heads


def read_photos(fddb: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """The photos of fold 1, each with its faces' boxes."""
    with open_source(fddb, folds=[1]) as source:
        return [(_halved(s.image.pixels()), s.objects.boxes / 2) for s in source.samples]


def _halved(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class Trial:
    """One detector's scores."""

    heads: np.ndarray  # N × 4: person, yaw, tilt, and the best score of a box around the centre
    false_positives: np.ndarray  # highest first

    @classmethod
    def run(
        cls, find: Finder, heads: Sequence[Head], photos: Sequence[tuple[np.ndarray, np.ndarray]]
    ) -> "Trial":
        wrong = []
        for image, faces in photos:
            found = find(image)
            wrong.extend(found[overlaps(found, faces).max(axis=1) < CLEAR, 4])
        return cls(np.empty((0, 4)), np.sort(wrong)[::-1]).on(find, heads)

    def on(self, find: Finder, heads: Sequence[Head]) -> "Trial":
        """The same detector on other heads."""
        rows = []
        for head in heads:
            found = find(head.image)
            around = (head.centre > found[:, :2]) & (head.centre < found[:, :2] + found[:, 2:4])
            score = found[around.all(axis=1), 4].max(initial=-1)
            rows.append([head.person, head.yaw, head.tilt, score])
        return replace(self, heads=np.array(rows))

    def found(
        self, pans: Sequence[int], tilt: int = 0, false_positives: int = FALSE_POSITIVES
    ) -> np.ndarray:
        """For each person, the share of their heads at these pans that is found."""
        least = self.false_positives[false_positives:].max(initial=-0.5)
        people, yaws, tilts, scores = self.heads.T
        chosen = np.isin(abs(yaws), pans) & (tilts == tilt)
        return np.array([(scores[chosen & (people == p)] > least).mean() for p in PEOPLE])


def with_interval(of_people: np.ndarray) -> str:
    """The mean in percent, with its 95% interval from resampling the people."""
    drawn = np.random.RandomState(0).choice(of_people, (10_000, len(of_people))).mean(axis=1)
    low, high = 100 * np.percentile(drawn, [2.5, 97.5])
    return f"{100 * of_people.mean():.1f} ({low:.0f} to {high:.0f})"
