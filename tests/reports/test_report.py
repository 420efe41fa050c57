import numpy as np
import pytest

from fddb360_datasets import evaluate
from fddb360_datasets.reports.figures import missed_centres
from fddb360_datasets.reports.report import write_report
from fddb360_datasets.scoring.evaluation import evaluate_on
from fddb360_datasets.scoring.truth import plain_truth
from tests.scoring.samples import detect, faces_of, write
from tests.support import fddb360


@pytest.mark.slow
def test_the_page_is_whole_and_self_contained(demo_dataset, truth, read_page):
    detections = detect(truth, noise=0.2)
    path = write("text", detections, truth)
    assert fddb360("evaluate", path, "--dataset", demo_dataset, "--report", "r.html") == 0
    page, result = read_page("r.html"), evaluate(detections, demo_dataset)
    assert all(address.startswith("data:image/") for address in page.addresses())
    assert len(page.all("img")) == 7
    for words in (truth.title, f"{result.ap:.4f}", f"{result.tpr_at():.4f}", "Do not compare"):
        assert words in page.text

    errors = dict.fromkeys(truth.names, 0)
    faces, found = result.face_matches(), result.detection_matches()
    false = ~found["outcome"].isin(["true positive", "below threshold"])
    for name in [*faces[~faces["found"]]["name"], *found[false]["name"]]:
        errors[name] += 1
    shown = [svg["aria-label"] for svg in page.all("svg")]
    assert errors[shown[0]] == max(errors.values())
    wrong = [rect for rect in page.all("rect") if rect["class"] in ("missed", "false")]
    assert len(wrong) == sum(errors[name] for name in shown)


@pytest.mark.slow
def test_the_title_stays_text(demo_dataset, truth, read_page):
    title = "</title><script>alert(1)</script>"
    write_report(evaluate(detect(truth), demo_dataset, "fold_1"), "r.html", title + "\udc80")
    page = read_page("r.html")
    assert title in page.text and not page.all("script")


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize(
    "rows, box_format, words",
    [
        (lambda faces: [], None, "No score threshold"),
        (lambda faces: [[*face, 1] for face in faces], None, "No image has a miss"),
        (lambda faces: [[30, 20, 1.5, 60, 60, 1]], "ellipse", "1 false"),
    ],
)
@pytest.mark.slow
def test_unusual_results(rows, box_format, words, demo_dataset, truth, read_page):
    found = {name: rows(faces) for name, faces in faces_of(truth).items()}
    write_report(evaluate(found, demo_dataset, "cv_1", box_format=box_format), "r.html")
    assert words in read_page("r.html").text


def test_missed_centres_stay_on_the_disc(truth):
    faces = np.array([[0.2, 0.4, 0.1, 0.2], [0.9, 0, 0.1, 0.1]]) * truth.sizes[0, 0]
    name = truth.names[0]
    two = plain_truth({name: faces}, {name: truth.sizes[0]}, radius={name: [0.5, 1.27]})
    centres = missed_centres(evaluate_on(two, {name: ()}))
    np.testing.assert_allclose(centres, [[-0.5, 0], [0.5**0.5, -(0.5**0.5)]], atol=1e-12)
