"""Recognising a source of labelled photos, and reading it."""

import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from fddb360_datasets.errors import Fddb360Error, argument, counted
from fddb360_datasets.files import located
from fddb360_datasets.formats.box_formats import BOX_FORMATS, ELLIPSE
from fddb360_datasets.formats.labels import coco, face_lists, huggingface, voc, yolo
from fddb360_datasets.formats.labels.checking import checked
from fddb360_datasets.formats.labels.draft import Draft
from fddb360_datasets.formats.labels.folders import Tree, any_split, files_of, opening
from fddb360_datasets.formats.labels.photos import match_files
from fddb360_datasets.formats.labels.source import Source
from fddb360_datasets.formats.labels.tally import FAULTY, FILES
from fddb360_datasets.formats.text import text_chunks
from fddb360_datasets.pools import Map

# A file belongs to the first of these that finds it. `draft` says what a format's module has.
FORMATS: list[Any] = [coco, voc, yolo, face_lists, huggingface]
# The formats that we know and do not read: each one's suffix, and a mark near its start.
_UNREAD_FORMATS = {
    "LabelMe's JSON": (".json", r'"shapes"\s*:\s*\['),
    "Label Studio's JSON": (".json", r'"from_name"\s*:'),
    "CreateML's JSON": (".json", r'"label"\s*:[^{}]*"coordinates"\s*:'),
    "CVAT's XML": (".xml", r"<annotations>\s*<version>"),
    "DOTA's text, as YOLOv5-OBB has it": (".txt", r"(?m)^(-?[\d.]+ ){8}[^\W\d].* \d *$"),
    "KITTI's text": (".txt", r"\A[^\W\d]\S*( -?[\d.]+){14} *\n"),
}
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")


def read_labels(
    source: Any,
    images: str | os.PathLike[str] | None = None,
    *,
    split: str | None = None,
    only: Callable[[str], bool] | None = None,
    box_format: str | None = None,
    photos: bool = True,
    skip_bad: bool = False,
    map_photos: Map = map,
    images_argument: str = "images",
    box_format_argument: str = "box_format",
) -> Source:
    """Read and check labelled photos in any format of docs/formats.md.

    Args:
        source: A folder or a label file, as a path or an fsspec address; a `datasets` object; or
            a name on the Hugging Face Hub.
        images: The photos' folder, if they are not where the format has them.
        split: Return this split alone.
        only: Says from a photo's name, as the labels write it, whether to check and return it.
        box_format: How a Hugging Face or COCO source writes its boxes, such as `xyxy`.
        photos: Whether the pixels will be used. If not, a photo whose size is stated may be
            absent, boxes are neither trimmed nor reduced, and there are no masks or keypoints.
        skip_bad: Leave out what has a fault, and list the faults in the result.
        map_photos: An ordered `map` that checks the photos' files, a batch a task, as on workers.
        images_argument, box_format_argument: The caller's names for those, for messages.

    Raises:
        Fddb360Error: With all the faults that were found.
    """
    if box_format not in (None, *BOX_FORMATS) or box_format == ELLIPSE:
        known = ", ".join(name for name in BOX_FORMATS if name != ELLIPSE)
        raise Fddb360Error(f"{argument(box_format_argument)} takes {known}; not {box_format!r}")
    try:
        folder = None if images is None else located(images)
        if folder is not None and not folder.is_dir():
            raise Fddb360Error(f"{argument(images_argument)} takes a folder, and {images} is none")
        path = None if huggingface.is_dataset_or_name(source) else located(source)
        top = Path.cwd() if path is None else path if path.is_dir() else path.parent
        names = images_argument, box_format_argument
        draft = Draft(top, folder, split, only, box_format, photos, *names)
        result = checked(_read(source, path, draft), skip_bad, map_photos)
        if result.tally.settled and split and len(draft.splits_seen) > 1:
            # What a format leaves open is settled by all splits, whichever is asked for.
            draft = replace(draft, every_split=True)
            result = checked(_read(source, path, draft), skip_bad, map_photos)
    except OSError as error:
        raise Fddb360Error(
            f"cannot read {error.filename or source}: {error.strerror or error}"
        ) from error
    return result


