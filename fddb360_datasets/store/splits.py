"""The split table: which folds make each split. And holding photos out where there is none."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from numbers import Integral, Real

from fddb360_datasets.errors import Fddb360Error, argument
from fddb360_datasets.recipes.patches import PATCHES as PATCHES

FOLDS = tuple(range(1, 11))
GROUP_RULES = ("image", "folder")
_LAST_NUMBER = re.compile(r"\d+(?=[^\d/]*$)")
_SAME_SIZE = 0.8  # of a series' neighbours, for it to be a video


def _cross_validation(k: int) -> dict[str, tuple[int, ...]]:
    test = (2 * k - 1, 2 * k)
    return {"train": tuple(fold for fold in FOLDS if fold not in test), "test": test}


CROSS_VALIDATION = {f"cv_{k}": _cross_validation(k) for k in range(1, 6)}

# What the loaders offer: config -> split -> folds.
CONFIGS: dict[str, dict[str, tuple[int, ...]]] = {
    "default": {f"fold_{fold}": (fold,) for fold in FOLDS},
    **CROSS_VALIDATION,
}

# What `--split` offers. There, `cv_K` means the test part.
SPLITS = {
    "all": FOLDS,
    **CONFIGS["default"],
    **{name: parts["test"] for name, parts in CROSS_VALIDATION.items()},
}


def folds_of(split: str) -> tuple[int, ...]:
    """The folds that `all`, `fold_K` or `cv_K` is scored on."""
    if split not in SPLITS:
        raise Fddb360Error(f"unknown split {split!r}", "Use all, fold_1 … fold_10 or cv_1 … cv_5.")
    return SPLITS[split]


def fold_number(split: str) -> int:
    """K, for the split `fold_K`."""
    return int(split.removeprefix("fold_"))


def checked_folds(folds: object, name: str) -> tuple[int, ...]:
    """Fold numbers, ascending and each once. `name` is the argument or key that gave them."""
    if isinstance(folds, Iterable) and not isinstance(folds, str | dict):
        given = list(folds)
        if all(isinstance(f, Integral) and not isinstance(f, bool) and f in FOLDS for f in given):
            return tuple(sorted(set(map(int, given))))
    raise Fddb360Error(f"{name} must be a list of numbers from 1 to 10, not {folds!r:.80}")


def checked_share(val: object) -> float:
    if not isinstance(val, Real) or not 0 < float(val) < 1:
        raise Fddb360Error(f"{argument('val')} takes a share between 0 and 1, not {val!r:.80}")
    return float(val)


def photo_groups(
    photos: Sequence[str], sizes: Iterable[Sequence[int]], rule: str | None
) -> tuple[list[str], list[str]]:
    """The groups that stay together when images are resampled or held out.

    Args:
        photos: For each image, a name that the copies and views of its photo share.
        sizes: Each image's width and height.
        rule: `image` or `folder`. By default, numbered photos of one size are a video's frames.

    Returns:
        Each image's group, and the groups that were taken for videos.
    """
    if rule not in (None, *GROUP_RULES):
        raise Fddb360Error(f"{argument('groups')} takes image or folder, not {rule!r:.80}")
    if rule == "image":
        return list(photos), []
    if rule == "folder":
        return [photo.rpartition("/")[0] for photo in photos], []
    patterns = [_LAST_NUMBER.sub("*", photo) for photo in photos]
    series: dict[str, dict[str, tuple[int, ...]]] = defaultdict(dict)
    for pattern, photo, size in zip(patterns, photos, sizes, strict=True):
        series[pattern][photo] = tuple(size)
    videos = set()
    for pattern, size_of in series.items():
        same = sum(size_of[one] == size_of[other] for one, other in pairwise(sorted(size_of)))
        if len(size_of) > 2 and same >= _SAME_SIZE * (len(size_of) - 1):
            videos.add(pattern)
    pairs = zip(patterns, photos, strict=True)
    return [pattern if pattern in videos else photo for pattern, photo in pairs], sorted(videos)


def held_out(groups: Iterable[str], share: float) -> set[str]:
    """Choose whole groups that hold about this share of the photos, but never none or all.

    `groups` has each photo's group. They are tried in the order of their names' hashes, and each
    is taken if it brings the count of photos nearer to the share.
    """
    sizes = Counter(groups)
    if len(sizes) < 2:
        raise Fddb360Error("one photo cannot make both a training and a validation part")
    names = sorted(sizes, key=lambda name: hashlib.sha256(name.encode()).digest())
    chosen: list[str] = []
    lacking = max(round(share * sizes.total()), 1)
    for name in names:
        if sizes[name] < 2 * lacking and len(chosen) < len(names) - 1:
            chosen.append(name)
            lacking -= sizes[name]
    return set(chosen or [min(names, key=sizes.__getitem__)])
