"""A conversion's recipe, and the seeds, rounding and JPEG that it shares with FDDB-360."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import cv2
import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.geometry.moving import LEAST_VISIBLE, in_view
from fddb360_datasets.geometry.objects import Frame, Sample
from fddb360_datasets.lenses.camera import Camera

JPEG_QUALITY = 90
# Stored numbers are multiples of these steps: exact in float32, and the same on every CPU.
PIXEL_STEP = 1 / 16
SHARE_STEP = 1 / 4096


@dataclass(frozen=True)
class Recipe:
    """A pure function from labelled photos and a seed to fisheye frames.

    Attributes:
        camera: Whose frames are filled, each with several photos. With None, each photo gives
            square images through the paper's lens.
        views: Passes over the photos. Each pass shows each photo in a new place.

    Example:
        >>> Recipe(camera=None, views=2).to_dict()
        {'name': 'paper', 'views': 2}
    """

    camera: Camera | None = None
    views: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.views, Integral) or not 1 <= self.views <= limits.VIEWS:
            raise Fddb360Error(
                f"{argument('views')} cannot be {self.views!r:.80}",
                f"Give a whole number from 1 to {limits.VIEWS:,}.",
            )

    def __call__(self, samples: Sequence[Sample], seed: int) -> Iterator["RecipeFrame"]:
        """The frames that one group of samples makes. Safe to call from many threads."""
        # These load Numba, which a client that only plans does not need.
        from fddb360_datasets.recipes.camera_recipe import camera_frames
        from fddb360_datasets.recipes.patch_recipe import patch_frames

        if self.camera is None:
            return patch_frames(samples, self.views, seed)
        return camera_frames(self.camera, samples, self.views, seed)

    @property
    def group_size(self) -> int:
        """The most samples in one call. For a camera they fill about eight frames."""
        return 1 if self.camera is None else 64

    def groups(self, count: int) -> Iterator[range]:
        """The places of the samples that go into each call, in a split of `count` samples.

        Groups are as even as can be, so that no last one is too small to fill its frames.
        """
        calls = math.ceil(count / self.group_size)
        return (range(count * k // calls, count * (k + 1) // calls) for k in range(calls))

    def to_dict(self) -> dict[str, Any]:
        """The recipe as JSON data."""
        if self.camera is None:
            return {"name": "paper", "views": int(self.views)}
        camera = self.camera.to_dict() | {"pitch": self.camera.pitch}
        return {"name": "camera", "camera": camera, "views": int(self.views)}

    @staticmethod
    def from_dict(values: Mapping[str, Any]) -> "Recipe":
        """The recipe that `to_dict` described."""
        match values:
            case {"name": "paper", "views": views}:
                return Recipe(None, views)
            case {"name": "camera", "camera": camera, "views": views}:
                return Recipe(Camera.from_dict(camera), views)
        raise Fddb360Error(f"this release knows no recipe {values!r:.80}")


@dataclass(frozen=True, eq=False)
class RecipeFrame(Frame):
    """A frame of a converted dataset.

    Attributes:
        samples: The photos that it shows. An object's attribute `photo` is a place among them.
    """

    samples: tuple[Sample, ...]


def photo_seed(seed: int, name: str) -> int:
    """A photo's own seed, which does not depend on what else is built."""
    return int.from_bytes(hashlib.sha256(f"{seed}:{name}".encode()).digest()[:4], "big")


def snapped(values: np.ndarray, step: float = PIXEL_STEP) -> np.ndarray:
    """The nearest multiples of a stored step."""
    return np.rint(values / step) * step + 0.0  # adding zero turns -0.0 into 0.0


def stored_shares(share: np.ndarray) -> np.ndarray:
    """Shares to the nearest stored step. Rounding moves none across 0 or 0.5."""
    # Nine decimals first, so that an exact half is one whatever the last bit of a cosine was.
    share = np.round(share, 9)
    least = np.where(in_view(share), LEAST_VISIBLE + SHARE_STEP, np.where(share > 0, SHARE_STEP, 0))
    return np.maximum(snapped(share, SHARE_STEP), least)


def encode_jpeg(rgb: np.ndarray) -> bytes:
    """The stored form of a frame."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
