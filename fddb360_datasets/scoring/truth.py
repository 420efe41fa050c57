"""The ground truth that detections are scored against."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fddb360_datasets.errors import Fddb360Error
from fddb360_datasets.fddb.pins import photo_pins
from fddb360_datasets.scoring.names import NameIndex, photo_key
from fddb360_datasets.store.splits import PATCHES


@dataclass(frozen=True, eq=False, repr=False)
class Truth:
    """Any images and their faces. `DatasetTruth` adds what only FDDB-360 has."""

    label: str
    names: list[str]
    sizes: np.ndarray  # for each image: width, height
    face_image: np.ndarray  # for each face: the index of its image, ascending
    faces: np.ndarray  # N × 4 `x y w h`, or N × 5 `major minor angle x y`
    unlisted: Sequence[str]  # images that are annotated but not to be scored

    @property
    def title(self) -> str:
        """What a score on this truth was measured on."""
        return self.label

    @cached_property
    def index(self) -> NameIndex:
        return NameIndex(self.names, self.other_names)

    @cached_property
    def folds(self) -> np.ndarray:
        """Each image's fold if FDDB's whole fold is here, and otherwise 0."""
        fold_of = {photo_key(name): pin.fold for name, pin in photo_pins().items()}
        folds = np.array([fold_of.get(photo_key(name), 0) for name in self.names], np.int64)
        whole = np.bincount(list(fold_of.values()))
        return folds * (np.bincount(folds, minlength=len(whole)) >= whole)[folds]

    @cached_property
    def photos(self) -> np.ndarray:
        """Each image's source photo, numbered from 0."""
        return np.unique([photo_key(name) for name in self.names], return_inverse=True)[1]

    def other_names(self) -> list[str]:
        """Real images outside this truth, whose detections are left out rather than refused."""
        if not self.index.fisheye:
            return [*self.unlisted, *photo_pins()]
        from fddb360_datasets.store.schema import image_name

        views = [image_name(name, k + 1) for name in photo_pins() for k in range(PATCHES)]
        return [*self.unlisted, *views]

    def name_of_id(self, image_id: int) -> str | None:
        """The name that a COCO `image_id` stands for. FDDB's text format has no such ids."""
        return None

    def how_to_score(self, folds: Sequence[int], outside: Sequence[str | int]) -> str:
        """The remedy for detections that cover only these folds and these other images."""
        return "To score only some images, list them in a file and pass it with -l."


def plain_truth(
    regions: Mapping[str, np.ndarray], sizes: Mapping[str, tuple[int, int]], label: str = "FDDB"
) -> Truth:
    """From each image's N × 5 ellipses or N × 4 `x y w h` boxes, and its (width, height)."""
    tables = [np.asarray(rows, np.float64) for rows in regions.values() if len(rows)]
    if {rows.shape[1:] for rows in tables} not in ({(4,)}, {(5,)}, set()):
        raise Fddb360Error("the faces must all be N × 4 boxes, or all N × 5 ellipses")
    counts = [len(rows) for rows in regions.values()]
    return Truth(
        label,
        list(regions),
        np.array([sizes[name] for name in regions], np.int64).reshape(-1, 2),
        np.repeat(np.arange(len(counts)), counts),
        np.concatenate(tables) if tables else np.empty((0, 4)),
        unlisted=(),
    )
