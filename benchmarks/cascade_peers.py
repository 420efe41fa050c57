"""Write a peer's leaderboard entry: `python -m benchmarks.cascade_peers haar|lbp FOLDER`.

Each peer gets what our cascade gets: our merging of its raw windows, and a box shape fitted on the
training folds. Haar needs OpenCV 4; see docs/leaderboard.md.
"""

import sys
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fddb360_datasets.baselines.cascade.boxes import fit_shape, merged, reshaped
from fddb360_datasets.baselines.detectors import load_detector
from fddb360_datasets.detection.datasets import detect
from fddb360_datasets.detection.workers import decoded
from fddb360_datasets.scoring.submission import describe, write_submission
from fddb360_datasets.store.reading import open_store
from fddb360_datasets.store.splits import CROSS_VALIDATION

SMALLEST = (28, 28)  # pixels, as our cascade's smallest window


def haar(image: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return _counted(_haar_cascade().detectMultiScale(grey, 1.1, minNeighbors=0, minSize=SMALLEST))


def lbp(image: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    # No overlap reaches a threshold of 2, so the windows come back ungrouped.
    windows = _lbp_cascade().detect_multi_scale(grey, 1.15, 1, SMALLEST, grey.shape, 1, 2.0)
    return _counted([[w["c"], w["r"], w["width"], w["height"]] for w in windows])


def _counted(windows: Any) -> np.ndarray:
    """Neither peer scores its windows, so a detection's score is the number merged into it."""
    boxes = np.reshape(windows, (-1, 4))
    boxes = boxes[np.lexsort(boxes.T)]  # the peers' threads give them in any order
    return merged(np.column_stack([boxes, np.ones(len(boxes))]))


@cache
def _haar_cascade() -> Any:
    return cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")


@cache
def _lbp_cascade() -> Any:
    from skimage import data, feature

    return feature.Cascade(data.lbp_frontal_face_cascade_filename())


PEERS = {"haar": (haar, "OpenCV Haar cascade"), "lbp": (lbp, "scikit-image LBP cascade")}


def main() -> None:
    if len(sys.argv) != 3 or sys.argv[1] not in PEERS:
        sys.exit(__doc__)
    name, folder = sys.argv[1], Path(sys.argv[2])
    if name == "haar" and not hasattr(cv2, "CascadeClassifier"):
        sys.exit(f"OpenCV {cv2.__version__} has no Haar cascade; see docs/leaderboard.md.")
    function, method = PEERS[name]
    store, folds = open_store(), CROSS_VALIDATION["cv_1"]["train"]
    sample = list(islice(store.rows(folds), 0, None, 31))
    shape = fit_shape(
        [function(decoded(row["image"])) for row in sample],
        [np.reshape(row["objects"]["bbox"], (-1, 4)) for row in sample],
    )
    found = detect(load_detector(f"benchmarks.cascade_peers:{name}"), split="cv_1", workers=None)
    boxes = {image: reshaped(rows, shape).round(1) for image, rows in found.items()}
    description = describe(method, split="cv_1", training_folds=folds)
    write_submission(folder / f"{name}.txt", boxes, description)
    print(f"{method}: box {shape.round(2).tolist()}, fitted on {len(sample)} training images")


if __name__ == "__main__":
    main()
