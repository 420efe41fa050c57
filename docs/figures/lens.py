"""Draws the README's pictures from the demo's portrait: `python docs/figures/lens.py`."""

import tempfile
from pathlib import Path

from PIL import Image

from fddb360_datasets import build
from fddb360_datasets.cli.main import main
from fddb360_datasets.demo.photos import make_source
from fddb360_datasets.sheets.drawing import TILE, boxed
from fddb360_datasets.sheets.views import select, view_tiles

with tempfile.TemporaryDirectory() as scratch:
    source = make_source(Path(scratch, "source"))
    store = build(source, Path(scratch, "dataset"), folds=[2], custom=True)
    photo = boxed(Image.open(source / "originalPics/demo/portrait_3.jpg"), {})
    views = [tile for tile, _ in view_tiles(store, select(store, ["demo/portrait_3"]))]

tiles, left = [photo, views[0], views[2], views[5]], 0
strip = Image.new("RGB", (sum(tile.width + 6 for tile in tiles) - 6, TILE), "white")
for tile in tiles:
    strip.paste(tile, (left, 0))
    left += tile.width + 6
strip.save(Path(__file__).with_suffix(".jpg"), quality=88)

with tempfile.TemporaryDirectory() as scratch:
    main(["demo", "--out", scratch])
    frame = Image.open(min(Path(scratch, "drawn").iterdir()))
    frame.resize((480, 480), Image.Resampling.LANCZOS).save(
        Path(__file__).with_name("ceiling.jpg"), quality=85
    )
