"""Keeping a dataset's card in step with its files, without losing what its owner wrote in it."""

import warnings
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import yaml

from fddb360_datasets.cards.files import CARD, HEADER, SPLITS, card_files, card_fits
from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.store.manifest import AnyManifest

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
    """The card for `manifest`, with the owner's changes to the one generated for `earlier`."""
    generated, found = card_files(manifest)[CARD], read_card(folder)
    if not found.strip():
        return generated
    if card_fits(found, manifest):
        return found
    old_header, old_lines = _parts(card_files(earlier)[CARD] if earlier else generated)
    new_header, new_lines = _parts(generated)
    own_header, own_lines = _parts(found)
    header = new_header | {
        key: value
        for key, value in own_header.items()
        if key not in _GENERATED_KEYS and value != old_header.get(key)
    }
    lines, all_updated = _merged(old_lines, own_lines, new_lines)
    if lines != new_lines and not (earlier and all_updated):
        warnings.warn(f"{folder / CARD} keeps your words, whose figures may be old", stacklevel=1)
    dumped = yaml.safe_dump(header, sort_keys=False, allow_unicode=True)
    card = f"---\n{dumped}---\n" + "\n".join(lines)
    return generated if (header, lines) == (new_header, new_lines) else card


def _parts(card: str) -> tuple[dict[str, Any], list[str]]:
    """The YAML header and the lines below it. A header that does not parse stays as text."""
    with suppress(yaml.YAMLError, ValueError):
        if (match := HEADER.match(card)) and isinstance(header := yaml.safe_load(match[1]), dict):
            return header, card[match.end() :].split("\n")
    return {}, ["", *card.split("\n")]


def _merged(old: list[str], own: list[str], new: list[str]) -> tuple[list[str], bool]:
    """Make the changes from `old` to `new` in `own`, except where the owner changed those lines.

    Returns the lines, and whether every change was made.
    """
    kept = {  # a line of `old` -> its place in `own`
        block.a + step: block.b + step
        for block in SequenceMatcher(None, old, own, autojunk=False).get_matching_blocks()
        for step in range(block.size)
    }
    merged, all_updated = [[line] for line in own], True
    for kind, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        if kind == "insert":
            above = max((line for line in range(start) if old[line]), default=-1)
            if above in kept and start - 1 in kept:
                merged[kept[start - 1]] += new[first:last]
            else:
                all_updated = False
        elif kind != "equal":
            # Line for line; the last old line stands for all the new ones that remain.
            for line in range(start, end):
                at = min(first + line - start, last)
                if line in kept:
                    merged[kept[line]] = new[at : last if line == end - 1 else min(at + 1, last)]
                else:
                    all_updated = False
    return [line for lines in merged for line in lines], all_updated
