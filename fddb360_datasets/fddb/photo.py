"""One annotated photo of a source."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error


@dataclass(frozen=True, slots=True)
class Photo:
    name: str
    fold: int
    position: int  # in the fold lists, joined; from 0
    ellipses: np.ndarray  # N × 5: major radius, minor radius, angle, x, y
    path: Path
    where: str  # the file as its owner knows it, for messages

    def pixels(self) -> np.ndarray:
        """H × W × 3 RGB uint8, upright as a viewer shows it. Colour profiles are ignored."""
        with self._opened() as image:
            return np.array(ImageOps.exif_transpose(image).convert("RGB"))

    def check_header(self) -> None:
        """Refuse, without decoding it, a file that is no photo or is too large."""
        with warnings.catch_warnings(action="ignore"), self._opened() as image:
            (width, height), mode = image.size, image.mode
        if max(width, height) > limits.IMAGE_SIDE:
            raise Fddb360Error(
                f"{self.where} is {width} × {height} pixels; the limit is {limits.IMAGE_SIDE} a "
                "side. Scale it down, and its ellipses with it."
            )
        if mode.startswith("I"):
            raise Fddb360Error(f"{self.where} has 16 bits a pixel. Save it with 8 bits a channel.")

    @contextmanager
    def _opened(self) -> Iterator[Image.Image]:
        try:
            with Image.open(self.path, formats=["JPEG", "PNG"]) as image:
                yield image
        except Image.UnidentifiedImageError as error:
            raise Fddb360Error(f"{self.where} is not a JPEG or PNG photo. Replace it.") from error
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise Fddb360Error(f"cannot read {self.where}: {error}. Replace it.") from error


def ellipse_digest(ellipses: np.ndarray) -> str:
    """A hash of the numbers, however a list spelled them."""
    return hashlib.sha256((ellipses + 0.0).astype("<f8").tobytes()).hexdigest()[:16]
