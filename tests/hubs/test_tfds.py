import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fddb360_datasets import Fddb360Error
from fddb360_datasets.store.reading import dataset_folder, open_store
from fddb360_datasets.store.splits import CONFIGS

tfds = pytest.importorskip("tensorflow_datasets")
pytest.importorskip("tensorflow")

pytestmark = pytest.mark.slow

RAW = {"image": tfds.decode.SkipDecoding()}


@pytest.fixture(autouse=True)
def no_bucket(monkeypatch):
    monkeypatch.setattr(
        tfds.core.utils.gcs_utils, "gcs_path", lambda *_: pytest.fail("asked TFDS's public bucket")
    )


def triples(examples):
    """As the `stored` fixture gives them, but sorted, because TFDS shuffles."""
    return sorted(
        (e["name"].decode(), bytes(e["image"]), np.asarray(e["objects"]["bbox_xywh"]).tolist())
        for e in examples
    )


def load(name, split, **options):
    dataset = tfds.load(name, split=split, data_dir="tfds", decoders=RAW, **options)
    return triples(tfds.as_numpy(dataset))


def data_source(name, split, **options):
    return triples(tfds.data_source(name, split=split, data_dir="tfds", decoders=RAW, **options))


@pytest.mark.parametrize("first_format", [None, "array_record"])
@pytest.mark.parametrize("name", ["fddb360/cv_1", "fddb360/cv_1:1.0.0"])
def test_load_and_data_source_share_a_folder(local, stored, name, first_format):
    readers = [data_source, load] if first_format == "array_record" else [load, data_source]
    options = {"builder_kwargs": {"file_format": first_format}}
    for read in readers * 2:
        assert read(name, "test", **options) == sorted(stored(1, 2))
    assert data_source(name, "train") == sorted(stored(*range(3, 11)))


def test_one_builder_serves_both_formats(local, stored):
    builder = tfds.builder("fddb360", data_dir="tfds")
    builder.download_and_prepare()
    source = builder.as_data_source("fold_1", decoders=RAW)
    dataset = builder.as_dataset("fold_1", decoders=RAW)
    assert triples(pickle.loads(pickle.dumps(source))) == sorted(stored(1))
    assert triples(tfds.as_numpy(dataset)) == sorted(stored(1))


def test_split_arithmetic(local, stored):
    assert data_source("fddb360", "fold_1+fold_3[:100%]") == sorted(stored(1, 3))
    halves = [data_source("fddb360", half) for half in tfds.even_splits("fold_2", 2)]
    assert sorted(halves[0] + halves[1]) == sorted(stored(2))
    assert data_source("fddb360", "all") == sorted(stored(*range(1, 11)))
    assert list(tfds.data_source("fddb360", data_dir="tfds")) == list(CONFIGS["default"])


def test_bbox_follows_tfds_s_convention(local):
    image, objects = next(
        iter(tfds.load("fddb360", split="fold_1", data_dir="tfds", as_supervised=True))
    )
    x, y, width, height = objects["bbox_xywh"].numpy().T
    expected = np.stack([y, x, y + height, x + width], axis=1) / image.shape[0]
    assert len(expected) > 0
    np.testing.assert_allclose(objects["bbox"], expected, atol=1e-6)


@pytest.mark.parametrize("name", ["fddb360", "fddb360:1.0.0", "fddb360/default:1.*.*"])
def test_a_rebuild_gives_new_rows(local, reseed, stored, name):
    before = load(name, "fold_1")
    reseed(3)
    assert load(name, "fold_1") == data_source(name, "fold_1") == sorted(stored(1)) != before
    info = tfds.builder(name, data_dir="tfds").info
    assert info.metadata["seed"] == 3
    assert "seed 3" in info.description


def test_a_trial_run_is_not_served_as_the_whole(local, stored):
    trial = {"download_config": tfds.download.DownloadConfig(max_examples_per_split=2)}
    assert len(load("fddb360", "fold_1", download_and_prepare_kwargs=trial)) == 2
    assert load("fddb360", "fold_1") == sorted(stored(1))


def test_a_damaged_file_is_never_served(damaged):
    with pytest.raises(Fddb360Error, match=damaged):
        data_source("fddb360", "fold_1")


def test_info_builds_nothing():
    info = tfds.builder("fddb360/cv_1", data_dir="tfds").info
    assert {name: split.num_examples for name, split in info.splits.items()} == {
        "train": 13620,
        "test": 3450,
    }
    assert "jain2010fddb" in info.citation
    assert not Path("tfds").exists()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("fddb360/cv_6", {}, "no config 'cv_6'"),
        ("fddb360", {"split": "train"}, "no split 'train'"),
        (
            "fddb360",
            {"builder_kwargs": {"file_format": "parquet"}},
            "cannot be prepared as parquet",
        ),
        ("fddb360", {"download_and_prepare_kwargs": {"file_format": "parquet"}}, "as parquet"),
        ("fddb360", {"download": False}, "is not prepared"),
    ],
)
def test_mistakes_get_one_clear_message(local, name, options, message):
    with pytest.raises(Fddb360Error, match=message):
        tfds.load(name, data_dir="tfds", **options)


def test_the_shared_manual_folder_counts_only_if_fddb_is_in_it():
    manual = Path("tfds/downloads/manual")
    manual.mkdir(parents=True)
    (manual / "another_dataset.tar").write_text("<html>")
    with pytest.raises(Fddb360Error, match="no source was given"):
        load("fddb360", "fold_1")
    (manual / "originalPics.tar.gz").write_text("<html>")
    with pytest.raises(Fddb360Error, match=r"originalPics\.tar\.gz is .* no tar"):
        load("fddb360", "fold_1")


