import datasets
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fddb360_datasets import Augment, Fddb360Error, rotate

BOXES = np.array([[10.0, 20, 30, 24], [60, 44, 20, 30]])


def painted(width=100, height=80):
    """Each of BOXES holds an ellipse in a colour channel of its own."""
    y, x = np.mgrid[:height, :width] + 0.5
    image = np.zeros((height, width, 3), np.uint8)
    for channel, (left, top, w, h) in enumerate(BOXES):
        inside = np.hypot((x - left) / w - 0.5, (y - top) / h - 0.5) < 0.5
        image[inside, channel] = 255
    return image


def box_of(mask):
    rows, columns = np.nonzero(mask)
    return [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]


def overlaps(a, b):
    sides = np.minimum(a[:, :2] + a[:, 2:], b[:, :2] + b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])
    shared = sides.clip(0).prod(axis=1)
    return shared / (a[:, 2:].prod(axis=1) + b[:, 2:].prod(axis=1) - shared)


def rows_of(folder):
    return datasets.load_dataset(str(folder), split="fold_1")


@pytest.mark.parametrize("quarters", range(-4, 6))
def test_quarter_turns_are_exact(quarters):
    image = np.random.default_rng(0).integers(0, 256, (81, 100, 3), np.uint8)
    mask = np.zeros(image.shape[:2], bool)
    mask[20:44, 10:40] = True
    lopsided = [[12, 25, 30, 21, 39, 40, 20, 38]]
    turned = rotate(image, BOXES[:1], 90 * quarters, lopsided)
    assert np.array_equal(turned.image, np.rot90(image, quarters))
    assert turned.boxes.tolist() == [box_of(np.rot90(mask, quarters))]


@given(st.floats(-720, 720))
def test_boxes_stay_on_the_rotated_pixels(degrees):
    turned = rotate(painted(120, 120), BOXES, degrees)
    for box, channel in zip(turned.boxes, turned.kept, strict=True):
        if box[:2].min() > 0 and (box[:2] + box[2:]).max() < 120:
            assert box == pytest.approx(box_of(turned.image[..., channel] > 127), abs=1.7)
    assert 1 in turned.kept


@given(
    st.integers(0, 2**32),
    st.sampled_from(["none", "quarter"]),
    st.sampled_from([None, 64, 200]),
)
def test_augmented_boxes_stay_on_their_pixels(seed, rotation, size):
    result = Augment(seed, rotation=rotation, size=size).apply(painted(), BOXES)
    assert size is None or result.image.shape == (size, size, 3)
    assert len(result.kept) == 2 or (size == 64 and len(result.kept) == 1)
    for box, channel in zip(result.boxes, result.kept, strict=True):
        assert box == pytest.approx(box_of(result.image[..., channel] > 127), abs=2)


def test_all_eight_flips_and_turns_are_drawn_and_can_be_turned_off():
    def kinds(**options):
        augment = Augment(scale=(1, 1), **options)
        return len({augment.apply(painted(), BOXES).image.tobytes() for _ in range(100)})

    assert kinds() == 8
    assert kinds(flip=False) == 4
    assert kinds(rotation="none") == kinds(rotation_share=0) == 2
    assert kinds(rotation="any") == 100


def test_the_seed_fixes_the_draws():
    def draws(seed):
        augment = Augment(seed)
        return [augment.apply(painted(), BOXES).boxes.tolist() for _ in range(5)]

    assert draws(1) == draws(1) != draws(2)


def test_images_without_faces_and_pil_images():
    result = Augment(size=32, rotation="any").apply(Image.fromarray(painted()), [], [])
    assert result.image.shape == (32, 32, 3)
    assert result.boxes.shape == (0, 4)


def test_a_face_cropped_to_half_or_less_becomes_a_cut_face():
    batch = {
        "image": [np.zeros((40, 60, 3), np.uint8)] * 40,
        "objects": [{"id": [1, 2], "bbox": [[0, 0, 10, 40], [35, 0, 25, 40]], "visible": [1, 1]}]
        * 40,
        "cut_faces": [{"bbox": [], "visible": []}] * 40,
    }
    moved = Augment(flip=False, scale=(1, 1), rotation="none", size=40)(batch)
    left = [faces["id"] == [1] for faces in moved["objects"]]
    assert 0 < sum(left) < 40
    cut = moved["cut_faces"][left.index(True)]
    assert cut == {"bbox": [[35, 0, 5, 40]], "visible": [0.2]}


def test_a_crop_adds_to_what_the_patch_had_cut():
    faces = {"id": [1, 2], "bbox": [[0, 0, 50, 20], [0, 20, 50, 20]], "visible": [1, 0.6]}
    batch = {"image": [np.zeros((40, 50, 3), np.uint8)], "objects": [faces]}
    (moved,) = Augment(scale=(1, 1), size=40)(batch)["objects"]
    assert (moved["id"], moved["visible"]) == ([1], [0.8])


