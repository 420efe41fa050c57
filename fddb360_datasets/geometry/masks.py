"""COCO's run-length coding of masks, through faster-coco-eval."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def packed(rle: Mapping[str, Any]) -> bytes:
    """The counts in their short form, whether `rle` lists them or has that form."""
    from faster_coco_eval import mask as coco

    counts, size = rle["counts"], list(rle["size"])
    if isinstance(counts, str | bytes):
        return counts.encode() if isinstance(counts, str) else counts
    return coco.frPyObjects({"size": size, "counts": counts}, *size)["counts"]


def decoded(rle: Mapping[str, Any]) -> np.ndarray:
    """The H × W uint8 mask."""
    from faster_coco_eval import mask as coco

    return coco.decode({"size": list(rle["size"]), "counts": packed(rle)})


def encoded(mask: np.ndarray) -> dict[str, Any]:
    """The RLE of an H × W mask."""
    from faster_coco_eval import mask as coco

    return coco.encode(np.asfortranarray(mask, np.uint8))


def box_of(rle: Mapping[str, Any]) -> list[float]:
    from faster_coco_eval import mask as coco

    return coco.toBbox({"size": list(rle["size"]), "counts": packed(rle)}).tolist()


def from_polygons(polygons: list[np.ndarray], size: list[int]) -> dict[str, Any]:
    """The RLE of P × 2 polygons in an image of this width and height."""
    from faster_coco_eval import mask as coco

    parts = coco.frPyObjects([polygon.ravel().tolist() for polygon in polygons], *size[::-1])
    return {"size": size[::-1], "counts": coco.merge(parts)["counts"].decode()}
