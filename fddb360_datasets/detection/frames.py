"""Running a detector over a user's images and videos."""

import re
import sys
import tempfile
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from difflib import get_close_matches
from itertools import repeat, takewhile
from typing import IO, Any

import numpy as np
from tqdm import tqdm

from fddb360_datasets.checks import checked_workers
from fddb360_datasets.detection.detector import Detector, DetectorFunction, as_detector
from fddb360_datasets.detection.marking import Drawings
from fddb360_datasets.detection.unwarping import lens_of
from fddb360_datasets.detection.workers import running
from fddb360_datasets.errors import Fddb360Error, argument, counted
from fddb360_datasets.files import StrPath, local_path
from fddb360_datasets.formats.detections.arrays import Detections
from fddb360_datasets.formats.detections.run import Frames, Run, add_frame, frame_name
from fddb360_datasets.formats.frames import FileFrame, Paths, find_files, listed_paths, read_frames
from fddb360_datasets.geometry.labels import LEFT_OUT, ClassChoice, some_names, spelling
from fddb360_datasets.lenses.disc import with_lit_field
from fddb360_datasets.pools import map_ahead
from fddb360_datasets.scoring.submission import Description
from fddb360_datasets.scoring.writing import ResultsFile, writing_results

LEAST_DRAWN = 0.5  # the score, unless `min_score` is given


def detect_frames(
    detector: Detector | DetectorFunction,
    paths: Paths,
    *,
    out: StrPath | None = None,
    draw: StrPath | None = None,
    class_name: str | Sequence[str] | None = None,
    min_score: float | None = None,
    workers: int | None = 1,
) -> Run:
    """Run a detector over your own images and videos. Memory does not grow with their length.

    Args:
        detector: A `Detector`, or any function that one takes. For a fisheye camera, pass what
            `through_lens` makes of it. A field that was not stated is found from the frames.
        paths: An image, a video or a folder of them, or a list of such.
        out: A `.json`, `.csv` or `.txt` file for the results, which are written as they come.
        draw: A folder for marked copies of the images and videos, or a file for the copy of one.
        class_name: The class to keep, or a list of them; by default, all. `"NAME=OTHER,..."`
            also reads each OTHER as NAME.
        min_score: Drop lower scores. By default all are kept, and those from 0.5 are drawn.
        workers: As in `detect`.

    Returns:
        The detections, which `evaluate` takes as they are. Their `description` has the frames, the
        camera, and warnings that count what was left out or damaged.

    Example:
        >>> run = detect_frames(through_lens(detector, camera), "clip.mp4")  # doctest: +SKIP
        >>> evaluate(run, truth="labels.json")  # doctest: +SKIP
    """
    detector, paths = as_detector(detector), listed_paths(paths)
    classes = ClassFilter(class_name, detector.name)
    warnings: list[str] = []
    files = find_files(paths, warnings.append)
    inputs = [*(file.path for file in files), *detector.files]
    if out and draw and local_path(draw).resolve().is_relative_to(local_path(out).resolve()):
        raise Fddb360Error(f"{argument('out')} and {argument('draw')} must differ")
    drawings = Drawings(local_path(draw), files, [*inputs, *paths]) if draw else None
    total = None if any(file.is_video for file in files) else len(files)
    workers = min(checked_workers(workers), total or checked_workers(workers))
    lens = lens_of(detector)
    camera = with_lit_field(lens.camera, paths) if lens and lens.camera else None
    if lens and camera is not lens.camera:
        detector = replace(detector, function=replace(lens, camera=camera))
    about = Description(detector.name, split=None, camera=camera)

    # The drawings end before the results do, so if they fill the disk, its room is free again.
    with ExitStack() as stack:
        table = _Table(stack.enter_context(tempfile.TemporaryFile()))
        results = stack.enter_context(_writing(out, about, inputs)) if out else None
        if drawings:
            stack.enter_context(drawings.writing())
        frames = read_frames(files, warnings.append)
        pairs = stack.enter_context(closing(detecting(detector, frames, workers)))
        progress = tqdm(
            pairs, detector.name, total, leave=False, unit="frame", disable=None, delay=2
        )
        try:
            for frame, found in stack.enter_context(progress):
                found = found if min_score is None else found.only(found.scores >= min_score)
                found = classes.kept(found)
                table.add(frame, found)
                if results:
                    seconds = frame.seconds and round(frame.seconds, 3)
                    results.add(frame.file.name, frame.size, found, frame.number, seconds)
                if drawings:
                    drawn = found.only(found.scores >= LEAST_DRAWN) if min_score is None else found
                    drawings.add(frame, drawn)
            warnings += classes.warnings()
        finally:
            about = replace(about, warnings=tuple(warnings))
            if results:
                results.description = about
        return table.run(about)


@contextmanager
def _writing(out: StrPath, about: Description, inputs: Sequence[StrPath]) -> Iterator[ResultsFile]:
    """Write results as `writing_results` does. After a failure, say where they were kept."""
    results = None
    try:
        with writing_results(out, about, inputs) as results:
            yield results
    except (Fddb360Error, KeyboardInterrupt):
        if results and results.frames:
            print(f"The results so far are in {results.path}.", file=sys.stderr)
        raise


