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


def renamed(library, old, new):
    """A preamble: the library's source is compiled as if a release had renamed something."""
    return f"""
from importlib.machinery import SourceFileLoader
stock = SourceFileLoader.get_code
def get_code(loader, name):
    source = loader.get_data(loader.path) if name.partition(".")[0] == {library!r} else b""
    if {old.encode()} not in source:
        return stock(loader, name)
    return compile(source.replace({old.encode()}, {new.encode()}), loader.path, "exec")
SourceFileLoader.get_code = get_code
"""


@pytest.mark.parametrize(
    ("old", "imports"),
    [
        ("dataset_module_factory", "import fddb360_datasets; from datasets import load_dataset"),
        ("dataset_module_factory", "from datasets import load_dataset; import fddb360_datasets"),
        ("DatasetModule", "import fddb360_datasets; from datasets import load_dataset"),
    ],
)
def test_a_changed_datasets_fails_for_our_name_only(python, local, old, imports):
    script = f"""{renamed("datasets", old, f"{old}_v2")}
{imports}
print(len(load_dataset({str(local)!r}, split="fold_1")))
try:
    load_dataset("fddb360", split="fold_1")
except fddb360_datasets.Fddb360Error as error:
    print(error)
"""
    printed = python(script)
    assert printed.startswith("12\n")
    assert printed.endswith(f"datasets.load_dataset({str(local)!r})")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (renamed("tensorflow_datasets", "_try_load_from_files_first", "_first"), "_try_load_from"),
        ("import sys; sys.modules['google_crc32c'] = None", "[tfds]"),
    ],
    ids=["renamed", "extra missing"],
)
def test_a_changed_tfds_fails_for_our_name_only(python, local, fault, cause):
    pytest.importorskip("tensorflow_datasets")
    script = f"""{fault}
import fddb360_datasets, tensorflow_datasets as tfds
class Theirs(tfds.core.GeneratorBasedBuilder):
    VERSION = "1.0.0"
    def _info(self):
        return tfds.core.DatasetInfo(builder=self)
    _split_generators = _generate_examples = None
print(tfds.builder("theirs", data_dir="tfds").name)
try:
    tfds.data_source("fddb360/cv_1:1.0.0", data_dir="tfds")
except fddb360_datasets.Fddb360Error as error:
    print(error)
"""
    printed = python(script)
    assert printed.startswith("theirs\n")
    assert cause in printed
    assert f"datasets.load_dataset({str(local)!r})" in printed
