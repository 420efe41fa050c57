import os
import platform
import subprocess
import sys

import pytest

from fddb360_datasets.pipeline.verifying import verify
from tests.plain_cpu import PLAIN_CPU
from tests.support import FDDB360

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="the switches are for x86-64"),
]


def test_the_switches_turn_off_every_path_that_opencv_chooses_at_run_time():
    script = "import cv2; print(cv2.getCPUFeaturesLine())"
    env = os.environ | PLAIN_CPU
    paths = subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split()
    optional = [path for path in paths if path.startswith("*")]  # a `?` marks one that is off
    assert optional
    assert all(path.endswith("?") for path in optional)


def test_a_fold_alone_on_one_plain_core_has_the_pinned_digests(real_fddb):
    args = ["build", "--source", real_fddb, "--out", "out", "--folds", "4", "--workers", "1"]
    subprocess.run([*FDDB360, *args], env=os.environ | PLAIN_CPU, check=True)
    assert verify("out").manifest.label == "FDDB-360 1.0.0"
