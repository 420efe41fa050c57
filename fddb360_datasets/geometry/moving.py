"""Moving labels into another image. Every transform and conversion goes through `moved_objects`.

An object's new box depends on its own shapes alone. It bounds the part that shows of the object's
segments or mask, and `visible` is a share of their area. An object with neither goes through as an
outline: its own, its rotated box, or the ellipse in its box. Its new box keeps the margins that
the old one had around that outline, and `visible` is a share of the box.

A shape's *reach* is how far it extends to the left, top, right and bottom: its bounds, with the
first two negated. So a margin adds to it on every side.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fddb360_datasets.geometry import polygons
from fddb360_datasets.geometry.boxes import ellipses_in
from fddb360_datasets.geometry.polygons import NO_AREA, Rings, has_points

if TYPE_CHECKING:
    from fddb360_datasets.geometry.objects import Objects

# Takes M × 2 points and the M rows of their objects. Gives M × 2 points, NaN where there are none.
RowMap = Callable[[np.ndarray, np.ndarray], np.ndarray]

LEAST_VISIBLE = 0.5
_OUTWARDS = np.array([[-1.0, 0], [0, -1], [1, 0], [0, 1]])  # from the left, top, right and bottom
_TO_REACH = np.array([-1, -1, 1, 1])  # times bounds, and times a reach for its bounds
_BEND = 0.1  # pixels by which a moved edge may stray from the curve that it stands for
_RIM_STEP = 3  # pixels between the points of an edge that leaves the lens's field
_MOST_PARTS = 256  # of one edge
_SLACK = 1e-6  # pixels of rounding error


def in_view(visible: np.ndarray) -> np.ndarray:
    """Whether objects count as ground truth, from the share of each that shows."""
    return visible > LEAST_VISIBLE


def moved_objects(objects: "Objects", move: RowMap, size: tuple[int, int]) -> "Objects":
    """The objects in an image of this width and height, without their raster masks."""
    if not len(objects):
        return replace(objects, masks=None)
    shapes = polygons.mask_shapes(objects)
    masked = [row for row, shape in enumerate(shapes) if shape]
    boxes, shares = np.zeros((len(objects), 4)), np.zeros(len(objects))
    if len(masked) < len(objects) or objects.outlines is not None:
        old_outlines = _outlines(objects)
        outlines, in_field = _moved_sets(old_outlines, move)
        margins = _moved_margins(objects.boxes, old_outlines, move)
        boxes, in_image = _outline_boxes(outlines, margins, size)
        shares = in_field * in_image
    if masked:
        moved, in_field = _moved_rings(_subdivided(Rings.of(shapes), move), move)
        shapes, in_image = polygons.cut_to_image(moved, size)
        boxes[masked] = _trimmed(Rings.of(shapes).bounds() * _TO_REACH, size)[0][masked]
        shares[masked] = (in_field * in_image)[masked]

    visible = objects.visible * shares.round(9)  # so that an exact half stays one
    changes: dict = {"boxes": boxes, "visible": visible, "masks": None}
    if objects.segments is not None:
        pairs = zip(objects.segments, shapes, strict=True)
        changes["segments"] = [new if len(old) else [] for old, new in pairs]
    if (given := objects.outlines) is not None:
        changes["outlines"] = _pressed(outlines[:, : given.shape[1]], given, size)
    if (given := objects.polygons) is not None:
        changes["polygons"] = _pressed(_moved_sets(given, move)[0], given, size)
    if objects.keypoints is not None:
        changes["keypoints"] = _moved_keypoints(objects.keypoints, move, size)
    return replace(objects, **changes)


def _outlines(objects: "Objects") -> np.ndarray:
    """N × P × 2: each object's outline, or else its rotated box, or else the ellipse in its box."""
    own = objects.outlines
    outlined = has_points(own, len(objects))
    if own is not None and outlined.all():
        return own
    outlines = ellipses_in(objects.boxes)
    if (rotated := polygons.has_rotated_box(objects)).any():
        corners = polygons.corners_of(objects)[rotated]
        sides = np.roll(corners, -1, axis=1) - corners
        eighths = np.arange(8)[:, None] / 8
        outlines[rotated] = (corners[:, :, None] + sides[:, :, None] * eighths).reshape(-1, 32, 2)
    if own is not None:  # the shorter outlines repeat their last points
        places = np.arange(max(own.shape[1], outlines.shape[1]))
        outlines = outlines.take(places, axis=1, mode="clip")
        outlines[outlined] = own[outlined].take(places, axis=1, mode="clip")
    return outlines


