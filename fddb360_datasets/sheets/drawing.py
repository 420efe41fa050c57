"""Drawing boxes on pictures, and laying captioned pictures out in rows."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.files import StrPath, replacing

FACE, CUT_FACE, GUIDE = "#2bff66", "#ffa21f", "#4cc9ff"
TILE = 240  # the height of each picture on a sheet
_GAP, _CAPTION = 8, 20

Tile = tuple[Image.Image, str]  # a picture and its caption


def boxed(
    picture: Image.Image, boxes: dict[str, Iterable[Iterable[float]]], height: int = TILE
) -> Image.Image:
    """The picture at this height, with xywh boxes by colour."""
    scale = height / picture.height
    tile = picture.convert("RGB").resize(
        (round(picture.width * scale) or 1, height), Image.Resampling.LANCZOS
    )
    pen = ImageDraw.Draw(tile)
    for colour, group in boxes.items():
        for x, y, w, h in group:
            pen.rectangle([v * scale for v in (x, y, x + w, y + h)], outline=colour, width=2)
    return tile


def sheet(rows: Sequence[Sequence[Tile]], title: str) -> Image.Image:
    font = ImageFont.load_default(12)

    def room(tile: Tile) -> int:
        return max(tile[0].width, round(font.getlength(tile[1]))) + _GAP

    width = max(round(font.getlength(title)) + _GAP, *(sum(map(room, row)) for row in rows)) + _GAP
    height = max((tile[0].height for row in rows for tile in row), default=TILE)
    pitch = height + _CAPTION + _GAP
    page = Image.new("RGB", (width, _GAP + _CAPTION + pitch * len(rows)), "#16181d")
    pen = ImageDraw.Draw(page)
    pen.text((_GAP, _GAP), title, fill="white", font=font)
    for index, row in enumerate(rows):
        left, top = _GAP, _GAP + _CAPTION + index * pitch
        for tile in row:
            page.paste(tile[0], (left, top))
            pen.text((left, top + height + 3), tile[1], fill="#d0d4dc", font=font)
            left += room(tile)
    return page


def save(page: Image.Image, out: StrPath) -> None:
    if Path(out).suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise Fddb360Error(f"cannot write a picture to {out}", "End its name with .png or .jpg.")
    with replacing(out) as draft:
        page.save(draft, compress_level=1, quality=90)
