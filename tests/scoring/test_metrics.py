"""The metrics, each against a hand-worked case or a slower way to the same number."""

import json
from pathlib import Path

import numpy as np
import pytest

from fddb360_datasets import Fddb360Error, evaluate
from fddb360_datasets.scoring import bootstrap
from fddb360_datasets.scoring.dataset import _remembered, dataset_truth
from fddb360_datasets.scoring.evaluation import evaluate_on
from fddb360_datasets.scoring.measure import Curve
from fddb360_datasets.scoring.truth import plain_truth
from fddb360_datasets.store.reading import Store, open_store
from tests.scoring.oracle import overlap_table
from tests.scoring.samples import detect, faces_of, points, sizes_of, write
from tests.support import fddb360, refusal


def curve(true_positives, faces):
    count, hits = len(true_positives), np.array(true_positives)
    return Curve(np.arange(count, 0, -1.0), np.arange(1, count + 1), hits, hits * 0.8, faces)


def test_a_hand_worked_curve():
    five = curve([1, 1, 2, 3, 3], faces=4)
    assert five.ap == pytest.approx((1 + 0.75 + 0.75) / 4)
    assert [five.tpr_at(k) for k in range(3)] == five.roc(2).tolist() == [0.25, 0.75, 0.75]
    assert five.tpr_at(1, continuous=True) == pytest.approx(0.6)
    assert [five.threshold_at(k) for k in range(3)] == [5, 2, 1]


def test_a_rate_that_falls_again():
    falling = curve([1, 2, 1, 1], faces=2)
    assert (falling.ap, falling.tpr_at(9), falling.threshold_at(9)) == (1, 1, 3)


@pytest.mark.parametrize("k", [-1, 0.1, np.nan])
def test_false_positives_are_a_count(k):
    with pytest.raises(Fddb360Error, match="a count"):
        curve([1], 1).tpr_at(k)


@pytest.mark.parametrize("split, k", [("all", 1000), ("cv_3", 200), ("fold_2", 100)])
def test_headline_and_provenance(split, k, demo_dataset, detections, score):
    result, store = score(detections, split=split), open_store(demo_dataset)
    title = f"not FDDB-360 (custom source), split {split}, "
    title += f"digest {store.manifest.digest(store.folds_of(split))}, paper protocol"
    assert result.headline == k and not result.to_dict()["official"]
    assert title in str(result) and title in repr(result)
    assert set(result.to_pandas()["scored_on"]) == {title}


def test_parts_equal_splits_scored_apart(detections, score):
    result = score(detections)
    apart = [score(detections, split=f"cv_{k}") for k in range(1, 6)]
    rates = [part.tpr_at(3) for part in apart]
    splits = result.cross_validation()
    assert splits.tpr_at(3) == pytest.approx((np.mean(rates), np.std(rates, ddof=1)))
    assert splits.mean_roc()[3] == pytest.approx(np.mean(rates))
    assert splits.ap.mean == pytest.approx(np.mean([part.ap for part in apart]))
    assert result.per_fold()[7].ap == score(detections, split="fold_7").ap
    assert result.to_pandas().loc["cv_2", "ap"] == apart[1].ap
    assert apart[0].cross_validation() is None


def test_recall_by_band(truth, score):
    sizes = np.sqrt(truth.faces[:, 2] * truth.faces[:, 3])
    for method, kept in (("recall_by_radius", truth.radius < 0.5), ("recall_by_size", sizes < 96)):
        rows = np.column_stack([truth.faces, np.ones(len(kept))])
        found = {n: rows[kept & (truth.face_image == i)] for i, n in enumerate(truth.names)}
        first, _, last = bands = getattr(score(found), method)()
        assert sum(band.faces for band in bands) == len(kept)
        assert sum(band.found for band in bands) == kept.sum() > 0
        assert (first.found, last.found) == (first.faces, 0)


@pytest.mark.slow
def test_false_positives_by_cause(real_dataset):
    truth = dataset_truth(real_dataset, "fold_1")
    lone = np.bincount(truth.face_image, minlength=len(truth.names)) == 1
    image = next(i for i in truth.cut.image if lone[i])
    face = truth.faces[truth.face_image == image][0]
    cut = truth.cut.rows[truth.cut.image == image][0]
    boxes = [face, face, face * [1, 1, 1, 0.3], cut, [0, 0, 3, 3], [0, 0, 3, 3]]
    found = {truth.names[image]: np.column_stack([boxes, [6, 5, 4, 3, 2, 1]])}
    result = evaluate(found, real_dataset, "fold_1")
    causes = ["duplicate", "poor overlap", "cut face", "background"]
    assert result.false_positives_by_cause(4) == dict.fromkeys(causes, 1)
    outcomes = result.detection_matches(4)["outcome"].tolist()
    assert outcomes == ["true positive", *causes, "below threshold"]


def test_match_records_point_at_each_other(truth, detections, score):
    result = score(detections)
    faces, found = result.face_matches(20), result.detection_matches(20)
    assert faces["found"].mean() == result.tpr_at(20)
    assert (found["outcome"] == "true positive").sum() == faces["found"].sum() > 0
    found = found.set_index(["name", "detection"])
    for face in faces[faces["detection"] >= 0].itertuples():
        row = detections[face.name][face.detection]
        box = faces_of(truth)[face.name][face.face]
        assert overlap_table([box], [row], sizes_of(truth)[face.name]) == face.overlap
        assert (row[4], found.loc[(face.name, face.detection), "face"]) == (face.score, face.face)


