"""What earlier releases stored opens whole, and digests depend on values alone."""

import shutil
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets import export, open_store, verify
from fddb360_datasets.cards.files import card_files
from fddb360_datasets.store.parquet import digest_of
from fddb360_datasets.store.splits import FOLDS
from tests.support import contents, refusal

FORMAT_2 = Path(__file__).with_name("format_2")


def test_a_dataset_stored_in_format_1_opens_whole():
    store = verify(Path(__file__).with_name("format_1"))
    assert [len(row["objects"]["bbox"]) for row in store.rows([1])] == [1] * 6


def test_a_conversion_stored_in_format_2_opens_whole():
    store = verify(FORMAT_2)
    assert (store.manifest.digest(), store.splits) == ("b7864b7c2e99c8e5", {"train": 1, "val": 1})
    assert [sample.image.pixels().shape for sample in store.samples("all")] == [(160, 160, 3)] * 2
    assert "6 photos: 5 used" in card_files(store.manifest)["README.md"]
    assert len(list(export("coco", "out", FORMAT_2).rglob("*.jpg"))) == 2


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