def _read(source: Any, path: Path | None, draft: Draft) -> Draft:
    if path is None:
        huggingface.read_dataset(source, draft)
    else:
        _read_files(path, draft)
    if draft.split is not None and draft.split not in draft.splits_seen:
        raise Fddb360Error(
            f"the source has no split {draft.split!r}, but {', '.join(draft.splits_seen)}"
        )
    if draft.box_format and not draft.box_formats:
        raise Fddb360Error(
            f"these {draft.format} labels have one way to write a box",
            f"Leave out {argument(draft.box_format_argument)}.",
        )
    match_files(draft)
    draft.inputs = list(draft.folders.listings)
    del draft.finder, draft.folders, draft.label_files  # the checks reuse their memory
    return draft


def _read_files(source: Path, draft: Draft) -> None:
    """Read the format whose files are nearest to the top, and account for all label files."""
    if not source.exists():
        raise Fddb360Error(f"{source} does not exist")
    if source != draft.top and source.name.lower().endswith(_ARCHIVES):
        raise Fddb360Error(f"{source} is an archive", "Unpack it, and name the folder.")
    draft.folders.files(draft.top)  # so that it is among the source's `inputs`
    tree = draft.folders.tree() if source == draft.top else {draft.top: [source.name]}
    draft.walked = list(tree) if source == draft.top else []
    found, others = _label_files(tree)
    ours = [folder for folder in draft.folders.ours if folder.parent in draft.walked]
    draft.tally.notes["Folders that this package wrote, passed over"] += len(ours)
    readable = [format for format in FORMATS if format.NAME in found]
    if not readable:
        remedy = (
            "Give COCO, YOLO, Pascal VOC, WIDER FACE or FDDB labels, or a Hugging Face dataset."
        )
        for name, files in found.items():
            raise Fddb360Error(f"{files[0]} is in a format that is not read: {name}", remedy)
        if source.is_file():
            next(text_chunks(source, str(source)), "")  # says why a file is no text
        raise Fddb360Error(f"{source} holds no labels in a known format", remedy)
    format = min(readable, key=lambda each: min(len(file.parts) for file in found[each.NAME]))
    draft.format = format.NAME
    format.read(found[format.NAME], draft)
    _account_for(found, others, draft)


def _label_files(tree: Tree) -> tuple[dict[str, list[Path]], list[Path]]:
    """Sort files by format. Also return the text files that are in no known format."""
    found: dict[str, list[Path]] = {}
    for format in FORMATS:
        if files := format.find(tree):
            found[format.NAME], taken = files, {file.parts for file in files}
            tree = {
                folder: [name for name in names if (*folder.parts, name) not in taken]
                for folder, names in tree.items()
            }
    others = []
    for file in files_of(tree, ".json", ".xml", ".txt"):
        text = opening(file)
        for name, (suffix, mark) in _UNREAD_FORMATS.items():
            if file.suffix.lower() == suffix and re.search(mark, text):
                found.setdefault(name, []).append(file)
                break
        else:
            others.append(file)
    return found, others


def _account_for(found: dict[str, list[Path]], others: list[Path], draft: Draft) -> None:
    """Each label file that the reader gave no fate is a fault."""
    fates = draft.label_files
    # A damaged val.json shows no format, but it is named as the train.json beside it is.
    others = [file for file in others if file not in fates and draft.split_of(file)]
    patterns = set(map(any_split, fates)) if others else set()
    for file in (file for file in others if any_split(file) in patterns):
        fates[file], split = FAULTY, draft.split_of(file)
        draft.wants(split)
        draft.fault(f"{file}: it is empty or damaged, or not in the other splits' format", split)

    stems = {file.with_suffix("") for file in fates} if len(found) > 1 else set()
    for name, files in found.items():
        unread = [file for file in files if file not in fates]
        for file in unread:
            is_twin = file.with_suffix("") in stems
            fates[file] = "another format of a file that was read" if is_twin else FAULTY
        if lost := [file for file in unread if fates[file] == FAULTY]:
            more = f" (and {counted(len(lost) - 1, 'more file')})" if lost[1:] else ""
            draft.fault(
                f"{lost[0]}{more}: not read with the other {draft.format} labels; its format is "
                f"{name}; to read one set alone, name its file or folder",
                draft.split,
            )
    for fate, count in Counter(filter(None, fates.values())).items():
        draft.tally.find(FILES, count)
        draft.tally.decide(FILES, fate, count)
