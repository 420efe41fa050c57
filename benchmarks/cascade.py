"""The cascade's speed beside its peers. `python -m benchmarks.cascade full` adds the long runs."""

import os
import sys
import tempfile
import time
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from benchmarks import cascade_peers
from benchmarks.measuring import folder_from, report, run, seconds
from fddb360_datasets.baselines.detectors import CASCADES, load_detector
from fddb360_datasets.detection.detector import DetectorFunction
from fddb360_datasets.detection.workers import decoded
from fddb360_datasets.store.reading import open_store


def compare(detectors: dict[str, DetectorFunction], images: list[np.ndarray], what: str) -> None:
    """The detectors take turns on each image, so that a busy machine slows them all alike."""
    taken = dict.fromkeys(detectors, 0.0)
    for function in detectors.values():
        function(images[0])
    for image in images:
        for name, function in detectors.items():
            start = time.process_time()
            function(image)
            taken[name] += time.process_time() - start
    for name, total in taken.items():
        report(f"{name}, {what}", f"{total / len(images) * 1000:.0f} ms of CPU an image")


def timed(what: str, *args: object) -> None:
    report(what, f"{seconds(lambda: run('fddb360', *args), repeats=1):.1f} s")


def main() -> None:
    cv2.setNumThreads(1)
    # All six views of every twentieth photo.
    rows = enumerate(open_store().rows([1, 2]))
    images = [decoded(row["image"]) for index, row in rows if index // 6 % 20 == 0]
    large = [cv2.resize(image, (2048, 2048)) for image in islice(images, 0, None, 29)]
    ours = {name: load_detector(name).function for name in CASCADES}
    peers: dict[str, DetectorFunction] = {}
    if find_spec("skimage"):
        peers["scikit-image's LBP cascade"] = cascade_peers.lbp
    else:
        report("scikit-image's LBP cascade", "needs scikit-image")
    if hasattr(cv2, "CascadeClassifier"):
        peers["OpenCV's Haar cascade"] = cascade_peers.haar
    else:
        report("OpenCV's Haar cascade", "needs OpenCV 4; see docs/leaderboard.md")
    compare(ours | peers, images, f"{len(images)} test images")
    compare(ours, large, "2048 × 2048")

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        detect = ["detect", "--detector", "cascade-lens", "--out", scratch / "found.txt"]
        if sys.argv[1:] == ["full"]:
            timed("fddb360 detect, cascade-lens, cv_1 (3,450 images)", *detect)
            train = ["train-cascade", "--source", folder_from("FDDB360_TEST_FDDB")]
            train += ["--out", scratch / "model.json"]
            timed("fddb360 train-cascade --levels 5", *train, "--levels", 5)
            timed("fddb360 train-cascade", *train)
        os.environ["NUMBA_CACHE_DIR"] = str(scratch / "compiled")
        once = "load_detector('cascade-lens').function(numpy.zeros((64, 64, 3), 'uint8'))"
        script = f"import numpy; from {load_detector.__module__} import load_detector; {once}"
        for when in ("first run, which compiles", "second run"):
            taken = seconds(lambda: run("python", "-c", script), repeats=1)
            report(f"start Python and search one tiny image, {when}", f"{taken:.1f} s")


if __name__ == "__main__":
    main()
