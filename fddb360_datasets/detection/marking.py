"""Images and videos with their detections drawn on them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageFont

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import check_folder, check_output, filling, is_ours, replacing
from fddb360_datasets.formats.detections.arrays import Detections
from fddb360_datasets.formats.frames import FileFrame, FrameFile
from fddb360_datasets.formats.labels.folders import PHOTO_SUFFIXES
from fddb360_datasets.formats.video import VIDEO_SUFFIXES, WRITTEN_SUFFIXES, VideoWriter, frame_rate
from fddb360_datasets.geometry.boxes import box_corners, rotated_corners

_COLOURS = "#2bff66", "#ffa21f", "#4cc9ff", "#ff6ad5", "#ffffff", "#ff3b3b", "#fff41f", "#9b7bff"
_SIGNATURE = "Drawn by fddb360 detect"  # in each file's metadata
_font = cache(ImageFont.load_default)


def marked(pixels: np.ndarray, found: Detections, colours: dict[object, str]) -> Image.Image:
    """The frame with each box in its class's colour, and a key. A rotated box's top is thicker.

    A score is written only where it covers no other box or score. New classes join `colours`.
    """
    picture = Image.fromarray(pixels)
    pen, line = ImageDraw.Draw(picture), max(round(max(picture.size) / 800), 1)
    font = _font(6 + 6 * line)
    labels = [None] * len(found) if found.classes is None else found.classes.tolist()
    for label in labels:
        colours.setdefault(label, _COLOURS[len(colours) % len(_COLOURS)])
    boxes = box_corners(found.boxes) if found.rotated is None else rotated_corners(found.rotated)
    boxes = boxes.clip(-1e5, 1e5)
    taken = np.hstack([boxes.min(axis=1), boxes.max(axis=1)])  # left, top, right and bottom
    style: dict[str, Any] = {"font": font, "stroke_width": line, "stroke_fill": "black"}
    for row in np.argsort(-found.scores):
        corners, colour, text = boxes[row], colours[labels[row]], f"{found.scores[row]:.2f}"
        pen.line(corners[[0, 1, 2, 3, 0]].ravel().tolist(), colour, line)
        if found.rotated is not None:
            pen.line(corners[:2].ravel().tolist(), colour, 2 * line + 1)
        top = corners[:, 1].min()
        x, y = corners[corners[:, 1] <= top + line, 0].mean(), top - 2 * line
        room = np.array(pen.textbbox((x, y), text, font, "mb"))
        if not ((taken[:, :2] < room[2:]) & (taken[:, 2:] > room[:2])).all(axis=1).any():
            pen.text((x, y), text, colour, anchor="mb", **style)
            taken = np.vstack([taken, room])
    counts = Counter(label for label in labels if label is not None)
    for place, (label, count) in enumerate(counts.most_common(), 1):
        text = " ".join(f"{label!s:.40}: {count}".split())
        pen.text(
            (4 * line, picture.height - place * (10 + 7 * line)), text, colours[label], **style
        )
    return picture


class Drawings:
    """Where `--draw` writes: a folder with a copy of each input, or the one input's copy."""

    def __init__(self, target: Path, files: Sequence[FrameFile], inputs: Sequence[Path]) -> None:
        self._target, suffix = target, target.suffix.lower()
        self._is_file = suffix in PHOTO_SUFFIXES + VIDEO_SUFFIXES and not target.is_dir()
        check_output(target, inputs, folder=not self._is_file)
        fitting = WRITTEN_SUFFIXES if files[0].is_video else (".jpg", ".jpeg", ".png")
        if not self._is_file:
            check_folder(target, (_file_name(each) for each in files), "draw")
        elif len(files) > 1:
            raise Fddb360Error(
                f"for {len(files):,} files, {argument('draw')} takes a folder", "Name one."
            )
        elif suffix not in fitting:
            raise Fddb360Error(
                f"cannot draw {files[0].path} as {target}",
                f"Name a folder, or a file that ends in {', '.join(fitting)}.",
            )
        elif target.exists() and not _is_signed(target):
            raise Fddb360Error(
                f"{target} would be lost: this command did not draw it",
                f"Give {argument('draw')} a new name.",
            )
        self._video: VideoWriter | None = None
        self._colours: dict[object, str] = {}
        self._has_drawn = False

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The files take their places when the block ends.

        After a bad frame or Ctrl-C, they do so only if no earlier drawings are there.
        """
        has_earlier = self._target.is_file() or is_ours(self._target)
        failure: BaseException | None = None
        with (replacing if self._is_file else filling)(self._target) as self._draft, closing(self):
            try:
                yield
            except (Fddb360Error, KeyboardInterrupt) as error:
                if has_earlier or not self._has_drawn:
                    raise
                failure = error
        if failure:
            raise failure

    def add(self, frame: FileFrame, found: Detections) -> None:
        picture = marked(frame.pixels, found, self._colours)
        if frame.number in (None, 1):
            self.close()
            path = self._draft if self._is_file else self._draft / _file_name(frame.file)
            path.parent.mkdir(parents=True, exist_ok=True)
            if frame.number is None:
                exif = Image.Exif()
                exif[ExifTags.Base.Software] = _SIGNATURE
                picture.save(path, quality=90, compress_level=1, exif=exif)
            else:
                self._video = VideoWriter(path, frame_rate(frame.file.path), _SIGNATURE)
        if self._video:
            self._video.add(frame.seconds or 0, np.asarray(picture))
        self._has_drawn = True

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


def _file_name(file: FrameFile) -> str:
    return file.name + (".mp4" if file.is_video else ".jpg")
