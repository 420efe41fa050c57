"""Contact sheets of stored images with their boxes."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image, ImageDraw, ImageFont

from fddb360_datasets.errors import Fddb360Error, nearest_name
from fddb360_datasets.fddb.naming import photo_name
from fddb360_datasets.sheets.drawing import CUT_FACE, FACE, GUIDE, TILE, Tile, boxed, sheet
from fddb360_datasets.store.reading import Store
from fddb360_datasets.store.schema import file_stem
from fddb360_datasets.store.splits import PATCHES

LEGEND = "Green: faces. Orange: cut faces, which are not ground truth."
CONVERTED_LEGEND = "Green: objects, with masks and keypoints in blue. Orange: ignored regions."
MOST_IMAGES = 1200
_FRAME_TILE, _FRAMES_IN_A_ROW = 600, 3  # a camera's frame holds several photos, so it needs room


def select(store: Store, names: Sequence[str]) -> pa.Table:
    """The annotations of these images or photos; with no names, of a sample of the first file."""
    tables = store.annotation_tables("all" if store.converted else store.manifest.folds)
    if not names:
        table, most = next(tables), 9 if store.camera else 24
        return table.take([*range(0, len(table), len(table) // most or 1)][:most])
    stems = [file_stem(photo_name(name)) for name in names]
    found: dict[str, list[pa.Table]] = {stem: [] for stem in stems}
    known: set[str] = set()
    for table in tables:
        photos = table["sources" if store.converted else "source"].to_pylist()
        for row, (name, own) in enumerate(zip(table["name"].to_pylist(), photos, strict=True)):
            for each in [name, *(own if store.converted else [own])]:
                known.add(each)
                if file_stem(each) in found:
                    found[file_stem(each)].append(table.take([row]))
    for name, stem in zip(names, stems, strict=True):
        if not found[stem]:
            alike = (each for each in known if ("fisheye" in each) == ("fisheye" in name))
            nearest = nearest_name(name, sorted(alike) or known)
            raise Fddb360Error(
                f"{store.folder} has no image or photo named {name}. The nearest is {nearest}."
            )
    chosen = [row for stem in stems for row in found[stem]]
    if len(chosen) > MOST_IMAGES:
        raise Fddb360Error(f"a sheet takes {MOST_IMAGES:,} images at most, not {len(chosen):,}.")
    return pa.concat_tables(chosen)


def view_tiles(store: Store, annotations: pa.Table) -> list[Tile]:
    jpegs = store.images(annotations["name"].to_pylist())
    height, tiles = _FRAME_TILE if store.camera else TILE, []
    for row in annotations.to_pylist():
        picture, objects = Image.open(io.BytesIO(jpegs[row["name"]])), row["objects"]
        ignored = row["ignored" if store.converted else "cut_faces"]
        tile = boxed(picture, {CUT_FACE: ignored["bbox"], FACE: objects["bbox"]}, height)
        if store.converted:
            _draw_details(tile, height / picture.height, objects, store.classes.names)
        tiles.append((tile, row["name"]))
    return tiles


def _draw_details(
    tile: Image.Image, scale: float, objects: dict[str, Any], classes: Sequence[str]
) -> None:
    """Masks, keypoints and, if there is more than one class, the names that fit their boxes."""
    pen, font = ImageDraw.Draw(tile), ImageFont.load_default(10)
    for polygons in objects["segmentation"]:
        for polygon in polygons:
            pen.polygon([value * scale for value in polygon], outline=GUIDE)
    for x, y, flag in np.reshape(objects.get("keypoints", []), (-1, 3)) * (scale, scale, 1):
        if flag:
            pen.ellipse([x - 1.5, y - 1.5, x + 1.5, y + 1.5], fill=GUIDE)
    if len(classes) > 1:
        for (x, y, width, _), category in zip(objects["bbox"], objects["category"], strict=True):
            name, place = classes[category][:24], (x * scale + 3, y * scale + 2)
            if font.getlength(name) < width * scale:
                pen.text(place, name, FACE, font, stroke_width=1, stroke_fill="black")


def contact_sheet(store: Store, annotations: pa.Table) -> Image.Image:
    tiles, across = view_tiles(store, annotations), _FRAMES_IN_A_ROW if store.camera else PATCHES
    rows = [tiles[start : start + across] for start in range(0, len(tiles), across)]
    return sheet(rows, f"{store.manifest.label}. {CONVERTED_LEGEND if store.converted else LEGEND}")
