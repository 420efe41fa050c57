"""Reading a photo's file: upright, in RGB, and no larger than the recipes take."""

import hashlib
import math
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, NamedTuple, Protocol

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, features

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error

_FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM"]
if "avif" in features.modules and features.check_module("avif"):  # from Pillow 11.3
    _FORMATS.append("AVIF")
QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
# For the orientations 1 to 8, whether the stored x and y are mirrored, before any swap.
_FLIPS = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0), (0, 1), (1, 1), (1, 0)], bool)
_large_photo = threading.Lock()


class Readable(Protocol):
    """A path, or whatever else opens as a file."""

    def open(self, mode: Literal["rb"], /) -> IO[bytes]: ...


@dataclass(frozen=True, slots=True)
class PhotoFile:
    """A picklable reference to a photo.

    Attributes:
        path: Where its bytes are now.
        where: The file as its owner knows it, for messages.
        size: The width and height of its `pixels`.
        reduction: 1, or the power of two by which it is made smaller. Divide its labels by this.
    """

    path: Readable
    where: str
    size: tuple[int, int]
    reduction: int = 1

    def __str__(self) -> str:
        return self.where

    def pixels(self, step: int = 1) -> np.ndarray:
        """H × W × 3 RGB uint8, upright as a viewer shows it. Colour profiles are ignored.

        With `step`, a power of two, each pixel stands for that many across and down.
        """
        large = _allowing_large_photos() if self.reduction > 1 else nullcontext()
        with (
            _reading(self.where),
            self.path.open("rb") as file,
            large,
            Image.open(file, formats=_FORMATS) as image,
        ):
            # A JPEG decodes straight to a half, a quarter or an eighth. Other formats ignore this.
            # Its last pixels may then stand for fewer, and a rotation would put those first.
            is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
            asked = self.reduction * (step if is_upright else math.gcd(step, *image.size))
            width, height = image.size
            drafted = image.draft(None, (max(width // asked, 1), max(height // asked, 1)))
            remaining = self.reduction * step // (round(width / drafted[1][2]) if drafted else 1)
            ImageOps.exif_transpose(image, in_place=True)
            rgb = image if image.mode == "RGB" else image.convert("RGB")
            return np.array(rgb.reduce(remaining) if remaining > 1 else rgb)


class Header(NamedTuple):
    width: int  # when it is upright
    height: int
    orientation: int  # EXIF's, from 1 to 8
    length: int  # of the file, in bytes
    sha256: bytes = b""  # of the file, if all of it was read


def photo_file(path: Path, where: str) -> PhotoFile:
    """Check a photo's header."""
    width, height, *_ = read_header(path, where)
    reduction = int(reduction_for(np.array([width, height])))
    return PhotoFile(path, where, (-(-width // reduction), -(-height // reduction)), reduction)


def reduction_for(sizes: np.ndarray) -> np.ndarray:
    """For sizes (..., 2), the least power of two that brings them within `limits.IMAGE_SIDE`."""
    halvings = np.ceil(np.log2(np.maximum(sizes.max(axis=-1) / limits.IMAGE_SIDE, 1)))
    return 2 ** halvings.astype(np.int64)


def read_header(path: Readable, where: str, whole: bool = False) -> Header:
    """Check a photo's header, and if `whole` is set, that the rest is there too, and hash it."""
    with _reading(where), path.open("rb") as file:
        if (length := file.seek(0, os.SEEK_END)) > limits.PHOTO_BYTES:
            raise Fddb360Error(f"{where} has {length:,} bytes; the limit is {limits.PHOTO_BYTES:,}")
        file.seek(0)
        file.read(1)  # a remote file arrives now, while other threads may run
        file.seek(0)
        sha256 = hashlib.file_digest(file, "sha256").digest() if whole else b""  # type: ignore[call-overload]
        file.seek(max(length - 2, 0))
        ends_as_jpeg = file.read(2) == b"\xff\xd9"
        with (
            _allowing_large_photos(),
            warnings.catch_warnings(action="ignore"),
            Image.open(file, formats=_FORMATS) as image,
        ):
            header = _checked_header(image, where, length)
            if whole and not ends_as_jpeg:
                image.draft(None, (1, 1))
                image.load()
    return header._replace(sha256=sha256)


def _checked_header(image: Image.Image, where: str, length: int) -> Header:
    width, height = image.size
    if isinstance(image, TiffImagePlugin.TiffImageFile):  # its `size` may be turned already
        tags = image.tag_v2
        width, height = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
    if width * height > limits.PHOTO_PIXELS:
        raise Fddb360Error(
            f"{where} is {width} × {height} pixels; the limit is {limits.PHOTO_PIXELS:,} in all",
            "Scale it down, and its labels with it.",
        )
    if image.mode.startswith(("I", "F")):
        raise Fddb360Error(f"{where} has 16 bits or more a pixel", "Save it with 8 a channel.")
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if orientation in QUARTER_TURNS:
        width, height = height, width
    return Header(width, height, int(orientation) if orientation in range(1, 9) else 1, length)


def upright_points(points: np.ndarray, orientation: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """Where points (..., 2) of photos with these stored sizes lie when the photos are upright."""
    if not orientation.size or orientation.max() == 1:
        return points
    points = np.where(_FLIPS[orientation - 1], stored - points, points)
    return np.where(np.isin(orientation, QUARTER_TURNS)[..., None], points[..., ::-1], points)


def upright_mask(mask: np.ndarray, orientation: int) -> np.ndarray:
    flip_x, flip_y = _FLIPS[orientation - 1]
    mask = mask[:: -1 if flip_y else 1, :: -1 if flip_x else 1]
    return mask.T if orientation in QUARTER_TURNS else mask


@contextmanager
def _reading(where: str) -> Iterator[None]:
    try:
        yield
    except Fddb360Error:
        raise
    except Image.UnidentifiedImageError as error:
        raise Fddb360Error(
            f"{where} is not a JPEG, PNG, WebP, BMP, TIFF, PPM or AVIF photo", "Replace it."
        ) from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise Fddb360Error(f"cannot read {where}: {error}", "Replace it.") from error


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
