"""The paper's recipe for any dataset: any classes and labels, and photos of any shape."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np
import shapely

from fddb360_datasets.geometry.objects import Objects, Sample
from fddb360_datasets.lenses.paper_window import PaperWindow
from fddb360_datasets.recipes.annotations import radii
from fddb360_datasets.recipes.labels import joined, shown_objects, traced
from fddb360_datasets.recipes.patches import patch_starts
from fddb360_datasets.recipes.recipe import Recipe, RecipeFrame, photo_seed
from fddb360_datasets.recipes.widening import with_margins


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
        patches = zip(window.paste_each(wide, starts), starts, repeat(0))
    else:
        patches = zip((window.paste(wide[y : y + side]) for y in starts), repeat(0), starts)
    copies = joined([objects] * len(photo_lefts))
    for image, x, y in patches:
        shown = _in_patch(copies, window, np.array([(x - left, y) for left in photo_lefts]))
        shown.attributes["photo"][:] = 0  # both copies are of one photo
        yield RecipeFrame(image, shown, (sample,))


def _in_patch(copies: Objects, window: PaperWindow, corners: np.ndarray) -> Objects:
    """`corners` holds the patch's top left in the pixels of each copy of the photo."""
    return shown_objects(
        copies,
        shapely.box(*corners.T, *corners.T + window.side),
        lambda points, copy: window.to_frame(points - corners[copy]),
        window.frame_size,
        lambda boxes: radii(boxes, window.frame_side),
    )
