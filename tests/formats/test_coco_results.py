"""Long lists of COCO results are read in batches, which must change nothing."""

import json
import math
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets import Fddb360Error
from fddb360_datasets.formats.detections import coco
from fddb360_datasets.formats.detections.sources import read_run

LAYOUTS = [
    lambda n: {"image_id": n // 3, "category_id": n % 2},
    lambda n: {"image_id": f"é/{n % 4}", "category_id": 1, "category": "ab"[n % 2]},
    lambda n: {"image_id": "2020-01-01", "rotated_box": [1, 2, 3, 4, n], "other": [[n]]},
    lambda n: {"image_id": n, "file_name": f"{n:03}.jpg", "category_id": 1 + n % 2},
]
KEYS = ["image_id", "file_name", "category_id", "category", "bbox", "score", "rotated_box"]
KEYS += ["incomplete", "rbox", "other"]
VALUES = [
    *(None, True, 7, 7.0, 2**70, math.nan, "7", "{", "}", {"a": 1}),
    *([], [1, 2, 3], [1, 2, 3, None], [1, 2, 3, "4"], [1, 2, 3, 4, 5]),
    ...,  # the key is left out
]


def outcome(text, step, least_batch):
    chunks = (text[start : start + step] for start in range(0, len(text), step))
    try:
        with patch.object(coco, "_LEAST_BATCH", least_batch):
            run = coco.read_coco(chunks, "f")
    except Fddb360Error as error:
        return str(error)
    columns = run.image, run.shapes, run.scores, run.classes, run.rotated
    return repr(
        [
            [np.asarray(column).tolist() for column in columns],
            (run.names, run.class_names, run.class_numbers, run.incomplete),
            list(map(run.place_of_row, range(len(run.scores)))),
            list(map(run.place_of_name, range(len(run.names)))),
        ]
    )


def entries_of(layout):
    return [{**layout(n), "bbox": [n, 0.1, 1e-3, 4], "score": n / 7} for n in range(9)]


@given(
    st.sampled_from(LAYOUTS),
    st.lists(
        st.tuples(st.integers(0, 8), st.sampled_from(KEYS), st.sampled_from(VALUES)), max_size=1
    ),
    st.sampled_from([None, 1]),
    st.sampled_from([100, 333, 10_000]),
)
def test_batches_give_what_single_entries_do(layout, changes, indent, step):
    entries = entries_of(layout)
    for place, key, value in changes:
        entries[place][key] = value
        if value is ...:
            del entries[place][key]
    text = json.dumps(entries, indent=indent, ensure_ascii=False)
    assert outcome(text, step, 0) == outcome(text, step, math.inf)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_most_of_a_long_file_is_read_in_batches(layout):
    Path("long.json").write_text(json.dumps(entries_of(layout) * 3000))
    with patch.object(coco, "_detection", wraps=coco._detection) as singly:
        assert len(read_run("long.json").scores) == 27_000
    assert singly.call_count < 7_000


def test_a_chunk_that_is_no_batch_is_tried_once():
    text = json.dumps(entries_of(LAYOUTS[0]), separators=(" , ", ":"))
    with patch.object(coco, "_batch", return_value=None) as batch:
        assert len(coco.read_coco(iter([text]), "f").scores) == 9
    assert batch.call_count == 1
