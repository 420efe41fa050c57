"""The top level of the package, as a user and an editor see it."""

import doctest
import inspect
import pydoc
import shutil
import sys

import numpy as np
import pytest

import fddb360_datasets
from tests.support import fddb360

NAMES = fddb360_datasets.__all__


def test_dir_and_help_show_every_name():
    assert [name for name in dir(fddb360_datasets) if not name.startswith("_")] == NAMES
    assert {"verify", "detect", "push", "evaluate", "Result"} <= {*NAMES}
    page = pydoc.plain(pydoc.render_doc(fddb360_datasets))
    assert [n for n in NAMES if f"    {n}(" not in page and f"class {n}(" not in page] == []


def test_a_misspelt_name_is_an_error():
    with pytest.raises(AttributeError, match="no attribute 'evalute'"):
        _ = fddb360_datasets.evalute


def test_the_command_gives_the_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        fddb360("--version")
    assert capsys.readouterr().out == f"fddb360 {fddb360_datasets.__version__}\n"


@pytest.mark.parametrize("name", NAMES)
def test_a_name_has_a_docstring_and_no_subpackage_hides_it(name):
    value = getattr(fddb360_datasets, name)
    assert not inspect.ismodule(value)
    assert value.__doc__
    assert not value.__doc__.startswith(f"{name}(")  # what a dataclass makes up


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_docstring_examples_run(name, demo_dataset):
    shutil.copytree(demo_dataset, "fddb360")
    public = {each: getattr(fddb360_datasets, each) for each in NAMES}
    scope = {"np": np, **public, **vars(sys.modules[public[name].__module__])}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for example in doctest.DocTestFinder().find(public[name], globs=scope):
        assert not runner.run(example).failed
