"""The short texts that every card and both loaders share."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from fddb360_datasets.store.manifest import DATASET_VERSION, AnyManifest

FOLDER = Path(__file__).parent
HOMEPAGE = "https://arxiv.org/abs/1902.02777"
LICENCE = (
    "FDDB states no licence for its photos, which come from news articles, and these images are "
    "derived from them. The package's licence covers its code only. Whether you may use or share "
    "a built copy is for you to decide."
)


class Wording(NamedTuple):
    """What the descriptions of a built and of a converted dataset say differently."""

    labels: str
    topics: dict[str, list[str]]  # for the Hub's search
    file: str  # what one Parquet file holds
    split: str  # what tells a row's split


WORDING = {
    "build": Wording(
        "face boxes",
        {"task_ids": ["face-detection"], "tags": ["fisheye", "fddb"]},
        "fold",
        "`fold` gives",
    ),
    "convert": Wording("labelled objects", {"tags": ["fisheye"]}, "shard", "`name` starts with"),
}


def citation() -> str:
    return (FOLDER / "CITATIONS.bib").read_text(encoding="utf-8").strip()


def method_citation() -> str:
    """FDDB-360's paper alone, for a dataset that owes nothing to FDDB."""
    return citation().split("\n\n")[0]


def class_names(manifest: AnyManifest) -> list[str]:
    """Names for a `ClassLabel`, each on one line. An empty or repeated one gets its id."""
    classes = manifest.classes
    names = [" ".join(name.split()) for name in classes["names"]]
    counts = Counter(names)
    return [
        name if name and counts[name] == 1 else f"{name} ({number})".lstrip()
        for name, number in zip(names, classes["ids"], strict=True)
    ]


def summary(manifest: AnyManifest | None) -> str:
    """One line that says which build this is. None stands for a dataset yet to be built."""
    topic = f"Fisheye images with {WORDING[manifest.command if manifest else 'build'].labels}"
    if manifest is None:
        return f"{topic}: FDDB-360 {DATASET_VERSION}; seed 0."
    return f"{topic}: {manifest.label}; seed {manifest.seed}, digest {manifest.digest()}."
