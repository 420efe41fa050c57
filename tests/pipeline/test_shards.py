"""The pipeline on other recipes and columns, and what FDDB-360's shards hold besides their rows."""

import io
import pickle
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageDraw

from fddb360_datasets.fddb.folds import fold_job
from fddb360_datasets.fddb.source import open_source
from fddb360_datasets.geometry.objects import Frame
from fddb360_datasets.pipeline.shards import Job, make_shard, make_shards, plan_shards
from fddb360_datasets.recipes.recipe import Recipe
from fddb360_datasets.store.reading import open_store
from tests.support import resource_limit, run_after

LIST = "FDDB-fold-01-ellipseList.txt"


@dataclass(frozen=True)
class FirstPhoto(Recipe):
    name = "first"

    def __call__(self, samples, seed):
        return [Frame(samples[0].image.pixels(), samples[0].objects)]


def test_any_recipe_and_columns_go_through_the_pipeline(demo_source):
    def to_rows(group, frames):
        return [{"keys": [sample.key for sample in group], "height": len(frames[0].image)}]

    schema = pa.schema({"keys": pa.list_(pa.string()), "height": pa.int32()})
    with open_source(demo_source, custom=True, folds=[1, 2]) as source:
        shards = plan_shards([source.samples[:2], source.samples[2:3], source.samples[3:]])
        made = make_shards(Job(FirstPhoto(), 0, schema, to_rows), shards, Path("draft"), workers=2)
        heights = {shard.split: pq.read_table("draft")["height"].to_pylist() for shard in made}
    assert heights == {"fold_1": [300], "fold_2": [240, 240]}


def test_a_shard_made_from_a_pickle_is_the_builds_file(demo_source, demo_dataset):
    with open_source(demo_source, custom=True, folds=[3]) as source:
        (shard,) = plan_shards([sample] for sample in source.samples)
        make_shard(*pickle.loads(pickle.dumps((fold_job(0), shard))), file := io.BytesIO())
    assert file.getvalue() == open_store(demo_dataset).checked_file(3).read_bytes()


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
