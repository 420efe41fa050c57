"""The short texts that every card and both loaders share."""

from collections import Counter
from pathlib import Path

from fddb360_datasets.store.conversion import Conversion
from fddb360_datasets.store.manifest import DATASET_VERSION, AnyManifest
from fddb360_datasets.store.schema import classes_of

FOLDER = Path(__file__).parent
HOMEPAGE = "https://arxiv.org/abs/1902.02777"
LICENCE = (
    "FDDB states no licence for its photos, which come from news articles, and these images are "
    "derived from them. The package's licence covers its code only. Whether you may use or share "
    "a built copy is for you to decide."
)


def citation() -> str:
    return (FOLDER / "CITATIONS.bib").read_text(encoding="utf-8").strip()


def method_citation() -> str:
    """FDDB-360's paper alone, for a dataset that owes nothing to FDDB."""
    return citation().split("\n\n")[0]


def class_names(manifest: AnyManifest) -> list[str]:
    """Names for a `ClassLabel`, each on one line. An empty or repeated one gets its id."""
    classes = classes_of(manifest)
    names = [" ".join(name.split()) for name in classes["names"]]
    counts = Counter(names)
    return [
        name if name and counts[name] == 1 else f"{name} ({number})".lstrip()
        for name, number in zip(names, classes["ids"], strict=True)
    ]


def summary(manifest: AnyManifest | None) -> str:
    """One line that says which build this is. None stands for a dataset yet to be built."""
    labels = "labelled objects" if isinstance(manifest, Conversion) else "face boxes"
    topic = f"Fisheye images with {labels}"
    if manifest is None:
        return f"{topic}: FDDB-360 {DATASET_VERSION}; seed 0."
    return f"{topic}: {manifest.label}; seed {manifest.seed}, digest {manifest.digest()}."
