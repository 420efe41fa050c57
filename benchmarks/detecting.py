"""What unwarping adds to YuNet's time. FDDB360_TEST_YUNET names its weights, if not the Hub's."""

import os
import time
from itertools import islice

import cv2
import numpy as np

from benchmarks.measuring import report
from fddb360_datasets import load_detector, open_store, through_lens
from fddb360_datasets.store.labels import decoded

IMAGES = 360  # sixty photos in the dataset's order, so the maps are made as often as in a real run


def main() -> None:
    cv2.setNumThreads(1)
    yunet = load_detector("yunet", os.environ.get("FDDB360_TEST_YUNET"))
    frames = [decoded(row["image"]) for row in islice(open_store().rows([3]), IMAGES)]
    inside = 0.0

    def timed_yunet(flat: np.ndarray) -> object:
        nonlocal inside
        start = time.process_time()
        found = yunet.function(flat)
        inside += time.process_time() - start
        return found

    unwarped, start = through_lens(timed_yunet), time.process_time()
    for frame in frames:
        unwarped(frame)
    added = time.process_time() - start - inside
    report("YuNet on the flat picture, CPU time", f"{inside / len(frames) * 1e3:.1f} ms")
    report(
        "Unwarping and carrying the boxes back",
        f"{added / len(frames) * 1e3:.2f} ms, {added / inside:.1%} more",
    )


if __name__ == "__main__":
    main()
