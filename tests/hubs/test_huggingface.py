import os
import pickle
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset
from hypothesis import given, settings
from hypothesis import strategies as st

from fddb360_datasets import Fddb360Error, build
from fddb360_datasets.demo.photos import make_source
from fddb360_datasets.store.reading import open_store
from fddb360_datasets.store.splits import CONFIGS


def cached_bytes():
    return sum(file.stat().st_size for file in datasets.config.HF_DATASETS_CACHE.rglob("*.arrow"))


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("config", ["default", "cv_1", "cv_5"])
def test_every_split_holds_its_folds(local, stored, served, config, streaming):
    splits = load_dataset("fddb360", config, streaming=streaming)
    assert list(splits) == list(CONFIGS[config])
    for name, folds in CONFIGS[config].items():
        assert served(splits[name]) == stored(*folds)


def test_the_home_answers_from_any_folder(local, stored, served):
    local.rename(Path(os.environ["FDDB360_HOME"], "fddb360"))
    Path("fddb360").mkdir()  # holds no dataset, so it does not win
    assert served(load_dataset("fddb360", split="fold_2")) == stored(2)


def test_a_local_dataset_wins_over_the_home(local, reseed):
    local.rename(Path(os.environ["FDDB360_HOME"], "fddb360"))
    reseed(5)
    assert "seed 5" in load_dataset("fddb360", split="fold_1").info.description


def test_the_name_and_the_path_give_the_same_dataset(local):
    by_name = load_dataset("fddb360", "cv_2", split="test")
    by_path = load_dataset(str(local), "cv_2", split="test")
    assert by_name.features == by_path.features
    assert by_name.info.description == by_path.info.description
    assert by_name.split == by_path.split == "test"
    assert by_name.data.table.equals(by_path.data.table)
    assert by_name[0]["image"].mode == "RGB"


bound = st.none() | st.integers(-100, 100)
piece = st.tuples(st.sampled_from(["train", "test"]), bound, bound, st.sampled_from(["", "%"]))


@settings(max_examples=20)
@given(pieces=st.lists(piece, min_size=1, max_size=3))
def test_slices_and_sums_match_stock_datasets(local, pieces):
    def spelled(name, start, stop, unit):
        return f"{name}[{':'.join('' if end is None else f'{end}{unit}' for end in (start, stop))}]"

    split = "+".join(["test[:1]", *(spelled(*each) for each in pieces)])
    ours = load_dataset("fddb360", "cv_1", split=split)
    stock = load_dataset(str(local), "cv_1", split=split)
    assert list(ours["name"]) == list(stock["name"])


def test_every_way_to_name_splits(local, stored, served):
    assert served(load_dataset("fddb360", split="all")) == stored(*range(1, 11))
    assert served(load_dataset("fddb360", "cv_1", split=datasets.Split.TEST)) == stored(1, 2)
    half = datasets.ReadInstruction("fold_3", to=50, unit="%")
    assert served(load_dataset("fddb360", split=half)) == stored(3)[:6]
    first, second = load_dataset("fddb360", split=["fold_1", "fold_2 + fold_3"])
    assert (served(first), served(second)) == (stored(1), stored(2, 3))


def test_streams_take_sums_and_slices(local, stored, served):
    stream = load_dataset("fddb360", split="fold_4[2:5]+fold_1", streaming=True)
    assert served(stream) == stored(4)[2:5] + stored(1)
    assert cached_bytes() == 0


def test_parquet_options_work(local):
    options = {"columns": ["name", "patch"], "filters": [("patch", "==", 2)]}
    for streaming in (False, True):
        rows = list(load_dataset("fddb360", split="fold_1", streaming=streaming, **options))
        assert rows == [{"name": f"demo/portrait_{n}_fisheye_2", "patch": 2} for n in (1, 2)]


def test_cross_validation_adds_no_copy_of_the_images(local):
    load_dataset("fddb360")
    once = cached_bytes()
    for config in CONFIGS:
        load_dataset("fddb360", config)
    assert cached_bytes() == once < 1.1 * sum(file.stat().st_size for file in local.glob("data/*"))


