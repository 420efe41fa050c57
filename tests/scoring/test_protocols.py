"""The tight protocol, radius bands, and COCO's metrics on FDDB-360."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from fddb360_datasets import (
    Fddb360Error,
    describe,
    difference,
    export,
    open_store,
    write_submission,
)
from tests.scoring.oracle import pycocotools_metrics
from tests.scoring.samples import write


def test_tight_boxes_bound_the_outlines_and_cut_faces_count_neither_way(demo_dataset, score):
    found, cut = {}, 0
    for row in open_store(demo_dataset).rows("all"):
        outlines = [np.reshape(outline, (-1, 2)) for outline in row["objects"]["outline"]]
        found[row["name"]] = [[*each.min(axis=0), *np.ptp(each, axis=0), 1] for each in outlines]
        found[row["name"]] += [[*box, 2] for box in row["cut_faces"]["bbox"]]
        cut += len(row["cut_faces"]["bbox"])
    tight, paper = score(found, protocol="tight"), score(found)
    assert tight.tpr_at(0, continuous=True) == 1 and len(tight.ignored) == cut > 0
    assert paper.tpr_at(0) == 0 and paper.tpr_at(continuous=True) < 0.99
    assert [each.to_dict()["protocol"] for each in (tight, paper)] == ["tight", "paper"]
    with pytest.raises(Fddb360Error, match="one protocol"):
        difference(tight, paper)
    with pytest.raises(Fddb360Error, match="takes paper or tight"):
        score(found, protocol="rotated")


@pytest.mark.parametrize("fitted, other", [(None, "tight"), ("tight", "paper")])
def test_a_fit_for_another_protocol_is_noted(fitted, other, demo_dataset, detections, score):
    about = replace(describe("m", demo_dataset, "cv_1"), fitted_folds=[3], fitted_protocol=fitted)
    write_submission("m.txt", detections, about)
    assert "fitted for" in str(score("m.txt", protocol=other))
    assert "fitted for" not in str(score("m.txt", protocol=fitted))


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["paper", "tight"])
def test_coco_metrics_equal_pycocotools_on_the_export(
    protocol, demo_dataset, truth, detections, score
):
    export("coco", "out", demo_dataset, split="all", protocol=protocol)
    (labels,) = [p for p in Path("out").rglob("*.json") if "iscrowd" in p.read_text()]
    expected = pycocotools_metrics(labels, write("coco", detections, truth))
    for kind in ("text", "csv"):
        metrics = score(write(kind, detections, truth), protocol=protocol).coco()
        assert list(metrics.values()) == pytest.approx(expected, abs=1e-6)


def test_radius_bands_of_ones_own(truth, detections, score):
    result = score(detections, radius_bands=[0.2, 0.4, 0.6])
    bands, intervals = result.recall_by_radius(20), result.intervals(20, resamples=5)
    assert [band.label for band in bands] == ["under 0.2", "0.2 to 0.4", "0.4 to 0.6", "from 0.6"]
    assert bands[3].recall == result.found(20)[truth.radius >= 0.6].mean()
    assert intervals["from 0.6"].value == bands[3].recall


@pytest.mark.parametrize("edges", [[0.7, 0.3], [50, 75], [], "abc", [np.nan], 0.5])
def test_bad_radius_bands(edges, detections, score):
    with pytest.raises(Fddb360Error, match="rising edges"):
        score(detections, radius_bands=edges)


@pytest.mark.parametrize("kind", ["roc", "continuous", "pr", "radius"])
def test_results_share_the_callers_axes(kind, detections, score):
    figure = Figure()
    for split in ("cv_1", "cv_2"):
        assert score(detections, split=split).plot(kind, ax=figure.gca(), label=split) is figure
    assert [text.get_text() for text in figure.gca().get_legend().get_texts()] == ["cv_1", "cv_2"]
    assert len({line.get_color() for line in figure.gca().lines}) == 2