def _outline_boxes(
    outlines: np.ndarray, margins: np.ndarray, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The boxes of moved outlines in the image, and the share of each that its border leaves."""
    reach = _reach(outlines)
    boxes, shares = _trimmed(reach + margins, size)
    # A cut on one side may shorten a slanted object on others. One that is mostly outside keeps
    # its whole trimmed box, as a region to ignore.
    passes = reach - _SLACK > (0, 0, *size)
    if (cut := passes.any(axis=1) & in_view(shares)).any():
        inside = polygons.bounds_in_image(outlines[cut], size) * _TO_REACH
        kept = np.where(passes[cut] | np.isnan(inside), reach[cut], inside)
        boxes[cut] = _trimmed(kept + margins[cut], size)[0]
    return boxes, shares


def _subdivided(rings: Rings, move: RowMap) -> Rings:
    """With points added along the edges that `move` bends or loses, and along no others."""
    steps = rings.following() - rings.points
    thirds = rings.points + np.array([0, 1 / 3, 2 / 3, 1])[:, None, None] * steps
    moved = move(thirds.reshape(-1, 2), np.tile(rings.point_owners, 4)).reshape(4, -1, 2)
    # The bend is how far the two inner points lie from the chord between the outer ones.
    inner, chord = moved[1:3] - moved[0], moved[3] - moved[0]
    crossed = abs(inner[..., 0] * chord[:, 1] - inner[..., 1] * chord[:, 0]).max(axis=0)
    bend = crossed / (np.hypot(*chord.T) + _SLACK)
    parts = np.where(np.isnan(bend), np.hypot(*steps.T) / _RIM_STEP, np.sqrt(bend / _BEND))
    parts = np.ceil(parts).clip(1, _MOST_PARTS).astype(int)
    edge = np.arange(len(parts)).repeat(parts)
    along = (np.arange(len(edge)) - (parts.cumsum() - parts)[edge]) / parts[edge]
    points = rings.points.take(edge, axis=0) + along[:, None] * steps.take(edge, axis=0)
    return rings._replace(points=points, ring=rings.ring[edge])


def _moved_rings(rings: Rings, move: RowMap) -> tuple[Rings, np.ndarray | float]:
    """The part of the polygons that `move` maps, moved, and its share of each shape.

    A lost point slides towards the middle of its polygon's other points until it is mapped, so the
    polygon follows the edge of the lens's field. A polygon that is all lost stays NaN.
    """
    owners = rings.point_owners
    moved = move(rings.points, owners)
    lost = np.isnan(moved[:, 0])
    if not lost.any():
        return rings._replace(points=moved), 1.0
    mapped, count = rings.ring[~lost], len(rings.owners)
    counts = np.bincount(mapped, minlength=count)
    sums = np.stack([np.bincount(mapped, axis, count) for axis in rings.points[~lost].T], axis=1)
    sliding = np.flatnonzero(lost & (counts > 0)[rings.ring])
    middles = sums[rings.ring[sliding]] / counts[rings.ring[sliding], None]
    kept = np.where(lost[:, None], 0, rings.points)
    if len(sliding):
        kept[sliding] = _last_mapped(middles, rings.points[sliding], owners[sliding], move)
        moved[sliding] = move(kept[sliding], owners[sliding])
    share = (rings._replace(points=kept).areas() + NO_AREA) / (rings.areas() + NO_AREA)
    return rings._replace(points=moved), np.minimum(share, 1)


def _last_mapped(start: np.ndarray, end: np.ndarray, rows: np.ndarray, move: RowMap) -> np.ndarray:
    """The last point that `move` maps on the way from each start to its end, to 1 / 512 of it."""
    step, rows = end - start, np.tile(rows, 7)
    for _ in range(3):
        step = step / 8
        tried = move((start + np.arange(1, 8)[:, None, None] * step).reshape(-1, 2), rows)
        mapped = ~np.isnan(tried[:, 0]).reshape(7, -1)
        start = start + step * mapped.sum(axis=0)[:, None]
    return start


def _moved_points(points: np.ndarray, move: RowMap) -> np.ndarray:
    """Move N × P × 2 points, of which each object has P."""
    rows = np.arange(len(points)).repeat(points.shape[1])
    return move(points.reshape(-1, 2), rows).reshape(points.shape)


def _moved_sets(points: np.ndarray, move: RowMap) -> tuple[np.ndarray, np.ndarray | float]:
    """As `_moved_rings`, for N × P × 2 points."""
    moved, in_field = _moved_rings(Rings.one_each(points), move)
    return moved.points.reshape(points.shape), in_field


def _reach(points: np.ndarray) -> np.ndarray:
    """The N × 4 reach of N × P × 2 points."""
    return np.fmax.reduce(_OUTWARDS @ points.transpose(0, 2, 1), axis=2)


def _trimmed(reach: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that reach so far, within the image, and the share of each that is left."""
    whole = reach[:, :2] + reach[:, 2:]
    corners = np.minimum(np.fmax(reach * _TO_REACH + 0.0, 0), (*size, *size))
    corners[:, 2:] = sides = np.maximum(corners[:, 2:] - corners[:, :2], 0)
    return corners, sides[:, 0] * sides[:, 1] / np.fmax(whole[:, 0] * whole[:, 1], NO_AREA)


def _pressed(moved: np.ndarray, old: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The image's nearest points to moved ones. A lost one is 0, and one that was NaN stays so."""
    pressed = np.minimum(np.fmax(moved, 0), size)
    pressed[np.isnan(old[:, 0, 0])] = np.nan
    return pressed


def _moved_margins(boxes: np.ndarray, outlines: np.ndarray, move: RowMap) -> np.ndarray:
    """What to add to the reach of each moved outline, since a box is often wider than its object.

    A side's margin is made of the old margins that now face that way, weighted by how squarely.
    """
    low, sides = boxes[:, :2], boxes[:, 2:]
    margins = np.concatenate([-low, low + sides], axis=1) - _reach(outlines)
    if not (abs(margins) > _SLACK).any():
        return np.zeros_like(margins)
    around = _moved_points((low + sides / 2)[:, None] + _OUTWARDS, move)
    steps = (around - around[:, [2, 3, 0, 1]]) / 2  # where a step towards each old side leads
    lengths = np.fmax(np.hypot(steps[..., :1], steps[..., 1:]), _SLACK)
    weights = np.fmax(steps @ _OUTWARDS.T, 0) ** 2 / lengths  # N × old side × new side
    return (margins[:, None] @ weights)[:, 0]


def _moved_keypoints(keypoints: np.ndarray, move: RowMap, size: tuple[int, int]) -> np.ndarray:
    """Move N × K × 2 points, or N × K × 3 with COCO's flags.

    A point with a flag becomes 0, 0, 0 if it is not labelled or leaves the image. One with no flag
    keeps its true place, which may be outside, or is NaN if it has none. −1, −1 marks a missing
    one, and stays.
    """
    points = _moved_points(keypoints[..., :2], move)
    if keypoints.shape[-1] == 2:
        return np.where((keypoints == -1).all(axis=-1, keepdims=True), keypoints, points)
    shown = (keypoints[..., 2] > 0) & ((points >= 0) & (points <= size)).all(axis=-1)
    return np.where(shown[..., None], np.dstack([points, keypoints[..., 2]]), 0)
