"""Write a peer's leaderboard entry: `python -m benchmarks.cascade_peers haar|lbp FOLDER`.

Each peer gets what our cascade gets: our merging of its raw windows, and a box shape fitted on the
training folds. Haar needs OpenCV 4; see docs/leaderboard.md.
"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fddb360_datasets.baselines.cascade.merging import merged
from fddb360_datasets.detection.datasets import detect
from fddb360_datasets.detection.detector import Detector
from fddb360_datasets.detection.fitting import fit_boxes
from fddb360_datasets.scoring.writing import write_submission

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
    fitted = fit_boxes(Detector(function, method, training_folds=()), split="cv_1")
    run = detect(fitted, split="cv_1")
    write_submission(folder / f"{name}.txt", run, replace(run.description, method=method))


if __name__ == "__main__":
    main()