def test_data_source_needs_no_tensorflow(local, python):
    load("fddb360/cv_1", "test")  # leaves TFRecord files, which must be read without it
    script = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "tensorflow" else find(name, *rest)
import tensorflow_datasets as tfds, fddb360_datasets
for name, split in [("fddb360", "fold_1"), ("fddb360/cv_1", "test")]:
    source = tfds.data_source(name, split=split, data_dir="tfds")
    print("served", len(source), source[0]["image"].ndim)
try:
    tfds.load("fddb360", data_dir="tfds")
except fddb360_datasets.Fddb360Error as error:
    print(error)
"""
    printed = python(script)
    assert "served 12 3\nserved 24 3\n" in printed
    assert "pip install tensorflow-cpu" in printed


def test_the_tfds_build_command(local, stored):
    tool = Path(sys.executable).with_name("tfds")
    options = ["--imports", "fddb360_datasets", "--data_dir", "tfds"]
    done = subprocess.run([tool, "build", "fddb360/cv_2", *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert load("fddb360/cv_2", "test", download=False) == sorted(stored(3, 4))


def test_a_partly_built_dataset_serves_what_it_has(partly_built):
    partly_built(Path("fddb360"), folds=[1])
    assert len(tfds.data_source("fddb360", split="fold_1", data_dir="tfds")) == 1740
    with pytest.raises(Fddb360Error, match="lacks fold 2"):
        tfds.data_source("fddb360", split="fold_1+fold_2", data_dir="tfds")


def test_a_missing_fold_is_built_from_the_manual_folder(partly_built, real_fddb):
    partly_built(Path("fddb360"), folds=[1, 2, 3, 4, 5, 6, 7, 8, 10])
    builder = tfds.builder("fddb360", data_dir="tfds")
    config = tfds.download.DownloadConfig(manual_dir=real_fddb, max_examples_per_split=1)
    builder.download_and_prepare(download_config=config)
    assert builder.as_data_source("fold_9")[0]["fold"] == 9
    assert builder.info.metadata["digest"] == open_store().manifest.digest(range(1, 11))


def test_both_hubs_hold_the_whole_real_dataset(real_dataset, reseed, served, monkeypatch):
    import datasets

    monkeypatch.setattr("fddb360_datasets.builders.catalog.dataset_folder", lambda: real_dataset)
    images = faces = empty = 0
    for split in CONFIGS["default"]:
        rows = sorted(served(datasets.load_dataset("fddb360", split=split)))
        assert load("fddb360", split) == data_source("fddb360", split) == rows
        images += len(rows)
        faces += sum(len(boxes) for _, _, boxes in rows)
        empty += sum(not boxes for _, _, boxes in rows)
    assert (images, faces, empty) == (17070, 26673, 546)
    assert Path("tfds/fddb360/default/1.0.0/dataset_info.json").exists()

    monkeypatch.setattr("fddb360_datasets.builders.catalog.dataset_folder", dataset_folder)
    # The prepared files need no built dataset beside them, as on a cluster they were copied to.
    assert len(tfds.data_source("fddb360", split="fold_1", data_dir="tfds")) == 1740
    assert tfds.builder("fddb360", data_dir="tfds").info.metadata["seed"] == 0
    reseed(3)  # a versioned name must not fall back on the official files
    assert len(load("fddb360:1.0.0", "fold_1")) == 12


@pytest.mark.parametrize("change", [lambda b: b[:9000] + b"xx" + b[9002:], lambda b: b""])
def test_a_damaged_shard_is_not_copied_into_the_other_format(local, change):
    load("fddb360", "fold_1")
    (shard,) = Path("tfds").rglob("*-fold_1.tfrecord-*")
    shard.write_bytes(change(shard.read_bytes()))
    with pytest.raises(Fddb360Error, match="is damaged"):
        data_source("fddb360", "fold_1")


def test_every_reader_decodes_the_same_pixels(local):
    import datasets

    rows = datasets.load_dataset("fddb360", split="fold_1")
    expected = {row["name"]: np.asarray(row["image"]) for row in rows}
    loaded = tfds.load("fddb360", split="fold_1", data_dir="tfds")
    from_files = tfds.builder_from_directory(tfds.builder("fddb360", data_dir="tfds").data_dir)
    assert type(from_files.info.features["image"]) is tfds.features.Image  # needs no code of ours
    for examples in (
        tfds.as_numpy(loaded),
        tfds.as_numpy(tfds.load("fddb360:1.0.0", split="fold_1", data_dir="tfds")),
        tfds.data_source("fddb360", split="fold_1", data_dir="tfds"),
    ):
        np.testing.assert_equal({e["name"].decode(): e["image"] for e in examples}, expected)


def test_the_latest_version_can_be_asked_for(local, stored):
    latest = {"builder_kwargs": {"version": "experimental_latest"}}
    assert load("fddb360", "fold_1", **latest) == sorted(stored(1))


@pytest.mark.parametrize("name", ["fddb360", "fddb360/cv_1:1.0.0"])
def test_mock_data_needs_no_dataset(name, monkeypatch):
    monkeypatch.setenv("FDDB360_SOURCE", "no such folder")
    split = "test" if "cv" in name else "fold_1"
    with tfds.testing.mock_data(num_examples=3):
        examples = list(tfds.load(name, split=split))
        source = tfds.data_source(name, split=split)
        assert (len(examples), len(source)) == (3, 3)
        assert examples[0]["image"].shape[2] == source[0]["image"].shape[2] == 3
    assert not dataset_folder().exists()
