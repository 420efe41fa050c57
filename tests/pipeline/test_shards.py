"""What FDDB-360's shards hold besides their rows, and what they take to make."""

import io
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from fddb360_datasets.store.reading import open_store
from tests.support import resource_limit, run_after

LIST = "FDDB-fold-01-ellipseList.txt"


@pytest.mark.slow
def test_the_plain_parquet_builder_gives_images(demo_dataset):
    import datasets

    files = str(open_store(demo_dataset).checked_file(1))
    row = datasets.load_dataset("parquet", data_files=files, split="train")[0]
    assert row["image"].size == (row["width"], row["height"])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_fifty_megapixels_build_in_a_gigabyte_with_their_boxes_on_their_faces(monkeypatch):
    photo = Image.new("RGB", (8160, 6120), "navy")
    ImageDraw.Draw(photo).ellipse([3400, 1600, 4600, 3400], "white")
    photo.save("a.jpg")
    Path(LIST).write_text("a\n1\n900 600 1.5708 4000 2500 1\n")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each of its threads reserves memory
    args = ["build", "--custom", "--source", ".", "--out", "out", "--workers", 1]
    done = run_after(resource_limit("RLIMIT_DATA", 2**30), *args)
    assert done.returncode == 0, done.stderr
    row = list(open_store("out").rows([1]))[2]
    white = Image.open(io.BytesIO(row["image"])).getchannel("R").point(lambda red: red > 127)
    outline = np.reshape(row["objects"]["outline"], (-1, 2))
    np.testing.assert_allclose(white.getbbox(), [*outline.min(0), *outline.max(0)], atol=6)
