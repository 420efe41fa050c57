"""Does converting help? One CNN trained four ways, equally long, for three ceiling cameras.

A seed's models all go on from one first stage on plain photos. They learn from `cv_1`'s training
photos, and are tested on its other photos, which this file renders with none of the package's lens
code. The lenses have one scale on their axes, so the plain and turned models serve all three.
One model learns from frames that are rendered as the test's are, which is the most that any
conversion could do.
"""

import argparse
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.measuring import folder_from, report
from fddb360_datasets.baselines.cnn.batches import Batches
from fddb360_datasets.baselines.cnn.model import Model, new_network, open_model
from fddb360_datasets.baselines.cnn.samples import in_folds
from fddb360_datasets.baselines.cnn.settings import FIRST, Arm, Settings
from fddb360_datasets.baselines.cnn.training import share_cores, train
from fddb360_datasets.detection.unwarping import through_lens
from fddb360_datasets.fddb.source import open_source
from fddb360_datasets.geometry.objects import Frame, Objects, Sample
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.recipes.recipe import Recipe, encode_jpeg
from fddb360_datasets.scoring.bootstrap import difference
from fddb360_datasets.scoring.evaluation import evaluate_on
from fddb360_datasets.scoring.truth import plain_truth
from fddb360_datasets.store.labels import StoredImage
from fddb360_datasets.store.splits import CROSS_VALIDATION, folds_of

FOCAL = 384 / np.pi  # pixels a radian, on the axis
# For each lens of 180°: from a ray's angle to its radius in focal lengths, and back.
LENSES = {
    "equidistant": (lambda angle: angle, lambda radius: radius),
    "equisolid": (lambda angle: 2 * np.sin(angle / 2), lambda radius: 2 * np.arcsin(radius / 2)),
    "orthographic": (np.sin, np.arcsin),
}
VIEWS = 3  # passes of the conversion
BATCH, CROP = 8, 96
FALSE_POSITIVES = 50  # at which recall is read
TRAINING = CROSS_VALIDATION["cv_1"]["train"]
PLAIN = Arm("plain", "plain photos", plain_share=1)
TURNED = Arm("turned", "plain photos, turned", plain_share=0, rotation="any")
CONVERTED = Arm("converted", "converted photos", plain_share=0)
RENDERED = Arm("rendered", "frames like the test's", plain_share=0)


def stored(frames: Iterable[Frame]) -> list[Sample]:
    """Training images, kept as JPEG as a dataset keeps them."""
    samples = []
    for number, frame in enumerate(frames):
        image = StoredImage("", encode_jpeg(frame.image))
        faces = frame.objects[~frame.objects.ignored]
        samples.append(Sample(str(number), "train", image, faces, frame.image.shape[1::-1], number))
    return samples


