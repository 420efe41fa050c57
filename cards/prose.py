"""The words of the cards, filled in from a manifest."""

import re

import jinja2

from fddb360_datasets.cards.facts import FOLDER, LICENCE, citation, method_citation, summary
from fddb360_datasets.errors import counted
from fddb360_datasets.fddb.pins import duplicate_photos, photo_pins
from fddb360_datasets.store.manifest import AnyManifest
from fddb360_datasets.store.protocols import RADIUS_BANDS
from fddb360_datasets.store.splits import CROSS_VALIDATION

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(FOLDER),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
MOST_CLASSES = 500  # in a card's table


def as_text(value: object) -> str:
    """Markdown that shows a user's words as they are, on one line."""
    line = "".join(filter(str.isprintable, " ".join(str(value).split())))
    return re.sub(r"[\\`*_{}\[\]<>|&!#~$]", r"\\\g<0>", line)


TEMPLATES.filters.update(text=as_text, counted=counted)


def card_text(manifest: AnyManifest, audience: str) -> str:
    """The card's Markdown, for the "hub" or for "tfds"."""
    return TEMPLATES.get_template(f"{manifest.command}.md.jinja").render(
        manifest=manifest,
        audience=audience,
        summary=summary(manifest),
        bands=RADIUS_BANDS,
        most_classes=MOST_CLASSES,
        duplicates=[] if manifest.custom else _duplicates(),
        licence=LICENCE,
        citation=citation(),
        method_citation=method_citation(),
    )


def _duplicates() -> list[tuple[str, int, str, int, list[str]]]:
    """Each pair's names and folds, and the configs that train on one and test on the other."""
    pins = photo_pins()
    rows = []
    for first, second in duplicate_photos():
        one, other = pins[first].fold, pins[second].fold
        configs = [
            config
            for config, parts in CROSS_VALIDATION.items()
            if (one in parts["test"]) != (other in parts["test"])
        ]
        rows.append((first, one, second, other, configs))
    return rows
