"""The environment that keeps every library to the instructions of the first x86-64 processors."""

import numpy as np

PLAIN_CPU = {
    "NUMBA_CPU_NAME": "generic",
    "OPENCV_CPU_DISABLE": "AVX512-SKX,AVX2,FMA3,FP16,AVX,SSE4.2,SSE4.1",
    "JSIMD_FORCENONE": "1",
    "NPY_DISABLE_CPU_FEATURES": " ".join(
        np.show_config("dicts")["SIMD Extensions"].get("found", [])
    ),
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2",
}
