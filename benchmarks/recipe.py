"""The warp's accuracy, and the speed of `widen`, `fisheye` and the whole recipe beside peers."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache, partial

import cv2
import numpy as np

from benchmarks.margins import HELD_OUT_FOLDS, patchmatch, telea
from benchmarks.measuring import folder_from, report, seconds
from fddb360_datasets.fddb.folds import photo_rows
from fddb360_datasets.fddb.source import open_source
from fddb360_datasets.geometry.objects import Sample
from fddb360_datasets.lenses.paper import PaperWindow, to_square, view_side
from fddb360_datasets.recipes.paper import fisheye
from fddb360_datasets.recipes.recipe import snapped
from fddb360_datasets.recipes.widening import widen

FIRST_CALL = (
    "import numpy; from fddb360_datasets import fisheye, widen;"
    "fisheye(widen(numpy.zeros((99, 99, 3), 'uint8')).image[:, :99])"
)


def disc_grid(samples: int) -> np.ndarray:
    """The disc coordinates of the centres of a grid with `samples` points a side."""
    steps = (2 * np.arange(samples) + 1) / samples - 1
    return np.stack(np.meshgrid(steps, steps), axis=-1)


@cache
def sample_map(patch_side: int, samples: int) -> np.ndarray:
    square = to_square(disc_grid(view_side(patch_side) * samples))
    return ((square + 1) * patch_side / 2 - 0.5).astype(np.float32)


def supersampled(square: np.ndarray, samples: int) -> np.ndarray:
    """The plain way to warp: the mean of samples × samples bilinear samples a pixel."""
    where, side = sample_map(len(square), samples), view_side(len(square))
    fine = cv2.remap(
        square, where[..., 0], where[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    return cv2.resize(fine, (side, side), interpolation=cv2.INTER_AREA)


def rim_psnrs(square: np.ndarray) -> list[float]:
    """PSNR at radius 0.85 to 0.98 against 8 × 8 samples: of `fisheye`, and of a single sample."""
    reference = supersampled(square.astype(np.float32), 8)
    radius = np.linalg.norm(disc_grid(len(reference)), axis=-1)
    rim = (radius >= 0.85) & (radius <= 0.98)
    views = fisheye(square).image, supersampled(square, 1)
    return [10 * np.log10(255**2 / ((view - reference)[rim] ** 2).mean()) for view in views]


def mark_errors(patch_side: int, count: int) -> np.ndarray:
    """How far, in pixels, random marks out to radius 0.98 land from where annotations put them."""
    random = np.random.default_rng(patch_side)
    radius, angle = 0.98 * np.sqrt(random.random(count)), 2 * np.pi * random.random(count)
    disc = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    errors = []
    for mark in (to_square(disc) + 1) * patch_side / 2:
        across, down = np.exp(-(((np.arange(patch_side) + 0.5 - mark[:, None]) / 1.5) ** 2) / 2)
        dot = np.rint(255 * np.outer(down, across)).astype(np.uint8)
        moments = cv2.moments(fisheye(np.dstack([dot] * 3)).image[..., 0].copy())
        landed = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
        stored = snapped(PaperWindow.of_patch(patch_side).to_frame(mark))
        errors.append(np.linalg.norm(landed - stored))
    return np.array(errors)


def report_accuracy(photos: list[Sample]) -> None:
    errors = np.concatenate([mark_errors(side, 500) for side in (171, 300, 431, 450)])
    report(f"{len(errors)} marks, miss", f"mean {errors.mean():.2f}, worst {errors.max():.2f} px")
    psnrs = []
    for photo in photos:
        pixels = photo.image.pixels()
        side = min(pixels.shape[:2])
        psnrs.append(rim_psnrs(pixels[:side, :side]))
        sample_map.cache_clear()
    for name, values in zip(("fisheye", "one sample"), np.transpose(psnrs), strict=True):
        figures = f"median {np.median(values):.1f}, worst {values.min():.1f} dB"
        report(f"rim PSNR of {len(photos)} photos, {name}", figures)


def cpu_milliseconds(job: Callable[[Sample], object], photos: Sequence[Sample]) -> float:
    job(photos[0])
    start = time.process_time()
    for photo in photos:
        job(photo)
    return 1000 * (time.process_time() - start) / len(photos)


def report_photo_speed(photos: list[Sample]) -> None:
    pixels = {photo.key: photo.image.pixels() for photo in photos}

    def gap_of(fill: Callable[..., np.ndarray], photo: Sample) -> np.ndarray:
        image = pixels[photo.key]
        return fill(image, photo.objects.attributes["ellipse"], 2 * round(image.shape[1] / 5))

    jobs: dict[str, Callable[[Sample], object]] = {
        "PyPatchMatch, the gap alone": partial(gap_of, patchmatch),
        "Telea, the gap alone": partial(gap_of, telea),
        "widen": lambda photo: widen(pixels[photo.key], photo.objects.attributes["ellipse"]),
        "from its file to six rows with JPEGs": lambda photo: photo_rows(photo, seed=0),
    }
    for name, job in jobs.items():
        report(f"CPU time a photo: {name}", f"{cpu_milliseconds(job, photos):.1f} ms")


def report_size_speed(photo: np.ndarray) -> None:
    for side in (64, 450, 2048, 4096):
        square = cv2.resize(photo, (side, side))
        jobs: dict[str, Callable[[], object]] = {
            "widen": partial(widen, square),
            "fisheye": partial(fisheye, square),
        }
        if side <= 450:
            jobs["cv2.remap, 4 × 4 samples, map ready"] = partial(supersampled, square, 4)
        for name, job in jobs.items():
            report(f"{side} × {side}: {name}", f"{1000 * seconds(job):.1f} ms")


def report_first_call() -> None:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        call = partial(subprocess.run, [sys.executable, "-c", FIRST_CALL], env=environment)
        for name in ("first ever, compiling", "later"):
            taken = seconds(lambda: call(check=True), repeats=1)
            report(f"import the recipe and run it once: {name}", f"{taken:.1f} s")


def main() -> None:
    cv2.setNumThreads(1)
    with open_source(folder_from("FDDB360_TEST_FDDB"), folds=HELD_OUT_FOLDS) as source:
        report_accuracy(source.samples[::35])
        report_photo_speed(source.samples[::70])
        report_size_speed(source.samples[0].image.pixels())
    report_first_call()


if __name__ == "__main__":
    main()
