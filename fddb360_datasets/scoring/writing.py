"""Writing a file of results, with its description beside it.

A file is replaced only if it holds results, and a description only if no person wrote or changed
it. A run that fails replaces nothing.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import StrPath, check_output, local_path, replacing
from fddb360_datasets.formats.detections.arrays import Detections, by_image
from fddb360_datasets.formats.detections.coco import CocoWriter
from fddb360_datasets.formats.detections.run import Frames, add_frame, frame_name
from fddb360_datasets.formats.detections.sources import Source, read_run
from fddb360_datasets.formats.detections.tables import CsvWriter
from fddb360_datasets.formats.detections.text import FddbWriter
from fddb360_datasets.geometry.boxes import to_xywh
from fddb360_datasets.scoring.submission import Description, description_path, read_description

_WRITERS: dict[str, type[CocoWriter | CsvWriter | FddbWriter]] = {
    ".txt": FddbWriter,
    ".json": CocoWriter,
    ".csv": CsvWriter,
}


class ResultsFile:
    """A file of results that is being written.

    Attributes:
        path: Where the results are. After a failure it may differ from the path asked for.
        description: What is written beside them at the end, with the frames that were added.
    """

    def __init__(self, path: Path, file: TextIO, description: Description) -> None:
        self.path, self.description = path, description
        self.frames: list[Frames] = []
        self.writer = _WRITERS[path.suffix.lower()](file)

    def add(
        self,
        name: str,
        size: tuple[int, int],
        found: Detections,
        number: int | None = None,
        seconds: float | None = None,
    ) -> None:
        """Write the detections of a photo, or of the frame of a video that has this number."""
        self.writer.add(frame_name(name, number), seconds, found)
        add_frame(self.frames, name, size, number)


@contextmanager
def writing_results(
    path: StrPath, description: Description, inputs: Iterable[StrPath | None] = ()
) -> Iterator[ResultsFile]:
    """Write results as the frames arrive, in the format that the file's extension names.

    If the block fails, the results so far are kept and marked as incomplete. Where earlier
    results have the name `x.json`, those stay, and these get the name `x.incomplete.json`.
    """
    inputs = list(inputs)
    path = checked_target(path, inputs)
    failure: BaseException | None = None
    with _drafts(path) as (draft, description_draft):
        with _opened(draft) as file:
            results = ResultsFile(path, file, description)
            try:
                yield results
            except (Exception, KeyboardInterrupt) as error:
                if not results.frames:
                    raise
                failure = error
            stop = None
            if failure:
                last = results.frames[-1].names()[-1]
                stop = f"stopped after {last}: {str(failure) or 'interrupted'}"
            results.writer.finish(stop)
        warnings = (*(results.description.warnings or ()), *([stop] if stop else []))
        description = replace(results.description, frames=tuple(results.frames), warnings=warnings)
        description_draft.write_bytes(description.as_json())
        if failure and path.exists():
            results.path = checked_target(path.with_stem(f"{path.stem}.incomplete"), inputs)
            with _drafts(results.path) as (other_draft, other_description):
                shutil.move(draft, other_draft)
                shutil.move(description_draft, other_description)
            raise failure
    if failure:
        raise failure


def write_submission(path: StrPath, detections: Source, description: Description) -> None:
    """Write detections, with their description beside them.

    Args:
        path: A `.txt` file for FDDB text, which holds upright boxes of one class; `.json` for
            COCO results; or `.csv`. Earlier results are replaced, and so is their description,
            unless a person wrote or changed it.
        detections: Anything that `evaluate` takes, if it gives the images by name.
        description: From `describe`, or a run's own.

    Example:
        >>> write_submission("mine.txt", detections, describe("Mine"))  # doctest: +SKIP
    """
    source = [detections] if isinstance(detections, str | os.PathLike) else []
    path = checked_target(path, source, description)
    run = read_run(detections, description.box_format)
    if not all(isinstance(name, str) for name in run.names):
        raise Fddb360Error("results list images by name", "Key the detections by name, not id.")
    if description.box_format is None and run.box_format != "xywh":
        if run.box_format.endswith("_norm"):
            raise Fddb360Error(f"the description must state box_format={run.box_format!r}")
        run = replace(run, shapes=to_xywh(run.shapes, run.box_format, np.empty((0, 2))))
    if path.suffix.lower() != ".txt" and description.box_format not in (None, "xywh"):
        raise Fddb360Error(f"{path} cannot hold {description.box_format}", "Name a .txt file.")
    if path.suffix.lower() != ".txt" and run.class_numbers == "places from 1":
        raise Fddb360Error(
            f"{run.source} numbers its classes by their place, and {path} would be read as ids",
            "Score it as it is, or give the classes by name.",
        )
    with _drafts(path) as (draft, description_draft), _opened(draft) as file:
        description_draft.write_bytes(description.as_json())
        writer = _WRITERS[path.suffix.lower()](file)
        for name, found in by_image(run):
            writer.add(name, None, found)
        writer.finish(None)


def checked_target(
    path: StrPath, inputs: Iterable[StrPath | None] = (), description: Description | None = None
) -> Path:
    """Refuse a place where results cannot go. A long run can ask before it starts.

    A description that a person wrote is no obstacle if it equals `description`.
    """
    path, inputs = local_path(path), list(inputs)
    check_output(path, inputs)
    if path.suffix.lower() not in _WRITERS:
        raise Fddb360Error(
            f"{path} names no format of results",
            "End it with .json for COCO results, with .csv, or with .txt for FDDB text.",
        )
    remedy = "Move that file, or choose another name."
    if path.is_file():
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            start = file.read(4096).strip()
        if start and not any(re.match(writer.START, start) for writer in _WRITERS.values()):
            raise Fddb360Error(
                f"{path} would be lost: it holds something other than results", remedy
            )
    beside = description_path(path)
    check_output(beside, inputs)
    if beside.exists():
        refusal = f"the description of {path} would replace {beside}, which"
        try:
            earlier = read_description(beside)
        except Fddb360Error as error:
            raise Fddb360Error(f"{refusal} seems to be something else", remedy) from error
        is_ours = path.exists() and beside.read_bytes() == earlier.as_json()
        if not is_ours and earlier != description:
            raise Fddb360Error(f"{refusal} someone may have written or changed", remedy)
    return path


def _opened(draft: Path) -> TextIO:
    return draft.open("w", encoding="utf-8", errors="backslashreplace", newline="")


@contextmanager
def _drafts(path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield draft paths for results and their description. Both take their places together."""
    beside = description_path(path).resolve()
    with replacing(beside) as description_draft, replacing(path) as draft:
        yield draft, description_draft
        if beside.exists():
            shutil.copymode(beside, description_draft)
            if read_description(beside) == read_description(description_draft):
                shutil.copy2(beside, description_draft)  # keeps its notes, layout and time
            # If we stop between the two moves, no old description vouches for the new results.
            beside.unlink()
