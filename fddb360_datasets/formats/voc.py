"""Pascal VOC: JPEGImages/, Annotations/ and ImageSets/Main/."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from fddb360_datasets.files import write_new
from fddb360_datasets.objects import Sample

IMAGES = "JPEGImages"

_IMAGE = """\
<annotation>
  <filename>{}.jpg</filename>
  <source><database>{}</database></source>
  <size><width>{}</width><height>{}</height><depth>3</depth></size>
{}</annotation>
"""
_OBJECT = """\
  <object>
    <name>{}</name>
    <pose>Unspecified</pose>
    <truncated>{:d}</truncated>
    <difficult>0</difficult>
    <bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>
  </object>
"""


def write(folder: Path, samples: Sequence[Sample], classes: Sequence[str], label: str) -> None:
    annotations, sets = folder / "Annotations", folder / "ImageSets" / "Main"
    annotations.mkdir()
    names, database = [*map(escape, classes)], escape(label)
    for sample in samples:
        (width, height), objects, parts = sample.size, sample.objects, []
        for (x, y, w, h), category, visible in zip(
            objects.boxes.tolist(), objects.classes.tolist(), objects.visible.tolist(), strict=True
        ):
            (xmin, xmax), (ymin, ymax) = _pixels(x, w, width), _pixels(y, h, height)
            parts.append(_OBJECT.format(names[category], visible < 1, xmin, ymin, xmax, ymax))
        text = _IMAGE.format(escape(sample.key), database, width, height, "".join(parts))
        write_new(f"{annotations}/{sample.key}.xml", text.encode())
    sets.mkdir(parents=True)
    (sets / f"{folder.name}.txt").write_bytes("".join(f"{s.key}\n" for s in samples).encode())


def _pixels(start: float, length: float, side: int) -> tuple[int, int]:
    """A span's first and last pixel, counted from 1. It holds at least one of the image's."""
    first = min(max(int(start + 0.5), 0) + 1, side)
    return first, min(max(int(start + length + 0.5), first), side)
