"""What every recipe is: a pure function from labelled photos and a seed to fisheye frames."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import cv2
import numpy as np

from fddb360_datasets.objects import Frame, Sample

JPEG_QUALITY = 90


@dataclass(frozen=True)
class Recipe(ABC):
    """Its fields are its settings. Equal recipes, samples and seeds give equal frames."""

    name: ClassVar[str]

    @abstractmethod
    def __call__(self, samples: Sequence[Sample], seed: int) -> list[Frame]:
        """The frames that these samples make. Safe to call from many threads."""

    def to_dict(self) -> dict[str, Any]:
        """The recipe as JSON data."""
        return {"name": self.name, **asdict(self)}


def photo_seed(seed: int, name: str) -> int:
    """A photo's own seed, which does not depend on what else is built."""
    return int.from_bytes(hashlib.sha256(f"{seed}:{name}".encode()).digest()[:4], "big")


def encode_jpeg(rgb: np.ndarray) -> bytes:
    """The stored form of a frame."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
