import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import datasets
import pytest

from fddb360_datasets import build
from fddb360_datasets.cards.files import card_files
from fddb360_datasets.store.reading import open_store


@pytest.fixture(autouse=True)
def own_caches(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "hf")
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "hf"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))


@pytest.fixture
def local(demo_dataset):
    """A copy of the demo dataset at ./fddb360."""
    return shutil.copytree(demo_dataset, Path("fddb360").resolve())


@pytest.fixture
def reseed(demo_source):
    return lambda seed: build(demo_source, "fddb360", seed=seed, custom=True, workers=1)


@pytest.fixture
def partly_built(real_dataset):
    """Makes a copy of the real dataset that lacks some folds."""

    def copy(folder, folds):
        whole = open_store(real_dataset).manifest
        manifest = replace(whole, folds={fold: whole.folds[fold] for fold in folds})
        (folder / "data").mkdir(parents=True)
        for record in manifest.folds.values():
            shutil.copy(real_dataset / record.file, folder / record.file)
        for name, text in {"manifest.json": manifest.to_json(), **card_files(manifest)}.items():
            (folder / name).write_text(text, encoding="utf-8")
        return folder

    return copy


@pytest.fixture
def python():
    """Runs a script in a new interpreter, and returns what it printed."""

    def run(script):
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture
def stored():
    """(name, JPEG bytes, boxes) of some folds of the dataset that the bare name finds."""

    def rows(*folds):
        found = open_store().rows(folds)
        return [(row["name"], row["image"], row["objects"]["bbox"]) for row in found]

    return rows


@pytest.fixture
def served():
    """The same triples from a Hugging Face dataset or stream."""

    def rows(dataset):
        raw = dataset.cast_column("image", datasets.Image(decode=False))
        return [(row["name"], row["image"]["bytes"], row["objects"]["bbox"]) for row in raw]

    return rows


@pytest.fixture(params=["cut", "flipped", "swapped", "missing"])
def damaged(request, local):
    """./fddb360 with a damaged first fold. Gives that file's name."""
    first, second = open_store().files([1, 2])
    data = bytearray(first.read_bytes())
    data[len(data) // 2] ^= 1
    changed = {"cut": data[:-100], "flipped": data, "swapped": second.read_bytes()}
    first.unlink()
    if request.param in changed:
        first.write_bytes(changed[request.param])
    return first.name
