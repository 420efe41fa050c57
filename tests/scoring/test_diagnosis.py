"""Detections that would score wrongly as given are refused, and honest poor ones are not."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets import Fddb360Error, evaluate
from fddb360_datasets.cli.official import main as fddb_evaluate
from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.formats.box_formats import RESIZINGS
from fddb360_datasets.formats.resizing import Resizing, boxes_in_image, parse_resizing
from fddb360_datasets.scoring.dataset import dataset_truth
from fddb360_datasets.scoring.evaluation import evaluate_on
from fddb360_datasets.scoring.truth import plain_truth
from tests.scoring.samples import as_text, detect, faces_of, sizes_of, write
from tests.support import fddb360, refusal


@pytest.fixture(scope="module")
def photos():
    """Made-up faces under the names and sizes of FDDB's first two folds."""
    random = np.random.default_rng(0)
    sizes = {name: (pin.width, pin.height) for name, pin in photo_pins().items() if pin.fold < 3}
    low, high = [0, 0, 0.12, 0.15], [0.7, 0.6, 0.3, 0.4]
    faces = {name: random.uniform(low, high, (2, 4)) * (size * 2) for name, size in sizes.items()}
    return plain_truth(faces, sizes)


@pytest.fixture(scope="module")
def found(photos):
    return detect(photos)


def in_frame(detections, truth, transform):
    """`transform` gives the scale and the offset for an image's width and height."""
    moved = {}
    for name, size in sizes_of(truth).items():
        scale, offset = transform(np.array(size))
        rows = detections[name]
        moved[name] = np.hstack([rows[:, :2] * scale + offset, rows[:, 2:4] * scale, rows[:, 4:]])
    return moved


FRAMES = {
    320: lambda size: (320 / size, 0),
    448: lambda size: (448 / size, 0),
    1024: lambda size: (1024 / size, 0),
    "640x480": lambda size: ([640, 480] / size, 0),
    "long:640": lambda size: (640 / max(size), 0),
    "letterbox:640": lambda size: (640 / max(size), 320 - 320 * size / max(size)),
    "short:800": lambda size: (800 / min(size), 0),
    "scale:2": lambda size: (2, 0),
    "scale:0.5": lambda size: (0.5, 0),
    "pad:512": lambda size: (1, (512 - size) / 2),
    "border:32": lambda size: (1, 32),
}


@pytest.mark.parametrize("frame", FRAMES)
def test_a_frame_is_named_and_then_scored(frame, photos, found):
    resized = in_frame(found, photos, FRAMES[frame])
    for named in (None, "xywh", "cxcywh"):
        with pytest.raises(Fddb360Error, match=f"resized_to={frame!r} to score"):
            evaluate_on(photos, resized, box_format=named)
    again = evaluate_on(photos, resized, resized_to=frame)
    assert again.ap == pytest.approx(evaluate_on(photos, found).ap, abs=0.002)
    assert evaluate_on(photos, resized, box_format="xywh", resized_to="none").ap < again.ap


def test_corners_in_a_frame_and_a_frame_wrongly_named(photos, found):
    resized = in_frame(found, photos, FRAMES["letterbox:640"])
    with pytest.raises(Fddb360Error, match="resized_to='letterbox:640'"):
        evaluate_on(photos, resized, resized_to=640)
    with pytest.raises(Fddb360Error, match="at their own size"):
        evaluate_on(photos, found, resized_to=640)
    for rows in resized.values():
        rows[:, 2:4] += rows[:, :2]
    with pytest.raises(Fddb360Error, match="box_format='xyxy' and resized_to='letterbox:640'"):
        evaluate_on(photos, resized)


@given(
    st.sampled_from(list(RESIZINGS)), st.integers(16, 2000), st.tuples(*[st.integers(9, 999)] * 2)
)
def test_the_whole_picture_comes_back_as_the_image(kind, amount, size):
    frame, sizes = Resizing(kind, (amount, amount)), np.array([size])
    scale, offset = frame.transform(sizes)
    corners = np.hstack([offset, offset + sizes * scale])
    np.testing.assert_allclose(
        boxes_in_image(corners, "xyxy", sizes, frame), [[0, 0, *size]], atol=1e-6
    )
    assert parse_resizing(frame.spelling, "resized_to") == frame


