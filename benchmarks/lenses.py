"""Cameras, windows and RandomFisheye: their accuracy, and their speed beside other libraries.

FDDB360_TEST_DATA holds real cameras, frames and COCO photos. The peers are albumentations 2.0.8 and
deltacamera 0.9; each is left out if it is not installed. Name parts to run only those:
`python -m benchmarks.lenses speed scale`.
"""

import os
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import cycle

import cv2
import numpy as np

from benchmarks.measuring import folder_from, report
from fddb360_datasets.augmentation.random_fisheye import RandomFisheye
from fddb360_datasets.geometry.objects import Objects
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.camera_window import CameraWindow
from tests.lenses import measures

DATA = folder_from("FDDB360_TEST_DATA")
LENS = "ros/camera_info.yaml"  # Kannala–Brandt, which deltacamera has too


def milliseconds(jobs: dict[str, Callable[[], object]], rounds: int = 40) -> dict[str, float]:
    """Each job's mean CPU time. They take turns, after one call each to warm up."""
    times = np.zeros((rounds + 1, len(jobs)))
    for row, column in np.ndindex(times.shape):
        start = time.process_time()
        [*jobs.values()][column]()
        times[row, column] = time.process_time() - start
    return dict(zip(jobs, 1000 * times[1:].mean(axis=0), strict=True))


def photos(count: int) -> list[np.ndarray]:
    entries = [image for image, _ in measures.coco_photos(DATA)]
    paths = [image["path"] for image in entries if (image["width"], image["height"]) == (640, 480)]
    return [cv2.imread(str(path)) for path in paths[:count]]


def some_boxes(count: int) -> np.ndarray:
    return np.random.default_rng(0).uniform((0, 0, 20, 20), (520, 360, 120, 120), (count, 4))


def drawn_windows(count: int, **options: object) -> list[CameraWindow]:
    turn = RandomFisheye(measures.real_camera(DATA, LENS, fov=180), **options)
    blank, nothing = np.zeros((480, 640, 3), np.uint8), Objects(np.empty((0, 4)))
    return [turn.draw(blank, nothing).window for _ in range(count)]


def with_deltacamera(window: CameraWindow, photo: np.ndarray) -> np.ndarray:
    """The same paste, at 2 × 2 samples a pixel."""
    import deltacamera

    def intrinsics(matrix: object) -> np.ndarray:
        return np.vstack([np.subtract(matrix, [0, 0, 0.5]), [0, 0, 1]])

    pinhole = deltacamera.Camera(
        rot_world_to_cam=window.axes,
        intrinsic_matrix=intrinsics([[window.focal, 0, 320], [0, window.focal, 240]]),
        image_shape=(480, 640),
    )
    fisheye = deltacamera.Camera(
        intrinsic_matrix=intrinsics(window.camera.matrix),
        distortion_model=deltacamera.FisheyeKannalaBrandt(np.array(window.camera.coefficients)),
        image_shape=window.frame_size[::-1],
    )
    return deltacamera.reproject_image(photo, pinhole, fisheye, antialias_factor=2)


def points() -> None:
    for name in measures.CALIBRATIONS:
        camera = measures.real_camera(DATA, name)
        if camera.model == "ocamcalib":
            error = measures.ocamcalib_error(DATA / "cameras" / name, camera)
        else:
            K = np.vstack([np.subtract(camera.matrix, [0, 0, 0.5]), [0, 0, 1]])
            error = measures.opencv_error(K, camera.coefficients, camera)
        trip = measures.round_trip_error(camera)
        report(
            f"{name}, {camera.fov:.0f}°: from its library; round trip",
            f"{error:.1e}; {trip:.1e} px",
        )


def scenes() -> None:
    camera = measures.real_camera(DATA, "opencv-json/calibration.json")
    for path in sorted(DATA.glob("cameras/opencv-json/board-*.png")):
        report(
            f"{path.name}: from a flat grid",
            f"{measures.board_error(camera, cv2.imread(str(path))):.2f} px RMS",
        )
    for name in measures.PANORAMAS:
        figure = measures.panorama_decibels(DATA, name)
        report(f"{name}: pasted against projected", f"{figure:.1f} dB")


def labels() -> None:
    for mount in ("wall", "ceiling"):
        camera = Camera.ideal("equidistant", mount=mount)
        errors = measures.keypoint_errors(camera, 200)
        report(
            f"{mount}: keypoints from marks, median; worst",
            f"{np.median(errors):.3f}; {errors.max():.3f} px",
        )
        for kind, overlaps in measures.box_overlaps(DATA, camera).items():
            figures = "{:.3f}; {:.3f}".format(*np.percentile(overlaps, [50, 5]))
            report(f"{mount}: overlap of {len(overlaps)} {kind}, median; 5th centile", figures)


