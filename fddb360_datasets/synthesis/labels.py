"""A photo's labels in a frame that shows only a part of the photo."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from fddb360_datasets import shapes
from fddb360_datasets.lenses.window import Window
from fddb360_datasets.objects import Objects, in_view
from fddb360_datasets.shapes import Rings
from fddb360_datasets.synthesis import polygons
from fddb360_datasets.synthesis.annotations import SHARE_STEP, snapped, stored_shares

_CORNERS = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])  # of a box, clockwise from the top left


def traced(objects: Objects, size: tuple[int, int]) -> Objects:
    """A photo's objects as the recipes take them, without those that have no area in it.

    Masks and outlines become segments. Segments and boxes are cut to the photo, each box holds its
    segments, and keypoints have flags. Of the attributes only flags stay, as a lens changes none.
    """
    edges = [_edges(objects, row) for row in range(len(objects))]
    low, high = objects.boxes[:, :2], objects.boxes[:, :2] + objects.boxes[:, 2:]
    if any(edges):
        rings = Rings.of(edges).clipped(size)
        edges, reach = rings.polygons(), rings.reach()
        reach[[not each for each in edges]] = np.nan
        low, high = np.fmin(low, -reach[:, :2]), np.fmax(high, reach[:, 2:])
    low, high = low.clip(0, size), high.clip(0, size)
    keypoints = objects.keypoints
    if keypoints is not None and keypoints.shape[-1] == 2:
        keypoints = np.dstack([keypoints, 2 * np.isfinite(keypoints).all(axis=2)])
    objects = replace(
        objects,
        boxes=np.hstack([low, high - low], dtype=float),
        polygons=None,
        outlines=None,
        masks=None,
        segments=edges,
        keypoints=keypoints,
        attributes={name: each for name, each in objects.attributes.items() if each.dtype == bool},
    )
    return objects if (has_area := (high > low).all(axis=1)).all() else objects[has_area]


def _edges(objects: Objects, row: int) -> list[np.ndarray]:
    if objects.segments and objects.segments[row]:
        return [polygon for polygon in objects.segments[row] if len(polygon) > 2]
    if objects.masks and (mask := objects.masks[row]) is not None:
        return polygons.of_mask(np.asarray(mask))
    return [] if objects.outlines is None else [objects.outlines[row]]


def shown_objects(
    objects: Objects, window: Window, area: shapely.Geometry, origin: tuple[int, int] = (0, 0)
) -> Objects:
    """The parts of a photo's objects that a frame shows, in the frame's pixels.

    A bare box is taken to hold the ellipse that fills it. As an ignored region it is the whole
    rectangle, so that nothing of its object is left as background.

    Args:
        objects: From `traced`.
        window: Shows the photo. Its frame's border may hide more.
        area: What the window shows of the photo, in the photo's pixels.
        origin: The point of the photo that is the top left of the window's flat picture.
    """
    count, size, segments = len(objects), window.frame_size, objects.segments
    if not count or segments is None:
        return objects

    def move(points: np.ndarray) -> np.ndarray:
        return window.to_frame(points - origin)

    # The shapes are each object's segments or rectangle, and then the bare boxes' ellipses.
    rectangles = objects.boxes[:, None, :2] + objects.boxes[:, None, 2:] * _CORNERS
    bare = np.flatnonzero([not each for each in segments])
    flat = [each or [rectangle] for each, rectangle in zip(segments, rectangles, strict=True)]
    flat += [[ellipse] for ellipse in shapes.ellipses_in(objects.boxes[bare])]
    bounds = shapely.box(*rectangles[:, 0].T, *rectangles[:, 2].T)
    flat, share = polygons.cut_to(area, flat, np.concatenate([bounds, bounds[bare]]))
    if not any(flat):
        return objects[:0]
    moved, in_field = Rings.of(flat).subdivided(move).moved(move)
    shown = moved.clipped(size)
    share = share * in_field * shown.areas() / np.maximum(moved.areas(), 1e-300)
    visible = stored_shares(objects.visible * np.minimum(share[:count], 1))
    ignored = objects.ignored | ~in_view(visible)
    rows = np.arange(count)
    rows[bare] = np.where(ignored[bare], bare, count + np.arange(len(bare)))

    shown = shown._replace(points=snapped(shown.points))
    reach = np.nan_to_num(shown.reach())
    boxes = np.hstack([0 - reach[:, :2], reach[:, :2] + reach[:, 2:]])
    parts = shown.polygons() if len(bare) < count else [[]] * count
    sides = np.vstack([objects.boxes, objects.boxes[bare]])[:, 2:]
    keypoints = objects.keypoints
    if keypoints is not None:
        in_area = shapely.intersects_xy(area, keypoints[..., 0], keypoints[..., 1])
        keypoints = np.where(in_area[..., None], keypoints, 0)
        keypoints = snapped(shapes.moved_keypoints(keypoints, move, size))
    objects = replace(
        objects,
        boxes=boxes[rows],
        ignored=ignored,
        visible=visible,
        polygons=_rotated_boxes(shown, boxes, sides, window)[rows],
        segments=[new if old else [] for new, old in zip(parts, segments, strict=False)],
        keypoints=keypoints,
    )
    kept = (visible > 0) & (objects.boxes[:, 2:] > 0).all(axis=1)
    return objects if kept.all() else objects[kept]


def _rotated_boxes(
    rings: Rings, boxes: np.ndarray, sides: np.ndarray, window: Window
) -> np.ndarray:
    """The corners, N × 4 × 2, of the tight rectangles that stand as the photo does there.

    `boxes` are in the frame, and `sides` are the N × 2 widths and heights in the photo. Where the
    lens shears an object, its rectangle follows the longer side.
    """
    # Points are complex numbers here, so that turning is a product.
    centres = window.to_flat(boxes[:, :2] + boxes[:, 2:] / 2)
    near = window.to_frame(centres + np.array([[[0, 0]], [[0.01, 0]], [[0, 0.01]]])) @ [1, 1j]
    across, down = np.nan_to_num(near[1:] - near[0]) * sides.T
    right = np.exp(1j * np.angle(across * abs(across) - 1j * down * abs(down)))
    x, y = rings.points.T
    upright = (x + 1j * y) * right.conj()[rings.owners[rings.ring]]
    reach = rings._replace(points=upright.view(float).reshape(-1, 2)).reach()
    corners = (reach[:, None, :2] + reach[:, None, 2:]) * _CORNERS - reach[:, None, :2]
    turned = (corners[..., 0] + 1j * corners[..., 1]) * right[:, None]
    return snapped(np.dstack([turned.real, turned.imag]))


def frame_objects(
    parts: Sequence[Objects], photos: Iterable[int], radii: Callable[[np.ndarray], np.ndarray]
) -> Objects:
    """Join results of `shown_objects`, and add the attributes `photo` and `radius`.

    Args:
        parts: The objects of each photo in a frame.
        photos: For each part, the number of its photo.
        radii: Gives how far out the centres of N × 4 boxes are.
    """
    photo = np.repeat(list(photos), [len(part) for part in parts])
    parts = [part for part in parts if len(part)] or parts[:1]
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("boxes", "classes", "ignored", "visible", "index")
    }
    attributes = {
        name: np.concatenate([part.attributes[name] for part in parts])
        for name in parts[0].attributes
        if all(name in part.attributes for part in parts)
    }
    attributes |= {"photo": photo, "radius": snapped(radii(columns["boxes"]), SHARE_STEP)}
    rotated = [part.polygons for part in parts if part.polygons is not None]
    return Objects(
        **columns,
        polygons=np.concatenate([np.empty((0, 4, 2)), *rotated]),
        segments=[each for part in parts for each in part.segments or ()],
        keypoints=_joined_keypoints(parts),
        attributes=attributes,
    )


def _joined_keypoints(parts: Sequence[Objects]) -> np.ndarray | None:
    """N × K × 3. Objects with fewer than K keypoints get unlabelled ones."""
    counts = [part.keypoints.shape[1] for part in parts if part.keypoints is not None]
    if not counts:
        return None
    joined = [np.zeros((len(part), max(counts), 3)) for part in parts]
    for points, part in zip(joined, parts, strict=True):
        if part.keypoints is not None:
            points[:, : part.keypoints.shape[1]] = part.keypoints
    return np.concatenate(joined)
