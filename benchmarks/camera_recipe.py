"""The camera recipe on real datasets and cameras: what its frames hold, and its CPU time.

FDDB360_TEST_DATA holds the datasets and calibrations. The peer is deltacamera 0.9, which is left
out if it is not installed. Name `frames` or `speed` to run only that part.
"""

import sys
import time
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import find_spec

import cv2
import numpy as np

from benchmarks.measuring import folder_from, report
from fddb360_datasets.formats.labels.reading import read_labels
from fddb360_datasets.geometry.objects import Sample
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.camera_window import CameraWindow
from fddb360_datasets.pipeline.converted_shards import LEAST_SIDE
from fddb360_datasets.recipes.placement import layouts
from fddb360_datasets.recipes.recipe import Recipe, RecipeFrame, encode_jpeg

DATA = folder_from("FDDB360_TEST_DATA")
CEILING = Camera.ideal("equidistant", 180, (1024, 1024), mount="ceiling")


class Halves:
    """In place of a photo: half red and half blue, so that the gaps between photos are purple."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size

    def pixels(self) -> np.ndarray:
        image = np.full((*self.size[::-1], 3), (255, 0, 0), np.uint8)
        image[len(image) // 2 :] = 0, 0, 255
        return image


@cache
def samples_of(name: str, halves: bool = False) -> list[Sample]:
    """A dataset as one split."""
    return [
        Sample(s.key, "train", Halves(s.size) if halves else s.image, s.objects, s.size, s.id)
        for s in read_labels(DATA / "datasets" / name)
    ]


def frames_of(samples: Sequence[Sample], camera: Camera) -> Iterator[RecipeFrame]:
    recipe = Recipe(camera)
    for group in recipe.groups(len(samples)):
        yield from recipe(samples[group.start : group.stop], 0)


def frames() -> None:
    """Ground truth as a share of the source's; the field's covered pixels; objects by radius."""
    cameras = {
        "wall": Camera.ideal("equidistant"),
        "table": Camera.ideal("equidistant", mount="table"),
        "stereographic:220": Camera.ideal("stereographic", 220, mount=-30),
        "Kalibr": Camera.from_file(DATA / "cameras/ros/camera_info.yaml"),
        "OpenCV": Camera.from_file(DATA / "cameras/opencv-json/calibration.json"),
        "OCamCalib": Camera.from_file(DATA / "cameras/ocamcalib/calib_results_0.txt", fov=190),
    }
    runs = [(name, "ceiling", CEILING) for name in ("coco", "voc", "wider", "yolo")]
    for name, title, camera in runs + [("coco", *each) for each in cameras.items()]:
        samples, brightest, truth = samples_of(name, halves=True), [], []
        centres = np.dstack(np.meshgrid(*(np.arange(0, side, 4) for side in camera.size))) + 0.5
        field = camera.radius(centres) < 1
        for frame in frames_of(samples, camera):
            brightest.append(frame.image[::4, ::4][field].max(axis=1))
            truth.append(frame.objects[~frame.objects.ignored])
        sides = np.concatenate([each.boxes[:, 2:] for each in truth])
        large = sides.max(axis=1) >= LEAST_SIDE
        radii = np.concatenate([each.attributes["radius"] for each in truth])[large]
        wanted = sum((~sample.objects.ignored).sum() for sample in samples) - (~large).sum()
        report(
            f"{name}, {title}: {len(samples)} photos in {len(truth)} frames",
            f"{large.sum() / wanted:.1%} kept; {1 - large.mean():.1%} too small; "
            f"{np.mean(np.array(brightest) > 192):.0%} covered; "
            f"{np.mean(np.array(brightest) < 16):.1%} black; "
            f"{np.mean(radii > 0.75):.0%} past radius 0.75; log size against radius "
            f"{np.corrcoef(radii, np.log(sides[large]).mean(axis=1))[0, 1]:.2f}",
        )


def with_deltacamera(samples: Sequence[Sample], layout: dict[int, CameraWindow]) -> bytes:
    """A plain script, given the poses: 2 × 2 samples a pixel, boxes only, and no occlusion."""
    import deltacamera

    def intrinsics(focal: float, size: Sequence[int]) -> np.ndarray:
        return np.array([[focal, 0, (size[0] - 1) / 2], [0, focal, (size[1] - 1) / 2], [0, 0, 1]])

    fisheye = deltacamera.Camera(
        intrinsic_matrix=intrinsics(CEILING.matrix[0][0], CEILING.size),
        distortion_model=deltacamera.FisheyeKannalaBrandt(np.zeros(4)),
        image_shape=CEILING.size,
    )
    frame = np.zeros((*CEILING.size, 3), np.uint8)
    for photo, window in reversed(layout.items()):
        pinhole = deltacamera.Camera(
            rot_world_to_cam=window.axes,
            intrinsic_matrix=intrinsics(window.focal, window.size),
            image_shape=window.size[::-1],
        )
        left, top, right, bottom = window.bounds  # only the photo's part of the frame is rendered
        part = fisheye.copy(
            intrinsic_matrix=fisheye.intrinsic_matrix - [[0, 0, left], [0, 0, top], [0, 0, 0]],
            image_shape=(bottom - top, right - left),
        )
        pixels = deltacamera.reproject_image(
            samples[photo].image.pixels(), pinhole, part, antialias_factor=2
        )
        cv2.copyTo(pixels, cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), frame[top:bottom, left:right])
        for box in samples[photo].objects.boxes:
            deltacamera.reproject_box_side_midpoints(box, pinhole, fisheye)
    return encode_jpeg(frame)


def speed() -> None:
    """CPU time a photo, as the best of ten turns. A floor only decodes and codes."""
    for name in ("coco", "voc", "wider"):
        samples = samples_of(name)[:64]
        images = [frame.image for frame in frames_of(samples, CEILING)]

        def floor(decode, samples=samples, images=images):
            return [decode(each).shape for each in samples], [*map(encode_jpeg, images)]

        def peer(samples=samples):
            sizes, boxes = [s.size for s in samples], [s.objects.boxes for s in samples]
            poses = layouts(CEILING, sizes, boxes, np.random.default_rng(0))
            return [with_deltacamera(samples, layout) for layout in poses]

        jobs = {
            "floor": lambda floor=floor: floor(lambda each: each.image.pixels()),
            "floor with cv2.imread": lambda f=floor: f(
                lambda each: cv2.imread(str(each.image.path))
            ),
            "ours": lambda each=samples: [encode_jpeg(f.image) for f in frames_of(each, CEILING)],
        }
        if name == "coco" and find_spec("deltacamera"):
            jobs["deltacamera"] = peer
        best = dict.fromkeys(jobs, np.inf)
        for title, job in 10 * [*jobs.items()]:
            start = time.process_time()
            job()
            best[title] = min(best[title], time.process_time() - start)
        for title, cost in best.items():
            figure = f"{1000 * cost / len(samples):.2f} ms ({cost / best['floor']:.2f}×)"
            report(f"{name}: {title}", figure)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for part in sys.argv[1:] or ("frames", "speed"):
        {"frames": frames, "speed": speed}[part]()