class ClassFilter:
    """Keeps the chosen classes of each frame, and counts the rest.

    A function does not list its classes, so a mistyped one is refused at the first frame with a
    detection of the class that it resembles.
    """

    def __init__(self, class_name: str | Sequence[str] | None, detector: str) -> None:
        self._choice, self._detector = ClassChoice(class_name), detector
        self._seen: Counter[str] = Counter()  # by spelling
        self._asked = dict(zip(map(spelling, self._choice.names), self._choice.others, strict=True))

    def kept(self, found: Detections) -> Detections:
        names = np.array(self._choice.names)
        if not self._choice or not len(found):
            return found
        if found.classes is None:
            if len(names) > 1:
                raise Fddb360Error(
                    f"{self._detector} gives no classes to choose from",
                    f"Give {argument('class_name')} once, to name all its detections.",
                )
            return replace(found, classes=names.repeat(len(found)))
        known = len(self._seen)
        self._seen.update(map(spelling, found.classes.tolist()))
        if len(self._seen) > known:
            self._refuse_mistyped()
        places = self._choice.places(found.classes.tolist())
        return replace(found, classes=names[places]).only(places != LEFT_OUT)

    def warnings(self) -> list[str]:
        """Count what was left out, and name the classes that were asked for and never found."""
        if not (others := self._left_out()):
            return []
        total = counted(sum(self._seen[name] for name in others), "detection")
        counts = some_names([f"{name} {self._seen[name]:,}" for name in others], most=3)
        warnings = [f"Left out {total} of other classes: {counts}"]
        read = (each for name, merged in self._asked.items() for each in merged or [name])
        if absent := [name for name in read if name not in self._seen]:
            warnings.append(f"No detection is of these classes: {some_names(absent)}")
        return warnings

    def _left_out(self) -> list[str]:
        return [name for name, _ in self._seen.most_common() if name not in self._choice.place_of]

    def _refuse_mistyped(self) -> None:
        """`NAME=OTHER` is taken as meant, and so is a name with a digit, such as `class2`."""
        for name, merged in self._asked.items():
            if merged or name in self._seen or re.search(r"\d", name):
                continue
            if all(map(str.isdecimal, self._seen)):
                raise Fddb360Error(
                    f"{self._detector} numbers its classes, so none is {name!r:.80}",
                    f"Give its number too, as in {argument('class_name', f'{name}=0')}.",
                )
            if close := get_close_matches(name, self._left_out(), cutoff=0.82):
                meant = argument("class_name", f"{name}={name}")
                raise Fddb360Error(
                    f"{self._detector} has shown no class {name!r:.80}",
                    f"The nearest is {close[0]!r}. If it has both, give {meant}.",
                )


class _Table:
    """Gathers a `Run` in a temporary file. The system loads the parts of it that are read."""

    _ROW = np.dtype([("image", "i8"), ("class", "i8"), ("numbers", "f8", 5), ("rotated", "f8", 5)])

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._frame_count = file, 0
        self._frames: list[Frames] = []
        self._classes: dict[Any, int] = {}
        self._all_rotated = True

    def add(self, frame: FileFrame, found: Detections) -> None:
        rows = np.zeros(len(found), self._ROW)
        labels = [None] * len(found) if found.classes is None else found.classes.tolist()
        rows["class"] = [self._classes.setdefault(label, len(self._classes)) for label in labels]
        rows["image"], rows["numbers"] = self._frame_count, found.rows
        if found.rotated is not None:
            rows["rotated"] = found.rotated
        elif len(found):
            self._all_rotated = False
        self._file.write(rows.tobytes())
        self._frame_count += 1
        add_frame(self._frames, frame.file.name, frame.size, frame.number)

    def run(self, about: Description) -> Run:
        self._file.flush()
        rows = np.zeros(0, self._ROW)
        if self._file.tell():
            rows = np.asarray(np.memmap(self._file, self._ROW, "c"))
        has_classes = any(label is not None for label in self._classes)
        return Run(
            _Names(self._frames),
            rows["image"],
            rows["numbers"][:, :4],
            rows["numbers"][:, 4],
            rows["class"] if has_classes else None,
            list(self._classes) if has_classes else (),
            description=replace(about, frames=tuple(self._frames)),
            rotated=rows["rotated"] if self._all_rotated and len(rows) else None,
        )


class _Names(Sequence[str]):
    """The frames' names, each made when it is read, since a day of video has two million."""

    def __init__(self, frames: Sequence[Frames]) -> None:
        self._frames = frames
        spans = (each.numbers or (0, 0) for each in frames)
        self._starts = np.cumsum([0, *(last - first + 1 for first, last in spans)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, index: Any) -> Any:
        place = range(len(self))[index]
        if isinstance(place, range):
            return [self[each] for each in place]
        stretch = self._starts.searchsorted(place, "right") - 1
        name, _, numbers = self._frames[stretch]
        return frame_name(name, numbers[0] + place - self._starts[stretch] if numbers else None)


def detecting(
    detector: Detector, frames: Iterator[FileFrame], workers: int = 1
) -> Generator[tuple[FileFrame, Detections], None, None]:
    """Each frame with its detections, in order. A thread decodes the next frame meanwhile.

    If a frame cannot be read, or does not fit the camera, all before it are given before the error.
    """
    lens = lens_of(detector)
    waiting: deque[FileFrame] = deque()
    failures: list[Fddb360Error] = []

    def tasks() -> Iterator[list[tuple[str, np.ndarray]]]:
        decoded = map_ahead(decoder, lambda rest: next(rest, None), repeat(frames), ahead=1)
        try:
            for frame in filter(None, takewhile(bool, decoded)):
                if lens:
                    with frame.fitting():
                        lens.windows(frame.size)
                waiting.append(frame)
                yield [(frame.place, frame.pixels)]
        except Fddb360Error as error:
            failures.append(error)

    with ThreadPoolExecutor(1) as decoder, running(detector, tasks(), workers, 2) as parts:
        for part in parts:
            frame = waiting.popleft()
            yield frame, part[frame.place]
    if failures:
        raise failures[0]
