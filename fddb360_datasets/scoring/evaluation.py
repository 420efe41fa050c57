"""Scoring detections: read, diagnose, match, measure."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.files import StrPath
from fddb360_datasets.formats.results.sources import Source
from fddb360_datasets.formats.text import numbered_lines
from fddb360_datasets.scoring.diagnose import diagnose
from fddb360_datasets.scoring.match import match, on_ignored_regions
from fddb360_datasets.scoring.read import read
from fddb360_datasets.scoring.result import Result
from fddb360_datasets.scoring.submission import Description, descriptions_of
from fddb360_datasets.scoring.truth import Truth


def evaluate(
    detections: Source,
    dataset: StrPath | None = None,
    split: str | None = None,
    *,
    box_format: str | None = None,
    resized_to: int | str | None = None,
    images: Iterable[Any] | StrPath | None = None,
) -> Result:
    """Score detections on a built dataset, by FDDB's rules.

    The annotations are read once and kept, so later calls cost only the matching.

    Args:
        detections: A file (FDDB text, COCO results, CSV), a folder of fold files or of one file
            an image, a list of COCO results, a DataFrame, or a mapping from each image's name or
            id to a detector's output: N × 5 rows of x, y, w, h, score in pixels, a pair
            `(boxes, scores)`, None, or a dict from torchvision or Transformers. A description
            beside a file is obeyed.
        dataset: The dataset's folder. By default ./fddb360, else the one in the home.
        split: `all`, `fold_K`, or `cv_K` for that cross-validation split's test folds. By
            default the description's, else `all`.
        box_format: `xywh`, `xyxy`, `yxyx` or `cxcywh`, with `_norm` for 0–1 coordinates; or
            `ellipse`. If it is not given, boxes that are plainly in another format are refused.
        resized_to: The size of the detector's input, such as 640, if the boxes are in that
            frame. Also `"640x480"`, `"long:640"`, `"letterbox:640"`, `"short:800"`, `"scale:2"`,
            `"pad:512"` or `"border:32"`. `"none"` vouches that they are in the image's pixels.
        images: The names or ids of the only images to score, or a file with one a line.

    Raises:
        Fddb360Error: The detections cannot be read, are plainly misread or incomplete, or
            contradict their description. The message names the remedy.

    Example:
        >>> found = {row["name"]: model(row["image"]) for row in test}  # doctest: +SKIP
        >>> result = evaluate(found, split="cv_1")  # doctest: +SKIP
        >>> print(result.ap, result.tpr_at(200))  # doctest: +SKIP
    """
    from fddb360_datasets.scoring.dataset import dataset_truth  # `fddb-evaluate` never loads Arrow

    if split is None:
        description, _ = descriptions_of(detections)
        split = (description and description.split) or "all"
    truth = dataset_truth(dataset, split)
    return evaluate_on(
        truth, detections, box_format=box_format, resized_to=resized_to, images=images
    )


def evaluate_on(
    truth: Truth,
    detections: Source,
    *,
    box_format: str | None = None,
    resized_to: int | str | None = None,
    images: Iterable[Any] | StrPath | None = None,
) -> Result:
    """Score detections on any ground truth. The other arguments are those of `evaluate`.

    Example:
        >>> from fddb360_datasets.scoring.truth import plain_truth
        >>> truth = plain_truth({"a": [[10, 10, 40, 50]]}, {"a": (640, 480)})
        >>> evaluate_on(truth, {"a": [[12, 10, 40, 50, 0.9]]}).ap
        1.0
    """
    inputs = [given for given in (detections, images) if isinstance(given, str | os.PathLike)]
    if isinstance(images, str | os.PathLike):
        images = [line for _, line in numbered_lines(Path(images).expanduser(), str(images))]
    if images is not None:
        truth = truth.subset(images)

    whole, files = descriptions_of(detections)
    descriptions = {str(file): each for file, each in files.items()}
    if whole and not files:
        descriptions["the detections' description"] = whole
    for place, description in descriptions.items():
        try:
            description.check(truth, part=description is not whole)
        except Fddb360Error as error:
            raise Fddb360Error(f"{place}: {error}") from None
    box_format = _agreed("box_format", box_format, descriptions)
    resized_to = _agreed("resized_to", resized_to, descriptions)

    reading = read(detections, truth, box_format, resized_to)
    remarks = diagnose(reading, whole.seen_folds if whole else ())
    found = reading.detections
    ignored = on_ignored_regions(truth, found)
    return Result(truth, found, match(truth, found, ignored), ignored, remarks, [*inputs, *files])


def _agreed(key: str, given: Any, descriptions: dict[str, Description]) -> Any:
    """The value that the caller or a description states. They must not differ."""
    origin = argument(key, given)
    for place, description in descriptions.items():
        stated = getattr(description, key)
        if given is None:
            given, origin = stated, f"{stated} in {place}"
        elif stated is not None and str(stated) != str(given):
            raise Fddb360Error(f"{place}: its {key} is {stated}, which contradicts {origin}")
    return given
