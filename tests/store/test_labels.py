"""A store's labels are its rows, in either format."""

from pathlib import Path

import numpy as np
import pytest

from fddb360_datasets import Fddb360Error, open_store

FORMAT_2 = Path(__file__).with_name("format_2")


def column(rows, kind, member):
    return [value for row in rows for value in row[kind][member]]


def test_a_builds_labels_are_its_rows(awkward_dataset):
    store = open_store(awkward_dataset)
    labels, rows = store.labels("all"), list(store.rows("all"))
    assert labels.keys == [row["name"] for row in rows]
    assert labels.folds.tolist() == [row["fold"] for row in rows]
    assert labels.counts.tolist() == [len(row["objects"]["bbox"]) for row in rows]
    assert labels.objects.boxes.tolist() == column(rows, "objects", "bbox")
    assert labels.cut_faces.objects.boxes.tolist() == column(rows, "cut_faces", "bbox") != []
    assert (
        len({(group, photo) for group, (photo,) in zip(labels.groups, labels.photos, strict=True)})
        == 20
    )


def test_the_tight_protocol_bounds_outlines_and_ignores_cut_faces(awkward_dataset):
    store = open_store(awkward_dataset)
    objects, rows = store.labels("all", "tight").objects, list(store.rows("all"))
    outlines = np.reshape(column(rows, "objects", "outline"), (-1, 32, 2))
    boxes = np.hstack([outlines.min(1), np.ptp(outlines, axis=1)])
    assert objects.boxes[~objects.ignored].tolist() == boxes.tolist()
    assert objects.boxes[objects.ignored].tolist() == column(rows, "cut_faces", "bbox")
    assert len({*objects.attributes["id"]}) == len(objects)
    with pytest.raises(Fddb360Error, match="takes paper or tight"):
        store.labels("all", "rotated")


def test_a_conversions_labels_are_its_rows():
    store = open_store(FORMAT_2)
    labels, rows = store.labels("all"), list(store.rows("all"))
    ignored = labels.objects.ignored
    assert labels.objects.boxes[~ignored].tolist() == column(rows, "objects", "bbox")
    assert labels.objects.boxes[ignored].tolist() == column(rows, "ignored", "bbox") != []
    assert labels.objects.classes[~ignored].tolist() == column(rows, "objects", "category")
    assert labels.photos == [row["sources"] for row in rows]
    assert labels.groups.tolist() == [row["group"] for row in rows]


def test_batches_have_the_same_labels_with_their_masks_and_images():
    store = open_store(FORMAT_2)
    ((labels, jpegs),), rows = store.labelled_batches("train"), list(store.rows("train"))
    assert jpegs == [row["image"] for row in rows]
    assert labels.objects.boxes.tolist() == store.labels("train").objects.boxes.tolist()
    segments = labels.objects[~labels.objects.ignored].segments
    flat = [[polygon.ravel().tolist() for polygon in polygons] for polygons in segments]
    assert flat == column(rows, "objects", "segmentation")
