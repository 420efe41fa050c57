import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.margins import HELD_OUT_FOLDS, copied_skin, margin_quality, ours, texture
from fddb360_datasets.fddb.source import open_source
from fddb360_datasets.recipes.inpainting.cells import skin_mask
from fddb360_datasets.recipes.inpainting.filling import fill_gap
from tests.recipes.scenes import noise, scene

NO_FACES = np.empty((0, 4))
SKIN_TONES = [(250, 222, 200), (240, 185, 180), (205, 150, 110), (140, 90, 60), (60, 38, 28)]


@st.composite
def photos_with_faces(draw):
    width, height = draw(st.integers(3, 330)), draw(st.integers(1, 330))
    boxes = []
    for _ in range(draw(st.integers(1, 3))):
        x, y = draw(st.integers(0, width - 1)), draw(st.integers(0, height - 1))
        boxes.append([x, y, draw(st.integers(1, width - x)), draw(st.integers(1, height - y))])
    return scene(width, height), boxes


@given(photos_with_faces())
def test_no_pixel_of_a_face_has_any_effect_on_the_gap(case):
    photo, boxes = case
    repainted = photo.copy()
    for x, y, w, h in boxes:
        repainted[y : y + h, x : x + w] = noise(w, h)
    gap = 2 * round(photo.shape[1] / 5)
    first, second = (fill_gap(p, np.array(boxes, float), gap, 0) for p in (photo, repainted))
    assert first.shape == (len(photo), gap, 3)
    assert (first == second).all()


@pytest.mark.parametrize("box", [[0, 60, 50, 70], [190, 0, 50, 200], [90, 60, 50, 70]])
def test_a_hidden_face_leaves_no_shadow(box):
    photo = np.full((200, 240, 3), (90, 150, 220), np.uint8)
    assert (fill_gap(photo, np.array([box], float), 96, 0) == (90, 150, 220)).all()


def test_with_no_room_for_a_source_the_gap_is_a_smooth_blend():
    photo = noise(200, 200).copy()
    photo[:, :8], photo[:, -8:] = 200, 40
    gap = fill_gap(photo, np.array([[9.0, 0, 182, 200]]), 80, 0).astype(int)
    assert (gap[:, 0] == 40).all()
    assert (gap[:, -1] == 200).all()
    assert 0 <= np.diff(gap, axis=1).min() <= np.diff(gap, axis=1).max() <= 6


def test_a_photo_that_is_all_face_gets_a_grey_gap(photo):
    assert (fill_gap(photo, np.array([[0.0, 0, 240, 200]]), 96, 0) == 128).all()


@pytest.mark.parametrize("width", [240, 401, 1003])
def test_the_gap_continues_the_photos_colours_and_grain_without_a_seam(width):
    photo = scene(width, 400)
    gap = fill_gap(photo, NO_FACES, 2 * round(width / 5), 0).astype(int)
    for rows in (slice(0, 150), slice(250, 400)):
        assert gap[rows].mean(axis=(0, 1)) == pytest.approx(photo[rows].mean(axis=(0, 1)), abs=3)
        assert 0.8 < texture(gap[None, rows]) / texture(photo[None, rows].astype(int)) < 1.25
    steps = np.abs(np.diff(np.hstack([photo, gap, photo]), axis=1)).mean(axis=(0, 2))
    assert steps[width - 1 : -width + 1].max() < 1.25 * steps[: width - 1].max()


def test_a_frame_line_does_not_spread_into_the_gap():
    photo = np.full((200, 240, 3), 180, np.uint8)
    photo[:, :2], photo[:, -1] = 255, 0
    assert (fill_gap(photo, NO_FACES, 96, 0) == 180).all()


@pytest.mark.parametrize("tone", SKIN_TONES)
def test_skin_of_every_tone_is_found_and_avoided(tone):
    photo = np.full((200, 240, 3), sum(tone) // 3, np.uint8)
    photo[:100] = tone
    photo -= noise(240, 200)[..., :1] // 16
    assert skin_mask(photo)[:100].all()
    assert not skin_mask(photo)[100:].any()
    without_cost, with_cost = copied_skin(photo, np.empty((0, 5)))
    assert without_cost > 0.3
    assert with_cost < without_cost / 4


@pytest.mark.parametrize("colour", [(90, 150, 220), (40, 120, 40), (200, 20, 25), (0, 0, 0)])
def test_sky_grass_red_cloth_and_black_are_not_skin(colour):
    assert not skin_mask(np.full((9, 9, 3), colour, np.uint8)).any()


def test_margins_of_real_photos_beat_patchmatch(real_fddb):
    with open_source(real_fddb, folds=HELD_OUT_FOLDS) as source:
        error, ratio, pooled = margin_quality(source.samples[::14], ours)
    assert error < 35  # benchmarks.margins gives PyPatchMatch 37 on these photos
    assert 0.8 < pooled < 1.25
    assert 0.8 < ratio < 1.25
