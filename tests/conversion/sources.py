"""A COCO source of flat-coloured shapes, so that a frame's pixels can vouch for its labels."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from fddb360_datasets import Camera

CAMERA = Camera.ideal("equidistant", 180, (256, 256), mount="ceiling")
CAMERA_OPTIONS = ["--camera", "equidistant:180", "--mount", "ceiling", "--size", "256x256"]
COLOURS = {3: (255, 0, 0), 17: (0, 255, 0)}  # by class id
CROWD = {"segmentation": {"size": [120, 160], "counts": [7290, *[20, 100] * 39, 20, 7210]}}


def make_coco(folder, splits, names=("red", "green"), info=None):
    """`splits` gives each one's number of photos. A photo has a red mask with a keypoint, a green
    bare box, and a crowd in RLE."""
    folder, rng = Path(folder), np.random.default_rng(0)
    (folder / "annotations").mkdir(parents=True)
    for split, count in splits.items():
        (folder / split).mkdir()
        images, annotations = [], []
        for number in range(count):
            x, y = rng.integers(8, 30, 2).tolist()
            photo, name = Image.new("RGB", (160, 120), "navy"), f"{split}{number}.jpg"
            corners = [x, y, x + 50, y, x + 50, y + 50, x, y + 50]
            ImageDraw.Draw(photo).polygon(corners, COLOURS[3])
            ImageDraw.Draw(photo).rectangle([95, y, 145, y + 50], COLOURS[17])
            photo.save(folder / split / name, comment=name)  # so that no two files are equal
            images.append({"id": number, "file_name": name, "width": 160, "height": 120})
            shapes = {"segmentation": [corners], "keypoints": [x + 25, y + 25, 2]}
            for labels in (
                {"category_id": 3, "bbox": [x, y, 50, 50], **shapes},
                {"category_id": 17, "bbox": [95, y, 50, 50]},
                {"category_id": 17, "bbox": [60, 90, 40, 20], "iscrowd": 1, **CROWD},
            ):
                annotations.append({"id": len(annotations) + 1, "image_id": number, **labels})
        categories = [
            {"id": 3, "name": names[0], "keypoints": ["middle"], "skeleton": []},
            {"id": 17, "name": names[1]},
        ]
        labels = {"images": images, "annotations": annotations, "categories": categories}
        text = json.dumps({**labels, "info": info or {}})
        (folder / f"annotations/instances_{split}.json").write_text(text)
    return folder


def break_pixels(photo):
    """Leave a JPEG's size and its end, so that only decoding finds the damage."""
    data = bytearray(photo.read_bytes())
    table = data.index(b"\xff\xc4")
    data[table + 5 : table + 21] = b"\xfe" * 16
    photo.write_bytes(data)
