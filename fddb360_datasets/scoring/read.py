"""Stage 1: reading detections, and placing them on the images being scored."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from fddb360_datasets import limits
from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.formats.box_formats import ELLIPSE
from fddb360_datasets.formats.detections.arrays import check_one_class
from fddb360_datasets.formats.detections.run import Run
from fddb360_datasets.formats.detections.sources import Source, read_run
from fddb360_datasets.formats.resizing import (
    Resizing,
    boxes_in_image,
    ellipses_in_image,
    parse_resizing,
)
from fddb360_datasets.geometry.boxes import bounding_boxes, box_corners, rotated_corners
from fddb360_datasets.scoring.names import OUTSIDE, whole_number
from fddb360_datasets.scoring.regions import first_bad_shape
from fddb360_datasets.scoring.truth import Truth
from fddb360_datasets.store.naming import base_key, name_key

UNKNOWN = -2  # an id that no image has; the diagnosis may explain it
_FRAME = re.compile(r"(.*_)\d{6,}")  # as `detect` names a video's frames
_ROWS_A_STEP = 2**16


def read(
    source: Source,
    truth: Truth,
    box_format: str | None,
    resized_to: int | str | None,
    *,
    whole: bool = True,
    covered: Collection[str] = (),
) -> tuple[Run, np.ndarray]:
    """Read a source, and refuse what is wrong with it under any reading of its numbers.

    With `whole`, a run that is marked as incomplete is refused. `covered` has the frames that its
    description lists, which need no labels.

    Returns:
        The run as it was given, and for each of its names the truth's image, OUTSIDE or UNKNOWN.
    """
    resizing = parse_resizing(resized_to, argument("resized_to"))
    run = replace(read_run(source, box_format, whole=whole), resized_to=resized_to)
    if not run.names and not covered:
        raise Fddb360Error(f"{run.source}: names no image, so there is nothing to score")
    if box_format == ELLIPSE and run.shapes.shape[1] != 5:
        raise Fddb360Error(f"{run.source}: only FDDB's text format can hold ellipses")
    if box_format == ELLIPSE and truth.protocol == "rotated":
        raise Fddb360Error(
            "the rotated protocol scores no ellipses", f"Pass {argument('protocol', 'upright')}."
        )
    if run.rotated is not None and box_format not in (None, "xywh"):
        raise Fddb360Error(
            f"{run.source}: rotated boxes have one format", f"Leave out {argument('box_format')}."
        )
    if run.rotated is not None and run.rotated.shape[1] == 8 and resizing:
        raise Fddb360Error(
            f"{run.source}: YOLO's rotated boxes are in shares of the image's own size",
            f"Leave out {argument('resized_to')}.",
        )
    if not truth.own_labels and run.classes is not None and len(run.class_names) > 1:
        first_other = int((run.classes != run.classes[0]).argmax())
        check_one_class(run.class_names, run.place_of_row(first_other))
    run, images = _paired(run, truth, covered)
    _check_each_image_once(run, truth, images)
    inside = images >= 0
    counts = np.bincount(images[inside], rows_of_names(run)[inside], 1).astype(np.int64)
    if counts.max() > limits.DETECTIONS_PER_IMAGE:
        raise Fddb360Error(
            f"{run.source}: {truth.names[counts.argmax()]!r} has {counts.max():,} detections, "
            f"more than the limit of {limits.DETECTIONS_PER_IMAGE:,} an image"
        )
    return run, images


def resizing_of(run: Run) -> Resizing | None:
    return parse_resizing(run.resized_to, argument("resized_to"))


def rows_of_names(run: Run) -> np.ndarray:
    """How many detections each of a run's names has."""
    return np.bincount(run.image, minlength=len(run.names))


def among(images: np.ndarray, truth: Truth) -> np.ndarray:
    """Flag the truth's images that occur in `images`."""
    return np.bincount(images[images >= 0], minlength=len(truth.names)) > 0


