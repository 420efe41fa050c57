"""Whole frames of a camera, each filled with several photos."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, pairwise

import cv2
import numpy as np

from fddb360_datasets.geometry.objects import Objects, Sample
from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.lenses.camera_window import CameraWindow
from fddb360_datasets.recipes.labels import shown_objects, traced
from fddb360_datasets.recipes.occlusion import shown_area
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


def _halvings(window: CameraWindow) -> int:
    """How often a photo can be halved and stay about as fine as the frame's centre, or finer."""
    shrink = min(window.focal / window.camera.focal / _LEAST_SHRINK, *window.size)
    return max(int(math.log2(shrink)), 0)


def _used_size(camera: Camera, size: tuple[int, int]) -> tuple[int, int]:
    """A photo's size without the last columns and rows that halving it would leave over."""
    step = 2 ** _halvings(camera.window((0, 0, 1), least_fov(camera), size))
    return size[0] // step * step, size[1] // step * step


def _halved(sample: Sample, window: CameraWindow) -> tuple[np.ndarray, CameraWindow]:
    """A photo's pixels and its window. A fine photo is halved, and so pastes far more quickly."""
    photo = sample.image.pixels()[: window.size[1], : window.size[0]]
    for _ in range(_halvings(window)):
        size = window.size[0] // 2, window.size[1] // 2
        photo = cv2.resize(photo, size, interpolation=cv2.INTER_AREA)
        window = replace(window, focal=window.focal / 2, size=size)
    return photo, window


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
    frame &= _field(camera)
    return frame


@lru_cache(maxsize=2)
def _field(camera: Camera) -> np.ndarray:
    """H × W × 3 bytes, which are 255 at the pixels inside the rim."""
    x = np.arange(camera.size[0])
    rows = (np.column_stack([x, np.full_like(x, y)]) + 0.5 for y in range(camera.size[1]))
    inside = np.array([camera.radius(row) < 1 for row in rows], np.uint8)
    return cv2.cvtColor(255 * inside, cv2.COLOR_GRAY2RGB)


def _labels(camera: Camera, objects: Sequence[Objects], frames: list[Layout]) -> Iterator[Objects]:
    """Each frame's objects. All frames' move together, which saves most of NumPy's overhead."""
    photos, areas = [], []
    windows = [window for layout in frames for window in layout.values()]
    for layout in frames:
        in_front: list[CameraWindow] = []
        for photo, window in layout.items():
            photos.append(objects[photo])
            areas.append(shown_area(window, in_front))
            in_front.append(window)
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
