"""What the export formats need to know about an image."""

from typing import NamedTuple

import pyarrow as pa

from fddb360_datasets.store.schema import file_stem


class Entry(NamedTuple):
    image_id: int
    stem: str  # of its files
    width: int
    height: int
    face_ids: list[int]
    boxes: list[list[float]]  # x, y, w, h
    visible: list[float]


def entries_of(annotations: pa.Table) -> list[Entry]:
    table = annotations.flatten()
    columns = ["image_id", "name", "width", "height", "objects.id", "objects.bbox"]
    values = (table[column].to_pylist() for column in [*columns, "objects.visible"])
    return [
        Entry(image_id, file_stem(name), *rest)
        for image_id, name, *rest in zip(*values, strict=True)
    ]
