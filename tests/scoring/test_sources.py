"""Ordinary ways to save or hold detections give the score of the clean ones."""

import gzip
import json
import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fddb360_datasets import Fddb360Error
from fddb360_datasets.cli.official import main as fddb_evaluate
from fddb360_datasets.scoring.evaluation import evaluate_on
from fddb360_datasets.scoring.submission import Description
from fddb360_datasets.scoring.truth import plain_truth
from fddb360_datasets.scoring.writing import write_submission
from tests.scoring.samples import FORMATS, as_text, files_of, points, write

COLUMNS = ["name", "x", "y", "w", "h", "score"]


@pytest.fixture
def same(detections, score):
    return lambda source: points(score(source)) == points(score(detections))


@pytest.fixture
def table(detections):
    rows = [[name, *row] for name, rows in detections.items() for row in rows]
    return pd.DataFrame(rows, columns=COLUMNS)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("encoding, end", [("utf-16", ""), ("utf-16-be", ""), ("utf-8", "\x1a")])
def test_as_windows_saves_them(kind, encoding, end, truth, detections, same):
    path = write(kind, detections, truth)
    for file in files_of(path):
        file.write_text(file.read_text() + end, encoding, newline="\r\n")
    assert same(path)


@pytest.mark.parametrize("more", [[0], [11, 12, 13, 14, 15, 16, 17, 18, 19, 20]])
def test_numbers_after_the_score_are_skipped(more, truth, detections, same):
    longer = {name: [[*row, *more] for row in rows] for name, rows in detections.items()}
    assert same(write("text", longer, truth))


@pytest.mark.parametrize("before", ["sep=;\n", "Scores of run 3\n\n"])
@pytest.mark.parametrize("separator", ";,\t")
def test_decimal_commas_under_a_first_line(before, separator, table, same):
    Path("found.csv").write_text(before + table.to_csv(sep=separator, decimal=",", index=False))
    assert same("found.csv")


def test_csv_is_read_alike_in_batches_of_plain_and_of_other_rows(table, same, score, monkeypatch):
    monkeypatch.setattr("fddb360_datasets.formats.detections.tables._LINES_A_BATCH", 7)
    lines = table.assign(note="plain").to_csv(sep=";", index=False).splitlines()
    lines[40] = lines[40].replace("plain", '"' + "long\n" * 9 + '"')
    lines[20:20] = [lines[0], ";;;", " "]
    Path("found.csv").write_text("\n".join(lines))
    assert same("found.csv")
    Path("found.csv").write_text("\n".join([*lines[:15], lines[15].replace(".", ",")]))
    with pytest.raises(Fddb360Error, match=r"found\.csv:16: a number has a comma"):
        score("found.csv")


def test_other_headers(table, truth, same):
    name, x, y, w, h, score = (table[column] for column in COLUMNS)
    ids = name.map(dict(zip(truth.names, truth.image_ids, strict=True)))
    for columns in (
        {"filename": name, "left": x, "top": y, "width": w, "height": h, "confidence": score},
        {
            "image_id": ids,
            "x_center": x + w / 2,
            "y_center": y + h / 2,
            "w": w,
            "h": h,
            "conf": score,
        },
        {"file": name, "width": 9, "height": 9, "xmin": x, "ymin": y, "xmax": x + w, "ymax": y + h},
    ):
        frame = pd.DataFrame(columns if "file" not in columns else {**columns, "Score": score})
        frame.to_csv("found.csv")
        assert same("found.csv") and same(frame)


def test_empty_cells_name_an_image_with_no_detection(table, truth, score):
    table = table[table["name"] != truth.names[0]]
    table = pd.concat([table, pd.DataFrame({"name": truth.names[:1]})])
    table.to_csv("found.csv", index=False)
    for source in (table, "found.csv"):
        data = score(source).to_dict()
        assert (data["images_left_out"], data["detections"]) == (0, len(table) - 1)


def test_coco_results_in_other_forms(truth, detections, same):
    entries = json.loads(write("coco", detections, truth).read_text())
    Path("lines.txt").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    Path("ids.json").write_text(json.dumps([e | {"image_id": str(e["image_id"])} for e in entries]))
    arrays = [
        e | {"bbox": np.array(e["bbox"]), "image_id": np.int32(e["image_id"])} for e in entries
    ]
    assert all(map(same, ["lines.txt", "ids.json", entries, arrays, pd.DataFrame(entries)]))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("kind", ["text", "coco", "csv"])
def test_a_pipe(kind, truth, detections, same):
    os.mkfifo("pipe")
    data = write(kind, detections, truth).read_bytes()
    threading.Thread(target=Path("pipe").resolve().write_bytes, args=[data], daemon=True).start()
    assert same("pipe")


def test_a_file_for_each_image_as_wider_has_them(detections, same):
    for name, rows in detections.items():
        (file := Path("wider", f"{name}.txt")).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(as_text({file.stem: rows}))
    assert same("wider")


@pytest.mark.parametrize(
    "name, save, words",
    [
        ("a.txt.gz", lambda path, _: Path(path).write_bytes(gzip.compress(b"a\n0\n")), "gzip"),
        ("a.npz", lambda path, _: np.savez(path, np.ones(5)), "zip archive"),
        ("a.parquet", lambda path, table: table.to_parquet(path), "Parquet"),
    ],
)
def test_other_files_are_not_blamed_on_their_encoding(name, save, words, table, score):
    save(name, table)
    with pytest.raises(Fddb360Error, match=f"{name}: this is a {words}"):
        score(name)


@pytest.mark.slow
def test_what_detectors_return(truth, detections, same):
    torch = pytest.importorskip("torch")
    assert same({name: (rows[:, :4], rows[:, 4]) for name, rows in detections.items()})
    outputs = {}
    for image_id, rows in zip(truth.image_ids, map(torch.tensor, detections.values()), strict=True):
        boxes = torch.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]])
        outputs[torch.tensor([image_id])] = {"boxes": boxes, "scores": rows[:, 4]}
    assert same(outputs)


def test_a_table_can_be_submitted(table, same):
    table = table.assign(x2=table["x"] + table["w"], y2=table["y"] + table["h"])
    corners = table.rename(columns={"x": "x1", "y": "y1"}).drop(columns=["w", "h"])
    write_submission("a.txt", corners[::-1], Description("mine"))
    assert same("a.txt")


@pytest.mark.parametrize("name", ["[draft] a", "2019 07 04", "{a}", "007"])
def test_odd_names_read_back(name):
    write_submission("a.txt", {f"{name}": [[1, 1, 9, 9, 0.5]]}, Description("mine"))
    assert evaluate_on(plain_truth({name: [[1, 1, 9, 9]]}, {name: (20, 20)}), "a.txt").ap == 1


def test_the_official_defaults():
    Image.new("RGB", (20, 10)).save("a.ppm")
    Path("faces.txt").write_text(as_text({"a": [[0, 0, 19, 9, 1]]}))
    Path("found.txt").write_text(as_text({"a": [[0, 0, 19, 99, 0.5]]}))
    assert fddb_evaluate(["-a", "faces.txt", "-d", "found.txt", "-i", "./", "-s"]) == 0
    assert Path("tempContROC.txt").read_text() == "1 0\n"
