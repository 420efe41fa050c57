"""The table of detection files in docs/scoring.md, in each format."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from fddb360_datasets import Fddb360Error, evaluate
from fddb360_datasets.scoring.dataset import dataset_truth
from tests.scoring.oracle import assert_same_curve, plain_curve
from tests.scoring.samples import FORMATS, as_text, faces_of, files_of, points, sizes_of, write
from tests.support import fddb360

each_format = pytest.mark.parametrize("kind", FORMATS)
SAVED_AS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t") if " " in text else text.replace(",", "\t"),
    "trailing spaces": lambda text: text.replace("\n", " \t \n"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n"),
    "no last newline": str.rstrip,
    "exponents": lambda text: re.sub(r"\d+\.\d+", lambda n: f"{float(n[0]):.17E}", text),
}
SPELLED = {
    "jpg": lambda name: name + ".jpg",
    "backslashes": lambda name: name.replace("/", "\\"),
    "export": lambda name: name.replace("/", "_") + ".JPG",
}


def message_of(score, path, **options):
    with pytest.raises(Fddb360Error) as error:
        score(path, **options)
    return str(error.value)


def line_named_in(message):
    file, number = re.match(r"(.*?):(\d+)", message).groups()
    return Path(file).read_text().splitlines()[int(number) - 1]


def in_folds(detections, truth, folds):
    return {n: detections[n] for n, f in zip(truth.names, truth.folds, strict=True) if f in folds}


@each_format
@pytest.mark.parametrize("how", SAVED_AS)
def test_same_score_however_saved(kind, how, truth, detections, score):
    path = write(kind, detections, truth)
    for file in files_of(path):
        file.write_bytes(SAVED_AS[how](file.read_text()).encode())
    assert points(score(path)) == points(score(detections))


@each_format
@pytest.mark.parametrize("how", SPELLED)
def test_same_score_in_any_order_and_spelling(kind, how, truth, detections, score):
    backwards = {name: rows[::-1] for name, rows in reversed(detections.items())}
    assert points(score(write(kind, backwards, truth, SPELLED[how]))) == points(score(detections))


def test_rows_of_one_image_may_spell_it_differently(truth, detections, score):
    path, name = write("csv", detections, truth), truth.names[0]
    clean = path.read_text()
    path.write_text(clean.replace(name, name + ".jpg", 1))
    assert points(score(path)) == points(score(detections))
    path.write_text(clean.replace(name, "other run/" + name, 1))
    assert "listed twice" in message_of(score, path)


def test_names_may_be_whole_paths(truth, detections, score):
    path = write("csv", detections, truth, lambda name: f"C:\\my data\\{SPELLED['export'](name)}")
    assert points(score(path)) == points(score(detections))


@pytest.mark.parametrize("kind", ["csv", "coco"])
def test_the_format_is_known_without_its_suffix(kind, truth, detections, score):
    path = write(kind, detections, truth).rename("found.txt")
    assert points(score(path)) == points(score(detections))


@each_format
@pytest.mark.slow
def test_odd_numbers_are_scored_by_the_rules(kind, truth, detections, score):
    for n, rows in enumerate(detections.values()):
        rows[0, :4] += [-60, -60, 70, 400] if n % 3 == 0 else 0
        rows[:, 4] = np.resize([-7.5, 1e300, 1e-300, 0, 0], n + len(rows))[n:]
    plain = plain_curve(faces_of(truth), sizes_of(truth), detections)
    assert_same_curve(score(write(kind, detections, truth)).curve, plain)


@pytest.mark.parametrize(
    "header, row",
    [
        ("name;x;y;w;h;score", "{0};{1};{2};{3};{4};{5}"),
        ("Score,H,W,Y,X,NAME", "{5},{4},{3},{2},{1},{0}"),
        (",name,note,x,y,w,h,score,", '7,"{0}","a,\nb",{1},{2},{3},{4},{5},\n,,,,'),
        ("\tname\tx\ty\tw\th\tscore", "7\t{0}\t{1}\t{2}\t{3}\t{4}\t{5}"),
        ('"name", "x", "y", "w", "h", "score"', '{0} , "{1}", {2}, {3}, {4}, {5}'),
    ],
)
def test_csv_dialects(header, row, detections, score):
    lines = [row.format(name, *numbers) for name, rows in detections.items() for numbers in rows]
    Path("found.csv").write_text("\n".join([header, *lines]))
    assert points(score("found.csv")) == points(score(detections))


@pytest.mark.parametrize(
    "content, words",
    [
        ("name;x;y;w;h;score\na;1,500;2;3;4;0.9", "found.csv:2: a number has a comma"),
        ("name,x,y,w,h,score\na,1,5,2,3,4,1", "found.csv:2: found 7 fields"),
        ("name,x,y,w,h,score\na,1_0,2,3,4,1", "'1_0', is not a number"),
        ("name,x,y,w,h,score,class\na,1,2,3,0.9,0", "found 6 fields under a header of 7"),
        ("name,x,y,w,h,score,x\n", "column x twice"),
        ("a,1,2,3,4,1", "must be a header"),
        ("name,x,y,w,h\na,1,2,3,4", "lacks score"),
        ('name,x,y,w,h,score,note\na,1,2,3,4,1,"open\nb,1,2,3,4,1,', "found.csv:2: not valid CSV"),
    ],
)
def test_csv_mistakes(content, words, score):
    Path("found.csv").write_text(content)
    assert words in message_of(score, "found.csv")


@each_format
def test_images_left_out_are_counted(kind, truth, detections, score):
    fewer = {name: rows for name, rows in detections.items() if name not in truth.names[:2]}
    result = score(write(kind, fewer, truth))
    assert points(result) == points(score({**dict.fromkeys(truth.names, ()), **fewer}))
    assert result.to_dict()["images_left_out"] == 2
    assert "having no detection: 2" in str(result)


@each_format
def test_other_folds_are_left_out_and_counted(kind, truth, detections, score):
    inside = in_folds(detections, truth, (3, 4))
    result = score(write(kind, detections, truth), split="cv_2")
    assert points(result) == points(score(inside, split="cv_2"))
    assert f"outside the split, left out: {len(detections) - len(inside)}" in str(result)


@each_format
@pytest.mark.parametrize(
    "folds, asked, fits",
    [((3, 4), "all", "cv_2"), ((9,), "cv_5", "fold_9"), ((5, 6), "cv_1", "cv_3")],
)
def test_a_missing_fold_names_the_split(kind, folds, asked, fits, truth, detections, score):
    path = write(kind, in_folds(detections, truth, folds), truth)
    assert f"use split={fits!r}." in message_of(score, path, split=asked)


@each_format
@pytest.mark.parametrize(
    "misspell, words",
    [
        (lambda name: name + "x", "the nearest name is {!r}"),
        (lambda name: name.split("/")[-1], "give the whole name"),
        (lambda name: name.split("_fisheye")[0], "use fddb-evaluate"),
    ],
)
def test_unknown_names(kind, misspell, words, truth, detections, score):
    name = truth.names[20]
    path = write(kind, detections, truth, lambda n: misspell(n) if n == name else n)
    message = message_of(score, path)
    assert words.format(name) in message
    place = message.split(": ")[0] if kind == "yolo" else line_named_in(message).replace("/", "_")
    assert misspell(name).replace("/", "_") in place


@pytest.mark.parametrize("spell", [str, SPELLED["jpg"]])
def test_an_image_listed_twice(spell, truth, detections, score):
    text = as_text(detections)
    Path("found.txt").write_text(text + as_text({spell(truth.names[0]): []}))
    message = message_of(score, "found.txt")
    assert message.startswith(f"found.txt:{len(text.splitlines()) + 1}: ") and "twice" in message


def test_an_image_in_two_fold_files(truth, detections, score):
    first, second, *_ = files_of(write("folds", detections, truth))
    second.write_text(first.read_text() + second.read_text())
    message = message_of(score, "folds")
    assert message.startswith(f"{second}:1: ") and f"first at {first}:1" in message


@each_format
@pytest.mark.parametrize(
    "column, value, words",
    [(0, np.nan, "finite"), (4, np.inf, "finite"), (2, -5, "negative"), (3, -0.5, "negative")],
)
def test_bad_numbers_are_placed(kind, column, value, words, truth, detections, score):
    row = detections[truth.names[30]][-1]
    row[4 if column != 4 else 2], row[column] = 4321, value
    message = message_of(score, write(kind, detections, truth))
    marker = "inf" if column == 4 else "4321"
    assert words in message and marker in line_named_in(message).lower()


@each_format
@pytest.mark.parametrize("everywhere", [False, True])
def test_a_missing_score(kind, everywhere, truth, detections, score):
    for name in truth.names if everywhere else truth.names[30:31]:
        detections[name][0 if everywhere else -1 :, 4] = 4321
    path = write(kind, detections, truth)
    for file in files_of(path):
        file.write_text(re.sub(r'(, "score":)?[ ,]4321.0', "", file.read_text()))
    message = message_of(score, path)
    assert "score" in message and "missing" in message and line_named_in(message)


def in_format(rows, box_format, side):
    x, y, w, h, scores = rows.T
    layouts = {
        "xywh": [x, y, w, h],
        "xyxy": [x, y, x + w, y + h],
        "cxcywh": [x + w / 2, y + h / 2, w, h],
    }
    boxes = np.transpose(layouts[box_format.removesuffix("_norm")])
    return np.column_stack([boxes / (side if box_format.endswith("_norm") else 1), scores])


@pytest.mark.parametrize("kind", [*FORMATS, "arrays"])
@pytest.mark.parametrize("layout", ["xywh", "xyxy", "cxcywh"])
@pytest.mark.parametrize("scale", ["", "_norm"])
def test_other_box_formats_are_noticed_and_obeyed(kind, layout, scale, truth, detections, score):
    given, usual = layout + scale, "cxcywh_norm" if kind == "yolo" else "xywh"
    other = {n: in_format(rows, given, sizes_of(truth)[n][0]) for n, rows in detections.items()}
    source = other if kind == "arrays" else write(kind, other, truth, raw=True)
    assert points(score(source, box_format=given)) == points(score(detections))
    if given != usual:
        assert f"Pass box_format={given!r} " in message_of(score, source)
        assert score(source, box_format=usual).ap < score(detections).ap


@pytest.mark.parametrize("kind, usual", [("text", "xywh"), ("yolo", "cxcywh_norm")])
def test_a_score_before_the_box(kind, usual, truth, detections, score):
    sides = sizes_of(truth)
    rolled = {
        n: np.roll(in_format(r, usual, sides[n][0]), 1, axis=1) for n, r in detections.items()
    }
    assert "before the box" in message_of(score, write(kind, rolled, truth, raw=True))


def test_corners_are_noticed_even_if_they_find_no_face(truth, score):
    random, side = np.random.default_rng(0), truth.sizes[:, None]
    starts = random.uniform(0.4, 0.9, (len(truth.names), 5, 2)) * side
    rows = np.concatenate([starts, starts + 4, random.random((len(starts), 5, 1))], axis=2)
    assert "box_format='xyxy'" in message_of(score, dict(zip(truth.names, rows, strict=True)))


@pytest.mark.parametrize(
    "boxes",
    [
        lambda random: [[0, 0, 1, 1]],
        lambda random: [[0.25, 0.25, 0.5, 0.5]],
        lambda random: [[0.2, 0.1, 0.7, 0.8]],
        lambda random: [[0, 0, 0.02, 0.02]],
        lambda random: np.zeros((9, 4)),
        lambda random: random.random((9, 4)),
        lambda random: random.random((9, 4)) * [1, 1, 0.005, 0.005],
        lambda random: random.random((9, 4)) * 3 - [1, 1, 0, 0],
    ],
)
@pytest.mark.slow
def test_poor_detectors_are_not_taken_for_other_formats(boxes, real_dataset):
    random, truth = np.random.default_rng(0), dataset_truth(real_dataset, "fold_1")
    found = {n: np.multiply(boxes(random), size[0]) for n, size in sizes_of(truth).items()}
    found = {n: np.column_stack([rows, random.random(len(rows))]) for n, rows in found.items()}
    assert evaluate(found, real_dataset, "fold_1").ap < 0.2


@pytest.mark.parametrize(
    "export, file", [("fddb", "annotations.txt"), ("coco", "all/**/*.json"), ("yolo", "labels")]
)
@pytest.mark.slow
def test_annotations_in_place_of_detections(export, file, demo_dataset, score):
    assert fddb360("export", "--format", export, "--out", "out", "--dataset", demo_dataset) == 0
    assert "annotation" in message_of(score, next(Path("out").rglob(file))).split(": ", 1)[1]


def test_the_true_faces_can_be_scored_on_purpose(truth, score):
    faces = {n: np.column_stack([f, np.ones(len(f))]) for n, f in faces_of(truth).items()}
    result = score(write("text", faces, truth))
    assert (result.ap, result.tpr_at(0, continuous=True)) == (pytest.approx(1), pytest.approx(1))


def test_curve_files_in_place_of_detections(detections, score):
    for path in score(detections).write_roc("old"):
        assert "curve file" in message_of(score, path)


def test_ellipses_need_their_flag(truth, score):
    ellipses = {name: [[40, 30, 1.5, 60, 50, 0.5]] for name in truth.names}
    path = write("text", ellipses, truth)
    assert "box_format='ellipse'" in message_of(score, path)
    plain = plain_curve(faces_of(truth), sizes_of(truth), ellipses)
    assert_same_curve(score(path, box_format="ellipse").curve, plain)


@pytest.mark.parametrize(
    "kind, old, new", [("coco", '"category_id": 1', '"category_id": 2'), ("yolo", "0 ", "3 ")]
)
def test_other_classes_are_refused(kind, old, new, truth, detections, score):
    path = write(kind, detections, truth)
    file = files_of(path)[-1]
    file.write_text(file.read_text().replace(old, new, 1))
    assert "keep only the faces" in message_of(score, path)


@pytest.mark.parametrize("indent", [None, 2])
def test_coco_is_read_across_chunks(indent, truth, detections, score, monkeypatch):
    monkeypatch.setattr("fddb360_datasets.formats.text._CHUNK_CHARACTERS", 100)
    path = write("coco", detections, truth)
    entries = [{"mask": {"counts": "}],{"}, **entry} for entry in json.loads(path.read_text())]
    path.write_text(json.dumps(entries, indent=indent))
    assert points(score(path)) == points(score(detections))
    path.write_text(path.read_text()[:-1])
    assert "the end of the file" in message_of(score, path)
    entries[-1]["image_id"] = 10**6
    path.write_text(text := json.dumps(entries, indent=indent))
    line = text.count("\n", 0, text.rindex('"mask"')) or 1
    assert message_of(score, path).startswith(f"{path}:{line} (entry {len(entries)}): unknown")


def test_tfds_s_boxes_are_named_and_then_score_the_same(truth, detections, score):
    relative = {}
    for (name, rows), side in zip(detections.items(), truth.sizes[:, 0], strict=True):
        x, y, w, h, scores = rows.T
        relative[name] = np.column_stack([np.array([y, x, y + h, x + w]).T / side, scores])
    assert "box_format='yxyx_norm'" in message_of(score, relative)
    assert score(relative, box_format="yxyx_norm").ap == pytest.approx(score(detections).ap, 0.02)


def test_ids_counted_from_one_are_refused(truth, detections, score):
    shifted = dict(zip(range(1, len(detections)), detections.values(), strict=False))
    assert "count from 1" in message_of(score, shifted)


def test_a_csv_with_two_classes_is_refused(truth, detections, score):
    path = write("csv", detections, truth)
    text = path.read_text().replace("\n", ",face\n").replace("score,face", "score,Class")
    path.write_text(text)
    assert points(score(path)) == points(score(detections))
    path.write_text(text.removesuffix("face\n") + "person")
    assert "keep only the faces" in message_of(score, path)


def test_angles_in_degrees_are_refused(truth, score):
    path = write("text", {name: [[40, 30, 90, 60, 50, 0.5]] for name in truth.names}, truth)
    assert "radians" in message_of(score, path, box_format="ellipse")


def test_repeated_rows_are_counted(detections, score):
    twice = {name: np.vstack([rows, rows[:1]]) for name, rows in detections.items()}
    assert score(detections).notes() == []
    assert score(twice).notes()[0].endswith("scored too: 120")


def test_a_fold_in_two_files_is_read_whole(truth, detections, score):
    name = truth.names[0]
    path = write("folds", {n: rows for n, rows in detections.items() if n != name}, truth)
    (path / "fold-01-out-rank1.txt").write_text(as_text({name: detections[name]}))
    assert points(score(path)) == points(score(detections))
