"""Moving labels into another image. Every transform and conversion goes through `moved_objects`.

What happens to an object depends on its own shapes alone:

| It has                    | Its new box bounds                       | `visible` is a share of |
| ------------------------- | ---------------------------------------- | ----------------------- |
| Segments or a mask        | The part of those that shows             | Their area              |
| An outline, a rotated box | That part, with the old box's margins    | Its box                 |
| A bare box                | That part of the ellipse that fills it   | Its box                 |

An ignored or half-hidden object with no mask keeps all that shows of its box, so that nothing of
it is left as background.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fddb360_datasets.geometry import polygons
from fddb360_datasets.geometry.boxes import box_corners, box_points, ellipses_in, trimmed
from fddb360_datasets.geometry.polygons import NO_AREA, Rings, Shape, has_points

if TYPE_CHECKING:
    from fddb360_datasets.geometry.objects import Objects

# Takes M × 2 points and the M rows of their objects. Gives M × 2 points, NaN where there are none.
RowMap = Callable[[np.ndarray, np.ndarray], np.ndarray]

LEAST_VISIBLE = 0.5
_OUTWARDS = np.array([[-1.0, 0], [0, -1], [1, 0], [0, 1]])  # from the left, top, right and bottom
_GROW = np.array([-1, -1, 1, 1])  # the sign of a margin on those sides
_BEND = 0.1  # pixels by which a moved edge may stray from the curve that it stands for
_RIM_STEP = 3  # pixels between the points of an edge that leaves the lens's field
_MOST_PARTS = 256  # of one edge
_SLACK = 1e-6  # pixels of rounding error


def in_view(visible: np.ndarray) -> np.ndarray:
    """Whether objects count as ground truth, from the share of each that shows."""
    return visible > LEAST_VISIBLE


class Moved(NamedTuple):
    """Objects in another image, and what their new boxes were made from."""

    objects: "Objects"  # without raster masks
    shapes: list[Shape]  # the part of each that shows, in the new image
    sources: list[Shape]  # the part of each that its area left, in the old image


def moved_objects(
    objects: "Objects", move: RowMap, size: tuple[int, int], areas: np.ndarray | None = None
) -> Moved:
    """The objects in an image of this width and height, with `visible` lowered to match.

    `areas` may hold a Shapely geometry for each object: the part of its old image that shows.
    """
    if not len(objects):
        return Moved(replace(objects, masks=None), [], [])
    count, rows = len(objects), np.arange(len(objects))
    masks = polygons.mask_shapes(objects)
    masked = np.array([bool(shape) for shape in masks])
    outlines, rectangles = _outlines_and_rectangles(objects)
    moved_outlines = _moved_sets(outlines, move)

    # Most objects have no mask and show whole, so their moved outlines are all that is needed.
    margins = _moved_margins(objects.boxes, outlines, move) * ~masked[:, None]
    bounds = Rings.one_each(moved_outlines).bounds() + margins
    sources = [mask or [outline] for mask, outline in zip(masks, outlines, strict=True)]
    shapes: list[Shape] = [[outline] for outline in moved_outlines]
    visible = objects.visible.astype(float)
    whole = ~masked & ~objects.ignored & _shows_whole(objects.boxes, move, size, areas)

    if len(cut := rows[~whole]):
        # Each of the others goes through as its shape and, unless it has a mask, as its box too.
        boxed = cut[~masked[cut]]
        owners = np.concatenate([cut, boxed])
        flat = [sources[row] for row in cut] + [[rectangle] for rectangle in rectangles[boxed]]
        flat, shown, shares = _shown_parts(flat, owners, move, size, areas)
        as_shape = np.arange(len(cut))
        as_box = as_shape.copy()
        as_box[~masked[cut]] = np.arange(len(cut), len(owners))
        visible[cut] *= shares[as_box].round(9)  # so that an exact half stays one
        ignored = objects.ignored[cut] | ~in_view(visible[cut])
        chosen = np.where(ignored, as_box, as_shape).tolist()
        for row, place in zip(cut.tolist(), chosen, strict=True):
            sources[row], shapes[row] = flat[place], shown[place]
        shown_bounds = Rings.of([shown[place] for place in chosen]).bounds()
        # A margin is negative where an outline passes its box. It must not shrink a cut side.
        widened = shown_bounds + _GROW * np.maximum(_GROW * margins[cut], 0)
        narrowed = _GROW * np.minimum(_GROW * widened, _GROW * bounds[cut])
        bounds[cut] = np.where((masked[cut] | ignored)[:, None], shown_bounds, narrowed)

    bounds[np.isnan(bounds)] = 0
    boxes = trimmed(np.hstack([bounds[:, :2], bounds[:, 2:] - bounds[:, :2]]), size)
    visible[(boxes[:, 2:] <= 0).any(axis=1)] = 0
    changes: dict = {"boxes": boxes, "visible": visible, "masks": None}
    if objects.segments is not None:
        had_segments = masked & [bool(each) for each in objects.segments]
        changes["segments"] = [shapes[row] if had_segments[row] else [] for row in range(count)]
    if objects.outlines is not None:
        own = moved_outlines[:, : objects.outlines.shape[1]]
        changes["outlines"] = _pressed(own, objects.outlines, size)
    if objects.polygons is not None:
        changes["polygons"] = _pressed(_moved_sets(objects.polygons, move), objects.polygons, size)
    if objects.keypoints is not None:
        changes["keypoints"] = _moved_keypoints(objects.keypoints, move, size, areas)
    return Moved(replace(objects, **changes), shapes, sources)


def _outlines_and_rectangles(objects: "Objects") -> tuple[np.ndarray, np.ndarray]:
    """Each object's outline, N × P × 2, and the corners of the box that holds it, N × 4 × 2.

    The outline is the object's own, or else its rotated box, or else the ellipse in its box.
    """
    rectangles, own = box_corners(objects.boxes), objects.outlines
    outlined = has_points(own, len(objects))
    if own is not None and outlined.all():
        return own, rectangles
    outlines = ellipses_in(objects.boxes)
    if (rotated := polygons.has_rotated_box(objects) & ~outlined).any():
        rectangles[rotated] = corners = polygons.corners_of(objects)[rotated]
        sides = np.roll(corners, -1, axis=1) - corners
        eighths = np.arange(8)[:, None] / 8
        outlines[rotated] = (corners[:, :, None] + sides[:, :, None] * eighths).reshape(-1, 32, 2)
    if own is not None:  # the shorter outlines repeat their last points
        places = np.arange(max(own.shape[1], outlines.shape[1]))
        outlines = outlines.take(places, axis=1, mode="clip")
        outlines[outlined] = own[outlined].take(places, axis=1, mode="clip")
    return outlines, rectangles


def _shows_whole(
    boxes: np.ndarray, move: RowMap, size: tuple[int, int], areas: np.ndarray | None
) -> np.ndarray:
    """Whether each box lies in its area, and its corners and edge midpoints land in the image."""
    points = _moved_points(box_points(boxes), move)
    whole = ((points >= -_SLACK) & (points - _SLACK <= size)).all(axis=(1, 2))
    if areas is not None:
        import shapely

        whole &= shapely.covers(areas, shapely.polygons(box_corners(boxes)))
    return whole


def _shown_parts(
    shapes: list[Shape],
    rows: np.ndarray,
    move: RowMap,
    size: tuple[int, int],
    areas: np.ndarray | None,
) -> tuple[list[Shape], list[Shape], np.ndarray]:
    """For shapes of these objects: what their areas leave, what shows once moved, and its share."""

    def move_shapes(points: np.ndarray, owners: np.ndarray) -> np.ndarray:
        return move(points, rows[owners])

    in_area: np.ndarray | float = 1.0
    if areas is not None:
        shapes, in_area = polygons.cut_to(areas[rows], shapes)
    moved, in_field = _moved_rings(_subdivided(Rings.of(shapes), move_shapes), move_shapes)
    shown, in_image = polygons.cut_to_image(moved, size)
    return shapes, shown, in_area * in_field * in_image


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
    points = rings.points[edge] + along[:, None] * steps[edge]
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
    share = rings._replace(points=kept).areas() / np.fmax(rings.areas(), NO_AREA)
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


def _moved_sets(points: np.ndarray, move: RowMap) -> np.ndarray:
    """As `_moved_points`, for polygons, whose lost points slide into the lens's field."""
    return _moved_rings(Rings.one_each(points), move)[0].points.reshape(points.shape)


