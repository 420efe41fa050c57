"""Augmentation, a training step of the CNN, and the experiment's time projected from them."""

from functools import partial
from unittest.mock import patch

import datasets
import numpy as np
import torch
from PIL import Image

from benchmarks.measuring import folder_from, report, seconds
from fddb360_datasets import Augment, rotate
from fddb360_datasets.baselines.cnn import network, training
from fddb360_datasets.baselines.cnn.batches import Batches
from fddb360_datasets.baselines.cnn.model import Model, new_network
from fddb360_datasets.baselines.cnn.samples import fisheye_samples, plain_samples
from fddb360_datasets.baselines.cnn.settings import FIRST, RETRAINED, Settings
from fddb360_datasets.fddb.source import open_source
from fddb360_datasets.geometry.objects import Sample
from fddb360_datasets.store.splits import CROSS_VALIDATION

STEPS = 8
IMAGES = 30
FOLDS = CROSS_VALIDATION["cv_1"]


def augmentation() -> None:
    row = datasets.load_dataset("fddb360", split="fold_1")[0]
    for side in (row["width"], 4096):
        image = row["image"].resize((side, side))
        pixels, faces = np.asarray(image), row["objects"]
        jobs = {
            "rotate by 30°": partial(rotate, pixels, faces["bbox"], 30, faces["outline"]),
            "  Pillow's rotate, pixels only": partial(image.rotate, 30, Image.Resampling.BILINEAR),
            "Augment.apply": partial(Augment(scale=(1.2, 1.2)).apply, pixels, faces["bbox"]),
        }
        for name, job in jobs.items():
            report(f"{name}, {side} px", f"{1000 * seconds(job):.2f} ms")
    rows = datasets.load_dataset("fddb360", split="fold_1").with_transform(Augment(size=256))
    rate = 500 / seconds(lambda: rows[:500])
    report("with_transform(Augment(size=256)), decoding included", f"{rate:,.0f} images/s")


def experiment(plain: list[Sample], fisheye: list[Sample], precision: str) -> None:
    """Steps take as long with random weights, so nothing is downloaded."""
    settings = Settings()
    model = Model(new_network(None, 0), "untrained", ())
    optimizer = training.make_optimizer(model.network, settings)
    device = model.network.head.weight.device
    step = {}
    for arm in (FIRST, RETRAINED):
        batches = Batches(arm, plain, fisheye, settings)

        def load(batches: Batches = batches) -> list[list[torch.Tensor]]:
            return [[tensor.to(device) for tensor in batches[i]] for i in range(STEPS)]

        def learn() -> None:
            for batch in load():
                training.take_step(model.network, optimizer, *batch).item()

        step[arm] = seconds(learn, repeats=2) / STEPS
        share = seconds(load) / STEPS / step[arm]
        report(f"{precision} step, {arm.title}", f"{step[arm]:.3f} s, loader {share:.1%}")

    model.network.eval()
    detecting = 0.0
    test = {"FDDB-360": fisheye_samples(None, FOLDS["test"]), "plain": plain}
    views = len(test["FDDB-360"])
    for (name, rows), count in zip(test.items(), (views, views // 6), strict=True):
        images = [sample.image.pixels() for sample in rows[: 6 * IMAGES : 6]]
        each = seconds(partial(detect, model, images), repeats=2) / IMAGES
        report(f"{precision} detection, a {name} image", f"{1000 * each:.0f} ms")
        detecting += each * count

    stages = settings.first_steps * step[FIRST] + settings.retraining_steps * step[RETRAINED]
    stages += 2 * detecting
    control = settings.retraining_steps * step[FIRST] + detecting
    figure = f"{stages / 60:.0f} min; with the control {(stages + control) / 60:.0f} min"
    report(f"{precision} experiment on cv_1, projected", figure)


def detect(model: Model, images: list) -> None:
    for image in images:
        model(image)


def main() -> None:
    training.share_cores(2)
    augmentation()
    with open_source(folder_from("FDDB360_TEST_FDDB")) as source:
        rows = plain_samples(source.samples, FOLDS["train"]), fisheye_samples(None, FOLDS["train"])
        if network.has_bfloat16(torch.device("cuda" if torch.cuda.is_available() else "cpu")):
            experiment(*rows, "bfloat16")
        with patch.object(network, "has_bfloat16", return_value=False):
            experiment(*rows, "float32")


if __name__ == "__main__":
    main()
