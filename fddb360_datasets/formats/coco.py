"""COCO: images/ and annotations.json."""

import json
from pathlib import Path

from fddb360_datasets.exports.entries import Entry

IMAGES = "images"
FACE = 1  # COCO counts categories from 1


def write(folder: Path, entries: list[Entry], label: str) -> None:
    images = [
        {"id": e.image_id, "file_name": f"{e.stem}.jpg", "width": e.width, "height": e.height}
        for e in entries
    ]
    annotations = [
        {
            "id": face_id,
            "image_id": entry.image_id,
            "category_id": FACE,
            "bbox": box,
            "area": box[2] * box[3],
            "iscrowd": 0,
            "segmentation": [],
        }
        for entry in entries
        for face_id, box in zip(entry.face_ids, entry.boxes, strict=True)
    ]
    document = {
        "info": {"description": label},
        "licenses": [],
        "categories": [{"id": FACE, "name": "face", "supercategory": "person"}],
        "images": images,
        "annotations": annotations,
    }
    (folder / "annotations.json").write_bytes(json.dumps(document).encode())
