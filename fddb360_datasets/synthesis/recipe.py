"""The whole recipe for one photo: widen it, cut six patches, warp them and carry the faces over."""

import hashlib
from dataclasses import dataclass

import cv2
import numpy as np

from fddb360_datasets.lenses.paper_warp import warp
from fddb360_datasets.synthesis import annotations
from fddb360_datasets.synthesis.ellipses import ellipse_outlines
from fddb360_datasets.synthesis.patches import patch_lefts
from fddb360_datasets.synthesis.widening import widen

JPEG_QUALITY = 90


@dataclass(frozen=True, eq=False)
class View:
    """One image of the dataset, with N faces and M cut faces. Numbers are exact in float32."""

    image: np.ndarray  # S × S × 3, RGB
    boxes: np.ndarray  # N × 4: x, y, w, h
    polygons: np.ndarray  # N × 8 × 2
    outlines: np.ndarray  # N × 32 × 2
    radius: np.ndarray  # N
    visible: np.ndarray  # N, above 0.5
    cut_boxes: np.ndarray  # M × 4
    cut_visible: np.ndarray  # M, above 0 and at most 0.5


def photo_seed(seed: int, name: str) -> int:
    """A photo's own seed, which does not depend on what else is built."""
    return int.from_bytes(hashlib.sha256(f"{seed}:{name}".encode()).digest()[:4], "big")


def make_views(photo: np.ndarray, ellipses: np.ndarray, seed: int) -> list[View]:
    """The six views of an RGB photo with N × 5 FDDB ellipses. Safe to call from many threads."""
    wide = widen(photo, ellipses, seed)
    height, width = wide.image.shape[:2]
    lefts = patch_lefts(width, height)
    images = warp(wide.image, lefts)

    # Every face in every patch at once: the first two axes are the patch and the face.
    origins = np.array([[[left, 0, 0, 0]] for left in lefts])
    in_patch = wide.boxes - origins
    trimmed = annotations.trim(in_patch, height)
    visible = annotations.visible_shares(in_patch, trimmed)
    polygons = annotations.to_view(annotations.box_points(trimmed), height)
    outlines = ellipse_outlines(wide.ellipses) - origins[..., None, :2]
    outlines = annotations.to_view(annotations.clip_to_boxes(outlines, trimmed), height)
    boxes = annotations.bounding_boxes(polygons)
    radius = annotations.radii(boxes, images.shape[1])
    is_face = visible > 0.5
    is_cut = (visible > 0) & ~is_face
    return [
        View(
            image=images[k],
            boxes=boxes[k][face],
            polygons=polygons[k][face],
            outlines=outlines[k][face],
            radius=radius[k][face],
            visible=visible[k][face],
            cut_boxes=boxes[k][cut],
            cut_visible=visible[k][cut],
        )
        for k, (face, cut) in enumerate(zip(is_face, is_cut, strict=True))
    ]


def encode_jpeg(rgb: np.ndarray) -> bytes:
    """The stored form of a view."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
