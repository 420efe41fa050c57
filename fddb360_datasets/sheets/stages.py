"""One photo at each stage of the recipe."""

import numpy as np
from PIL import Image, ImageDraw

from fddb360_datasets.fddb.source import Places, open_source_of
from fddb360_datasets.geometry.objects import Frame
from fddb360_datasets.recipes.inpainting.cells import skin_mask
from fddb360_datasets.recipes.patches import patch_lefts
from fddb360_datasets.recipes.recipe import photo_seed
from fddb360_datasets.recipes.widening import widened
from fddb360_datasets.sheets.drawing import FACE, GUIDE, TILE, boxed, sheet
from fddb360_datasets.sheets.views import LEGEND, select, view_tiles
from fddb360_datasets.store.reading import Store


def stage_sheet(store: Store, name: str, places: Places) -> Image.Image:
    """The earlier stages are made again from the source; the last row is what the store holds."""
    with open_source_of(store, places) as source:
        photo = next(sample for sample in source.samples if sample.key == name)
        pixels = photo.image.pixels()
    height, boxes = len(pixels), photo.objects.boxes
    wide = widened(pixels, photo.objects, photo_seed(store.manifest.seed, name))

    labelled = Image.fromarray(pixels.copy())
    line = max(2, height // TILE)
    for outline in Frame(pixels, photo.objects).outlines:
        ImageDraw.Draw(labelled).polygon(outline.ravel().tolist(), outline=GUIDE, width=line)
    skin = np.where(skin_mask(pixels)[..., None], pixels, pixels // 5)
    first_row = [
        (boxed(labelled, {FACE: boxes}), "1. Ellipses and their boxes"),
        (boxed(Image.fromarray(skin), {FACE: boxes}), "2. Skin, which costs more to copy"),
        (boxed(Image.fromarray(wide.image), {}), "3. Widened"),
    ]
    patches = [
        (
            boxed(
                Image.fromarray(wide.image[:, left : left + height]),
                {GUIDE: wide.boxes - [left, 0, 0, 0]},
            ),
            f"4. Patch {patch}",
        )
        for patch, left in enumerate(patch_lefts(wide.image.shape[1], height), 1)
    ]
    views = [
        (tile, f"5. Warped patch {patch}")
        for patch, (tile, _) in enumerate(view_tiles(store, select(store, [name])), 1)
    ]
    return sheet([first_row, patches, views], f"{name}, {store.manifest.label}. {LEGEND}")
