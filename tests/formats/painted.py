"""Random sources in each format and layout, whose objects are painted in their classes' colours."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow
import pyarrow.parquet
from hypothesis import strategies as st
from PIL import Image

from tests.formats.made import text

COLOURS = {"cat": (255, 0, 0), "dog": (0, 255, 0), "face": (0, 0, 255)}
NAMES = list(COLOURS)
CELL = 16  # each object has a column of this width, so none covers another


@dataclass
class Scene:
    """A photo. Each object is a class's name and a box, which may have no area."""

    name: str
    split: str
    size: tuple[int, int]
    objects: list = field(default_factory=list)
    orientation: int = 1
    missing: bool = False

    def paint(self, folder):
        """The photo shows its objects at their boxes once it is upright."""
        picture = Image.new("RGB", self.size)
        for name, (x, y, width, height) in self.objects:
            picture.paste(COLOURS[name], (x, y, x + width, y + height))
        if self.orientation == 6:
            picture = picture.transpose(Image.Transpose.ROTATE_90)
        picture.getexif()[0x0112] = self.orientation
        Path(folder).mkdir(parents=True, exist_ok=True)
        if not self.missing:
            picture.save(f"{folder}/{self.name}.png", exif=picture.getexif())


@st.composite
def scene(draw, name, split, sound=False):
    """With `sound`, its photo is there and its first object has an area."""
    size = draw(st.integers(4 * CELL, 90)), draw(st.integers(30, 60))
    objects = []
    for column in range(draw(st.integers(int(sound), 4))):
        x, y = column * CELL + draw(st.integers(1, 5)), draw(st.integers(1, 15))
        width = draw(st.sampled_from([3, 10] if sound else [0, 3, 10]))
        objects.append((draw(st.sampled_from(NAMES)), (x, y, width, draw(st.integers(2, 14)))))
    missing = not sound and draw(st.integers(0, 5)) == 5
    return Scene(name, split, size, objects, draw(st.sampled_from([1, 6])), missing)


@st.composite
def scenes(draw):
    """Two splits, which use the same names. The first photo of each is sound."""
    return [
        draw(scene(f"p{number}", split, sound=not number))
        for split in ("train", "val")
        for number in range(draw(st.integers(1, 3)))
    ]


def _by_split(scenes):
    return {split: [s for s in scenes if s.split == split] for split in ("train", "val")}


def coco(labels, photos):
    def write(root, scenes):
        for split, own in _by_split(scenes).items():
            images, annotations = [], []
            for number, each in enumerate(own):
                each.paint(f"{root}/{photos.format(split)}")
                size = dict(zip(("width", "height"), each.size, strict=True))
                images.append({"id": number, "file_name": f"{each.name}.png", **size})
                annotations += [
                    {"image_id": number, "category_id": 7 * NAMES.index(name), "bbox": box}
                    for name, box in each.objects
                ]
            categories = [{"id": 7 * number, "name": name} for number, name in enumerate(NAMES)]
            content = {"images": images, "annotations": annotations[::-1], "categories": categories}
            text(f"{root}/{labels.format(split)}", json.dumps(content))

    return write


def yolo(labels, photos, index, polygons=False):
    """`index` says what gives the splits and classes: a config, lists, or the folders."""

    def write(root, scenes):
        for split, own in _by_split(scenes).items():
            names = NAMES[::-1] if index == "folders" and split == "val" else NAMES
            for each in own:
                each.paint(f"{root}/{photos.format(split)}")
                rows = []
                for name, (x, y, w, h) in each.objects:
                    row = [x, y, x + w, y, x, y + h] if polygons else [x + w / 2, y + h / 2, w, h]
                    shares = (value / each.size[n % 2] for n, value in enumerate(row))
                    rows.append(" ".join(map(str, [names.index(name), *shares])))
                text(f"{root}/{labels.format(split)}/{each.name}.txt", "\n".join(rows))
            if index == "lists":
                paths = (f"data/{photos.format(split)}/{each.name}.png" for each in own)
                text(f"{root}/{split.title()}.txt", "\n".join(paths))
                text(f"{root}/obj.names", "\n".join(names))
            elif index == "folders":
                text(f"{root}/{labels.format(split)}/classes.txt", "\n".join(names))
        if index == "config":
            paths = "".join(f"{split}: {photos.format(split)}\n" for split in ("train", "val"))
            text(f"{root}/data.yaml", f"{paths}names: {NAMES}")

    return write


def voc(labels, photos, lists=False):
    def write(root, scenes):
        for split, own in _by_split(scenes).items():
            for each in own:
                each.paint(f"{root}/{photos.format(split)}")
                objects = "".join(
                    f"<object><name>{name}</name><bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin>"
                    f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
                    for name, (x, y, w, h) in each.objects
                )
                xml = f"<annotation>{objects}</annotation>"
                text(f"{root}/{labels.format(split)}/{each.name}.xml", xml)
            if lists:
                sets = Path(root, labels.format(split)).parent / "ImageSets/Main"
                text(sets / f"{split}.txt", "\n".join(each.name for each in own))

    return write


def faces(ending):
    def write(root, scenes):
        for split, own in _by_split(scenes).items():
            lines = []
            for each in own:
                each.objects = [("face", box) for _, box in each.objects]
                each.paint(f"{root}/WIDER_{split}/images/0--Parade")
                lines += [f"0--Parade/{each.name}.png", str(len(each.objects))]
                lines += [" ".join(map(str, box)) + ending for _, box in each.objects]
            text(f"{root}/lists/faces_{split}.txt", "\n".join(lines))

    return write


def image_folder(suffix):
    def write(root, scenes):
        for split, own in _by_split(scenes).items():
            rows = []
            for each in own:
                each.paint(f"{root}/{split}")
                objects = [{"bbox": box, "label": name} for name, box in each.objects]
                rows.append({"file_name": f"{each.name}.png", "objects": objects})
            file = f"{root}/{split}/metadata.{suffix}"
            if suffix == "parquet":
                pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file)
            else:
                text(file, "\n".join(map(json.dumps, rows)))

    return write


LAYOUTS = {
    "coco": coco("annotations/instances_{}2017.json", "{}2017"),
    "coco-roboflow": coco("{}/_annotations.coco.json", "{}"),
    "coco-cvat": coco("annotations/instances_{}.json", "images/{}"),
    "yolo": yolo("labels/{}", "images/{}", "config"),
    "yolo-roboflow": yolo("{}/labels", "{}/images", "config", polygons=True),
    "yolo-darknet": yolo("obj_{}_data", "obj_{}_data", "lists"),
    "yolo-labelimg": yolo("{}", "{}", "folders"),
    "voc": voc("a/b/c/{}/Annotations", "a/b/c/{}/JPEGImages", lists=True),
    "voc-beside": voc("{}", "{}"),
    "voc-nested": voc("Annotations/{}", "images/{}"),
    "wider": faces(" 0 0 0 0 0 0"),
    "fddb": faces(" 1"),
    "hub-jsonl": image_folder("jsonl"),
    "hub-parquet": image_folder("parquet"),
}
