"""A checked draft's objects as one table, in the pixels of their photos as those are read."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fddb360_datasets.formats.images import upright_mask
from fddb360_datasets.formats.labels.draft import Draft
from fddb360_datasets.formats.labels.packed import (
    Packed,
    as_keypoints,
    as_mask,
    as_polygons,
    mask_bytes,
)
from fddb360_datasets.formats.labels.photos import Frames
from fddb360_datasets.geometry import masks
from fddb360_datasets.geometry.boxes import bounding_boxes, box_corners
from fddb360_datasets.geometry.ellipses import ellipse_outlines
from fddb360_datasets.geometry.labels import Classes
from fddb360_datasets.geometry.objects import Objects

_BLOCK = 2**14  # objects whose points are moved at once


def classes_of(draft: Draft) -> Classes:
    """The classes by rising id, with the keypoints of all in one list."""
    ids = sorted(draft.classes)
    keys = list(dict.fromkeys(key for i in ids for key in _numbered(draft.keypoints.get(i, []))))
    places = {name: place for place, (name, earlier) in enumerate(keys) if not earlier}
    joints = ((places[a], places[b]) for a, b in draft.skeleton if a in places and b in places)
    names, keypoints = (draft.classes[i] for i in ids), (name for name, _ in keys)
    return Classes(tuple(names), tuple(ids), tuple(keypoints), tuple(dict.fromkeys(joints)))


def _numbered(names: Sequence[str]) -> list[tuple[str, int]]:
    """A keypoint's name may occur twice in a class, so each comes with its count so far."""
    return [(name, names[:place].count(name)) for place, name in enumerate(names)]


def objects_of(
    draft: Draft, frames: Frames, classes: Classes, rows: np.ndarray, index: np.ndarray
) -> Objects:
    """The draft's objects at these rows. Their shapes are moved in place, so call this once."""
    photos, ids = np.asarray(draft.owners)[rows], np.asarray(draft.class_ids)[rows]
    boxes, scales = draft.boxes[rows], frames.scales
    turned = frames.on_stored[photos]
    corners = frames.to_pixels(box_corners(boxes[turned]).reshape(-1, 2), photos[turned].repeat(4))
    boxes[:, :2] *= scales[photos]
    boxes[:, 2:] *= scales[photos]
    boxes[turned] = bounding_boxes(corners.reshape(-1, 4, 2))
    areas = np.asarray(draft.areas)[rows] * scales.prod(axis=1)[photos]
    attributes = {
        "crowd": np.asarray(draft.crowds).view(bool)[rows],
        "area": np.where(np.isnan(areas), boxes[:, 2] * boxes[:, 3], areas),
    }

    shapes: dict[str, Any] = {}
    if "segments" in draft.shapes:
        shapes["segments"] = _moved(draft.packed("segments", as_polygons)[rows], frames, photos)
    if "masks" in draft.shapes:
        shapes["masks"] = _moved_masks(draft.packed("masks", as_mask)[rows], frames, photos)
    if "keypoints" in draft.shapes:
        keypoints = _in_one_list(draft.packed("keypoints")[rows], ids, draft, classes)
        shapes["keypoints"] = _moved(keypoints, frames, photos, depth=3)
    if "corners" in draft.shapes:
        rotated = _moved(draft.packed("corners")[rows], frames, photos)
        shapes["polygons"] = np.full((len(rows), 4, 2), np.nan)
        shapes["polygons"][rotated.owners] = rotated.values[rotated.places].reshape(-1, 4, 2)
    if "ellipses" in draft.shapes:
        ellipses = attributes["ellipse"] = draft.packed("ellipses").values.reshape(-1, 5)[rows]
        ellipses[:, [0, 1, 3, 4]] /= frames.reduction[photos, None]
        shapes["outlines"] = ellipse_outlines(ellipses)
    numbers, ignored = np.searchsorted(classes.ids, ids), np.asarray(draft.ignored).view(bool)[rows]
    return Objects(boxes, numbers, ignored, index=index, attributes=attributes, **shapes)


def _moved(shapes: Packed, frames: Frames, photos: np.ndarray, depth: int = 2) -> Packed:
    """Move shapes to pixels, in place. Each point is `depth` numbers, x and y first."""
    rows = np.flatnonzero(frames.changed[photos])
    for block in np.split(rows, range(_BLOCK, len(rows), _BLOCK)):
        chosen = shapes[block]
        places = chosen.places.reshape(-1, depth)[:, :2]
        own_photos = photos[block][chosen.owners].repeat(chosen.lengths // depth)
        shapes.values[places] = frames.to_pixels(shapes.values[places], own_photos)
    return shapes


def _moved_masks(packed: Packed, frames: Frames, photos: np.ndarray) -> Packed:
    """Masks of photos that are turned or reduced are coded anew, after the other masks."""
    values, spans, stop = [packed.values], packed.spans.copy(), len(packed.values)
    owners = packed.owners
    for part in np.flatnonzero(frames.changed[photos[owners]]).tolist():
        mask, photo = packed[owners[part]], photos[owners[part]]
        if frames.on_stored[photo]:
            mask = upright_mask(mask, frames.orientation[photo])
        step = frames.reduction[photo]
        values.append(np.frombuffer(mask_bytes(masks.encoded(mask[::step, ::step])), np.uint8))
        spans[part] = stop, stop + len(values[-1])
        stop += len(values[-1])
    return replace(packed, values=np.concatenate(values), spans=spans)


def _in_one_list(keypoints: Packed, ids: np.ndarray, draft: Draft, classes: Classes) -> Packed:
    """Put each class's keypoints at their places in the list of all."""
    shared = _numbered(classes.keypoints)
    keypoints = replace(keypoints, unpack=partial(as_keypoints, len(shared)))
    ids = ids[keypoints.owners]
    own = {i: _numbered(draft.keypoints.get(i, [])) for i in np.unique(ids).tolist()}
    if all(keys == shared for keys in own.values()):
        return keypoints
    points = np.zeros((len(ids), len(shared), 3), np.float32)
    for class_id, keys in own.items():
        parts = np.flatnonzero(ids == class_id)[:, None]
        stated = keypoints.values[keypoints.spans[parts, 0] + np.arange(3 * len(keys))]
        points[parts, [*map(shared.index, keys)]] = stated.reshape(len(parts), len(keys), 3)
    spans = 3 * len(shared) * (np.arange(len(ids))[:, None] + (0, 1))
    return replace(keypoints, values=points.ravel(), spans=spans)
