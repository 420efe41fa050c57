"""A detector's training photos are known by their content."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fddb360_datasets import Fddb360Error, build
from fddb360_datasets.baselines.detectors import load_detector
from fddb360_datasets.detection import photos
from fddb360_datasets.detection.datasets import detect
from fddb360_datasets.detection.detector import Detector
from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.store.reading import open_store

pytestmark = pytest.mark.slow


def built(name, folds, quality=95, zoom=1.0):
    """A custom dataset of {fold: images}, with names and labels of its own."""
    Path(name).mkdir()
    for fold, images in folds.items():
        lines = []
        for number, image in enumerate(images):
            size = round(image.width * zoom), round(image.height * zoom)
            image.resize(size).save(f"{name}/{name}_{fold}_{number}.jpg", quality=quality)
            lines.append(f"{name}_{fold}_{number}\n1\n20 15 1.5 60 60 1\n")
        Path(f"{name}/FDDB-fold-{fold:02}-ellipseList.txt").write_text("".join(lines))
    return build(name, f"{name}-built", custom=True).folder


def scene(seed):
    blobs = np.random.default_rng(seed).integers(0, 256, (20, 24, 3), np.uint8)
    return Image.fromarray(blobs).resize((192, 160), Image.Resampling.BICUBIC)


def test_a_custom_sources_photos_are_known_when_renamed_moved_and_saved_again():
    first = built("first", {1: [scene(1), scene(2)], 2: [scene(3), scene(2)]})
    second = built("second", {1: [scene(3), scene(2)], 2: [scene(4), scene(1)]}, 70, 0.8)
    trained = Detector(lambda image: None, "mine", (1,), photos.photos_of(open_store(first)))
    about = detect(trained, second).description
    assert (about.split, about.training_folds) == ("fold_1", (2,))
    with pytest.raises(Fddb360Error, match="trained on fold 2"):
        detect(trained, second, "all")


def test_the_shipped_cascade_knows_fddbs_photos_in_a_custom_build(real_fddb):
    def photo(fold):
        name = next(name for name, pin in photo_pins().items() if pin.fold == fold)
        return Image.open(next(real_fddb.rglob(f"{name}.jpg")))

    dataset = built("mixed", {3: [scene(1), photo(3)], 4: [photo(1)], 1: [photo(9)]}, quality=80)
    cascade = load_detector("cascade")
    with pytest.raises(Fddb360Error, match=r"trained on fold 3.*split='fold_4'"):
        detect(cascade, dataset, "fold_3")
    assert detect(cascade, dataset).description.training_folds == (1, 3)


def test_the_shipped_fingerprints_are_those_of_fddb(real_dataset):
    table = photos.FDDB._table()
    assert sum(map(len, table.values())) == len(photo_pins())
    made = photos._signs(photos.fingerprints(open_store(real_dataset), 10))
    assert (made != photos._signs(table[10])).sum(axis=1).max() <= 4  # decoders round differently
