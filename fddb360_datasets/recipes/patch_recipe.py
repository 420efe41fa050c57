"""The paper's recipe for any dataset: any classes and labels, and photos of any shape."""

from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np
import shapely

from fddb360_datasets.geometry.objects import Objects, Sample
from fddb360_datasets.lenses.paper import PaperWindow
from fddb360_datasets.lenses.window import Window
from fddb360_datasets.recipes.labels import shown_objects, traced
from fddb360_datasets.recipes.paper import disc_radii
from fddb360_datasets.recipes.patches import patch_starts
from fddb360_datasets.recipes.recipe import RecipeFrame, photo_seed
from fddb360_datasets.recipes.widening import with_margins


def patch_frames(samples: Sequence[Sample], views: int, seed: int) -> Iterator[RecipeFrame]:
    """Widen each photo, cut square patches along it, and warp each onto a disc.

    The first view has FDDB-360's pixels, where six patches cover the photo. Each later one has new
    margins, and patches at other places.
    """
    for sample in samples:
        photo = sample.image.pixels()
        for view in range(views):
            name = f"{view}:{sample.key}" if view else sample.key
            yield from _one_view(sample, photo, photo_seed(seed, name), shifted=view > 0)


def _one_view(sample: Sample, photo: np.ndarray, seed: int, shifted: bool) -> Iterator[RecipeFrame]:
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
    for image, x, y in patches:
        shown = objects_in_patch(objects, window, np.array([(x - left, y) for left in photo_lefts]))
        shown.attributes["photo"][:] = 0  # both copies are of one photo
        yield RecipeFrame(image, shown, (sample,))


def objects_in_patch(objects: Objects, window: Window, corners: np.ndarray) -> Objects:
    """A photo's `traced` objects in the frame of a window that shows a patch of it.

    `corners` holds the patch's top left, in the pixels of each copy of the photo.
    """
    return shown_objects(
        [objects] * len(corners),
        shapely.box(*corners.T, *(corners + window.size).T),
        lambda points, copies: window.to_frame(points - corners[copies]),
        window.frame_size,
        lambda boxes: disc_radii(boxes, window.frame_size[0]),
    )