@pytest.mark.parametrize("frame", [0, -640, 2, "big", "pad:3x4", "zoom:2", True, [640]])
def test_a_frame_that_is_none(frame, photos, found):
    with pytest.raises(Fddb360Error, match="resized_to= takes a size"):
        evaluate_on(photos, found, resized_to=frame)


def test_frames_in_fddb_evaluate(photos, found, capsys):
    marked = {name: [[*face, 1] for face in faces] for name, faces in faces_of(photos).items()}
    Path("faces.txt").write_text(as_text(marked))
    Path("found.txt").write_text(as_text(in_frame(found, photos, FRAMES[448])))
    command = ["-a", "faces.txt", "-d", "found.txt"]
    assert fddb_evaluate(command) == 1
    assert "--resized-to 448 " in capsys.readouterr().err
    assert fddb_evaluate([*command, "--resized-to", "448"]) == 0
    assert f"{evaluate_on(photos, found).tpr_at(1000):.4f} discrete" in capsys.readouterr().out


def test_frames_in_the_commands(demo_dataset, truth, detections, score, capsys):
    Path("in").mkdir()
    Path("in/a.txt").write_text(as_text(in_frame(detections, truth, FRAMES[1024])))
    where = "--dataset", demo_dataset, "--resamples", 1
    assert "--resized-to 1024 " in refusal(capsys, "evaluate", "in/a.txt", *where)
    assert "--resized-to 1024 " in refusal(capsys, "leaderboard", "in", *where)
    assert fddb360("evaluate", "in/a.txt", *where, "--json", "--resized-to", 1024) == 0
    ap = json.loads(capsys.readouterr().out)["ap"]
    assert ap == pytest.approx(score(detections).ap, abs=0.002)
    Path("in/a.json").write_text('{"resized_to": 1024}')
    assert fddb360("leaderboard", "in", *where, "--json") == 0
    assert json.loads(capsys.readouterr().out)["entries"][0]["ap"]["value"] == pytest.approx(ap)


@pytest.mark.parametrize(
    "columns, words",
    [
        (lambda x, y, w, h, s: [y, x, h, w, s], "y, x, height, width"),
        (lambda x, y, w, h, s: [y, x + w, y + h, x, s], "top, right, bottom, left"),
        (lambda x, y, w, h, s: [0 * s, x, y, w, h, s], "score seems to be number 6"),
        (lambda x, y, w, h, s: [x, y, w, h, 0 * s, s], "score seems to be number 6"),
        (lambda x, y, w, h, s: [x, y, w, h, x, y, x, y, s], "score seems to be number 9"),
        (lambda x, y, w, h, s: [x, y, w, h, s, s.round()], "keep only the faces"),
    ],
)
def test_other_column_orders(columns, words, photos, found):
    rows = {name: np.column_stack(columns(*its.T)) for name, its in found.items()}
    Path("found.txt").write_text(as_text(rows))
    with pytest.raises(Fddb360Error, match=words):
        evaluate_on(photos, "found.txt")


@pytest.mark.parametrize("order", [list, sorted])
@pytest.mark.parametrize("share", [0.55, 0.96])
def test_a_run_that_died(order, share, photos, found):
    done = order(found)[: int(share * len(found))]
    with pytest.raises(Fddb360Error, match=f"stops after {done[-1]!r}"):
        evaluate_on(photos, write("csv", {name: found[name] for name in done}, photos))


def test_a_run_that_went_on_with_nothing(photos, found):
    names = list(found)
    with pytest.raises(Fddb360Error, match=f"stops after {names[399]!r}"):
        evaluate_on(photos, found | dict.fromkeys(names[400:]))
    with pytest.raises(Fddb360Error, match="no detection for fold 2"):
        evaluate_on(photos, found | dict.fromkeys(np.array(names)[photos.folds == 2]))
    some = [name for place, name in enumerate(names) if place % 3]
    with pytest.raises(Fddb360Error, match="yet leaves out"):
        evaluate_on(photos, {name: found[name] for name in some} | {names[1]: []})


@pytest.mark.parametrize("processes", [2, 8])
def test_the_share_of_one_process(processes, photos, found):
    with pytest.raises(Fddb360Error, match=f"one image in every {processes}"):
        evaluate_on(photos, dict(list(found.items())[1::processes]))


def test_names_that_are_one_image_behind(photos, found):
    names = list(found)
    with pytest.raises(Fddb360Error, match="the image that is listed before it"):
        evaluate_on(photos, dict(zip(names[1:] + names[:1], found.values(), strict=True)))


