"""Images and videos with their detections drawn on them."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageFont

from fddb360_datasets.detection.frames import Source, SourceFrame
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import check_folder, check_output, filling, replacing
from fddb360_datasets.formats.detections.arrays import Detections
from fddb360_datasets.formats.labels.folders import PHOTO_SUFFIXES
from fddb360_datasets.formats.video import VIDEO_SUFFIXES, WRITTEN_SUFFIXES, VideoWriter
from fddb360_datasets.geometry.boxes import box_corners, rotated_corners
from fddb360_datasets.sheets.drawing import CUT_FACE, FACE, GUIDE

_COLOURS = FACE, CUT_FACE, GUIDE, "#ffe14c", "#ff6ad5", "#ff5c5c", "#b59bff", "#ffffff"
_SIGNATURE = "Drawn by fddb360 detect"  # in each file's metadata
_font = cache(ImageFont.load_default)


def marked(pixels: np.ndarray, found: Detections) -> Image.Image:
    """The frame with each box, class and score. A rotated box's top edge is thicker."""
    picture = Image.fromarray(pixels)
    pen, line = ImageDraw.Draw(picture), max(round(max(picture.size) / 640), 1)
    font = _font(8 + 5 * line)
    boxes = box_corners(found.boxes) if found.rotated is None else rotated_corners(found.rotated)
    for row in np.argsort(found.scores):
        label = "" if found.classes is None else f"{found.classes[row]!s:.40} "
        colour = _COLOURS[zlib.crc32(label.encode(errors="replace")) % len(_COLOURS)]
        corners = boxes[row].clip(-1e5, 1e5)
        pen.line(corners[[0, 1, 2, 3, 0]].ravel().tolist(), colour, line)
        if found.rotated is not None:
            pen.line(corners[:2].ravel().tolist(), colour, 2 * line + 1)
        place = corners[:, 0].mean(), max(corners[:, 1].min() - line, 10 + 5 * line)
        text = " ".join(f"{label}{found.scores[row]:.2f}".split())
        pen.text(place, text, colour, font, "md", stroke_width=2, stroke_fill="black")
    return picture


class Drawings:
    """Where `--draw` writes: a folder with a file for each source, or the file for one source."""

    def __init__(self, target: Path, sources: Sequence[Source], inputs: Sequence[Path]) -> None:
        self._target, suffix = target, target.suffix.lower()
        self._is_file = suffix in PHOTO_SUFFIXES + VIDEO_SUFFIXES and not target.is_dir()
        check_output(target, inputs, folder=not self._is_file)
        fitting = WRITTEN_SUFFIXES if sources[0].is_video else (".jpg", ".jpeg", ".png")
        if not self._is_file:
            check_folder(target, (_file_name(each) for each in sources), "draw")
        elif len(sources) > 1:
            raise Fddb360Error(
                f"for {len(sources):,} files, {argument('draw')} takes a folder", "Name one."
            )
        elif suffix not in fitting:
            raise Fddb360Error(
                f"cannot draw {sources[0].path} as {target}",
                f"Name a folder, or a file that ends in {', '.join(fitting)}.",
            )
        elif target.exists() and not _is_signed(target):
            raise Fddb360Error(
                f"{target} would be lost: this command did not draw it",
                f"Give {argument('draw')} a new name.",
            )
        self._video: VideoWriter | None = None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The files take their places when the block ends."""
        with (replacing if self._is_file else filling)(self._target) as self._draft, closing(self):
            yield

    def add(self, frame: SourceFrame, found: Detections) -> None:
        picture = marked(frame.pixels, found)
        if frame.number in (None, 1):
            self.close()
            path = self._draft if self._is_file else self._draft / _file_name(frame.source)
            path.parent.mkdir(parents=True, exist_ok=True)
            if frame.number is None:
                exif = Image.Exif()
                exif[ExifTags.Base.Software] = _SIGNATURE
                picture.save(path, quality=90, compress_level=1, exif=exif)
            else:
                self._video = VideoWriter(path, _SIGNATURE)
        if self._video:
            self._video.add(frame.seconds or 0, np.asarray(picture))

    def close(self) -> None:
        video, self._video = self._video, None
        if video:
            video.close()


def _is_signed(path: Path) -> bool:
    """Metadata is at the start of an image or a Matroska file, and at the end of an MP4."""
    with path.open("rb") as file:
        start = file.read(4096)
        file.seek(max(path.stat().st_size - 4096, 0))
        return _SIGNATURE.encode() in start + file.read()


def _file_name(source: Source) -> str:
    return source.name + (".mp4" if source.is_video else ".jpg")
