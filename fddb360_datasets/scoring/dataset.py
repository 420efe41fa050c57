"""The ground truth of one split of a built dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.files import StrPath
from fddb360_datasets.scoring.names import NameIndex
from fddb360_datasets.scoring.truth import Truth
from fddb360_datasets.store.reading import Store, open_store
from fddb360_datasets.store.schema import image_id, image_name
from fddb360_datasets.store.splits import PATCHES, SPLITS

_REMEMBERED_SPLITS = 8
_remembered: dict[object, "DatasetTruth"] = {}


@dataclass(frozen=True, eq=False, repr=False)
class DatasetTruth(Truth):
    store: Store
    split: str
    digest: str
    image_ids: np.ndarray
    image_folds: np.ndarray
    radius: np.ndarray  # for each face
    cut_face_image: np.ndarray
    cut_faces: np.ndarray

    @property
    def title(self) -> str:
        return f"{self.label}, split {self.split}, digest {self.digest}"

    @cached_property
    def folds(self) -> np.ndarray:
        return self.image_folds

    def other_names(self) -> list[str]:
        return [name for name, _ in self._all_images.values()]

    def name_of_id(self, image_id: int) -> str | None:
        return self._own_names.get(image_id) or self._all_images.get(image_id, [None])[0]

    def how_to_score(self, folds: Sequence[int], outside: Sequence[str | int]) -> str:
        covered = set(folds)
        if outside:
            names, its_folds = zip(*self._all_images.values(), strict=True)
            index = NameIndex(list(names), list)
            for given in outside:
                name = self.name_of_id(given) if isinstance(given, int) else given
                covered.add(its_folds[index.find(name or str(given)) or 0])
        fitting = [split for split in SPLITS if covered.issuperset(SPLITS[split])]
        widest = max(fitting, key=lambda split: len(SPLITS[split]))
        return f"It covers fold {', '.join(map(str, sorted(covered)))}: use --split {widest}."

    @cached_property
    def _own_names(self) -> dict[int, str]:
        return dict(zip(self.image_ids.tolist(), self.names, strict=True))

    @cached_property
    def _all_images(self) -> dict[int, tuple[str, int]]:
        """The name and fold for every id of the dataset, inside this split or not."""
        if self.store.manifest.custom:
            table = self.store.annotations(self.store.manifest.folds)
            rows = table.select(["image_id", "name", "fold"]).to_pylist()
            return {row["image_id"]: (row["name"], row["fold"]) for row in rows}
        return {  # FDDB's folds are known whether or not they are built
            image_id(position, patch): (image_name(photo, patch), pin.fold)
            for position, (photo, pin) in enumerate(photo_pins().items())
            for patch in range(1, PATCHES + 1)
        }


def dataset_truth(dataset: StrPath | None = None, split: str = "all") -> DatasetTruth:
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


def _read(store: Store, split: str, folds: tuple[int, ...]) -> DatasetTruth:
    table = store.annotations(folds)
    objects, cut_faces = (table[name].combine_chunks() for name in ("objects", "cut_faces"))
    return DatasetTruth(
        label=store.manifest.label,
        names=table["name"].to_pylist(),
        sizes=np.column_stack([table["width"].to_pylist(), table["height"].to_pylist()]),
        face_image=_image_of_each(objects),
        faces=_numbers(objects.field("bbox").flatten()).reshape(-1, 4),
        unlisted=(),
        store=store,
        split=split,
        digest=store.manifest.digest(folds),
        image_ids=np.array(table["image_id"].to_pylist()),
        image_folds=np.array(table["fold"].to_pylist()),
        radius=_numbers(objects.field("radius")),
        cut_face_image=_image_of_each(cut_faces),
        cut_faces=_numbers(cut_faces.field("bbox").flatten()).reshape(-1, 4),
    )


# Arrow's own `to_numpy` would import pandas, which takes longer than the scoring.
def _image_of_each(faces: pa.StructArray) -> np.ndarray:
    counts = np.diff(np.from_dlpack(faces.field("bbox").offsets))
    return np.repeat(np.arange(len(counts)), counts)


def _numbers(lists: pa.Array) -> np.ndarray:
    return np.from_dlpack(lists.flatten()).astype(np.float64)
