"""Reading a photo's file: upright, in RGB, and no larger than the recipes take."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
_FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "TIFF"]
_QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
_large_photo = threading.Lock()


@dataclass(frozen=True, slots=True)
class PhotoFile:
    """A picklable reference to a photo.

    Attributes:
        path: Where its bytes are now.
        where: The file as its owner knows it, for messages.
        size: The width and height of its `pixels`.
        reduction: 1, or the power of two by which it is made smaller. Divide its labels by this.
    """

    path: Path
    where: str
    size: tuple[int, int]
    reduction: int = 1

    def __str__(self) -> str:
        return self.where

    def pixels(self) -> np.ndarray:
        """H × W × 3 RGB uint8, upright as a viewer shows it. Colour profiles are ignored."""
        large = _allowing_large_photos() if self.reduction > 1 else nullcontext()
        with large, _opened(self.path, self.where) as image:
            # A JPEG decodes straight to a half, a quarter or an eighth. Other formats ignore this.
            width, height = (max(side // self.reduction, 1) for side in image.size)
            image.draft(None, (width, height))
            ImageOps.exif_transpose(image, in_place=True)
            rgb = image if image.mode == "RGB" else image.convert("RGB")
            remaining = round(max(rgb.size) / max(self.size))
            return np.array(rgb.reduce(remaining) if remaining > 1 else rgb)


def photo_file(path: Path, where: str) -> PhotoFile:
    """Check a photo's header. One with a side above `limits.IMAGE_SIDE` is halved until it fits."""
    if (length := path.stat().st_size) > limits.PHOTO_BYTES:
        raise Fddb360Error(f"{where} has {length:,} bytes; the limit is {limits.PHOTO_BYTES:,}.")
    with (
        _allowing_large_photos(),
        warnings.catch_warnings(action="ignore"),
        _opened(path, where) as image,
    ):
        width, height = image.size
        if isinstance(image, TiffImagePlugin.TiffImageFile):  # its `size` may be turned already
            width, height = (
                image.tag_v2[ExifTags.Base.ImageWidth],
                image.tag_v2[ExifTags.Base.ImageLength],
            )
        if width * height > limits.PHOTO_PIXELS:
            raise Fddb360Error(
                f"{where} is {width} × {height} pixels; the limit is {limits.PHOTO_PIXELS:,} in "
                "all. Scale it down, and its labels with it."
            )
        if image.mode.startswith(("I", "F")):
            raise Fddb360Error(f"{where} has 16 bits or more a pixel. Save it with 8 a channel.")
        if image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS:
            width, height = height, width
    reduction = 1
    while max(width, height) > reduction * limits.IMAGE_SIDE:
        reduction *= 2
    return PhotoFile(path, where, (-(-width // reduction), -(-height // reduction)), reduction)


@contextmanager
def _opened(path: Path, where: str) -> Iterator[Image.Image]:
    try:
        with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
            yield image
    except Fddb360Error:
        raise
    except Image.UnidentifiedImageError as error:
        raise Fddb360Error(
            f"{where} is not a JPEG, PNG, WebP, BMP or TIFF photo. Replace it."
        ) from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise Fddb360Error(f"cannot read {where}: {error}. Replace it.") from error


@contextmanager
def _allowing_large_photos() -> Iterator[None]:
    """Lift Pillow's global limit, which is below a phone's 200 megapixels, for one photo.

    The lock also keeps workers from holding several large photos in memory at once.
    """
    with _large_photo:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit
