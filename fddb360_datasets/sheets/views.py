"""Contact sheets of stored images with their boxes."""

import io
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from fddb360_datasets.errors import Fddb360Error, nearest_name
from fddb360_datasets.fddb.naming import photo_name
from fddb360_datasets.sheets.drawing import CUT_FACE, FACE, Tile, boxed, sheet
from fddb360_datasets.store.reading import Store
from fddb360_datasets.store.schema import file_stem
from fddb360_datasets.store.splits import PATCHES

LEGEND = "Green: faces. Orange: cut faces, which are not ground truth."
MOST_IMAGES = 1200


def select(store: Store, names: Sequence[str]) -> pa.Table:
    """The annotations of these images or photos; with no names, of a sample of the first fold."""
    if not names:
        table = store.annotations([min(store.manifest.folds)])
        return table.take([*range(0, len(table), len(table) // 24 or 1)][:24])
    table = store.annotations(store.manifest.folds)
    rows: dict[str, list[int]] = {}
    for column in ("source", "name"):
        for row, name in enumerate(table[column].to_pylist()):
            rows.setdefault(file_stem(name), []).append(row)
    chosen = []
    for name in names:
        if (stem := file_stem(photo_name(name))) not in rows:
            known = pc.unique(table["name" if "fisheye" in name else "source"]).to_pylist()
            nearest = nearest_name(name, known)
            raise Fddb360Error(
                f"{store.folder} has no image or photo named {name}. The nearest is {nearest}."
            )
        chosen += rows[stem]
    if len(chosen) > MOST_IMAGES:
        raise Fddb360Error(f"a sheet takes {MOST_IMAGES:,} images at most, not {len(chosen):,}.")
    return table.take(chosen)


def view_tiles(store: Store, annotations: pa.Table) -> list[Tile]:
    jpegs = store.images(annotations["name"].to_pylist())
    tiles = []
    for row in annotations.to_pylist():
        boxes = {CUT_FACE: row["cut_faces"]["bbox"], FACE: row["objects"]["bbox"]}
        tiles.append((boxed(Image.open(io.BytesIO(jpegs[row["name"]])), boxes), row["name"]))
    return tiles


def contact_sheet(store: Store, annotations: pa.Table) -> Image.Image:
    tiles = view_tiles(store, annotations)
    rows = [tiles[start : start + PATCHES] for start in range(0, len(tiles), PATCHES)]
    return sheet(rows, f"{store.manifest.label}. {LEGEND}")