def placed(run: Run, truth: Truth, images: np.ndarray) -> Run:
    """The detections on the truth's images, ordered by image, in its pixels and its shapes.

    The result has the truth's names. A shape that cannot be drawn is refused.
    """
    image = images[run.image]
    rows = np.argsort(image, kind="stable")[np.count_nonzero(image < 0) :]
    image, resizing = image[rows], resizing_of(run)
    shapes = np.empty((len(rows), run.shapes.shape[1]))
    for start in range(0, len(rows), _ROWS_A_STEP):  # so that copies stay small
        step = slice(start, start + _ROWS_A_STEP)
        numbers, sizes = run.shapes[rows[step]], truth.sizes.take(image[step], axis=0)
        if run.box_format != ELLIPSE:
            shapes[step] = boxes_in_image(numbers, run.box_format, sizes, resizing)
        else:
            shapes[step] = ellipses_in_image(numbers, sizes, resizing) if resizing else numbers
    if fault := first_bad_shape(shapes):
        raise Fddb360Error(f"{run.place_of_row(int(rows[fault[0]]))}: {fault[1]}")
    if truth.protocol == "rotated" and run.rotated is None:
        shapes = box_corners(shapes).reshape(-1, 8)
    elif truth.protocol == "rotated":
        shapes = rotated_corners_of(run, rows, truth.sizes[image]).reshape(-1, 8)
    elif run.rotated is not None and not truth.store and truth.labels.objects.polygons is not None:
        # These labels' upright boxes are the bounds of their corners, so the detections' are too.
        shapes = bounding_boxes(rotated_corners_of(run, rows, truth.sizes[image]))
    classes = run.classes[rows] if truth.own_labels and run.classes is not None else None
    return Run(truth.names, image, shapes, run.scores[rows], classes, run.class_names)


def rotated_corners_of(run: Run, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """N × 4 × 2: the corners of these rows' rotated boxes, in images of these sizes."""
    assert run.rotated is not None
    boxes = run.rotated[rows]
    if boxes.shape[1] == 8:
        return boxes.reshape(-1, 4, 2) * sizes[:, None]
    if (bad := (boxes[:, 2:4] < 0).any(axis=1) | ~np.isfinite(boxes).all(axis=1)).any():
        raise Fddb360Error(
            f"{run.place_of_row(int(rows[bad.argmax()]))}: the rotated box has a negative side, "
            "or a number that is not finite"
        )
    if resizing := resizing_of(run):
        scale, offset = resizing.transform(sizes)
        return (rotated_corners(boxes) - offset[:, None]) / scale[:, None]
    return rotated_corners(boxes)


def _paired(run: Run, truth: Truth, covered: Collection[str]) -> tuple[Run, np.ndarray]:
    """Find the truth's image for each of the run's names. Ids in the run become numbers."""
    if not truth.own_labels and None not in (exact := list(map(truth.index.exact.get, run.names))):
        return run, np.array(exact, np.int64)  # the usual case, at a tenth of the time
    names, images = list(run.names), truth.find(run.names, run.source, run.image_numbers == "names")
    videos = set(map(_video, truth.names)) - {None} if truth.own_labels and None in images else ()
    for place, name in enumerate(names):
        if covered and images[place] in (None, OUTSIDE):
            if str(name).removeprefix("./") not in covered:
                raise Fddb360Error(
                    f"{run.place_of_name(place)}: its description lists no frame {name!r:.200}",
                    "If that describes an earlier run, delete it.",
                )
            images[place] = OUTSIDE
            continue
        number = (
            None if truth.image_ids is None or name in truth.index.exact else whole_number(name)
        )
        names[place] = name if number is None else number
        if images[place] is not None:
            continue
        if isinstance(names[place], int):
            images[place] = UNKNOWN
        elif _video(name) in videos:  # a frame that has no labels, of a video that has some
            images[place] = OUTSIDE
        else:
            raise Fddb360Error(
                f"{run.place_of_name(place)}: unknown image {name!r:.200}: "
                f"{truth.index.why_unknown(name)}"
            )
    return replace(run, names=names), np.array(images, np.int64)


def _video(name: str) -> str | None:
    """The video that a frame's name belongs to, or None if it is not named as a frame."""
    frame = _FRAME.fullmatch(base_key(name))
    return frame[1] if frame else None


def _check_each_image_once(run: Run, truth: Truth, images: np.ndarray) -> None:
    """Refuse an image that is listed twice, since its detections would count twice."""
    for image in np.flatnonzero(np.bincount(images[images >= 0]) > 1):
        places = np.flatnonzero(images == image).tolist()
        if run.names_once or len({name_key(str(run.names[at])) for at in places}) > 1:
            first, second = map(run.place_of_name, places[:2])
            raise Fddb360Error(
                f"{second}: {truth.names[image]!r} is listed twice; it was first at {first}"
            )
