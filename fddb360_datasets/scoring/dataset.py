"""The ground truth of one split of a built dataset."""

from functools import partial

import numpy as np
import pyarrow as pa

from fddb360_datasets.files import StrPath
from fddb360_datasets.scoring.regions import Shapes
from fddb360_datasets.scoring.truth import KnownImage, Truth, fddb_images
from fddb360_datasets.store.reading import Store, open_store

_REMEMBERED_SPLITS = 8
_remembered: dict[object, Truth] = {}


def dataset_truth(dataset: StrPath | None = None, split: str = "all") -> Truth:
    """Read a split's annotations. They are kept for later calls while its files stay the same."""
    store = open_store(dataset)
    folds = store.folds_of(split)
    stats = [path.stat() for path in store.files(folds) if path.is_file()]
    versions = tuple((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats)
    key = store.folder.resolve(), split, repr(store.manifest), versions
    if key not in _remembered:
        if len(_remembered) >= _REMEMBERED_SPLITS:
            del _remembered[next(iter(_remembered))]
        _remembered[key] = _read(Store(key[0], store.manifest), split, folds)
    return _remembered[key]


def _read(store: Store, split: str, folds: tuple[int, ...]) -> Truth:
    table = store.annotations(folds)
    objects, cut_faces = (table[name].combine_chunks() for name in ("objects", "cut_faces"))
    return Truth(
        label=store.manifest.label,
        names=table["name"].to_pylist(),
        sizes=np.column_stack([table["width"].to_pylist(), table["height"].to_pylist()]),
        face_image=_image_of_each(objects),
        faces=_numbers(objects.field("bbox").flatten()).reshape(-1, 4),
        store=store,
        split=split,
        digest=store.manifest.digest(folds),
        image_ids=np.array(table["image_id"].to_pylist()),
        stated_folds=np.array(table["fold"].to_pylist()),
        radius=_numbers(objects.field("radius")),
        cut=Shapes(
            _image_of_each(cut_faces), _numbers(cut_faces.field("bbox").flatten()).reshape(-1, 4)
        ),
        other_images=partial(_all_images, store),
    )


def _all_images(store: Store) -> list[KnownImage]:
    if not store.manifest.custom:
        return fddb_images(fisheye=True)
    table = store.annotations(store.manifest.folds)
    return list(map(KnownImage, *(table[key].to_pylist() for key in ("name", "image_id", "fold"))))


# Arrow's own `to_numpy` would import pandas, which takes longer than the scoring.
def _image_of_each(faces: pa.StructArray) -> np.ndarray:
    counts = np.diff(np.from_dlpack(faces.field("bbox").offsets))
    return np.repeat(np.arange(len(counts)), counts)


def _numbers(lists: pa.Array) -> np.ndarray:
    return np.from_dlpack(lists.flatten()).astype(np.float64)
