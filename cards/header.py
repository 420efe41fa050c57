"""The YAML at the top of the Hub's card. Stock `datasets` finds the splits through it."""

from typing import Any

import pyarrow as pa

from fddb360_datasets.cards.facts import summary
from fddb360_datasets.store.manifest import Manifest
from fddb360_datasets.store.schema import ARROW_SCHEMA, CATEGORIES


def hub_header(manifest: Manifest) -> dict[str, Any]:
    features = hub_features()
    return {
        "pretty_name": manifest.label,
        "license": "unknown",
        "task_categories": ["object-detection"],
        "task_ids": ["face-detection"],
        "tags": ["fisheye", "fddb"],
        "configs": hub_configs(manifest),
        "dataset_info": [
            {
                "config_name": config,
                "description": summary(manifest),
                "features": features,
                "splits": [_split(manifest, name, folds) for name, folds in splits.items()],
            }
            for config, splits in manifest.configs().items()
        ],
    }


def hub_configs(manifest: Manifest) -> list[dict[str, Any]]:
    """Exact names, because with a pattern `datasets` would serve a partly built split.

    The description is part of its cache key, so a rebuild never gets the old rows.
    """
    return [
        {
            "config_name": config,
            "description": summary(manifest),
            "version": manifest.dataset_version,
            "data_files": [
                {"split": name, "path": [manifest.folds[fold].file for fold in folds]}
                for name, folds in splits.items()
            ],
        }
        for config, splits in manifest.configs().items()
    ]


def hub_features() -> list[dict[str, Any]]:
    """The schema in the card's notation. Every `datasets` version reads `sequence` alike."""
    return [_feature(field) for field in ARROW_SCHEMA]


def _feature(field: pa.Field) -> dict[str, Any]:
    if field.name == "image":
        return {"name": field.name, "dtype": "image"}
    if field.name == "category":
        names = {str(label): name for label, name in enumerate(CATEGORIES)}
        return {"name": field.name, "sequence": {"class_label": {"names": names}}}
    return {"name": field.name, **_type(field.type)}


def _type(arrow: pa.DataType) -> dict[str, Any]:
    if pa.types.is_struct(arrow):
        return {"struct": [_feature(field) for field in arrow]}
    if pa.types.is_fixed_size_list(arrow):
        return {"sequence": _item(arrow.value_type), "length": arrow.list_size}
    if pa.types.is_list(arrow):
        return {"sequence": _item(arrow.value_type)}
    return {"dtype": f"float{arrow.bit_width}" if pa.types.is_floating(arrow) else str(arrow)}


def _item(arrow: pa.DataType) -> str | dict[str, Any]:
    described = _type(arrow)
    return described.get("dtype", described)


def _split(manifest: Manifest, name: str, folds: tuple[int, ...]) -> dict[str, Any]:
    records = [manifest.folds[fold] for fold in folds]
    return {
        "name": name,
        "num_bytes": sum(record.size for record in records),
        "num_examples": sum(record.images for record in records),
    }
