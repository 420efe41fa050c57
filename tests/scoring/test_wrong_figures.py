"""Input that would give a plausible but wrong figure."""

import pandas as pd
import pytest

from fddb360_datasets import (
    Description,
    Fddb360Error,
    difference,
    evaluate,
    evaluate_on,
    plain_truth,
    write_submission,
)


def test_a_paired_difference_needs_the_same_groups():
    faces = {f"photo{number}": [[10, 10, 40, 50]] for number in range(40)}
    sizes = dict.fromkeys(faces, (640, 480))
    found = {name: [[10, 10, 40, 50, 0.9]] for name in list(faces)[:25]}
    pairs = {name: number // 2 for number, name in enumerate(faces)}
    alone = evaluate_on(plain_truth(faces, sizes), found)
    paired = evaluate_on(plain_truth(faces, sizes, groups=pairs), found)
    assert difference(paired, paired, resamples=20)["ap"] == (0, 0, 0)
    with pytest.raises(Fddb360Error, match="grouped alike"):
        difference(alone, paired, resamples=20)


def test_a_data_frame_row_with_no_class_is_refused(tmp_path):
    labels = tmp_path / "labels.json"
    labels.write_text(
        '{"images": [{"id": 1, "file_name": "a.jpg", "width": 640, "height": 480}],'
        '"categories": [{"id": 1, "name": "car"}], "annotations":'
        '[{"id": 1, "image_id": 1, "category_id": 1, "bbox": [10, 10, 40, 50]}]}'
    )
    rows = [["a.jpg", 10, 10, 40, 50, 0.5, "car"], ["a.jpg", 200, 10, 40, 50, 0.9, None]]
    frame = pd.DataFrame(rows, columns=["name", "x", "y", "w", "h", "score", "class"])
    assert evaluate(frame[:1], truth=labels).ap == 1
    with pytest.raises(Fddb360Error, match=r"iloc\[1\]: its class is missing"):
        evaluate(frame, truth=labels)


@pytest.mark.parametrize("name", ["found.txt", "found.json", "found.csv"])
def test_writing_detections_keeps_their_score(name, tmp_path):
    truth = plain_truth({"a": [[11, 11, 9, 9]]}, {"a": (640, 480)})
    found = {"a": [[10.504, 10.504, 9, 9, 0.9]]}  # at 10.5 the box would start a pixel earlier
    write_submission(tmp_path / name, found, Description("mine", split=None))
    assert evaluate_on(truth, tmp_path / name).tpr_at(0, continuous=True) == 1
