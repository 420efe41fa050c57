from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import shapely

from fddb360_datasets.geometry import polygons
from fddb360_datasets.geometry.ellipses import ellipse_objects
from fddb360_datasets.geometry.objects import Objects
from fddb360_datasets.recipes.paper import paper_frames
from fddb360_datasets.recipes.patches import patch_starts
from fddb360_datasets.recipes.recipe import Recipe, photo_seed
from tests.recipes.painted import KINDS, check_labels, filled, painted, pixels_of
from tests.recipes.scenes import noise, scene


def sample_of(photo, objects):
    image = SimpleNamespace(pixels=lambda: photo)
    return replace(painted(0, (8, 8)), image=image, objects=objects, size=photo.shape[1::-1])


@pytest.mark.parametrize("size", [(240, 180), (120, 200), (500, 100), (50, 500)])
def test_labels_match_their_pixels_and_every_object_shows(size):
    frames = list(Recipe()([painted(3, size)], 0))
    for frame in frames:
        check_labels(frame)
        for index, points in zip(frame.kept, frame.keypoints, strict=True):
            x, y = points[points[:, 2] > 0, :2].T
            central = np.hypot(x - len(frame.image) / 2, y - len(frame.image) / 2)
            x, y = (each[central < 0.35 * len(frame.image)].astype(int) for each in (x, y))
            assert min(size) < 150 or pixels_of(frame.image, 3, index)[y, x].all()
    assert {index for frame in frames for index in frame.kept} == set(range(KINDS))


def test_fddbs_photos_get_fddb_360s_pixels_and_tighter_boxes(photo, ellipses):
    sample = sample_of(photo, ellipse_objects(ellipses, 240, 200))
    frames = paper_frames(photo, sample.objects, photo_seed(4, sample.key))
    for ours, paper in zip(Recipe()([sample], 4), frames, strict=True):
        assert np.array_equal(ours.image, paper.image)
        whole = paper.objects[paper.visible == 1]
        boxes = ours.boxes[np.isin(ours.kept, whole.index)]
        assert boxes[:, :2] == pytest.approx(whole.outlines.min(axis=1), abs=0.5)
        assert (boxes[:, 2:] <= whole.boxes[:, 2:] + 0.2).all()


@pytest.mark.parametrize("length, side", [(100, 100), (140, 100), (350, 100), (351, 100), (99, 2)])
def test_patches_cover_a_strip_and_overlap_by_half(length, side):
    starts = patch_starts(length, side)
    assert (starts[0], starts[-1]) == (0, length - side)
    assert max(np.diff(starts)) <= side / 2 + 1
    assert (len(starts) == 6) == (length <= 3.5 * side)


@pytest.mark.parametrize("size", [(1, 1), (2, 40), (60, 1), (5, 4)])
def test_tiny_photos_give_frames(size):
    sample = sample_of(noise(*size), Objects(np.array([[0, 0, 1, 1]])))
    assert any(len(frame.objects) for frame in Recipe()([sample], 0))


def test_later_passes_are_other_frames(photo):
    frames = list(Recipe(views=3)([sample_of(photo, Objects(np.empty((0, 4))))], 0))
    assert len({frame.image.tobytes() for frame in frames}) == len(frames) == 18


@pytest.mark.parametrize("inset", [0, 2, 10, 50])
def test_margins_copy_no_object_however_much_it_covers(inset):
    """The mask is larger than its box, as in carelessly drawn labels."""
    mask = np.zeros((150, 200), bool)
    mask[inset : 150 - inset, inset : 200 - inset] = True
    objects = Objects(np.array([[90.0, 60, 20, 20]]), masks=[mask])
    photos = [np.where(mask[..., None], fill, scene(200, 150)) for fill in (noise(200, 150), 0)]
    one, other = (next(Recipe()([sample_of(photo, objects)], 0)) for photo in photos)
    margin = int(one.boxes[0, 0]) - 1
    assert margin > 10 and np.array_equal(one.image[:, :margin], other.image[:, :margin])
    assert not np.array_equal(one.image, other.image)


@pytest.mark.parametrize("seed", range(20))
def test_a_masks_polygons_hold_exactly_its_pixels_also_when_cut(seed):
    random = np.random.default_rng(seed)
    mask = random.random((12, 16)) < random.uniform(0.1, 0.95)
    shape = polygons.mask_polygons(mask)
    assert np.array_equal(filled(shape, (16, 12)), mask)
    (part,), (share,) = polygons.cut_to(np.array([shapely.box(0, 0, 9, 12)]), [shape])
    assert np.array_equal(filled(part, (16, 12)), mask & (np.arange(16) < 9))
    assert share == pytest.approx(mask[:, :9].sum() / mask.sum())


def test_polygons_that_cross_themselves_or_have_no_area_still_label_their_object(photo):
    bow = np.array([(10.0, 10), (200, 150), (200, 10), (10, 100)])
    line = np.array([(50.0, 50), (90, 90), (70, 70)])
    boxes = np.array([[10.0, 10, 190, 140], [50, 50, 40, 40], [50, 50, 40, 40]])
    objects = Objects(boxes, segments=[[bow, bow + 5], [line], [line[:2]]])
    frames = list(Recipe()([sample_of(photo, objects)], 0))
    assert frames[0].kept.tolist() == [0, 1, 2] and 0 < frames[0].visible[0] < 1
    assert [bool(each) for each in frames[0].objects.segments] == [True, False, False]
