"""Contact sheets of stored images with their boxes."""

import io
from collections.abc import Iterable, Sequence

import pyarrow as pa
from PIL import Image, ImageDraw, ImageFont

from fddb360_datasets.errors import Fddb360Error, nearest_name
from fddb360_datasets.fddb.naming import photo_name
from fddb360_datasets.geometry.objects import Objects
from fddb360_datasets.sheets.drawing import CUT_FACE, FACE, GUIDE, TILE, Tile, boxed, sheet
from fddb360_datasets.store.labels import StoredLabels, labels_in, without_masks
from fddb360_datasets.store.naming import file_stem
from fddb360_datasets.store.reading import Store
from fddb360_datasets.store.splits import PATCHES

LEGEND = "Green: faces. Orange: cut faces, which are not ground truth."
CONVERTED_LEGEND = "Green: objects, with masks and keypoints in blue. Orange: ignored regions."
MOST_IMAGES = 1200
_FRAME_TILE, _FRAMES_IN_A_ROW = 600, 3  # a camera's frame holds several photos, so it needs room


def select(store: Store, names: Sequence[str]) -> StoredLabels:
    """The labels of these images or photos; with no names, of a sample of the first file."""
    tables = store.annotation_tables("all" if store.converted else store.folds_of())
    if names:
        table = _named_rows(store, tables, names)
    else:
        table, most = next(tables), 9 if store.camera else 24
        table = table.take([*range(0, len(table), len(table) // most or 1)][:most])
    return labels_in(table.flatten(), store.classes)


def _named_rows(store: Store, tables: Iterable[pa.Table], names: Sequence[str]) -> pa.Table:
    stems = [file_stem(photo_name(name)) for name in names]
    found: dict[str, list[pa.Table]] = {stem: [] for stem in stems}
    known: set[str] = set()
    for table in tables:
        labels = labels_in(without_masks(table.flatten()), store.classes)
        for row, (image, photos) in enumerate(zip(labels.keys, labels.photos, strict=True)):
            for each in [image, *photos]:
                known.add(each)
                if file_stem(each) in found:
                    found[file_stem(each)].append(table.take([row]))
    for name, stem in zip(names, stems, strict=True):
        if not found[stem]:
            alike = (each for each in known if ("fisheye" in each) == ("fisheye" in name))
            raise Fddb360Error(
                f"{store.folder} has no image or photo named {name}",
                f"The nearest is {nearest_name(name, sorted(alike) or known)}.",
            )
    chosen = [row for stem in stems for row in found[stem]]
    if len(chosen) > MOST_IMAGES:
        raise Fddb360Error(
            f"a sheet takes {MOST_IMAGES:,} images at most, not {len(chosen):,}", "Name fewer."
        )
    return pa.concat_tables(chosen)


def view_tiles(store: Store, labels: StoredLabels) -> list[Tile]:
    """Each image with its labels drawn on it, and its name."""
    jpegs = store.images(labels.keys)
    height, tiles = _FRAME_TILE if store.camera else TILE, []
    for image, name in enumerate(labels.keys):
        picture, objects = Image.open(io.BytesIO(jpegs[name])), labels.subset([image]).objects
        truth, cut_faces = objects[~objects.ignored], labels.cut_faces.subset([image]).objects
        ignored = [*objects.boxes[objects.ignored], *cut_faces.boxes]
        tile = boxed(picture, {CUT_FACE: ignored, FACE: truth.boxes}, height)
        _draw_details(tile, height / picture.height, truth, labels.classes.names)
        tiles.append((tile, name))
    return tiles


def _draw_details(
    tile: Image.Image, scale: float, objects: Objects, classes: Sequence[str]
) -> None:
    """Masks, keypoints and, if there is more than one class, the names that fit their boxes."""
    pen, font = ImageDraw.Draw(tile), ImageFont.load_default(10)
    for polygons in objects.segments or ():
        for polygon in polygons:
            pen.polygon((polygon * scale).ravel().tolist(), outline=GUIDE)
    if objects.keypoints is not None:
        for x, y in objects.keypoints[objects.keypoints[..., 2] > 0][:, :2] * scale:
            pen.ellipse([x - 1.5, y - 1.5, x + 1.5, y + 1.5], fill=GUIDE)
    if len(classes) > 1:
        for (x, y, width, _), category in zip(objects.boxes * scale, objects.classes, strict=True):
            if font.getlength(name := classes[category][:24]) < width:
                pen.text((x + 3, y + 2), name, FACE, font, stroke_width=1, stroke_fill="black")


def contact_sheet(store: Store, labels: StoredLabels) -> Image.Image:
    tiles, across = view_tiles(store, labels), _FRAMES_IN_A_ROW if store.camera else PATCHES
    rows = [tiles[start : start + across] for start in range(0, len(tiles), across)]
    return sheet(rows, f"{store.manifest.label}. {CONVERTED_LEGEND if store.converted else LEGEND}")