@pytest.mark.parametrize("scale", [0.85, 1.15])
def test_a_slightly_wrong_scale(scale, photos, found):
    with pytest.raises(Fddb360Error, match=f"scale:{scale}"):
        evaluate_on(photos, {name: rows * [*[scale] * 4, 1] for name, rows in found.items()})


@pytest.mark.parametrize("protocol", ["paper", "tight"])
@pytest.mark.parametrize(
    "shift, scale", [((0, 0.1), (0.6, 0.7)), ((0, 0), (0.5, 0.5)), ((-0.2, 0.2), (1.5, 1.5))]
)
def test_a_box_habit_is_scored_and_named(shift, scale, protocol, demo_dataset, score):
    habit = {}
    for name, boxes in faces_of(dataset_truth(demo_dataset, protocol=protocol)).items():
        centres, sides = boxes[:, :2] + boxes[:, 2:] * np.add(0.5, shift), boxes[:, 2:] * scale
        habit[name] = np.hstack([centres - sides / 2, sides]), np.linspace(1, 0.5, len(boxes))
    note = score(habit, protocol=protocol).notes()[-1]
    assert note.startswith("Poor overlap") and "--fit-boxes" in note and "--unwarp" in note
    assert ("protocol='tight'" in note) == (protocol == "paper")


def test_empty_entries_for_the_other_folds(truth, detections, score):
    empty = dict.fromkeys(np.array(truth.names)[truth.folds > 2], ())
    with pytest.raises(Fddb360Error, match="use split='cv_1'"):
        score(detections | empty)


@pytest.mark.parametrize("split", ["cv_1", "all"])
@pytest.mark.parametrize("last", [8, 10])
def test_advice_never_leads_to_training_folds(split, last, truth, detections, score):
    names = np.array(truth.names)[(truth.folds > 2) & (truth.folds <= last)]
    with pytest.raises(Fddb360Error, match="Run the detector on") as error:
        score({name: detections[name] for name in names}, split=split)
    assert "split=" not in str(error.value)


def test_one_score_is_explained(photos, found):
    flat = {name: rows * [1, 1, 1, 1, 0] for name, rows in found.items()}
    result = evaluate_on(photos, flat)
    assert result.tpr_at() == 0 < result.ap
    assert "have the same score" in str(result)
    assert evaluate_on(photos, found).notes() == []


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("share", [0.01, 0.1, 0.4])
def test_a_strict_detector_is_scored(seed, share, photos, found):
    keep = np.random.default_rng(seed).random(len(found)) < share
    few = {name: rows[:1] for (name, rows), kept in zip(found.items(), keep, strict=True) if kept}
    listed = evaluate_on(photos, dict.fromkeys(found) | few)
    assert evaluate_on(photos, write("csv", few, photos)).ap == listed.ap > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "order, first, words",
    [
        (sorted, 0, "from 0 along a sorted list"),
        (sorted, 13836, "from 13836 along a sorted list"),
        (list, 1, "from 1 along the images in their own order"),
    ],
)
def test_ids_counted_along_a_list(order, first, words, real_dataset):
    found = detect(dataset_truth(real_dataset, "fold_9"))
    by_id = {n: found[name] for n, name in enumerate(order(found), first)}
    with pytest.raises(Fddb360Error, match=words):
        evaluate(by_id, real_dataset, "fold_9")


def test_boxes_on_the_wrong_images_are_no_better_than_chance(photos, found):
    names = np.random.default_rng(0).permutation(photos.names)
    result = evaluate_on(photos, dict(zip(names, found.values(), strict=True)))
    assert "No better than chance" in str(result)


@pytest.mark.slow
def test_no_entry_of_the_leaderboard_is_refused_however_strict(real_dataset):
    files = sorted(Path(__file__).parents[2].glob("docs/leaderboard/cv_1/*.txt"))
    assert files
    for file in files:
        result = evaluate(file, real_dataset)
        assert not re.search("chance|same score", "".join(result.notes()))
        found, names = result.detections, np.array(result.truth.names)
        for most in (20, 300):
            best = np.argsort(-found.scores)[:most]
            rows = zip(
                names[found.image[best]], found.shapes[best], found.scores[best], strict=True
            )
            strict = [{"image_id": name, "bbox": box, "score": score} for name, box, score in rows]
            assert evaluate(strict, real_dataset, "cv_1").ap <= result.ap
