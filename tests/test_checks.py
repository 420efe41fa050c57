import numpy as np
import pytest

from fddb360_datasets.checks import (
    NewerFormatError,
    check_format_version,
    checked_seed,
    checked_workers,
)
from fddb360_datasets.errors import Fddb360Error, argument, nearest_name, on_command_line
from fddb360_datasets.store.splits import checked_folds


def test_an_argument_is_spelled_as_its_caller_has_it():
    assert argument("box_format", "xyxy") == "box_format='xyxy'"
    with on_command_line():
        assert argument("box_format", "xyxy") == "--box-format xyxy"
        assert argument("folds", [1, 2]) == "--folds 1,2"
        assert argument("custom", True) == "--custom"
        assert argument("out", "my data") == '--out "my data"'
    assert argument("out") == "out="


def test_the_nearest_name_is_found_among_many():
    known = [f"2002/{day}/img_{number}" for day in range(30) for number in range(100)]
    assert nearest_name("2002/17/imgg_42", known) == "2002/17/img_42"
    assert nearest_name("a", []) is None


@pytest.mark.parametrize("seed", [-1, 2**32, 0.5, "1", None])
def test_bad_seeds(seed):
    with pytest.raises(Fddb360Error, match="seed= takes a whole number"):
        checked_seed(seed)


def test_numpy_numbers_are_whole_numbers():
    assert checked_seed(np.int64(7)) == 7
    assert checked_workers(np.int32(3)) == 3
    assert checked_folds(np.array([4, 3, 3]), "folds") == (3, 4)


@pytest.mark.parametrize("folds", [3, "3", [0], [11], [1.5], [True], [[1]]])
def test_bad_folds(folds):
    with pytest.raises(Fddb360Error, match="folds must be a list"):
        checked_folds(folds, "folds")


def test_format_versions():
    check_format_version(1, 2, "a.json")
    with pytest.raises(NewerFormatError, match=r"a\.json has format version 3"):
        check_format_version(3, 2, "a.json")
    with pytest.raises(Fddb360Error, match="whole number"):
        check_format_version("1", 2, "a.json")
