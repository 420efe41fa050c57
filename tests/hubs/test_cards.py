import json
import re
import shutil
from dataclasses import replace

import datasets
import numpy as np
import pytest

from fddb360_datasets.cards.files import card_files, card_fits
from fddb360_datasets.cards.prose import card_text
from fddb360_datasets.fddb.pins import duplicate_photos
from fddb360_datasets.store.reading import open_store
from fddb360_datasets.store.schema import FIELDS


@pytest.fixture
def manifest(demo_dataset):
    return open_store(demo_dataset).manifest


def example(card):
    return re.search(r"```python\n(.*?)```", card, re.DOTALL)[1]


def test_the_hub_example_runs_with_stock_datasets(local, python):
    script = example((local / "README.md").read_text(encoding="utf-8"))
    script += "import sys; assert 'fddb360_datasets' not in sys.modules"
    assert python(script).startswith("demo/portrait_1_fisheye_1 (")


def test_the_tfds_example_runs(local, capsys, monkeypatch):
    tfds = pytest.importorskip("tensorflow_datasets")
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", "tfds")
    exec(example(tfds.builder("fddb360").info.description))
    assert "demo/portrait_" in capsys.readouterr().out


@pytest.mark.parametrize("audience", ["hub", "tfds"])
def test_the_card_gives_fields_counts_credit_and_limits(manifest, audience):
    card = card_text(replace(manifest, custom=False), audience)
    faces = sum(record.faces for record in manifest.folds.values())
    assert f"120 images and {faces} faces" in card
    assert "| `cv_2` | `train` | 1, 2, 5, 6, 7, 8, 9, 10 | 96 |" in card
    names = [*FIELDS, *(name for pair in duplicate_photos() for name in pair)]
    assert [name for name in names if f"`{name}`" not in card] == []
    assert (card.count("| no config |"), card.count("| cv_")) == (2, 4)
    for phrase in ["no licence", "synthetic", "real people", "SFU's release", "Learned-Miller"]:
        assert phrase in card


def test_a_variant_s_card_says_so(manifest):
    card = card_files(replace(manifest, seed=7))["README.md"]
    assert "**This is not FDDB-360** (custom source; seed 7)" in card


def test_a_card_fits_whatever_its_prose_and_line_ends(manifest):
    card = card_files(manifest)["README.md"]
    assert card_fits(card, manifest)
    assert card_fits(card.replace("Fisheye images", "Our images") + "\n---\n: [", manifest)
    assert card_fits(card.replace("\n", "\r\n"), manifest)


def test_a_card_that_declares_other_files_does_not_fit(manifest):
    card = card_files(manifest)["README.md"]
    one, two = manifest.folds[1].file, manifest.folds[2].file
    assert not card_fits(card.replace(one, two, 1), manifest)
    assert not card_fits(card.replace(one, "data/fold_1-*.parquet"), manifest)
    assert not card_fits(card, replace(manifest, folds={1: manifest.folds[1]}))
    assert not card_fits(card.replace("num_examples", "[", 1), manifest)
    # Without both fences, `datasets` sees no header and serves all files as one split.
    assert not card_fits(card.removeprefix("---\n"), manifest)
    assert not card_fits(card.partition("\n---\n")[0], manifest)


@pytest.mark.parametrize("text", ["", "# Title", "---\n---\n", "---\nconfigs: [1]\n---\n", "\0"])
def test_other_texts_do_not_fit(manifest, text):
    assert not card_fits(text, manifest)


def test_mlcroissant_validates_and_reads_every_record(local):
    mlcroissant = pytest.importorskip("mlcroissant")
    store = open_store()
    shutil.copy(store.files([1])[0], local / "data" / "fold_1-stray.parquet")
    dataset = mlcroissant.Dataset(local / "croissant.json")
    assert not dataset.metadata.issues.errors
    records = sorted(dataset.records("images"), key=lambda record: record["images/image_id"])
    for record, row in zip(records, store.rows(range(1, 11)), strict=True):
        assert record["images/name"].decode() == row["name"]
        assert record["images/image"].size == (row["width"], row["height"])
        for column in ("objects", "cut_faces"):
            for member, values in row[column].items():
                read = record[f"images/{column}"][f"images/{column}/{member}"]
                np.testing.assert_array_equal(read, values)


@pytest.mark.parametrize("custom", [False, True])
def test_croissant_has_what_the_specification_requires(manifest, custom):
    mlcroissant = pytest.importorskip("mlcroissant")
    text = card_files(replace(manifest, custom=custom))["croissant.json"]
    metadata = mlcroissant.Dataset(json.loads(text)).metadata
    assert not metadata.issues.warnings
    assert ("Jianglin Fu" in [creator.name for creator in metadata.creators]) != custom
    assert metadata.date_published.year == 2027
    assert [type(licence) for licence in metadata.license] == [mlcroissant.CreativeWork]


@pytest.mark.parametrize("start", ["\ufeff", "# A title above the header\n"])
def test_stock_datasets_finds_the_splits_of_a_card_whose_header_it_misses(local, start):
    card = local / "README.md"
    card.write_text(start + card.read_text("utf-8"), "utf-8")
    splits = datasets.load_dataset(str(local), "cv_1")
    assert splits.num_rows == {"train": 96, "test": 24}
    assert splits["test"][0]["image"].mode == "RGB"


def test_a_card_s_plurals_agree(demo_dataset):
    manifest = open_store(demo_dataset).manifest
    one = replace(manifest.folds[1], images=6, faces=1, photos=1)
    card = card_text(replace(manifest, folds={1: one}), "hub")
    assert "It holds 6 images and 1 face, made from 1 photo by" in card
