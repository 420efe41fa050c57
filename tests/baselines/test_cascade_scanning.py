"""The compiled cascade against a plain one, made of np.cov and scipy.linalg.logm."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

from fddb360_datasets.baselines.cascade import descriptor, pyramid
from fddb360_datasets.baselines.cascade.boosting import mean_whitening
from fddb360_datasets.baselines.cascade.features import grey_and_gradients, integrate
from fddb360_datasets.baselines.cascade.model import Cascade, symmetric
from fddb360_datasets.baselines.cascade.model_file import SHIPPED, read_model
from fddb360_datasets.baselines.cascade.samples import score_patches
from fddb360_datasets.baselines.cascade.scanning import LARGEST_VOTE, score_windows, upright_layout

UPPER = np.triu_indices(3)


@pytest.fixture(scope="module")
def cascade():
    return read_model(SHIPPED).cascade


def without_floors(cascade):
    floors = np.full(len(cascade), -np.inf)
    return Cascade(cascade.subwindows, cascade.subsets, cascade.whitenings, cascade.weights, floors)


def texture(seed, height, width):
    noise = np.random.RandomState(seed).normal(size=(height, width)).cumsum(0).cumsum(1)
    return (127 + 120 * np.sin(noise / 9)).astype(np.uint8)


def plain_votes(cascade, patch):
    patch = patch.astype(float)
    grey = patch[1:-1, 1:-1]
    dx, dy = patch[1:-1, 2:] - patch[1:-1, :-2], patch[2:, 1:-1] - patch[:-2, 1:-1]
    gradients = np.array([dx, dy, abs(dx), abs(dy), abs(dx + dy), abs(dx - dy)])
    gradients /= gradients[2:4].mean() + descriptor.FLAT_GRADIENT
    grey = (grey - grey.mean()) / (grey.std() + descriptor.FLAT_GREY)
    y, x = np.mgrid[:24, :24]
    features = np.array([x, y, grey, *gradients])
    votes = []
    for k, (left, top, right, bottom) in enumerate(cascade.subwindows):
        pixels = features[:, top:bottom, left:right].reshape(9, -1).copy()
        pixels[:2] /= pixels[:2].std(axis=1, keepdims=True)
        covariance = np.cov(pixels[cascade.subsets[k]], bias=True) + descriptor.RIDGE * np.eye(3)
        tangent = linalg.logm(cascade.whitenings[k] @ covariance @ cascade.whitenings[k].T)
        votes.append(cascade.weights[k] @ [*tangent[UPPER], *pixels[2:].mean(axis=1), 1])
    return np.clip(votes, -LARGEST_VOTE, LARGEST_VOTE)


@pytest.mark.slow
@pytest.mark.parametrize("cell", [1, 2])
def test_scores_are_the_plain_ones_even_where_the_integrals_have_wrapped_around(cascade, cell):
    grey = texture(0, pyramid.LARGEST, pyramid.LARGEST)
    integral = integrate(*grey_and_gradients(grey), cell)
    assert integral[:, 9].min() < 0  # the sum of x²
    cascade = without_floors(cascade.first_levels(8))
    windows = np.array([[0, 0, 0], [300 + cell, 16 + cell, 0], [742, 742, 0]])
    scores = score_windows(cascade, integral, cell, windows, upright_layout(cascade)[None])
    plain = [plain_votes(cascade, grey[y : y + 26, x : x + 26]).sum() for x, y, _ in windows]
    assert scores == pytest.approx(plain, abs=0.02)


@pytest.mark.slow
def test_a_window_is_rejected_by_the_first_floor_that_it_misses(cascade):
    patches = np.array([texture(seed, 26, 26) for seed in range(1200)])
    passing = np.ones(len(patches), bool)
    for levels in range(1, 5):
        part = cascade.first_levels(levels)
        totals = score_patches(without_floors(part), patches)
        passing &= totals >= part.floors[-1]
        assert np.array_equal(np.isfinite(scores := score_patches(part, patches)), passing)
        assert scores[passing] == pytest.approx(totals[passing], abs=1e-4)
    assert 0 < passing.sum() < len(patches)


def test_a_mirrored_cascade_gives_a_mirrored_patch_the_same_score(cascade):
    cascade = without_floors(cascade)
    patches = np.array([texture(seed, 26, 26) for seed in range(20)])
    mirrored = cascade.mirrored()
    scores = score_patches(cascade, patches)
    assert score_patches(mirrored, patches[..., ::-1]) == pytest.approx(scores, abs=0.01)
    assert score_patches(mirrored, patches) != pytest.approx(scores, abs=0.01)


@pytest.mark.parametrize("levels", [1, 2, 5, 21])
def test_a_symmetric_cascade_scores_a_patch_and_its_mirror_image_alike(cascade, levels):
    half = cascade.first_levels(levels)
    patches = np.array([texture(seed, 26, 26) for seed in range(20)])
    scores = [score_patches(without_floors(half), side) for side in (patches, patches[..., ::-1])]
    whole = symmetric(half)
    assert whole.levels == levels
    assert score_patches(without_floors(whole), patches) == pytest.approx(sum(scores), abs=0.02)


@given(st.integers(3, 40), st.integers(3, 40), st.integers(0, 1000))
def test_cells_of_two_pixels_give_every_second_corner_of_the_integral_images(height, width, seed):
    noise = np.random.RandomState(seed).choice(np.uint8([0, 255]), (height, width))
    fine, coarse = (integrate(*grey_and_gradients(noise), cell) for cell in (1, 2))
    assert np.array_equal(coarse, fine[::2, :, ::2])


def test_a_model_written_by_release_1_gives_the_scores_that_it_gave_there():
    model = read_model(Path(__file__).with_name("cascade_format_1.json"))
    scores = score_patches(model.cascade, np.array([texture(seed, 26, 26) for seed in range(10)]))
    there = [-np.inf, -np.inf, -1.854, -1.888, -1.77, -1.118, -0.022, 0.44, -2.756, 3.67]
    assert scores == pytest.approx(there, abs=0.002)


@given(st.lists(st.floats(-2.5, 2.5), min_size=3, max_size=3), st.integers(0, 1000))
def test_the_logarithm_is_right_whether_or_not_eigenvalues_repeat(logs, seed):
    axes, _ = np.linalg.qr(np.random.RandomState(seed).normal(size=(3, 3)))
    rows = np.float32((axes * np.exp(logs) @ axes.T)[UPPER][:, None])
    descriptor.to_tangent(rows, descriptor.congruence(np.eye(3)), 1, rows.copy())
    assert rows[:, 0] == pytest.approx((axes * logs @ axes.T)[UPPER], abs=1e-3)


def test_the_tangent_point_of_two_covariances_is_their_geometric_mean():
    first, second = (np.cov(np.random.RandomState(seed).normal(size=(3, 8))) for seed in (1, 2))
    mean = first @ linalg.sqrtm(np.linalg.inv(first) @ second)
    rows = np.ascontiguousarray(np.float32([first[UPPER], second[UPPER]]).T)
    whitening = mean_whitening(rows, np.float32([0.5, 0.5]), steps=5)
    assert whitening @ mean @ whitening.T == pytest.approx(np.eye(3), abs=1e-3)
