"""The files that describe a dataset, and sit beside its manifest."""

import json
import re
from typing import Any

import yaml

from fddb360_datasets.cards.croissant import croissant
from fddb360_datasets.cards.header import hub_configs, hub_header
from fddb360_datasets.cards.prose import card_text
from fddb360_datasets.store.manifest import AnyManifest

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
