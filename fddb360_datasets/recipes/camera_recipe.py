"""Whole frames of a camera, each filled with several photos."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, pairwise

import cv2
import numpy as np

from fddb360_datasets.formats.images import PhotoFile
from fddb360_datasets.geometry.objects import Objects, Sample
from fddb360_datasets.kernels import kernel
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.camera_window import CameraWindow
from fddb360_datasets.recipes.labels import shown_objects, traced
from fddb360_datasets.recipes.occlusion import shown_areas
from fddb360_datasets.recipes.placement import Layout, layouts, least_fov
from fddb360_datasets.recipes.recipe import RecipeFrame, photo_seed

_LEAST_SHRINK = 0.9  # pixels of a halved photo for one of the frame


def camera_frames(
    camera: Camera, samples: Sequence[Sample], views: int, seed: int
) -> Iterator[RecipeFrame]:
    """Each photo is a pinhole view, upright for the mount, aimed so that its objects show."""
    if len({sample.split for sample in samples}) > 1:
        raise ValueError("photos of different splits must not share a frame")
    random = np.random.default_rng([photo_seed(seed, sample.key) for sample in samples])
    sizes = [_used_size(camera, sample.size) for sample in samples]
    objects = [traced(sample.objects, size) for sample, size in zip(samples, sizes, strict=True)]
    boxes = [each.boxes[~each.ignored] for each in objects]
    for _ in range(views):
        frames = list(layouts(camera, sizes, boxes, random))
        for layout, shown in zip(frames, _labels(camera, objects, frames), strict=True):
            pictures = [_halved(samples[photo], window) for photo, window in layout.items()]
            image = _backdrop(camera, pictures)
            for picture, window in reversed(pictures):
                window.paste_into(image, picture)
            yield RecipeFrame(image, shown, tuple(samples[photo] for photo in layout))


def _step(camera: Camera, focal: float, size: tuple[int, int]) -> int:
    """The greatest power of two that leaves a photo about as fine as the frame's centre."""
    shrink = min(focal / camera.focal / _LEAST_SHRINK, *size)
    return 2 ** max(int(math.log2(shrink)), 0)


def _used_size(camera: Camera, size: tuple[int, int]) -> tuple[int, int]:
    """A photo's size without the last columns and rows that halving it would leave over."""
    step = _step(camera, max(size) / 2 / math.tan(math.radians(least_fov(camera) / 2)), size)
    return size[0] // step * step, size[1] // step * step


def _halved(sample: Sample, window: CameraWindow) -> tuple[np.ndarray, CameraWindow]:
    """A photo's pixels and its window. A fine photo is halved, and so pastes far more quickly."""
    step = _step(window.camera, window.focal, window.size)
    width, height = size = window.size[0] // step, window.size[1] // step
    if isinstance(sample.image, PhotoFile):
        photo = sample.image.pixels(step)[:height, :width]
    else:
        whole = sample.image.pixels()[: height * step, : width * step]
        photo = cv2.resize(whole, size, interpolation=cv2.INTER_AREA)
    return photo, replace(window, focal=window.focal / step, size=size)


def _backdrop(camera: Camera, pictures: Sequence[tuple[np.ndarray, CameraWindow]]) -> np.ndarray:
    """A frame whose field is a smooth blend of the mean colours of the nearest photos.

    Only one colour comes from each photo, so no gap between them can show an unlabelled object.
    """
    colours = np.array([cv2.mean(picture)[:3] for picture, _ in pictures])
    centres = camera.project([window.axes[2] for _, window in pictures], clamp=True) / camera.size
    steps = np.linspace(0, 1, 24)[:, None]
    squared = (steps - centres[:, 0]) ** 2 + ((steps - centres[:, 1]) ** 2)[:, None]
    weights = (squared + 0.01) ** -3
    coarse = weights @ colours / weights.sum(axis=2, keepdims=True)
    frame = cv2.resize(coarse.round().astype(np.uint8), camera.size)
    _clear(frame.reshape(-1), _outside(camera))
    return frame


@lru_cache(maxsize=2)
def _outside(camera: Camera) -> np.ndarray:
    """N × 2: the start and stop of each run of a frame's bytes that lies outside the rim."""
    x = np.arange(camera.size[0])
    rows = (np.column_stack([x, np.full_like(x, y)]) + 0.5 for y in range(camera.size[1]))
    inside = np.concatenate([camera.radius(row) < 1 for row in rows])
    return 3 * np.flatnonzero(np.diff(inside, prepend=True, append=True)).reshape(-1, 2)


@kernel
def _clear(values: np.ndarray, runs: np.ndarray) -> None:
    for k in range(len(runs)):
        values[runs[k, 0] : runs[k, 1]] = 0


def _labels(camera: Camera, objects: Sequence[Objects], frames: list[Layout]) -> Iterator[Objects]:
    """Each frame's objects. All frames' move together, which saves most of NumPy's overhead."""
    photos = [objects[photo] for layout in frames for photo in layout]
    windows = [window for layout in frames for window in layout.values()]
    areas = shown_areas(windows, np.arange(len(frames)).repeat([*map(len, frames)]))
    # A window's rays are linear in its points: these are their steps across and down, and start.
    start, across, down = np.stack([each.rays([(0, 0), (1, 0), (0, 1)]) for each in windows], 1)
    across, down = across - start, down - start

    def to_frame(points: np.ndarray, photos: np.ndarray) -> np.ndarray:
        rays = start.take(photos, 0) + points[:, :1] * across.take(photos, 0)
        return camera.project(rays + points[:, 1:] * down.take(photos, 0), clamp=True)

    def radii(boxes: np.ndarray) -> np.ndarray:
        return np.minimum(camera.radius(boxes[:, :2] + boxes[:, 2:] / 2), 1)

    shown = shown_objects(photos, areas, to_frame, camera.size, radii)
    owners = shown.attributes["photo"]
    for first, stop in pairwise(accumulate(map(len, frames), initial=0)):
        in_frame = shown[(first <= owners) & (owners < stop)]
        in_frame.attributes["photo"][:] -= first
        yield in_frame
