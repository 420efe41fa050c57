"""Keeping a dataset's card in step with its files, without losing what its owner wrote in it."""

import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from fddb360_datasets.cards.files import CARD, HEADER, SPLITS, card_files, card_fits
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.store.manifest import AnyManifest

_SECTION = re.compile(r"^## .*", re.MULTILINE)
_GENERATED_KEYS = ("configs", "dataset_info")  # `datasets` finds the files through these


def read_card(folder: Path) -> str:
    """The card's text, or "" if there is none."""
    try:
        return (folder / CARD).read_text("utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        raise Fddb360Error(f"{folder / CARD} is not UTF-8 text", "Save it as UTF-8.") from None


def card_is_sound(folder: Path, manifest: AnyManifest) -> bool:
    """Whether `datasets` would serve the manifest's splits. A byte-order mark hides the header."""
    with suppress(FileNotFoundError, UnicodeDecodeError):
        cards = [(folder / CARD).read_text("utf-8")]
        if (folder / SPLITS).exists():
            cards.append(f"---\n{(folder / SPLITS).read_text('utf-8-sig')}\n---")
        return not cards[0].startswith("\ufeff") and all(card_fits(c, manifest) for c in cards)
    return False


def updated_card(folder: Path, earlier: AnyManifest | None, manifest: AnyManifest) -> str:
    """The card for `manifest`, with the owner's changes to the one generated for `earlier`.

    A section's text is brought up to date if it still stands whole. All else is kept as it is.
    """
    generated, found = card_files(manifest)[CARD], read_card(folder)
    if not found.strip():
        return generated
    if card_fits(found, manifest):
        return found
    old_header, old_text = _parts(card_files(earlier)[CARD] if earlier else generated)
    new_header, new_text = _parts(generated)
    own_header, text = _parts(found)
    header = new_header | {
        key: value
        for key, value in own_header.items()
        if key not in _GENERATED_KEYS and value != old_header.get(key)
    }
    old_sections, new_sections = _SECTION.split(old_text), _SECTION.split(new_text)
    if text == old_text:
        text = new_text
    elif len(old_sections) == len(new_sections):
        for old, new in zip(old_sections, new_sections, strict=True):
            text = text.replace(old.strip(), new.strip(), 1)
    if not all(section.strip() in text for section in new_sections):
        warnings.warn(f"{folder / CARD} keeps your words, whose figures may be old", stacklevel=1)
    return f"---\n{yaml.safe_dump(header, sort_keys=False, allow_unicode=True)}---\n{text}"


def _parts(card: str) -> tuple[dict[str, Any], str]:
    """The YAML header and the text below it. A header that does not parse stays as text."""
    with suppress(yaml.YAMLError, ValueError):
        if (match := HEADER.match(card)) and isinstance(header := yaml.safe_load(match[1]), dict):
            return header, card[match.end() :]
    return {}, f"\n{card}"
