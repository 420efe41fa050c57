"""The YAML at the top of the Hub's card. Stock `datasets` finds the splits through it."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from fddb360_datasets.cards.facts import WORDING, class_names, summary
from fddb360_datasets.store.manifest import AnyManifest
from fddb360_datasets.store.records import Part
from fddb360_datasets.store.schema import dtype_name


def hub_header(manifest: AnyManifest) -> dict[str, Any]:
    features = hub_features(manifest.schema, class_names(manifest))
    return {
        "pretty_name": manifest.label,
        "license": "unknown",
        "task_categories": ["object-detection"],
        **WORDING[manifest.command].topics,
        "configs": hub_configs(manifest),
        "dataset_info": [
            {
                "config_name": config,
                "description": summary(manifest),
                "features": features,
                "splits": [_split(manifest, name, part) for name, part in splits.items()],
            }
            for config, splits in manifest.configs().items()
        ],
    }


def hub_configs(manifest: AnyManifest) -> list[dict[str, Any]]:
    """Exact names, because with a pattern `datasets` would serve a partly built split.

    The description is part of its cache key, so a rebuild never gets the old rows.
    """
    return [
        {
            "config_name": config,
            "description": summary(manifest),
            "version": manifest.dataset_version,
            "data_files": [
                {"split": name, "path": [record.file for record in manifest.records(part)]}
                for name, part in splits.items()
            ],
        }
        for config, splits in manifest.configs().items()
    ]


def hub_features(schema: pa.Schema, classes: Sequence[str]) -> list[dict[str, Any]]:
    """The schema in the card's notation. Every `datasets` version reads `sequence` alike."""
    return [_feature(field, classes) for field in schema]


def _feature(field: pa.Field, classes: Sequence[str]) -> dict[str, Any]:
    if field.name == "image":
        return {"name": field.name, "dtype": "image"}
    if field.name == "category":
        names = {str(label): name for label, name in enumerate(classes)}
        return {"name": field.name, "sequence": {"class_label": {"names": names}}}
    if pa.types.is_struct(field.type):
        return {"name": field.name, "struct": [_feature(member, classes) for member in field.type]}
    return {"name": field.name, **_type(field.type)}


def _type(arrow: pa.DataType) -> dict[str, Any]:
    if pa.types.is_fixed_size_list(arrow):
        return {"sequence": _item(arrow.value_type), "length": arrow.list_size}
    if pa.types.is_list(arrow):
        return {"sequence": _item(arrow.value_type)}
    return {"dtype": dtype_name(arrow)}


def _item(arrow: pa.DataType) -> str | dict[str, Any]:
    described = _type(arrow)
    return described.get("dtype", described)


def _split(manifest: AnyManifest, name: str, part: Part) -> dict[str, Any]:
    records = manifest.records(part)
    return {
        "name": name,
        "num_bytes": sum(record.size for record in records),
        "num_examples": sum(record.images for record in records),
    }
