"""The paper's recipe for any dataset: any classes and labels, and photos of any shape."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely

from fddb360_datasets.lenses.paper_window import PaperWindow
from fddb360_datasets.objects import Sample
from fddb360_datasets.synthesis.annotations import radii
from fddb360_datasets.synthesis.labels import frame_objects, shown_objects, traced
from fddb360_datasets.synthesis.patches import patch_starts
from fddb360_datasets.synthesis.recipe import Recipe, RecipeFrame, photo_seed
from fddb360_datasets.synthesis.widening import with_margins


@dataclass(frozen=True)
class PatchRecipe(Recipe):
    """Widen each photo, cut square patches along it, and warp each onto a disc.

    Attributes:
        views: Passes over each photo. The first has FDDB-360's pixels, where six patches cover the
            photo. Each later one has new margins, and patches at other places.
    """

    name = "paper"
    camera = None
    views: int = 1

    def __call__(self, samples: Sequence[Sample], seed: int) -> Iterator[RecipeFrame]:
        for sample in samples:
            photo = sample.image.pixels()
            for view in range(self.views):
                name = f"{view}:{sample.key}" if view else sample.key
                yield from _patch_frames(sample, photo, photo_seed(seed, name), shifted=view > 0)


def _patch_frames(
    sample: Sample, photo: np.ndarray, seed: int, shifted: bool
) -> Iterator[RecipeFrame]:
    objects = traced(sample.objects, sample.size)
    wide, photo_lefts = with_margins(photo, objects.boxes, seed)
    height, width = wide.shape[:2]
    window = PaperWindow.of_patch(side := min(width, height))
    starts = patch_starts(max(width, height), side)
    if shifted:  # each patch moves a random part of the way to its neighbours
        steps = np.arange(len(starts))
        moved = steps + np.random.default_rng(seed).uniform(-0.5, 0.5, len(starts))
        starts = np.interp(moved, steps, starts).round().astype(int).tolist()
    if width >= height:
        images, corners = list(window.paste_each(wide, starts)), [(x, 0) for x in starts]
    else:
        images, corners = (
            [window.paste(wide[y : y + side]) for y in starts],
            [(0, y) for y in starts],
        )
    radius = partial(radii, side=window.frame_side)
    for image, (x, y) in zip(images, corners, strict=True):
        copies = [
            shown_objects(
                objects, window, shapely.box(x - left, y, x - left + side, y + side), (x - left, y)
            )
            for left in photo_lefts
        ]
        yield RecipeFrame(image, frame_objects(copies, [0] * len(copies), radius), (sample,))
