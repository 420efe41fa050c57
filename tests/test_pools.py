"""Every pool is the same ordered map."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets.pools import WorkerLostError, map_busily, on_processes, on_threads


@given(st.lists(st.integers()), st.integers(1, 4), st.integers(0, 5))
def test_threads_keep_the_order(items, workers, ahead):
    with on_threads(workers, ahead) as mapped:
        assert list(mapped(str, items)) == list(map(str, items))


def test_work_runs_only_so_far_ahead_of_its_reader():
    items = count()
    with on_threads(2, ahead=3) as mapped:
        assert list(islice(mapped(abs, items), 2)) == [0, 1]
    assert next(items) == 5


def test_a_busy_map_goes_on_while_its_first_item_waits_for_its_last():
    last = threading.Event()

    def work(item):
        if item == 99:
            last.set()
        assert item or last.wait(60)
        return item

    with ThreadPoolExecutor(2) as pool:
        assert list(map_busily(pool, work, range(100), lambda: 3)) == list(range(100))


@pytest.mark.slow
def test_processes_keep_the_order_and_a_lost_one_is_an_error():
    with pytest.raises(WorkerLostError, match="lower workers="), on_processes(2, 4) as mapped:
        assert list(mapped(abs, range(0, -20, -1))) == list(range(20))
        list(mapped(os._exit, [1]))
