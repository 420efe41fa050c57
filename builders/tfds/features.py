"""The schema as TFDS features, and a stored row as a TFDS example."""

from typing import Any

import numpy as np
import pyarrow as pa
from tensorflow_datasets import features

from fddb360_datasets.store.schema import ARROW_SCHEMA, CATEGORIES, FIELDS


class ExactJpeg(features.Image):
    """Decodes to the pixels that Pillow and OpenCV give. TensorFlow's default is up to 9 off."""

    def decode_example(self, example: Any) -> Any:
        import tensorflow as tf

        return tf.io.decode_jpeg(example, channels=3, dct_method="INTEGER_ACCURATE")


def tfds_features() -> features.FeaturesDict:
    return features.FeaturesDict({column.name: _column(column) for column in ARROW_SCHEMA})


def tfds_example(row: dict[str, Any]) -> dict[str, Any]:
    """`bbox` becomes TFDS's kind of box, and the exact pixel box moves to `bbox_xywh`."""
    width, height = row["width"], row["height"]
    example = dict(row)
    for column in ("objects", "cut_faces"):
        boxes = row[column]["bbox"]
        relative = [
            features.BBox(y / height, x / width, (y + h) / height, (x + w) / width)
            for x, y, w, h in boxes
        ]
        example[column] = {**row[column], "bbox": relative, "bbox_xywh": boxes}
    return example


def _column(column: pa.Field) -> features.FeatureConnector:
    meaning = FIELDS[column.name]
    if column.name == "image":
        return ExactJpeg(shape=(None, None, 3), encoding_format="jpeg", doc=meaning)
    if not pa.types.is_struct(column.type):
        return _value(column.type, meaning)
    members = {
        member.name: _value(member.type.value_type, FIELDS[f"{column.name}.{member.name}"])
        for member in column.type
    }
    members["bbox_xywh"] = members["bbox"]
    members["bbox"] = features.BBoxFeature(doc="ymin, xmin, ymax and xmax, from 0 to 1")
    if "category" in members:
        members["category"] = features.ClassLabel(names=CATEGORIES)
    return features.Sequence(members, doc=meaning)


def _value(arrow: pa.DataType, meaning: str) -> features.FeatureConnector:
    if pa.types.is_string(arrow):
        return features.Text(doc=meaning)
    if pa.types.is_fixed_size_list(arrow):
        return features.Tensor(shape=(arrow.list_size,), dtype=np.float32, doc=meaning)
    return features.Scalar(arrow.to_pandas_dtype(), doc=meaning)
