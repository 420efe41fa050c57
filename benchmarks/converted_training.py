"""Does converting help? One CNN trained three ways, equally long, for a ceiling camera.

All three go on from one first stage on plain photos. They learn from `cv_1`'s training photos, and
are tested on its other photos, which this file renders with none of the package's lens code.
"""

import argparse
import copy
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.measuring import folder_from, report
from fddb360_datasets.baselines.cnn.batches import Batches
from fddb360_datasets.baselines.cnn.model import Model, new_network, open_model
from fddb360_datasets.baselines.cnn.rows import in_folds
from fddb360_datasets.baselines.cnn.settings import FIRST, Arm, Settings
from fddb360_datasets.baselines.cnn.training import share_cores, train
from fddb360_datasets.fddb.source import open_source
from fddb360_datasets.geometry.objects import Frame, Objects, Sample
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.recipes.recipe import encode_jpeg
from fddb360_datasets.recipes.recipes import recipe_for
from fddb360_datasets.scoring.bootstrap import difference
from fddb360_datasets.scoring.evaluation import evaluate_on
from fddb360_datasets.scoring.truth import plain_truth
from fddb360_datasets.store.splits import CROSS_VALIDATION, folds_of

SIDE = 384  # of a frame: an equidistant lens of 180°
FOCAL = SIDE / np.pi  # pixels a radian
VIEWS = 3  # passes of the conversion
BATCH, CROP = 8, 96
FALSE_POSITIVES = 50  # at which recall is read
TRAINING = CROSS_VALIDATION["cv_1"]["train"]
PLAIN = Arm("plain", "plain photos", plain_share=1)
TURNED = Arm("turned", "plain photos, turned", plain_share=0, rotation="any")
CONVERTED = Arm("converted", "converted photos", plain_share=0)


class StoredRows:
    """Training images, kept as JPEG as a dataset keeps them."""

    def __init__(self, frames: Iterable[Frame]) -> None:
        self.jpegs, self.objects = [], []
        for frame in frames:
            faces = frame.objects[~frame.objects.ignored]
            outlines = {} if faces.outlines is None else {"outline": faces.outlines}
            self.jpegs.append(np.frombuffer(encode_jpeg(frame.image), np.uint8))
            self.objects.append({"bbox": faces.boxes, **outlines})
        self.face_counts = np.array([len(faces["bbox"]) for faces in self.objects])

    def __getitem__(self, indices: list[int]) -> dict[str, list[Any]]:
        coded = [cv2.imdecode(self.jpegs[index], cv2.IMREAD_COLOR) for index in indices]
        images = [cv2.cvtColor(image, cv2.COLOR_BGR2RGB) for image in coded]
        return {"image": images, "objects": [self.objects[index] for index in indices]}


