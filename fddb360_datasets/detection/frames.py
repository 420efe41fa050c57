"""The frames of images, folders and videos, and a detector's run over them."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fddb360_datasets.detection.detector import Detector
from fddb360_datasets.detection.workers import running
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import StrPath, is_ours, local_path
from fddb360_datasets.formats.detections.arrays import Detections
from fddb360_datasets.formats.images import PhotoFile, read_header
from fddb360_datasets.formats.labels.folders import PHOTO_SUFFIXES
from fddb360_datasets.formats.video import VIDEO_SUFFIXES, read_video

_SUFFIXES = PHOTO_SUFFIXES + VIDEO_SUFFIXES


class Source(NamedTuple):
    """An image or a video."""

    path: Path
    name: str  # in results: its path below the folder given, without its extension

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES


class SourceFrame(NamedTuple):
    source: Source
    pixels: np.ndarray  # H × W × 3 RGB uint8, as a viewer turns them
    number: int | None = None  # in a video, from 1, as FFmpeg numbers the files that it extracts
    seconds: float | None = None

    @property
    def name(self) -> str:
        return self.source.name + ("" if self.number is None else f"_{self.number:06d}")

    @property
    def place(self) -> str:
        return f"{self.source.path}" + ("" if self.number is None else f", frame {self.number:,}")

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]


def find_sources(paths: Iterable[StrPath]) -> list[Source]:
    """The images and videos at or under these paths, each once, with names that differ."""
    # Each file's absolute path -> its path as given, and its path in the folder that was given.
    below: dict[str, tuple[Path, Path]] = {}
    for given in map(local_path, paths):
        if given.is_dir():
            if not (files := list(_files_under(given))):
                raise Fddb360Error(f"{given} holds no image or video")
            found = [(file, file.relative_to(given)) for file in files]
        elif not given.is_file():
            raise Fddb360Error(f"{given} is not a file or a folder")
        elif given.suffix.lower() not in _SUFFIXES:
            raise Fddb360Error(
                f"{given} is no image or video", f"Those end in {' '.join(_SUFFIXES)}."
            )
        else:
            found = [(given, Path(given.name))]
        for file, inner in found:
            below.setdefault(os.path.abspath(file), (file, inner))  # noqa: PTH100

    # Where names would clash, they keep their folders, and then their extensions.
    files, inners = map(list, zip(*below.values(), strict=True))
    if len(set(inners)) < len(inners):
        top = os.path.commonpath(list(below))
        inners = [Path(file).relative_to(top) for file in below]
    sources = [Source(f, n.with_suffix("").as_posix()) for f, n in zip(files, inners, strict=True)]
    if _clash(sources):
        return [Source(file, inner.as_posix()) for file, inner in zip(files, inners, strict=True)]
    return sources


def _files_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """In the order of their numbers. Hidden files, and folders that we filled, are left out."""
    if (real := folder.resolve()) in above:  # a link back
        return
    entries = sorted(os.scandir(folder), key=lambda entry: _padded(entry.name))
    for entry in entries:
        path = folder / entry.name
        if entry.name.startswith((".", "__MACOSX")):
            continue
        if entry.is_dir():
            if not is_ours(path):
                yield from _files_under(path, (*above, real))
        elif entry.name.lower().endswith(_SUFFIXES):
            yield path


def _padded(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def _clash(sources: Sequence[Source]) -> bool:
    videos = {source.name for source in sources if source.is_video}
    return len({source.name for source in sources}) < len(sources) or any(
        (numbered := re.fullmatch(r"(.*)_\d{6,}", source.name)) and numbered[1] in videos
        for source in sources
    )


def read_frames(sources: Iterable[Source]) -> Iterator[SourceFrame]:
    for source in sources:
        if source.is_video:
            for number, (seconds, pixels) in enumerate(read_video(source.path), 1):
                yield SourceFrame(source, pixels, number, seconds)
        else:
            header = read_header(source.path, where := str(source.path))
            yield SourceFrame(source, PhotoFile(source.path, where, header[:2]).pixels())


@contextmanager
def detecting(
    detector: Detector,
    frames: Iterator[SourceFrame],
    workers: int = 1,
    check: Callable[[SourceFrame], object] | None = None,
) -> Iterator[Iterator[tuple[SourceFrame, Detections]]]:
    """Each frame with its detections, in order. A thread decodes the next frame meanwhile.

    If a frame cannot be read, or `check` refuses it, all before it are given before the error.
    """
    waiting: deque[SourceFrame] = deque()
    failures: list[Fddb360Error] = []

    def read() -> SourceFrame | None:
        try:
            if (frame := next(frames, None)) and check:
                check(frame)
        except Fddb360Error as error:
            failures.append(error)
            return None
        return frame

    def tasks() -> Iterator[list[tuple[str, np.ndarray]]]:
        coming = decoder.submit(read)
        while frame := coming.result():
            coming = decoder.submit(read)
            waiting.append(frame)
            yield [(frame.place, frame.pixels)]

    def paired() -> Iterator[tuple[SourceFrame, Detections]]:
        for part in parts:
            yield waiting.popleft(), *part.values()  # type: ignore[misc]
        if failures:
            raise failures[0]

    with ThreadPoolExecutor(1) as decoder, running(detector, tasks(), workers, 2) as parts:
        yield paired()
