"""A file of COCO results reads as the list that `json.load` makes of it."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets import Fddb360Error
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


def outcome(source):
    try:
        run = read_run(source)
    except Fddb360Error as error:
        return error.cause.partition(": ")[2]
    columns = run.image, run.shapes, run.scores, run.classes, run.rotated
    lists = [np.asarray(column).tolist() for column in columns]
    return repr([*lists, run.names, run.class_names, run.class_numbers])


def entries_of(layout):
    return [{**layout(n), "bbox": [n, 0.1, 1e-3, 4], "score": n / 7} for n in range(9)]


@given(
    st.sampled_from(LAYOUTS),
    st.lists(
        st.tuples(st.integers(0, 8), st.sampled_from(KEYS), st.sampled_from(VALUES)), max_size=1
    ),
    st.sampled_from([None, 1]),
)
def test_a_file_gives_what_its_list_does(layout, changes, indent):
    entries = entries_of(layout)
    for place, key, value in changes:
        entries[place][key] = value
        if value is ...:
            del entries[place][key]
    Path("list.json").write_text(json.dumps(entries, indent=indent, ensure_ascii=False), "utf-8")
    Path("lines.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    assert outcome("list.json") == outcome("lines.jsonl") == outcome(entries)


def test_a_fault_deep_in_a_long_file_is_given_its_line():
    entries = [dict(entry) for entry in entries_of(LAYOUTS[0]) * 3000]
    entries[20_000]["score"] = "high"
    Path("long.json").write_text("[\n" + ",\n".join(map(json.dumps, entries)) + "]")
    with pytest.raises(Fddb360Error, match=r"long\.json:20002 \(entry 20001\): the score"):
        read_run("long.json")
