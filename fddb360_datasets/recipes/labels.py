"""Photos' labels in a frame that shows only a part of each photo."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from fddb360_datasets.geometry import shapes
from fddb360_datasets.geometry.boxes import box_corners
from fddb360_datasets.geometry.objects import Objects, PointMap, in_view
from fddb360_datasets.geometry.shapes import Rings
from fddb360_datasets.recipes import polygons
from fddb360_datasets.recipes.annotations import SHARE_STEP, snapped, stored_shares

# A frame's photos are laid side by side, this many pixels apart, so that one map carries them all.
_APART = 2**20


def traced(objects: Objects, size: tuple[int, int]) -> Objects:
    """A photo's objects as the recipes take them, without those that have no area in it.

    Masks and outlines become segments. Segments and boxes are cut to the photo, each box holds its
    segments and has four corners, and keypoints have flags. Of the attributes only flags stay, as a
    lens changes none.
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
    corners = objects.polygons
    objects = replace(
        objects,
        boxes=np.hstack([low, high - low], dtype=float),
        polygons=box_corners(objects.boxes)
        if corners is None or corners.shape[1] != 4
        else corners,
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


def joined(parts: Sequence[Objects]) -> Objects:
    """Results of `traced` as one. The attribute `photo` is the place of each object's part."""
    photo = np.arange(len(parts)).repeat([len(part) for part in parts])
    parts = [part for part in parts if len(part)] or parts[:1]
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("boxes", "polygons", "classes", "ignored", "visible", "index")
    }
    attributes = {
        name: np.concatenate([part.attributes[name] for part in parts])
        for name in parts[0].attributes
        if all(name in part.attributes for part in parts)
    }
    return Objects(
        **columns,
        segments=[each for part in parts for each in part.segments or ()],
        keypoints=_joined_keypoints(parts),
        attributes=attributes | {"photo": photo},
    )


def _joined_keypoints(parts: Sequence[Objects]) -> np.ndarray | None:
    """N × K × 3. Objects with fewer than K keypoints get unlabelled ones."""
    counts = [part.keypoints.shape[1] for part in parts if part.keypoints is not None]
    if not counts:
        return None
    padded = [np.zeros((len(part), max(counts), 3)) for part in parts]
    for points, part in zip(padded, parts, strict=True):
        if part.keypoints is not None:
            points[:, : part.keypoints.shape[1]] = part.keypoints
    return np.concatenate(padded)


def shown_objects(
    objects: Objects,
    areas: Sequence[shapely.Geometry],
    to_frame: Callable[[np.ndarray, np.ndarray], np.ndarray],
    size: tuple[int, int],
    radii: Callable[[np.ndarray], np.ndarray],
) -> Objects:
    """The parts of several photos' objects that a frame shows, in the frame's pixels.

    A bare box is taken to hold the ellipse that fills it. As an ignored region it is the whole
    rectangle, so that nothing of its object is left as background.

    Args:
        objects: From `joined`.
        areas: What shows of each photo, in its own pixels. The frame's border may hide more.
        to_frame: Maps M × 2 points, given the M photos that they lie in. It never gives NaN.
        size: The frame's width and height.
        radii: Gives the attribute `radius` from N × 4 boxes of the frame.
    """

    def move(points: np.ndarray) -> np.ndarray:
        photos = (points[:, 0] / _APART).round().astype(int)
        return to_frame(points - _origins(photos), photos)

    # The shapes are each object's segments or rectangle, and then the bare boxes' ellipses.
    count, segments = len(objects), objects.segments or []
    bare = np.flatnonzero([not each for each in segments])
    sources = np.concatenate([np.arange(count), bare])
    corners, photos = box_corners(objects.boxes), objects.attributes["photo"][sources]
    flat = [each or [rectangle] for each, rectangle in zip(segments, corners, strict=True)]
    flat += [[ellipse] for ellipse in shapes.ellipses_in(objects.boxes[bare])]
    own_areas = np.array(areas)[photos]
    flat, share = polygons.cut_to(own_areas, flat, shapely.polygons(corners)[sources])
    if not any(flat):
        none = objects[:0]
        attributes = {**none.attributes, "radius": np.empty(0)}
        return replace(none, polygons=corners[:0], attributes=attributes)

    rings = Rings.of(flat)
    rings = rings._replace(points=rings.points + _origins(photos[rings.owners[rings.ring]]))
    moved, _ = rings.subdivided(move).moved(move)
    shown = moved.clipped(size)
    share *= shown.areas() / np.maximum(moved.areas(), 1e-300)
    visible = stored_shares(objects.visible * np.minimum(share[:count], 1))
    ignored = objects.ignored | ~in_view(visible)
    rows = np.arange(count)
    rows[bare] = np.where(ignored[bare], bare, count + np.arange(len(bare)))

    shown = shown._replace(points=snapped(shown.points))
    boxes = _boxes(shown)[rows]
    parts = shown.polygons() if len(bare) < count else [[]] * count
    keypoints = objects.keypoints
    if keypoints is not None:
        in_area = shapely.intersects_xy(own_areas[:count, None], *keypoints.transpose(2, 0, 1)[:2])
        keypoints = np.where(in_area[..., None], keypoints, 0.0)
        keypoints[..., :2] += _origins(photos[:count])[:, None]
        keypoints = snapped(shapes.moved_keypoints(keypoints, move, size))
    assert objects.polygons is not None
    objects = replace(
        objects,
        boxes=boxes,
        ignored=ignored,
        visible=visible,
        polygons=_rotated_boxes(shown, rings, objects.polygons[sources], move)[rows],
        segments=[new if old else [] for new, old in zip(parts, segments, strict=False)],
        keypoints=keypoints,
        attributes={**objects.attributes, "radius": snapped(radii(boxes), SHARE_STEP)},
    )
    return objects[(visible > 0) & (boxes[:, 2:] > 0).all(axis=1)]


def _origins(photos: np.ndarray) -> np.ndarray:
    return np.outer(photos, (_APART, 0))


def _boxes(rings: Rings) -> np.ndarray:
    """The xywh box around each shape; zeros for one with no points."""
    reach = np.nan_to_num(rings.reach())
    return np.hstack([0 - reach[:, :2], reach[:, :2] + reach[:, 2:]])


def _rotated_boxes(shown: Rings, flat: Rings, corners: np.ndarray, move: PointMap) -> np.ndarray:
    """The corners, N × 4 × 2, of the tight rectangles that stand as the photo's `corners` do there.

    Where the lens shears an object, its rectangle follows the longer side.
    """
    # Points are complex numbers here, so that turning is a product.
    right = np.exp(1j * np.angle((corners[:, 1] - corners[:, 0]) @ [1, 1j]))
    boxes = _turned_boxes(flat, right)
    sides = boxes[:, 2:]
    near = ((boxes[:, :2] + sides / 2) @ [1, 1j] + np.array([[0], [0.01], [0.01j]])) * right
    centre, *steps = move(_real(near).reshape(-1, 2)).reshape(3, -1, 2) @ [1, 1j]
    across, down = (steps - centre) * sides.T
    right = np.exp(1j * np.angle(across * abs(across) - 1j * down * abs(down)))
    return snapped(_real(box_corners(_turned_boxes(shown, right)) @ [1, 1j] * right[:, None]))


def _turned_boxes(rings: Rings, right: np.ndarray) -> np.ndarray:
    """The xywh box around each shape, in axes whose x runs along its unit complex number."""
    x, y = rings.points.T
    upright = (x + 1j * y) * right.conj()[rings.owners[rings.ring]]
    return _boxes(rings._replace(points=_real(upright)))


def _real(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=-1)