@pytest.mark.parametrize("k", [0, 15, 10_000])
@pytest.mark.parametrize("digits", [1, 2, 9])  # few digits make ties
def test_a_resample_equals_scoring_repeated_photos(truth, detections, score, k, digits):
    detections = {
        name: np.column_stack([rows[:, :4], rows[:, 4].round(digits)])
        for name, rows in detections.items()
    }
    samples = bootstrap.resample(score(detections), k, resamples=4, seed=3)
    draws = np.vstack(list(bootstrap._draws(truth.groups.max() + 1, 4, 3))).astype(int)
    assert np.bincount(truth.groups).tolist() == [6] * draws.shape[1]
    for draw, weights in enumerate(draws):
        copies = [i for i, photo in enumerate(truth.groups) for _ in range(weights[photo])]
        faces, sizes, found = (
            {str(n): values[truth.names[i]] for n, i in enumerate(copies)}
            for values in (faces_of(truth), sizes_of(truth), detections)
        )
        again = evaluate_on(plain_truth(faces, sizes), found)
        rim = np.concatenate([truth.radius[truth.face_image == i] >= 0.75 for i in copies])
        expected = again.ap, again.tpr_at(k), again.tpr_at(k, True), again.found(k)[rim].mean()
        measures = "ap", "tpr", "continuous_tpr", "from 0.75"
        assert [samples[measure][draw] for measure in measures] == pytest.approx(
            expected, abs=1e-12
        )


def test_intervals_are_seeded(detections, score):
    result = score(detections)
    first, again, other = (result.intervals(resamples=200, seed=seed) for seed in (0, 0, 1))
    assert first == again != other
    assert first["ap"].low < first["ap"].value == pytest.approx(result.ap)
    assert first["ap"].value < first["ap"].high


def test_differences_are_paired(truth, detections, score):
    good, poor = score(detections), score(detect(truth, 1, noise=0.3))
    assert bootstrap.difference(good, good, resamples=50)["ap"] == (0, 0, 0)
    lead = bootstrap.difference(good, poor, resamples=200)["ap"]
    assert lead.excludes_zero and lead.value == pytest.approx(good.ap - poor.ap)
    with pytest.raises(Fddb360Error, match="same images"):
        bootstrap.difference(good, score(detections, split="cv_1"))


def test_lists_ids_and_bytes_score_as_arrays_do(truth, detections, score):
    before = {name: rows.copy() for name, rows in detections.items()}
    expected = points(score(detections))
    assert points(score({n.encode(): rows.tolist() for n, rows in detections.items()})) == expected
    assert points(score(dict(zip(truth.image_ids, detections.values(), strict=True)))) == expected
    assert all(np.array_equal(before[name], detections[name]) for name in before)


@pytest.mark.slow
def test_tensors_that_need_gradients(detections, score):
    torch = pytest.importorskip("torch")
    tensors = {name: torch.tensor(rows, requires_grad=True) for name, rows in detections.items()}
    assert points(score(tensors)) == points(score(detections))
    assert points(score({n: list(rows) for n, rows in tensors.items()})) == points(score(tensors))
    assert score({name: rows.bfloat16() for name, rows in tensors.items()}).ap > 0.3


def test_annotations_are_read_once_and_images_never(detections, score, monkeypatch):
    _remembered.cache_clear()
    monkeypatch.delattr(Store, "checked_file")
    first = score(detections)
    monkeypatch.delattr(Store, "annotations")
    assert score(detections).ap == first.ap


@pytest.mark.slow
def test_the_plot_shows_the_curves(detections, score):
    result = score(detections)
    discrete, continuous, precision = (ax.lines[0] for ax in result.plot().axes)
    assert discrete.get_ydata()[20] == result.tpr_at(20)
    assert continuous.get_ydata()[20] == result.tpr_at(20, continuous=True)
    assert result.plot()._repr_png_().startswith(b"\x89PNG")
    recall, height = precision.get_data()
    assert (np.diff(recall) * height[1:]).sum() == pytest.approx(result.ap, abs=0.002)


def test_the_command_prints_a_table_or_json(demo_dataset, truth, detections, score, capsys):
    command = "evaluate", write("csv", detections, truth), "--dataset", demo_dataset
    result = score(detections)
    assert fddb360(*command) == 0
    assert f"{result.ap:.4f}  [{result.intervals()['ap'].low:.4f}, " in capsys.readouterr().out
    assert fddb360(*command, "--json", "--roc", "my", "--resamples", 0) == 0
    data = json.loads(capsys.readouterr().out)
    counts = len(truth.names), len(truth.faces), sum(map(len, detections.values()))
    assert (data["images"], data["faces"], data["detections"], data["ap"]) == (*counts, result.ap)
    for kind in ("discrete", "continuous"):
        ks = 100, 200, 500, 1000, 2000
        assert data[kind] == {str(k): result.tpr_at(k, kind == "continuous") for k in ks}
    assert len(Path("myDiscROC.txt").read_text().splitlines()) == len(result.curve.thresholds)
    assert "resamples" in refusal(capsys, *command, "--resamples", -1)
    assert ".html" in refusal(capsys, *command, "--report", command[1])
