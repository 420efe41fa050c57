"""Recognising a source of labelled photos, and reading it."""

import os
from pathlib import Path
from typing import Any

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.box_formats import BOX_FORMATS, ELLIPSE
from fddb360_datasets.formats.labels import coco, face_lists, huggingface, voc, yolo
from fddb360_datasets.formats.labels.checking import checked
from fddb360_datasets.formats.labels.draft import Draft
from fddb360_datasets.formats.labels.folders import located
from fddb360_datasets.formats.labels.source import Source
from fddb360_datasets.formats.text import text_chunks

# Each has NAME, `find(tree)` and `read(files, draft)`. Of several equally near, the first is read.
_FORMATS: list[Any] = [coco, voc, face_lists.WIDER, face_lists, yolo, huggingface]
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")


def read_labels(
    source: Any,
    images: str | os.PathLike[str] | None = None,
    *,
    split: str | None = None,
    box_format: str | None = None,
    photos: bool = True,
    skip_bad: bool = False,
    box_format_argument: str = "box_format",
) -> Source:
    """Read and check labelled photos in any format of docs/formats.md.

    Args:
        source: A folder or a label file, as a path or an fsspec address; a `datasets` object; or
            a name on the Hugging Face Hub.
        images: The photos' folder, if they are not where the format has them.
        split: Read this split alone.
        box_format: How a Hugging Face or COCO source writes its boxes, such as `xyxy`.
        photos: Whether the pixels will be used. If not, a photo is opened only if its size is not
            stated or `images` is given, boxes are neither trimmed nor reduced, and there are no
            masks or keypoints.
        skip_bad: Leave out the photos that have a fault, and list the faults in the result.
        box_format_argument: The caller's name for `box_format`, for messages.

    Raises:
        Fddb360Error: With all the faults that were found.
    """
    if box_format not in (None, *BOX_FORMATS) or box_format == ELLIPSE:
        known = ", ".join(name for name in BOX_FORMATS if name != ELLIPSE)
        raise Fddb360Error(f"{argument(box_format_argument)} takes {known}; not {box_format!r}.")
    try:
        folder = None if images is None else located(images)
        if folder is not None and not folder.is_dir():
            raise Fddb360Error(f"{argument('images')} takes a folder, and {images} is none.")
        if huggingface.is_dataset_or_name(source):
            format: Any = huggingface
            draft = Draft(Path.cwd(), folder, split, photos)
            huggingface.read_dataset(source, draft)
        else:
            path = located(source)
            draft = Draft(path if path.is_dir() else path.parent, folder, split, photos)
            format, files = _recognised(path, draft)
            format.read(files, draft)
    except OSError as error:
        raise Fddb360Error(
            f"cannot read {error.filename or source}: {error.strerror or error}"
        ) from error
    if split is not None and split not in draft.splits_seen:
        raise Fddb360Error(
            f"the source has no split {split!r}, but {', '.join(draft.splits_seen)}."
        )
    if box_format and not draft.box_formats:
        raise Fddb360Error(
            f"these {format.NAME} labels have one way to write a box. "
            f"Leave out {argument(box_format_argument)}."
        )
    return checked(draft, format.NAME, box_format, box_format_argument, skip_bad)


def _recognised(source: Path, draft: Draft) -> tuple[Any, list[Path]]:
    if not source.exists():
        raise Fddb360Error(f"{source} does not exist.")
    is_folder = source == draft.top
    if not is_folder and source.name.lower().endswith(_ARCHIVES):
        raise Fddb360Error(f"{source} is an archive. Unpack it, and name the folder.")
    tree = draft.folders.tree(source) if is_folder else {source.parent: [source.name]}
    found = [(format, files) for format in _FORMATS if (files := format.find(tree))]
    if found:
        nearest, *others = sorted(
            found, key=lambda pair: len(pair[1][0].parts) + pair[1][0].is_dir()
        )
        for format, files in others:
            draft.oddities[
                f"more set of labels, not read: {format.NAME}, as in {files[0].name}"
            ] = 1
        return nearest
    if not is_folder:
        next(text_chunks(source, str(source)), "")  # says why a file is no text
    raise Fddb360Error(
        f"{source} holds no labels in a known format: COCO's JSON, with images, annotations and "
        "categories; YOLO's data.yaml or label files; Pascal VOC's XML; the text of WIDER FACE or "
        "FDDB; or a Hugging Face dataset."
    )
