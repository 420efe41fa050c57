"""What earlier releases stored opens whole, and digests depend on values alone."""

import shutil
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets import evaluate, export, open_store, verify
from fddb360_datasets.cards.files import card_files
from fddb360_datasets.store.parquet import digest_of
from fddb360_datasets.store.splits import FOLDS
from tests.support import contents, refusal

FORMAT_2, FORMAT_3 = (Path(__file__).with_name(f"format_{number}") for number in (2, 3))


def test_a_dataset_stored_in_format_1_opens_whole():
    store = verify(Path(__file__).with_name("format_1"))
    assert [len(row["objects"]["bbox"]) for row in store.rows([1])] == [1] * 6


def test_a_conversion_stored_in_format_2_opens_whole():
    store = verify(FORMAT_2)
    assert (store.manifest.digest(), store.splits) == ("b7864b7c2e99c8e5", {"train": 1, "val": 1})
    assert [sample.image.pixels().shape for sample in store.samples("all")] == [(160, 160, 3)] * 2
    assert "6 photos: 5 used" in card_files(store.manifest)["README.md"]
    assert len(list(export("coco", "out", FORMAT_2).rglob("*.jpg"))) == 2


def test_a_conversion_stored_in_format_3_opens_whole():
    store = verify(FORMAT_3)
    assert (store.manifest.digest(), store.splits) == ("12449a5d86d57006", {"train": 1, "val": 1})
    assert store.labels("all").objects.ignored.tolist().count(False) == 11
    assert "12 objects: 11 used, 1 kept as ignored regions" in store.manifest.tally.lines()
    assert store.camera.size == (160, 160)


@pytest.mark.parametrize("name", ["found.json", "found.csv"])
@pytest.mark.parametrize(("release", "mean_ap"), [("1.1.0", 0.8721122), ("1.2.0", 0.7268152)])
def test_results_of_detect_score_as_in_the_release_that_wrote_them(release, mean_ap, name):
    labels = export("coco", "out", FORMAT_3) / "train"
    result = evaluate(Path(__file__).with_name("results") / release / name, truth=labels)
    assert (result.ap, result.coco()["mAP"]) == (1, pytest.approx(mean_ap))


def test_other_recipes_never_change_a_conversion_in_format_2(demo_source, capsys):
    folder = shutil.copytree(FORMAT_2, Path("old"))
    assert "version 1.0.0 of the recipes" in refusal(
        capsys, "convert", demo_source, "--out", folder
    )
    assert contents(folder) == contents(FORMAT_2)
    open_store(folder).files("val")[0].unlink()
    assert "the release that made it" in refusal(capsys, "verify", "--dataset", folder)


@pytest.mark.slow
@given(cuts=st.lists(st.integers(1, 119), max_size=4))
def test_digests_do_not_depend_on_batches(cuts, demo_dataset):
    table = open_store(demo_dataset).annotations(FOLDS)
    edges = sorted({0, *cuts, len(table)})
    parts = [b for a, z in pairwise(edges) for b in table[a:z].to_batches()]
    assert digest_of(parts) == digest_of(table.to_batches())
    assert digest_of(table[1:].to_batches()) != digest_of(parts)
