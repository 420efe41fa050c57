"""The frames of a user's images, videos and folders."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from fddb360_datasets.errors import Fddb360Error, counted
from fddb360_datasets.files import StrPath, is_ours, local_path
from fddb360_datasets.formats.images import PhotoFile, read_header
from fddb360_datasets.formats.labels.folders import PHOTO_SUFFIXES
from fddb360_datasets.formats.video import VIDEO_SUFFIXES, read_video, sample_video

Paths: TypeAlias = StrPath | Iterable[StrPath]
Warn: TypeAlias = Callable[[str], object]

_SAMPLES = 24
_SUFFIXES = PHOTO_SUFFIXES + VIDEO_SUFFIXES
_TEXT_SUFFIXES = ".txt", ".json", ".csv", ".xml", ".yaml", ".yml", ".md"  # labels and results


class FrameFile(NamedTuple):
    """An image or a video."""

    path: Path
    name: str  # in results: its path below the folder given, without its extension

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES


class FileFrame(NamedTuple):
    """An image's one frame, or a frame of a video."""

    file: FrameFile
    pixels: np.ndarray  # H × W × 3 RGB uint8, as a viewer shows them
    number: int | None = None  # in a video, from 1, counting the frames that were decoded
    seconds: float | None = None

    @property
    def place(self) -> str:
        """For messages."""
        if self.number is not None:
            return f"{self.file.path}, frame {self.number:,}"
        return f"{self.file.path} at {self.seconds:.1f} s" if self.seconds else str(self.file.path)

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    @contextmanager
    def fitting(self) -> Iterator[None]:
        """Name this frame in the error of a camera that is for another shape."""
        try:
            yield
        except Fddb360Error as error:
            cause = f"{self.place} does not fit the camera: {error.cause}"
            raise Fddb360Error(cause, error.remedy) from None


def listed_paths(paths: Paths) -> list[Path]:
    return list(map(local_path, [paths] if isinstance(paths, str | os.PathLike) else paths))


def find_files(paths: Paths, warn: Warn = str) -> list[FrameFile]:
    """The images and videos at or under these paths, each once, with names that differ.

    `warn` is told how many files of other kinds the folders hold.
    """
    # Each file's absolute path -> its path as given, and its path in the folder that was given.
    below: dict[str, tuple[Path, Path]] = {}
    others: Counter[str] = Counter()
    for given in listed_paths(paths):
        if not given.exists():
            raise Fddb360Error(f"{given} is not a file or a folder")
        folder, held = (
            (given, [*_files_under(given)]) if given.is_dir() else (given.parent, [given])
        )
        found = [path for path in held if path.suffix.lower() in _SUFFIXES]
        if not found:
            raise Fddb360Error(
                f"{given} {'holds' if given.is_dir() else 'is'} no image or video",
                f"Those end in {' '.join(_SUFFIXES)}.",
            )
        others.update(path.suffix.lower() for path in held)
        for path in found:
            below.setdefault(os.path.abspath(path), (path, path.relative_to(folder)))  # noqa: PTH100
    if not below:
        raise Fddb360Error("no image or video was named")
    if kinds := sorted(others.keys() - {*_SUFFIXES, *_TEXT_SUFFIXES}):
        count = counted(sum(others[kind] for kind in kinds), "file")
        warn(f"Left out {count} that cannot be read as images or videos: {' '.join(kinds):.200}")

    # Where names would clash, they keep their folders, and then their extensions.
    found, inners = map(list, zip(*below.values(), strict=True))
    if len(set(inners)) < len(inners):
        top = os.path.commonpath(list(below))
        inners = [Path(path).relative_to(top) for path in below]
    files = list(map(FrameFile, found, (inner.with_suffix("").as_posix() for inner in inners)))
    return list(map(FrameFile, found, map(Path.as_posix, inners))) if _clash(files) else files


def _files_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """In the order of their numbers. Hidden files, and folders that we filled, are left out."""
    if (real := folder.resolve()) in above:  # a link back
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: _padded(entry.name)):
        path = folder / entry.name
        if entry.name.startswith((".", "__MACOSX")):
            continue
        if not entry.is_dir():
            yield path
        elif not is_ours(path):
            yield from _files_under(path, (*above, real))


def _padded(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def _clash(files: Sequence[FrameFile]) -> bool:
    videos = {file.name for file in files if file.is_video}
    return len({file.name for file in files}) < len(files) or any(
        (numbered := re.fullmatch(r"(.*)_\d{6,}", file.name)) and numbered[1] in videos
        for file in files
    )


def read_frames(files: Iterable[FrameFile], warn: Warn = str) -> Iterator[FileFrame]:
    """Every frame, in order. `warn` is told of a video's damaged frames and uneven rate."""
    for file in files:
        if file.is_video:
            for number, (seconds, pixels) in enumerate(read_video(file.path, warn), 1):
                yield FileFrame(file, pixels, number, seconds)
        else:
            header = read_header(file.path, where := str(file.path))
            yield FileFrame(file, PhotoFile(file.path, where, header[:2]).pixels())


def sample_frames(files: Sequence[FrameFile]) -> Iterator[FileFrame]:
    """About 24 frames, spread over the files and over each video's length.

    An unreadable file is passed over. Reading every frame reports it.
    """
    places = np.linspace(0, len(files) - 1, min(_SAMPLES, len(files))).round().astype(int)
    for file in (files[place] for place in places):
        with suppress(Fddb360Error):
            if file.is_video:
                for seconds, pixels in sample_video(file.path, _SAMPLES // len(places)):
                    yield FileFrame(file, pixels, seconds=seconds)
            else:
                yield from read_frames([file])
