"""Scoring detections from Python."""

from fddb360_datasets.files import StrPath
from fddb360_datasets.scoring.dataset import dataset_truth
from fddb360_datasets.scoring.matching import match
from fddb360_datasets.scoring.readers.choosing import Source, read_detections
from fddb360_datasets.scoring.result import Result
from fddb360_datasets.scoring.truth import Truth


def evaluate(
    detections: Source,
    dataset: StrPath | None = None,
    split: str = "all",
    *,
    box_format: str | None = None,
) -> Result:
    """Score detections on a built dataset, by FDDB's rules.

    Args:
        detections: A path (FDDB text, COCO results, CSV, or a folder of fold or YOLO files), or a
            mapping from each image's name or id to N × 5 rows of x, y, w, h, score in pixels.
            The rows may be lists, NumPy arrays or PyTorch tensors.
        dataset: The dataset's folder. By default ./fddb360, else the one in the home.
        split: `all`, `fold_K`, or `cv_K` for that cross-validation split's test folds.
        box_format: `xywh`, `xyxy` or `cxcywh`, with `_norm` for 0–1 coordinates; or `ellipse`.
            If it is not given, boxes that are plainly in an unexpected format are refused.

    The annotations are read once and kept, so later calls cost only the matching.
    """
    return evaluate_on(dataset_truth(dataset, split), detections, box_format=box_format)


def evaluate_on(truth: Truth, detections: Source, *, box_format: str | None = None) -> Result:
    """Score detections on any ground truth, such as `plain_truth` of FDDB's own photos."""
    found = read_detections(detections, truth, box_format)
    return Result(truth, found, match(truth, found))