@pytest.mark.parametrize("path", ["fddb360", "./fddb360"], ids=["ours", "stock"])
def test_a_rebuild_gives_new_rows_even_after_map(local, reseed, stored, served, path):
    def load():
        return load_dataset(path, split="fold_1").map(lambda name: {"x": 1}, input_columns="name")

    before = served(load())
    reseed(3)
    assert served(load()) == stored(1) != before
    assert "seed 3" in load().info.description


@pytest.mark.parametrize("streaming", [False, True])
def test_a_damaged_file_is_never_served(damaged, streaming):
    with pytest.raises(Fddb360Error, match=f"{damaged}.*fddb360 build"):
        load_dataset("fddb360", "cv_1", split="test", streaming=streaming)


def test_force_redownload_rewrites_the_cache(local, stored, served):
    (cache,) = load_dataset("fddb360", split="fold_1", keep_in_memory=False).cache_files
    Path(cache["filename"]).write_bytes(b"")
    again = load_dataset("fddb360", split="fold_1", download_mode="force_redownload")
    assert served(again) == stored(1)


def test_cache_dir_and_keep_in_memory_are_honoured(local):
    dataset = load_dataset("fddb360", split="fold_1", cache_dir="a caché", keep_in_memory=True)
    assert (len(dataset), dataset.cache_files, cached_bytes()) == (12, [], 0)
    assert len(list(Path("a caché").rglob("*.arrow"))) == 1


def test_a_builder_prepares_every_split(local):
    builder = datasets.load_dataset_builder("fddb360", "cv_1")
    builder.download_and_prepare()
    assert len(list(datasets.config.HF_DATASETS_CACHE.rglob("*.arrow"))) == 10
    assert builder.as_dataset().num_rows == {"train": 96, "test": 24}
    builder.download_and_prepare("copy", file_format="parquet")
    assert pq.read_table(next(Path("copy").glob("*test*.parquet"))).num_rows == 24


def test_an_old_builder_does_not_serve_part_of_a_larger_rebuild(local, tmp_path):
    builder = datasets.load_dataset_builder("fddb360")
    build(make_source(tmp_path / "larger", photos_per_fold=3), local, custom=True, workers=1)
    with pytest.raises(Fddb360Error, match="was rebuilt"):
        builder.as_dataset("fold_1")


def test_listing_builds_nothing(monkeypatch):
    monkeypatch.setenv("FDDB360_SOURCE", "no such folder")
    assert datasets.get_dataset_config_names("fddb360") == list(CONFIGS)
    assert datasets.get_dataset_split_names("fddb360") == [f"fold_{k}" for k in range(1, 11)]
    assert datasets.get_dataset_split_names("fddb360", "cv_3") == ["train", "test"]
    info = datasets.load_dataset_builder("fddb360").info
    assert (info.splits["fold_1"].num_examples, info.splits.total_num_examples) == (1740, 17070)
    assert info.features["objects"]["category"].feature.names == ["face"]
    assert not any(Path(os.environ["FDDB360_HOME"]).iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "cv_6"}, "no config 'cv_6'. Use one of default, cv_1"),
        ({"split": "train"}, "no split 'train'. Use one of fold_1.*cv_1"),
        ({"split": "fold_1+fold_11[:3]", "streaming": True}, "no split 'fold_11'"),
        ({"name": "cv_1", "split": "fold_1"}, "Use one of train, test"),
        ({"data_files": "x.parquet"}, "takes no data_files"),
        ({"split": "fold_1", "data_dir": "nowhere"}, "the source nowhere does not exist"),
        ({"split": "fold_1"}, "(?s)lacks fold 1.*no source was given.*data_dir="),
    ],
)
def test_mistakes_get_one_clear_message(options, message):
    with pytest.raises(Fddb360Error, match=message):
        load_dataset("fddb360", **options)


def test_a_partly_built_custom_dataset_offers_only_complete_splits(demo_source):
    build(demo_source, "fddb360", folds=[1, 2, 3], custom=True, workers=1)
    assert list(load_dataset("fddb360")) == ["fold_1", "fold_2", "fold_3"]
    assert list(load_dataset("./fddb360", "cv_1")) == ["test"]
    with pytest.raises(Fddb360Error, match="fddb360 build --custom"):
        load_dataset("fddb360", "cv_1", split="train")
    with pytest.raises(Fddb360Error, match="fddb360 build --custom"):
        load_dataset("fddb360", "cv_2", split="test")