@pytest.mark.slow
def test_the_processes_of_map_draw_differently_and_a_run_repeats(demo_dataset):
    def zooms():
        rows = rows_of(demo_dataset)
        moved = rows.map(Augment(1), batched=True, num_proc=2, load_from_cache_file=False)
        return np.divide(moved[:]["width"], rows[:]["width"]).reshape(2, -1)

    first, second = zooms()
    assert abs(first - second).max() > 0.1
    assert np.array_equal(zooms(), [first, second])


@pytest.mark.slow
def test_with_transform_moves_every_column(demo_dataset):
    rows = rows_of(demo_dataset)
    before = rows[:]
    after = rows.with_transform(Augment(scale=(2, 2)))[:]
    assert after.keys() == before.keys()
    assert after["name"] == before["name"]
    assert after["width"] == [2 * width for width in before["width"]]
    assert [len(image) for image in after["image"]] == after["height"]
    assert sum(len(faces["id"]) for faces in after["objects"]) > 0
    for old, new in zip(before["objects"], after["objects"], strict=True):
        assert (new["id"], new["radius"]) == (old["id"], old["radius"])
        assert new["area"] == pytest.approx([4 * area for area in old["area"]], rel=1e-3)
        for box, polygon in zip(new["bbox"], new["polygon"], strict=True):
            points = np.reshape(polygon, (8, 2))
            assert box == pytest.approx([*points.min(axis=0), *np.ptp(points, axis=0)], abs=0.3)
    for old, new in zip(before["cut_faces"], after["cut_faces"], strict=True):
        assert new["visible"] == pytest.approx(old["visible"])


@pytest.mark.slow
@pytest.mark.parametrize("persistent", [False, True])
def test_loader_workers_and_epochs_differ_and_a_run_repeats(persistent):
    torch = pytest.importorskip("torch")
    same = {"image": Image.fromarray(painted()), "objects": {"bbox": BOXES.tolist()}}
    rows = datasets.Dataset.from_list([same] * 4).with_transform(Augment(rotation="any"))

    def two_epochs():
        torch.manual_seed(0)
        loader = torch.utils.data.DataLoader(
            rows, num_workers=2, persistent_workers=persistent, collate_fn=list
        )
        return [batch[0]["image"].tobytes() for _ in range(2) for batch in loader]

    images = two_epochs()
    assert len(set(images)) == 8
    assert two_epochs() == images


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Augment(rotation="90"), "quarter"),
        (lambda: Augment(scale=2), "least, greatest"),
        (lambda: Augment(size=(64, 64)), "one side"),
        (lambda: Augment(rotation_share=50), "from 0 to 1"),
        (lambda: Augment({"image": []}), "seed"),
        (lambda: Augment()({"image": painted(), "objects": {"bbox": []}}), "batched=True"),
        (lambda: Augment()({"objects": [{"bbox": []}]}), "whole rows"),
        (lambda: rotate(painted().transpose(2, 0, 1), BOXES, 5), "channels last"),
        (lambda: rotate(painted(), [[1, 2, 3, 4, 0.9]], 5), "N × 4"),
        (lambda: rotate(painted(), [[1, 2, -3, 4]], 5), "0 or less"),
        (lambda: rotate(painted(), BOXES, 5, [[0, 0, 1, 1]]), "for 2 boxes"),
        (lambda: Augment()({"image": [painted()], "objects.bbox": [BOXES]}), "whole rows"),
        (lambda: Augment().apply(painted(), BOXES / 100), "bbox_xywh"),
        (lambda: Augment()({"image": [painted()], "objects": [{"bbox": BOXES / 100}]}), "pixels"),
        (lambda: rotate(painted(), BOXES, float("nan")), "finite"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(Fddb360Error, match=message):
        mistake()


@pytest.mark.slow
def test_any_angle_boxes_are_continuous_and_tight_on_the_real_dataset(real_dataset):
    stored, carried, nudged, areas, corner_areas = [], [], [], [], []
    angles = np.random.default_rng(0)
    for row in rows_of(real_dataset).remove_columns("image"):
        blank = np.zeros((row["height"], row["width"], 3), np.uint8)
        boxes, outlines = np.reshape(row["objects"]["bbox"], (-1, 4)), row["objects"]["outline"]
        degrees = angles.uniform(0, 360)
        stored.extend(boxes)
        # One degree moves a face by about two pixels, so its stored box is moved as far.
        x, y = (boxes[:, :2] + boxes[:, 2:] / 2 - row["width"] / 2).T
        carried.extend(boxes + np.radians(1) * np.column_stack([y, -x, 0 * x, 0 * y]))
        nudged.extend(rotate(blank, boxes, 1, outlines).boxes)
        areas.extend(rotate(blank, boxes, degrees, outlines).boxes[:, 2:].prod(axis=1))
        cos, sin = abs(np.cos(np.radians(degrees))), abs(np.sin(np.radians(degrees)))
        corner_areas.extend((boxes[:, 2:] @ [[cos, sin], [sin, cos]]).prod(axis=1))
    assert len(areas) == len(stored)
    assert overlaps(np.array(carried), np.array(nudged)).mean() >= 0.98
    area = np.array(stored)[:, 2:].prod(axis=1).mean()
    assert -0.05 * area <= np.mean(areas) - area <= (np.mean(corner_areas) - area) / 4
