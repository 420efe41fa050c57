"""Grouping faces by their distance from the centre, or by their size."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fddb360_datasets.scoring.dataset import DatasetTruth
from fddb360_datasets.scoring.truth import Truth
from fddb360_datasets.store.schema import RADIUS_BANDS

SIZE_BANDS = (32, 96)  # pixels, of the square root of the box's area: COCO's bands


class Band(NamedTuple):
    label: str
    faces: int
    found: int
    recall: float | None  # None if the band has no face


class Grouping(NamedTuple):
    labels: list[str]
    band_of_face: np.ndarray

    def recall(self, found: np.ndarray) -> list[Band]:
        """From whether each face was found."""
        faces = np.bincount(self.band_of_face, minlength=len(self.labels)).tolist()
        hits = np.bincount(self.band_of_face[found], minlength=len(self.labels)).tolist()
        return [
            Band(label, count, hit, hit / count if count else None)
            for label, count, hit in zip(self.labels, faces, hits, strict=True)
        ]


def by_radius(truth: Truth) -> Grouping | None:
    """Only a fisheye image has a radius."""
    return _grouping(truth.radius, RADIUS_BANDS, "") if isinstance(truth, DatasetTruth) else None


def by_size(truth: Truth) -> Grouping:
    return _grouping(face_sizes(truth), SIZE_BANDS, " px")


def face_sizes(truth: Truth) -> np.ndarray:
    """The side of a square as large as each face's box; an ellipse's box lies along its axes."""
    sides = truth.faces[:, 2:] if truth.faces.shape[1] == 4 else 2 * truth.faces[:, :2]
    return np.sqrt(sides.prod(axis=1))


def _grouping(values: np.ndarray, edges: Sequence[float], unit: str) -> Grouping:
    middle = [f"{low} to {high}" for low, high in pairwise(edges)]
    labels = [f"under {edges[0]}", *middle, f"from {edges[-1]}"]
    return Grouping([label + unit for label in labels], np.digitize(values, edges))
