"""Carrying boxes from a detector's format and input frame to `x y w h` in the image's pixels."""

import re
from typing import Any, NamedTuple

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.formats.box_formats import NOT_RESIZED, RESIZINGS, STORED
from fddb360_datasets.geometry.boxes import to_xywh

_SPELLING = re.compile(r"(?:([a-z]+):)?(\d{1,5}(?:\.\d+)?)(?:[x×](\d{1,5}))?")


class Resizing(NamedTuple):
    """How each image was changed on its way to the detector."""

    kind: str  # a key of RESIZINGS
    amount: Any  # one for x and one for y; they differ only for `stretch`

    def transform(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For N × 2 image sizes, the scale and offset: frame = image × scale + offset."""
        amount, one = np.asarray(self.amount, float), np.ones(sizes.shape)
        if self.kind in ("long", "letterbox"):
            scale = amount / np.maximum(sizes, sizes[:, ::-1])
        elif self.kind == "short":
            scale = amount / np.minimum(sizes, sizes[:, ::-1])
        elif self.kind == "stretch":
            scale = amount / sizes
        else:
            scale = amount * one if self.kind == "scale" else one
        if self.kind in ("letterbox", "pad"):
            return scale, (amount - sizes * scale) / 2
        return scale, one * (amount if self.kind == "border" else 0)

    @property
    def spelling(self) -> int | str:
        """As `resized_to` takes it."""
        x, y = self.amount
        if self.kind != "stretch":
            return f"{self.kind}:{x:g}"
        return int(x) if x == y else f"{x:g}x{y:g}"

    def __str__(self) -> str:
        return RESIZINGS[self.kind].format(*(f"{amount:g}" for amount in self.amount))


def parse_resizing(given: object, name: str) -> Resizing | None:
    """Read `640`, `640x480`, `KIND:N`, `none` or `stored`. `name` is where it was given."""
    if given is None or str(given) in (NOT_RESIZED, STORED):
        return None
    if found := _SPELLING.fullmatch(str(given).lower()):
        kind, x, y = found[1] or "stretch", float(found[2]), float(found[3] or found[2])
        least = 0.01 if kind == "scale" else 16 if kind == "stretch" else 1
        if kind in RESIZINGS and min(x, y) >= least and (kind == "stretch" or x == y):
            return Resizing(kind, (x, y))
    kinds = ", ".join(f"{kind}:N" for kind in RESIZINGS if kind != "stretch")
    raise Fddb360Error(
        f"{name} takes a size in pixels such as 640 or 640x480, or {kinds}; not {given!r:.80}"
    )


def boxes_in_image(
    numbers: np.ndarray, box_format: str, sizes: np.ndarray, resizing: Resizing | None = None
) -> np.ndarray:
    """Carry N × 4 boxes back from the frame, given each one's image size, N × 2."""
    if not resizing:
        return to_xywh(numbers, box_format, sizes)
    scale, offset = resizing.transform(sizes)
    boxes = to_xywh(numbers, box_format, sizes * scale + 2 * offset)
    with np.errstate(over="ignore", invalid="ignore"):
        boxes[:, :2] -= offset
        return boxes / np.tile(scale, 2)


def ellipses_in_image(ellipses: np.ndarray, sizes: np.ndarray, resizing: Resizing) -> np.ndarray:
    """Carry N × 5 `major minor angle x y` back from the frame."""
    scale, offset = resizing.transform(sizes)
    if not np.allclose(scale[:, 0], scale[:, 1]):
        raise Fddb360Error(f"ellipses cannot be carried back from images {resizing}", "Use boxes.")
    centres = (ellipses[:, 3:] - offset) / scale
    return np.column_stack([ellipses[:, :2] / scale, ellipses[:, 2], centres])
