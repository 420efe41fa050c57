"""The paper's recipe: widen a photo, cut six square patches, and warp each onto a disc."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.geometry.objects import Frame, Objects, Sample, in_view
from fddb360_datasets.lenses.paper_window import PaperWindow
from fddb360_datasets.recipes import annotations
from fddb360_datasets.recipes.patches import patch_lefts
from fddb360_datasets.recipes.recipe import Recipe, photo_seed
from fddb360_datasets.recipes.widening import widened


@dataclass(frozen=True)
class PaperRecipe(Recipe):
    """FDDB-360's own: six frames for each photo, and boxes from the paper's eight points.

    Objects get the attribute `radius`. One with half or less of its box in the patch is ignored.
    Every number is exact in float32. Other datasets take `PatchRecipe`.
    """

    name = "paper"

    def __call__(self, samples: Sequence[Sample], seed: int) -> list[Frame]:
        frames = []
        for sample in samples:
            photo = sample.image.pixels()
            try:
                frames += paper_frames(photo, sample.objects, photo_seed(seed, sample.key))
            except Fddb360Error as error:
                raise Fddb360Error(f"{sample.image}: {error}") from error
        return frames


def paper_frames(photo: np.ndarray, objects: Objects, seed: int) -> list[Frame]:
    """The six frames of an RGB photo, whose objects have outlines."""
    wide = widened(photo, objects, seed)
    height, width = wide.image.shape[:2]
    window, lefts = PaperWindow.of_patch(height), patch_lefts(width, height)
    images = window.paste_each(wide.image, lefts)

    # Every object in every patch at once: the first two axes are the patch and the object.
    origins = np.array([[[left, 0, 0, 0]] for left in lefts])
    in_patch = wide.boxes - origins
    trimmed = annotations.trim(in_patch, height)
    visible = annotations.visible_shares(in_patch, trimmed)
    polygons = annotations.to_frame(annotations.box_points(trimmed), window)
    outlines = annotations.clip_to_boxes(wide.outlines - origins[..., None, :2], trimmed)
    outlines = annotations.to_frame(outlines, window)
    boxes = annotations.bounding_boxes(polygons)
    radius = annotations.radii(boxes, window.frame_side)
    ignored = ~in_view(visible) | wide.objects.ignored
    return [
        Frame(
            images[patch],
            Objects(
                boxes[patch, rows],
                classes=wide.objects.classes[rows],
                ignored=ignored[patch, rows],
                visible=visible[patch, rows],
                index=wide.objects.index[rows],
                polygons=polygons[patch, rows],
                outlines=outlines[patch, rows],
                attributes={"radius": radius[patch, rows]},
            ),
        )
        for patch, rows in enumerate(visible > 0)
    ]
