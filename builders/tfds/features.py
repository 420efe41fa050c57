"""The schema as TFDS features, and a stored row as a TFDS example."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
from tensorflow_datasets import features

from fddb360_datasets.cards.facts import class_names
from fddb360_datasets.store.manifest import AnyManifest
from fddb360_datasets.store.schema import ARROW_SCHEMA, CATEGORIES, FIELDS


class ExactJpeg(features.Image):
    """Decodes to the pixels that Pillow and OpenCV give. TensorFlow's default is up to 9 off."""

    def decode_example(self, example: Any) -> Any:
        import tensorflow as tf

        return tf.io.decode_jpeg(example, channels=3, dct_method="INTEGER_ACCURATE")

    def to_proto(self) -> Any:
        """Saved as TFDS's own class, so that prepared files open without this package."""
        proto = super().to_proto()
        proto.python_class_name = features.Image().to_proto().python_class_name
        return proto


def tfds_features(manifest: AnyManifest | None) -> features.FeaturesDict:
    """A dataset's columns as TFDS features. None stands for FDDB-360 before it is built."""
    schema, meanings, classes = ARROW_SCHEMA, FIELDS, list(CATEGORIES)
    if manifest:
        schema, meanings, classes = manifest.schema, manifest.fields, class_names(manifest)
    return features.FeaturesDict({each.name: _column(each, meanings, classes) for each in schema})


def tfds_example(row: dict[str, Any]) -> dict[str, Any]:
    """A row as a TFDS example. `bbox` runs from 0 to 1, and `bbox_xywh` has the pixels."""
    width, height = row["width"], row["height"]
    example = dict(row)
    for column in row.keys() & {"objects", "cut_faces", "ignored"}:
        boxes = row[column]["bbox"]
        relative = [
            features.BBox(y / height, x / width, (y + h) / height, (x + w) / width)
            for x, y, w, h in boxes
        ]
        example[column] = {**row[column], "bbox": relative, "bbox_xywh": boxes}
        if "segmentation" in row[column]:
            example[column]["segmentation"] = list(map(json.dumps, row[column]["segmentation"]))
    return example


def _column(
    column: pa.Field, meanings: dict[str, str], classes: list[str]
) -> features.FeatureConnector:
    meaning = meanings[column.name]
    if column.name == "image":
        return ExactJpeg(shape=(None, None, 3), encoding_format="jpeg", doc=meaning)
    if pa.types.is_list(column.type):
        return features.Sequence(_value(column.type.value_type, meaning))
    if not pa.types.is_struct(column.type):
        return _value(column.type, meaning)
    like = "objects" if column.name == "ignored" else column.name
    members = {
        member.name: _value(member.type.value_type, meanings[f"{like}.{member.name}"])
        for member in column.type
    }
    members["bbox_xywh"] = members["bbox"]
    members["bbox"] = features.BBoxFeature(doc="ymin, xmin, ymax and xmax, from 0 to 1")
    if "category" in members:
        members["category"] = features.ClassLabel(names=classes)
    return features.Sequence(members, doc=meaning)


def _value(arrow: pa.DataType, meaning: str) -> features.FeatureConnector:
    if pa.types.is_string(arrow):
        return features.Text(doc=meaning)
    if pa.types.is_list(arrow):  # a mask's polygons differ in length, so they make no tensor
        return features.Text(doc=f"{meaning}. As JSON")
    if pa.types.is_fixed_size_list(arrow):
        return features.Tensor(shape=(arrow.list_size,), dtype=np.float32, doc=meaning)
    return features.Scalar(arrow.to_pandas_dtype(), doc=meaning)
