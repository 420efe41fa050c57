import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets import Augment, Fddb360Error
from fddb360_datasets.augmentation.random_fisheye import RandomFisheye
from fddb360_datasets.lenses.camera import Camera
from tests.lenses import measures

CEILING = Camera.ideal("equidistant", mount="ceiling")
CUT_DISC = Camera.ideal("equisolid", 200, (1920, 1080), disc=(960, 540, 900))
BOXES = np.array([[20.0, 30, 50, 60], [100, 20, 40, 80]])
cameras, seeds = st.sampled_from([CEILING, CUT_DISC]), st.integers(0, 1000)


def scene():
    """Each of BOXES holds an ellipse in a colour channel of its own."""
    grid, image = measures.centres((160, 120)), np.zeros((120, 160, 3), np.uint8)
    for channel, box in enumerate(BOXES):
        image[np.linalg.norm((grid - box[:2]) / box[2:] - 0.5, axis=-1) < 0.5, channel] = 255
    return image


def masks_in(image):
    return (np.moveaxis(np.asarray(image), -1, 0)[:2] > 127).astype(np.uint8)


def assert_on_their_pixels(image, boxes, channels):
    assert len(boxes)
    for box, channel in zip(boxes, channels, strict=True):
        assert box == pytest.approx(cv2.boundingRect(masks_in(image)[int(channel)]), abs=3)


def assert_same_shape(mask, other):
    assert np.sum(mask != other) <= 0.06 * other.sum() + 20


@given(cameras, seeds, st.sampled_from([None, 96, (200, 100)]), st.booleans())
def test_labels_stay_on_their_pixels(camera, seed, size, with_masks):
    middles = (BOXES[:, :2] + BOXES[:, 2:] / 2)[:, None]
    masks = masks_in(scene()) if with_masks else None
    turn = RandomFisheye(camera, seed, size=size, roll=20)
    out = turn.apply(scene(), BOXES, classes=[7, 8], keypoints=middles, masks=masks)
    assert out.image.shape[1::-1] == {None: (160, 120), 96: (96, 96)}.get(size, size)
    assert_on_their_pixels(out.image, out.boxes, out.kept)
    assert out.objects.classes.tolist() == (out.kept + 7).tolist()
    for row, channel in enumerate(out.kept):
        if out.visible[row] > 0.9:
            x, y = out.keypoints[row, 0].astype(int)
            assert out.image[y, x, channel] == 255
        if with_masks:
            assert_same_shape(out.objects.masks[row], masks_in(out.image)[channel])


@given(seeds)
def test_it_composes_with_augment_either_way(seed):
    steps = RandomFisheye(CEILING, seed), Augment(seed, scale=(1, 1.2))
    objects = {"bbox": BOXES.tolist(), "category": [0, 1], "mask": list(masks_in(scene()))}
    for first, second in (steps, steps[::-1]):
        batch = second(first({"image": [scene()], "objects": [objects]}))
        (image,), (moved,) = batch["image"], batch["objects"]
        assert_on_their_pixels(image, moved["bbox"], moved["category"])


def test_the_seed_fixes_the_draws_which_are_not_augments():
    def draws(turn):
        return [turn.apply(scene(), BOXES).boxes.tolist() for _ in range(3)]

    copy = pickle.loads(pickle.dumps(RandomFisheye(CEILING, 1)))
    assert draws(copy) == draws(RandomFisheye(CEILING, 1)) != draws(RandomFisheye(CEILING, 2))
    nothing, mirrored, fields = RandomFisheye(CEILING).apply(scene(), []).objects, [], []
    for seed in range(60):  # each one's first draw
        mirrored.append(np.linalg.det(Augment(seed).draw(scene(), nothing).turn))
        fields.append(RandomFisheye(CEILING, seed).draw(scene(), nothing).window.focal)
    assert abs(np.corrcoef(mirrored, fields)[0, 1]) < 0.4


def test_labels_end_where_the_photo_does():
    turn, white = RandomFisheye(CEILING), np.full((120, 160, 3), 255, np.uint8)
    for _ in range(20):
        out = turn.apply(white, [[162, 50, 10, 10], [150, 40, 40, 30], [130, 40, 40, 30]])
        assert set(out.kept) <= {2}
        assert (out.visible <= 0.75 + 1e-9).all()


def test_photos_reach_the_whole_field():
    turn = RandomFisheye(CEILING)
    nothing = turn.apply(scene(), []).objects
    aims = np.array([turn.draw(scene(), nothing).window.axes[2] for _ in range(200)])
    assert np.histogram(CEILING.radius(CEILING.project(aims)), 5, (0, 1))[0].min() > 3
    assert np.histogram(np.arctan2(aims[:, 0], aims[:, 1]), 4)[0].min() > 30


@pytest.mark.slow
def test_loader_workers_draw_differently():
    torch = pytest.importorskip("torch")
    turn = RandomFisheye(CEILING)
    images = [{"image": [scene()], "objects": [{"bbox": BOXES}]}] * 4
    loader = torch.utils.data.DataLoader(images, None, num_workers=2, collate_fn=turn)
    assert len({batch["image"][0].tobytes() for _ in range(2) for batch in loader}) == 8


@pytest.mark.slow
def test_keypoints_land_on_their_marks():
    assert measures.keypoint_errors(CEILING, 30).max() < 0.1


@pytest.mark.slow
def test_boxes_of_real_objects_are_tight(shared_data):
    overlaps = measures.box_overlaps(shared_data, CEILING, photos=25)
    assert min(np.median(overlaps["polygons"]), np.median(overlaps["masks"])) >= 0.97


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: RandomFisheye("lens.yaml"), "Camera.from_file"),
        (lambda: RandomFisheye(CEILING, fov=180), "least, greatest"),
        (lambda: RandomFisheye(CEILING, fov=(170, 180)), "a photo's"),
        (lambda: RandomFisheye(CEILING, roll=-1), "roll"),
        (lambda: RandomFisheye(CEILING, size=0), "from 1 to"),
        (lambda: RandomFisheye(CEILING, -1), "seed"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(Fddb360Error, match=message):
        mistake()
