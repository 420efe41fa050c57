from pathlib import Path

import numpy as np
from PIL import Image, ImageColor

from fddb360_datasets.sheets import drawing
from fddb360_datasets.store.reading import open_store
from tests.support import fddb360, refusal


def test_a_box_is_drawn_where_the_store_has_it(demo_dataset):
    row = next(open_store(demo_dataset).rows([1]))
    assert fddb360("show", row["name"], "--dataset", demo_dataset, "--out", "one.png") == 0
    green = (np.array(Image.open("one.png")) == ImageColor.getrgb(drawing.FACE)).all(axis=2)
    ys, xs = np.nonzero(green)
    size = np.array(row["objects"]["bbox"][0][2:]) * drawing.TILE / row["height"]
    np.testing.assert_allclose([np.ptp(xs), np.ptp(ys)], size, atol=1)


def test_a_photo_shows_its_stages_when_the_source_is_at_hand(demo_dataset, demo_source, capsys):
    args = ["show", "demo/portrait_2.jpg", "--dataset", demo_dataset, "--out"]
    assert fddb360(*args, "views.png") == 0
    assert "Add --source" in capsys.readouterr().out
    assert fddb360(*args, "stages.png", "--source", demo_source) == 0
    rows = [Image.open(f"{name}.png").height // drawing.TILE for name in ("views", "stages")]
    assert rows == [1, 3]


def test_refusals(demo_dataset, capsys):
    args = ["--dataset", demo_dataset]
    assert "nearest is demo/portrait_7." in refusal(capsys, "show", "portrait_7", *args)
    assert ".png" in refusal(capsys, "show", "--out", "notes.txt", *args)
    assert "fddb360 build" in refusal(capsys, "show")
    assert not any(Path().iterdir())


def test_a_sheet_never_replaces_a_source_photo(demo_dataset, demo_source, capsys):
    photo = demo_source / "originalPics/demo/portrait_2.jpg"
    before = photo.read_bytes()
    args = ["show", "--dataset", demo_dataset, "--source", demo_source, "--out", photo]
    assert "would change the input" in refusal(capsys, *args)
    assert photo.read_bytes() == before
