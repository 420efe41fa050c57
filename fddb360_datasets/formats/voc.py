"""Pascal VOC: JPEGImages/, Annotations/ and ImageSets/Main/."""

from pathlib import Path
from xml.sax.saxutils import escape

from fddb360_datasets.exports.entries import Entry
from fddb360_datasets.files import write_new

IMAGES = "JPEGImages"

_IMAGE = """\
<annotation>
  <filename>{stem}.jpg</filename>
  <source><database>{label}</database></source>
  <size><width>{width}</width><height>{height}</height><depth>3</depth></size>
{objects}</annotation>
"""
_OBJECT = """\
  <object>
    <name>face</name>
    <pose>Unspecified</pose>
    <truncated>{:d}</truncated>
    <difficult>0</difficult>
    <bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>
  </object>
"""


def write(folder: Path, entries: list[Entry], label: str) -> None:
    annotations, sets = folder / "Annotations", folder / "ImageSets" / "Main"
    annotations.mkdir()
    for entry in entries:
        # VOC counts pixels from 1, and a box includes both its first and its last. So it is at
        # least one pixel wide and high, or its corners would be in the wrong order.
        objects = "".join(
            _OBJECT.format(visible < 1, x + 1, y + 1, x + max(w, 1), y + max(h, 1))
            for (x, y, w, h), visible in zip(entry.boxes, entry.visible, strict=True)
        )
        text = _IMAGE.format(
            stem=escape(entry.stem),
            label=escape(label),
            width=entry.width,
            height=entry.height,
            objects=objects,
        )
        write_new(f"{annotations}/{entry.stem}.xml", text.encode())
    sets.mkdir(parents=True)
    (sets / f"{folder.name}.txt").write_bytes("".join(f"{e.stem}\n" for e in entries).encode())