def shrunk(photo: Sample) -> Frame:
    """At the scale that the lens gives a photo of 65°, so that all models see like sizes."""
    zoom = FOCAL * np.radians(65) / max(photo.size)
    image = cv2.resize(photo.image.pixels(), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return Frame(image, Objects(photo.objects.boxes * zoom, outlines=photo.objects.outlines * zoom))


def camera_with(lens: str) -> Camera:
    radius = FOCAL * LENSES[lens][0](np.pi / 2)
    side = 2 * round(radius + 0.49)
    disc = side / 2, side / 2, radius
    return Camera.ideal(lens, 180, (side, side), disc=disc, mount="ceiling")


def converted(photos: Sequence[Sample], lens: str, seed: int) -> Iterator[Frame]:
    recipe = Recipe(camera_with(lens), VIEWS)
    for fold in TRAINING:
        split = in_folds(photos, [fold])
        for group in recipe.groups(len(split)):
            yield from recipe(split[group.start : group.stop], seed)


def rendered(photo: Sample, lens: str, random: np.random.Generator) -> tuple[Frame, np.ndarray]:
    """A ceiling camera's frame of one photo, from 3 × 3 samples a pixel, and the pixels it covers.

    The photo's centre is drawn evenly over the disc out to 70°. Faces on the rim are ignored.
    """
    to_radius, to_angle = LENSES[lens]
    size, side, rim = np.array(photo.size), camera_with(lens).size[0], to_radius(np.pi / 2)
    focal = size.max() / 2 / np.tan(np.radians(random.uniform(50, 80)) / 2)
    # Tilt the photo towards its own top, so that heads point outward, and then spin it.
    angles = [70 * np.sqrt(random.random()), random.uniform(0, 360)]
    turn = Rotation.from_euler("xz", angles, degrees=True).as_matrix()

    def rays_of(points: np.ndarray) -> np.ndarray:
        return np.dstack([points - size / 2, np.full(points.shape[:2], focal)]) @ turn.T

    def in_frame(rays: np.ndarray) -> np.ndarray:
        across = np.linalg.norm(rays[..., :2], axis=2, keepdims=True)
        angle = np.arctan2(across, rays[..., 2:]).clip(max=np.pi / 2)
        return side / 2 + FOCAL * to_radius(angle) * rays[..., :2] / across

    extent = in_frame(rays_of(np.dstack(np.meshgrid(*np.linspace(0, size, 8).T)))).reshape(-1, 2)
    low, high = np.array([extent.min(0) - 4, extent.max(0) + 4]).clip(0, side).astype(int)
    steps = [np.arange(3 * a, 3 * b, dtype="f4") for a, b in zip(low, high, strict=True)]
    x, y = (((each + 0.5) / 3 - side / 2) / FOCAL for each in np.meshgrid(*steps))
    radius = np.sqrt(x * x + y * y)
    angle = to_angle(radius.clip(max=rim))
    scale = np.sin(angle) / radius
    rays = cv2.transform(np.dstack([x * scale, y * scale, np.cos(angle)]), turn.T)
    depth = np.maximum(rays[..., 2], 1e-3)
    maps = [(rays[..., k] / depth * focal + (size[k] - 1) / 2).astype("f4") for k in (0, 1)]
    fine = cv2.remap(
        cv2.cvtColor(photo.image.pixels(), cv2.COLOR_RGB2RGBA), *maps, cv2.INTER_LINEAR
    )
    fine[radius > rim] = 0
    image = np.zeros((side, side, 4), np.uint8)
    part = cv2.resize(fine, (high - low).tolist(), interpolation=cv2.INTER_AREA)
    image[low[1] : high[1], low[0] : high[0]] = part

    rays = rays_of(photo.objects.outlines.clip(0, size))
    outlines = in_frame(rays)
    first, last = outlines.min(axis=1), outlines.max(axis=1)
    faces = Objects(np.hstack([first, last - first]), ignored=rays[..., 2].min(axis=1) < 0)
    return Frame(image[..., :3].copy(), faces), image[..., 3] > 0


def test_frames(photos: Sequence[Sample], lens: str, seed: int = 0) -> dict[str, Frame]:
    """Each photo joins the first frame in which it touches no other."""
    frames: list[tuple[Frame, np.ndarray]] = []
    random = np.random.default_rng(seed)
    for photo in photos:
        new, needed = rendered(photo, lens, random)
        for place, (old, taken) in enumerate(frames):
            if not (taken & needed).any():
                boxes = np.vstack([old.boxes, new.boxes])
                faces = Objects(boxes, ignored=np.r_[old.objects.ignored, new.objects.ignored])
                frames[place] = Frame(old.image + new.image, faces), taken | needed
                break
        else:
            frames.append((new, needed))
    return {f"frame_{place}": frame for place, (frame, _) in enumerate(frames)}


def trained(
    arm: Arm, lens: str, photos: Sequence[Sample], settings: Settings, folder: Path
) -> Model:
    """A model that `folder` holds from a run with these settings is not trained again."""
    name = f"{arm.name}-{lens}" if arm in (CONVERTED, RENDERED) else arm.name
    schedule = settings.first_steps, settings.retraining_steps, settings.seed
    path = folder / "{}-{}-{}-{}.safetensors".format(name, *schedule)
    if not path.exists():
        if arm == FIRST:
            network = new_network(settings.backbone, settings.seed)
        else:
            network = trained(FIRST, lens, photos, settings, folder).network
        start = time.process_time()
        if arm == CONVERTED:
            rows = stored(converted(photos, lens, settings.seed))
        elif arm == RENDERED:
            passes = product(range(1, VIEWS + 1), TRAINING)
            parts = (test_frames(in_folds(photos, [f]), lens, 100 * n + f) for n, f in passes)
            rows = stored(frame for part in parts for frame in part.values())
        else:
            rows = stored(map(shrunk, in_folds(photos, TRAINING)))
        checkpoint = path.with_suffix(".checkpoint")
        train(network, Batches(arm, rows, rows, settings), settings, checkpoint)
        Model(network, arm.title, TRAINING).save(path)
        checkpoint.unlink(missing_ok=True)
        report(f"{path.stem}: CPU time", f"{time.process_time() - start:.0f} s")
    return open_model(path)


def compare(detectors: dict[str, Any], frames: dict[str, Frame], camera: Camera) -> None:
    """Score each detector, and each against the turned one. Intervals resample the frames."""
    faces = {name: frame.boxes[~frame.objects.ignored] for name, frame in frames.items()}
    truth = plain_truth(
        faces,
        dict.fromkeys(frames, camera.size),
        radius={name: camera.radius(b[:, :2] + b[:, 2:] / 2) for name, b in faces.items()},
        ignored={name: frame.boxes[frame.objects.ignored] for name, frame in frames.items()},
    )
    report("  tested on", f"{len(frames):,} frames, {sum(map(len, faces.values())):,} faces")
    results = {}
    for name, detector in detectors.items():
        found = {image: detector(frame.image) for image, frame in frames.items()}
        results[name] = result = evaluate_on(truth, found, box_format="xywh")
        report(f"  {name}: AP", "{:.3f} ({:.3f} to {:.3f})".format(*result.intervals()["ap"]))
        bands = [f"{b.label}: {b.recall:.3f}" for b in result.recall_by_radius(FALSE_POSITIVES)]
        report(f"  {name}: recall at {FALSE_POSITIVES} false positives", "; ".join(bands))
        if name != TURNED.name:
            gain = difference(result, results[TURNED.name])["ap"]
            report(f"  {name} − turned", "{:+.3f} ({:+.3f} to {:+.3f})".format(*gain))


def settings_for(seed: int, first_steps: int, arm_steps: int) -> Settings:
    steps = {"first_steps": first_steps, "retraining_steps": arm_steps}
    return Settings(seed, **steps, batch=BATCH, crop=CROP, rotation_share=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs=2, default=(400, 700), metavar=("FIRST", "ARM"))
    parser.add_argument("--seeds", type=int, nargs="+", default=(0, 1, 2), help="of the training")
    parser.add_argument("--lenses", nargs="+", choices=LENSES, default=[*LENSES])
    parser.add_argument("--out", type=Path, help="keep the models here, and resume from them")
    args = parser.parse_args()
    share_cores(1)
    with (
        open_source(folder_from("FDDB360_TEST_FDDB")) as source,
        tempfile.TemporaryDirectory() as temporary,
    ):
        folder = args.out or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        held_out = in_folds(source.samples, folds_of("cv_1"))
        frames = {lens: test_frames(held_out, lens) for lens in args.lenses}
        for seed in args.seeds:
            settings = settings_for(seed, *args.steps)
            for lens in args.lenses:
                detectors: dict[str, Any] = {
                    arm.name: trained(arm, lens, source.samples, settings, folder)
                    for arm in (TURNED, CONVERTED, RENDERED, PLAIN)
                }
                camera = camera_with(lens)
                detectors["plain, in the panorama"] = through_lens(detectors[PLAIN.name], camera)
                report(lens, f"seed {seed}")
                compare(detectors, frames[lens], camera)


if __name__ == "__main__":
    main()