def aliasing() -> None:
    """Away from the photo's edge, which deltacamera does not blend; then over the whole result."""
    for width in (640, 320, 160):
        figures = []
        size = width, width * 3 // 4
        for photo, window in zip(photos(6), drawn_windows(6, size=size), strict=True):
            reference = measures.supersampled(photo, window.to_flat, size)
            ours = np.zeros_like(photo, shape=reference.shape)
            covered = window.paste_into(ours, photo) & (
                window.camera.unproject(measures.centres(size))[..., 2] > 0.1
            )
            inner = cv2.erode(covered.view(np.uint8), np.ones((7, 7))) > 0
            images = [ours, with_deltacamera(window, photo)] if find_spec("deltacamera") else [ours]
            inside = [measures.decibels(image[inner], reference[inner]) for image in images]
            figures.append([measures.decibels(ours, reference), *inside])
        for name, column in zip(
            ("whole", "inside", "inside, deltacamera"), np.transpose(figures), strict=False
        ):
            report(
                f"640 px to {width} against 8 × 8, {name}: mean; worst",
                f"{column.mean():.1f}; {column.min():.1f} dB",
            )


def speed() -> None:
    (photo,), turn = photos(1), RandomFisheye(measures.real_camera(DATA, LENS, fov=180))
    for count in (0, 10, 100):
        boxes = some_boxes(count)
        jobs = {"ours": lambda boxes=boxes: turn.apply(photo, boxes)}
        if count and find_spec("albumentations"):
            import albumentations as A

            theirs = A.Compose(
                [A.OpticalDistortion(mode="fisheye", p=1)], A.BboxParams("coco", ["labels"])
            )
            jobs["Albumentations"] = lambda boxes=boxes, theirs=theirs: theirs(
                image=photo, bboxes=boxes, labels=[0] * len(boxes)
            )
        if not count and find_spec("deltacamera"):
            windows = cycle(drawn_windows(41))  # the poses that `turn` draws
            jobs["deltacamera"] = lambda windows=windows: with_deltacamera(next(windows), photo)
        times = milliseconds(jobs)
        for name, cost in times.items():
            report(
                f"640 × 480, {count} boxes: {name}", f"{cost:.2f} ms ({cost / times['ours']:.1f}×)"
            )


def scale() -> None:
    camera = Camera.ideal("equidistant")
    for size in ((256, 256), (640, 480), (1920, 1080), (3840, 2160)):
        photo, turn = cv2.resize(photos(1)[0], size), RandomFisheye(camera)
        cost = milliseconds({"": lambda turn=turn, photo=photo: turn.apply(photo, [])}, 20)[""]
        tracemalloc.start()
        turn.apply(photo, [])
        extra = (tracemalloc.get_traced_memory()[1] - photo.nbytes) / 1e6
        tracemalloc.stop()
        figures = f"{cost:.2f} ms; {1e6 * cost / np.prod(size):.1f} ns a pixel; {extra:.1f} MB"
        report("{} × {}: time; memory beside the result".format(*size), figures)


def cutting() -> None:
    """Eight 90° windows from a frame of 2048², as it is and after halving it once."""
    frame = cv2.imread(str(DATA / "frames/ceiling/images/Lunch3_000001.jpg"))
    directions = measures.rays_at(np.ones(8), np.arange(8) * np.pi / 4)

    def halved() -> np.ndarray:
        return cv2.resize(frame, (1024, 1024), interpolation=cv2.INTER_AREA)

    def cut(windows: list[CameraWindow], image: Callable[[], np.ndarray]) -> None:
        pixels = image()
        for window in windows:
            window.cut(pixels)

    def remap(maps: list[np.ndarray]) -> None:
        for ready in maps:
            cv2.remap(frame, ready, None, cv2.INTER_LINEAR)

    for side in (960, 640, 416):
        cameras = (Camera.ideal("equidistant", size=(n, n)) for n in (2048, 1024))
        whole, half = ([c.window(ray, 90, (side, side)) for ray in directions] for c in cameras)
        grid = measures.centres((side, side))
        maps = [(window.to_frame(grid) - 0.5).astype(np.float32) for window in whole]
        jobs = {
            "cut": partial(cut, whole, lambda: frame),
            "halved": partial(cut, half, halved),
            "remap": partial(remap, [np.nan_to_num(ready, nan=-9) for ready in maps]),
        }
        figures = "{:.1f}; {:.1f}; {:.1f} ms".format(*milliseconds(jobs, 10).values())
        report(f"8 windows of {side} px: cut; halved, then cut; cv2.remap", figures)


if __name__ == "__main__":
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    cv2.setNumThreads(1)
    parts = {
        part.__name__: part for part in (points, scenes, labels, aliasing, speed, scale, cutting)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