def _pressed(moved: np.ndarray, old: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The image's nearest points to moved ones. A lost one is 0, and one that was NaN stays so."""
    return np.where(np.isnan(old), np.nan, np.minimum(np.fmax(moved, 0), size))


def _moved_margins(boxes: np.ndarray, outlines: np.ndarray, move: RowMap) -> np.ndarray:
    """What to add to the bounds of each moved outline, since a box is often wider than its object.

    A side's margin is made of the old margins that now face that way, weighted by how squarely.
    """
    low, sides = boxes[:, :2], boxes[:, 2:]
    margins = _GROW * (np.hstack([low, low + sides]) - Rings.one_each(outlines).bounds())
    if not (abs(margins) > _SLACK).any():
        return np.zeros_like(margins)
    around = _moved_points((low + sides / 2)[:, None] + _OUTWARDS, move)
    steps = (around - around[:, [2, 3, 0, 1]]) / 2  # where a step towards each old side leads
    lengths = np.fmax(np.hypot(steps[..., :1], steps[..., 1:]), _SLACK)
    weights = np.fmax(steps @ _OUTWARDS.T, 0) ** 2 / lengths  # N × old side × new side
    return _GROW * (margins[:, None] @ weights)[:, 0]


def _moved_keypoints(
    keypoints: np.ndarray, move: RowMap, size: tuple[int, int], areas: np.ndarray | None
) -> np.ndarray:
    """Move N × K × 2 points, or N × K × 3 with COCO's flags.

    A point with a flag becomes 0, 0, 0 if it is not labelled or does not show. One with no flag
    keeps its true place, which may be outside, or is NaN if it has none. −1, −1 marks a missing
    one, and stays.
    """
    points = _moved_points(keypoints[..., :2], move)
    if keypoints.shape[-1] == 2:
        return np.where((keypoints == -1).all(axis=-1, keepdims=True), keypoints, points)
    shown = (keypoints[..., 2] > 0) & ((points >= 0) & (points <= size)).all(axis=-1)
    if areas is not None:
        import shapely

        shown &= shapely.intersects_xy(areas[:, None], keypoints[..., 0], keypoints[..., 1])
    return np.where(shown[..., None], np.dstack([points, keypoints[..., 2]]), 0)
