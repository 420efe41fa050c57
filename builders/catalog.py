"""What both loaders offer: the splits of the dataset that the bare name finds, built or not."""

import re
from collections import Counter

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.files import is_address
from fddb360_datasets.store.manifest import AnyManifest, holds_manifest
from fddb360_datasets.store.reading import Store, dataset_folder, open_store
from fddb360_datasets.store.splits import CONFIGS, PATCHES, fold_number

Splits = dict[str, tuple[int, ...]]  # split -> folds


def current_store() -> Store | None:
    """The dataset that the bare name finds now, if any of it is built."""
    folder = dataset_folder()
    if not holds_manifest(folder):
        return None
    store = open_store(folder)
    store.folds_of()  # refuses a converted dataset
    return store


def checked_source(data_dir: str) -> str | None:
    """Check `data_dir` at once, since a finished dataset never reads it. Return it, or None."""
    if is_address(data_dir):
        return data_dir
    folder = dataset_folder(data_dir)
    if folder == dataset_folder():
        return None
    if holds_manifest(folder):
        raise Fddb360Error(
            f"data_dir is for FDDB, but {data_dir} is a built dataset",
            f"Load it by its path: load_dataset({str(folder)!r})",
        )
    if not folder.exists():
        raise Fddb360Error(f"the source {data_dir} does not exist", "Give FDDB as data_dir.")
    return data_dir


def store_with(folds: list[int], source: str | list[str] | None) -> Store:
    """The dataset that the bare name finds. Any of `folds` that it lacks are built first."""
    store = current_store()
    missing = sorted({*folds} - {*(store.folds_of() if store else ())})
    if store and not missing:
        return store
    from fddb360_datasets.fddb.preset import ensure_built  # slow to import

    try:
        return ensure_built(folds, source)
    except Fddb360Error as error:
        noun = "fold" if len(missing) == 1 else "folds"
        raise Fddb360Error(
            f"{dataset_folder()} lacks {noun} {', '.join(map(str, missing))}, and building "
            f"failed: {error.cause}",
            f"{error.remedy}\nGive FDDB's folder or archive as data_dir= (`datasets`), in the "
            "manual folder (TFDS) or in $FDDB360_SOURCE, or run "
            "`fddb360 build --source PATH`.".lstrip(),
        ) from None


def offered_splits(manifest: AnyManifest | None, config: str) -> Splits:
    """A config's splits. FDDB's folds can be built on demand; a custom source's cannot."""
    if config not in CONFIGS:
        raise Fddb360Error(f"fddb360 has no config {config!r}", f"Use one of {', '.join(CONFIGS)}.")
    if manifest is None or not manifest.custom:
        return CONFIGS[config]
    if config not in manifest.configs():
        raise Fddb360Error(
            f"config {config!r} needs folds that this custom dataset lacks",
            "Add them with `fddb360 build --custom`.",
        )
    return {name: CONFIGS[config][name] for name in manifest.configs()[config]}


def split_sizes(manifest: AnyManifest | None, splits: Splits) -> dict[str, int]:
    """How many images each split has, or will have once it is built."""
    images = {fold_number(name): size for name, size in manifest.splits.items()} if manifest else {}
    if any(fold not in images for folds in splits.values() for fold in folds):
        photos = Counter(pin.fold for pin in photo_pins().values())
        images = {fold: count * PATCHES for fold, count in photos.items()}
    return {name: sum(images[fold] for fold in folds) for name, folds in splits.items()}


def named_splits(request: str, config: str, splits: Splits) -> list[str]:
    """The splits that a request such as `fold_1[:10%]+fold_2` or `all` draws on."""
    names = [name.strip() for name in re.sub(r"\[.*?]|\(.*?\)", "", request).split("+")]
    for name in names:
        if name != "all" and name not in splits:
            remedy = f"Use one of {', '.join(splits)}."
            if name in CONFIGS[config]:
                remedy += " Or add the folds that it needs with `fddb360 build --custom`."
            elif config == "default":
                remedy += " The configs cv_1 … cv_5 have the splits train and test."
            raise Fddb360Error(f"config {config!r} of fddb360 has no split {name!r}", remedy)
    return list(splits) if "all" in names else names
