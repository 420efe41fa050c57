"""Detections on photos whose labels were drawn before their EXIF rotation.

Those labels are scored upright. A detector may have seen such a photo upright, as OpenCV reads
it, or as it is stored, as Pillow does.
"""

from dataclasses import replace

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.box_formats import NOT_RESIZED, STORED
from fddb360_datasets.formats.detections.run import Run
from fddb360_datasets.geometry.boxes import bounding_boxes, box_corners, to_xywh
from fddb360_datasets.scoring.read import placed, rotated_corners_of
from fddb360_datasets.scoring.regions import HIT, Shapes, overlapping_pairs
from fddb360_datasets.scoring.truth import Truth


def turned_upright(run: Run, truth: Truth, images: np.ndarray) -> Run:
    """The run's boxes in upright pixels, if they were given in the stored ones."""
    from fddb360_datasets.formats.images import QUARTER_TURNS, upright_points  # loads Pillow

    turns, sizes = _turns(run, truth, images)[:, None], truth.sizes[images.clip(0)[run.image]]
    stored = np.where(np.isin(turns, QUARTER_TURNS), sizes[:, ::-1], sizes)

    def upright(corners: np.ndarray) -> np.ndarray:
        return upright_points(corners, turns, stored[:, None])

    boxes, rotated = to_xywh(run.shapes, run.box_format, stored), None
    sound = (boxes[:, 2:] >= 0).all(axis=1)  # the others are refused later
    boxes[sound] = bounding_boxes(upright(box_corners(boxes)))[sound]
    if run.rotated is not None:
        corners = upright(rotated_corners_of(run, np.arange(len(boxes)), stored))
        rotated = (corners / sizes[:, None]).reshape(-1, 8)
    stated = run.stated_format and "xywh"
    return replace(run, shapes=boxes, rotated=rotated, usual_format="xywh", stated_format=stated)


def check_upright(run: Run, truth: Truth, images: np.ndarray) -> None:
    """Ask which pixels the boxes are in, if they find more labels in the stored ones."""

    def labels_found(reading: Run) -> int:
        found = Shapes.of(placed(reading, truth, images))._replace(classes=None)
        pairs = overlapping_pairs(truth.targets, found, truth.sizes)
        return len(np.unique(pairs.target[pairs.overlap > HIT]))

    run = run.take(_turns(run, truth, images) > 1)
    if labels_found(turned_upright(run, truth, images)) > labels_found(run):
        raise Fddb360Error(
            f"{run.source}: on photos with an EXIF rotation, the boxes seem to be in the stored "
            "pixels, as the labels are, and not in the upright ones",
            f"Pass {argument('resized_to', STORED)} to score them so; if they are not, pass "
            f"{argument('resized_to', NOT_RESIZED)}.",
        )


def _turns(run: Run, truth: Truth, images: np.ndarray) -> np.ndarray:
    """For each detection, the EXIF orientation by which its image's labels were turned, or 1."""
    turns = np.array([truth.origin.turned.get(name, 1) for name in truth.names])
    return np.where(images >= 0, turns[images.clip(0)], 1)[run.image]
