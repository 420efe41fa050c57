"""The environment that keeps every library to the instructions of the first x86-64 processors."""

import cv2
import numpy as np

# OpenCV marks a path that it chooses at run time with `*`, and one that this CPU lacks with `?`.
OPENCV_PATHS = [
    path.removeprefix("*")
    for path in cv2.getCPUFeaturesLine().split()
    if path.startswith("*") and not path.endswith("?")
]
NUMPY_PATHS = np.show_config("dicts").get("SIMD Extensions", {}).get("found", [])

PLAIN_CPU = {
    "NUMBA_CPU_NAME": "generic",
    "OPENCV_CPU_DISABLE": ",".join([*OPENCV_PATHS, "FMA3"]),
    "JSIMD_FORCENONE": "1",
    "NPY_DISABLE_CPU_FEATURES": " ".join(NUMPY_PATHS),
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2",
}