def shrunk(photo: Sample) -> Frame:
    """At the scale that the lens gives a photo of 65°, so that all models see like sizes."""
    zoom = FOCAL * np.radians(65) / max(photo.size)
    image = cv2.resize(photo.image.pixels(), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return Frame(image, Objects(photo.objects.boxes * zoom, outlines=photo.objects.outlines * zoom))


def converted(photos: Sequence[Sample], seed: int) -> Iterator[Frame]:
    recipe = recipe_for(Camera.ideal("equidistant", 180, (SIDE, SIDE), mount="ceiling"), VIEWS)
    for fold in TRAINING:
        split = in_folds(photos, [fold])
        for group in recipe.groups(len(split)):
            yield from recipe(split[group.start : group.stop], seed)


def rendered(photo: Sample, random: np.random.Generator) -> Frame:
    """The part of a ceiling camera's frame that shows one photo, from 3 × 3 samples a pixel.

    The photo's centre is drawn evenly over the disc out to 70°. Faces on the rim are ignored.
    """
    size = np.array(photo.size)
    focal = size.max() / 2 / np.tan(np.radians(random.uniform(50, 80)) / 2)
    # Tilt the photo towards its own top, so that heads point outward, and then spin it.
    angles = [70 * np.sqrt(random.random()), random.uniform(0, 360)]
    turn = Rotation.from_euler("xz", angles, degrees=True).as_matrix()

    def on_disc(points: np.ndarray) -> np.ndarray:
        rays = np.dstack([points - size / 2, np.full(points.shape[:2], focal)]) @ turn.T
        across = np.linalg.norm(rays[..., :2], axis=2, keepdims=True)
        return FOCAL * np.arctan2(across, rays[..., 2:]) * rays[..., :2] / across

    extent = on_disc(np.dstack(np.meshgrid(*np.linspace(0, size, 8).T))).reshape(-1, 2)
    low, high = np.array([extent.min(0) - 4, extent.max(0) + 4]).clip(-SIDE / 2, SIDE / 2).round()
    steps = [
        np.arange(3 * a, 3 * b, dtype="f4") / 3 + 1 / 6 for a, b in zip(low, high, strict=True)
    ]
    x, y = np.meshgrid(*steps)
    radius = np.sqrt(x * x + y * y)
    angle = radius / FOCAL
    scale = np.sin(angle) / radius
    rays = cv2.transform(np.dstack([x * scale, y * scale, np.cos(angle)]), turn.T)
    depth = np.maximum(rays[..., 2], 1e-3)
    maps = [(rays[..., k] / depth * focal + (size[k] - 1) / 2).astype("f4") for k in (0, 1)]
    fine = cv2.remap(photo.image.pixels(), *maps, cv2.INTER_LINEAR)
    fine[radius > SIDE / 2] = 0
    image = cv2.resize(fine, (high - low).astype(int).tolist(), interpolation=cv2.INTER_AREA)

    outlines = on_disc(photo.objects.outlines.clip(0, size))
    first, last = outlines.min(axis=1), outlines.max(axis=1)
    cut = np.linalg.norm(outlines, axis=2).max(axis=1) > SIDE / 2
    radii = np.linalg.norm(first + last, axis=1) / SIDE
    faces = Objects(np.hstack([first - low, last - first]), attributes={"radius": radii})
    faces.ignored[:] = cut
    return Frame(image, faces)


def compare(title: str, models: dict[str, Model], frames: dict[str, Frame]) -> None:
    """Score each model, and each pair. The intervals come from drawing the photos again."""
    faces = {name: frame.objects[~frame.objects.ignored] for name, frame in frames.items()}
    radius = {name: each.attributes.get("radius") for name, each in faces.items()}
    has_radius = all(each is not None for each in radius.values())
    truth = plain_truth(
        {name: each.boxes for name, each in faces.items()},
        {name: frame.image.shape[1::-1] for name, frame in frames.items()},
        radius=radius if has_radius else None,
        ignored={name: frame.boxes[frame.objects.ignored] for name, frame in frames.items()},
    )
    report(title, f"{len(frames):,} images, {sum(map(len, faces.values())):,} faces")
    results = {}
    for name, model in models.items():
        found = {image: model(frame.image) for image, frame in frames.items()}
        results[name] = result = evaluate_on(truth, found, box_format="xywh")
        report(f"  {name}: AP", "{:.3f} ({:.3f} to {:.3f})".format(*result.intervals()["ap"]))
        if has_radius:
            bands = [
                f"{band.label}: {band.recall:.3f}"
                for band in result.recall_by_radius(FALSE_POSITIVES)
            ]
            report(f"  {name}: recall at {FALSE_POSITIVES} false positives", "; ".join(bands))
    for a, b in ((CONVERTED, PLAIN), (CONVERTED, TURNED), (TURNED, PLAIN)):
        gain = difference(results[a.name], results[b.name])["ap"]
        report(f"  {a.name} − {b.name}", "{:+.3f} ({:+.3f} to {:+.3f})".format(*gain))


def trained(photos: Sequence[Sample], settings: Settings, folder: Path) -> dict[str, Model]:
    """Models that `folder` holds from a run with these settings are not trained again."""
    plain, models = StoredRows(map(shrunk, in_folds(photos, TRAINING))), {}
    for arm in (FIRST, PLAIN, TURNED, CONVERTED):
        schedule = settings.first_steps, settings.retraining_steps, settings.seed
        path = folder / "{}-{}-{}-{}.safetensors".format(arm.name, *schedule)
        if not path.exists():
            start = time.process_time()
            rows = StoredRows(converted(photos, settings.seed)) if arm == CONVERTED else plain
            if arm == FIRST:
                network = new_network(settings.backbone, settings.seed)
            else:
                network = copy.deepcopy(models[FIRST.name].network)
            checkpoint = path.with_suffix(".checkpoint")
            train(network, Batches(arm, plain, rows, settings), settings, checkpoint)
            Model(network, arm.title, TRAINING).save(path)
            checkpoint.unlink(missing_ok=True)
            report(f"{arm.name}: CPU time", f"{time.process_time() - start:.0f} s")
        models[arm.name] = open_model(path)
    del models[FIRST.name]
    return models


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs=2, default=(600, 1200), metavar=("FIRST", "ARM"))
    parser.add_argument("--seed", type=int, default=0, help="of the training")
    parser.add_argument("--out", type=Path, help="keep the models here, and resume from them")
    args = parser.parse_args()
    first, later = args.steps
    settings = Settings(
        args.seed,
        first_steps=first,
        retraining_steps=later,
        batch=BATCH,
        crop=CROP,
        rotation_share=1,
    )
    share_cores(1)
    with (
        open_source(folder_from("FDDB360_TEST_FDDB")) as source,
        tempfile.TemporaryDirectory() as temporary,
    ):
        folder = args.out or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        models = trained(source.samples, settings, folder)
        held_out, random = in_folds(source.samples, folds_of("cv_1")), np.random.default_rng(0)
        ceiling = {each.key: rendered(each, random) for each in held_out}
        compare("Under the ceiling camera", models, ceiling)
        compare("Plain photos", models, {each.key: shrunk(each) for each in held_out})


if __name__ == "__main__":
    main()
