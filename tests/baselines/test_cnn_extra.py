import sys

import pytest

from fddb360_datasets import Fddb360Error
from fddb360_datasets.baselines.detectors import load_detector
from tests.support import run_after

REMEDY = "pip install 'fddb360-datasets[train]'"


def test_without_torch_the_command_says_what_to_install():
    done = run_after("import sys; sys.modules['torch'] = None", "experiment")
    assert done.returncode == 1
    assert REMEDY in done.stderr
    assert "Traceback" not in done.stderr


def test_without_torch_opening_a_model_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(Fddb360Error) as refused:
        load_detector("cnn.safetensors")
    assert REMEDY in str(refused.value)
