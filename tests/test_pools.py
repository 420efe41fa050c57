"""Every pool is the same ordered map."""

import os
from itertools import count, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets.pools import WorkerLostError, in_batches, on_processes, on_threads


@given(st.lists(st.integers()), st.integers(1, 4), st.integers(0, 5), st.integers(1, 7))
def test_threads_keep_the_order_in_any_batches(items, workers, ahead, batch):
    with on_threads(workers, ahead) as mapped:
        assert list(in_batches(mapped, batch)(str, items)) == list(map(str, items))


def test_work_runs_only_so_far_ahead_of_its_reader():
    items = count()
    with on_threads(2, ahead=3) as mapped:
        assert list(islice(mapped(abs, items), 2)) == [0, 1]
    assert next(items) == 5


@pytest.mark.slow
def test_processes_keep_the_order_and_a_lost_one_is_an_error():
    with pytest.raises(WorkerLostError, match="lower workers="), on_processes(2, 4) as mapped:
        assert list(mapped(abs, range(0, -20, -1))) == list(range(20))
        list(mapped(os._exit, [1]))
