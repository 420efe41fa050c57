"""The ground truth of one split of a dataset that was built or converted."""

from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from fddb360_datasets.files import StrPath
from fddb360_datasets.scoring.truth import Origin, Truth, fddb_images, only_split
from fddb360_datasets.store.reading import Store, open_store


def dataset_truth(
    dataset: StrPath | None = None, split: str | None = None, protocol: str | None = None
) -> Truth:
    """Read a split's annotations. They are kept for later calls while its files stay the same."""
    store = open_store(dataset)
    protocol = store.checked_protocol(protocol)
    split = split or store.manifest.default_split or only_split(store.splits, store.folder)
    if not isinstance(store.folder, Path):  # an address has no cheap test of change
        return _read(store, split, protocol)
    stats = [path.stat() for path in store.files(split) if path.is_file()]
    versions = tuple((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats)
    return _remembered(store.folder.resolve(), split, protocol, (repr(store.manifest), versions))


@lru_cache(maxsize=8)
def _remembered(folder: Path, split: str, protocol: str, state: Hashable) -> Truth:
    """`_read`, cached. `state` is part of the key, and changes when the dataset's files do."""
    return _read(open_store(folder), split, protocol)


def _read(store: Store, split: str, protocol: str) -> Truth:
    labels, manifest = store.labels(split, protocol), store.manifest
    origin = Origin(
        manifest.label,
        official=not manifest.marks,
        store=store,
        camera=store.camera,
        pictures=store.images,
        all_images=partial(_all_images, store),
    )
    truth = Truth(
        labels,
        origin,
        protocol,
        split,
        manifest.digest(split),
        cut_faces=labels.cut_faces,
        stated_folds=labels.folds,
    )
    # A built dataset's groups are its photos, which its images' names give.
    return replace(truth, stated_groups=labels.groups.tolist()) if truth.own_labels else truth


def _all_images(store: Store) -> Truth:
    if store.manifest.custom_source is None:  # some of FDDB's folds may not be built
        return fddb_images(fisheye=True)
    labels = store.labels("all")
    return Truth(labels, Origin(store.manifest.label), stated_folds=labels.folds)