def test_other_datasets_load_as_without_us(local):
    Path("table.csv").write_text("a\n1\n")
    assert list(load_dataset("csv", data_files="table.csv", split="train")) == [{"a": 1}]
    local.rename(Path(os.environ["FDDB360_HOME"], "fddb360"))
    local.mkdir()
    pq.write_table(pa.table({"b": [2]}), local / "train.parquet")
    assert list(load_dataset("fddb360", split="train")) == [{"b": 2}]


def test_numpy_format_and_pickling(local, stored):
    dataset = pickle.loads(pickle.dumps(load_dataset("fddb360", split="fold_1+fold_2")))
    row = dataset.with_format("numpy")[12]
    assert row["image"].shape == (row["height"], row["width"], 3)
    np.testing.assert_array_equal(row["objects"]["bbox"], stored(2)[0][2])


@pytest.mark.parametrize("streaming", [False, True])
def test_a_torch_data_loader_with_workers_gives_each_image_once(local, stored, streaming):
    torch = pytest.importorskip("torch")
    dataset = load_dataset("fddb360", "cv_1", split="test", streaming=streaming)
    rows = list(torch.utils.data.DataLoader(dataset.with_format("torch"), None, num_workers=2))
    assert sorted((row["name"], row["objects"]["bbox"].tolist()) for row in rows) == sorted(
        (name, boxes) for name, _, boxes in stored(1, 2)
    )
    assert rows[0]["image"].shape == (3, rows[0]["height"], rows[0]["width"])


def test_a_missing_fold_is_built_from_data_dir(partly_built, real_fddb):
    partly_built(Path("fddb360"), folds=[1, 2, 3, 4, 5, 6, 7, 8, 10])
    assert len(load_dataset("fddb360", split="fold_1")) == 1740
    with pytest.raises(Fddb360Error, match="lacks fold 9"):
        load_dataset("fddb360", "cv_5", split="test")
    test = load_dataset("fddb360", "cv_5", split="test", data_dir=str(real_fddb))
    assert len(test) == 6 * (259 + 280)
    assert open_store().manifest.digest() in test.info.description


@pytest.mark.parametrize("split", ["train[:80%]", "train[80%:]", "test[:5]+train[7:7]+train[-20:]"])
def test_a_sliced_stream_has_the_same_rows_under_workers(local, split):
    torch = pytest.importorskip("torch")
    stream = load_dataset("fddb360", "cv_1", split=split, streaming=True, columns=["name"])
    names = [row["name"] for row in torch.utils.data.DataLoader(stream, None, num_workers=2)]
    assert sorted(names) == sorted(load_dataset("fddb360", "cv_1", split=split)["name"])


def test_data_dir_is_checked_even_when_all_is_built(local, demo_dataset):
    for data_dir, message in [(demo_dataset, "by its path"), ("nowhere", "does not exist")]:
        with pytest.raises(Fddb360Error, match=message):
            load_dataset("fddb360", data_dir=str(data_dir))


def test_a_cut_cache_file_is_made_again(local, stored, served):
    load_dataset("fddb360", split="fold_1", cache_dir="cache", keep_in_memory=True)
    (cached,) = Path("cache").rglob("*.arrow")
    cached.write_bytes(cached.read_bytes()[:9000])
    assert served(load_dataset("fddb360", split="fold_1", cache_dir="cache")) == stored(1)


@pytest.mark.parametrize("argument", ["revision", "version"])
def test_only_the_served_version_can_be_asked_for(local, argument):
    for wanted in ("1.0.0", datasets.Version("1.0.0")):
        assert len(load_dataset("fddb360", split="fold_1", **{argument: wanted})) == 12
    with pytest.raises(Fddb360Error, match=rf"no {argument} '9\.9\.9'"):
        load_dataset("fddb360", split="fold_1", streaming=True, **{argument: "9.9.9"})


def test_listing_checks_the_revision_too():
    assert datasets.get_dataset_config_names("fddb360", revision="main") == list(CONFIGS)
    with pytest.raises(Fddb360Error, match="no revision 'abc123'"):
        datasets.get_dataset_config_names("fddb360", revision="abc123")
