"""Knowing a detector's training photos in any dataset, whatever their names, folds and files.

A photo's fingerprint says which of the 12 × 12 lowest frequencies in the middle of its first image
lie above their median. Of the 144 bits, saving a photo again, scaling it and changing the seed
moved 16 at most in 120 trials. Unrelated photos of FDDB differ in 32 or more.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from fddb360_datasets.store.reading import Store

SAME_PHOTO = 22  # differing bits, at most
_BITS = 144
_FDDB_TABLE = Path(__file__).with_name("fddb_fingerprints.txt")  # a line a fold

Fingerprints = Mapping[int, Sequence[str]]  # fold -> its photos', in hexadecimal


@dataclass(frozen=True, eq=False)
class Photos:
    """The photos that fold numbers stand for."""

    custom_source: str | None  # a custom source's digest; None for FDDB
    fingerprints: Fingerprints | None = None  # None for FDDB, or if they were not recorded

    def folds_in(self, store: Store, folds: Sequence[int]) -> tuple[int, ...] | None:
        """The dataset's folds that hold a photo of these folds; None if that cannot be known."""
        if not folds or self.custom_source == store.manifest.custom_source:
            return tuple(folds)
        if (known := self._table()) is None:
            return None
        used = _signs(each for fold in folds for each in known.get(fold, ()))
        spared = _signs(each for fold in known if fold not in folds for each in known[fold])
        theirs = photos_of(store)._table() or {}
        return tuple(
            fold
            for fold in store.folds_of()
            if any(_is_among(photo, used, spared) for photo in _signs(theirs[fold]))
        )

    def _table(self) -> Fingerprints | None:
        if self.custom_source is None:
            return dict(enumerate(map(str.split, _FDDB_TABLE.read_text().splitlines()), 1))
        return self.fingerprints


FDDB = Photos(None)


def photos_of(store: Store) -> Photos:
    custom_source = store.manifest.custom_source
    if custom_source is None:
        return FDDB
    return Photos(custom_source, {fold: fingerprints(store, fold) for fold in store.folds_of()})


def fingerprints(store: Store, fold: int) -> list[str]:
    return [
        _fingerprint(jpeg.as_py())
        for batch in store.batches([fold])
        for jpeg, patch in zip(batch["image"].field("bytes"), batch["patch"], strict=True)
        if patch.as_py() == 1
    ]


def _fingerprint(jpeg: bytes) -> str:
    image = Image.open(BytesIO(jpeg))
    image.draft("L", image.size)
    low, high = image.width / 4, 3 * image.width / 4
    middle = image.resize((32, 32), Image.Resampling.BOX, (low, low, high, high))
    waves = cv2.dct(np.asarray(middle, np.float32))[:12, :12]
    return np.packbits(waves > np.median(waves)).tobytes().hex()


def _signs(hexadecimal: Iterable[str]) -> np.ndarray:
    """A row of ±1 for each fingerprint, so that a product counts the bits that agree."""
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(hexadecimal)), np.uint8))
    return bits.reshape(-1, _BITS).astype(np.float32) * 2 - 1


def _is_among(photo: np.ndarray, used: np.ndarray, spared: np.ndarray) -> bool:
    """FDDB repeats some photos across folds. One that a spared fold has too counts as spared."""

    def has_it(photos: np.ndarray) -> bool:
        return bool((photos @ photo >= _BITS - 2 * SAME_PHOTO).any())

    return has_it(used) and not has_it(spared)
