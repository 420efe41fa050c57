"""Keypoints and masks move with the image, in every form that datasets have them."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco

from fddb360_datasets import Augment, Fddb360Error

TRIANGLE = [30.0, 20, 70, 26, 40, 60]
BOX = [30, 20, 40, 40]
MARKS = np.array([[38.5, 30.5], [55.5, 30.5]])
seeds = st.integers(0, 1000)


def filled(polygon, shape=(80, 100)):
    return coco.decode(coco.frPyObjects([list(polygon)], *shape))[..., 0]


def scene():
    """The triangle is red. Its first keypoint is marked in green, and its second in blue."""
    image = np.zeros((80, 100, 3), np.uint8)
    image[..., 0] = 255 * filled(TRIANGLE)
    for channel, (x, y) in enumerate(MARKS.astype(int), 1):
        image[y - 2 : y + 3, x - 2 : x + 3, channel] = 255
    return image


def moved(seed, objects=None, transform=None, **columns):
    row = {"image": scene(), "objects": {"bbox": [BOX], **(objects or {})}, **columns}
    batch = (transform or Augment(seed, rotation="any"))({k: [v] for k, v in row.items()})
    return {name: column[0] for name, column in batch.items()}


def marks_in(image):
    moments = [cv2.moments(image[..., channel]) for channel in (1, 2)]
    return np.array([[m["m10"] / m["m00"], m["m01"] / m["m00"]] for m in moments]) + 0.5


def overlap(mask, image):
    red, mask = image[..., 0] > 127, np.asarray(mask) > 0
    return (red & mask).sum() / (red | mask).sum()


def plain_rle(mask):
    pixels = mask.ravel("F")
    ends = [0, *(at for at in range(1, len(pixels)) if pixels[at] != pixels[at - 1]), len(pixels)]
    return {"size": list(mask.shape), "counts": np.diff(ends).tolist()}


KEYPOINTS = {
    "pairs": MARKS.tolist(),
    "flat pairs": MARKS.ravel().tolist(),
    "flagged": np.column_stack([MARKS, [2, 1]]).tolist(),
    "coco": np.column_stack([MARKS, [2, 1]]).ravel().tolist(),
}


@pytest.mark.parametrize("form", KEYPOINTS)
@pytest.mark.parametrize("place", ["objects", "row", "row, for each object"])
@pytest.mark.parametrize("seed", range(3))
def test_keypoints_land_on_their_marks(form, place, seed):
    points = KEYPOINTS[form]
    augment = Augment(seed, rotation="any", keypoint_format="xyv" if form == "coco" else None)
    if place == "objects":
        row = moved(seed, {"keypoints": [points]}, augment)
        (found,) = row["objects"]["keypoints"]
    else:
        row = moved(seed, None, augment, keypoints=points if place == "row" else [points])
        found = row["keypoints"] if place == "row" else row["keypoints"][0]
    assert np.shape(found) == np.shape(points)
    assert np.reshape(found, (2, -1))[:, :2] == pytest.approx(marks_in(row["image"]), abs=0.15)


def test_a_mirror_needs_the_keypoints_that_swap():
    def first_is_left(**options):
        augment = Augment(rotation="none", **options)
        results = [augment.apply(scene(), [BOX], keypoints=[MARKS]) for _ in range(20)]
        green_is_left = {np.diff(marks_in(result.image)[:, 0])[0] > 0 for result in results}
        return green_is_left, {np.diff(result.keypoints[0, :, 0])[0] > 0 for result in results}

    assert first_is_left() == ({True}, {True})
    assert first_is_left(flip_keypoints=[1, 0]) == ({True, False}, {True})


def test_flagged_keypoints_that_leave_or_were_never_labelled_are_zero():
    crop = Augment(scale=(1, 1), rotation="none", size=42)
    row = moved(0, {"keypoints": [[50, 40, 2, 99, 79, 2, 0, 0, 0]]}, crop)
    assert row["objects"]["keypoints"][0][2:] == [2, 0, 0, 0, 0, 0, 0]


@given(seeds)
def test_polygons_cover_their_pixels_and_give_the_box_and_area(seed):
    row = moved(seed, {"segmentation": [[TRIANGLE]], "area": [770]})
    ((polygon,),), image = row["objects"]["segmentation"], row["image"]
    assert overlap(filled(polygon, image.shape[:2]), image) > 0.9
    points = np.reshape(polygon, (-1, 2))
    assert row["objects"]["bbox"][0] == pytest.approx([*points.min(0), *np.ptp(points, axis=0)])
    assert row["objects"]["area"][0] == pytest.approx(image[..., 0].sum() / 255, rel=0.05)


@pytest.mark.parametrize(
    "form",
    [
        lambda mask: mask,
        lambda mask: mask > 0,
        lambda mask: mask.astype(np.int64) * 70_000,
        lambda mask: mask.tolist(),
        Image.fromarray,
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_masks_cover_their_pixels(form, seed):
    mask = form(filled(TRIANGLE))
    row = moved(seed, {"mask": [mask], "segmentation": [[TRIANGLE]]}, mask=mask, masks=[mask])
    for found in (row["objects"]["mask"][0], row["mask"], row["masks"][0]):
        assert overlap(found, row["image"]) > 0.9
        assert np.unique(found).tolist() == np.unique(mask).tolist()


@pytest.mark.parametrize("packed", [False, True])
def test_rle_comes_back_as_rle(packed):
    rle = coco.encode(filled(TRIANGLE)) if packed else plain_rle(filled(TRIANGLE))
    row = moved(1, {"segmentation": [rle]})
    (found,) = row["objects"]["segmentation"]
    mask = coco.decode(found if packed else coco.frPyObjects(found, *found["size"]))
    assert overlap(mask, row["image"]) > 0.9


def test_labels_of_a_dropped_object_go_with_it():
    objects = {
        "bbox": [[0, 0, 9, 9], [90, 70, 9, 9]],
        "name": ["a", "b"],
        "segmentation": [[[0, 0, 9, 0, 9, 9]], []],
        "keypoints": [[4, 4, 2], []],
    }
    for seed in range(6):
        found = moved(seed, objects, Augment(seed, size=20))["objects"]
        assert [len(values) for values in found.values()] == [1] * 4
        assert (
            bool(found["segmentation"][0]) == bool(found["keypoints"][0]) == ("a" in found["name"])
        )


def test_ignored_regions_move_and_gain_the_objects_that_a_crop_hides():
    def members(*boxes, name):
        polygons = [[[x, y, x + w, y, x + w, y + h, x, y + h]] for x, y, w, h in boxes]
        return {"bbox": list(boxes), "segmentation": polygons, "source": [name] * len(boxes)}

    objects = members([0, 0, 20, 80], [75, 0, 25, 80], name="object")
    ignored = members([30, 10, 10, 10], [90, 0, 5, 5], name="crowd")
    crop = Augment(flip=False, scale=(1, 1), rotation="none", size=80)
    rows = (moved(0, objects, crop, ignored=ignored) for _ in range(20))
    row = next(row for row in rows if row["objects"]["bbox"] == [[0, 0, 20, 80]])
    assert row["ignored"]["source"] == ["crowd", "object"]
    assert row["ignored"]["bbox"] == [[30, 10, 10, 10], [75, 0, 5, 80]]
    assert max(row["ignored"]["segmentation"][1][0][::2]) == 80


def test_flat_keypoints_keep_their_confidences():
    row = moved(
        3,
        {"keypoints": [np.c_[MARKS, [0.9, 0.4]].ravel().tolist()]},
        Augment(3, keypoint_format="xyv"),
    )
    points = np.reshape(row["objects"]["keypoints"], (2, 3))
    np.testing.assert_allclose(points[:, :2], marks_in(row["image"]), atol=0.3)
    assert points[:, 2].tolist() == [0.9, 0.4]


@pytest.mark.parametrize(
    ("flat", "members", "declared", "expected"),
    [
        ([40, 30, 2, 50, 30, 1], {}, "xy", [80, 60, 4, 100, 60, 2]),
        ([40, 30, 2, 50, 30, 1], {}, "xyv", [80, 60, 2, 100, 60, 1]),
        ([40, 30, 2, 50, 30, 1], {"source_index": [0]}, None, [80, 60, 2, 100, 60, 1]),
        ([40, 30, 3], {}, None, [80, 60, 3]),
        ([40, 30, 2, 1], {}, None, [80, 60, 4, 2]),
    ],
)
def test_a_flat_list_is_read_by_its_length_or_as_declared(flat, members, declared, expected):
    double = Augment(scale=(2, 2), rotation="none", keypoint_format=declared)
    assert moved(0, {"keypoints": [flat], **members}, double)["objects"]["keypoints"] == [expected]


def test_a_converted_row_s_other_columns_are_read_as_declared():
    double = Augment(scale=(2, 2), rotation="none", keypoint_format="xy")
    flat = [40, 30, 2, 50, 30, 1]
    members = {"keypoints": [flat], "landmarks": [flat], "source_index": [0]}
    objects = moved(0, members, double)["objects"]
    assert objects["keypoints"] == [[80, 60, 2, 100, 60, 1]]
    assert objects["landmarks"] == [[80, 60, 4, 100, 60, 2]]


def test_a_declared_format_must_fit():
    with pytest.raises(Fddb360Error, match="xyv for each point, but a list has 4 numbers"):
        Augment(keypoint_format="xyv").apply(scene(), [BOX], keypoints=[[40, 30, 50, 30]])
    with pytest.raises(Fddb360Error, match="not 'coco'"):
        Augment(keypoint_format="coco")


def test_what_is_missing_stays_missing():
    objects = moved(3, {"keypoints": [[[-1, -1], MARKS[1]]], "segmentation": None})["objects"]
    assert (objects["keypoints"][0][0], objects["segmentation"]) == ([-1, -1], None)


@pytest.mark.parametrize("mode", ["L", "CMYK"])
def test_photos_that_pillow_opens_in_other_modes(mode):
    photo = Image.fromarray(scene()).convert(mode)
    np.testing.assert_equal(moved(0, image=photo), moved(0, image=photo.convert("RGB")))


def test_an_image_with_no_object():
    empty = {name: [] for name in ("bbox", "area", "outline", "keypoints", "segmentation", "mask")}
    row = moved(0, empty, Augment(size=32), mask=filled(TRIANGLE), keypoints=[])
    assert (row["objects"], row["mask"].shape, row["keypoints"]) == (empty, (32, 32), [])


@pytest.mark.parametrize(
    "objects, columns, message",
    [
        ({"keypoints": [[1, 2, 3, 4, 5]]}, {}, "x, y or x, y, flag"),
        ({"keypoints": [[40, 30, 2, 50, 30, 2]]}, {}, "3 keypoints as x, y, or 2.*keypoint_format"),
        ({}, {"landmarks": [40, 30, 45, 50, 30, 60]}, "keypoint_format"),
        ({"keypoints": [[1, 2], [3, 4]]}, {}, "for 1 box; got 2"),
        ({"keypoints": [[[0.4, 0.3], [0.5, 0.3]]]}, {}, "not from 0 to 1"),
        ({"segmentation": [[[0.3, 0.2, 0.7, 0.3, 0.4, 0.7]]]}, {}, "not from 0 to 1"),
        ({"segmentation": [{"counts": [1, 2]}]}, {}, "size and counts"),
        ({"count": 1}, {}, "count for 1 box;"),
        ({}, {"landmarks": {"nose_x": 3}}, "not a dict"),
        ({"segmentation": [[[1, 2, 3]]]}, {}, "in pairs"),
        ({"mask": [np.zeros((8, 10), np.uint8)]}, {}, "image's height and width"),
        ({"mask": [np.zeros((8, 10))]}, {}, "image's height and width"),
        ({}, {"mask": Image.new("L", (10, 8))}, "image's height and width"),
    ],
)
def test_labels_that_do_not_fit_are_refused(objects, columns, message):
    with pytest.raises(Fddb360Error, match=message):
        moved(0, objects, **columns)


@pytest.mark.parametrize(("more", "fills"), [({}, "box"), ({"source_index": [0]}, "ellipse")])
def test_a_rotated_box_stays_tight_when_a_row_turns(more, fills):
    """A user's rotated box is bounded by its corners. A converted one holds an ellipse."""
    rotated = (200, 200), (30, 150), 40
    image, corners = np.zeros((400, 400, 3), np.uint8), cv2.boxPoints(rotated)
    if fills == "box":
        cv2.fillConvexPoly(image, corners.round().astype(np.int32), (255, 255, 255))
    else:
        cv2.ellipse(image, rotated, (255, 255, 255), -1)
    box = list(cv2.boundingRect(image[..., 0].copy()))
    row = {"image": [image], "objects": [{"bbox": [box], "polygon": [corners.ravel()], **more}]}
    augment = Augment(rotation="any", scale=(1, 1))
    for _ in range(10):
        new = augment(row)
        painted = cv2.boundingRect((new["image"][0][..., 0] > 127).astype(np.uint8))
        assert new["objects"][0]["bbox"][0] == pytest.approx(painted, abs=3.5)
