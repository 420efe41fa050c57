"""The files that describe a dataset, and sit beside its manifest."""

import json
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import yaml

from fddb360_datasets.cards.croissant import croissant
from fddb360_datasets.cards.facts import WORDING, class_names, summary
from fddb360_datasets.cards.prose import card_text
from fddb360_datasets.store.manifest import AnyManifest
from fddb360_datasets.store.records import Part
from fddb360_datasets.store.schema import dtype_name

CARD = "README.md"
SPLITS = ".huggingface.yaml"  # datasets that release 1.0.0 built have none
HEADER = re.compile(r"\A\s*---\r?\n(.*?)\n---[ \t]*\r?(?:\n|\Z)", re.DOTALL)


def card_files(manifest: AnyManifest) -> dict[str, str]:
    """File name -> text, for the Hub's card and the Croissant metadata.

    `datasets` reads `.huggingface.yaml` over the card's header. So it finds the splits even if an
    editor hides that header from it, as a byte-order mark does.
    """
    header = hub_header(manifest)
    splits = {key: header[key] for key in ("configs", "dataset_info")}
    front = yaml.safe_dump(header, sort_keys=False)
    return {
        CARD: f"---\n{front}---\n\n{card_text(manifest, 'hub')}",
        SPLITS: yaml.safe_dump(splits, sort_keys=False),
        "croissant.json": json.dumps(croissant(manifest), indent=1) + "\n",
    }


def card_fits(text: str, manifest: AnyManifest) -> bool:
    """Whether a README's YAML declares exactly this manifest's data files. Prose may differ."""
    try:
        header = yaml.safe_load(HEADER.findall(text)[0])
        return _without_prose(header["configs"]) == _without_prose(hub_configs(manifest))
    except (yaml.YAMLError, LookupError, TypeError, ValueError):
        return False


def _without_prose(configs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{**config, "description": None} for config in configs]


def hub_header(manifest: AnyManifest) -> dict[str, Any]:
    """The YAML at the top of the card. Stock `datasets` finds the splits through it."""
    classes = class_names(manifest)
    features = [_feature(column, classes) for column in manifest.schema]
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
    """The card's configs. They list each file, since a pattern would match a partial split.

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


def _feature(field: pa.Field, classes: Sequence[str]) -> dict[str, Any]:
    """A column in the card's notation. Every version of `datasets` reads `sequence` alike."""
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
