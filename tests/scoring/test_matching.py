"""The fast path against the plain oracle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from fddb360_datasets.scoring import regions
from fddb360_datasets.scoring.evaluation import evaluate_on
from fddb360_datasets.scoring.match import reassignments
from fddb360_datasets.scoring.truth import plain_truth
from tests.scoring.oracle import assert_same_curve, best_matching, overlap_table, plain_curve


def random_shapes(random, count, ellipses, size):
    """Crowded, on half pixels, some off the image and some with no extent."""
    centres = random.integers(-20, 2 * np.array(size) + 20, (count, 2)) / 2
    centres[count // 3 :] = (
        np.array(size) / 2 + random.integers(-16, 16, (count, 2))[count // 3 :] / 2
    )
    radii = random.integers(0, 40, (count, 2)) / 2
    if ellipses:
        return np.column_stack([radii, random.uniform(-4, 4, count), centres])
    return np.column_stack([centres - radii, 2 * radii + random.integers(0, 2, (count, 2)) / 2])


def check(faces, sizes, detections, box_format="xywh"):
    result = evaluate_on(plain_truth(faces, sizes), detections, box_format=box_format)
    assert_same_curve(result.curve, plain_curve(faces, sizes, detections))
    return result


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("face_ellipses", [False, True])
@pytest.mark.parametrize("box_format", ["xywh", "ellipse"])
def test_random_scenes(seed, face_ellipses, box_format, monkeypatch):
    monkeypatch.setattr(regions, "_BATCH", [7, 100, 2**16][seed % 3])
    random = np.random.default_rng(seed)
    sizes = {f"image{n}": tuple(random.integers(20, 70, 2).tolist()) for n in range(14)}
    faces, detections = {}, {}
    for name, size in sizes.items():
        faces[name] = random_shapes(random, random.choice([0, 1, 2, 4, 12]), face_ellipses, size)
        count = random.choice([0, 1, 3, 10, 30])
        shapes = random_shapes(random, count, box_format == "ellipse", size)
        shapes[-1:] = shapes[:1]
        scores = random.integers(-3, 4, count) if seed % 2 else random.normal(size=count)
        detections[name] = np.column_stack([shapes, scores])
    result = check(faces, sizes, detections, box_format)

    for k in (0, 5, 50, 1000):
        assert result.found(k).sum() == round(result.tpr_at(k) * result.curve.faces)
        assert len(result.false_positive_rows(k)) <= k


def solve(table):
    """The matching after each detection, as its discrete and continuous true positives."""
    face, detection = np.nonzero(table)
    pair, cause = reassignments(regions.Pairs(face, detection, table[face, detection]))
    for last in range(table.shape[1]):
        state = {face[p]: detection[p] for p in pair[cause <= last]}
        assert len(set(state.values())) == len(state)
        overlaps = [table[match] for match in state.items()]
        yield sum(overlap > 0.5 for overlap in overlaps), sum(overlaps)


@given(arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 8)))
@pytest.mark.slow
def test_solver_equals_scipy_on_tables_full_of_ties(eighths):
    for last, found in enumerate(solve(eighths / 8)):
        assert found == best_matching(eighths[:, : last + 1] / 8)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.slow
def test_solver_equals_scipy_on_dense_tables(seed):
    random = np.random.default_rng(seed)
    table = random.random((15, 40)) * (random.random((15, 40)) < (seed + 1) / 20)
    for last, found in enumerate(solve(table)):
        assert found == pytest.approx(best_matching(table[:, : last + 1]))


def test_finds_the_matching_that_the_official_solver_misses():
    *_, (_, total) = solve(np.array([[0.010, 0], [0.547, 0.611], [0.272, 0.122]]))
    assert total == pytest.approx(0.883)


def test_a_later_detection_takes_the_face():
    found = {"a": [[10, 10, 14, 19, 0.9], [10, 10, 19, 19, 0.1]]}
    result = check({"a": [[10, 10, 19, 19]]}, {"a": (50, 50)}, found)
    assert result.curve.overlap_sum.tolist() == [0.75, 1]
    assert result.detection_matches()["outcome"].tolist() == ["duplicate", "true positive"]


def test_an_overlap_of_exactly_half_is_no_hit():
    result = check({"a": [[0, 0, 9, 9]]}, {"a": (50, 50)}, {"a": [[0, 0, 4, 9, 1]]})
    assert (result.tpr_at(1), result.tpr_at(1, continuous=True)) == (0, 0.5)


@pytest.mark.parametrize(
    "left, columns", [(0.5, 10), (1.5, 8), (2.5, 8), (2.5000001, 8), (2.51, 7)]
)
def test_corners_round_half_to_even_in_float32(left, columns):
    result = check({"a": [[0, 0, 9, 9]]}, {"a": (10, 10)}, {"a": [[left, 0, 20, 9, 1]]})
    assert result.curve.overlap_sum.tolist() == [columns / 10]


@pytest.mark.parametrize("faces", [[], [[1, 1, 5, 5]]])
@pytest.mark.parametrize("found", [[], [[20, 20, 5, 5, 1]]])
def test_nothing_to_match(faces, found):
    result = check({"a": faces}, {"a": (30, 30)}, {"a": found})
    assert (result.ap, result.tpr_at(10), result.intervals(resamples=5)["ap"]) == (0, 0, (0, 0, 0))
    assert len(result.detection_matches()) == len(found)


def test_a_box_far_larger_than_the_image_is_the_image():
    truth = plain_truth({"a": [[0, 0, 9, 4]]}, {"a": (10, 10)})
    result = evaluate_on(truth, {"a": [[-1e300, -1e300, 2e300, 2e300, 1]]})
    assert result.curve.overlap_sum.tolist() == [0.5]


@pytest.mark.slow
def test_thousands_of_detections_on_one_crowd():
    random, size = np.random.default_rng(0), (40, 40)
    faces = random_shapes(random, 25, False, size)
    found = np.column_stack([random_shapes(random, 5000, False, size), random.random(5000)])
    curve = evaluate_on(plain_truth({"a": faces}, {"a": size}), {"a": found}).curve
    table = overlap_table(faces, found[np.argsort(-found[:, 4])], size)
    for last in (10, 100, 1000, 4999):
        ours = curve.true_positives[last], curve.overlap_sum[last]
        assert ours == pytest.approx(best_matching(table[:, : last + 1]))


@pytest.mark.parametrize("length", [5, 30])
def test_a_late_detection_displaces_a_whole_row(length):
    faces = {"a": [[100 * place, 0, 99, 9] for place in range(length + 1)]}
    between = [[100 * place + 49, 0, 100, 9, length - place] for place in range(length)]
    found, sizes = {"a": [*between, [0, 0, 99, 9, 0]]}, {"a": (3200, 12)}
    result = evaluate_on(plain_truth(faces, sizes), found, box_format="xywh", resized_to="none")
    assert_same_curve(result.curve, plain_curve(faces, sizes, found))
    assert len(result.matches.at(0).target) == length + 1
