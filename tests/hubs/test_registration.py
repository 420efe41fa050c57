from pathlib import Path

import pytest

CONFIGS = "['default', 'cv_1', 'cv_2', 'cv_3', 'cv_4', 'cv_5']"


def test_importing_the_package_loads_no_heavy_library(python):
    heavy = {"datasets", "tensorflow_datasets", "tensorflow", "numba", "numpy", "pyarrow"}
    assert python(f"import sys, fddb360_datasets; print({heavy} & sys.modules.keys())") == "set()"


@pytest.mark.parametrize(
    "imports",
    [
        "import fddb360_datasets; from datasets import get_dataset_config_names",
        "from datasets import get_dataset_config_names; import fddb360_datasets",
    ],
)
def test_either_import_order_registers_the_name(python, imports):
    assert python(f"{imports}; print(get_dataset_config_names('fddb360'))") == CONFIGS


def test_a_project_s_own_datasets_package_is_left_alone(python):
    Path("datasets").mkdir()
    Path("datasets/__init__.py").write_text("from datasets import load")
    Path("datasets/load.py").write_text("ANSWER = 42")
    script = """
import importlib.resources, importlib.util, fddb360_datasets
assert importlib.util.find_spec("datasets").loader.is_package("datasets")
import datasets
assert importlib.resources.files("datasets").joinpath("load.py").is_file()
print(datasets.load.ANSWER, type(datasets.__loader__).__name__)
"""
    assert python(script) == "42 SourceFileLoader"


def test_a_missing_tfds_extra_says_what_to_install(python):
    script = """
import sys
sys.modules["tensorflow_datasets"] = None
try:
    import fddb360_datasets.builders.tfds
except ImportError as error:
    print(error)
"""
    assert "pip install 'fddb360-datasets[tfds]'" in python(script)
