import os
import platform
import subprocess

import pytest
from numpy._core._multiarray_umath import __cpu_dispatch__

from fddb360_datasets.pipeline.verifying import verify
from tests.support import FDDB360

PLAIN_CPU = {
    "NUMBA_CPU_NAME": "generic",
    "OPENCV_CPU_DISABLE": "AVX512_SKX,AVX2,FMA3,AVX,FP16,SSE4.2,SSE4.1",
    "JSIMD_FORCENONE": "1",
    "NPY_DISABLE_CPU_FEATURES": " ".join(__cpu_dispatch__),
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2",
}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the switches are for x86-64")
def test_a_fold_alone_on_one_plain_core_has_the_pinned_digests(real_fddb):
    args = ["build", "--source", real_fddb, "--out", "out", "--folds", "4", "--workers", "1"]
    subprocess.run([*FDDB360, *args], env=os.environ | PLAIN_CPU, check=True)
    assert verify("out").manifest.label == "FDDB-360 1.0.0"
