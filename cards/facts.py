"""The short texts that every card and both loaders share."""

from pathlib import Path

from fddb360_datasets.store.manifest import DATASET_VERSION, Manifest

FOLDER = Path(__file__).parent
HOMEPAGE = "https://arxiv.org/abs/1902.02777"
LICENCE = (
    "FDDB states no licence for its photos, which come from news articles, and these images are "
    "derived from them. The package's licence covers its code only. Whether you may use or share "
    "a built copy is for you to decide."
)


def citation() -> str:
    return (FOLDER / "CITATIONS.bib").read_text(encoding="utf-8").strip()


def summary(manifest: Manifest | None) -> str:
    """One line that says which build this is. None stands for a dataset yet to be built."""
    topic = "Fisheye images with face boxes"
    if manifest is None:
        return f"{topic}: FDDB-360 {DATASET_VERSION}; seed 0."
    return f"{topic}: {manifest.label}; seed {manifest.seed}, digest {manifest.digest()}."
