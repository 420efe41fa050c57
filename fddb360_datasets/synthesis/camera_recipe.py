"""Whole frames of a camera, each filled with several photos."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fddb360_datasets.lenses.camera import Camera
from fddb360_datasets.objects import Sample
from fddb360_datasets.synthesis.labels import frame_objects, shown_objects, traced
from fddb360_datasets.synthesis.occlusion import shown_area
from fddb360_datasets.synthesis.placement import layouts
from fddb360_datasets.synthesis.recipe import Recipe, RecipeFrame, photo_seed


@dataclass(frozen=True)
class CameraRecipe(Recipe):
    """Each photo is a pinhole view, upright for the mount, aimed so that its objects show.

    Attributes:
        camera: The lens, its mount and the size of its frames.
        views: Passes over the photos. Each pass shows each photo once, in a new place.
    """

    name = "camera"
    group_size = 64  # about nine frames, of which only the last may run out of photos
    camera: Camera
    views: int = 1

    def __call__(self, samples: Sequence[Sample], seed: int) -> Iterator[RecipeFrame]:
        if len({sample.split for sample in samples}) > 1:
            raise ValueError("photos of different splits must not share a frame")
        random = np.random.default_rng([photo_seed(seed, sample.key) for sample in samples])
        objects = [traced(sample.objects, sample.size) for sample in samples]
        boxes = [each.boxes[~each.ignored] for each in objects]
        for _ in range(self.views):
            for layout in layouts(self.camera, [sample.size for sample in samples], boxes, random):
                image = np.zeros((*self.camera.size[::-1], 3), np.uint8)
                for photo, window in reversed(layout.items()):
                    window.paste_into(image, samples[photo].image.pixels())
                windows = list(layout.values())
                shown = [
                    shown_objects(objects[photo], window, shown_area(window, windows[:depth]))
                    for depth, (photo, window) in enumerate(layout.items())
                ]
                labels = frame_objects(shown, range(len(shown)), self._radii)
                yield RecipeFrame(image, labels, tuple(samples[photo] for photo in layout))

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"camera": self.camera.to_dict()}

    def _radii(self, boxes: np.ndarray) -> np.ndarray:
        return np.minimum(self.camera.radius(boxes[:, :2] + boxes[:, 2:] / 2), 1)
