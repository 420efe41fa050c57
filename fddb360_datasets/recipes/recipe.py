"""What every recipe is: a pure function from labelled photos and a seed to fisheye frames."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import cv2
import numpy as np

from fddb360_datasets.geometry.moving import LEAST_VISIBLE, in_view
from fddb360_datasets.geometry.objects import Frame, Sample

JPEG_QUALITY = 90
# Stored numbers are multiples of these steps: exact in float32, and the same on every CPU.
PIXEL_STEP = 1 / 16
SHARE_STEP = 1 / 4096


@dataclass(frozen=True)
class Recipe(ABC):
    """A pure function from samples and a seed to frames. Its fields are its settings.

    Example:
        >>> from fddb360_datasets.recipes.recipes import recipe_for
        >>> recipe_for(camera=None, views=2).to_dict()
        {'name': 'paper', 'views': 2}
    """

    name: ClassVar[str]
    group_size: ClassVar[int] = 1

    @abstractmethod
    def __call__(self, samples: Sequence[Sample], seed: int) -> Iterable[Frame]:
        """The frames that one group of samples makes. Safe to call from many threads."""

    def groups(self, count: int) -> Iterator[range]:
        """The places of the samples that go into each call, in a split of `count` samples.

        Groups are as even as can be, so that no last one is too small to fill its frames.
        """
        calls = math.ceil(count / self.group_size)
        return (range(count * k // calls, count * (k + 1) // calls) for k in range(calls))

    def to_dict(self) -> dict[str, Any]:
        """The recipe as JSON data."""
        return {"name": self.name, **asdict(self)}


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
