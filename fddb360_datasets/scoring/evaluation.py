"""Scoring detections: read, diagnose, match, measure."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fddb360_datasets.errors import Fddb360Error, argument, errors_at
from fddb360_datasets.files import StrPath, local_path
from fddb360_datasets.formats.box_formats import ELLIPSE, STORED
from fddb360_datasets.formats.detections.sources import Source
from fddb360_datasets.formats.text import numbered_lines
from fddb360_datasets.geometry.labels import ClassChoice
from fddb360_datasets.scoring import orientation
from fddb360_datasets.scoring.classes import with_classes
from fddb360_datasets.scoring.coverage import check_coverage, covered_images
from fddb360_datasets.scoring.diagnose import check_not_annotations, diagnose
from fddb360_datasets.scoring.match import counted_detections, match
from fddb360_datasets.scoring.measure import checked_bands
from fddb360_datasets.scoring.read import among, placed, read
from fddb360_datasets.scoring.result import Result
from fddb360_datasets.scoring.submission import Description, descriptions_of
from fddb360_datasets.scoring.truth import Truth

if TYPE_CHECKING:
    from fddb360_datasets.lenses.camera import Camera


def evaluate(
    detections: Source,
    dataset: StrPath | None = None,
    split: str | None = None,
    *,
    box_format: str | None = None,
    resized_to: int | str | None = None,
    images: Iterable[Any] | StrPath | None = None,
    protocol: str | None = None,
    radius_bands: Sequence[float] | None = None,
    truth: Any = None,
    photos: StrPath | None = None,
    class_name: str | Sequence[str] | None = None,
    camera: "Camera | None" = None,
    groups: str | None = None,
    truth_box_format: str | None = None,
) -> Result:
    """Score detections on a dataset or on labels of your own, by FDDB's rules.

    A dataset's annotations are read once and kept, so later calls cost only the matching.

    Args:
        detections: A file (FDDB text, COCO results, CSV), a folder of fold files or of one file
            an image, a list of COCO results, a DataFrame, or a mapping from each image's name or
            id to a detector's output: N × 5 rows of x, y, w, h, score in pixels, a pair
            `(boxes, scores)`, None, or a dict from torchvision or Transformers. A description
            beside a file is obeyed.
        dataset: The folder of a built or converted dataset. By default ./fddb360, else the one
            in the home.
        split: `all`, `fold_K`, or `cv_K` for that cross-validation split's test folds. By
            default the description's, else `all`. For other data, one of its own splits.
        box_format: `xywh`, `xyxy`, `yxyx` or `cxcywh`, with `_norm` for 0–1 coordinates; or
            `ellipse`. If it is not given, boxes that are plainly in another format are refused.
        resized_to: The size of the detector's input, such as 640, if the boxes are in that
            frame. Also `"640x480"`, `"long:640"`, `"letterbox:640"`, `"short:800"`, `"scale:2"`,
            `"pad:512"` or `"border:32"`. `"none"` vouches that they are in the image's pixels,
            and `"stored"` that they are in its pixels before its EXIF rotation.
        images: The names or ids of the only images to score, or a file with one a line.
        protocol: On FDDB-360, `paper` (the default) or `tight`. On other data, `upright` or
            `rotated`; labels that have rotated boxes default to those.
        radius_bands: The edges between the bands of radius; by default 0.5 and 0.75.
        truth: Labels to score on instead of a dataset: anything that `convert` reads.
        photos: The folder of those labels' photos, if they are not where the format has them.
        class_name: The class to score, or a list of them; by default, all. `"NAME=OTHER,..."`
            also reads each OTHER as NAME, in the labels and in the detections.
        camera: The camera that took the labelled images, for recall by radius. By default,
            the one that the detections' description names.
        groups: What is resampled: each `image`, or each `folder`. By default, numbered images of
            one size stay together, as frames of a video.
        truth_box_format: How the labels write their boxes, if their format leaves that open.

    Raises:
        Fddb360Error: The detections cannot be read, are plainly misread or incomplete, or
            contradict their description. The message names the remedy.

    Example:
        >>> found = {row["name"]: model(row["image"]) for row in test}  # doctest: +SKIP
        >>> result = evaluate(found, split="cv_1")  # doctest: +SKIP
        >>> print(result.ap, result.tpr_at(200))  # doctest: +SKIP
    """
    description = descriptions_of(detections)[0] or Description("no description", None)
    listed = _listed(images)
    if truth is not None and camera is None:
        camera = description.camera
    chosen = find_truth(
        dataset,
        split or description.split,
        protocol,
        truth,
        listed or description.frame_names(),
        photos=photos,
        camera=camera,
        groups=groups,
        truth_box_format=truth_box_format,
    )
    result = evaluate_on(
        chosen,
        detections,
        box_format=box_format,
        resized_to=resized_to,
        images=listed,
        class_name=class_name,
        radius_bands=radius_bands,
    )
    files = [images] if isinstance(images, str | os.PathLike) else []
    return replace(result, inputs=[*result.inputs, *files])


def find_truth(
    dataset: StrPath | None,
    split: str | None,
    protocol: str | None,
    labels: Any,
    needed: Iterable[object] = (),
    **about_labels: Any,
) -> Truth:
    """The ground truth that the arguments of `evaluate` or `rank` name."""
    # Imported here, as `fddb-evaluate` loads neither Arrow nor the readers of labels.
    if labels is None:
        from fddb360_datasets.scoring.dataset import dataset_truth

        if given := [name for name, value in about_labels.items() if value is not None]:
            raise Fddb360Error(f"{argument(given[0])} is for labels given with {argument('truth')}")
        return dataset_truth(dataset, split, protocol)
    if dataset is not None:
        raise Fddb360Error(f"give {argument('dataset')} or {argument('truth')}, but not both")
    if isinstance(labels, Truth):
        raise Fddb360Error("truth= takes labels; to score on a `Truth`, use evaluate_on")
    from fddb360_datasets.scoring.labels import labelled_truth

    return labelled_truth(labels, split, protocol, needed=needed, **about_labels)


def evaluate_on(
    truth: Truth,
    detections: Source,
    *,
    box_format: str | None = None,
    resized_to: int | str | None = None,
    images: Iterable[Any] | StrPath | None = None,
    class_name: str | Sequence[str] | None = None,
    radius_bands: Sequence[float] | None = None,
) -> Result:
    """Score detections on any ground truth. The other arguments are those of `evaluate`.

    Example:
        >>> from fddb360_datasets.scoring.truth import plain_truth
        >>> truth = plain_truth({"a": [[10, 10, 40, 50]]}, {"a": (640, 480)})
        >>> evaluate_on(truth, {"a": [[12, 10, 40, 50, 0.9]]}).ap
        1.0
    """
    bands = checked_bands(radius_bands)
    if bands and truth.radius is None:
        raise Fddb360Error(f"{argument('radius_bands')} needs {argument('camera')}")
    inputs = [given for given in (detections, images) if isinstance(given, str | os.PathLike)]
    if (listed := _listed(images)) is not None:
        truth = truth.subset(listed)

    whole, files = descriptions_of(detections)
    descriptions = _checked(whole, files, truth)
    box_format = _agreed("box_format", box_format, descriptions)
    resized_to = _agreed("resized_to", resized_to, descriptions)

    is_part = bool(truth.subset_of)
    # On FDDB, a run must cover the split whatever it says of itself.
    covered = set(whole.frame_names() if whole and truth.own_labels else ())
    if whole and whole.frames and covered:
        truth = truth.take(covered_images(truth, whole.frames, resized=resized_to is not None))

    run, paired = read(
        detections, truth, box_format, resized_to, whole=not is_part, covered=covered
    )
    has_turned_boxes = truth.origin.turned and run.box_format != ELLIPSE
    if has_turned_boxes and resized_to == STORED:
        run = orientation.turned_upright(run, truth, paired)
    notes = diagnose(run, truth, paired)
    if not covered:
        check_coverage(run, truth, paired, whole.seen_folds if whole else ())
    notes += whole.remarks(truth) if whole else []
    found = placed(run, truth, paired)
    check_not_annotations(run, truth, found)
    if has_turned_boxes and resized_to is None and not covered:
        orientation.check_upright(run, truth, paired)
    left_out = {
        "images_left_out": int(np.count_nonzero(~among(paired, truth))),
        "images_outside_split": int(np.count_nonzero(paired < 0)),
        "detections_outside_split": len(run.scores) - len(found.scores),
    }
    if covered:
        left_out |= {"images_left_out": 0, "images_outside_split": len(covered) - len(truth.names)}
    choice = ClassChoice(class_name)
    if truth.own_labels or choice:
        truth, found, on_classes = with_classes(truth, run, found, choice)
        notes += on_classes
    del run  # it may be large
    counted = counted_detections(truth, found)
    matches = match(truth, found, counted)
    inputs += [*files, *truth.origin.files]
    return Result(truth, found, matches, counted, left_out, notes, inputs, bands)


def _checked(
    whole: Description | None, files: dict[Path, Description], truth: Truth
) -> dict[str, Description]:
    """Refuse a description that contradicts the truth. Return all, by their places."""
    descriptions = {str(file): each for file, each in files.items()}
    if whole and not files:
        descriptions["the detections' description"] = whole
    for place, description in descriptions.items():
        with errors_at(place):
            description.check(truth, part=description is not whole)
    return descriptions


def _listed(images: Iterable[Any] | StrPath | None) -> list[Any] | None:
    """The names that `images=` gives, as a list or in a file."""
    if not isinstance(images, str | os.PathLike):
        return None if images is None else list(images)
    if local_path(images).is_dir():
        raise Fddb360Error(
            f"{argument('images')} takes a list of the images to score, and {images} is a folder",
            f"Name the folder of the labels' photos with {argument('photos')}.",
        )
    return [line for _, line in numbered_lines(local_path(images), str(images))]


def _agreed(key: str, given: Any, descriptions: dict[str, Description]) -> Any:
    """The value of an option that the caller or a description states. They must not differ."""
    origin = argument(key, given)
    for place, description in descriptions.items():
        stated = getattr(description, key)
        if given is None:
            given, origin = stated, f"{stated} in {place}"
        elif stated is not None and str(stated) != str(given):
            raise Fddb360Error(f"{place}: its {key} is {stated}, which contradicts {origin}")
    return given
