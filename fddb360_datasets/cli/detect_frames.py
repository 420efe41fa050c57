"""`fddb360 detect PATH...`: a user's own images and videos."""

import math
import sys
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path

from tqdm import tqdm

from fddb360_datasets.checks import checked_workers
from fddb360_datasets.cli.camera import camera_from
from fddb360_datasets.detection.detector import Detector
from fddb360_datasets.detection.frames import (
    Source,
    SourceFrame,
    detecting,
    find_sources,
    read_frames,
)
from fddb360_datasets.detection.unwarping import lens_of, through_lens
from fddb360_datasets.errors import Fddb360Error, counted
from fddb360_datasets.files import check_output, local_path, replacing
from fddb360_datasets.formats.detections.arrays import Detections
from fddb360_datasets.formats.detections.sources import writer_for
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.disc import find_disc
from fddb360_datasets.sheets.camera import describe
from fddb360_datasets.sheets.marking import Drawings

LEAST_DRAWN = 0.5  # the score, unless --min-score is given
DISC_FRAMES = 100  # a recording may start in the dark; every tenth of these is tried


def run(args: Namespace, detector: Detector) -> None:
    sources, out = find_sources(args.paths), local_path(args.out)
    inputs = [*(source.path for source in sources), *detector.files, Path(args.camera or "?")]
    check_output(out, inputs)
    writer_for(out)  # refuses a file that is not ours to replace
    drawings = None
    if args.draw:
        target = local_path(args.draw)
        if target.resolve().is_relative_to(out.resolve()):
            raise Fddb360Error("--out and --draw must differ")
        drawings = Drawings(target, sources, [*inputs, *args.paths])

    frames = read_frames(sources)
    first = next(frames)
    if camera := _camera(args, sources, first):
        if detector.flat_function:
            _say(f"{detector.name} is built for FDDB-360's lens; its plain form runs in windows.")
        detector = through_lens(
            detector, camera, window_fov=args.window_fov, window_side=args.window_side
        )
    elif args.unwarp:
        detector = through_lens(detector)
    lens = lens_of(detector)

    def check(frame: SourceFrame) -> None:
        try:
            if lens:
                lens.windows(frame.size)
        except Fddb360Error as error:
            raise Fddb360Error(
                f"{frame.place} does not fit the camera: {error.cause}", error.remedy
            ) from None

    check(first)
    if camera and lens:
        windows = lens.windows(first.size)
        seen = describe(camera.resized(first.size))
        _say(f"Camera: {seen}. Windows: {len(windows)}, of {windows[0].size[0]} pixels.")
    images = None if any(source.is_video for source in sources) else len(sources)
    workers = min(checked_workers(args.workers), images or sys.maxsize)
    with (
        detecting(detector, chain([first], frames), workers, check) as results,
        tqdm(results, detector.name, images, leave=False, unit="frame", disable=None) as progress,
    ):
        _write(args, out, drawings, iter(progress))


def _camera(args: Namespace, sources: Sequence[Source], first: SourceFrame) -> Camera | None:
    is_file = args.camera and Path(args.camera).exists()
    camera = camera_from(args, None if args.size or is_file else first.size)
    if camera is None or args.disc or is_file:
        return camera
    for frame in islice(read_frames(sources), 0, DISC_FRAMES, 10):
        if frame.size == first.size and (disc := find_disc(frame.pixels)):
            found = f"Found the disc in {frame.place}"
            break
    else:
        disc = first.size[0] / 2, first.size[1] / 2, math.hypot(*first.size) / 2
        found = "Found no dark border, so the field is taken to span the frame's diagonal"
    scale = camera.size[0] / first.size[0]
    args.disc = x, y, radius = tuple(round(number * scale, 1) for number in disc)
    _say(f"{found}: --disc {x:g},{y:g},{radius:g}")
    return camera_from(args, camera.size)


def _write(
    args: Namespace,
    out: Path,
    drawings: Drawings | None,
    results: Iterator[tuple[SourceFrame, Detections]],
) -> None:
    """Write the results as they come. After a failure, those before it are kept and marked."""
    least = -math.inf if args.min_score is None else args.min_score
    least_drawn = LEAST_DRAWN if args.min_score is None else least
    frames, count, last, start = 0, 0, "", time.perf_counter()
    failure: BaseException | None = None
    # The results take their place first, so that a fault in the drawings cannot lose them.
    with (
        drawings.writing() if drawings else nullcontext(),
        replacing(out) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = writer_for(out)(file)
        try:
            for frame, found in results:
                found = found.only(found.scores >= least)
                writer.add(frame.name, frame.seconds and round(frame.seconds, 3), found)
                frames, count, last = frames + 1, count + len(found), frame.name
                if drawings:
                    drawings.add(frame, found.only(found.scores >= least_drawn))
        except (Exception, KeyboardInterrupt) as error:
            if not frames:
                raise
            failure = error
        cause = str(failure) or "interrupted"
        writer.finish(f"stopped after {last}: {cause}" if failure else None)
    summary = f"{args.out}: {counted(count, 'detection')} in {counted(frames, 'frame')}"
    if failure:
        _say(f"{summary}, marked as incomplete")
        raise failure
    print(f"{summary}, at {frames / (time.perf_counter() - start):.3g} a second")
    if drawings:
        print(f"{args.draw}: drawn with those that score {least_drawn:g} or more")


def _say(text: str) -> None:
    tqdm.write(text, sys.stderr)
